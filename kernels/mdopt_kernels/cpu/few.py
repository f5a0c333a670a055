"""A search for so few pairs that setting up the vectorised walk would cost more than finding them.

One scalar kernel lists them from a plain cell list, and the passes work on that list in float64.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from mdopt_kernels.brick import ball_volume
from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import Listing, System, channel_of

_MOST_PARTICLES, _MOST_PAIRS = 4000, 2000
"""About where the walk draws level. The pairs are those that uniform particles would have."""
_ROOM, _MOST_CANDIDATES = 2 * _MOST_PAIRS, 100_000
"""Beyond either, the particles are clumped, and the search is given up."""
_CELLS_PER_PARTICLE = 2


@functools.lru_cache(64)
def _plan(box: bytes, count: int, dimensions: int, cutoff: float) -> tuple[np.ndarray, np.ndarray] | None:
    """The (2, 3, 3) box and its inverse, and the (3,) cells along each edge. A 2D system lacks the first axis."""
    edges, own = np.eye(3), slice(3 - dimensions, 3)
    edges[own, own] = np.frombuffer(box).reshape(dimensions, dimensions)
    inverse, shape = np.linalg.inv(edges), np.ones(3, np.int64)
    widths, volume = 1 / np.linalg.norm(inverse, axis=0)[own], abs(np.linalg.det(edges))
    width = max(cutoff * (1 + 1e-6), (widths.prod() / (_CELLS_PER_PARTICLE * count)) ** (1 / dimensions))
    # With three cells or more along each edge, no two of a cell's neighbours are the same.
    if widths.min() < 3 * width:
        return None
    ball = ball_volume(cutoff, dimensions)
    shape[own] = widths / width
    return (np.stack([edges, inverse]), shape) if count**2 / 2 * ball / volume <= _MOST_PAIRS else None


@Kernel
def _sort(
    positions: np.ndarray, frame: np.ndarray, shape: np.ndarray, points: np.ndarray, places: np.ndarray,
    starts: np.ndarray, order: np.ndarray,
) -> bool:  # fmt: skip
    """Wrap the points, and sort their numbers by cell. `starts` is zeroed. False if one is not finite."""
    flat = positions.shape[1] == 2
    for each in range(len(positions)):
        x, y, z = 0.0 if flat else positions[each, 0], positions[each, -2], positions[each, -1]
        points[each, 0], points[each, 1], points[each, 2] = x, y, z
        for axis in range(3):
            fraction = x * frame[1, 0, axis] + y * frame[1, 1, axis] + z * frame[1, 2, axis]
            if not abs(fraction) < 1e6:  # further out, rounding could misplace it
                return False
            turns = np.floor(fraction)
            places[each, axis] = min(int((fraction - turns) * shape[axis]), shape[axis] - 1)
            for other in range(3):
                points[each, other] -= turns * frame[0, axis, other]
        places[each, 3] = (places[each, 0] * shape[1] + places[each, 1]) * shape[2] + places[each, 2]
        starts[places[each, 3]] += 1
    for cell in range(1, len(starts)):
        starts[cell] += starts[cell - 1]
    for each in range(len(positions)):
        starts[places[each, 3]] -= 1
        order[starts[places[each, 3]]] = each
    return True


@inlined
def _wrapped(place: int, cells: int) -> tuple[int, int]:
    """A cell at most one beyond the box, brought into it, and the image that it lies in."""
    image = (place >= cells) - (place < 0)
    return place - image * cells, image


@Kernel
def _list(
    frame: np.ndarray, shape: np.ndarray, points: np.ndarray, places: np.ndarray, starts: np.ndarray,
    order: np.ndarray, cutoff: float, particles: np.ndarray, vectors: np.ndarray,
) -> int:  # fmt: skip
    """Write (2, ·) particles, and (·, 4) vectors with their lengths. Returns how many, or −1 for too many."""
    count, tried, limit, slabs, rows, layers = (
        0,
        0,
        cutoff * cutoff * (1 + 1e-12),
        shape[0],
        shape[1],
        shape[2],
    )
    for slot in range(len(order)):
        home = np.uint64(order[slot])  # an unsigned index spares numba's check for a negative one
        x, y, z, height = points[home, 0], points[home, 1], points[home, 2], places[home, 2]
        for c in range(-int(height == 0), 1 + int(height == layers - 1)):
            low, high = max(height - 1 - c * layers, 0), min(height + 2 - c * layers, layers)
            # Half of the surrounding columns, so that each pair is met once: (0, 0), (0, 1), (1, −1), (1, 0), (1, 1).
            for column in range(4 + (c < 0), 6 if slabs == 1 else 9):
                slab, a = _wrapped(places[home, 0] + (column > 5), slabs)
                row, b = _wrapped(places[home, 1] + column - 4 - 3 * (column > 5), rows)
                base = (slab * rows + row) * layers
                start = slot + 1 if column == 4 and c == 0 else starts[np.uint64(base + low)]
                stop = starts[np.uint64(base + high)]
                tried += stop - start
                if tried > _MOST_CANDIDATES or count + stop - start > len(vectors):
                    return -1
                for candidate in range(start, stop):
                    other = np.uint64(order[np.uint64(candidate)])
                    u, v, w = points[other, 0] - x, points[other, 1] - y, points[other, 2] - z
                    if a | b | c:
                        u += a * frame[0, 0, 0] + b * frame[0, 1, 0] + c * frame[0, 2, 0]
                        v += a * frame[0, 0, 1] + b * frame[0, 1, 1] + c * frame[0, 2, 1]
                        w += a * frame[0, 0, 2] + b * frame[0, 1, 2] + c * frame[0, 2, 2]
                    square = u * u + v * v + w * w
                    if square < limit and math.sqrt(square) < cutoff:
                        particles[0, count], particles[1, count] = home, other
                        vectors[count, 0], vectors[count, 1], vectors[count, 2] = u, v, w
                        vectors[count, 3] = math.sqrt(square)
                        count += 1
    return count


@Kernel
def _deposit(coordinates: np.ndarray, channels: np.ndarray, weights: np.ndarray, moments: np.ndarray) -> None:
    for pair in range(len(coordinates)):
        cell = min(int(coordinates[pair]), moments.shape[1] - 1)
        term = weights[pair]
        for power in range(MOMENTS):
            moments[channels[pair], cell, power] += term
            term *= coordinates[pair] - cell


@Kernel
def _push(
    coordinates: np.ndarray, channels: np.ndarray, factors: np.ndarray, table: np.ndarray, particles: np.ndarray,
    vectors: np.ndarray, gradient: np.ndarray,
) -> None:  # fmt: skip
    """`factors` are w · du/dr."""
    for pair in range(len(coordinates)):
        if vectors[pair, 3] > 0:
            cell, channel = min(int(coordinates[pair]), table.shape[1] - 1), channels[pair]
            t = coordinates[pair] - cell
            slope = table[channel, cell, 1] + t * (
                2 * table[channel, cell, 2] + 3 * t * table[channel, cell, 3]
            )
            for axis in range(gradient.shape[1]):
                pull = (
                    slope * factors[pair] * (vectors[pair, 3 - gradient.shape[1] + axis] / vectors[pair, 3])
                )
                gradient[particles[1, pair], axis] += pull
                gradient[particles[0, pair], axis] -= pull


class FewPairs:
    """As much of `interface.Pairs` as the library's functions need."""

    def __init__(
        self, system: System, shape: tuple[int, ...], particles: np.ndarray, vectors: np.ndarray
    ) -> None:
        self._shape, self._count, self._particles, self._vectors = shape, system.channels, particles, vectors
        self._distances, species, weights = vectors[:, 3], system.species, system.weights
        self._channels = (
            np.zeros(len(vectors), np.int32) if species is None else channel_of(*species[particles])
        )
        self._weights = np.ones(len(vectors)) if weights is None else weights[particles].prod(axis=0)

    def moments(self, grid: Grid) -> np.ndarray:
        moments = np.zeros((self._count, grid.cells, MOMENTS))
        _deposit["any"](grid.coordinate(self._distances), self._channels, self._weights, moments)
        return moments

    def pullback(self, grid: Grid, table: np.ndarray) -> np.ndarray:
        gradient, factors = np.zeros(self._shape), self._weights / grid.step(self._distances)
        table, coordinates = np.ascontiguousarray(table, np.float64), grid.coordinate(self._distances)
        _push["any"](coordinates, self._channels, factors, table, self._particles, self._vectors, gradient)
        return gradient

    def counts(self, edges: np.ndarray) -> np.ndarray:
        counts = np.zeros((self._count, len(edges) + 1))
        np.add.at(counts, (self._channels, edges.searchsorted(self._distances, "right")), self._weights)
        return counts[:, 1:-1]

    def listings(self) -> Iterator[Listing]:
        yield Listing(self._particles[0], self._particles[1], self._vectors[:, 3 - self._shape[1] : 3])


def search_few(system: System, positions: np.ndarray, cutoff: float) -> FewPairs | None:
    """The pairs of (N, D) float64 positions; or None unless they are few, and all is ordinary."""
    count, dimensions = positions.shape
    if not 0 < count <= _MOST_PARTICLES or not (
        plan := _plan(system.box.tobytes(), count, dimensions, cutoff)
    ):
        return None
    cells = (
        np.empty((count, 3)),
        np.empty((count, 4), np.int64),
        np.zeros(math.prod(plan[1].tolist()) + 1, np.int64),
    )
    order, particles, vectors = (
        np.empty(count, np.int64),
        np.empty((2, _ROOM), np.int64),
        np.empty((_ROOM, 4)),
    )
    if not _sort["any"](positions.copy(), *plan, *cells, order):
        return None
    if (found := _list["any"](*plan, *cells, order, cutoff, particles, vectors)) < 0:
        return None
    return FewPairs(system, positions.shape, particles[:, :found].copy(), vectors[:found].copy())
