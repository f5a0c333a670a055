"""From squared distances to cells of the radial grid, a vector at a time."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import inlined
from mdopt_kernels.cpu.layout import Layout
from mdopt_kernels.cpu.queue import Queue, channels
from mdopt_kernels.cpu.vector import as_real, load, minimum, split_exponent, sqrt, store, truncate
from mdopt_kernels.grid import MOMENTS, Grid

ROOT_TWO = math.sqrt(2)


class Radial(NamedTuple):
    """A `Grid` with lengths in quanta."""

    cells: int
    per_octave: int
    length: float
    """A cell's width on a uniform grid, the knee on a logarithmic one."""
    series: tuple[float, ...]
    """per_octave · log₂(m / √2) = s · polynomial(s²) with s = (m − √2) / (m + √2); highest power first."""


def radial_of(grid: Grid, layout: Layout) -> Radial:
    length = grid.knee if grid.per_octave else grid.cutoff / grid.cells
    powers = range(9 if layout.integral else 19, 0, -2)
    series = tuple(2 * grid.per_octave / math.log(2) / power for power in powers)
    return Radial(grid.cells, grid.per_octave, length / layout.quantum, series)


@inlined
def locate(cells: Cells, radial: Radial, queue: Queue, slot: int) -> tuple[Any, Any, Any]:
    """For a vector of queued pairs: the distance, where its cell starts in a table, and the offset t."""
    distance = sqrt(load(queue.squares, slot))
    coordinate = distance * (1 / radial.length)
    if radial.per_octave:
        octave, mantissa = split_exponent(coordinate + 1)
        s = (mantissa - ROOT_TWO) / (mantissa + ROOT_TWO)
        series = s * 0
        for coefficient in radial.series:
            series = series * (s * s) + coefficient
        coordinate = series * s + radial.per_octave / 2
        below = octave * radial.per_octave
        cell = minimum(truncate(coordinate) + below, radial.cells - 1)
        offset = coordinate - as_real(cell - below)
    else:
        cell = minimum(truncate(coordinate), radial.cells - 1)
        offset = coordinate - as_real(cell)
    if len(cells.species):
        cell = cell + channels(queue, slot) * radial.cells
    return distance, cell * MOMENTS, offset


@inlined
def clear_tail(queue: Queue, queued: int) -> None:
    """Make the unused lanes of the last vector valid pairs, so that their table rows exist."""
    store(queue.squares, queued, 0)
    store(queue.species, queued, 0)
