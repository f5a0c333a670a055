"""The walk over candidate pairs, which every pass shares.

Up to a few dozen consecutive particles of a column form a *tile*. Its possible partners lie in a few
contiguous *runs* of the sorted particles, from half of the surrounding columns so that each pair is met
once. Those within reach of the tile's bounding box are copied, with their image shifts applied, into a
*batch* that fits the first-level cache; inner loops are then long and hold no periodic logic. A pass reads:

    while next_batch(cells, walk):
        home = walk.at[TILE_START]
        while home < walk.at[TILE_STOP]:
            home, queued = sweep(cells, walk, home, ...)
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells, bins_of, write_coordinate
from mdopt_kernels.cpu.compile import helper, inlined
from mdopt_kernels.cpu.layout import HEIGHT_BITS, HEIGHTS, NUMBERS, Layout, zeroed
from mdopt_kernels.cpu.permute import pack
from mdopt_kernels.cpu.scalar import bare, either, get, put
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

BATCH = 768
BATCH_ROOM = BATCH + 2 * MOST_LANES

# Indices into `Walk.at`. In `runs`, the batch began at FIRST_RUN, the next begins at RUN, and the tile's end at RUNS.
# OWN is 1 while the batch begins with the tile.
STOP, COLUMN, NEIGHBOURS, TILE_START, TILE_STOP, FIRST_RUN, RUN, RUNS, PIECES, SIZE, OWN = range(11)


class Walk(NamedTuple):
    """One thread's place in the walk, and its scratch space."""

    at: np.ndarray
    neighbours: np.ndarray
    """(·, 5) for the home column: a neighbouring column, its shift in x, y, z, and the reach along z."""
    searches: np.ndarray
    """The same in whole numbers, 4 for each: its first bin, its bins, and the reach down and up in heights."""
    runs: np.ndarray
    """4 for each run of the tile: start, length, column, unused. Flat arrays spare the loops their strides."""
    shifts: np.ndarray
    """4 for each run: x, y, z, unused."""
    pieces: np.ndarray
    """For each vector that the batch was taken from, in order: 2⁴⁸ · its run + 2¹⁶ · its start + the lanes taken.

    Runs count from the batch's first.
    """
    x: np.ndarray
    y: np.ndarray
    z: np.ndarray
    species: np.ndarray
    weights: np.ndarray


def neighbour_room(layout: Layout) -> np.ndarray:
    slabs = 1 if layout.flat else math.ceil(layout.reach * layout.slabs / layout.ax) + 2
    return np.empty((slabs * (2 * math.ceil(layout.reach * layout.rows / layout.by) + 3), 5))


def new_walk(layout: Layout) -> Walk:
    neighbours, numbers = neighbour_room(layout), NUMBERS[layout.precision]
    runs = len(neighbours) * (math.ceil(2 * layout.reach / layout.cz) + 3) + 1  # one is read beyond the last
    x, y, z = zeroed((3, BATCH_ROOM), numbers.coordinate)
    return Walk(
        np.zeros(OWN + 1, np.int64), neighbours, np.empty(4 * len(neighbours), np.int64),
        np.empty(4 * runs, np.int64), np.empty(4 * runs, x.dtype), np.empty(BATCH, np.int64),
        x, y, z, zeroed((BATCH_ROOM,), numbers.integer), zeroed((BATCH_ROOM,), numbers.real),
    )  # fmt: skip


def begin(cells: Cells, walk: Walk, start: int, stop: int) -> None:
    """Set the walk to visit the sorted particles from `start` to `stop`."""
    column = cells.column_start.searchsorted(start, "right") - 1
    walk.at[:] = stop, column, 0, start, start, 0, 0, 0, 0, 0, 0


def is_over(walk: Walk) -> bool:
    return bool(walk.at[RUN] == walk.at[RUNS] and walk.at[TILE_STOP] == walk.at[STOP])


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
def _enter_column(cells: Cells, walk: Walk) -> None:
    walk.at[NEIGHBOURS] = list_neighbours(cells.layout, walk.at[COLUMN], walk.neighbours)
    per_length = HEIGHTS / cells.layout.cz
    for neighbour in range(walk.at[NEIGHBOURS]):
        shift_z, reach = walk.neighbours[neighbour, 3], walk.neighbours[neighbour, 4]
        first_bin, bins = bins_of(cells, int(walk.neighbours[neighbour, 0]))
        down, up = int((reach + shift_z) * per_length) + 3, int((reach - shift_z) * per_length) + 3
        for place, value in enumerate((first_bin, bins, down, up)):
            walk.searches[4 * neighbour + place] = value


