"""g(r) and ξ(r) = g − 1 on bins: total, or partial for one pair of species."""

from __future__ import annotations

import logging
from collections.abc import Callable

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.normalisation import reaches_own_images
from mdopt.pairs import Engine, Recount
from mdopt.quadrature import Quadrature, Resolution
from mdopt.stage import Stage
from mdopt.targets.base import Comparison, Score, Term
from mdopt.targets.losses import Loss, balancing_unit, poisson_loss, residual_loss
from mdopt.targets.rows import Rows
from mdopt.targets.smoothing import TAIL, SoftBins, SoftEdges, gaussian_blur
from mdopt.targets.softening import softened_reference

log = logging.getLogger(__name__)

Misfit = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]
"""From node weights over the pair density, and the g that they give, to the loss and its pull on the former."""


class Correlation:
    shortest_scale: float | None = None

    def __init__(self, config: TargetConfig, name: str, rows: Rows, engine: Engine) -> None:
        self.name, self.kind, self.weight = name, str(config.kind), config.weight
        self.intramolecular, self.reach = config.intramolecular, float(rows.bins.edges[-1])
        self._rows, self._bins, self._pinned = rows, rows.bins, config.smoothing
        self._dimensions, self._spacing = engine.structure.dimensions, engine.structure.spacing
        self._baseline = 0.0 if config.kind == "xi(r)" else 1.0
        self._g = rows.y + (1 - self._baseline)
        self._loss = config.loss or ("poisson" if rows.bins.logarithmic and rows.error is None else "squares")

        source = f"target {name}"
        self._channels = engine.channels_of(config.pair, source)
        self._density = engine.pair_density(config.pair, self.reach, source)
        self._plain_density = engine.pair_density(config.pair, self.reach, source, weighted=False)
        self._expected = self._plain_density * rows.bins.volumes(self._dimensions)
        self._target_counts = np.maximum(self._g, 0) * self._expected
        self._final_widths = self._edge_widths()
        if self._pinned:
            self._final_widths[:] = self._pinned

        self.cores = self._channels * self._core()
        self.finest_blur = 1.5 * self._final_widths.min() / self._spacing
        self.counting_noise = self._comparison(self._g + np.sqrt(self._target_counts) / self._expected).rw
        self.description = (
            f"{self.kind}{' of ' + '–'.join(config.pair) if config.pair else ''}, {len(rows.x)} "
            f"{'logarithmic ' * rows.bins.logarithmic}bins from {rows.bins.edges[0]:.6g} to {self.reach:.6g}, "
            f"loss {self._loss}; {rows.description}"
        )
        if reaches_own_images(engine.structure.box, self.reach):
            log.info("%s reaches particles' own images, so they count and N²/2 pairs normalise it", source)
        self._warn_of_units(str(config.file), engine.structure.length_unit)

    def _edge_scales(self) -> np.ndarray:
        """The narrower bin beside each edge, but at least half the usual one."""
        widths = self._bins.high - self._bins.low
        return np.maximum(self._bins.least_at_edges(widths), np.median(widths) / 2)

    def _edge_widths(self) -> np.ndarray:
        """Of the final stage. Sharper edges follow the exact counts better, until float32 blurs their slope."""
        return np.clip(self.reach / 3000, self._edge_scales() / 50, self._edge_scales() / 6)

    def _widths(self, stage: Stage) -> np.ndarray:
        widest = self._pinned or self._edge_scales() / 2
        return np.clip(stage.blur * self._spacing, self._final_widths, widest)

    def _core(self) -> float:
        """The end of the reference's leading zeros. Ripples around zero count as zero."""
        below, uniform = np.cumsum(self._g * self._expected), np.cumsum(self._expected)
        before_peak = np.cumsum((self._g > 0.5) & (below > 0.5)) == 0
        empty = before_peak & (self._g <= 1e-4) & (below <= 0.02 * uniform)
        return float(self._bins.high[empty].max(initial=0))

    def _warn_of_units(self, source: str, unit: str) -> None:
        core = float(self.cores.max())
        if core > 1.5 * self._spacing and self._channels.all():
            symptom = f"it has no pairs below {core:.3g}, but particles are only {self._spacing:.3g} apart"
        elif (
            unit in ("Angstrom", "nm")
            and not self._bins.logarithmic
            and 0 < core < 0.15 * self._spacing
            and self.reach < 1.5 * self._spacing
        ):
            symptom = f"it ends at {self.reach:.3g}, but particles are {self._spacing:.3g} apart"
        else:
            return
        log.warning(
            "%s: %s. Is one in nm and the other in Angstrom? The structure's unit is %s; check its density too.",
            source, symptom, unit,
        )  # fmt: skip

    def resolution(self, stage: Stage) -> Resolution:
        edges, widths = self._bins.edges, self._widths(stage)
        return Resolution(float((edges + TAIL * widths).max()), edges, widths)

    def _wanted(self) -> np.ndarray:
        """The g to aim at. A width chosen by hand may be wide, and would over-sharpen the structure."""
        if self._pinned:
            return softened_reference(self._bins, self._g, self._final_widths, self._dimensions)
        return self._g

    def _curve_loss(self, stage: Stage) -> Loss:
        """A function of g."""
        g, ones, error = self._wanted(), np.ones(len(self._g)), self._rows.error
        if stage.blur == 0 and self._loss == "poisson":
            return poisson_loss(g, self._expected)
        if stage.blur == 0:
            return residual_loss(self._loss, g, ones, error)
        blur = gaussian_blur(self._rows.x, stage.blur * self._spacing)
        precision = ones if error is None else 1 / error
        # Pairs that the first stage has pressed against the core stay there unless sparse bins weigh more.
        emphasis = ones if stage.is_first else (np.clip(g, 0, 1) + 0.01) ** -0.25
        unit = balancing_unit(
            *(float(np.square(blur.apply(each * precision)).sum()) for each in (1 - g, ones))
        )
        precision = precision * emphasis / unit**0.5

        def loss(model: np.ndarray) -> tuple[float, np.ndarray]:
            residual = blur.apply((model - g) * precision)
            return float(np.square(residual).sum()), 2 * blur.adjoint(residual) * precision

        return loss

    def _misfit(self, nodes: np.ndarray, bins: SoftBins, stage: Stage) -> Misfit:
        curve_loss = self._curve_loss(stage)

        def misfit(relative: np.ndarray, g: np.ndarray) -> tuple[float, np.ndarray]:
            loss, slope = curve_loss(g)
            return loss, bins.adjoint(slope)

        return misfit

    def term(self, quadrature: Quadrature, stage: Stage) -> Term:
        edges = SoftEdges(quadrature.nodes, self._bins.edges, self._widths(stage))
        bins = SoftBins(edges, self._bins.intervals, self._dimensions)
        misfit = self._misfit(quadrature.nodes, bins, stage)

        def score(weights: np.ndarray) -> Score:
            relative = weights[self._channels > 0].sum(axis=0) / self._density
            g = bins.apply(relative)
            loss, slope = misfit(relative, g)
            return Score(loss, np.outer(self._channels / self._density, slope), self._comparison(g))

        return score

    def compare(self, recount: Recount) -> Comparison:
        counts = recount.counts(self._bins.edges, self.intramolecular)[self._channels > 0].sum(axis=0)
        return self._comparison(
            counts[self._bins.intervals] / (self._density * self._bins.volumes(self._dimensions))
        )

    def _comparison(self, g: np.ndarray) -> Comparison:
        rows = self._rows
        return Comparison(rows.x, rows.y, g - (1 - self._baseline), self._baseline, rows.error)
