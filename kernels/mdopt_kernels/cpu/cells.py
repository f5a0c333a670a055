"""The cell list: particles sorted by column, and within each column into bins along z.

A column has as many bins as particles, so a clump gets fine bins and a void costs nothing.
Columns are sized for the mean density, and narrowed if the particles turn out to crowd into a few of them.
Both sorts are stable, which makes the order the same however the work is split between threads.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.cpu.layout import HEIGHT_BITS, HEIGHTS, NUMBERS, Layout, padded, plan
from mdopt_kernels.cpu.permute import prefetch
from mdopt_kernels.cpu.scalar import get, put
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.interface import Precision, System

_CROWDINGS = 16, 64
"""Below the first, narrower columns gain less than they cost. The last makes about three for each particle."""


class Cells(NamedTuple):
    """Per-particle arrays are in sorted order; `species` and `weights` are empty where there are none."""

    layout: Layout
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    height: np.ndarray
    species: np.ndarray
    weights: np.ndarray
    order: np.ndarray
    """The input index of each sorted particle."""
    column_start: np.ndarray
    bin_start: np.ndarray


@inlined
def bins_of(cells: Cells, column: int) -> tuple[int, int]:
    """The number of a column's first bin, and how many it has."""
    start, extra = cells.column_start[column], cells.layout.extra_bins
    return start + column * extra, cells.column_start[column + 1] - start + extra


@inlined
def write_coordinate(layout: Layout, array: np.ndarray, index: Any, value: float) -> None:
    if layout.integral:
        put(array, index, np.int64(np.rint(value)))
    else:
        put(array, index, value)


@inlined
def _clipped(value: float, count: int) -> Any:
    # Rounding can leave a wrapped coordinate at exactly the box's length; NaN gives 0.
    return np.int32(min(value, count - 1.0) if value > 0 else 0.0)


@inlined
def row_of(matrix: np.ndarray, row: int) -> tuple[float, float, float]:
    """Of a (3, 3) matrix."""
    return get(matrix, 3 * row), get(matrix, 3 * row + 1), get(matrix, 3 * row + 2)


@Kernel
def _wrap(
    cells: Cells, axes: np.ndarray, positions: np.ndarray, start: int, stop: int, counts: np.ndarray
) -> bool:
    """Bring particles into the brick, and count them by column. False if a coordinate is not finite.

    For now `cells` is in the input's order, and its `order` holds each particle's column.
    """
    layout, dimensions, finite = cells.layout, positions.shape[1], True
    (ux, uy, uz), (vx, vy, vz), (wx, wy, wz) = row_of(axes, 0), row_of(axes, 1), row_of(axes, 2)
    for index in range(start, stop):
        row = index * dimensions
        u, v, w = get(positions, row), get(positions, row + 1), get(positions, row + dimensions - 1)
        x, y, z = u * ux + v * vx + w * wx, u * uy + v * vy + w * wy, u * uz + v * vz + w * wz
        turns = np.floor(x * (1 / layout.ax))
        x, y, z = x - turns * layout.ax, y - turns * layout.ay, z - turns * layout.az
        turns = np.floor(y * (1 / layout.by))
        y, z = y - turns * layout.by, z - turns * layout.bz
        z -= np.floor(z * (1 / layout.cz)) * layout.cz
        finite &= abs(z) < np.inf
        write_coordinate(layout, cells.x, index, x)
        write_coordinate(layout, cells.y, index, y)
        write_coordinate(layout, cells.z, index, z)
        put(cells.height, index, _clipped(z * (HEIGHTS / layout.cz), HEIGHTS))
        slab = _clipped(x * (layout.slabs / layout.ax), layout.slabs)
        put(cells.order, index, slab * layout.rows + _clipped(y * (layout.rows / layout.by), layout.rows))
    for index in range(start, stop):
        put(counts, get(cells.order, index), get(counts, get(cells.order, index)) + 1)
    return finite


@Kernel
def _lay_out_columns(counts: np.ndarray, column_start: np.ndarray) -> int:
    """Turn (chunks, columns) `counts` into the first slot of each. Returns Σ over columns of their size²."""
    start = squares = 0
    for column in range(counts.shape[1]):
        column_start[column] = start
        for chunk in range(counts.shape[0]):
            start, counts[chunk, column] = start + counts[chunk, column], start
        squares += (start - column_start[column]) ** 2
    column_start[-1] = start
    return squares


@Kernel
def _sort_into_columns(cells: Cells, start: int, stop: int, free: np.ndarray, records: np.ndarray) -> None:
    for index in range(start, stop):
        column = get(cells.order, index)
        slot = get(free, column)
        put(free, column, slot + 1)
        prefetch(records, 5 * (slot + 4))  # there are more columns than the processor can follow by itself
        put(records, 5 * slot, get(cells.x, index))
        put(records, 5 * slot + 1, get(cells.y, index))
        put(records, 5 * slot + 2, get(cells.z, index))
        put(records, 5 * slot + 3, get(cells.height, index))
        put(records, 5 * slot + 4, index)


