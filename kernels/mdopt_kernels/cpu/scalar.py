"""Single elements and plain pointers, for loops in which numba's own indexing and arrays cost too much."""

from __future__ import annotations

from typing import Any

from numba import types
from numba.core import cgutils

from mdopt_kernels.cpu.compile import intrinsic
from mdopt_kernels.cpu.vector import address, data_of


@intrinsic
def bare(typing: Any, given: Any) -> Any:
    """An array, or a named tuple with some, with a pointer in place of each: one word to pass instead of seven.

    Inner loops are functions of their own that take these, as they then have all the registers to themselves.
    """

    def pointer(kind: Any) -> Any:
        return types.CPointer(kind.dtype) if isinstance(kind, types.Array) else kind

    if isinstance(given, types.Array):
        return pointer(given)(given), lambda context, builder, _, a: data_of(context, builder, given, a[0])
    result = types.BaseTuple.from_types([*map(pointer, given)], given.instance_class)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = zip(given, cgutils.unpack_tuple(builder, arguments[0]), strict=True)
        return context.make_tuple(builder, result, [data_of(context, builder, *field) for field in fields])

    return result(given), emit


@intrinsic
def get(typing: Any, array: Any, index: Any) -> Any:
    """One element, the index counting through all dimensions, and never from the end. Integers become int64."""
    result = types.int64 if isinstance(array.dtype, types.Integer) else array.dtype

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(address(context, builder, array, arguments, context.get_value_type(array.dtype)))
        return context.cast(builder, value, array.dtype, result)

    return result(array, types.int64), emit


@intrinsic
def put(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write one element in the same way."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        element = context.cast(builder, arguments[2], value, array.dtype)
        builder.store(element, address(context, builder, array, arguments, element.type))

    return types.void(array, types.int64, value), emit


@intrinsic
def either(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """One of two integers, without a jump: for conditions that the processor cannot predict."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return types.int64(types.boolean, types.int64, types.int64), emit
