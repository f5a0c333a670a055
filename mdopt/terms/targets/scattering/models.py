"""The linear maps from pairs to u: over shells in r, or through Q."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.bins import Bins
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Quadrature, Resolution
from mdopt.statistics.radial import Recount
from mdopt.statistics.smoothing import SoftBins, edge_resolution
from mdopt.terms.targets.scattering.contrast import Contrast
from mdopt.terms.targets.scattering.fourier import POINTS, Interpolation, SineGrids, panels, taper
from mdopt.terms.targets.softening import FINEST_BLUR, edge_widths

TAPER = 0.2
"""The share of r_max over which pairs fade out."""
_RIPPLES = 6
"""Pairs this many termination ripples beyond the last row still count; half as many count in full."""
FIT_PHASE, EXACT_PHASE = 0.5, 0.2
"""Q times the width of a cell of the pair grid. The bias is 10⁻⁴ and 3·10⁻⁷ at the highest Q."""
_MOST_WAVES = 10**5
_SHARPEST = 0.005  # in spacings: edges far sharper than any thermal peak
_NEGLIGIBLE = 1e-7  # of the largest singular value: below the rounding of the pair passes


class Linear(NamedTuple):
    apply: Callable[[np.ndarray], np.ndarray]
    """u at the rows from (channels, nodes) node weights."""
    adjoint: Callable[[np.ndarray], np.ndarray]


class Model(Protocol):
    contrast: Contrast
    reach: float
    finest: float
    """The smallest detail in r that the rows can show."""
    variance: np.ndarray
    """Of u at each row, for independent particles."""

    def resolution(self, blur: float) -> Resolution: ...

    def linear(self, quadrature: Quadrature, blur: float) -> Linear: ...

    def exact(self, recount: Recount) -> np.ndarray: ...


def _damping(r: np.ndarray, config: TargetConfig) -> np.ndarray:
    """One that is fitted is the `Instrument`'s."""
    return np.exp(-0.5 * ((0 if config.q_damp == "fit" else config.q_damp or 0) * r) ** 2)


class BinMeans:
    """The mean of u over each bin."""

    def __init__(self, config: TargetConfig, bins: Bins, x: np.ndarray, engine: Engine, source: str) -> None:
        self.reach, self._bins, self._config = float(bins.edges[-1]), bins, config
        engine.structure.space.check_cutoff(self.reach, source)
        self.contrast, self._space = Contrast(config, engine, self.reach, source), engine.space
        self._coverage = engine.space.mean_coverage(bins.low, bins.high)
        self._uniform = 0.0 if engine.structure.is_cluster else self.contrast.total
        self._per_pair, self._damping = self.contrast.per_pair(np.zeros(1))[:, 0], _damping(x, config)
        width = np.interp(bins.edges, bins.centres, bins.high - bins.low)
        self._narrowest = edge_widths(_SHARPEST * engine.space.spacing, width)
        self._widest, self.finest = width / 2, FINEST_BLUR * float(self._narrowest.min())
        self.variance = (self._per_pair**2 * self.contrast.densities).sum() / bins.seen_volumes(engine.space)

    def _widths(self, blur: float) -> np.ndarray:
        if self._config.smoothing:
            return np.full(len(self._widest), self._config.smoothing)
        return np.clip(blur, self._narrowest, self._widest)

    def resolution(self, blur: float) -> Resolution:
        return edge_resolution(self._bins.edges, self._widths(blur))

    def linear(self, quadrature: Quadrature, blur: float) -> Linear:
        bins = SoftBins(quadrature.nodes, self._bins, self._widths(blur), self._per_pair, 3, self._coverage)
        coverage = self._space.coverage(quadrature.nodes)  # a bin makes up for a window's edges by itself
        return Linear(
            lambda weights: (bins.apply(weights * coverage) - self._uniform) * self._damping,
            lambda cotangent: bins.adjoint(cotangent * self._damping) * coverage,
        )

    def exact(self, recount: Recount) -> np.ndarray:
        means = recount.per_volume(self._bins, self._per_pair, self._config.intramolecular)
        if (extra := self.contrast.extra_inside) is not None:
            every, between = (
                recount.per_volume(self._bins, self._per_pair @ extra, each) for each in (True, False)
            )
            means = means + every - between
        return (means - self._uniform) * self._damping


def span_of(config: TargetConfig, x: np.ndarray) -> tuple[float, float, float]:
    """In a box: the highest Q, and the distances at which pairs begin to fade and are gone."""
    if config.q_max:
        margin = _RIPPLES * 2 * math.pi / config.q_max
        return config.q_max, x[-1] + margin / 2, x[-1] + margin
    assert config.r_max
    return max(x[-1], 1 / config.r_max), (1 - TAPER) * config.r_max, config.r_max


def check_waves(q_top: float, r_top: float, structure: Structure, source: str) -> None:
    if q_top * r_top > _MOST_WAVES:
        raise InputError(
            f"{source}: Q up to {q_top:.6g} and r up to {r_top:.6g} need too fine a grid. "
            f"Check that both suit the structure's unit, {structure.length_unit}, or shorten the range."
        )


