"""The passes along a line of sight. They share the walk with the radial ones, and leave their code alone."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.backward import add_to, spill
from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import Kernel, helper, inlined
from mdopt_kernels.cpu.exact import COUNT_ONE, Bins, slot_of
from mdopt_kernels.cpu.layout import NUMBERS, Layout, squared_threshold, zeroed
from mdopt_kernels.cpu.permute import add_rows, add_unsigned_rows, read_rows
from mdopt_kernels.cpu.queue import (
    QUEUE,
    QUEUE_ROOM,
    SQUAD,
    Queue,
    channels,
    condense,
    place_of,
    position,
    separation,
    spread,
    sweep,
    width_of,
)
from mdopt_kernels.cpu.radial import Radial, locate
from mdopt_kernels.cpu.sums import Sums, carry
from mdopt_kernels.cpu.vector import keep, lanes_of, load, maximum, minimum, splat, store, total
from mdopt_kernels.cpu.walk import BATCH_ROOM, COLUMN, TILE_START, TILE_STOP, Walk, next_batch
from mdopt_kernels.grid import MOMENTS
from mdopt_kernels.sight import POWERS, Sight


class View(NamedTuple):
    """A `Sight` in the brick's frame, with lengths in quanta."""

    x: float
    y: float
    z: float
    depth: float
    steepness: float
    """1 / (2 · taper)."""
    limit: float
    """With a depth, pairs count if their squared distance across the axis is below this."""
    along: np.ndarray
    """One thread's scratch: π for each pair of the queue."""


def new_view(sight: Sight, axes: np.ndarray, layout: Layout, cutoff: float) -> View:
    along = zeroed((QUEUE_ROOM,), NUMBERS[layout.precision].real)
    x, y, z = axes[sight.axis].tolist()
    steepness = layout.quantum / (2 * sight.taper) if sight.taper else 0.0
    limit = float(squared_threshold(cutoff / layout.quantum))
    return View(x, y, z, sight.depth / layout.quantum, steepness, limit, along)


@inlined
def _split(view: View, dx: Any, dy: Any, dz: Any) -> tuple[Any, Any, Any, Any]:
    """The part of a separation across the axis, and its extent along it."""
    along = dx * view.x + dy * view.y + dz * view.z
    return dx - along * view.x, dy - along * view.y, dz - along * view.z, along


@inlined
def _sweep(cells: Cells, walk: Walk, first: int, view: View, queue: Queue, queued: int) -> tuple[int, int]:
    """As `sweep`, with each pair's π. With a depth, the squares become those across the axis."""
    (stop, filled), width, lanes = sweep(cells, walk, first, queue, queued), width_of(walk), lanes_of(walk.x)
    for home in range(first, stop):  # `distances` and `offsets` are free until the queue is located
        point, place = position(cells, home), place_of(walk, home - first, 0)
        if view.depth:  # r² − π² would lose the digits of a pair that lies along the axis
            for slot in range(0, width, lanes):
                dx, dy, dz, along = _split(view, *separation(walk, slot, point))
                store(queue.distances, place + SQUAD * slot, along)
                store(queue.offsets, place + SQUAD * slot, dx * dx + dy * dy + dz * dz)
        else:
            for slot in range(0, width, lanes):
                store(queue.distances, place + SQUAD * slot, _split(view, *separation(walk, slot, point))[3])
    condense(cells, walk, stop - first, queue, queue.distances, view.along, queued)
    if view.depth:
        condense(cells, walk, stop - first, queue, queue.offsets, queue.squares, queued)
    return stop, filled


@inlined
def _floor(cells: Cells) -> float:
    """For distances that divide. It keeps quotients finite, and a zero separation then cancels them."""
    return 0.5 if cells.layout.integral else 1e-100


@inlined
def _weights(cells: Cells, queue: Queue, slot: int) -> Any:
    return load(queue.weights, slot) if len(cells.weights) else splat(queue.weights, 1)


@inlined
def _window(view: View, queue: Queue, slot: int) -> tuple[Any, Any]:
    """The factor of a vector of pairs, and its derivative in π."""
    along, inside = load(view.along, slot), load(queue.squares, slot) < view.limit
    s = keep(minimum(maximum((view.depth - maximum(along, 0 - along)) * view.steepness + 0.5, 0), 1), inside)
    slope = s * (1 - s) * (6 * view.steepness)
    return s * s * (3 - s * 2), keep(slope, along < 0) * 2 - slope