@Kernel
def _sort_into_bins(cells: Cells, records: np.ndarray, first_column: int, stop_column: int) -> None:
    for column in range(first_column, stop_column):
        start, stop = cells.column_start[column], cells.column_start[column + 1]
        first_bin, bins = bins_of(cells, column)
        for number in range(first_bin, first_bin + bins):
            put(cells.bin_start, number, 0)
        for record in range(start, stop):
            number = first_bin + (int(get(records, 5 * record + 3)) * bins >> HEIGHT_BITS)
            put(cells.bin_start, number, get(cells.bin_start, number) + 1)
        end = start
        for number in range(first_bin, first_bin + bins):
            end += get(cells.bin_start, number)
            put(cells.bin_start, number, end)
        for record in range(stop - 1, start - 1, -1):
            number = first_bin + (int(get(records, 5 * record + 3)) * bins >> HEIGHT_BITS)
            slot = get(cells.bin_start, number) - 1
            put(cells.bin_start, number, slot)
            put(cells.x, slot, get(records, 5 * record))
            put(cells.y, slot, get(records, 5 * record + 1))
            put(cells.z, slot, get(records, 5 * record + 2))
            put(cells.height, slot, get(records, 5 * record + 3))
            put(cells.order, slot, get(records, 5 * record + 4))


def _unsorted(
    system: System, layout: Layout, frame: np.ndarray, positions: np.ndarray, bounds: list[int], workers: Workers
) -> tuple[Cells, np.ndarray, int]:  # fmt: skip
    """The cells as `_wrap` leaves them; the first slot in each column for the particles between each two `bounds`;
    and the highest of `_CROWDINGS` by which a particle's column typically outnumbers the mean one, or 1.
    """
    count, columns, numbers = len(positions), layout.slabs * layout.rows, NUMBERS[layout.precision]
    x, y, z = padded((3, count), numbers.coordinate)
    cells = Cells(
        layout, x, y, z,
        height=np.empty(count, np.int32),
        species=padded((count,), numbers.integer) if system.channels > 1 else np.empty(0, numbers.integer),
        weights=np.empty(0, numbers.real) if system.weights is None else padded((count,), numbers.real),
        order=np.empty(count, np.int32),
        column_start=np.empty(columns + 1, np.int64),
        bin_start=np.empty(count + columns * layout.extra_bins + 1, np.int32),
    )  # fmt: skip
    cells.bin_start[-1] = count
    wrap, axes, free = (
        _wrap[layout.precision],
        frame / layout.quantum,
        np.zeros((len(bounds) - 1, columns), np.int64),
    )
    if not all(workers.map(lambda k: wrap(cells, axes, positions, *bounds[k : k + 2], free[k]), len(free))):
        raise FloatingPointError("a coordinate is not finite")
    typical = _lay_out_columns["any"](free, cells.column_start) * columns
    return cells, free, max((each for each in _CROWDINGS if typical > each * count**2), default=1)


def build_cells(
    system: System, positions: np.ndarray, cutoff: float, precision: Precision, workers: Workers
) -> tuple[Cells, np.ndarray, float]:
    """The cell list, its frame's axes, and the power of two that its weights were divided by to lie within ±1."""
    count, positions = len(positions), np.require(positions, np.float64, ["C", "A", "W"])
    chunks = min(workers.count, 16, 1 + count // 20_000)
    bounds = [count * chunk // chunks for chunk in range(chunks + 1)]

    layout, frame = plan(system.box, count, cutoff, precision)
    cells, free, crowding = _unsorted(system, layout, frame, positions, bounds, workers)
    if crowding > 1 and (finer := plan(system.box, count, cutoff, precision, crowding)[0]) != layout:
        cells, free, _ = _unsorted(system, finer, frame, positions, bounds, workers)
    precision, records = cells.layout.precision, np.empty(5 * count, cells.x.dtype)
    workers.map(lambda k: _sort_into_columns[precision](cells, *bounds[k : k + 2], free[k], records), chunks)
    splits = [*cells.column_start.searchsorted(bounds[:-1]).tolist(), free.shape[1]]
    workers.map(lambda k: _sort_into_bins[precision](cells, records, *splits[k : k + 2]), chunks)

    if system.species_count > 1:
        cells.species[:count] = 0 if system.species is None else system.species.take(cells.order)
    weight_unit = 1.0
    if system.weights is not None:
        weight_unit = 2.0 ** int(np.frexp(np.abs(system.weights).max(initial=0))[1])
        cells.weights[:count] = system.weights.take(cells.order) / weight_unit
    return cells, frame, weight_unit
