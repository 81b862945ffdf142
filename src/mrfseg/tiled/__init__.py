"""`segment` and `refine` at any size: in memory where that serves, else tile by tile on Dask."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mrfseg.errors import MissingExtraError, TooLargeError, require
from mrfseg.io.scan import Scan
from mrfseg.io.windows import Lazy

Call = ParamSpec("Call")
Result = TypeVar("Result")


def at_any_size(in_memory: Callable[Call, Result], module: str) -> Callable[Call, Result]:
    """The job, handing over to `tiled` in this module for lazy arrays and large ones."""
    signature = inspect.signature(in_memory)
    main = next(iter(signature.parameters))

    @wraps(in_memory)
    def call(*args: Call.args, **keywords: Call.kwargs) -> Result:
        bound = signature.bind(*args, **keywords)
        refusal = None
        if not _is_lazy(bound.arguments[main]):
            try:
                return in_memory(*args, **keywords)
            except TooLargeError as error:
                refusal = str(error)
        bound.apply_defaults()
        try:
            require("dask.array", "large")
            return require(f"{__name__}.{module}", "large").tiled(refusal, **bound.arguments)
        except MissingExtraError as error:
            if refusal:
                raise TooLargeError(f"{refusal}; to work by tiles, {error}") from error
            raise

    call.__module__ = "mrfseg"
    return call


def _is_lazy(image: Any) -> bool:
    data = image.data if isinstance(image, Scan) else image
    # Whoever holds such an array has imported its library.
    kinds = [sys.modules[name].Array for name in ("dask.array", "zarr") if name in sys.modules]
    return isinstance(data, (Lazy, *kinds))
