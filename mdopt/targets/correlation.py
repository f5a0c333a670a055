"""g(r) and ξ(r) = g − 1 on bins: total, or partial for one pair of species."""

from __future__ import annotations

import logging

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.measure import expected_density
from mdopt.normalisation import reaches_own_images
from mdopt.pairs import Engine, Recount
from mdopt.quadrature import Quadrature, Resolution
from mdopt.stage import Stage
from mdopt.targets.base import Comparison, Score, Term
from mdopt.targets.losses import Loss, balancing_unit, poisson_loss, residual_loss
from mdopt.targets.reference import softened_reference
from mdopt.targets.rows import Rows
from mdopt.targets.smoothing import TAIL, SoftBins, SoftEdges, gaussian_blur
from mdopt.targets.transport import Transport, ladder

log = logging.getLogger(__name__)

_FIRST_BLUR = 0.1
"""Only the first stage has more blur than this. On logarithmic bins it uses the transport loss."""
_SHARP_BLUR = 0.01
"""Later ones use the Poisson loss, with edges that narrow to the final width at this blur."""


class Correlation:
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
        self._density = expected_density(engine, config.pair, self.reach, source)
        self._plain_density = expected_density(engine, config.pair, self.reach, source, weighted=False)
        self._expected = self._plain_density * rows.bins.volumes(self._dimensions)
        self._target_counts = np.maximum(self._g, 0) * self._expected
        self._final_widths, self._widest = self._edge_widths()

        self.cores = self._channels * self._core()
        logarithmic = rows.bins.logarithmic
        self.shortest_scale = float(rows.bins.edges[rows.bins.edges > 0][0]) if logarithmic else None
        self.finest_blur = _SHARP_BLUR / 2 if logarithmic else 1.5 * self._final_widths.min() / self._spacing
        noise = self._comparison(self._g + np.sqrt(self._target_counts) / self._expected)
        self.counting_noise = noise.rw
        self.description = (
            f"{self.kind}{' of ' + '–'.join(config.pair) if config.pair else ''}, {len(rows.x)} "
            f"{'logarithmic ' * logarithmic}bins from {rows.bins.edges[0]:.6g} to {self.reach:.6g}, "
            f"loss {self._loss}; {rows.description}"
        )
        if reaches_own_images(engine.structure.box, self.reach):
            log.info("%s reaches particles' own images, so they count and N²/2 pairs normalise it", source)
        self._warn_of_units(str(config.file), engine.structure.length_unit)

    def _edge_widths(self) -> tuple[np.ndarray, np.ndarray]:
        """The width of each soft edge in the final stage, and the most it gets in coarse ones."""
        bins = self._bins
        if self._pinned:
            return np.full(len(bins.edges), self._pinned), np.full(len(bins.edges), self._pinned)
        narrower, fuller = np.full(len(bins.edges), np.inf), np.ones(len(bins.edges))
        for side in bins.intervals, bins.intervals + 1:
            narrower[side] = np.minimum(narrower[side], bins.high - bins.low)
            fuller[side] = np.maximum(fuller[side], self._target_counts)
        if bins.logarithmic:
            # The bias of a soft edge, about count · (width / r)², then stays well below √count.
            scale = np.where(bins.edges > 0, bins.edges, bins.edges[1])
            final = np.minimum(narrower / 6, 0.1 * scale * fuller**-0.25)
            return final, narrower / 2
        narrower = np.maximum(narrower, np.median(bins.high - bins.low) / 2)
        # Sharper edges follow the exact counts better, until float32 distances blur their slope.
        return np.clip(self.reach / 3000, narrower / 50, narrower / 6), narrower / 2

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

    def _widths(self, stage: Stage) -> np.ndarray:
        if self._bins.logarithmic:
            return np.minimum(self._final_widths * max(1, stage.blur / _SHARP_BLUR), self._widest)
        return np.clip(stage.blur * self._spacing, self._final_widths, self._widest)

    def _uses_transport(self, stage: Stage) -> bool:
        return self._bins.logarithmic and stage.blur > _FIRST_BLUR

    def resolution(self, stage: Stage) -> Resolution:
        edges, widths = self._bins.edges, self._widths(stage)
        if self._uses_transport(stage):
            rungs, rung_widths = ladder(self._bins, self._g, self._dimensions)
            edges, widths = np.concatenate([edges, rungs]), np.concatenate([widths, rung_widths])
        return Resolution(float((edges + TAIL * widths).max()), edges, widths)

    def _curve_loss(self, stage: Stage) -> Loss:
        """A function of g."""
        g, ones, error = self._g, np.ones(len(self._g)), self._rows.error
        if self._pinned:  # a width chosen by hand may be wide, and would over-sharpen the structure
            g = softened_reference(self._bins, g, self._final_widths, self._dimensions)
        if stage.blur == 0 and self._loss != "poisson":
            return residual_loss(self._loss, g, ones, error)
        if stage.blur == 0 or self._bins.logarithmic:
            return poisson_loss(g, self._expected)
        blur = gaussian_blur(self._rows.x, stage.blur * self._spacing)
        precision = ones if error is None else 1 / error
        # Pairs that the first stage has pressed against the core stay there unless sparse bins weigh more.
        emphasis = ones if stage.blur > _FIRST_BLUR else (np.clip(g, 0, 1) + 0.01) ** -0.25
        unit = balancing_unit(
            *(float(np.square(blur.apply(each * precision)).sum()) for each in (1 - g, ones))
        )
        precision = precision * emphasis / unit**0.5

        def loss(model: np.ndarray) -> tuple[float, np.ndarray]:
            residual = blur.apply((model - g) * precision)
            return float(np.square(residual).sum()), 2 * blur.adjoint(residual) * precision

        return loss

    def term(self, quadrature: Quadrature, stage: Stage) -> Term:
        edges = SoftEdges(quadrature.nodes, self._bins.edges, self._widths(stage))
        bins, curve_loss = SoftBins(edges, self._bins.intervals, self._dimensions), self._curve_loss(stage)
        transport, plain = None, self._plain_density
        if self._uses_transport(stage):
            transport = Transport(quadrature.nodes, self._bins, self._g, plain, self._dimensions)

        def score(weights: np.ndarray) -> Score:
            relative = weights[self._channels > 0].sum(axis=0) / self._density
            g = bins.apply(relative)
            if transport:
                loss, slope = transport(relative * plain)
                slope = slope * plain
            else:
                loss, slope = curve_loss(g)
                slope = bins.adjoint(slope)
            return Score(loss, np.outer(self._channels / self._density, slope), self._comparison(g))

        return score

    def compare(self, recount: Recount) -> Comparison:
        counts = recount.counts(self._bins.edges, self.intramolecular)[self._channels > 0].sum(axis=0)
        return self._comparison(
            counts[self._bins.intervals] / (self._density * self._bins.volumes(self._dimensions))
        )

    def _comparison(self, g: np.ndarray) -> Comparison:
        worst = None
        if self._bins.logarithmic:
            # A target of less than one pair can only be met to within a pair.
            misses = np.abs(g * self._expected - self._target_counts)
            worst = float((misses / np.sqrt(np.maximum(self._target_counts, 1))).max())
        rows = self._rows
        return Comparison(rows.x, rows.y, g - (1 - self._baseline), self._baseline, rows.error, worst)
