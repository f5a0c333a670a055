"""What a tether keeps of a catalogue's clustering beyond the fitted range.

The pairs that the bins gain must come from within twice the tether of the last edge. Further out no pair is
pulled, yet two points drawn to a third become correlated, out to about twice that edge. A penalty undoes this.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from mdopt.config.restraints import TetherConfig
from mdopt.pairs import Engine, Recount
from mdopt.quadrature import Quadrature, Resolution
from mdopt.restraints.base import Verdict
from mdopt.targets.base import Target
from mdopt.targets.clustering import Clustering
from mdopt.targets.losses import Loss
from mdopt.targets.smoothing import TAIL, SoftEdges
from mdopt_kernels.interface import Array

log = logging.getLogger(__name__)

_FURTHEST = 2.2
"""In units of the last edge."""
_SOFT_BINS, _JUDGED_BINS = 48, 3
"""The first overlap, or the fit could meet them by moving pairs at their edges alone."""


class LargeScales:
    """scale · Σ (C − C₀)² / n₀ over soft edges from `low` to `high`, and over pairs of species.

    C counts the pairs below an edge. C₀ is that count at the start, and n₀ its rise from one edge to the next.
    Holding the bins alone would let the fit push its surplus out past `high`.
    """

    def __init__(self, name: str, low: float, high: float, scale: float, engine: Engine) -> None:
        self._name, self._scale, self._engine = name, scale, engine
        self.description = f"{name}: ξ from {low:.4g} to {high:.4g} is kept as it starts"
        self._edges, self._judged = (np.linspace(low, high, bins + 1) for bins in (_SOFT_BINS, _JUDGED_BINS))
        self._widths = np.full(_SOFT_BINS + 1, (high - low) / _SOFT_BINS / 2)
        self.resolution = Resolution(high + TAIL * float(self._widths[0]), self._edges, self._widths)
        plain, weighted = engine.pair_densities(high, weighted=False), engine.pair_densities(high)
        self._pairs_per_weight = (plain / np.where(weighted > 0, weighted, np.inf))[:, None]
        self._start = engine.backend.to_device(engine.structure.positions)
        self._counts = self._count(self._start)

    def _count(self, positions: Array) -> np.ndarray:
        return self._pairs_per_weight * Recount(self._engine, positions, self._judged[-1]).counts(
            self._judged
        )

    def penalty(self, quadrature: Quadrature) -> Loss:
        """A function of the (channels, nodes) weights of all pairs."""
        edges = SoftEdges(quadrature.nodes, self._edges, self._widths)

        def below(weights: np.ndarray) -> np.ndarray:
            return self._pairs_per_weight * [edges.apply(row) for row in weights]

        start = below(self._engine.deposit(self._start, quadrature, False)[0][0])
        stiffness = self._scale / np.maximum(np.gradient(start, axis=1), 1)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            change = below(weights) - start
            on_edges = 2 * stiffness * change * self._pairs_per_weight
            return float((stiffness * change**2).sum()), np.array([edges.adjoint(row) for row in on_edges])

        return loss

    def verdict(self, positions: Array) -> Verdict:
        (low, *_, high), change = self._judged, self._count(positions) - self._counts
        errors = float((np.abs(change) / np.sqrt(np.maximum(self._counts, 1))).max())
        text = f"ξ from {low:.4g} to {high:.4g} changed by at most {errors:.2g} Poisson errors"
        return Verdict(self._name, errors < 1, True, text)


def large_scales_of(
    tether: TetherConfig | None, targets: Sequence[Target], engine: Engine
) -> LargeScales | None:
    """None without a tether and logarithmic bins, or if the tether is so long that no such range is left."""
    cost = max((each.cost_of_one_error for each in targets if isinstance(each, Clustering)), default=0.0)
    if tether is None or not cost * tether.weight:
        return None
    last = max(each.reach for each in targets if each.weight)
    low, high = last + 2 * tether.max_displacement, min(_FURTHEST * last, engine.structure.widths.min() / 2)
    if high < 1.1 * low:
        log.info(
            "tether %g is too long, for these bins or this box, to keep ξ beyond them",
            tether.max_displacement,
        )
        return None
    name = f"tether {tether.max_displacement:g} on the large scales"
    return LargeScales(name, low, float(high), cost * tether.weight, engine)
