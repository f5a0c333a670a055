"""The Debye equation with thermal widths: for an isolated cluster, and for any structure that is given `b_iso`.

    S(Q) − 1 = Σ over i ≠ j of fᵢ fⱼ sin(Qrᵢⱼ)/(Qrᵢⱼ) exp(−σᵢⱼ² Q² / 2) / (N ⟨f⟩²)

A curve in r is its transform from q_min to q_max. In a box the uniform pairs are taken off, and the far ones fade
out. A large cluster's far pairs exert no force: they are a background, which is counted at a configuration's anchor.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.statistics.engine import Engine, lengths
from mdopt.statistics.far_pairs import MOST_COUNTED, estimated_weights
from mdopt.statistics.quadrature import Quadrature, Resolution
from mdopt.statistics.radial import Recount
from mdopt.terms.softness import SHARP, Softness
from mdopt.terms.targets.losses import Map
from mdopt.terms.targets.scattering.contrast import Contrast
from mdopt.terms.targets.scattering.fourier import Interpolation, SineGrids, panels, taper
from mdopt.terms.targets.scattering.gridding import Smearing
from mdopt.terms.targets.scattering.models import EXACT_PHASE, FIT_PHASE, Waves, check_waves, span_of
from mdopt.terms.targets.scattering.parameters import Response, Seen, Trial, least_squares
from mdopt.terms.targets.scattering.widths import Widths

_GROWTH, _ROOM = 1.2, 2.0  # a cluster may grow by this factor and this many spacings before it loses a pair
_FULL, _FADING = 0.25, 0.5  # in spacings beyond the last row: pairs count in full, and then fade out
_BOX_MARGINS = 2  # times those at least, in a box, where no background makes up for them
_FEWEST_SPLIT = 3000  # particles: the pairs of fewer cost less than the rest of a step
_NEAR_SHARE = 0.55  # of the diameter: half of a ball's pairs are further apart
_WIDEST_CELL = 0.02  # in spacings: a curve at low Q alone needs no finer cells, but δ₂ / r² does
_NEAREST = 1e-3  # over the highest Q: sin(Qr)/(Qr) is 1 by then
_ROUNDS, _SETTLED = 30, 1e-9  # of Gauss–Newton steps, which end when the loss gains less than this share
_NUDGE = 1e-7  # of a parameter's range


class Distances(NamedTuple):
    r: np.ndarray
    weights: np.ndarray
    """(channels, len(r))."""
    correlated: np.ndarray
    """(len(r),) whether they are real pairs, on which δ₂ acts."""

    def joined(self, other: "Distances") -> "Distances":
        """Without those that have no weight."""
        columns = [np.concatenate(each, axis=-1) for each in zip(self, other, strict=True)]
        return Distances(*(each[..., columns[1].any(axis=0)] for each in columns))


class Debye:
    """For a config whose defaults are filled in. `sharp` is as for `Waves`, and `diameter` replaces the start's."""

    def __init__(
        self, config: TargetConfig, x: np.ndarray, engine: Engine, source: str, sharp: bool = False,
        diameter: float | None = None,
    ) -> None:  # fmt: skip
        self._config, self._x, self._engine, self._source = config, x, engine, source
        structure, spacing = engine.structure, engine.space.spacing
        self._q_top, self._widths = config.q_max or float(x[-1]), Widths(config, engine, source)
        self.finest, self._fades = 0.5 / self._q_top, math.inf
        if structure.is_cluster:
            self._longest = _GROWTH * (diameter or structure.diameter) + _ROOM * spacing
            self.reach, self.variance = self._longest, np.zeros(len(x))
            self._split()
        else:
            _, fades, end = span_of(config, x)
            self._fades = fades if config.in_q else max(fades, x[-1] + _BOX_MARGINS * _FULL * spacing)
            self._longest = self.reach = (
                end if config.in_q else max(end, self._fades + _BOX_MARGINS * _FADING * spacing)
            )
            self._fades = math.inf if sharp else self._fades
            self.variance = Waves(config, x, engine, source).variance
            engine.space.check_cutoff(self.reach, source)
        check_waves(self._q_top, self._longest, structure, source)
        self.contrast = Contrast(config, engine, self.reach, source)

        self._grids = grids = SineGrids(self._longest + (0 if config.in_q else x[-1]), self._q_top)
        self._per_pair = engine.space.density * self.contrast.per_pair(grids.q)
        self._rows = Interpolation(
            x, *((grids.q_step, len(grids.q)) if config.in_q else (grids.r_step, len(grids.r)))
        )
        q, shares = panels(config.q_min or 0.0, self._q_top, len(grids.q))
        shares = shares * (np.sinc(q / self._q_top) if config.window == "lorch" else 1.0)
        self._back = Interpolation(q, grids.q_step, len(grids.q)).adjoint(shares * q**2) / (
            2 * math.pi**2 * engine.space.density
        )

        r, steps = panels(
            0, self.reach, 0 if structure.is_cluster else math.ceil(self.reach * self._q_top / 2)
        )
        uniform = np.outer(self.contrast.densities, -4 * math.pi * r**2 * steps * self._presence(r))
        self._uniform = Distances(r, uniform, np.zeros(len(r), bool))
        self._has_far_pairs = self.reach < self._longest
        self.is_anchored = self._has_far_pairs or bool(self._widths.fitted.any())
        self._known: tuple[Any, Distances, np.ndarray] | None = None

    def _split(self) -> None:
        """Leave a cluster's far pairs to the background, if that is asked for or saves much."""
        config, structure, spacing = self._config, self._engine.structure, self._engine.space.spacing
        least = (0 if config.in_q else self._x[-1]) + (_FULL + _FADING) * spacing
        if config.r_max and config.r_max < least:
            raise InputError(
                f"{self._source}: r_max = {config.r_max:g} leaves out pairs that the curve shows. "
                f"Use {1.01 * least:.3g} or more."
            )
        pays = structure.count > _FEWEST_SPLIT and least < _NEAR_SHARE * structure.diameter
        near = config.r_max or (least if pays and not config.in_q else math.inf)
        if near < structure.diameter and self._config.intramolecular and not config.isotopologues:
            self.reach, self._fades = near, near - _FADING * spacing

    @property
    def remark(self) -> str:
        """What the user should be told of the far pairs."""
        count = self._engine.structure.count
        if not self._has_far_pairs:
            is_slow = self._engine.structure.is_cluster and count > MOST_COUNTED
            return (
                f"all {count**2 / 2:.0e} pairs are counted, which is slow; `r_max` would spare the far ones"
                * is_slow
            )
        how = "all of them" if count <= MOST_COUNTED else "a random share of them"
        return f"pairs beyond {self.reach:.4g} exert no force, and enter as a background counted from {how}"

    def _presence(self, r: np.ndarray) -> np.ndarray:
        return taper(r, self._fades, self.reach) if self._fades < self.reach else np.ones(len(r))

    def resolution(self, blur: float, phase: float = FIT_PHASE, reach: float | None = None) -> Resolution:
        step, reach = (
            phase * min(1 / self._q_top, _WIDEST_CELL * self._engine.space.spacing / FIT_PHASE),
            reach or self.reach,
        )
        return Resolution(reach, np.array([0, reach]), np.full(2, step))

    def _quadrature(self, phase: float, reach: float) -> Quadrature:
        return Quadrature([self.resolution(0, phase, reach)], self._engine.channels)

    def _distances(self, quadrature: Quadrature, weights: np.ndarray) -> Distances:
        r = np.maximum(np.abs(quadrature.nodes), _NEAREST / self._q_top)
        return Distances(r, weights, np.ones(len(r), bool))

    def _shares(self, quadrature: Quadrature) -> np.ndarray:
        """Of each node's weight. Another term may have made the grid longer."""
        return self._presence(quadrature.nodes) * (
            quadrature.grid.coordinate(quadrature.nodes) < quadrature.grid.coordinate(self.reach) + 4
        )

    def _to_rows(self, by_channel: np.ndarray) -> np.ndarray:
        u = np.einsum("cq,cq->q", self._per_pair, by_channel)
        return self._rows.apply(u if self._config.in_q else self._grids.to_r(self._back * u))

    def _from_rows(self, cotangent: np.ndarray) -> np.ndarray:
        u = self._rows.adjoint(cotangent)
        return self._per_pair * (u if self._config.in_q else self._back * self._grids.to_q(u))

    def _linear(
        self, of: Distances, values: np.ndarray
    ) -> tuple[Map, Map, Callable[[np.ndarray], list[np.ndarray]]]:
        """From weights at these distances to u; its adjoint; and from weights to the slopes by the fitted values."""
        widths, in_q = self._widths, self._config.in_q
        variances, slopes = widths.variances(values, of.r, of.correlated)
        smearing, (damping, by_damping) = (
            Smearing(self._grids, of.r, variances),
            widths.damping(values, of.r if in_q else self._x),
        )
        before, after = (damping, 1.0) if in_q else (1.0, damping)

        def apply(weights: np.ndarray, in_between: Any = 1.0) -> np.ndarray:
            return self._to_rows(smearing.apply(weights * before) * in_between) * after

        def by_values(weights: np.ndarray) -> list[np.ndarray]:
            found = [apply(weights * each, -0.5 * self._grids.q**2) for each in slopes[widths.fitted[:-1]]]
            if widths.fitted[-1]:
                found.append(apply(weights * by_damping) if in_q else apply(weights) * by_damping)
            return found

        return (
            apply,
            lambda cotangent: smearing.adjoint(self._from_rows(cotangent * after)) * before,
            by_values,
        )

    def _solved(self, pairs: Distances, values: np.ndarray, misfit: Map) -> np.ndarray:
        fitted = self._widths.fitted
        if not fitted.any():
            return values

        def completed(free: np.ndarray) -> np.ndarray:
            whole = values.copy()
            whole[fitted] = free
            return whole

        def attempt(free: np.ndarray) -> Trial:
            apply, _, by_values = self._linear(pairs, completed(free))
            now = misfit(u := apply(pairs.weights))
            return (
                now,
                lambda: (
                    np.array([misfit(u + _NUDGE * each) - now for each in by_values(pairs.weights)]) / _NUDGE
                ),
            )

        return completed(least_squares(attempt, values[fitted], np.ones(fitted.sum()), _ROUNDS, _SETTLED))

    def _background(self, at: Configuration) -> Distances:
        if not self._has_far_pairs:
            return self._uniform
        whole = self._quadrature(FIT_PHASE, self._longest)
        return self._distances(
            whole, estimated_weights(self._engine, at, whole) * (1 - self._presence(whole.nodes))
        )

    def _counted(self, recount: Recount, phase: float, swelling: float) -> Distances:
        fine = self._quadrature(phase, self.reach)
        weights = recount.weights(fine, self._config.intramolecular, self.contrast.extra_inside)
        return self._distances(fine, swelling * weights * self._presence(fine.nodes))

    def _anchored(self, at: Configuration | None, misfit: Map) -> tuple[Any, Distances, np.ndarray]:
        """The anchor, the background there, and the values that suit it. Without one, those of the start."""
        anchor = None if at is None or not self.is_anchored else at.anchor
        if self._known is None or self._known[0] is not anchor:
            there = self._engine.start() if at is None or anchor is None else at.moved(anchor)
            background, values = self._background(there), self._widths.first
            if self._widths.fitted.any():
                counted = self._counted(
                    Recount(self._engine, there, self.reach), FIT_PHASE, self._engine.swelling(there)
                )
                values = self._solved(counted.joined(background), values, misfit)
            self._known = anchor, background, values
        return self._known

    def soft(self, quadrature: Quadrature, softness: Softness, sharp_misfit: Map) -> Response:
        """Only the final loss solves for the widths. A blurred misfit could not tell them, so it holds them."""
        shares = self._shares(quadrature)
        used = int(np.flatnonzero(shares)[-1]) + 1
        nodes = Distances(*(each[..., :used] for each in self._distances(quadrature, shares[None])))
        held: list[Any] = [None]

        def respond(weights: np.ndarray, at: Configuration | None, misfit: Map) -> Seen:
            _, background, values = known = self._anchored(at, sharp_misfit)
            near = weights[:, :used] * nodes.weights
            values = values if softness.contrast == 1 else self._widths.first  # a rough start's say nothing
            if solves := softness == SHARP and self._widths.fitted.any():
                values = self._solved(nodes._replace(weights=near).joined(background), values, misfit)
            if solves or held[0] is not known:
                held[:] = (
                    known,
                    self._linear(background, values)[0](background.weights),
                    *self._linear(nodes, values)[:2],
                )
            _, level, apply, adjoint = held
            return Seen(
                level + apply(near),
                self._widths.report(values),
                lambda cotangent: np.pad(
                    adjoint(cotangent) * nodes.weights, [(0, 0), (0, len(shares) - used)]
                ),
            )

        return respond

    def exact(self, recount: Recount, swelling: float, misfit: Map) -> tuple[np.ndarray, dict[str, float]]:
        """u, and what was fitted."""
        positions = recount.at.positions
        if self._engine.structure.is_cluster:
            diameter = 2 * float(lengths(positions - positions.mean(axis=0)).max())
            if diameter > self._longest:
                grown = Debye(self._config, self._x, self._engine, self._source, diameter=diameter)
                return grown.exact(recount, swelling, misfit)
        pairs = self._counted(recount, EXACT_PHASE, swelling).joined(self._background(recount.at))
        values = self._solved(pairs, self._widths.first, misfit)
        return self._linear(pairs, values)[0](pairs.weights), self._widths.report(values)
