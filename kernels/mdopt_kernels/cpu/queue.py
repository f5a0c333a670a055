"""The sweep over a batch, which queues the pairs within the cutoff so that later work wastes no lane."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import inlined
from mdopt_kernels.cpu.layout import LARGEST_TILE, aligned
from mdopt_kernels.cpu.permute import pack
from mdopt_kernels.cpu.vector import as_real, lane_count, lanes_of, load, maximum, minimum, splat, store
from mdopt_kernels.cpu.walk import BATCH_ROOM, OWN, SIZE, TILE_START, Walk

QUEUE = 512
"""A pass empties the queue once it holds this many pairs; one more sweep always fits."""


class Queue(NamedTuple):
    squares: np.ndarray
    """Squared distances."""
    species: np.ndarray
    """2¹⁶ · one species + the other."""
    weights: np.ndarray
    distances: np.ndarray
    offsets: np.ndarray
    """Within the pair's cell of the radial grid."""
    starts: np.ndarray
    """Where that cell's row starts in a table."""
    hits: np.ndarray
    """For each vector of the batch that gave pairs: 2¹⁶ · its slot + the lanes that were queued."""
    hit_stops: np.ndarray
    """For the backward pass: where each particle's hits end."""


def new_queue(cells: Cells) -> Queue:
    squares, weights, distances, offsets = reals = aligned((4, QUEUE + BATCH_ROOM), cells.weights.dtype)
    species, starts = integers = aligned((2, QUEUE + BATCH_ROOM), cells.species.dtype)
    reals.fill(0)
    integers.fill(0)
    hits, hit_stops = np.empty(LARGEST_TILE * BATCH_ROOM // 4, np.uint32), np.empty(LARGEST_TILE, np.int64)
    return Queue(squares, species, weights, distances, offsets, starts, hits, hit_stops)


@inlined
def read_hit(queue: Queue, number: int) -> tuple[Any, Any]:
    """Its slot in the batch, and its lanes."""
    both = np.int64(queue.hits[np.uint64(number)])
    return both >> 16, both & 0xFFFF


@inlined
def position(cells: Cells, particle: int) -> tuple[Any, Any, Any]:
    index = np.uint64(particle)  # an unsigned index spares numba's check for a negative one
    return splat(cells.x, cells.x[index]), splat(cells.y, cells.y[index]), splat(cells.z, cells.z[index])


@inlined
def separation(walk: Walk, slot: int, x: Any, y: Any, z: Any) -> tuple[Any, Any, Any]:
    """From the point (x, y, z) to a vector of candidates."""
    return as_real(load(walk.x, slot) - x), as_real(load(walk.y, slot) - y), as_real(load(walk.z, slot) - z)


@inlined
def _sweep(
    walk: Walk, slot: int, x: Any, y: Any, z: Any, limit: Any, allowed: int, queue: Queue, queued: int, hits: int
) -> tuple[int, int]:  # fmt: skip
    dx, dy, dz = separation(walk, slot, x, y, z)
    square = dx * dx + dy * dy + dz * dz
    chosen = (square < limit) & allowed
    store(queue.squares, queued, pack(square, chosen))
    queue.hits[np.uint64(hits)] = slot << 16 | chosen
    return queued + lane_count(chosen), hits + (chosen != 0)


@inlined
def collect(cells: Cells, walk: Walk, home: int, queue: Queue, queued: int, hits: int) -> tuple[int, int]:
    """Queue the pairs of one particle with the batch. Returns the new numbers of pairs and hits."""
    lanes, size = lanes_of(walk.x), walk.at[SIZE]
    x, y, z = position(cells, home)
    limit = splat(queue.squares, cells.layout.limit)
    first_pair, first_hit = queued, hits

    # Within its own tile a particle pairs only with those after it.
    slot, earlier = 0, (home - walk.at[TILE_START] + 1) * walk.at[OWN]
    while slot < earlier:
        queued, hits = _sweep(
            walk, slot, x, y, z, limit, -1 << min(earlier - slot, lanes), queue, queued, hits
        )
        slot += lanes
    while slot < size:
        queued, hits = _sweep(walk, slot, x, y, z, limit, -1, queue, queued, hits)
        slot += lanes

    if len(cells.species):
        _queue_with(
            queue.species, first_pair, queue, first_hit, hits, walk.species, 1, cells.species[home] << 16
        )
    if len(cells.weights):
        _queue_with(queue.weights, first_pair, queue, first_hit, hits, walk.weights, cells.weights[home], 0)
    return queued, hits


@inlined
def _queue_with(
    target: np.ndarray, queued: int, queue: Queue, first: int, stop: int, source: np.ndarray, factor: Any,
    offset: Any,
) -> None:  # fmt: skip
    """Queue factor · source + offset for the same lanes as a sweep did."""
    for hit in range(first, stop):
        slot, chosen = read_hit(queue, hit)
        store(target, queued, pack(load(source, slot) * factor + offset, chosen))
        queued += lane_count(chosen)


@inlined
def channels(queue: Queue, slot: int) -> Any:
    """A vector of the queued pairs' channels."""
    both = load(queue.species, slot)
    one, other = both >> 16, both & 0xFFFF
    high = maximum(one, other)
    return ((high * (high + 1)) >> 1) + minimum(one, other)
