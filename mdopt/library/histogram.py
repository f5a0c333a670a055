"""Pair counts in bins with soft edges, or with sharp ones."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.library import EXACT_COUNTS
from mdopt.library.evaluation import Evaluation, Gradients, value_and_pullback
from mdopt.library.listed import radial_gradients
from mdopt.library.particles import Particles, host_numbers
from mdopt.statistics.quadrature import Quadrature, Resolution
from mdopt.statistics.smoothing import TAIL, SoftEdges
from mdopt_kernels.interface import Array

_CELLS_PER_WIDTH = {"mixed": 4, "double": 12}


@functools.lru_cache(8)
def _tables(edges: bytes, widths: bytes, fineness: int, channels: int) -> tuple[Quadrature, SoftEdges]:
    centres, width = np.frombuffer(edges), np.frombuffer(widths)
    # A few cells beyond the last tail, so that pairs leave the search smoothly.
    cutoff = float((centres + (TAIL + 4 / fineness) * width).max())
    try:
        quadrature = Quadrature([Resolution(cutoff, centres + 2 * width, width / fineness)], channels)
    except InputError:
        raise InputError(
            f"edges as sharp as {width.min():.3g} out to {cutoff:.6g}, for {channels:,} pairs of species, "
            "need too large a table. Use fewer bins, a larger `width` or fewer species."
        ) from None
    # SoftEdges keeps an edge at exactly 0 hard, and here every edge is soft.
    return quadrature, SoftEdges(quadrature.nodes, np.maximum(centres, np.finfo(float).tiny), width)


def check_edges(shape: tuple[int, ...]) -> None:
    if len(shape) != 1 or shape[0] < 2:
        raise InputError(f"`edges` has shape {shape}. Give a row of two or more distances.")


def edges_and_widths(edges: Any, width: Any) -> tuple[np.ndarray, np.ndarray]:
    """The caller's, checked, as two float64 rows."""
    edges = host_numbers(edges, "edges")
    check_edges(edges.shape)
    if not (np.isfinite(edges).all() and edges[0] >= 0 and (np.diff(edges) > 0).all()):
        raise InputError("`edges` must be finite distances from 0 up, each above the one before.")
    if width is None:
        bins = np.pad(np.diff(edges), 1, "edge")
        return edges, np.minimum(bins[:-1], bins[1:]) / 4
    widths = host_numbers(width, "width")
    if widths.shape not in ((), edges.shape) or (
        widths.any() and not ((widths > 0) & (widths < np.inf)).all()
    ):
        raise InputError(
            f"`width` must be one number above 0, or one for each of the {len(edges)} edges; or 0 for exact counts."
        )
    return edges, np.broadcast_to(widths, edges.shape)


class _SoftCounts:
    def __init__(self, particles: Particles, edges: np.ndarray, widths: np.ndarray) -> None:
        self._particles, fineness = particles, _CELLS_PER_WIDTH[particles.precision]
        self._rule, self._soft = _tables(
            edges.tobytes(), widths.tobytes(), fineness, particles.system.channels
        )
        self._pairs = particles.search(self._rule.grid.cutoff)

    def values(self) -> tuple[np.ndarray]:
        below = [self._soft.apply(row) for row in self._rule.weights(self._pairs.moments(self._rule.grid))]
        return (np.diff(below)[self._particles.channels],)

    def gradients(self, cotangents: Sequence[np.ndarray], box: bool, weights: bool) -> Gradients:
        with np.errstate(invalid="ignore"):  # a cotangent that is not finite gives NaN
            by_edge = -np.diff(self._particles.by_channel(cotangents[0]), prepend=0, append=0)
            table = self._rule.table(np.array([self._soft.adjoint(row) for row in by_edge]))
        return radial_gradients(self._particles, self._pairs, self._rule.grid, table, box or weights)


class _ExactCounts:
    def __init__(self, particles: Particles, edges: np.ndarray) -> None:
        self._particles, self._edges = particles, edges

    def values(self) -> tuple[np.ndarray]:
        pairs = self._particles.search(float(self._edges[-1]), "double")
        return (pairs.counts(self._edges)[self._particles.channels],)

    def gradients(self, cotangents: Sequence[np.ndarray], box: bool, weights: bool) -> Gradients:
        raise InputError(EXACT_COUNTS)


def counts(particles: Particles, edges: Any, width: Any = None) -> Evaluation:
    edges, widths = edges_and_widths(edges, width)
    return _SoftCounts(particles, edges, widths) if widths.any() else _ExactCounts(particles, edges)


def pair_histogram(
    positions: Any, box: Any, edges: Any, *, width: Any = None, weights: Any = None, species: Any = None
) -> tuple[Array, Callable[[Any], Array]]:
    """Soft counts of unordered pairs, periodic images included, and their pullback to the positions.

    counts[k] = Σ wᵢ wⱼ [Φ((edges[k+1] − r) / width[k+1]) − Φ((edges[k] − r) / width[k])]

    positions: (N, 2) or (N, 3), NumPy or CuPy; float32 gives float32 results, anything else float64.
    box: one length, D lengths, or a matrix with the edge vectors as rows. None gives no images.
    width: one number, or one for each edge; by default a quarter of the narrower bin beside the edge.
        0 gives the exact counts of low ≤ r < high, whose pullback raises InputError.
    weights: (N,); ones by default.
    species: (N,) names or numbers. The counts then have shape (S, S, bins), in the order of
        `np.unique(species)`, and [a, b] and [b, a] both hold all the pairs of one a and one b.
    """
    return value_and_pullback(Particles(positions, box, weights, species), counts, edges, width)
