"""g(r) and ξ(r) = g − 1 on bins: total, or partial for one pair of species."""

import logging
from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.model.elements import is_matter
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Resolution
from mdopt.statistics.radial import Histogram, Recount
from mdopt.statistics.smoothing import SoftBins, edge_resolution, gaussian_blur
from mdopt.terms.base import RadialLoss, RadialTerm
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import SHARP, Softness
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.catalogue.counting import Counting
from mdopt.terms.targets.catalogue.shape import Shape, is_shaped
from mdopt.terms.targets.core import Core, end_of_zeros
from mdopt.terms.targets.losses import Loss, balancing_unit, poisson_loss, residual_loss
from mdopt.terms.targets.rows import Rows
from mdopt.terms.targets.softening import FINEST_BLUR, edge_widths, softened_reference

log = logging.getLogger(__name__)

_SHARPEST = 1 / 3000  # of the last edge: float32 blurs the slope of any sharper edge
_SPARSEST, _EMPHASIS = 0.01, -0.25  # a bin weighs (g + the first)^the second: an empty one, three times
_MOST_SHAPED = 1000  # bins: more leave no room for ripples, and their shape would cost more than the pairs
_RISING = 0.2  # a table whose first g is below this begins at its first pairs, and has none before
_WIDEST_CORE = 1.5  # in spacings: no packing leaves so wide a gap
_NARROWEST_CORE = 0.15  # in spacings: a usual core, if nm were read as Å, would be below it


