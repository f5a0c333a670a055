"""The adjoint of the forward pass: a force calculation whose pair potential is the cotangent table."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import Kernel, helper, inlined
from mdopt_kernels.cpu.permute import prefetch, read_rows, subtract_totals, unpack
from mdopt_kernels.cpu.queue import LEAD, SQUAD, Queue, spread, squad_at, sweep, width_of
from mdopt_kernels.cpu.radial import Radial, is_plain, locate, locate_evenly, look_ahead
from mdopt_kernels.cpu.scalar import bare, get, put
from mdopt_kernels.cpu.shares import ABSENT, Shares
from mdopt_kernels.cpu.vector import as_real, fused, lane_count, lanes_of, load, maximum, splat, store
from mdopt_kernels.cpu.walk import (
    BATCH_ROOM,
    COLUMN,
    PIECES,
    TILE_START,
    TILE_STOP,
    Walk,
    next_batch,
    piece_of,
)
from mdopt_kernels.grid import MOMENTS

MERGE_BLOCK = 512


@Kernel
def pack_table(table: np.ndarray, factors: tuple[float, ...], least: float, packed: np.ndarray) -> None:
    """Rows of four times their `factors`, with zero for all that is below `least`."""
    for row in range(0, len(packed), MOMENTS):
        for power in range(MOMENTS):
            value = get(table, row + power) * factors[power]
            put(packed, row + power, 0.0 if abs(value) < least else value)


@inlined
def _replace_square(queue: Queue, slot: int, divisor: Any, slopes: np.ndarray) -> None:
    t, (_, constant, linear, square) = load(queue.offsets, slot), read_rows(slopes, queue.starts, slot)
    store(queue.squares, slot, (constant + t * (linear + t * square)) * (1 / divisor))


@helper
def _look_up_plainly(
    queue: Queue, queued: int, inverse: Any, last_cell: Any, floor: Any, slopes: np.ndarray
) -> None:
    for slot in range(0, queued, lanes_of(queue.squares)):
        store(queue.distances, slot + LEAD, locate_evenly(queue, slot + LEAD, inverse, last_cell))
        _replace_square(queue, slot, maximum(load(queue.distances, slot), floor), slopes)


@inlined
def _look_up(cells: Cells, radial: Radial, queue: Queue, queued: int, slopes: np.ndarray) -> None:
    """Replace each queued r² by w · (dU/dr) / r, apart from a constant factor."""
    # Any floor keeps the quotient finite for coincident particles, whose zero separation then cancels it.
    floor = splat(slopes, 0.5 if cells.layout.integral else 1e-100)
    lanes, knee = lanes_of(queue.squares), splat(slopes, radial.length)
    plain = is_plain(radial, slopes)
    inverse, last_cell = locate(radial, queue, queued, len(cells.species) > 0, plain)
    if plain:
        _look_up_plainly(bare(queue), queued, inverse, last_cell, floor, bare(slopes))
    else:
        for slot in range(0, queued, lanes):
            look_ahead(slopes, queue, slot, queued)
            distance = load(queue.distances, slot)
            divisor = maximum(distance, floor)
            if radial.per_octave:
                divisor = divisor * (distance + knee)
            _replace_square(queue, slot, divisor, slopes)
    if len(cells.weights):
        for slot in range(0, queued, lanes):
            store(queue.squares, slot, load(queue.squares, slot) * load(queue.weights, slot))


@inlined
def add_to(array: np.ndarray, index: int, vector: object) -> None:
    store(array, index, load(array, index) + vector)


@inlined
def _add_twice(left: Any, right: Any, one: Any, other: Any) -> tuple[Any, Any]:
    return fused(left, right, one), fused(left, right, other)


@inlined
def _push_along(
    homes: np.ndarray, first: int, candidates: np.ndarray, width: int, slopes: np.ndarray, row: int,
    pushes: np.ndarray, place: int,
) -> tuple[Any, Any, Any, Any]:  # fmt: skip
    """Along one axis, push the batch from four homes, whose `slopes` begin at `row`. Returns what they gave.

    With four, the pushes are seldom stored; with one axis, all the rest stays in sixteen registers.
    """
    at_a, at_b = splat(homes, get(homes, first)), splat(homes, get(homes, first + 1))
    at_c, at_d = splat(homes, get(homes, first + 2)), splat(homes, get(homes, first + 3))
    a = b = c = d = splat(pushes, 0)
    for slot in range(0, width, lanes_of(pushes)):
        there, push = load(candidates, slot), load(pushes, place + slot)
        of_a, of_b, of_c, of_d = squad_at(slopes, row + SQUAD * slot)
        a, push = _add_twice(of_a, as_real(there - at_a), a, push)
        b, push = _add_twice(of_b, as_real(there - at_b), b, push)
        c, push = _add_twice(of_c, as_real(there - at_c), c, push)
        d, push = _add_twice(of_d, as_real(there - at_d), d, push)
        store(pushes, place + slot, push)
    return a, b, c, d


@inlined
def _push(
    cells: Cells, walk: Walk, start: int, stop: int, queue: Queue, pushes: np.ndarray, windows: np.ndarray,
    offset: int,
) -> None:  # fmt: skip
    """Hand each queued slope to its pair, for the homes from `start` to `stop`."""
    width = width_of(walk)
    spread(cells, walk, stop - start, queue, queue.squares, queue.swept)
    for home in range(start, stop, SQUAD):
        for axis, (homes, candidates) in enumerate(((cells.x, walk.x), (cells.y, walk.y), (cells.z, walk.z))):
            row, place = (home - start) * width, axis * BATCH_ROOM
            given = _push_along(homes, home, candidates, width, queue.swept, row, pushes, place)
            subtract_totals(windows, axis * windows.shape[1] + offset + home, given)


@inlined
def spill(walk: Walk, pushes: np.ndarray, windows: np.ndarray, offsets: np.ndarray) -> None:
    """Add what the batch's particles received to the window, and clear it."""
    lanes, stride, slot = lanes_of(pushes), windows.shape[1], 0
    for piece in range(walk.at[PIECES]):
        column, start, chosen = piece_of(walk, piece)
        place = offsets[np.uint64(column)] + start
        for axis in range(3):
            add_to(windows, axis * stride + place, unpack(load(pushes, axis * BATCH_ROOM + slot), chosen))
        slot += lane_count(chosen)
    for done in range(0, slot, lanes):
        for axis in range(3):
            store(pushes, axis * BATCH_ROOM + done, 0)


