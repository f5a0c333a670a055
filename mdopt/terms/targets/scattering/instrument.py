"""What an instrument and a change of volume do to the pairs, as maps of the node weights.

`q_broad` adds the variance (Uᵢ + Uⱼ) q_broad² r² to each pair, which is a convolution in ln r. A fitted `q_damp`
multiplies the pairs beyond the uniform ones by exp(−q_damp² r² / 2). Both are solved for as their squares, in
which they are linear near 0.
"""

import math
from collections.abc import Callable

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.bins import Bins
from mdopt.model.configuration import Configuration
from mdopt.model.structure import Structure
from mdopt.model.units import conversion
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Quadrature, Resolution
from mdopt.statistics.radial import Recount
from mdopt.terms.softness import Softness
from mdopt.terms.targets.losses import Map
from mdopt.terms.targets.scattering.debye import Debye
from mdopt.terms.targets.scattering.fourier import POINTS, Interpolation
from mdopt.terms.targets.scattering.models import BinMeans, Model, Waves
from mdopt.terms.targets.scattering.parameters import Response, Seen, Trial, least_squares

KEYS = "q_damp", "q_broad"
_LARGEST = 0.5, 0.5  # over the spacing: far beyond any instrument, whose values are below 0.1 / Å
_UNKNOWN = 0.035  # in spacings: an ordinary crystal's rms shift, until this one's is found
_NEAREST = 0.1  # in spacings: closer pairs are not broadened
_MARGIN = 1.05  # pairs from this far beyond the last row are broadened into it
_FINER = 0.4  # of a fit's cells, for an exact count
_ROUNDS, _SETTLED = 12, 1e-7  # of Gauss–Newton steps, which end when the loss gains less than this share


def stated_mean_squares(structure: Structure) -> np.ndarray:
    """(species,) the isotropic U of the average structure; NaN where it has none. A vacancy's is 0."""
    found = np.full(len(structure.names), np.nan)
    if crystal := structure.crystal:
        cell, angstrom = crystal.cell, conversion("Angstrom", structure.length_unit) or np.nan
        each = np.trace(cell.displacements, axis1=1, axis2=2) / 3 * angstrom**2
        for number, name in enumerate(structure.names):
            own = cell.species == name
            found[number] = np.average(each[own], weights=cell.occupancies[own]) if own.any() else 0.0
    return found


def check_broadening(config: TargetConfig, structure: Structure) -> None:
    """For a structure whose U will not be found."""
    if config.q_broad and config.b_iso is None and np.isnan(stated_mean_squares(structure)).any():
        raise InputError(
            f"{config.file}: `q_broad` widens each peak in proportion to a crystal's U. Start from a CIF that "
            'gives U, or fit a crystal with prior.use = "auto", or give `b_iso`, or leave `q_broad` out.'
        )


