"""A total-scattering curve as a target."""

import logging
from collections.abc import Callable

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.model.configuration import Configuration
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Resolution
from mdopt.statistics.radial import Histogram, Recount
from mdopt.statistics.smoothing import gaussian_blur
from mdopt.terms.base import RadialLoss, RadialTerm, Score, Scorer
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import SHARP, Softness
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.losses import Map, metric, residual_loss
from mdopt.terms.targets.rows import Rows, WholeTable
from mdopt.terms.targets.scattering.calibration import Calibration, Solution
from mdopt.terms.targets.scattering.forms import form_of
from mdopt.terms.targets.scattering.gap import find_gap
from mdopt.terms.targets.scattering.instrument import build_response
from mdopt.terms.targets.scattering.plausibility import check_box, check_gap, check_kind, check_rise
from mdopt.terms.targets.scattering.settings import with_defaults
from mdopt.terms.targets.scattering.truncation import truncated
from mdopt.terms.targets.scattering.valley import keep_valley

log = logging.getLogger(__name__)

_BOND_Q = 20.0
"""Over the spacing: a Q at which a bond still shows."""
_SHALLOWEST, _DEEPEST = 0.7, 2.0
"""Of a gap that is believed, over the depth of one without pairs. Soft particles leave a shallow one."""
_MUCH_CHANGED = 0.1  # as Rw: more than a good fit leaves, so worth a warning
_REMOTE = 3.0  # in spacings: beyond the shells that a single bond decides
_LEAST_Q = 1e-3  # of the last: keeps the weight of a row at Q = 0 finite


