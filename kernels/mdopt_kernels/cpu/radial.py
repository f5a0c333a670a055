"""From squared distances to cells of the radial grid, a vector at a time."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.cpu.compile import helper, inlined
from mdopt_kernels.cpu.layout import Layout
from mdopt_kernels.cpu.permute import prefetch_rows
from mdopt_kernels.cpu.queue import LEAD, Queue, channels
from mdopt_kernels.cpu.scalar import bare
from mdopt_kernels.cpu.vector import (
    MOST_LANES,
    as_real,
    lanes_of,
    load,
    minimum,
    splat,
    split_exponent,
    sqrt,
    store,
    truncate,
)
from mdopt_kernels.grid import MOMENTS, Grid

ROOT_TWO = math.sqrt(2)
# Processors with the wider vectors have the larger second-level caches.
_CACHED_BYTES = 2**21 if MOST_LANES == 16 else 2**19


class Radial(NamedTuple):
    """A `Grid` with lengths in quanta."""

    cells: int
    per_octave: int
    length: float
    """A cell's width on a uniform grid, the knee on a logarithmic one."""
    series: tuple[float, ...]
    """per_octave · log₂(m / √2) = s · polynomial(s²) with s = (m − √2) / (m + √2); highest power first."""

    @property
    def rate(self) -> float:
        """du/dr on a uniform grid, and (r + knee) du/dr on a logarithmic one."""
        return self.per_octave / math.log(2) if self.per_octave else 1 / self.length


@functools.lru_cache(64)
def radial_of(grid: Grid, layout: Layout) -> Radial:
    length = grid.knee if grid.per_octave else grid.cutoff / grid.cells
    powers = range(9 if layout.integral else 19, 0, -2)
    series = tuple(2 * grid.per_octave / math.log(2) / power for power in powers)
    return Radial(grid.cells, grid.per_octave, length / layout.quantum, series)


@inlined
def locate_evenly(queue: Queue, slot: int, inverse: Any, last_cell: Any) -> Any:
    """Fill in a vector of the queue's `offsets` and `starts`, on a uniform grid. Returns its `distances`."""
    distance = sqrt(load(queue.squares, slot))
    cell = minimum(truncate(distance * inverse), last_cell)
    store(queue.starts, slot, cell * MOMENTS + load(queue.species, slot))
    store(queue.offsets, slot, distance * inverse - as_real(cell))
    return distance


@inlined
def _reduce(radial: Radial, queue: Queue, slot: int, inverse: Any) -> None:
    """Leave a vector's `distances`, the first cell of their octave in `starts`, and s in `offsets`."""
    distance = sqrt(load(queue.squares, slot))
    octave, mantissa = split_exponent(distance * inverse + 1)
    store(queue.distances, slot, distance)
    store(queue.starts, slot, octave * radial.per_octave)
    store(queue.offsets, slot, (mantissa - ROOT_TWO) / (mantissa + ROOT_TWO))


@helper
def _locate_by_octaves(radial: Radial, queue: Queue, queued: int, inverse: Any, last_cell: Any) -> None:
    """Roots and quotients run ahead of the series: one long chain of steps would leave the processor idle."""
    lanes = lanes_of(queue.squares)
    for slot in range(0, LEAD, lanes):
        _reduce(radial, queue, slot, inverse)
    for slot in range(0, queued, lanes):
        _reduce(radial, queue, slot + LEAD, inverse)
        s, below = load(queue.offsets, slot), load(queue.starts, slot)
        series = splat(queue.offsets, radial.series[0])
        for coefficient in radial.series[1:]:
            series = series * (s * s) + coefficient
        coordinate = series * s + radial.per_octave / 2
        cell = minimum(truncate(coordinate) + below, last_cell)
        store(queue.starts, slot, cell * MOMENTS + load(queue.species, slot))
        store(queue.offsets, slot, coordinate - as_real(cell - below))


@inlined
def locate(radial: Radial, queue: Queue, queued: int, has_species: bool, lazily: bool) -> tuple[Any, Any]:
    """Fill in all three for the whole queue, on any grid. The unused lanes of its last vector get r = 0 in row 0.

    `lazily`, which needs a uniform grid, stops after LEAD pairs. The caller then keeps `locate_evenly` so far ahead,
    with the two vectors returned, and the roots overlap with its own work.
    """
    lanes = lanes_of(queue.squares)
    inverse, last_cell = splat(queue.squares, 1 / radial.length), splat(queue.starts, radial.cells - 1)
    store(queue.squares, queued, 0)
    if has_species:
        for slot in range(0, queued, lanes):
            store(queue.species, slot, channels(queue, slot) * (radial.cells * MOMENTS))
        store(queue.species, queued, 0)
    if radial.per_octave:
        _locate_by_octaves(radial, bare(queue), queued, inverse, last_cell)
    else:
        for slot in range(0, LEAD if lazily else queued, lanes):
            store(queue.distances, slot, locate_evenly(queue, slot, inverse, last_cell))
    return inverse, last_cell


@inlined
def is_plain(radial: Radial, table: np.ndarray) -> bool:
    """Whether the queue may be located lazily: the grid is uniform, and there is no need to `look_ahead`."""
    return not (radial.per_octave or table.size * table.itemsize > _CACHED_BYTES)


@inlined
def look_ahead(table: np.ndarray, queue: Queue, slot: int, queued: int) -> None:
    """Where a table outgrows the second-level cache, fetch its rows a few dozen pairs early."""
    if table.size * table.itemsize > _CACHED_BYTES:
        prefetch_rows(table, queue.starts, min(slot + 32, queued))
