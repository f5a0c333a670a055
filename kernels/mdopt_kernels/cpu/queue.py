"""The sweep over a batch, which queues the pairs within the cutoff so that later work wastes no lane."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import helper, inlined
from mdopt_kernels.cpu.layout import Numbers, zeroed
from mdopt_kernels.cpu.permute import pack, unpack
from mdopt_kernels.cpu.scalar import bare, get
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
"""So many of a tile's particles meet each vector of the batch together. The loops spell them out."""
SWEPT = SQUAD * BATCH
"""The most candidates in one sweep."""
LEAD = 4 * MOST_LANES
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
    """The last sweep's squared distances between its homes and the whole batch: see `place_of`."""
    counting: np.ndarray
    """0, 1, 2, ... for the lanes of a vector."""


def new_queue(numbers: Numbers) -> Queue:
    rows = zeroed((7, QUEUE_ROOM), numbers.real)  # in one block, so that their places in the cache are fixed
    species, starts = rows[5:].view(numbers.integer)
    squares, weights, distances, offsets, swept = rows[:5]
    counting = np.arange(MOST_LANES, dtype=numbers.integer)
    return Queue(squares, species, weights, distances, offsets, starts, swept, counting)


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
    x, y, z = get(cells.x, particle), get(cells.y, particle), get(cells.z, particle)
    return splat(cells.x, x), splat(cells.y, y), splat(cells.z, z)


@inlined
def separation(walk: Walk, slot: int, point: tuple[Any, Any, Any]) -> tuple[Any, Any, Any]:
    """From a `position` to a vector of candidates."""
    x, y, z = point
    return as_real(load(walk.x, slot) - x), as_real(load(walk.y, slot) - y), as_real(load(walk.z, slot) - z)


@inlined
def _squares(walk: Walk, slot: int, one: Any, other: Any) -> tuple[Any, Any]:
    """The squared separations from two positions."""
    (x, y, z), (u, v, w) = separation(walk, slot, one), separation(walk, slot, other)
    return x * x + y * y + z * z, u * u + v * v + w * w


@inlined
def place_of(walk: Walk, number: int, slot: int) -> int:
    """Where in `swept` a sweep's so-manieth home meets a vector of the batch. A squad's lie side by side."""
    return (number & -SQUAD) * width_of(walk) + SQUAD * slot + number % SQUAD * lanes_of(walk.x)


@inlined
def _swept_size(walk: Walk, homes: int) -> int:
    return ((homes + SQUAD - 1) & -SQUAD) * width_of(walk)


@inlined
def measure(cells: Cells, walk: Walk, first: int, queue: Queue) -> int:
    """Fill in `swept` for some of the tile's particles, the *homes*, from `first` on. Returns where they stop."""
    lanes, width, end, stop, size = lanes_of(walk.x), width_of(walk), walk.at[TILE_STOP], first, 0
    while stop < end and size + SQUAD * width <= SWEPT:
        a, b = position(cells, stop), position(cells, stop + 1)
        c, d = position(cells, stop + 2), position(cells, stop + 3)
        for slot in range(0, width, lanes):
            # All before the first is stored, or the candidates would be loaded again.
            squares = _squares(walk, slot, a, b) + _squares(walk, slot, c, d)
            for member in range(SQUAD):
                store(queue.swept, size + SQUAD * slot + member * lanes, squares[member])
        stop, size = stop + SQUAD, size + SQUAD * width

    for absent in range(end, stop):
        for slot in range(0, width, lanes):
            store(queue.swept, place_of(walk, absent - first, slot), np.inf)
    stop = min(stop, end)
    if walk.at[OWN]:  # within its own tile a particle pairs only with those after it
        for slot in range(0, stop - walk.at[TILE_START], lanes):
            for home in range(max(first, walk.at[TILE_START] + slot), stop):
                place, earlier = place_of(walk, home - first, slot), home + 1 - walk.at[TILE_START] - slot
                barrier = keep(splat(queue.swept, np.inf), load(queue.counting, 0) < earlier)
                store(queue.swept, place, load(queue.swept, place) + barrier)
    return stop