class Scattering(Target, RadialTerm):
    """model = baseline + scale · factor · u + offset."""

    follows_cell = True

    def __init__(
        self, config: TargetConfig, name: str, rows: Rows, whole: WholeTable, engine: Engine
    ) -> None:
        structure, source, x = engine.structure, f"target {name}", rows.x
        self._config = config = with_defaults(config, x, structure, source)
        super().__init__(config, name, engine)
        self._engine, self._spacing = engine, engine.space.spacing
        self._form = form = form_of(config.kind, config.convention)
        self._model = model = build_response(config, rows.bins, x, engine, source)
        self.contrast, self.reach, self.extra_inside = (
            model.contrast,
            model.reach,
            model.contrast.extra_inside,
        )
        self.shares = model.contrast.weights(np.zeros(1))[:, 0]
        self.finest_blur = model.finest / self._spacing
        self.is_anchored = model.is_anchored
        check_kind(config, whole.x, whole.y, structure, model.contrast.barn)
        for doubt in model.contrast.doubts:
            log.warning(doubt)
        if model.remark:
            log.info("%s: %s", source, model.remark)
        if not structure.is_cluster:  # which has no density to check, and no level gap
            if form.in_q:
                check_box(config, x, structure)
            else:
                check_rise(config, whole.x, whole.y, model.contrast.baseline, structure)
            # Rows in Q outside the range may be padding, which would spoil the transform.
            self._read_gap(*((x, rows.y) if form.in_q else (whole.x, whole.y)), engine)

        self._x = x
        self._baseline, self._factor = form.on_rows(
            x, structure.space, model.contrast.baseline, config.number_density
        )
        self._thins = int(form.in_q or form.power > 0)
        """The power of the density in the curve, at a fixed g."""
        self._rising = self._baseline * (not form.in_q and form.power > 0)
        """The part of the baseline that goes with the density."""
        self._data, self._error, self._whitening = rows.y - self._baseline, rows.error, rows.whitening
        self._measured = rows.y if form.in_q else None
        if config.r_max and not structure.is_cluster:
            self._truncate(config.r_max, whole.last_pair, source)
        self._calibration = Calibration(config, float(np.abs(self._data).max()), structure.is_cluster)
        self._precision = np.ones(len(x)) if self._error is None else 1 / self._error

        noise = self._data + self._factor * np.sqrt(model.variance)
        self.counting_noise = Comparison(x, self._data, noise, 0.0).rw
        self.description = f"{self._describe()}; {rows.description}"

    def _read_gap(self, x: np.ndarray, y: np.ndarray, engine: Engine) -> None:
        """Where the curve shows no pairs, keep out those that it would have shown."""
        seen, weights = self.contrast.visible(_BOND_Q / self._spacing), self.contrast.weights(np.zeros(1))
        gap = find_gap(x, y, self._form, self.contrast.baseline, engine.structure, bool(weights.min() < 0))
        # Faint pairs may lie in the gap unseen, so its depth is the sum of the weights with or without them.
        least, most = sorted([float(weights.sum()), float(weights[seen].sum())])
        if gap and least > 0 and (scale := self._config.scale or 1.0) != "fit":
            ratio = gap.depth / min(max(gap.depth, scale * least), scale * most)
            check_gap(self._config, ratio, gap.roughness, engine.structure)
            gap = gap if _SHALLOWEST < ratio < _DEEPEST else None
        self.cores = seen * (gap.end if gap else 0.0)
        if gap and gap.valley and gap.valley.high < self.reach and self.intramolecular:
            self.penalties = keep_valley(self, gap.valley, seen, engine)

    def _truncate(self, r_max: float, last_pair: float | None, source: str) -> None:
        known = self._factor > 0  # Q [S − 1] says nothing at Q = 0
        factor, error = self._factor[known], self._error
        u, reduced = truncated(
            self._x[known], self._data[known] / factor, None if error is None else error[known] / factor,
            r_max, last_pair, source,
        )  # fmt: skip
        before = self._data.copy()
        self._data[known] = u * factor
        change = Comparison(self._x, before, self._data, 0.0).rw
        message = (
            f"{source}: r_max = {r_max:.4g} is applied to the data too, which changes them by Rw {change:.2g}"
        )
        if change < _MUCH_CHANGED:
            log.info(message)
        else:
            log.warning(
                "%s. That part, noise or order of longer range, is neither fitted nor counted in Rw. "
                "Raise `r_max`, in a box at least twice as wide, to fit more.", message,
            )  # fmt: skip
        if error is not None and reduced is not None and self._whitening is None:
            self._error = error.copy()
            self._error[known] = reduced * factor

    def _describe(self) -> str:
        config, x = self._config, self._x
        is_tapered = config.r_max and not self._engine.structure.is_cluster
        parts = [
            self._form.label + (f" of {'–'.join(config.pair)}" if config.pair else ""),
            f"{len(x)} rows from {x[0]:.6g} to {x[-1]:.6g}",
            self.contrast.describe(),
            *(
                f"{key} {value if isinstance(value, str | dict) else format(value, '.6g')}"
                for key in (
                    "q_min",
                    "q_max",
                    "window",
                    "q_damp",
                    "q_broad",
                    "b_iso",
                    "delta2",
                    "scale",
                    "offset",
                )
                if (value := getattr(config, key))
            ),
            *([f"r_max {config.r_max:.6g} on model and data alike"] if is_tapered else []),
            *([self._model.remark] if self._model.remark else []),
            f"loss {config.loss or 'squares'}",
        ]
        return ", ".join(parts)

    def resolution(self, softness: Softness) -> Resolution:
        return self._model.resolution(softness.blur * self._spacing)

    def _metric(self, softness: Softness) -> tuple[Map, Map]:
        """What residuals go through before they are summed, and its adjoint."""
        x, weights = self._x, self._precision
        if softness.blur:
            width = self._config.smoothing or softness.blur * self._spacing
            if not self._form.in_q:
                weights = np.maximum(x, self._spacing) ** (1 - self._form.power)
                weights = weights * np.minimum(x / (_REMOTE * self._spacing), 1) ** (2 * softness.remote)
                blur = gaussian_blur(x, width)
                return lambda rows: blur.apply(rows * weights), lambda means: blur.adjoint(means) * weights
            # By Parseval's theorem, the blurred r (g − 1). However wide the blur, the first rows count.
            damping = np.exp(-0.5 * width**2 * (x**2 - x[0] ** 2))
            weights = (
                np.maximum(x, _LEAST_Q * x[-1]) ** (1 - self._form.power) * damping * np.sqrt(np.gradient(x))
            )
        return metric(weights, None if softness.blur else self._whitening)

    def loss(self, histogram: Histogram, softness: Softness) -> RadialLoss:
        score = self._scorer(histogram, softness)
        return lambda weights: score(weights, None)[:3]

    def bind(self, statistic: Histogram, softness: Softness) -> Scorer:
        scorer = self._scorer(statistic, softness)

        def score(weights: np.ndarray, at: Configuration | None = None) -> Score:
            counted, to_layers = self.counted(weights)
            loss, slope, estimate, pressure = scorer(counted, at)
            return Score(loss, lambda factor: to_layers(factor * slope), estimate, pressure)

        return score

    def _calibrated(self, softness: Softness) -> Callable[[np.ndarray], tuple[np.ndarray, Solution, Map]]:
        """From a signal to the residual, the scale and offset, and the residual's pullback."""
        weigh = self._metric(softness)[0]
        data, ones = weigh(self._data), weigh(np.ones(len(self._x)))
        return lambda signal: self._calibration.residual(
            np.stack([weigh(signal), ones]), data, softness.contrast
        )

    def _scorer(
        self, histogram: Histogram, softness: Softness
    ) -> Callable[[np.ndarray, Configuration | None], tuple[float, np.ndarray, Comparison, float]]:
        """To the loss, its slope, the estimate and the pressure."""
        calibrated, sharply, coverage = (
            self._calibrated(softness),
            self._calibrated(SHARP),
            histogram.coverage,
        )
        respond = self._model.soft(histogram.quadrature, softness, lambda u: sharply(self._factor * u)[0])
        weigh, adjoint = self._metric(softness)
        name, data = "squares" if softness.blur else self._config.loss or "squares", weigh(self._data)
        norm = residual_loss(name, np.zeros(len(data)), -data, None)

        def score(
            weights: np.ndarray, at: Configuration | None
        ) -> tuple[float, np.ndarray, Comparison, float]:
            swelling = self._engine.swelling(at) if at else 1.0
            seen = respond(
                swelling * weights / coverage, at, lambda u: calibrated(self._signal(u, swelling))[0]
            )
            residual, solution, pullback = calibrated(signal := self._signal(seen.u, swelling))
            loss, slope = norm(residual)
            on_signal = adjoint(pullback(slope))
            cotangent = seen.adjoint(self._factor * on_signal) * swelling ** (1 - self._thins) / coverage
            pressure = (cotangent * weights).sum() - self._thins * (on_signal * (signal + self._rising)).sum()
            return loss, cotangent, self._comparison(signal, solution, seen.fitted), float(pressure)

        return score

    def _signal(self, u: np.ndarray, swelling: float) -> np.ndarray:
        """In a box with `swelling` times the start's volume, from the u of pairs that are multiplied by it."""
        thinning = swelling**-self._thins
        return self._factor * u * thinning + self._rising * (thinning - 1)

    def compare(self, exact: Recount) -> Comparison:
        swelling, calibrated = self._engine.swelling(exact.at), self._calibrated(SHARP)
        u, found = self._model.exact(exact, swelling, lambda u: calibrated(self._signal(u, swelling))[0])
        return self._comparison(signal := self._signal(u, swelling), calibrated(signal)[1], found)

    def _comparison(self, signal: np.ndarray, solution: Solution, found: dict[str, float]) -> Comparison:
        (scale, offset), baseline = solution.values, self._baseline
        return Comparison(
            self._x, baseline + self._data, baseline + scale * signal + offset, baseline, self._error,
            fitted=self._calibration.report(solution) | found, measured=self._measured, whitening=self._whitening,
        )  # fmt: skip
