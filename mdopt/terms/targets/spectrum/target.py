"""The target: S on each wave vector, averaged over each row, and scaled to the kind."""

import operator
from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.statistics.engine import Engine
from mdopt.statistics.power import StructureFactor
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
        self._row_of = engine.backend.to_device(rows.shells.rows) if rows.shells else None
        self._has_monopole = not any(self._poles[:1])
        self._variances = 2.0 * np.array(self._poles or [0])[:, None] + 1
        self._legendre, self._leak = [], np.zeros(self._wanted.shape)
        if (
            rows.shells
            and (weights := legendre_weights(config, engine.structure.box, rows.shells)) is not None
        ):
            self._legendre = [*map(engine.backend.to_device, weights)]
            # Over a shell's few vectors, Lₗ does not average to 0, and would let some of the shot noise through.
            self._leak = self._scaling.offset * (1 - np.array([*map(rows.shells.mean, weights)]))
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

    def _means(self, *values: Array) -> np.ndarray:
        """(values, poles, rows) from (M,) values on the wave vectors. One transfer brings them all to the host."""
        backend = self._backend
        if self._row_of is None:
            return np.array([backend.to_host(each)[None] for each in values])
        poles = [each * weights for each in values for weights in self._legendre] or values
        sums = [backend.scatter_add(self._row_of, each, len(self._counts)) for each in poles]
        found = backend.to_host(sums[0] if len(sums) == 1 else backend.xp.stack(sums))
        return found.reshape(len(values), *self._leak.shape) / self._counts + self._leak

    def _spread(self, slope: np.ndarray) -> Array:
        """The adjoint of `_means`."""
        if self._row_of is None:
            return self._backend.to_device(slope[0])
        poles = [self._backend.to_device(row)[self._row_of] for row in slope / self._counts]
        return sum(map(operator.mul, poles, self._legendre)) if self._legendre else poles[0]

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

    def _steering(self) -> tuple[Loss, Array | None]:
        """A function of each row's S, and how much each vector counts in that if not all alike."""
        shells, shares = self._rows.shells, None
        weights = self._counts * (shells.mean(shells.k**-2) if shells else self._table.x**-2)
        if not (self._factor.is_square and self._has_monopole):  # S has either sign, and no root
            flat = np.full(self._wanted.shape, self._scaling.offset)
            return residual_loss("squares", self._wanted, flat, (weights / self._variances) ** -0.5), None
        if shells and not self._poles and (silent := self._level <= 0).any():  # which asks each vector for 0
            by_k = shells.k**-2 * (self._counts / weights)[shells.rows]
            shares = self._backend.to_device(np.where(silent[shells.rows], by_k, 1))
        return amplitude_loss(self._wanted, weights / self._variances), shares

    def bind(self, statistic: Densities, softness: Softness) -> Scorer:
        select = statistic.selection(self._rows.orders)
        loss, shares = self._steering() if softness.blur else (self._final_loss(), None)

        def score(value: Array) -> Score:
            densities, widen = select(value)
            s, to_densities = self._factor(densities)
            means = self._means(s) if shares is None else self._means(s, s * shares)
            misfit, slope = loss(means[-1])

            def pullback(factor: float) -> Array:
                on_vectors = self._spread(factor * slope)
                return widen(to_densities(on_vectors if shares is None else on_vectors * shares))

            return Score(misfit, pullback, self._comparison(means[0]))

        return score

    def compare(self, exact: ExactDensities) -> Comparison:
        rows = self._rows
        (means,) = self._means(self._factor(exact.on(rows.orders)).value)
        found = self._comparison(means)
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
