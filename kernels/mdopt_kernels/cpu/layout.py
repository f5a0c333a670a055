"""How the brick is cut into columns, and the number types of each precision."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from mdopt_kernels.brick import brick_of
from mdopt_kernels.cpu.vector import MOST_LANES
from mdopt_kernels.interface import Precision

HEIGHT_BITS = 30
HEIGHTS = 2**HEIGHT_BITS
"""Heights along z are kept as whole numbers below this."""
LARGEST_TILE = 32


class Numbers(NamedTuple):
    coordinate: Any
    real: Any
    integer: Any


# In `mixed`, coordinates are integers modulo 2³²: their differences are exact, so a close pair is as
# accurate in a huge box as in a small one.
NUMBERS = {
    "mixed": Numbers(np.int32, np.float32, np.int32),
    "double": Numbers(np.float64, np.float64, np.int64),
}


class Layout(NamedTuple):
    """Columns run along z. Lengths are in quanta; `ax` to `cz` are the edges of the brick."""

    quantum: float
    """A power of two, so small that the furthest candidate of a pair search is just under 2³¹ away."""
    integral: bool
    flat: bool
    """2D: one slab, with no images along x."""
    ax: float
    ay: float
    az: float
    by: float
    bz: float
    cz: float
    slabs: int
    """Columns along x."""
    rows: int
    """Columns along y."""
    reach: float
    """The cutoff with a margin for rounding."""
    limit: float
    """Pairs count if their squared distance is below this."""
    tile_size: int
    """The most particles that share one gathering of neighbours."""
    tile_height: int
    extra_bins: int
    """A column has a bin along z for each of its particles, and these, which cap a bin's height."""

    @property
    def precision(self) -> Precision:
        return "mixed" if self.integral else "double"


def aligned(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An uninitialised array that starts on a cache line."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + 64, np.uint8)
    start = -raw.__array_interface__["data"][0] % 64
    return raw[start : start + size].view(dtype).reshape(shape)


def zeroed(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """The same, filled with zeros."""
    array = aligned(shape, dtype)
    array.fill(0)
    return array


def padded(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """With zeros after each row, since a vector may be loaded from its last element on."""
    array = np.empty((*shape[:-1], shape[-1] + MOST_LANES), dtype)
    array[..., shape[-1] :] = 0
    return array


def squared_threshold(distance: Any) -> Any:
    """The least s with √s ≥ distance in float64, so that comparing squares decides ties as roots would."""
    square = np.square(distance)
    for _ in range(2):
        lower = np.nextafter(square, 0)
        square = np.where(np.sqrt(lower) >= distance, lower, square)
    return square


def plan(
    box: np.ndarray, count: int, cutoff: float, precision: Precision, crowding: int = 1
) -> tuple[Layout, np.ndarray]:
    """The layout, and the (3, 3) axes of the brick's frame, whose last row is zero in 2D.

    Columns wider than the cutoff are made for particles `crowding` times as dense as they are on average.
    """
    return _plan(tuple(box.ravel().tolist()), count, cutoff, precision, crowding)


@functools.lru_cache(64)
def _plan(
    box: tuple[float, ...], count: int, cutoff: float, precision: Precision, crowding: int
) -> tuple[Layout, np.ndarray]:
    dimensions = math.isqrt(len(box))
    brick = brick_of(np.reshape(box, (dimensions, dimensions)))
    flat = dimensions == 2
    sides = np.diag(brick.edges)[3 - dimensions :]
    density = max(count, 1) / sides.prod()

    # Larger tiles spread the cost of gathering; smaller ones try fewer pairs in vain.
    tile_size = 12 if density * cutoff**dimensions < 200 else 20
    cube = (tile_size / density) ** (1 / dimensions)
    emptiest = (2 * tile_size / (crowding * density * sides[-1])) ** (1 / (dimensions - 1))
    # With a short cutoff, columns of its width would make tiles too tall for 32 bits. Crowds make them low anyway.
    roomy = crowding == 1 and cube > 1.5 * cutoff
    width = max(2 * cutoff if roomy else cutoff / max(1, round(cutoff / cube)), emptiest)
    slabs, rows = [1] * flat + [max(1, int(side / width)) for side in sides[:-1]]
    cz = sides[-1]
    tile_height = min(cz, 2 * cz * slabs * rows * tile_size / max(count, 1))

    widest = max(0 if flat else sides[0] / slabs, sides[-2] / rows, tile_height)
    quantum = 2.0 ** (math.ceil(math.log2(1.01 * (cutoff + 2 * widest))) - 31)
    (ax, ay, az), (_, by, bz), (_, _, cz) = (brick.edges / quantum).tolist()
    layout = Layout(
        quantum, precision == "mixed", flat, ax, ay, az, by, bz, cz, slabs, rows,
        reach=cutoff / quantum * (1 + 1e-6) + 2,
        limit=float(squared_threshold(cutoff / quantum)),
        tile_size=tile_size,
        tile_height=int(tile_height / sides[-1] * HEIGHTS),
        extra_bins=math.ceil(sides[-1] / tile_height),
    )  # fmt: skip
    axes = np.zeros((3, 3))
    axes[:dimensions] = brick.axes
    if precision == "mixed" and quantum > 1e-8 * cutoff:
        # So sparse that 32 bits cannot span a tile finely enough; with so few pairs, 64 cost little.
        layout = layout._replace(integral=False)
    return layout, axes
