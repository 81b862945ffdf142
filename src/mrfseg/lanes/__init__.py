"""Eight integers worked on at once, inside kernels.

LLVM maps these to whatever vector instructions the processor has. Left to vectorise the max-flow's
short loops itself, it spends more on overlap tests and leftover elements than on the work.

`+ - * & | >>`, `min` and `max` act lane by lane, and never widen; `== != > <=` give flags. The
second operand may be one integer, or narrower lanes.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mrfseg.lanes.vectors import (
    Instruction,
    VectorType,
    address,
    broadcast,
    call,
    define,
    intrinsic,
    shuffled,
)

LANES = 8
Lanes = Any


class _LanesType(VectorType):
    width = LANES


_FLAGS = _LanesType(1)


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """From `index` on, in what `flat` returned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            address(context, builder, pointer, values[0], values[1], LANES), align=1
        )

    return _LanesType(pointer.dtype.bitwidth)(pointer, types.intp), emit


@intrinsic
def load_indices(_: Any, pointer: Any, index: Any) -> Any:
    """The same one by one, for `lookup` and `add_at`, which then need not take the lanes apart."""
    kind = _LanesType(pointer.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = kind.vector(None)
        for lane in map(values[1].type, range(LANES)):
            at = address(context, builder, pointer, values[0], builder.add(values[1], lane), 1)
            found = builder.insert_element(found, builder.load(at), lane)
        return found

    return kind(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = broadcast(builder, values[2], _LanesType(pointer.dtype.bitwidth).vector)
        builder.store(
            stored, address(context, builder, pointer, values[0], values[1], LANES), align=1
        )

    return types.void(pointer, types.intp, lanes), emit


@intrinsic
def prefetch(_: Any, pointer: Any, index: Any) -> Any:
    """Start to bring one element into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        at = builder.bitcast(
            address(context, builder, pointer, values[0], values[1], 1), cgutils.voidptr_t
        )
        to_read_and_keep_as_data = map(cgutils.int32_t, (0, 3, 1))
        call(builder, "llvm.prefetch.p0", ir.VoidType(), at, *to_read_and_keep_as_data)

    return types.void(pointer, types.intp), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One integer in every lane."""
    kind = _LanesType(value.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return broadcast(builder, values[0], kind.vector)

    return kind(value), emit


@intrinsic
def lookup(_: Any, pointer: Any, indices: Any) -> Any:
    """The element at each lane's index."""
    kind = _LanesType(pointer.dtype.bitwidth)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found = kind.vector(None)
        for lane, at in _lane_addresses(context, builder, pointer, *values):
            found = builder.insert_element(found, builder.load(at), lane)
        return found

    return kind(pointer, indices), emit


@intrinsic
def add_at(_: Any, pointer: Any, indices: Any, lanes: Any) -> Any:
    """Add each lane to the element at its index. Indices may repeat."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for lane, at in _lane_addresses(context, builder, pointer, *values[:2]):
            amount = builder.extract_element(values[2], lane)
            builder.store(builder.add(builder.load(at), amount), at)

    return types.void(pointer, indices, lanes), emit


@intrinsic
def where(_: Any, flags: Any, chosen: Any, others: Any) -> Any:
    """`chosen` may be one integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(values[0], broadcast(builder, values[1], others.vector), values[2])

    return others(flags, chosen, others), emit


def shuffle(*order: int) -> Callable[[Lanes, Lanes], Lanes]:
    """A function for kernels: of the 16 lanes in its two arguments, it picks those of `order`."""

    def pick(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return shuffled(builder, values[0], values[1], order)

        return left(left, right), emit

    return intrinsic(pick)


@intrinsic
def as_bits(_: Any, flags: Any) -> Any:
    """An integer with a bit for each lane, the first lowest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(LANES)), ir.IntType(64))

    return types.int64(flags), emit


@intrinsic
def as_flags(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], _FLAGS.vector)

    return _FLAGS(types.uint8), emit


@intrinsic
def count(_: Any, bits: Any) -> Any:
    """How many bits are set."""
    return bits(bits), lambda context, builder, signature, values: builder.ctpop(*values)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.false_bit)

    return bits(bits), emit


def _lane_addresses(
    context: Any, builder: Any, kind: Any, pointer: Any, indices: Any
) -> Iterator[tuple[Any, Any]]:
    for lane in map(ir.IntType(32), range(LANES)):
        index = builder.zext(builder.extract_element(indices, lane), ir.IntType(64))
        yield lane, address(context, builder, kind, pointer, index, width=1)


def _compare(sign: str) -> Instruction:
    return lambda builder, *pair: builder.icmp_signed(sign, *pair)


def _pick(sign: str) -> Instruction:
    return lambda builder, *pair: builder.select(builder.icmp_signed(sign, *pair), *pair)


define(_LanesType, operator.add, ir.IRBuilder.add)
define(_LanesType, operator.sub, ir.IRBuilder.sub)
define(_LanesType, operator.mul, ir.IRBuilder.mul)
define(_LanesType, operator.and_, ir.IRBuilder.and_)
define(_LanesType, operator.or_, ir.IRBuilder.or_)
define(_LanesType, operator.rshift, ir.IRBuilder.ashr)
define(_LanesType, min, _pick("<"))
define(_LanesType, max, _pick(">"))
define(_LanesType, operator.eq, _compare("=="), _FLAGS)
define(_LanesType, operator.ne, _compare("!="), _FLAGS)
define(_LanesType, operator.gt, _compare(">"), _FLAGS)
define(_LanesType, operator.le, _compare("<="), _FLAGS)
