"""The coarse loss for logarithmic bins, which fills empty bins from afar.

A loss on the bins themselves cannot see a bin that no pair is near. This one compares *cumulative*
counts C(r) on a ladder of soft edges, Σ (C − C_ref)² Δr / (r² dC_ref/dr): the least work that would
carry the pairs, in log r, to where the reference has them. Every pair is pushed in or out in proportion
to the relative deficit at its own distance, at every scale alike.
"""

from __future__ import annotations

import numpy as np

from mdopt.bins import Bins
from mdopt.targets.reference import soft_integral
from mdopt.targets.smoothing import SoftEdges

_RELATIVE_WIDTH = 0.2
_LAST_WIDTH = 0.004


def ladder(bins: Bins) -> tuple[np.ndarray, np.ndarray]:
    """Edges and their widths, which narrow towards the last so that the search stays short."""
    first, last = float(bins.edges[0] or bins.edges[1] / 2), float(bins.edges[-1])
    edges, widths = [last], [_LAST_WIDTH * last]
    while edges[-1] > first:
        edges.append(max(edges[-1] - widths[-1], first))
        widths.append(min(max((last - edges[-1]) / 4, widths[0]), _RELATIVE_WIDTH * edges[-1]))
    return np.array(edges[::-1]), np.array(widths[::-1])


class Transport:
    """`density` turns ∫ g dV into numbers of pairs."""

    def __init__(self, nodes: np.ndarray, bins: Bins, g: np.ndarray, density: float, dimensions: int) -> None:
        edges, widths = ladder(bins)
        self._edges = SoftEdges(nodes, edges, widths)
        below, slope = soft_integral(bins, g, edges, widths, dimensions)
        self._wanted, per_log = density * below, density * edges * slope
        uniform = density * self._edges.volumes(dimensions)
        self._weights = np.gradient(np.log(edges)) / (np.maximum(per_log, uniform) + 1)
        self._weights /= self._score(uniform)[0] + len(g)

    def _score(self, cumulative: np.ndarray) -> tuple[float, np.ndarray]:
        residual = cumulative - self._wanted
        # Pairs below the first edge are free, so a constant offset costs nothing.
        residual -= (self._weights * residual).sum() / self._weights.sum()
        return float((self._weights * residual**2).sum()), 2 * self._weights * residual

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, slope = self._score(self._edges.apply(weights))
        return loss, self._edges.adjoint(slope)