@inlined
def _next_tile(cells: Cells, walk: Walk) -> None:
    layout, at = cells.layout, walk.at
    start = at[TILE_STOP]
    while cells.column_start[at[COLUMN] + 1] <= start:
        at[COLUMN] += 1
        at[NEIGHBOURS] = 0
    if at[NEIGHBOURS] == 0:
        _enter_column(cells, walk)

    bottom = top = get(cells.height, start)
    stop, last = start + 1, min(start + layout.tile_size, cells.column_start[at[COLUMN] + 1], at[STOP])
    while stop < last:
        height = get(cells.height, stop)
        if max(top, height) - min(bottom, height) > layout.tile_height:
            break
        bottom, top, stop = min(bottom, height), max(top, height), stop + 1

    run = 0
    for neighbour in range(at[NEIGHBOURS]):
        column, shift_x = get(walk.neighbours, 5 * neighbour), get(walk.neighbours, 5 * neighbour + 1)
        shift_y, shift_z = get(walk.neighbours, 5 * neighbour + 2), get(walk.neighbours, 5 * neighbour + 3)
        first_bin, bins = get(walk.searches, 4 * neighbour), get(walk.searches, 4 * neighbour + 1)
        low = bottom - get(walk.searches, 4 * neighbour + 2) if neighbour else 0
        high = top + get(walk.searches, 4 * neighbour + 3)
        for turns in range(low >> HEIGHT_BITS, (high >> HEIGHT_BITS) + 1):
            floor = turns * HEIGHTS
            first = get(cells.bin_start, first_bin + (max(low - floor, 0) * bins >> HEIGHT_BITS))
            end = get(cells.bin_start, first_bin + (min(high - floor, HEIGHTS - 1) * bins >> HEIGHT_BITS) + 1)
            first = first if run else start
            put(walk.runs, run, first)
            put(walk.runs, run + 1, end - first)
            put(walk.runs, run + 2, column)
            write_coordinate(layout, walk.shifts, run, shift_x)
            write_coordinate(layout, walk.shifts, run + 1, shift_y)
            write_coordinate(layout, walk.shifts, run + 2, shift_z + turns * layout.cz)
            run += 4 * (end > first)
    at[TILE_START], at[TILE_STOP], at[RUN], at[RUNS] = start, stop, 0, run


@inlined
def _extent(coordinates: np.ndarray, start: int, stop: int) -> tuple[Any, Any]:
    """The lowest and highest of a tile, found by differences because integer coordinates wrap."""
    first = splat(coordinates, coordinates[start])
    low = high = first - first
    for particle in range(start + 1, stop):
        offset = splat(coordinates, coordinates[particle]) - first
        low, high = minimum(low, offset), maximum(high, offset)
    return first + low, first + high


@inlined
def _squared_gap(coordinate: Any, extent: tuple[Any, Any]) -> Any:
    gap = as_real(maximum(maximum(extent[0] - coordinate, coordinate - extent[1]), 0))
    return gap * gap


@helper
def _choose(cells: Cells, walk: Walk) -> None:
    """List the pieces of the next batch, in one loop over all runs: their lengths cannot be predicted."""
    at, lanes = walk.at, lanes_of(walk.x)
    tile, limit = (at[TILE_START], at[TILE_STOP]), cells.layout.reach**2
    along_x, along_y, along_z = _extent(cells.x, *tile), _extent(cells.y, *tile), _extent(cells.z, *tile)
    run, runs, size, piece = at[RUN], at[RUNS], 0, 0
    at[FIRST_RUN] = first = run
    start, left = walk.runs[run], walk.runs[run + 1]
    while run < runs and size <= BATCH - lanes and piece < BATCH:
        x, y = load(cells.x, start) + walk.shifts[run], load(cells.y, start) + walk.shifts[run + 1]
        z = load(cells.z, start) + walk.shifts[run + 2]
        gap = _squared_gap(x, along_x) + _squared_gap(y, along_y) + _squared_gap(z, along_z)
        chosen = (gap < limit) & (1 << min(left, lanes)) - 1
        walk.pieces[piece] = (run - first) << 48 | start << 16 | chosen
        size, piece, more = size + lane_count(chosen), piece + 1, left > lanes
        start = either(more, start + lanes, walk.runs[run + 4])
        left = either(more, left - lanes, walk.runs[run + 5])
        run = either(more, run, run + 4)
    walk.runs[run], walk.runs[run + 1] = start, left
    at[RUN], at[SIZE], at[PIECES] = run, size, piece


@inlined
def _piece(word: int) -> tuple[int, int, int]:
    return word >> 48, word >> 16 & 2**32 - 1, word & 0xFFFF


@helper
def _gather(cells: Cells, walk: Walk, has_species: bool, has_weights: bool) -> None:
    """Copy the pieces into the batch, and drop those that are empty."""
    size, kept, first = 0, 0, walk.at[FIRST_RUN]
    for piece in range(walk.at[PIECES]):
        word = walk.pieces[piece]
        run, start, chosen = _piece(word)
        run += first
        store(walk.x, size, pack(load(cells.x, start), chosen) + walk.shifts[run])
        store(walk.y, size, pack(load(cells.y, start), chosen) + walk.shifts[run + 1])
        store(walk.z, size, pack(load(cells.z, start), chosen) + walk.shifts[run + 2])
        if has_species:
            store(walk.species, size, pack(load(cells.species, start), chosen))
        if has_weights:
            store(walk.weights, size, pack(load(cells.weights, start), chosen))
        walk.pieces[kept] = word
        size, kept = size + lane_count(chosen), kept + (chosen != 0)
    walk.at[PIECES] = kept
    # The last vector is filled up with particles too far away to count.
    store(walk.x, size, cells.x[walk.at[TILE_START]] + 2**31)


@inlined
def next_batch(cells: Cells, walk: Walk) -> bool:
    """Gather the next batch of candidates, for this tile or the next. False when the walk is over."""
    at = walk.at
    at[OWN] = at[RUN] == at[RUNS]
    if at[OWN]:
        if at[TILE_STOP] == at[STOP]:
            return False
        _next_tile(cells, walk)
    _choose(bare(cells), bare(walk))
    _gather(bare(cells), bare(walk), len(cells.species) > 0, len(cells.weights) > 0)
    return True


@inlined
def piece_of(walk: Walk, number: int) -> tuple[int, int, int]:
    """Its column, its start, and the lanes taken."""
    run, start, chosen = _piece(get(walk.pieces, number))
    return get(walk.runs, walk.at[FIRST_RUN] + run + 2), start, chosen
