"""Thirty-two unsigned 16-bit numbers worked on at once, inside the mean-field kernels.

Left to vectorise such arithmetic itself, LLVM widens most of it to 32 bits, at half the speed.
`+` and `-` stop at the ends of the range; `* >> min max` act lane by lane too. The second operand
may be one integer.
"""

import operator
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

WIDTH = 32
Words = Any


class _WordsType(VectorType):
    width = WIDTH


_WORDS = _WordsType(16)
_VECTOR = _WORDS.vector


@intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """Bytes or words from `index` on, in what `flat` returned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(
            address(context, builder, pointer, values[0], values[1], WIDTH), align=1
        )
        return builder.zext(loaded, _VECTOR)

    return _WORDS(pointer, types.intp), emit


@intrinsic
def store(_: Any, pointer: Any, index: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        narrowed = builder.trunc(values[2], _vector(pointer.dtype.bitwidth))
        builder.store(
            narrowed, address(context, builder, pointer, values[0], values[1], WIDTH), align=1
        )

    return types.void(pointer, types.intp, words), emit


@intrinsic
def spread(_: Any, value: Any) -> Any:
    """One integer in every lane."""
    return _WORDS(value), lambda context, builder, _, values: broadcast(builder, values[0], _VECTOR)


@intrinsic
def span_above(_: Any, words: Any, limit: Any) -> Any:
    """The first and the last lane that exceed `limit`. If none does, the last is -1."""
    kind = types.UniTuple(types.int32, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.icmp_unsigned(">", values[0], broadcast(builder, values[1], _VECTOR))
        bits, defined_at_zero = builder.bitcast(above, ir.IntType(WIDTH)), cgutils.false_bit
        last = builder.sub(bits.type(WIDTH - 1), builder.ctlz(bits, defined_at_zero))
        return context.make_tuple(builder, kind, [builder.cttz(bits, defined_at_zero), last])

    return kind(words, limit), emit


@intrinsic
def if_above(_: Any, one: Any, other: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `one` exceeds `other`. It may be one integer."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        above = builder.icmp_unsigned(">", *values[:2])
        return builder.select(above, broadcast(builder, values[2], _VECTOR), values[3])

    return _WORDS(one, other, chosen, otherwise), emit


@intrinsic
def times_high(_: Any, one: Any, other: Any) -> Any:
    """The high half of the product, which multiplies fractions of 65536."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = [broadcast(builder, value, _VECTOR) for value in values]
        if "+avx2" not in context.codegen().magic_tuple()[2]:
            product = builder.mul(*(builder.zext(each, _vector(32)) for each in pair))
            return builder.trunc(builder.lshr(product, _vector(32)(16)), _VECTOR)
        # By name, or a chain of these would stay in 32 bits. The results are the same.
        halves = []
        for first in (0, WIDTH // 2):
            parts = [shuffled(builder, w, w, range(first, first + WIDTH // 2)) for w in pair]
            halves.append(call(builder, "llvm.x86.avx2.pmulhu.w", parts[0].type, *parts))
        return shuffled(builder, halves[0], halves[1], range(WIDTH))

    return _WORDS(one, other), emit


@intrinsic
def quotient(_: Any, dividend: Any, divisors: Any) -> Any:
    """One float over each lane, rounded down. It must be under 32768."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), WIDTH)
        exact = builder.fdiv(
            broadcast(builder, values[0], floats), builder.uitofp(values[1], floats)
        )
        return builder.fptosi(exact, _VECTOR)

    return _WORDS(types.float32, divisors), emit


def _vector(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), WIDTH)


def _named(name: str) -> Instruction:
    return lambda builder, *pair: call(builder, f"llvm.{name}.v{WIDTH}i16", _VECTOR, *pair)


define(_WordsType, operator.add, _named("uadd.sat"))
define(_WordsType, operator.sub, _named("usub.sat"))
define(_WordsType, operator.mul, ir.IRBuilder.mul)
define(_WordsType, operator.rshift, ir.IRBuilder.lshr)
define(_WordsType, min, _named("umin"))
define(_WordsType, max, _named("umax"))
