"""The walk over candidate pairs, which every pass shares.

Up to a few dozen consecutive particles of a column form a *tile*. Its possible partners lie in a few
contiguous *runs* of the sorted particles, from half of the surrounding columns so that each pair is met
once. Those within reach of the tile's bounding box are copied, with their image shifts applied, into a
*batch* that fits the first-level cache; inner loops are then long and hold no periodic logic. A pass reads:

    while next_batch(cells, walk):
        for home in range(walk.at[TILE_START], walk.at[TILE_STOP]):
            ... collect(cells, walk, home, ...) ...
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells, bins_of, write_coordinate
from mdopt_kernels.cpu.compile import helper, inlined
from mdopt_kernels.cpu.layout import HEIGHTS, Layout, aligned
from mdopt_kernels.cpu.permute import pack
from mdopt_kernels.cpu.vector import (
    MOST_LANES,
    as_real,
    lane_count,
    lanes_of,
    load,
    maximum,
    minimum,
    splat,
    store,
)

BATCH = 1024
BATCH_ROOM = BATCH + 2 * MOST_LANES

# Indices into `Walk.at`. RUN is the first run not yet copied whole.
# OWN is 1 while the batch begins with the tile.
STOP, COLUMN, NEIGHBOURS, TILE_START, TILE_STOP, RUN, RUNS, PIECES, SIZE, OWN = range(10)


class Walk(NamedTuple):
    """One thread's place in the walk, and its scratch space."""

    at: np.ndarray
    neighbours: np.ndarray
    """(·, 5) for the home column: a neighbouring column, its shift in x, y, z, and the reach along z."""
    runs: np.ndarray
    """(·, 3) for the tile: column, start, stop."""
    shifts: np.ndarray
    """(·, 3) for each run."""
    pieces: np.ndarray
    """(·, 3) the vectors that the batch was taken from, in order: column, start, the lanes taken."""
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    species: np.ndarray
    weights: np.ndarray


def neighbour_room(layout: Layout) -> np.ndarray:
    slabs = 1 if layout.flat else math.ceil(layout.reach * layout.slabs / layout.ax) + 2
    return np.empty((slabs * (2 * math.ceil(layout.reach * layout.rows / layout.by) + 3), 5))


def new_walk(cells: Cells) -> Walk:
    neighbours = neighbour_room(cells.layout)
    runs = len(neighbours) * (math.ceil(2 * cells.layout.reach / cells.layout.cz) + 3)
    x, y, z = coordinates = aligned((3, BATCH_ROOM), cells.x.dtype)
    coordinates.fill(0)
    return Walk(
        np.zeros(10, np.int64), neighbours, np.empty((runs, 3), np.int64), np.empty((runs, 3), x.dtype),
        np.empty((BATCH, 3), np.int64), x, y, z,
        np.zeros(BATCH_ROOM, cells.species.dtype), np.zeros(BATCH_ROOM, cells.weights.dtype),
    )  # fmt: skip


def begin(cells: Cells, walk: Walk, start: int, stop: int) -> None:
    """Set the walk to visit the sorted particles from `start` to `stop`."""
    column = cells.column_start.searchsorted(start, "right") - 1
    walk.at[:] = stop, column, 0, start, start, 0, 0, 0, 0, 0


@helper
def list_neighbours(layout: Layout, column: int, neighbours: np.ndarray) -> int:
    """Fill in the column itself, then the half of those within reach that lie ahead of it."""
    slab, row = divmod(column, layout.rows)
    width_x, width_y = layout.ax / layout.slabs, layout.by / layout.rows
    count = 0
    for ahead in range(1 if layout.flat else int(layout.reach / width_x) + 2):
        turns_a, other_slab = divmod(slab + ahead, layout.slabs)
        left = layout.reach**2 - (max(ahead - 1, 0) * width_x) ** 2
        span = math.sqrt(max(left, 0.0)) / width_y
        level = row - turns_a * layout.ay / width_y
        for other in range(math.floor(level - span) if ahead else row, math.floor(level + 1 + span) + 1):
            turns_b, other_row = divmod(other, layout.rows)
            neighbours[count, 0] = other_slab * layout.rows + other_row
            neighbours[count, 1] = turns_a * layout.ax
            neighbours[count, 2] = turns_a * layout.ay + turns_b * layout.by
            neighbours[count, 3] = turns_a * layout.az + turns_b * layout.bz
            neighbours[count, 4] = math.sqrt(
                max(left - (max(abs(other - level) - 1, 0.0) * width_y) ** 2, 0.0)
            )
            count += 1
    return count


