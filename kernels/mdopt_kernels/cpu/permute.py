"""Moving data between the lanes of a vector, and between vectors and the rows of a table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from mdopt_kernels.cpu.compile import FEATURES, intrinsic
from mdopt_kernels.cpu.vector import (
    I32,
    I64,
    REGISTER_BITS,
    WIDE_LANES,
    Vector,
    address,
    call,
    lane_mask,
    shuffle,
)

FRACTION_BITS = {32: 30, 64: 40}
"""Binary digits after the point in fixed-point sums, by the width of the reals that feed them."""

_WORDS, _ROW = ir.VectorType(I32, 8), ir.VectorType(I64, 4)


def _source_words(lanes: int, chosen: int, packing: bool) -> list[int]:
    """For each 32-bit word of the result, the word it comes from."""
    picked = [lane for lane in range(lanes) if chosen >> lane & 1]
    if packing:
        sources = picked + [0] * (lanes - len(picked))
    else:
        sources = [picked.index(lane) if lane in picked else 0 for lane in range(lanes)]
    size = 8 // lanes
    return [source * size + word for source in sources for word in range(size)]


def _permute_by_table(builder: Any, value: Any, chosen: Any, packing: bool) -> Any:
    """Without AVX-512 the permutation for each set of lanes is looked up."""
    lanes, row = value.type.count, ir.VectorType(ir.IntType(8), 8)
    name = f"mdopt_permutation_{lanes}_{packing}"
    table = builder.module.globals.get(name)
    if table is None:
        rows = [row(_source_words(lanes, chosen, packing)) for chosen in range(2**lanes)]
        table = cgutils.global_constant(builder.module, name, ir.Constant.literal_array(rows))
    order = builder.sext(builder.load(builder.gep(table, [I64(0), chosen]), align=1), _WORDS)
    words = builder.bitcast(value, _WORDS)
    if "avx2" in FEATURES:
        moved = call(builder, "llvm.x86.avx2.permd", _WORDS, words, order)
    else:
        moved = words
        for word in map(I32, range(8)):
            source = builder.and_(builder.extract_element(order, word), I32(7))
            moved = builder.insert_element(moved, builder.extract_element(words, source), word)
    moved = builder.bitcast(moved, value.type)
    if packing:
        return moved
    return builder.select(lane_mask(builder, chosen, lanes), moved, ir.Constant(value.type, None))


def _permutation(vector: Vector, instruction: str) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, chosen = arguments
        if REGISTER_BITS < 512:
            return _permute_by_table(builder, value, chosen, instruction == "compress")
        name = (
            f"llvm.x86.avx512.mask.{instruction}.v{vector.lanes}{'f' if vector.is_real else 'i'}{vector.bits}"
        )
        zero = ir.Constant(value.type, None)
        return call(builder, name, value.type, value, zero, lane_mask(builder, chosen, vector.lanes))

    return vector(vector, types.int64), emit


@intrinsic
def pack(typing: Any, vector: Any, chosen: Any) -> Any:
    """The chosen lanes moved to the front; the rest hold anything."""
    return _permutation(vector, "compress")


@intrinsic
def unpack(typing: Any, vector: Any, chosen: Any) -> Any:
    """The front lanes moved to the chosen ones; the rest hold zero."""
    return _permutation(vector, "expand")


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose each 4 × 4 block of four vectors, which needs no traffic between blocks."""
    lanes = vectors[0].type.count

    def mix(two: list[Any], pattern: tuple[int, ...]) -> Any:
        order = [block + k % 4 + k // 4 * lanes for block in range(0, lanes, 4) for k in pattern]
        return shuffle(builder, two[0], two[1], order)

    halves = [[mix(vectors[k : k + 2], pattern) for k in (0, 2)] for pattern in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mix(half, pattern) for half in halves for pattern in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _transpose_wide(builder: Any, vectors: list[Any]) -> list[Any]:
    """The same for four vectors of four 64-bit lanes, where only the second step crosses halves of a register."""
    halves = [
        [shuffle(builder, vectors[k], vectors[k + 1], order) for k in (0, 2)]
        for order in ((0, 4, 2, 6), (1, 5, 3, 7))
    ]
    return [
        shuffle(builder, half[0], half[1], order) for order in ((0, 1, 4, 5), (2, 3, 6, 7)) for half in halves
    ]


def _through_memory(builder: Any, value: Any, piece: Any, count: int) -> list[Any]:
    """Split a vector by storing and reloading it: processors have more load ports than shuffle ports."""
    slot = cgutils.alloca_once(builder, value.type)
    builder.store(value, slot)
    # Hide where the pointer leads, or LLVM turns the loads back into shuffles.
    kind = ir.FunctionType(piece.as_pointer(), [piece.as_pointer()])
    pieces = builder.asm(kind, "", "=r,0", [builder.bitcast(slot, piece.as_pointer())], False)
    return [builder.load(builder.gep(pieces, [I64(k)]), align=4) for k in range(count)]


def _row_addresses(context: Any, builder: Any, signature: Any, arguments: Any, row: Any) -> Iterator[Any]:
    """For the arguments (table, starts, slot): pointers to the rows that a vector of starts names."""
    (table_type, starts_type, *_), (table, starts, slot, *_) = signature.args, arguments
    first, vector = address(context, builder, starts_type, (starts, slot), I64), Vector(starts_type.dtype)
    for word in range(WIDE_LANES):
        both = builder.load(builder.gep(first, [I64(word)]), align=4)  # loads are scarcer than shifts
        for start in [builder.and_(both, I64(2**32 - 1)), builder.lshr(both, I64(32))][: 64 // vector.bits]:
            yield address(context, builder, table_type, (table, start), row)


@intrinsic
def read_rows(typing: Any, table: Any, starts: Any, slot: Any) -> Any:
    """Four vectors: lane k of vector m is `table[starts[slot + k] + m]`."""
    result = types.UniTuple(Vector(table.dtype), 4)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        row = ir.VectorType(context.get_value_type(table.dtype), 4)
        rows = [
            builder.load(at, align=4) for at in _row_addresses(context, builder, signature, arguments, row)
        ]

        def join(parts: list[Any]) -> Any:
            if len(parts) == 1:
                return parts[0]
            first, second = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
            return shuffle(builder, first, second, range(2 * first.type.count))

        return context.make_tuple(builder, result, _transpose(builder, [join(rows[k::4]) for k in range(4)]))

    return result(table, starts, types.int64), emit


@intrinsic
def subtract_totals(typing: Any, array: Any, index: Any, vectors: Any) -> Any:
    """Subtract the sum of the lanes of the k-th of four vectors from `array[index + k]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c, d = _transpose(builder, cgutils.unpack_tuple(builder, arguments[2]))
        sums = builder.fadd(builder.fadd(a, b), builder.fadd(c, d))
        while (half := sums.type.count // 2) >= 4:
            sums = builder.fadd(*(shuffle(builder, sums, sums, range(k, k + half)) for k in (0, half)))
        at = address(context, builder, array, arguments, sums.type)
        builder.store(builder.fsub(builder.load(at, align=4), sums), at, align=4)

    return types.void(array, types.int64, vectors), emit


def _fixed_point(builder: Any, value: Any, vector: Vector) -> Any:
    whole = ir.VectorType(ir.IntType(vector.bits), vector.lanes)
    if vector.bits == 32:
        return builder.fptosi(value, whole)
    # Few processors convert vectors to int64; adding 1.5 · 2⁵² leaves the integer in the low bits.
    magic = value.type(1.5 * 2**52)
    return builder.sub(builder.bitcast(builder.fadd(value, magic), whole), builder.bitcast(magic, whole))


def _wide_rows(builder: Any, columns: list[Any], signed: bool) -> list[Any]:
    """From four integer vectors, each lane's row of four int64."""
    kind = columns[0].type
    if kind.element == I64 and kind.count == 4:
        return _transpose_wide(builder, columns)
    if kind.count * kind.element.width == 512:
        narrow = ir.VectorType(kind.element, 4)
        parts = [
            _through_memory(builder, part, narrow, kind.count // 4) for part in _transpose(builder, columns)
        ]
        return [builder.sext(parts[lane % 4][lane // 4], _ROW) for lane in range(kind.count)]
    # Two lanes travel as one int64 and are parted last, which takes half the shuffles of widening each row.
    rows = []
    for both in _transpose_wide(builder, [builder.bitcast(column, _ROW) for column in columns]):
        if signed:
            rows += [builder.ashr(each, _ROW(32)) for each in (builder.shl(both, _ROW(32)), both)]
        else:
            rows += [builder.and_(both, _ROW(2**32 - 1)), builder.lshr(both, _ROW(32))]
    return rows


def _adding_rows(table: Any, starts: Any, columns: Any, signed: bool) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        reals = cgutils.unpack_tuple(builder, arguments[3])
        rows = _wide_rows(builder, [_fixed_point(builder, value, columns.dtype) for value in reals], signed)
        for at, row in zip(_row_addresses(context, builder, signature, arguments, _ROW), rows, strict=True):
            builder.store(builder.add(builder.load(at, align=8), row), at, align=8)

    return types.void(table, starts, types.int64, columns), emit


@intrinsic
def add_rows(typing: Any, table: Any, starts: Any, slot: Any, columns: Any) -> Any:
    """Add lane k of the m-th of four real vectors, as an integer, to `table[starts[slot + k] + m]`."""
    return _adding_rows(table, starts, columns, signed=True)


@intrinsic
def add_unsigned_rows(typing: Any, table: Any, starts: Any, slot: Any, columns: Any) -> Any:
    """The same, and faster, if no lane is negative."""
    return _adding_rows(table, starts, columns, signed=False)


def _prefetch(builder: Any, at: Any) -> None:
    call(builder, "llvm.prefetch.p0", ir.VoidType(), at, I32(0), I32(3), I32(1))


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Ask for an element to be brought into the cache. It need not exist."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _prefetch(builder, address(context, builder, array, arguments, ir.IntType(8)))

    return types.void(array, types.int64), emit


@intrinsic
def prefetch_rows(typing: Any, table: Any, starts: Any, slot: Any) -> Any:
    """Ask for the rows that a vector of starts names to be brought into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for at in _row_addresses(context, builder, signature, arguments, ir.IntType(8)):
            _prefetch(builder, at)

    return types.void(table, starts, types.int64), emit
