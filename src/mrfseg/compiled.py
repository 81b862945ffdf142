"""The one way in which kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic

Pointer = Any
"""What `flat` returns: indexed like a 1-D array, with no length and no negative indices."""

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED_OPTIONS: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True}


class _OptionalCache(FunctionCache):
    """Numba's own cache ends the job when its disk is full."""

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            with suppress(OSError):
                self.flush()  # Its index may now point at code from an older version.


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first call, and cache on disk where a folder is writable."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled._cache = _OptionalCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that only kernels call. Their cache sees an edit only if it is in their own file."""
    return numba.njit(**_INLINED_OPTIONS)(function)


def _flat(typing_context: Any, array: Any) -> Any:
    """Inside a kernel: the elements of a C-contiguous array argument, by flat index.

    This is a bare pointer, which spares hot loops the reference counts and negative-index tests
    that stop them vectorising. Under NUMBA_BOUNDSCHECK it is a 1-D view, so indices are checked.
    """
    if not isinstance(array, numba.types.Array) or array.layout != "C":
        return None
    if numba.config.BOUNDSCHECK:  # type: ignore[attr-defined]
        signature = array.copy(ndim=1)(array)
        return signature, lambda context, builder, _, values: context.compile_internal(
            builder, lambda whole: whole.reshape(whole.size), signature, values
        )
    return (
        numba.types.CPointer(array.dtype)(array),
        lambda context, builder, _, values: (
            context.make_array(array)(context, builder, values[0]).data
        ),
    )


flat = cast("Callable[[Any], Pointer]", intrinsic(_flat))


def _on_stack(typing_context: Any, kind: Any, length: Any) -> Any:
    """Inside a kernel: room for a constant number of values, as `flat` would give it.

    The compiler knows that it overlaps no array, so loops over it vectorise unconditionally.
    """
    if not isinstance(length, numba.types.IntegerLiteral):
        return None
    return numba.types.CPointer(kind.dtype)(
        kind, length
    ), lambda context, builder, *_: cgutils.alloca_once(
        builder, context.get_data_type(kind.dtype), length.literal_value
    )


on_stack = cast("Callable[[type, int], Pointer]", intrinsic(prefer_literal=True)(_on_stack))
