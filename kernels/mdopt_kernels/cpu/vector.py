"""A SIMD vector type for numba, in generic LLVM operations that every processor can run.

A vector is one register of the element type of the array it was loaded from. Arithmetic between a
vector and a scalar converts the scalar to that type, so float32 code is never promoted by accident.
Sets of lanes are plain integers, lane k being bit k.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from mdopt_kernels.cpu.compile import FEATURES, intrinsic

REGISTER_BITS = 512 if "avx512f" in FEATURES else 256
MOST_LANES, WIDE_LANES = REGISTER_BITS // 32, REGISTER_BITS // 64
I32, I64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.bits = element.bitwidth
        self.lanes = REGISTER_BITS // self.bits
        self.is_real = isinstance(element, types.Float)
        super().__init__(f"Vector({element})")

    @property
    def real(self) -> Vector:
        return Vector(getattr(types, f"float{self.bits}"))

    @property
    def integer(self) -> Vector:
        return Vector(getattr(types, f"int{self.bits}"))


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(order)), list(order)))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def data_of(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array's first address; anything else as it is."""
    return context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value


def address(context: Any, builder: Any, array_type: Any, place: Sequence[Any], pointee: Any) -> Any:
    """A pointer to `place` = (array, index, ...), the index counting through all dimensions."""
    array, index, *_ = place
    return builder.bitcast(
        builder.gep(data_of(context, builder, array_type, array), [index]), pointee.as_pointer()
    )


def lane_mask(builder: Any, chosen: Any, lanes: int) -> Any:
    return builder.bitcast(builder.trunc(chosen, ir.IntType(lanes)), ir.VectorType(ir.IntType(1), lanes))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, kind, vector.element), I32(0))
    return shuffle(builder, first, empty, [0] * vector.lanes)