@inlined
def squad_at(array: np.ndarray, place: int) -> tuple[Any, Any, Any, Any]:
    lanes = lanes_of(array)
    a, b = load(array, place), load(array, place + lanes)
    return a, b, load(array, place + 2 * lanes), load(array, place + 3 * lanes)


@inlined
def _squad_lanes(cells: Cells, queue: Queue, place: int) -> tuple[Any, Any, Any, Any]:
    """`queued_lanes` for a squad."""
    (a, b, c, d), limit = squad_at(queue.swept, place), cells.layout.limit
    return a < limit, b < limit, c < limit, d < limit


@inlined
def _append(target: np.ndarray, length: int, vectors: Any, chosen: Any) -> int:
    """Write the `chosen` lanes of a squad's `vectors` one after the other. Returns the new length."""
    for member in range(SQUAD):
        store(target, length, pack(vectors[member], chosen[member]))
        length += lane_count(chosen[member])
    return length


@inlined
def condense(
    cells: Cells, walk: Walk, homes: int, queue: Queue, source: np.ndarray, target: np.ndarray, queued: int
) -> int:
    """Queue the pairs' lanes of a `source` that is laid out as `swept`. Returns the new number of pairs."""
    for place in range(0, _swept_size(walk, homes), SQUAD * lanes_of(source)):
        queued = _append(target, queued, squad_at(source, place), _squad_lanes(cells, queue, place))
    return queued


@inlined
def spread(
    cells: Cells, walk: Walk, homes: int, queue: Queue, source: np.ndarray, target: np.ndarray
) -> None:
    """The reverse, for a queue that holds one sweep. The other lanes get zero."""
    lanes, queued = lanes_of(target), 0
    for place in range(0, _swept_size(walk, homes), SQUAD * lanes):
        chosen = _squad_lanes(cells, queue, place)
        for member in range(SQUAD):
            store(target, place + member * lanes, unpack(load(source, queued), chosen[member]))
            queued += lane_count(chosen[member])


@inlined
def _own(array: np.ndarray, home: int) -> tuple[Any, Any, Any, Any]:
    return get(array, home), get(array, home + 1), get(array, home + 2), get(array, home + 3)


@helper
def _queue_labelled(
    cells: Cells, walk: Walk, first: int, stop: int, queue: Queue, queued: int, has_species: bool, has_weights: bool
) -> int:  # fmt: skip
    """Queue species or weights beside the squares."""
    width = width_of(walk)
    for home in range(first, stop, SQUAD):
        a, b, c, d = _own(cells.species, home) if has_species else (0, 0, 0, 0)
        for slot in range(0, width, lanes_of(walk.x)):
            place = (home - first) * width + SQUAD * slot
            chosen, squares = _squad_lanes(cells, queue, place), squad_at(queue.swept, place)
            if has_species:
                other = load(walk.species, slot)
                both = other + (a << 16), other + (b << 16), other + (c << 16), other + (d << 16)
                _append(queue.species, queued, both, chosen)
            if has_weights:
                weight, own = load(walk.weights, slot), _own(cells.weights, home)
                products = weight * own[0], weight * own[1], weight * own[2], weight * own[3]
                _append(queue.weights, queued, products, chosen)
            queued = _append(queue.squares, queued, squares, chosen)
    return queued


@inlined
def sweep(cells: Cells, walk: Walk, first: int, queue: Queue, queued: int) -> tuple[int, int]:
    """`measure`, and queue the pairs. Returns the home to go on with, and the new number of pairs.

    In separate loops: one long chain of dependent steps would leave most of the processor idle.
    """
    stop = measure(cells, walk, first, queue)
    has_species, has_weights = len(cells.species) > 0, len(cells.weights) > 0
    if has_species or has_weights:
        return stop, _queue_labelled(
            bare(cells), bare(walk), first, stop, bare(queue), queued, has_species, has_weights
        )
    return stop, condense(cells, walk, stop - first, queue, queue.swept, queue.squares, queued)


@inlined
def channels(queue: Queue, slot: int) -> Any:
    """A vector of the queued pairs' channels."""
    both = load(queue.species, slot)
    one, other = both >> 16, both & 0xFFFF
    high = maximum(one, other)
    return ((high * (high + 1)) >> 1) + minimum(one, other)
