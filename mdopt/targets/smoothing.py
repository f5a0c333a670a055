"""Banded linear maps with their adjoints: soft bin edges, and blur."""

from __future__ import annotations

import math

import numpy as np

TAIL = 5.0
"""A soft edge is cut off this many widths from its centre."""

_erf = np.frompyfunc(math.erf, 1, 1)


def normal_below(z: np.ndarray) -> np.ndarray:
    """Φ(z)."""
    return 0.5 + 0.5 * _erf(z / math.sqrt(2)).astype(float)


class Banded:
    """A matrix whose row k covers the entries of the rising `points` between low[k] and high[k]."""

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
    centres = x[np.unique(np.floor((x - x[0]) / (0.7 * width)), return_index=True)[1]]
    blur = Banded(x, centres - 4 * width, centres + 4 * width)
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


class SoftBins:
    """The mean density of pairs per volume in bins with soft edges; `intervals` says which they are."""

    def __init__(self, edges: SoftEdges, intervals: np.ndarray, dimensions: int) -> None:
        self._edges, self._intervals = edges, intervals
        volumes = edges.volumes(dimensions)
        self._volumes, self._size = np.diff(volumes)[intervals], len(volumes)

    def apply(self, weights: np.ndarray) -> np.ndarray:
        return np.diff(self._edges.apply(weights))[self._intervals] / self._volumes

    def pull_on_edges(self, cotangent: np.ndarray) -> np.ndarray:
        """The adjoint as far as the numbers of pairs below each edge."""
        per_interval = np.zeros(self._size + 1)
        per_interval[self._intervals + 1] = cotangent / self._volumes
        return -np.diff(per_interval)

    def adjoint(self, cotangent: np.ndarray) -> np.ndarray:
        return self._edges.adjoint(self.pull_on_edges(cotangent))