def _define(function: Any, emit: Callable[..., Any], result: Any = None) -> None:
    """Give a Python function of two arguments a meaning for vectors: `emit(builder, vector, a, b)`."""

    @type_callable(function)
    def infer(context: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            vectors = {kind for kind in (left, right) if isinstance(kind, Vector)}
            return (result or vectors.pop()) if len(vectors) == 1 else None

        return typer

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = next(kind for kind in signature.args if isinstance(kind, Vector))
        operands = zip(arguments, signature.args, strict=True)
        return emit(
            builder, vector, *(_broadcast(context, builder, *operand, vector) for operand in operands)
        )

    for pattern in (Vector, Vector), (Vector, types.Number), (types.Number, Vector):
        lower_builtin(function, *pattern)(lower)


def _arithmetic(real: str, integer: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
        if vector.is_real:
            return getattr(builder, real)(left, right, flags=["contract"])
        return getattr(builder, integer)(left, right)

    return emit


def _less(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if vector.is_real else builder.icmp_signed)("<", left, right)


def _lanes_less(builder: Any, vector: Vector, left: Any, right: Any) -> Any:
    return builder.zext(builder.bitcast(_less(builder, vector, left, right), ir.IntType(vector.lanes)), I64)


def minimum(left: Any, right: Any) -> Any:
    """Lane by lane, in kernels only."""


def maximum(left: Any, right: Any) -> Any:
    """Lane by lane, in kernels only."""


_define(operator.add, _arithmetic("fadd", "add"))
_define(operator.sub, _arithmetic("fsub", "sub"))
_define(operator.mul, _arithmetic("fmul", "mul"))
_define(operator.truediv, _arithmetic("fdiv", "sdiv"))
_define(operator.and_, lambda builder, vector, a, b: builder.and_(a, b))
_define(operator.rshift, lambda builder, vector, a, b: builder.ashr(a, b))
_define(operator.lt, _lanes_less, types.int64)
_define(minimum, lambda builder, vector, a, b: builder.select(_less(builder, vector, a, b), a, b))
_define(maximum, lambda builder, vector, a, b: builder.select(_less(builder, vector, b, a), a, b))


@intrinsic
def lanes_of(typing: Any, array: Any) -> Any:
    """How many of the array's elements make a vector."""
    return types.int64(array), lambda *_: I64(Vector(array.dtype).lanes)


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(
            address(context, builder, array, arguments, context.get_value_type(vector)), align=4
        )

    return vector(array, types.int64), emit


@intrinsic
def load_wide(typing: Any, array: Any, index: Any) -> Any:
    """A float64 vector from an array of either real type."""
    vector = Vector(types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        stored = ir.VectorType(context.get_value_type(array.dtype), WIDE_LANES)
        value = builder.load(address(context, builder, array, arguments, stored), align=4)
        return builder.fpext(value, context.get_value_type(vector))

    return vector(array, types.int64), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write a vector, or a scalar in every lane."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        filled = _broadcast(context, builder, arguments[2], value, vector)
        builder.store(filled, address(context, builder, array, arguments, filled.type), align=4)

    return (
        None
        if isinstance(value, Vector) and value != vector
        else (types.void(array, types.int64, value), emit)
    )


@intrinsic
def splat(typing: Any, array: Any, value: Any) -> Any:
    """`value` in every lane of a vector of the array's type."""
    vector = Vector(array.dtype)
    return vector(array, value), lambda context, builder, _, a: _broadcast(
        context, builder, a[1], value, vector
    )


@intrinsic
def keep(typing: Any, vector: Any, chosen: Any) -> Any:
    """Zero in every lane that is not chosen."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, chosen = arguments
        return builder.select(lane_mask(builder, chosen, vector.lanes), value, ir.Constant(value.type, None))

    return vector(vector, types.int64), emit


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    name = f"llvm.sqrt.v{vector.lanes}f{vector.bits}"
    return vector(vector), lambda context, builder, _, a: call(builder, name, a[0].type, a[0])


@intrinsic
def fused(typing: Any, left: Any, right: Any, addend: Any) -> Any:
    """left · right + addend in one instruction, which LLVM would not choose if the product is used twice."""
    name = f"llvm.fmuladd.v{left.lanes}f{left.bits}"
    return left(left, left, left), lambda context, builder, _, a: call(builder, name, a[0].type, *a)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by halves."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        while (half := value.type.count // 2) >= 1:
            value = builder.fadd(*(shuffle(builder, value, value, range(k, k + half)) for k in (0, half)))
        return builder.extract_element(value, I32(0))

    return vector.element(vector), emit


@intrinsic
def as_real(typing: Any, vector: Any) -> Any:
    """Integers, which must fit 32 bits, as reals; reals as they are."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if vector.is_real:
            return arguments[0]
        narrow = builder.trunc(arguments[0], ir.VectorType(I32, vector.lanes))
        return builder.sitofp(narrow, context.get_value_type(vector.real))

    return vector.real(vector), emit


@intrinsic
def truncate(typing: Any, vector: Any) -> Any:
    """Reals below 2³¹ in size as integers, rounded towards zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        narrow = builder.fptosi(arguments[0], ir.VectorType(I32, vector.lanes))
        return builder.sext(narrow, context.get_value_type(vector.integer))

    return vector.integer(vector), emit


@intrinsic
def split_exponent(typing: Any, vector: Any) -> Any:
    """(e, m) with value = m · 2ᵉ and 1 ≤ m < 2, for positive values."""
    digits, bias = (23, 127) if vector.bits == 32 else (52, 1023)
    result = types.Tuple([vector.integer, vector])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.get_value_type(vector.integer)
        raw = builder.bitcast(arguments[0], whole)
        exponent = builder.sub(builder.lshr(raw, whole(digits)), whole(bias))
        mantissa = builder.bitcast(builder.sub(raw, builder.shl(exponent, whole(digits))), arguments[0].type)
        return context.make_tuple(builder, result, [exponent, mantissa])

    return result(vector), emit


@intrinsic
def lane_count(typing: Any, chosen: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, _, a: builder.ctpop(a[0])
