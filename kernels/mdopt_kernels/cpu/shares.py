"""Splitting the walk into shares, so that the gradient does not depend on the number of threads.

A pair pushes both its particles, and floating-point sums depend on their order. So the shares follow
from the particles alone. Each adds into a *window* of its own that spans the columns it touches,
and the windows are summed in the order of the shares.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells, bins_of
from mdopt_kernels.cpu.compile import Kernel
from mdopt_kernels.cpu.layout import HEIGHTS
from mdopt_kernels.cpu.vector import MOST_LANES
from mdopt_kernels.cpu.walk import list_neighbours, neighbour_room
from mdopt_kernels.interface import Part

_SAMPLE = 32
"""Work is estimated at every so-manieth particle."""
_LEAST_WORK = 500_000
"""Candidates in a share, below which handing it to another thread costs more than it saves."""
ABSENT = -(2**62)


class Shares(NamedTuple):
    ranges: np.ndarray
    """(shares, 2) start and stop among the sorted particles."""
    window_start: np.ndarray
    """(shares + 1,) where each window begins when all are laid end to end."""
    offsets: np.ndarray
    """(shares, columns): add to a sorted index for its place among the windows; or ABSENT."""


@Kernel
def _estimate_work(cells: Cells, done: np.ndarray) -> None:
    """The running sum of the particles within reach above a sampled one in its column, plus the cost of having none."""
    reach, column = int(min(cells.layout.reach / cells.layout.cz, 1.0) * HEIGHTS), 0
    done[0] = 0
    for sample in range(len(done) - 1):
        particle = sample * _SAMPLE
        while cells.column_start[column + 1] <= particle:
            column += 1
        first_bin, bins = bins_of(cells, column)
        top = min(cells.height[particle] + reach, HEIGHTS - 1)
        done[sample + 1] = (
            done[sample] + cells.bin_start[first_bin + top * bins // HEIGHTS + 1] - particle + 10
        )


@Kernel
def _lay_out_windows(cells: Cells, shares: Shares, neighbours: np.ndarray) -> None:
    size = column = 0
    for share in range(len(shares.ranges)):
        while cells.column_start[column + 1] <= shares.ranges[share, 0]:
            column += 1
        home = column
        while cells.column_start[home] < shares.ranges[share, 1]:
            for neighbour in range(list_neighbours(cells.layout, home, neighbours)):
                touched = int(neighbours[neighbour, 0])
                if shares.offsets[share, touched] == ABSENT:
                    shares.offsets[share, touched] = size - cells.column_start[touched]
                    size += cells.column_start[touched + 1] - cells.column_start[touched]
            home += 1
        size += MOST_LANES  # a vector that overhangs one window must not touch the next
        shares.window_start[share + 1] = size


def split_into_shares(cells: Cells, part: Part) -> Shares:
    """The shares of about equal work that belong to `part`."""
    # Without the arrays whose type follows the precision, one compilation serves both.
    unused = cells.order
    cells = cells._replace(x=unused, y=unused, z=unused, species=unused, weights=unused)
    layout, count, columns = cells.layout, len(cells.order), len(cells.column_start) - 1
    done = np.empty(math.ceil(count / _SAMPLE) + 1, np.int64)
    _estimate_work["any"](cells, done)

    # More shares feed more threads, but each costs a window; the square root lets both grow slowly.
    neighbours = neighbour_room(layout)
    candidates = float(done[-1]) * _SAMPLE * len(neighbours)
    wanted = min(2 ** round(math.log2(max(1, candidates / 150_000)) / 2), 256, max(8, 2 * count // columns))
    wanted = max(min(wanted, int(candidates / _LEAST_WORK)), 8 if part.total > 1 else 1)
    while True:
        total = wanted * part.total
        samples = done.searchsorted(np.arange(total + 1) * done[-1] // total).tolist()
        bounds = sorted({min(sample * _SAMPLE, count) for sample in samples})
        ranges = np.array([*itertools.pairwise(bounds)][part.number :: part.total], np.int64).reshape(-1, 2)
        shares = Shares(ranges, np.zeros(len(ranges) + 1, np.int64), np.full((len(ranges), columns), ABSENT))
        _lay_out_windows["any"](cells, shares, neighbours)
        # Processes must agree on the shares, so only a lone one may reconsider.
        if part.total > 1 or shares.window_start[-1] <= 6 * count + 2**20:
            return shares
        wanted = wanted * 3 // 4