@inlined
def _next_tile(cells: Cells, walk: Walk) -> None:
    layout, at = cells.layout, walk.at
    start = at[TILE_STOP]
    while cells.column_start[at[COLUMN] + 1] <= start:
        at[COLUMN] += 1
        at[NEIGHBOURS] = 0
    if at[NEIGHBOURS] == 0:
        at[NEIGHBOURS] = list_neighbours(layout, at[COLUMN], walk.neighbours)

    bottom = top = np.int64(cells.height[start])
    stop, last = start + 1, min(start + layout.tile_size, cells.column_start[at[COLUMN] + 1], at[STOP])
    while stop < last:
        height = np.int64(cells.height[stop])
        if max(top, height) - min(bottom, height) > layout.tile_height:
            break
        bottom, top, stop = min(bottom, height), max(top, height), stop + 1

    runs, per_length = 0, HEIGHTS / layout.cz
    for neighbour in range(at[NEIGHBOURS]):
        column, shift_z = int(walk.neighbours[neighbour, 0]), walk.neighbours[neighbour, 3]
        first_bin, bins = bins_of(cells, column)
        low = bottom - int((walk.neighbours[neighbour, 4] + shift_z) * per_length) - 3 if neighbour else 0
        high = top + int((walk.neighbours[neighbour, 4] - shift_z) * per_length) + 3
        for turns in range(low // HEIGHTS, high // HEIGHTS + 1):
            floor = turns * HEIGHTS
            first = cells.bin_start[first_bin + max(low - floor, 0) * bins // HEIGHTS]
            end = cells.bin_start[first_bin + min(high - floor, HEIGHTS - 1) * bins // HEIGHTS + 1]
            walk.runs[runs, 0], walk.runs[runs, 1], walk.runs[runs, 2] = column, first if runs else start, end
            write_coordinate(layout, walk.shifts, (runs, 0), walk.neighbours[neighbour, 1])
            write_coordinate(layout, walk.shifts, (runs, 1), walk.neighbours[neighbour, 2])
            write_coordinate(layout, walk.shifts, (runs, 2), shift_z + turns * layout.cz)
            runs += end > first
    at[TILE_START], at[TILE_STOP], at[RUN], at[RUNS] = start, stop, 0, runs


@inlined
def _extent(coordinates: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    """The lowest and highest of a tile, found by differences because integer coordinates wrap."""
    first = splat(coordinates, coordinates[np.uint64(start)])
    low = high = first - first
    for particle in range(start + 1, stop):
        offset = splat(coordinates, coordinates[np.uint64(particle)]) - first
        low, high = minimum(low, offset), maximum(high, offset)
    return first + low, first + high


@inlined
def _squared_gap(coordinate: Any, extent: tuple[Any, Any]) -> Any:
    gap = as_real(maximum(maximum(extent[0] - coordinate, coordinate - extent[1]), 0))
    return gap * gap


@helper
def next_batch(cells: Cells, walk: Walk) -> bool:
    """Gather the next batch of candidates, for this tile or the next. False when the walk is over."""
    at, lanes = walk.at, lanes_of(walk.x)
    at[OWN] = at[RUN] == at[RUNS]
    if at[OWN]:
        if at[TILE_STOP] == at[STOP]:
            return False
        _next_tile(cells, walk)

    tile, limit = (at[TILE_START], at[TILE_STOP]), cells.layout.reach**2
    along_x, along_y, along_z = _extent(cells.x, *tile), _extent(cells.y, *tile), _extent(cells.z, *tile)
    run, runs, size, pieces = np.uint64(at[RUN]), np.uint64(at[RUNS]), 0, np.uint64(0)
    while run < runs and size <= BATCH - lanes:
        column, start, stop = walk.runs[run, 0], walk.runs[run, 1], walk.runs[run, 2]
        shift_x, shift_y, shift_z = walk.shifts[run, 0], walk.shifts[run, 1], walk.shifts[run, 2]
        while start < stop and size <= BATCH - lanes:
            x, y = load(cells.x, start) + shift_x, load(cells.y, start) + shift_y
            z = load(cells.z, start) + shift_z
            gap = _squared_gap(x, along_x) + _squared_gap(y, along_y) + _squared_gap(z, along_z)
            chosen = (gap < limit) & (1 << min(stop - start, lanes)) - 1
            store(walk.x, size, pack(x, chosen))
            store(walk.y, size, pack(y, chosen))
            store(walk.z, size, pack(z, chosen))
            if len(cells.species):
                store(walk.species, size, pack(load(cells.species, start), chosen))
            if len(cells.weights):
                store(walk.weights, size, pack(load(cells.weights, start), chosen))
            walk.pieces[pieces, 0], walk.pieces[pieces, 1], walk.pieces[pieces, 2] = column, start, chosen
            start, size, pieces = start + lanes, size + lane_count(chosen), pieces + np.uint64(chosen != 0)
        walk.runs[run, 1] = start
        run += np.uint64(start >= stop)
    # The last vector is filled up with particles too far away to count.
    store(walk.x, size, cells.x[at[TILE_START]] + 2**31)
    at[RUN], at[SIZE], at[PIECES] = run, size, pieces
    return True


@inlined
def piece_of(walk: Walk, number: int) -> tuple[int, int, int]:
    row = np.uint64(number)
    return walk.pieces[row, 0], walk.pieces[row, 1], walk.pieces[row, 2]