@inlined
def _add(cells: Cells, table: np.ndarray, starts: np.ndarray, slot: int, columns: Any) -> None:
    if len(cells.weights):
        add_rows(table, starts, slot, columns)
    else:
        add_unsigned_rows(table, starts, slot, columns)


@helper
def _deposit(
    cells: Cells, radial: Radial, view: View, queue: Queue, queued: int, one: float, sums: Sums
) -> None:
    lanes, second, third = lanes_of(queue.squares), sums.low[MOMENTS:], sums.low[2 * MOMENTS :]
    locate(radial, queue, queued, len(cells.species) > 0, False)
    if not view.depth:
        _interleave(queue, queued)
    for slot in range(0, queued, lanes):
        t, weight = maximum(load(queue.offsets, slot), 0), _weights(cells, queue, slot) * one
        if slot + lanes > queued:
            weight = keep(weight, (1 << queued - slot) - 1)
        if view.depth:
            weight = weight * _window(view, queue, slot)[0]
        a, b, c, d = weight, weight * t, weight * t * t, weight * t * t * t
        _add(cells, sums.low, queue.starts, slot, (a, b, c, d))
        if not view.depth:
            along = load(view.along, slot)
            v = minimum(along * along / maximum(load(queue.squares, slot), _floor(cells) ** 2), 1)
            a, b, c, d = a * v, b * v, c * v, d * v
            _add(cells, second, queue.starts, slot, (a, b, c, d))
            _add(cells, third, queue.starts, slot, (a * v, b * v, c * v, d * v))
    carry(sums, queued)


@inlined
def _interleave(queue: Queue, queued: int) -> None:
    """A cell's rows for the powers of μ² lie side by side, which saves lines of the cache."""
    for slot in range(0, queued, lanes_of(queue.starts)):
        store(queue.starts, slot, load(queue.starts, slot) * POWERS)


@Kernel
def add_seen_moments(
    cells: Cells, walk: Walk, queue: Queue, radial: Radial, view: View, one: float, sums: Sums
) -> None:
    """Add w · factor · (1, t, t², t³) by (channel, cell, layer), in fixed point where 1 is `one`."""
    queued = 0
    while next_batch(cells, walk):
        home = walk.at[TILE_START]
        while home < walk.at[TILE_STOP]:
            home, queued = _sweep(cells, walk, home, view, queue, queued)
            if queued >= QUEUE:
                _deposit(cells, radial, view, queue, queued, one, sums)
                queued = 0
    _deposit(cells, radial, view, queue, queued, one, sums)


@inlined
def _look_up(
    cells: Cells, radial: Radial, view: View, queue: Queue, queued: int, table: np.ndarray, per_quantum: float
) -> None:
    """Replace each pair's r² by the factor on its part across the axis, and its π by its pull along it."""
    second, third = table[MOMENTS:], table[2 * MOMENTS :]
    locate(radial, queue, queued, len(cells.species) > 0, False)
    if not view.depth:
        _interleave(queue, queued)
    for slot in range(0, queued, lanes_of(queue.squares)):
        distance, t = maximum(load(queue.distances, slot), _floor(cells)), load(queue.offsets, slot)
        weight, inverse = _weights(cells, queue, slot), 1 / distance
        rate = inverse * per_quantum
        if radial.per_octave:
            rate = rate / (distance + radial.length)
        a, b, c, d = read_rows(table, queue.starts, slot)
        if view.depth:
            window, slope = _window(view, queue, slot)
            across = (b + t * (c * 2 + t * d * 3)) * rate * window
            lengthwise = (a + t * (b + t * (c + t * d))) * slope
        else:
            along = load(view.along, slot)
            v = minimum(along * inverse * along * inverse, 1)
            a1, b1, c1, d1 = read_rows(second, queue.starts, slot)
            a2, b2, c2, d2 = read_rows(third, queue.starts, slot)
            b, c, d = b + v * (b1 + v * b2), c + v * (c1 + v * c2), d + v * (d1 + v * d2)
            by_v = a1 + t * (b1 + t * (c1 + t * d1)) + v * (a2 + t * (b2 + t * (c2 + t * d2))) * 2
            turn = by_v * inverse * inverse * 2
            across = (b + t * (c * 2 + t * d * 3)) * rate - turn * v
            lengthwise = (across + turn) * along
        store(queue.squares, slot, across * weight)
        store(view.along, slot, lengthwise * weight)


