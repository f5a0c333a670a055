"""How a search divides the brick into cells, and in what units the kernels measure.

Particles are sorted into buckets, and usually each cell has its own. When cells as wide as the cutoff
would far outnumber the particles, the cells are folded: along each axis, cell n shares bucket n mod p
for a prime p. Memory then stays O(N), yet a dense clump in a void still falls into many small cells.
"""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.brick import ball_volume, brick_of
from mdopt_kernels.interface import Precision

BUCKETS_PER_PARTICLE = 4
FEWEST_FOLDS = 7
"""More than the cells that one particle reaches along an axis, so that it meets no bucket twice."""


class Layout(NamedTuple):
    precision: Precision
    """Of the kernels: `double` also where 32-bit coordinates would not be right."""
    quantum: float
    """The kernels' unit of length: a power of two."""
    buckets: int
    cutoff: float
    margin: float
    """For rounding: the walk looks this much further."""
    run_length: float
    """The mean number of particles in the stretch of a column that one particle visits."""
    brick: dict[str, Any]
    """The fields of `Brick` in cells.cu."""
    mesh: dict[str, Any]
    """The fields of `Mesh` in walk.cu."""


def _prime_up_to(limit: int) -> int:
    return next(n for n in range(limit, 1, -1) if all(n % k for k in range(2, math.isqrt(n) + 1)))


def _divide(sides: np.ndarray, cutoff: float, neighbours: float, dimensions: int, most: int) -> Any:
    """The numbers of cells and of buckets along each axis, with at most `most` buckets."""

    def cells_for(across: int, along: int) -> list[int]:
        cells = np.clip(sides / cutoff * [across, across, along], 1, 2**24).astype(int).tolist()
        return cells if dimensions == 3 else [1, *cells[1:]]

    # Each column has a fixed cost, and so is narrowed only in a dense system. Thin levels cost only memory.
    columns = min(max(round((neighbours / 40) ** (1 / dimensions)), 1), 4)
    for across, along in [(columns, 16), (columns, 8), (columns, 4), (1, 2), (1, 1)]:
        cells = cells_for(across, along)
        if math.prod(cells) <= most:
            return cells, cells
    buckets = list(cells)
    while math.prod(buckets) > most:
        axis = buckets.index(max(buckets))
        buckets[axis] = _prime_up_to(max(FEWEST_FOLDS, buckets[axis] // 2))
    return cells, buckets


def _margin(edges: np.ndarray, cutoff: float, real: type[np.floating]) -> float:
    """A bound on the rounding of a place in any image that the walk reaches."""
    extent = np.full(3, cutoff)
    for axis, edge in enumerate(edges):
        extent += (extent[axis] / edge[axis] + 2) * np.abs(edge)
    return 8 * float(np.finfo(real).eps) * float(extent.max())


def _least_square(cutoff: float, real: type[np.floating]) -> np.floating:
    """The least square whose root reaches the cutoff, so that comparing squares is comparing distances."""
    root, square = real(cutoff), real(cutoff) * real(cutoff)
    while np.sqrt(below := np.nextafter(square, real(0))) >= root:
        square = below
    return square


@functools.lru_cache(maxsize=32)
def layout_of(box: tuple[tuple[float, ...], ...], count: int, cutoff: float, precision: Precision) -> Layout:
    dimensions = len(box)
    axes, edges = brick_of(np.array(box))
    if dimensions == 2:
        edges[0, 0] = cutoff
    sides = np.diag(edges)
    density = count / sides[3 - dimensions :].prod()
    neighbours = density * ball_volume(cutoff, dimensions)
    most = min(BUCKETS_PER_PARTICLE * count + FEWEST_FOLDS**3, 2**30)
    cells, buckets = _divide(sides, cutoff, neighbours, dimensions, most)
    width = sides / cells

    # A bucket of folded cells holds far particles, which modulo 2^32 could look near.
    if buckets != cells or _margin(edges, cutoff, np.float32) > cutoff / 4:
        precision = "double"
    real = np.float64 if precision == "double" else np.float32
    margin = _margin(edges, cutoff, real)
    quantum, steps = 1.0, edges[np.triu_indices(3)].tolist()
    if precision == "mixed":
        # Candidates are under a reach and a cell away. None may come within the cutoff by wrapping.
        quantum = 2.0 ** (math.ceil(math.log2(2 * (cutoff + margin) + width.max() + cutoff / 4)) - 32)
        steps = [round(step / quantum) % 2**32 for step in steps]
    brick = {
        "axes": np.pad(axes.ravel(), (0, 9 - axes.size)),
        "edges": edges.ravel(),
        "cells": cells,
        "buckets": buckets,
        "dimensions": dimensions,
    }
    mesh = {
        "edges": steps,
        "skew": edges[np.triu_indices(3, 1)] / quantum,
        "width": width / quantum,
        "per_width": quantum / width,
        "cells": cells,
        "buckets": buckets,
        "count": count,
    }
    run_length = density * width[3 - dimensions : 2].prod() * min(1.4 * cutoff, sides[2])
    cells_alone = Layout(precision, quantum, math.prod(buckets), cutoff, margin, run_length, brick, mesh)
    return narrowed(cells_alone, cutoff)


def narrowed(layout: Layout, cutoff: float) -> Layout:
    """The same cells, walked for a cutoff that is no longer than theirs."""
    reach = (cutoff + layout.margin) / layout.quantum
    real = np.float64 if layout.precision == "double" else np.float32
    mesh = layout.mesh | {
        "reach_x": reach if layout.brick["dimensions"] == 3 else 0,
        "reach_squared": reach**2,
        "cutoff_squared": _least_square(cutoff / layout.quantum, real),
    }
    return layout._replace(cutoff=cutoff, run_length=layout.run_length * (cutoff / layout.cutoff), mesh=mesh)
