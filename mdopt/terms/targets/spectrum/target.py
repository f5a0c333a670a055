"""The target: S on each wave vector, averaged over each row, and scaled to the kind."""

from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.statistics.engine import Engine
from mdopt.statistics.power import EachVector, Pooling, ShellMeans, StructureFactor
from mdopt.statistics.waves import Densities, ExactDensities, working_bytes
from mdopt.terms.base import Score, Scorer
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import Softness
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.losses import Loss, residual_loss
from mdopt.terms.targets.spectrum.forms import legendre_weights, scaling_of
from mdopt.terms.targets.spectrum.reference import WaveRows
from mdopt.terms.targets.spectrum.steering import amplitude_loss
from mdopt_kernels.interface import Array

_ROUNDED = 1e-5  # an S below 0 by less than this was only printed so


class Spectrum(Target):
    statistic = Densities

    def __init__(self, config: TargetConfig, name: str, rows: WaveRows, engine: Engine) -> None:
        super().__init__(config, name, engine)
        self._rows, self._backend, self._loss = rows, engine.backend, config.loss or "squares"
        self._table, self._poles = rows.table, tuple(config.poles or ())
        self._factor = factor = StructureFactor(engine, config.pair, f"target {name}")
        self._scaling = scaling_of(config.kind, factor)
        self._baseline = self._scaling.unit * (factor.uncorrelated - self._scaling.offset)
        self._wanted = self._scaling.structure_factor(rows.table.y)
        """(poles, rows), like every S of rows here. All poles have the offset of the monopole."""
        self._counts = rows.shells.counts if rows.shells else np.ones(len(rows.orders))
        self._has_monopole = not any(self._poles[:1])
        self._variances = 2.0 * np.array(self._poles or [0])[:, None] + 1
        self._pooling: Pooling = EachVector(engine.backend)
        self._leak = np.zeros(self._wanted.shape)
        if shells := rows.shells:
            weights = legendre_weights(config, engine.structure.box, shells)
            weights = np.ones((1, len(shells.k))) if weights is None else weights
            self._pooling = ShellMeans(engine.backend, shells, weights)
            # Over a shell's few vectors, Lₗ does not average to 0, and would let some of the shot noise through.
            self._leak = self._scaling.offset * (1 - np.array([*map(shells.mean, weights)]))
        self._level = self._wanted[0] if self._has_monopole else np.ones(len(self._counts))
        self._check_sign(str(config.file))

        spread = np.abs(self._level) if factor.is_square else np.sqrt((1 + self._level**2) / 2)
        self._noise = spread * np.sqrt(self._variances / self._counts)
        self.counting_noise = self._comparison(self._wanted + self._noise).rw
        self.working_bytes = working_bytes(rows.orders, engine.structure.count)
        poles = f"poles {', '.join(map(str, self._poles))} along {config.line_of_sight or 'z'}, "
        self.description = (
            f"{self.kind}{' of ' + '–'.join(config.pair) if config.pair else ''}, {poles * bool(self._poles)}"
            f"loss {self._loss}, {rows.table.description}"
        )
        self._freedom = engine.structure.dimensions * max(engine.structure.count - 1, 1)

    def _check_sign(self, source: str) -> None:
        if self._factor.is_square and self._level[row := self._level.argmin()] < -_ROUNDED:
            remedy = "use fewer particles in this box" if self.kind == "P(k)" else "add 1 if it is S − 1"
            raise InputError(
                f"{source}: {self.kind} is {self._table.y[0, row]:.4g} at k = {self._table.x[row]:.4g}, and these "
                f"particles cannot go below {self._scaling.curve(np.zeros(1))[0]:.4g}. Leave that out of `range`, "
                f"or {remedy}."
            )

    def need(self, softness: Softness) -> np.ndarray:
        return self._rows.orders

    def enough(self, softness: Softness) -> float:
        return 0.0

    def _final_loss(self) -> Loss:
        """A function of each row's S."""
        rows, scaling = self._table, self._scaling
        misfit = residual_loss(
            self._loss, rows.y, np.full(rows.y.shape, self._baseline), rows.error, rows.whitening
        )

        def loss(s: np.ndarray) -> tuple[float, np.ndarray]:
            value, slope = misfit(scaling.curve(s))
            return value, slope * scaling.unit

        return loss

    def _steering(self) -> tuple[Loss, Pooling]:
        """A function of each row's S. If the vectors do not count alike in that, their pooling gives it last."""
        shells, pooling = self._rows.shells, self._pooling
        weights = self._counts * (shells.mean(shells.k**-2) if shells else self._table.x**-2)
        if not (self._factor.is_square and self._has_monopole):  # S has either sign, and no root
            flat = np.full(self._wanted.shape, self._scaling.offset)
            return residual_loss("squares", self._wanted, flat, (weights / self._variances) ** -0.5), pooling
        if shells and not self._poles and (silent := self._level <= 0).any():  # which asks each vector for 0
            by_k = shells.k**-2 * (self._counts / weights)[shells.rows]
            shares = np.where(silent[shells.rows], by_k, 1)
            pooling = ShellMeans(self._backend, shells, np.stack([np.ones(len(shares)), shares]))
        return amplitude_loss(self._wanted, weights / self._variances), pooling

    def bind(self, statistic: Densities, softness: Softness) -> Scorer:
        select, poles = statistic.selection(self._rows.orders), len(self._wanted)
        loss, pooling = self._steering() if softness.blur else (self._final_loss(), self._pooling)

        def score(value: Array) -> Score:
            densities, widen = select(value)
            means, to_densities = self._factor(densities, pooling)
            misfit, slope = loss(means[-poles:] + self._leak)
            slope = np.concatenate([np.zeros_like(means[:-poles]), slope])
            comparison = self._comparison(means[:poles] + self._leak)
            return Score(misfit, lambda factor: widen(to_densities(factor * slope)), comparison)

        return score

    def compare(self, exact: ExactDensities) -> Comparison:
        rows = self._rows
        found = self._comparison(self._factor(exact.on(rows.orders), self._pooling).value + self._leak)
        return found if rows.shells else replace(found, orders=rows.orders.T)

    def _comparison(self, s: np.ndarray) -> Comparison:
        found = self._table.beside(self._scaling.curve(s), self._baseline)
        if self._poles:
            found = replace(found, noise=self._noise * self._scaling.unit)
        return found.of_poles(self._poles or None)

    def describe(self) -> list[str]:
        vectors = len(self._rows.orders)
        return [
            f"target {self.name}: {self.description}",
            f"  weight {self.weight:g}; {vectors:,} wave vectors and their opposites, "
            f"χ = {vectors / self._freedom:.3g} for each degree of freedom",
        ]
