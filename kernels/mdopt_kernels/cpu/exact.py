"""The passes without smoothing: exact counts and explicit pairs."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells, row_of
from mdopt_kernels.cpu.compile import Kernel, helper, inlined
from mdopt_kernels.cpu.layout import LARGEST_TILE, Layout, squared_threshold
from mdopt_kernels.cpu.permute import pack
from mdopt_kernels.cpu.queue import QUEUE, Queue, channels, measure, place_of, queued_lanes, sweep, width_of
from mdopt_kernels.cpu.scalar import get, put
from mdopt_kernels.cpu.sums import Sums, carry
from mdopt_kernels.cpu.vector import lane_count, lanes_of, load, store
from mdopt_kernels.cpu.walk import BATCH, PIECES, TILE_START, TILE_STOP, Walk, next_batch, piece_of

COUNT_ONE = 2**40
MOST_PER_BATCH = LARGEST_TILE * BATCH

# The leading bits of a float64 rise with it, so they index a table of first guesses at its bin.
_DROPPED_BITS = 42
_GUESSES = 16 << 52 - _DROPPED_BITS


class Bins(NamedTuple):
    thresholds: np.ndarray
    """The squared edges, then infinity. A pair's slot is the number of thresholds at or below its r²."""
    guesses: np.ndarray
    first_guess: int


def bins_from(edges: np.ndarray) -> Bins:
    thresholds = squared_threshold(edges)
    first = max(0, int(thresholds[-1:].view(np.int64)[0] >> _DROPPED_BITS) - _GUESSES + 1)
    lowest = (np.arange(first, first + _GUESSES) << _DROPPED_BITS).view(np.float64)
    lowest[0] = 0
    return Bins(
        np.append(thresholds, np.inf), thresholds.searchsorted(lowest, "right").astype(np.uint32), first
    )


@inlined
def slot_of(bins: Bins, square: float, raw: int) -> Any:
    """`raw` has the bits of `square`."""
    guess = min(max((raw >> _DROPPED_BITS) - bins.first_guess, 0), _GUESSES - 1)
    slot = np.uint64(bins.guesses[np.uint64(guess)])
    slot += np.uint64(square >= bins.thresholds[slot])
    while square >= bins.thresholds[slot]:
        slot += np.uint64(1)
    return slot


@helper
def _tally(cells: Cells, bins: Bins, queue: Queue, raw: np.ndarray, queued: int, sums: Sums) -> None:
    if len(cells.species):
        for start in range(0, queued, lanes_of(queue.species)):
            store(queue.species, start, channels(queue, start) * len(bins.thresholds))
    for pair in range(queued):
        slot = slot_of(bins, queue.squares[pair], raw[pair])
        weight = np.int64(np.rint(queue.weights[pair] * COUNT_ONE)) if len(cells.weights) else COUNT_ONE
        sums.low[slot + np.uint64(queue.species[pair])] += weight
    carry(sums, queued)


@Kernel
def add_counts(cells: Cells, walk: Walk, queue: Queue, raw: np.ndarray, bins: Bins, sums: Sums) -> None:
    """Count the walk's pairs by (channel, slot). `raw` is `queue.squares` viewed as int64."""
    queued = 0
    while next_batch(cells, walk):
        home = walk.at[TILE_START]
        while home < walk.at[TILE_STOP]:
            home, queued = sweep(cells, walk, home, queue, queued)
            if queued >= QUEUE:
                _tally(cells, bins, queue, raw, queued, sums)
                queued = 0
    _tally(cells, bins, queue, raw, queued, sums)


@inlined
def _difference(layout: Layout, left: Any, right: Any) -> float:
    """Of two coordinates, which wrap if they are integers."""
    return np.float64(np.int32(left - right)) if layout.integral else np.float64(left - right)


@Kernel
def list_some(
    cells: Cells, walk: Walk, queue: Queue, axes: np.ndarray, particles: np.ndarray, vectors: np.ndarray
) -> int:
    """Go on walking, and write pairs until another batch might not fit. Returns how many.

    `particles` is (2, room), and `vectors` (room, D): separations @ axes.T.
    """
    lanes, count, (room, dimensions) = lanes_of(walk.x), 0, vectors.shape
    while count + MOST_PER_BATCH <= room and next_batch(cells, walk):
        slot = 0  # `walk.species` is not needed here, so it takes each candidate's place among the particles
        for piece in range(walk.at[PIECES]):
            _, start, chosen = piece_of(walk, piece)
            store(walk.species, slot, pack(load(queue.counting, 0) + start, chosen))
            slot += lane_count(chosen)
        first, width = walk.at[TILE_START], width_of(walk)
        while first < walk.at[TILE_STOP]:
            stop, found = measure(cells, walk, first, queue), 0
            for home in range(stop - first):
                for slot in range(0, width, lanes):
                    chosen = queued_lanes(cells, queue, place_of(walk, home, slot))
                    store(queue.starts, found, pack(load(queue.counting, 0) + (home << 16 | slot), chosen))
                    found += lane_count(chosen)
            for pair in range(found):
                home, slot = first + (get(queue.starts, pair) >> 16), get(queue.starts, pair) & 0xFFFF
                put(particles, count, get(cells.order, home))
                put(particles, room + count, get(cells.order, get(walk.species, slot)))
                x = _difference(cells.layout, get(walk.x, slot), get(cells.x, home))
                y = _difference(cells.layout, get(walk.y, slot), get(cells.y, home))
                z = _difference(cells.layout, get(walk.z, slot), get(cells.z, home))
                for axis in range(dimensions):
                    a, b, c = row_of(axes, axis)
                    put(vectors, count * dimensions + axis, x * a + y * b + z * c)
                count += 1
            first = stop
    return count
