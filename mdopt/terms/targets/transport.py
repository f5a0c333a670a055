"""The coarse loss for logarithmic bins, which fills empty bins from afar.

A loss on the bins themselves cannot see a bin that no pair is near. This one compares *cumulative*
counts C(r) on a ladder of soft edges, Σ (C − C_ref)² Δr / (r² dC_ref/dr): the least work that would
carry the pairs, in log r, to where the reference has them. Every pair is pushed in or out in proportion
to the relative deficit at its own distance, at every scale alike.

The pairs that the bins lack have to come from beyond the last one, so the ladder goes on as far as it takes
to find them. The reference says nothing of the pairs out there, so a rung that sees them is met by any count
between that with none and that with the curve continued. Asking for more would pile pairs up inside the edge.
"""

import numpy as np

from mdopt.model.bins import Bins
from mdopt.model.space import Space
from mdopt.statistics.smoothing import SoftEdges
from mdopt.terms.targets.softening import soft_integral
from mdopt_kernels.brick import ball_volume

_RELATIVE_WIDTH = 0.2  # of a rung, over its distance: wide enough to feel pairs a bin away
_LAST_WIDTH = 0.004  # the same for the last, whose tail lengthens the search
_NARROWING = 4  # a rung is this many of its widths inside the last, so that its tail ends there too


def _total(bins: Bins, g: np.ndarray, dimensions: int) -> float:
    """∫ g dV up to the last edge."""
    return float(soft_integral(bins, g, bins.edges[-1:], 1e-6 * bins.edges[-1:], dimensions)[0][0])


def ladder(bins: Bins, g: np.ndarray, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """Edges and their widths, which narrow towards the last so that the search stays short."""
    dimensions = len(space.box)
    excess = max(_total(bins, g, dimensions) / float(ball_volume(bins.edges[-1], dimensions)) - 1, 0)
    first = float(bins.edges[0] or bins.edges[1] / 2)
    last = float(bins.edges[-1]) * (1 + 2 * excess) ** (1 / dimensions)
    # A whole box away there are only the same particles again.
    last = min(last, max(space.volume ** (1 / dimensions), 2 * float(bins.edges[-1])))
    edges, widths = [last], [_LAST_WIDTH * last]
    while edges[-1] > first:
        edges.append(max(edges[-1] - widths[-1], first))
        widths.append(min(max((last - edges[-1]) / _NARROWING, widths[0]), _RELATIVE_WIDTH * edges[-1]))
    return np.array(edges[::-1]), np.array(widths[::-1])


class Transport:
    """`density` turns ∫ g dV into numbers of pairs."""

    def __init__(self, nodes: np.ndarray, bins: Bins, g: np.ndarray, density: float, space: Space) -> None:
        (edges, widths), dimensions = ladder(bins, g, space), len(space.box)
        self._edges, self._density = SoftEdges(nodes, edges, widths), density
        inside, (below, slope) = edges <= bins.edges[-1], soft_integral(bins, g, edges, widths, dimensions)
        self._least = density * soft_integral(bins, g, edges, widths, dimensions, bins.edges[-1])[0]
        self._most = np.where(inside, density * below, np.inf)
        per_log = np.where(inside, density * edges * slope, self._least)
        uniform = density * self._edges.volumes(dimensions)
        self._weights = np.gradient(np.log(edges)) / (np.maximum(per_log, uniform) + 1)
        self._shares = self._weights * inside / self._weights[inside].sum()
        self._weights /= self._score(uniform)[0] + len(g)

    def _score(self, cumulative: np.ndarray) -> tuple[float, np.ndarray]:
        # Pairs below the first edge are free, so a constant offset costs nothing.
        cumulative = cumulative - (self._shares * (cumulative - self._least)).sum()
        residual = cumulative - np.clip(cumulative, self._least, self._most)
        slope = 2 * self._weights * residual
        return float((self._weights * residual**2).sum()), slope - self._shares * slope.sum()

    def __call__(self, relative: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss and its derivative, for node weights whose sum is ∫ g dV."""
        loss, slope = self._score(self._density * self._edges.apply(relative))
        return loss, self._edges.adjoint(self._density * slope)