@Kernel
def add_gradient(
    cells: Cells, walk: Walk, queue: Queue, radial: Radial, slopes: np.ndarray, pushes: np.ndarray,
    windows: np.ndarray, offsets: np.ndarray,
) -> None:  # fmt: skip
    """Add the walk's gradient to its window. `slopes` holds k · table[..., k]; `pushes` is zeroed scratch."""
    while next_batch(cells, walk):
        home = walk.at[TILE_START]
        while home < walk.at[TILE_STOP]:
            stop, queued = sweep(cells, walk, home, queue, 0)
            _look_up(cells, radial, queue, queued, slopes)
            _push(cells, walk, home, stop, queue, pushes, windows, offsets[walk.at[COLUMN]])
            home = stop
        spill(walk, pushes, windows, offsets)


@Kernel
def merge_windows(
    cells: Cells, shares: Shares, windows: np.ndarray, axes: np.ndarray, first_column: int, stop_column: int,
    block: np.ndarray, gradient: np.ndarray,
) -> None:  # fmt: skip
    """Sum the windows over some columns, and write them in the input's order and frame: sums @ axes.T."""
    dimensions = gradient.shape[1]
    for column in range(first_column, stop_column):
        for start in range(cells.column_start[column], cells.column_start[column + 1], MERGE_BLOCK):
            length = min(MERGE_BLOCK, cells.column_start[column + 1] - start)
            for axis in range(3):
                for k in range(length):
                    block[axis, k] = 0
            for share in range(len(shares.ranges)):
                if shares.offsets[share, column] != ABSENT:
                    place = shares.offsets[share, column] + start
                    for axis in range(3):
                        for k in range(length):
                            block[axis, k] += windows[axis, np.uint64(place + k)]
            for k in range(length):
                # The input's order is unrelated to ours, so nearly every row misses the cache.
                ahead = cells.order[np.uint64(min(start + k + 24, len(cells.order) - 1))] * dimensions
                prefetch(gradient, ahead)
                prefetch(gradient, ahead + dimensions - 1)
                row = np.uint64(cells.order[np.uint64(start + k)])
                x, y, z = block[0, k], block[1, k], block[2, k]
                for axis in range(dimensions):
                    gradient[row, axis] = x * axes[axis, 0] + y * axes[axis, 1] + z * axes[axis, 2]
