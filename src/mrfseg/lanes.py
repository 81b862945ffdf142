"""Eight integers worked on at once, inside kernels.

LLVM maps these to whatever vector instructions the processor has. Left to vectorise the max-flow's
short loops itself, it spends more on overlap tests and leftover elements than on the work.

`+ - * & | >>`, `min` and `max` act lane by lane, and never widen; `== != > <=` give flags. The
second operand may be one integer, or narrower lanes.
"""

import ctypes
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from mrfseg.resources import in_parallel

LANES = 8
Lanes = Any

_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20
# Arrays that began at the same place in their pages would compete for the same lines of the cache.
_STAGGERS = itertools.cycle(range(0, 11 * 71 * _CACHE_LINE, 71 * _CACHE_LINE))
_BYTES_PER_TASK = 4 << 20
_Instruction = Callable[..., Any]
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def aligned_empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An array that begins at a cache line, so that few loads straddle two.

    A large one lies wholly in huge pages, which NumPy asks for from 4 MB on. Touching new memory is
    a good part of an easy cut, and is over ten times faster so.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    unit, stagger = (_HUGE_PAGE, next(_STAGGERS)) if size >= _HUGE_PAGE else (_CACHE_LINE, 0)
    room = np.empty((-(-(stagger + size) // unit) + 1) * unit, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(room.data))  # `room.ctypes` is slow.
    return np.ndarray(shape, dtype, room, -address % unit + stagger)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """The same, which the threads fill with zeros."""
    array = aligned_empty(shape, dtype)
    if array.nbytes <= _BYTES_PER_TASK:
        array.fill(0)
        return array
    values, part = array.ravel(), _BYTES_PER_TASK // array.itemsize
    in_parallel(lambda first: values[first : first + part].fill(0), range(0, array.size, part))
    return array


class _LanesType(types.Type):
    def __init__(self, bits: int) -> None:
        self.vector = ir.VectorType(ir.IntType(bits), LANES)
        super().__init__(f"lanes{bits}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


_FLAGS = _LanesType(1)


@_intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """From `index` on, in what `flat` returned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, pointer, *values), align=1)

    return _LanesType(pointer.dtype.bitwidth)(pointer, types.intp), emit


@_intrinsic
def load_indices(_: Any, pointer: Any, index: Any) -> Any:
    """The same one by one, for `lookup` and `add_at`, which then need not take the lanes apart."""
    kind = _LanesType(pointer.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = kind.vector(None)
        for lane in map(values[1].type, range(LANES)):
            address = _address(
                context, builder, pointer, values[0], builder.add(values[1], lane), 1
            )
            found = builder.insert_element(found, builder.load(address), lane)
        return found

    return kind(pointer, types.intp), emit


@_intrinsic
def store(_: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = _spread(builder, values[2], _LanesType(pointer.dtype.bitwidth).vector)
        builder.store(stored, _address(context, builder, pointer, *values[:2]), align=1)

    return types.void(pointer, types.intp, lanes), emit


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    """One integer in every lane."""
    kind = _LanesType(value.bitwidth)
    return kind(value), lambda context, builder, _, values: _spread(builder, values[0], kind.vector)


@_intrinsic
def lookup(_: Any, pointer: Any, indices: Any) -> Any:
    """The element at each lane's index."""
    kind = _LanesType(pointer.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = kind.vector(None)
        for lane, address in _lane_addresses(context, builder, pointer, *values):
            found = builder.insert_element(found, builder.load(address), lane)
        return found

    return kind(pointer, indices), emit


@_intrinsic
def add_at(_: Any, pointer: Any, indices: Any, lanes: Any) -> Any:
    """Add each lane to the element at its index. Indices may repeat."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, address in _lane_addresses(context, builder, pointer, *values[:2]):
            amount = builder.extract_element(values[2], lane)
            builder.store(builder.add(builder.load(address), amount), address)

    return types.void(pointer, indices, lanes), emit


@_intrinsic
def where(_: Any, flags: Any, chosen: Any, others: Any) -> Any:
    """`chosen` may be one integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], _spread(builder, values[1], others.vector), values[2])

    return others(flags, chosen, others), emit


def shuffle(*order: int) -> Callable[[Lanes, Lanes], Lanes]:
    """A function for kernels: of the 16 lanes in its two arguments, it picks those of `order`."""

    def pick(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return _shuffled(builder, values[0], values[1], list(order))

        return left(left, right), emit

    return _intrinsic(pick)


@_intrinsic
def as_bits(_: Any, flags: Any) -> Any:
    """An integer with a bit for each lane, the first lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(flags), emit


@_intrinsic
def as_flags(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], _FLAGS.vector)

    return _FLAGS(types.uint8), emit


@_intrinsic
def count(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(*values)


def _address(
    context: Any, builder: Any, kind: Any, pointer: Any, index: Any, width: int = LANES
) -> Any:
    if isinstance(kind, types.Array):  # As `flat` gives it when bounds are checked.
        array = context.make_array(kind)(context, builder, pointer)
        for end in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
        pointer = array.data
    first, vector = builder.gep(pointer, [index]), _LanesType(kind.dtype.bitwidth).vector
    return first if width == 1 else builder.bitcast(first, vector.as_pointer())


def _lane_addresses(
    context: Any, builder: Any, kind: Any, pointer: Any, indices: Any
) -> Iterator[tuple[Any, Any]]:
    for lane in map(ir.IntType(32), range(LANES)):
        index = builder.zext(builder.extract_element(indices, lane), ir.IntType(64))
        yield lane, _address(context, builder, kind, pointer, index, width=1)


def _shuffled(builder: Any, left: Any, right: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), LANES)(order))


def _spread(builder: Any, value: Any, vector: Any) -> Any:
    """An integer in every lane; lanes stay as they are, or are widened."""
    if isinstance(value.type, ir.VectorType):
        return value if value.type == vector else builder.sext(value, vector)
    resize = builder.trunc if value.type.width > vector.element.width else builder.sext
    first = builder.insert_element(vector(None), resize(value, vector.element), ir.IntType(32)(0))
    return _shuffled(builder, first, first, [0] * LANES)


def _define(function: Any, instruction: _Instruction, gives: _LanesType | None = None) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: (gives or left) if isinstance(left, _LanesType) else None

    @lower_builtin(function, _LanesType, types.Any)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return instruction(builder, values[0], _spread(builder, values[1], values[0].type))


def _compare(sign: str) -> _Instruction:
    return lambda builder, *pair: builder.icmp_signed(sign, *pair)


def _pick(sign: str) -> _Instruction:
    return lambda builder, *pair: builder.select(builder.icmp_signed(sign, *pair), *pair)


_define(operator.add, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.mul)
_define(operator.and_, ir.IRBuilder.and_)
_define(operator.or_, ir.IRBuilder.or_)
_define(operator.rshift, ir.IRBuilder.ashr)
_define(min, _pick("<"))
_define(max, _pick(">"))
_define(operator.eq, _compare("=="), _FLAGS)
_define(operator.ne, _compare("!="), _FLAGS)
_define(operator.gt, _compare(">"), _FLAGS)
_define(operator.le, _compare("<="), _FLAGS)
