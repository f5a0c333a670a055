"""g(r) and ξ(r) on logarithmic bins, which may span decades and start empty.

The first stage fills them from afar, by `transport`. The other coarse ones judge the sharp counts, but hand
each edge's pull to all the pairs for some way around it. Were only those at the edge to move, it would soon have
none left and the fit would stall. So their pull is a way down, but not the gradient of their loss.

A target that follows its shape leaves only the finest coarse stage to this, and then pulls by its sharp edges.
"""

from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Resolution
from mdopt.statistics.radial import Histogram
from mdopt.statistics.smoothing import SoftEdges, edge_resolution
from mdopt.terms.base import RadialLoss
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import BLURS, SHARP, Softness
from mdopt.terms.targets.correlation import Correlation
from mdopt.terms.targets.losses import poisson_loss, poisson_unit
from mdopt.terms.targets.rows import Rows
from mdopt.terms.targets.softening import counting_widths
from mdopt.terms.targets.transport import Transport, ladder

_FINER = 1000  # the outer bins are so much more precise, in the loss, than Rw can tell


class Clustering(Correlation):
    def __init__(self, config: TargetConfig, name: str, rows: Rows, engine: Engine) -> None:
        super().__init__(config, name, rows, engine)
        self.shortest_scale = float(rows.bins.edges[rows.bins.edges > 0][0])
        self.finest_blur = BLURS[-1]
        self.cost_of_one_error = 1 / poisson_unit(self._g, self._expected)

    def enough(self, softness: Softness) -> float:
        return super().enough(softness) / (
            1 if softness.is_coarsest or self._follows_shape(softness) else _FINER
        )

    def criterion(self, tolerance: float) -> str:
        return "every bin within √count"

    def _edge_widths(self) -> np.ndarray:
        return counting_widths(self._bins, self._target_counts)

    def _widths(self, softness: Softness) -> np.ndarray:
        return self._final_widths

    def _pulling_edges(self, softness: Softness) -> tuple[np.ndarray, np.ndarray]:
        """The soft edges through which a stage acts on the pairs, and their widths."""
        rungs, widths = ladder(self._bins, self._g, self._space)
        if softness.is_coarsest:
            return rungs, widths
        narrowed = np.interp(self._bins.edges, rungs, widths) * (
            0 if softness.thermal or self.follows_shape else softness.blur / BLURS[1]
        )
        return self._bins.edges, np.maximum(narrowed, self._final_widths)

    def resolution(self, softness: Softness) -> Resolution:
        if self._follows_shape(softness):
            return super().resolution(softness)
        sharp = self._bins.edges, self._final_widths
        return edge_resolution(*np.concatenate([sharp, self._pulling_edges(softness)], axis=1))

    def loss(self, histogram: Histogram, softness: Softness) -> RadialLoss:
        if softness == SHARP or self._follows_shape(softness):
            return super().loss(histogram, softness)
        bins = self._soft_bins(histogram, softness)
        if softness.is_coarsest:
            transport = Transport(histogram.nodes, self._bins, self._g, self._plain_density, self._space)
            coverage = histogram.coverage

            def carry(weights: np.ndarray) -> tuple[float, np.ndarray, Comparison]:
                value, slope = transport(bins.mixed(weights) / coverage)
                return (
                    value,
                    np.outer(self._per_pair, slope / coverage),
                    self._comparison(bins.apply(weights)),
                )

            return carry
        deviance = poisson_loss(self._wanted(SHARP), self._expected)
        wide = SoftEdges(histogram.nodes, *self._pulling_edges(softness))

        def pull(weights: np.ndarray) -> tuple[float, np.ndarray, Comparison]:
            value, slope = deviance(g := bins.apply(weights))
            return value, bins.adjoint(slope, wide), self._comparison(g)

        return pull

    def _comparison(self, g: np.ndarray) -> Comparison:
        # A target of less than one pair can only be met to within a pair.
        misses = np.abs(g * self._expected - self._target_counts) / np.sqrt(
            np.maximum(self._target_counts, 1)
        )
        return replace(super()._comparison(g), worst_bin=float(misses.max()))
