"""g(r) and ξ(r) on logarithmic bins, which may span decades and start empty.

The first stage fills them from afar, by `transport`. The other coarse ones judge the sharp counts, but hand
each edge's pull to all the pairs for some way around it. Were only those at the edge to move, it would soon have
none left and the fit would stall. So their pull is a way down, but not the gradient of their loss.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.pairs import Engine
from mdopt.quadrature import Resolution
from mdopt.stage import BLURS, FINAL, Stage
from mdopt.targets.base import Comparison
from mdopt.targets.correlation import Correlation, Misfit
from mdopt.targets.losses import poisson_loss, poisson_unit
from mdopt.targets.rows import Rows
from mdopt.targets.smoothing import TAIL, SoftBins, SoftEdges
from mdopt.targets.transport import Transport, ladder


class Clustering(Correlation):
    def __init__(self, config: TargetConfig, name: str, rows: Rows, engine: Engine) -> None:
        super().__init__(config, name, rows, engine)
        self.shortest_scale = float(rows.bins.edges[rows.bins.edges > 0][0])
        self.finest_blur = BLURS[-1]
        self.cost_of_one_error = self.weight / poisson_unit(self._g, self._expected)
        """What a bin that is off by one Poisson error adds to the Poisson loss."""

    def _edge_widths(self) -> np.ndarray:
        """The bias of a soft edge, about count · (width / r)², then stays well below √count."""
        bins = self._bins
        fuller = np.maximum(-bins.least_at_edges(-self._target_counts), 1)
        scale = np.where(bins.edges > 0, bins.edges, bins.edges[1])
        return np.minimum(bins.least_at_edges(bins.high - bins.low) / 6, 0.1 * scale * fuller**-0.25)

    def _widths(self, stage: Stage) -> np.ndarray:
        return self._final_widths

    def _pulling_edges(self, stage: Stage) -> tuple[np.ndarray, np.ndarray]:
        """The soft edges through which a stage acts on the pairs, and their widths."""
        rungs, widths = ladder(self._bins, self._g, self._dimensions)
        if stage.is_first:
            return rungs, widths
        narrowed = np.interp(self._bins.edges, rungs, widths) * (
            0 if stage.thermal else stage.blur / BLURS[1]
        )
        return self._bins.edges, np.maximum(narrowed, self._final_widths)

    def resolution(self, stage: Stage) -> Resolution:
        sharp = self._bins.edges, self._final_widths
        edges, widths = np.concatenate([sharp, self._pulling_edges(stage)], axis=1)
        return Resolution(float((edges + TAIL * widths).max()), edges, widths)

    def _misfit(self, nodes: np.ndarray, bins: SoftBins, stage: Stage) -> Misfit:
        if stage == FINAL:
            return super()._misfit(nodes, bins, stage)
        if stage.is_first:
            transport = Transport(nodes, self._bins, self._g, self._plain_density, self._dimensions)
            return lambda relative, g: transport(relative)
        deviance = poisson_loss(self._wanted(), self._expected)
        wide = SoftEdges(nodes, *self._pulling_edges(stage))

        def misfit(relative: np.ndarray, g: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slope = deviance(g)
            return loss, wide.adjoint(bins.pull_on_edges(slope))

        return misfit

    def _comparison(self, g: np.ndarray) -> Comparison:
        # A target of less than one pair can only be met to within a pair.
        misses = np.abs(g * self._expected - self._target_counts) / np.sqrt(
            np.maximum(self._target_counts, 1)
        )
        return replace(super()._comparison(g), worst_bin=float(misses.max()))
