"""Banded linear maps with their adjoints: soft bin edges, and blur."""

import math

import numpy as np

from mdopt.model.bins import Bins
from mdopt.statistics.quadrature import Resolution

TAIL = 5.0
"""A soft edge is cut off this many widths from its centre."""
_BLUR_TAIL, _BLUR_STEP = 4, 0.7  # in widths: where a blur is cut off, and a sampling that loses nothing of it

_erf = np.frompyfunc(math.erf, 1, 1)


def normal_below(z: np.ndarray) -> np.ndarray:
    """Φ(z)."""
    return 0.5 + 0.5 * _erf(z / math.sqrt(2)).astype(float)


class Banded:
    """A matrix whose row k covers the entries of the rising `points` between low[k] and high[k].

    Not one of SciPy's, as importing those would add a fifth to the time of a small fit.
    """

    def __init__(self, points: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
        self.first = points.searchsorted(low)
        lengths = points.searchsorted(high) - self.first
        self.shape = len(low), len(points)
        self.rows = np.repeat(np.arange(len(low)), lengths)
        self.columns = np.arange(len(self.rows)) + (self.first - np.cumsum(lengths) + lengths)[self.rows]
        self.values = np.ones(len(self.rows))

    def apply(self, vector: np.ndarray) -> np.ndarray:
        return np.bincount(self.rows, self.values * vector[self.columns], self.shape[0])

    def adjoint(self, cotangent: np.ndarray) -> np.ndarray:
        return np.bincount(self.columns, self.values * cotangent[self.rows], self.shape[1])


def gaussian_blur(x: np.ndarray, width: float) -> Banded:
    """Local means of a curve, sampled no more densely than their smoothness needs."""
    centres = x[np.unique(np.floor((x - x[0]) / (_BLUR_STEP * width)), return_index=True)[1]]
    blur = Banded(x, centres - _BLUR_TAIL * width, centres + _BLUR_TAIL * width)
    blur.values = np.exp(-0.5 * ((x[blur.columns] - centres[blur.rows]) / width) ** 2)
    blur.values /= blur.apply(np.ones(len(x)))[blur.rows]
    return blur


class SoftEdges:
    """The number of pairs below each edge e, where a pair at r counts Φ((e − r) / width).

    An edge at 0 stays hard, with nothing below it.
    """

    def __init__(self, nodes: np.ndarray, edges: np.ndarray, widths: np.ndarray) -> None:
        self._edges, self._widths = edges, widths
        low, high = (np.where(edges > 0, edges + side * TAIL * widths, -np.inf) for side in (-1, 1))
        self._band = band = Banded(nodes, low, high)
        band.values = normal_below((edges[band.rows] - nodes[band.columns]) / widths[band.rows])

    def apply(self, weights: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(weights)])[self._band.first] + self._band.apply(weights)

    def adjoint(self, cotangent: np.ndarray) -> np.ndarray:
        beyond = np.bincount(self._band.first, cotangent, self._band.shape[1] + 1)
        return np.cumsum(beyond[:0:-1])[::-1] + self._band.adjoint(cotangent)

    def volumes(self, dimensions: int) -> np.ndarray:
        """∫ Φ((e − r) / width) dV."""
        e, w = self._edges, self._widths
        below, density = normal_below(e / w), np.exp(-0.5 * (e / w) ** 2) / math.sqrt(2 * math.pi)
        if dimensions == 2:
            volumes = math.pi * ((e**2 + w**2) * below + e * w * density)
        else:
            volumes = 4 / 3 * math.pi * (e * (e**2 + 3 * w**2) * below + w * (e**2 + 2 * w**2) * density)
        return np.where(e > 0, volumes, 0)


def edge_resolution(edges: np.ndarray, widths: np.ndarray) -> Resolution:
    """What soft edges need of the grid."""
    return Resolution(float((edges + TAIL * widths).max()), edges, widths)


class SoftBins:
    """Σ over channels of per_pair · pairs, over the volume of each bin, whose edges have these `widths`."""

    open_below = False
    """Whether the first bin takes in all closer pairs too."""

    def __init__(
        self,
        nodes: np.ndarray,
        bins: Bins,
        widths: np.ndarray,
        per_pair: np.ndarray,
        dimensions: int,
        coverage: np.ndarray | float = 1.0,
    ) -> None:
        """`coverage` is the share of each bin's volume that a window sees."""
        self._edges, self._intervals, self._per_pair = (
            SoftEdges(nodes, bins.edges, widths),
            bins.intervals,
            per_pair,
        )
        volumes, self._size = np.diff(self._edges.volumes(dimensions))[bins.intervals], len(widths)
        self._volumes = volumes * coverage

    def mixed(self, weights: np.ndarray) -> np.ndarray:
        """(nodes,) from (channels, nodes)."""
        return np.einsum("c,cn->n", self._per_pair, weights)

    def apply(self, weights: np.ndarray) -> np.ndarray:
        below = self._edges.apply(self.mixed(weights))
        below[0] *= not self.open_below
        return np.diff(below)[self._intervals] / self._volumes

    def adjoint(self, cotangent: np.ndarray, through: SoftEdges | None = None) -> np.ndarray:
        """(channels, nodes). `through` hands the pull on each edge to the pairs by other widths."""
        per_interval = np.zeros(self._size + 1)
        per_interval[self._intervals + 1] = cotangent / self._volumes
        per_interval[0] = per_interval[1] * self.open_below
        return np.outer(self._per_pair, (through or self._edges).adjoint(-np.diff(per_interval)))