class Waves:
    """u(Q) = Σ weight(Q) ρ ∫ 4πr² (g − 1) envelope(r) sinc(Qr) dr, or its transform back to r up to q_max.

    `sharp` cuts the pairs off at r_max with no taper. That has no gradient, so it is for measuring only.
    """

    def __init__(
        self, config: TargetConfig, x: np.ndarray, engine: Engine, source: str, sharp: bool = False
    ) -> None:
        structure, self._config = engine.structure, config
        self._q_top, fades, end = span_of(config, x)
        structure.space.check_cutoff(end, source)
        structure.space.check_coverage(end, source)
        check_waves(self._q_top, end, structure, source)
        self.contrast = Contrast(config, engine, end, source)
        self._grids = grids = SineGrids(end, self._q_top)
        self.reach = float(end if sharp else end + POINTS / 2 * grids.r_step)
        self.finest = 0.5 / self._q_top
        self._envelope = _damping(grids.r, config) * (1.0 if sharp else taper(grids.r, fades, end))

        per_pair = structure.space.density * self.contrast.per_pair(grids.q)
        self._mixing, self._shapes = _low_rank(per_pair)
        self._uniform = np.outer(np.einsum("kc,c->k", self._mixing, self.contrast.densities), self._shells())
        self._rows = Interpolation(x, *self._row_grid())
        self._back: np.ndarray | None = None
        power = np.einsum("cq,c->q", per_pair**2, self.contrast.densities)
        if config.q_max:
            window = (grids.q < config.q_max) * (
                np.sinc(grids.q / config.q_max) if config.window == "lorch" else 1.0
            )
            if config.q_min:  # each point stands for the step around it
                window = window * np.clip((grids.q - config.q_min) / grids.q_step + 0.5, 0, 1)
            self._back = window * grids.q**2 * grids.q_step / (2 * math.pi**2 * structure.space.density)
            band = (power * window**2).sum() * grids.q_step / math.pi / structure.space.density**2
            self.variance = band / (4 * math.pi * np.maximum(x, 0.5 * structure.space.spacing) ** 2)
        else:
            length = (self._envelope[grids.r < end] ** 2).sum() * grids.r_step
            self.variance = np.interp(x, grids.q, power) * 2 * math.pi * length / np.maximum(x, 2 / end) ** 2
        self._recount: tuple[Quadrature, Linear] | None = None

    def _row_grid(self) -> tuple[float, int]:
        grids = self._grids
        return (grids.r_step, len(grids.r)) if self._config.q_max else (grids.q_step, len(grids.q))

    def _shells(self) -> np.ndarray:
        """4πr² dr up to the reach, spread over the grid as pairs are."""
        r, steps = panels(0, self.reach, len(self._grids.r))
        return Interpolation(r, self._grids.r_step, len(self._grids.r)).adjoint(4 * math.pi * r**2 * steps)

    def resolution(self, blur: float, phase: float = FIT_PHASE) -> Resolution:
        step = min(phase / self._q_top, 2 * self._grids.r_step)
        return Resolution(self.reach, np.array([0, self.reach]), np.full(2, step))

    def linear(self, quadrature: Quadrature, blur: float) -> Linear:
        grids, back = self._grids, self._back
        used = int(quadrature.nodes.searchsorted(grids.r[-POINTS // 2 - 1]))
        spread = Interpolation(quadrature.nodes[:used], grids.r_step, len(grids.r))

        def apply(weights: np.ndarray) -> np.ndarray:
            mixed = np.einsum("kc,cn->kn", self._mixing, weights[:, :used])
            excess = np.array([spread.adjoint(each) for each in mixed]) - self._uniform
            u = np.einsum("kq,kq->q", self._shapes, grids.to_q(excess * self._envelope))
            return self._rows.apply(u if back is None else grids.to_r(back * u))

        def adjoint(cotangent: np.ndarray) -> np.ndarray:
            u = self._rows.adjoint(cotangent)
            excess = grids.to_r(self._shapes * (u if back is None else back * grids.to_q(u))) * self._envelope
            weights = np.zeros((self._mixing.shape[1], len(quadrature.nodes)))
            weights[:, :used] = np.einsum("kc,kn->cn", self._mixing, [spread.apply(each) for each in excess])
            return weights

        return Linear(apply, adjoint)

    def exact(self, recount: Recount) -> np.ndarray:
        if self._recount is None:
            fine = Quadrature([self.resolution(0, EXACT_PHASE)], recount.engine.channels)
            self._recount = fine, self.linear(fine, 0)
        fine, linear = self._recount
        return linear.apply(recount.weights(fine, self._config.intramolecular, self.contrast.extra_inside))


def _low_rank(per_pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(k, channels) and (k, Q) factors. One transform then serves neutrons, and a few any X-ray mixture."""
    left, values, right = np.linalg.svd(per_pair, full_matrices=False)
    kept = values >= _NEGLIGIBLE * values[0]
    return (left * values).T[kept], right[kept]
