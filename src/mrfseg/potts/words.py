"""Thirty-two unsigned 16-bit numbers worked on at once, inside the mean-field kernels.

Left to vectorise such arithmetic itself, LLVM widens most of it to 32 bits, at half the speed.
`+` and `-` stop at the ends of the range; `* >> min max` act lane by lane too. The second operand
may be one integer.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 32

_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic
_VECTOR = ir.VectorType(ir.IntType(16), WIDTH)


class _WordsType(types.Type):
    pass


@register_model(_WordsType)
class _WordsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _WordsType) -> None:
        super().__init__(manager, kind, _VECTOR)


_WORDS = _WordsType("words")


@_intrinsic
def load(_: Any, pointer: Any, index: Any) -> Any:
    """Bytes or words from `index` on, in what `flat` returned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, pointer, *values), align=1)
        return builder.zext(loaded, _VECTOR)

    return _WORDS(pointer, types.intp), emit


@_intrinsic
def store(_: Any, pointer: Any, index: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        narrowed = builder.trunc(values[2], _vector(pointer.dtype.bitwidth))
        builder.store(narrowed, _address(context, builder, pointer, *values[:2]), align=1)

    return types.void(pointer, types.intp, words), emit


@_intrinsic
def spread(_: Any, value: Any) -> Any:
    """One integer in every lane."""
    return _WORDS(value), lambda context, builder, _, values: _spread(builder, values[0])


@_intrinsic
def largest(_: Any, words: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.umax.v{WIDTH}i16", _VECTOR.element, *values)

    return types.uint16(words), emit


@_intrinsic
def times_high(_: Any, one: Any, other: Any) -> Any:
    """The high half of the product, which multiplies fractions of 65536."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = [_spread(builder, value) for value in values]
        if "+avx2" not in context.codegen().magic_tuple()[2]:
            product = builder.mul(*(builder.zext(each, _vector(32)) for each in pair))
            return builder.trunc(builder.lshr(product, _vector(32)(16)), _VECTOR)
        # By name, or a chain of these would stay in 32 bits. The results are the same.
        halves = []
        for first in (0, WIDTH // 2):
            parts = [_picked(builder, w, w, range(first, first + WIDTH // 2)) for w in pair]
            halves.append(_call(builder, "llvm.x86.avx2.pmulhu.w", parts[0].type, *parts))
        return _picked(builder, halves[0], halves[1], range(WIDTH))

    return _WORDS(one, other), emit


@_intrinsic
def quotient(_: Any, dividend: Any, divisors: Any) -> Any:
    """One float over each lane, rounded down. It must be under 32768."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        floats = ir.VectorType(ir.FloatType(), WIDTH)
        first = builder.insert_element(floats(None), values[0], ir.IntType(32)(0))
        exact = builder.fdiv(
            _picked(builder, first, first, [0] * WIDTH), builder.uitofp(values[1], floats)
        )
        return builder.fptosi(exact, _VECTOR)

    return _WORDS(types.float32, divisors), emit


def _vector(bits: int) -> Any:
    return ir.VectorType(ir.IntType(bits), WIDTH)


def _address(context: Any, builder: Any, kind: Any, pointer: Any, index: Any) -> Any:
    if isinstance(kind, types.Array):  # As `flat` gives it when bounds are checked.
        array = context.make_array(kind)(context, builder, pointer)
        for end in (index, builder.add(index, index.type(WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
        pointer = array.data
    return builder.bitcast(builder.gep(pointer, [index]), _vector(kind.dtype.bitwidth).as_pointer())


def _picked(builder: Any, left: Any, right: Any, order: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(order))([*order]))


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    word = builder.trunc(value, _VECTOR.element)
    first = builder.insert_element(_VECTOR(None), word, ir.IntType(32)(0))
    return _picked(builder, first, first, [0] * WIDTH)


def _call(builder: Any, name: str, gives: Any, *values: Any) -> Any:
    kind = ir.FunctionType(gives, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _define(function: Any, instruction: Callable[..., Any] | str) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: _WORDS if left == _WORDS else None

    @lower_builtin(function, _WordsType, types.Any)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pair = values[0], _spread(builder, values[1])
        if isinstance(instruction, str):
            return _call(builder, f"llvm.{instruction}.v{WIDTH}i16", _VECTOR, *pair)
        return instruction(builder, *pair)


_define(operator.add, "uadd.sat")
_define(operator.sub, "usub.sat")
_define(operator.mul, ir.IRBuilder.mul)
_define(operator.rshift, ir.IRBuilder.lshr)
_define(min, "umin")
_define(max, "umax")