class Correlation(Target, RadialTerm):
    def __init__(self, config: TargetConfig, name: str, rows: Rows, engine: Engine) -> None:
        super().__init__(config, name, engine)
        self.reach = float(rows.bins.edges[-1])
        self._rows, self._bins, self._pinned = rows, rows.bins, config.smoothing
        self._dimensions, self._spacing = engine.structure.dimensions, engine.space.spacing
        self._baseline = 0.0 if config.kind == "xi(r)" else 1.0
        self._g, self._space = rows.y + (1 - self._baseline), engine.space
        self._level = 0.0 if engine.structure.is_cluster else 1.0
        """The g of no structure at all."""
        self._loss = config.loss or ("poisson" if rows.bins.logarithmic and rows.error is None else "squares")

        source = f"target {name}"
        channels = engine.channels_of(config.pair, source)
        self._per_pair = channels / engine.pair_density(config.pair, self.reach, source)
        self._plain_density = engine.pair_density(config.pair, self.reach, source, weighted=False)
        if config.number_density:
            thinning = config.number_density / engine.space.density
            self._per_pair, self._plain_density = self._per_pair / thinning, self._plain_density * thinning
        self._expected = self._plain_density * rows.bins.seen_volumes(engine.space)
        self._target_counts = np.maximum(self._g, 0) * self._expected
        self._final_widths = self._edge_widths()
        if self._pinned:
            self._final_widths[:] = self._pinned

        self.cores = channels * end_of_zeros(rows.bins.high, self._g, self._expected)
        is_packed = is_matter(engine.structure) or self.cores.max() > _NARROWEST_CORE * self._spacing
        is_catalogue = (rows.bins.logarithmic or config.kind == "xi(r)") and not (
            is_packed or engine.space.is_open
        )
        if is_catalogue and len(rows.x) <= _MOST_SHAPED and not (self._pinned or engine.structure.molecules):
            self.shape = Shape(Counting.of(config, engine, self.reach, source), rows.bins, self._g[None])
        first, is_whole = (
            float(rows.bins.edges[0]),
            not (config.range or config.bins or rows.bins.logarithmic),
        )
        begins_late = is_whole and first > 0 and self._g[0] < _RISING and not self.cores.any()
        has_bonds = engine.structure.molecules and self.intramolecular
        if begins_late and self.weight and not (has_bonds or self.shape):
            self.guides = [Core(channels * first, engine.structure, self.intramolecular)]
        self.finest_blur = FINEST_BLUR * self._final_widths.min() / self._spacing
        self.counting_noise = self._comparison(self._g + np.sqrt(self._target_counts) / self._expected).rw
        self.description = (
            f"{self.kind}{' of ' + '–'.join(config.pair) if config.pair else ''}, {len(rows.x)} "
            f"{'logarithmic ' * rows.bins.logarithmic}bins from {rows.bins.edges[0]:.6g} to {self.reach:.6g}, "
            f"loss {self._loss}; {rows.description}"
        )
        self._warn_of_units(str(config.file), engine.structure.length_unit)

    def _edge_scales(self) -> np.ndarray:
        """The narrower bin beside each edge, but at least half the usual one."""
        widths = self._bins.high - self._bins.low
        return np.maximum(self._bins.least_at_edges(widths), np.median(widths) / 2)

    def _edge_widths(self) -> np.ndarray:
        """Of the final loss. Sharper edges follow the exact counts better."""
        return edge_widths(_SHARPEST * self.reach, self._edge_scales())

    def _widths(self, softness: Softness) -> np.ndarray:
        widest = self._pinned or self._edge_scales() / 2
        return np.clip(softness.blur * self._spacing, self._final_widths, widest)

    def _warn_of_units(self, source: str, unit: str) -> None:
        core, widest = float(self.cores.max()), _WIDEST_CORE * self._spacing
        if core > widest and self._per_pair.all():
            symptom = f"it has no pairs below {core:.3g}, but particles are only {self._spacing:.3g} apart"
        elif (
            unit in ("Angstrom", "nm")
            and not self._bins.logarithmic
            and 0 < core < _NARROWEST_CORE * self._spacing
            and self.reach < widest
        ):
            symptom = f"it ends at {self.reach:.3g}, but particles are {self._spacing:.3g} apart"
        else:
            return
        log.warning(
            "%s: %s. Is one in nm and the other in Angstrom? The structure's unit is %s; check its density too.",
            source, symptom, unit,
        )  # fmt: skip

    def resolution(self, softness: Softness) -> Resolution:
        if self.shape and self._follows_shape(softness):
            sharp = self._bins.edges, self._final_widths
            return edge_resolution(*np.concatenate([sharp, self.shape.ladder(softness)], axis=1))
        return edge_resolution(self._bins.edges, self._widths(softness))

    def _follows_shape(self, softness: Softness) -> bool:
        return self.follows_shape and is_shaped(softness)

    def enough(self, softness: Softness) -> float:
        return (
            self.shape.enough(softness)
            if self.shape and self._follows_shape(softness)
            else super().enough(softness)
        )

    def _wanted(self, softness: Softness) -> np.ndarray:
        """The g to aim at. Edges that stay wide, by choice or in a sample, would over-sharpen the structure."""
        if self._pinned:
            return softened_reference(self._bins, self._g, self._final_widths, self._dimensions)
        if self.is_steered and softness.thermal and not softness.melt and not self._bins.logarithmic:
            # Smooth within its bins, as on logarithmic ones: taken as steps, a narrow peak would be blurred twice.
            return softened_reference(
                replace(self._bins, logarithmic=True), self._g, self._widths(softness), self._dimensions
            )
        return self._g

    def _curve_loss(self, softness: Softness) -> Loss:
        """A function of g."""
        g, ones, error = self._wanted(softness), np.ones(len(self._g)), self._rows.error
        if softness.blur == 0 and self._loss == "poisson":
            return poisson_loss(g, self._expected)
        if softness.blur == 0:
            return residual_loss(self._loss, g, self._level * ones, error, self._rows.whitening)
        blur = gaussian_blur(self._rows.x, softness.blur * self._spacing)
        precision = ones if error is None else 1 / error
        # Pairs that the first stage has pressed against the core stay there unless sparse bins weigh more.
        emphasis = ones if softness.is_coarsest else (np.clip(g, 0, 1) + _SPARSEST) ** _EMPHASIS
        unit = balancing_unit(
            *(float(np.square(blur.apply(each * precision)).sum()) for each in (self._level - g, ones))
        )
        precision = precision * emphasis / unit**0.5

        def loss(model: np.ndarray) -> tuple[float, np.ndarray]:
            residual = blur.apply((model - g) * precision)
            return float(np.square(residual).sum()), 2 * blur.adjoint(residual) * precision

        return loss

    def _soft_bins(self, histogram: Histogram, softness: Softness) -> SoftBins:
        coverage = self._space.mean_coverage(self._bins.low, self._bins.high)
        return SoftBins(
            histogram.nodes, self._bins, self._widths(softness), self._per_pair, self._dimensions, coverage
        )

    def loss(self, histogram: Histogram, softness: Softness) -> RadialLoss:
        if self.shape and self._follows_shape(softness):
            return self._shape_loss(
                self.shape.loss(histogram.nodes, softness), self._soft_bins(histogram, SHARP)
            )
        bins, curve_loss = self._soft_bins(histogram, softness), self._curve_loss(softness)
        # Pairs that the first bin repels would otherwise hide just below it.
        bins.open_below = self.is_steered and softness.thermal and bool(self.guides)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray, Comparison]:
            value, slope = curve_loss(g := bins.apply(weights))
            return value, bins.adjoint(slope), self._comparison(g)

        return loss

    def _shape_loss(self, misfit: Loss, bins: SoftBins) -> RadialLoss:
        def loss(weights: np.ndarray) -> tuple[float, np.ndarray, Comparison]:
            value, slope = misfit(bins.mixed(weights)[None])
            return value, np.outer(self._per_pair, slope), self._comparison(bins.apply(weights))

        return loss

    def compare(self, exact: Recount) -> Comparison:
        return self._comparison(exact.per_volume(self._bins, self._per_pair, self.intramolecular))

    def _comparison(self, g: np.ndarray) -> Comparison:
        return self._rows.beside(g - (1 - self._baseline), self._baseline - (1 - self._level))
