"""The sweep over a batch, which queues the pairs within the cutoff so that later work wastes no lane."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import inlined
from mdopt_kernels.cpu.layout import Numbers, zeroed
from mdopt_kernels.cpu.permute import pack
from mdopt_kernels.cpu.vector import (
    MOST_LANES,
    as_real,
    keep,
    lane_count,
    lanes_of,
    load,
    maximum,
    minimum,
    splat,
    store,
)
from mdopt_kernels.cpu.walk import BATCH, OWN, SIZE, TILE_START, TILE_STOP, Walk

QUEUE = 512
"""A pass empties the queue once it holds this many pairs; one more sweep always fits."""
SQUAD = 4
"""A sweep takes a multiple of so many particles, unless their tile ends."""
SWEPT = SQUAD * BATCH
"""The most candidates in one sweep."""
LEAD = 64
"""How many pairs ahead the passes find the cells of the radial grid: enough to hide the wait for a root."""
QUEUE_ROOM = QUEUE + SWEPT + LEAD + MOST_LANES


class Queue(NamedTuple):
    squares: np.ndarray
    """Squared distances."""
    species: np.ndarray
    """2¹⁶ · one species + the other, until a pass puts there where their channel starts in its table."""
    weights: np.ndarray
    distances: np.ndarray
    offsets: np.ndarray
    """Within the pair's cell of the radial grid."""
    starts: np.ndarray
    """Where that cell's row starts in a table."""
    swept: np.ndarray
    """The last sweep's squared distances: for each home, from all vectors of the batch."""


def new_queue(numbers: Numbers) -> Queue:
    squares, weights, distances, offsets, swept = zeroed((5, QUEUE_ROOM), numbers.real)
    species, starts = zeroed((2, QUEUE_ROOM), numbers.integer)
    return Queue(squares, species, weights, distances, offsets, starts, swept)


@inlined
def width_of(walk: Walk) -> int:
    """The batch's size, up to a whole number of vectors."""
    return (walk.at[SIZE] + lanes_of(walk.x) - 1) & -lanes_of(walk.x)


@inlined
def queued_lanes(cells: Cells, queue: Queue, place: int) -> Any:
    """Which lanes of a vector of `swept` are pairs."""
    return load(queue.swept, place) < cells.layout.limit


@inlined
def position(cells: Cells, particle: int) -> tuple[Any, Any, Any]:
    index = np.uint64(particle)  # an unsigned index spares numba's check for a negative one
    return splat(cells.x, cells.x[index]), splat(cells.y, cells.y[index]), splat(cells.z, cells.z[index])


@inlined
def separation(walk: Walk, slot: int, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """From a vector of candidates to the point (x, y, z)."""
    return as_real(x - load(walk.x, slot)), as_real(y - load(walk.y, slot)), as_real(z - load(walk.z, slot))


@inlined
def measure(cells: Cells, walk: Walk, first: int, queue: Queue) -> int:
    """Fill in `swept` for some of the tile's particles, the *homes*, from `first` on. Returns where they stop."""
    lanes, width, stop, size = lanes_of(walk.x), width_of(walk), first, 0
    while stop < walk.at[TILE_STOP] and ((stop - first) % SQUAD or size + SQUAD * width <= SWEPT):
        x, y, z = position(cells, stop)
        for slot in range(0, width, lanes):
            dx, dy, dz = separation(walk, slot, x, y, z)
            store(queue.swept, size + slot, dx * dx + dy * dy + dz * dz)
        stop, size = stop + 1, size + width

    if walk.at[OWN]:  # within its own tile a particle pairs only with those after it
        for slot in range(0, stop - walk.at[TILE_START], lanes):
            for home in range(first, stop):
                place, earlier = (home - first) * width + slot, home + 1 - walk.at[TILE_START] - slot
                barrier = keep(splat(queue.swept, np.inf), (1 << min(max(earlier, 0), lanes)) - 1)
                store(queue.swept, place, load(queue.swept, place) + barrier)
    return stop


@inlined
def sweep(cells: Cells, walk: Walk, first: int, queue: Queue, queued: int) -> tuple[int, int]:
    """`measure`, and queue the pairs. Also returns their new number.

    In separate loops: one long chain of dependent steps would leave most of the processor idle.
    """
    lanes, width, stop = lanes_of(walk.x), width_of(walk), measure(cells, walk, first, queue)
    if len(cells.species):
        filled = queued
        for home in range(first, stop):
            own = cells.species[np.uint64(home)] << 16
            for slot in range(0, width, lanes):
                chosen = queued_lanes(cells, queue, (home - first) * width + slot)
                store(queue.species, filled, pack(load(walk.species, slot) + own, chosen))
                filled += lane_count(chosen)
    if len(cells.weights):
        filled = queued
        for home in range(first, stop):
            weight = cells.weights[np.uint64(home)]
            for slot in range(0, width, lanes):
                chosen = queued_lanes(cells, queue, (home - first) * width + slot)
                store(queue.weights, filled, pack(load(walk.weights, slot) * weight, chosen))
                filled += lane_count(chosen)
    for place in range(0, (stop - first) * width, lanes):
        chosen = queued_lanes(cells, queue, place)
        store(queue.squares, queued, pack(load(queue.swept, place), chosen))
        queued += lane_count(chosen)
    return stop, queued


@inlined
def channels(queue: Queue, slot: int) -> Any:
    """A vector of the queued pairs' channels."""
    both = load(queue.species, slot)
    one, other = both >> 16, both & 0xFFFF
    high = maximum(one, other)
    return ((high * (high + 1)) >> 1) + minimum(one, other)