@inlined
def _push_from(
    cells: Cells, walk: Walk, home: int, number: int, view: View, queue: Queue, pushes: np.ndarray
) -> tuple[Any, Any, Any]:
    """Push the batch from the sweep's so-manieth home. Returns what it gave."""
    point, first = position(cells, home), place_of(walk, number, 0)
    sum_x = sum_y = sum_z = splat(pushes, 0)
    for slot in range(0, width_of(walk), lanes_of(walk.x)):
        across, along = load(queue.swept, first + SQUAD * slot), load(queue.distances, first + SQUAD * slot)
        dx, dy, dz, _ = _split(view, *separation(walk, slot, point))
        dx, dy, dz = across * dx + along * view.x, across * dy + along * view.y, across * dz + along * view.z
        sum_x, sum_y, sum_z = sum_x + dx, sum_y + dy, sum_z + dz
        add_to(pushes, slot, dx)
        add_to(pushes, slot + BATCH_ROOM, dy)
        add_to(pushes, slot + 2 * BATCH_ROOM, dz)
    return sum_x, sum_y, sum_z


@inlined
def _push(
    cells: Cells, walk: Walk, start: int, stop: int, view: View, queue: Queue, pushes: np.ndarray,
    windows: np.ndarray, offset: int,
) -> None:  # fmt: skip
    spread(cells, walk, stop - start, queue, view.along, queue.distances)
    spread(cells, walk, stop - start, queue, queue.squares, queue.swept)
    for home in range(start, stop):
        given = _push_from(cells, walk, home, home - start, view, queue, pushes)
        for axis, pull in enumerate(given):
            windows[axis, np.uint64(home + offset)] -= total(pull)


@Kernel
def add_seen_gradient(
    cells: Cells, walk: Walk, queue: Queue, radial: Radial, view: View, table: np.ndarray, per_quantum: float,
    pushes: np.ndarray, windows: np.ndarray, offsets: np.ndarray,
) -> None:  # fmt: skip
    """Add the walk's gradient to its window, for a flat `table` by (channel, cell, layer, k)."""
    while next_batch(cells, walk):
        home = walk.at[TILE_START]
        while home < walk.at[TILE_STOP]:
            stop, queued = _sweep(cells, walk, home, view, queue, 0)
            _look_up(cells, radial, view, queue, queued, table, per_quantum)
            _push(cells, walk, home, stop, view, queue, pushes, windows, offsets[walk.at[COLUMN]])
            home = stop
        spill(walk, pushes, windows, offsets)


@Kernel
def add_seen_counts(
    cells: Cells, walk: Walk, queue: Queue, raw: np.ndarray, bins: Bins, view: View, sums: Sums
) -> None:
    """Add w · factor by (channel, slot, layer). `raw` is `queue.squares` viewed as int64."""
    layers = 1 if view.depth else POWERS
    while next_batch(cells, walk):
        home = walk.at[TILE_START]
        while home < walk.at[TILE_STOP]:
            home, queued = _sweep(cells, walk, home, view, queue, 0)
            if len(cells.species):
                for start in range(0, queued, lanes_of(queue.species)):
                    store(queue.species, start, channels(queue, start) * len(bins.thresholds))
            for pair in range(queued):
                square, along = queue.squares[pair], view.along[pair]
                weight = COUNT_ONE * (queue.weights[pair] if len(cells.weights) else 1.0)
                weight *= not view.depth or abs(along) < view.depth
                first = (np.int64(slot_of(bins, square, raw[pair])) + queue.species[pair]) * layers
                for layer in range(layers):
                    sums.low[np.uint64(first + layer)] += np.int64(np.rint(weight))
                    weight *= along * along / max(square, 1e-200)
            carry(sums, queued)