class Instrument:
    """On one quadrature. `squares` are q_damp² and q_broad²; a q_damp that is given is left to the model."""

    def __init__(
        self, config: TargetConfig, structure: Structure, quadrature: Quadrature, densities: np.ndarray
    ) -> None:
        self.fitted = np.array([getattr(config, key) == "fit" for key in KEYS])
        self.given = np.array([0.0, 0.0 if config.q_broad == "fit" else config.q_broad or 0.0]) ** 2
        self.largest = (np.array(_LARGEST) / structure.space.spacing) ** 2
        self._stated, self._unknown = (
            stated_mean_squares(structure),
            (_UNKNOWN * structure.space.spacing) ** 2,
        )
        grid, self._r = quadrature.grid, quadrature.nodes
        self._uniform = np.outer(densities, 4 * math.pi * self._r**2 * grid.step(self._r) * (self._r > 0))
        self._broadens = bool(config.q_broad)
        if self._broadens:
            step, low = float(grid.step(grid.cutoff)) / grid.cutoff, _NEAREST * structure.space.spacing
            count = int(math.log(grid.cutoff / low) / step) - POINTS
            self._size = 2 ** math.ceil(math.log2(count + 4 * POINTS))
            distances = low * np.exp((np.arange(count) + 0.5) * step)
            self._to_logs = Interpolation(grid.coordinate(distances) + 3.5, 1.0, len(self._r))
            self._count, self._inside = count, (self._r > low) & (self._r < distances[-1])
            self._to_nodes = Interpolation(np.log(self._r[self._inside] / low), step, self._size)
            waves = 2 * math.pi * np.fft.rfftfreq(self._size, step)
            self._exponent = -0.5 * (waves**2 - 1j * waves)  # the second part keeps each pair's mean r

    def _sums(self, at: Configuration | None) -> np.ndarray:
        """(channels, 1) Uᵢ + Uⱼ."""
        found = self._unknown if at is None or at.mean_squares is None else at.mean_squares
        each = np.where(np.isnan(self._stated), found, self._stated)
        if len(self._uniform) == 1:
            return np.full((1, 1), 2 * each.mean())
        return np.add.outer(each, each)[np.tril_indices(len(each))][:, None]

    def _filtered(self, weights: np.ndarray, factors: np.ndarray) -> np.ndarray:
        spread = np.array([self._to_nodes.adjoint(each[self._inside]) for each in weights])
        logs = np.fft.irfft(np.fft.rfft(spread) * factors, self._size)
        return np.array([self._to_logs.adjoint(each[: self._count]) for each in logs])

    def _envelope(self, squares: np.ndarray) -> np.ndarray:
        return np.exp(-0.5 * squares[0] * self._r**2)

    def apply(self, weights: np.ndarray, squares: np.ndarray, at: Configuration | None) -> np.ndarray:
        if self._broadens:
            weights = weights + self._filtered(
                weights, np.expm1(squares[1] * self._sums(at) * self._exponent)
            )
        return weights + (self._envelope(squares) - 1) * (weights - self._uniform)

    def adjoint(self, cotangent: np.ndarray, squares: np.ndarray, at: Configuration | None) -> np.ndarray:
        cotangent = cotangent * self._envelope(squares)
        if self._broadens:
            factors = np.expm1(squares[1] * self._sums(at) * self._exponent).conj()
            logs = np.fft.rfft([self._to_logs.apply(each) for each in cotangent], self._size)
            for each, smooth in zip(cotangent, np.fft.irfft(logs * factors, self._size), strict=True):
                each[self._inside] += self._to_nodes.apply(smooth)
        return cotangent

    def solve(self, residual: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The squares with the least sum of squared residuals, within their bounds."""
        if not self.fitted.any():
            return self.given
        nudges = 1e-7 * self.largest

        def attempt(squares: np.ndarray) -> Trial:
            now = residual(squares)
            return now, lambda: np.array(
                [
                    (residual(squares + nudges * along) - now) / nudge if fitted else 0 * now
                    for along, nudge, fitted in zip(np.eye(2), nudges, self.fitted, strict=True)
                ]
            )

        squares = least_squares(attempt, self.given, self.largest, _ROUNDS, _SETTLED)
        return np.where(self.fitted, squares, self.given)

    def report(self, squares: np.ndarray) -> dict[str, float]:
        """As `Calibration.report`. A value of 0 is an instrument without the fault, and no bound."""
        found = {key: math.sqrt(each) for key, each, on in zip(KEYS, squares, self.fitted, strict=True) if on}
        beyond = (key for key, each, most in zip(KEYS, squares, self.largest, strict=True) if each >= most)
        return found | {f"{key}_at_bound": found[key] for key in beyond if key in found}


class Instrumented:
    """A model of sharp pairs, seen through the instrument. `Debye` is the other way from pairs to u."""

    is_anchored, remark = False, ""

    def __init__(self, config: TargetConfig, model: Model, structure: Structure) -> None:
        self._config, self._model, self._structure = config, model, structure
        self.contrast, self.reach, self.finest, self.variance = (
            model.contrast,
            model.reach,
            model.finest,
            model.variance,
        )

    def resolution(self, blur: float) -> Resolution:
        needed = self._model.resolution(blur)
        return needed._replace(cutoff=_MARGIN * needed.cutoff) if self._config.q_broad else needed

    def _instrument(self, quadrature: Quadrature) -> Instrument:
        densities = self.contrast.densities * (not self._structure.is_cluster)
        return Instrument(self._config, self._structure, quadrature, densities)

    def soft(self, quadrature: Quadrature, softness: Softness, sharp_misfit: Map) -> Response:
        linear = self._model.linear(quadrature, softness.blur * self._structure.space.spacing)
        instrument = self._instrument(quadrature)

        def respond(weights: np.ndarray, at: Configuration | None, misfit: Map) -> Seen:
            squares = instrument.solve(
                lambda squares: misfit(linear.apply(instrument.apply(weights, squares, at)))
            )
            return Seen(
                linear.apply(instrument.apply(weights, squares, at)),
                instrument.report(squares),
                lambda cotangent: instrument.adjoint(linear.adjoint(cotangent), squares, at),
            )

        return respond

    def exact(self, recount: Recount, swelling: float, misfit: Map) -> tuple[np.ndarray, dict[str, float]]:
        """u of the pairs times `swelling`, and what was fitted."""
        config, model, needed = self._config, self._model, self.resolution(0)
        if swelling == 1 and not (config.q_broad or config.q_damp == "fit"):
            return model.exact(recount), {}
        fine = Quadrature([needed._replace(steps=_FINER * needed.steps)], recount.engine.channels)
        instrument, linear = self._instrument(fine), model.linear(fine, 0)
        weights = recount.weights(fine, config.intramolecular, model.contrast.extra_inside)
        # Bins have hard edges, which matters only for pairs that are not broadened.
        is_binned = not (config.q_broad or config.q_max or config.in_q)
        rest = swelling * (model.exact(recount) - linear.apply(weights)) if is_binned else 0.0

        def u_at(squares: np.ndarray) -> np.ndarray:
            return linear.apply(instrument.apply(swelling * weights, squares, recount.at)) + rest

        squares = instrument.solve(lambda squares: misfit(u_at(squares)))
        return u_at(squares), instrument.report(squares)


def build_response(
    config: TargetConfig, bins: Bins, x: np.ndarray, engine: Engine, source: str, sharp: bool = False
) -> Instrumented | Debye:
    """For a config whose defaults are filled in. `sharp` is as for `Waves`."""
    is_transformed = config.in_q or config.q_max
    if config.b_iso is not None or (engine.structure.is_cluster and is_transformed):
        return Debye(config, x, engine, source, sharp)
    model = (
        Waves(config, x, engine, source, sharp)
        if is_transformed
        else BinMeans(config, bins, x, engine, source)
    )
    return Instrumented(config, model, engine.structure)
