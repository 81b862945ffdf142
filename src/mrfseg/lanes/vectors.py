"""A vector of integers as a Numba type, and the LLVM code that every kind of vector needs."""

from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic as untyped_intrinsic
from numba.extending import lower_builtin, models, register_model, type_callable

Instruction = Callable[..., Any]
"""It takes a builder and two vectors, and gives the vector that results."""

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = untyped_intrinsic


class VectorType(types.Type):
    """Each subclass has its own arithmetic, which `define` gives it."""

    width: int

    def __init__(self, bits: int) -> None:
        self.vector = ir.VectorType(ir.IntType(bits), self.width)
        super().__init__(f"{self.width} x int{bits}")

    def __init_subclass__(cls) -> None:
        register_model(cls)(_VectorModel)


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, kind.vector)


def address(context: Any, builder: Any, kind: Any, pointer: Any, index: Any, width: int) -> Any:
    """Where `width` elements lie, from `index` on, in what `flat` returned."""
    if isinstance(kind, types.Array):  # As `flat` gives it when bounds are checked.
        array = context.make_array(kind)(context, builder, pointer)
        for end in (index, builder.add(index, index.type(width - 1))):
            cgutils.do_boundscheck(context, builder, end, array.nitems)
        pointer = array.data
    first = builder.gep(pointer, [index])
    vector = ir.VectorType(ir.IntType(kind.dtype.bitwidth), width)
    return first if width == 1 else builder.bitcast(first, vector.as_pointer())


def shuffled(builder: Any, left: Any, right: Any, order: Iterable[int]) -> Any:
    """The lanes with these numbers, counting through `left` and then `right`."""
    places = list(order)
    return builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(places))(places))


def broadcast(builder: Any, value: Any, vector: Any) -> Any:
    """One number in every lane. A vector stays as it is, or is widened."""
    if isinstance(value.type, ir.VectorType):
        return value if value.type == vector else builder.sext(value, vector)
    if value.type != vector.element:
        resize = builder.trunc if value.type.width > vector.element.width else builder.sext
        value = resize(value, vector.element)
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return shuffled(builder, first, first, [0] * vector.count)


def call(builder: Any, name: str, gives: Any, *values: Any) -> Any:
    """Call one of LLVM's own functions."""
    kind = ir.FunctionType(gives, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def define(
    kind: type[VectorType], function: Any, instruction: Instruction, gives: VectorType | None = None
) -> None:
    """Let kernels apply `function` to a vector of this kind, and another or one integer."""

    @type_callable(function)
    def result_type(context: Any) -> Any:
        return lambda left, right: (gives or left) if isinstance(left, kind) else None

    @lower_builtin(function, kind, types.Any)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return instruction(builder, values[0], broadcast(builder, values[1], values[0].type))
