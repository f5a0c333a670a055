"""The thermal width of a pair as PDFgui and DiffPy have it: σ² = (Uᵢ + Uⱼ)(1 − δ₂/r² + q_broad² r²), B = 8π²U."""

import math

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.elements import by_species
from mdopt.model.supercell import VACANCY
from mdopt.statistics.engine import Engine

_B_PER_U = 8 * math.pi**2
_SHIFTS = 0.035, 0.25  # in spacings: the rms shift that a search begins with, and one that melts any solid
_MOST_DELTA2 = 0.95  # of a bond's square: at 1 its two atoms would move as one
_BONDS = 0.6, 1.2  # in spacings: the shortest and the longest that the usual nearest neighbour can be
_MOST_INSTRUMENT = 0.5  # over the spacing: far beyond any instrument's q_broad or q_damp
_WIDEST = 2.0  # in spacings: a pair that is smeared so far shows nothing more


class Widths:
    """A set of `values` holds each species' U, then δ₂, q_broad² and q_damp², each over its largest."""

    def __init__(self, config: TargetConfig, engine: Engine, source: str) -> None:
        structure, spacing = engine.structure, engine.space.spacing
        names = structure.names[: engine.species_count]
        stated = config.b_iso
        given = (
            by_species(stated, structure, source)
            if isinstance(stated, dict)
            else dict.fromkeys(names, stated or 0.0)
        )
        given[VACANCY] = 0.0
        if missing := [name for name in names if name not in given]:
            raise InputError(
                f'{source}: `b_iso` has no value for {", ".join(missing):.200}. Give each a number or "fit".'
            )
        keys = [*(given[name] for name in names), config.delta2, config.q_broad, config.q_damp]
        self.fitted = np.array([each == "fit" for each in keys])
        self._labels = [
            *(f"b_iso {name}" if len(names) > 1 else "b_iso" for name in names),
            "delta2",
            "q_broad",
            "q_damp",
        ]
        bond = spacing
        if config.delta2 == "fit":
            nearest = engine.neighbours(engine.start(), _BONDS[1] * spacing, "double").nearest()
            bond = max(float(np.median(engine.backend.to_host(nearest))), _BONDS[0] * spacing)
        largest = (_SHIFTS[1] * spacing) ** 2, _MOST_DELTA2 * bond**2, (_MOST_INSTRUMENT / spacing) ** 2
        self._units = np.repeat(largest, [len(names), 1, 2])
        numbers = np.array([0.0 if each == "fit" else each or 0.0 for each in keys])
        numbers[:-3] = np.where(self.fitted[:-3], (_SHIFTS[0] * spacing) ** 2, numbers[:-3] / _B_PER_U)
        numbers[-2:] **= 2
        self.first = numbers / self._units
        """Those that are given, and guesses of the others."""
        if self.first[:-3].max() > _WIDEST**2 / _SHIFTS[1] ** 2:
            raise InputError(
                f"{source}: `b_iso` moves particles by {numbers[:-3].max() ** 0.5:.3g}, and they are only "
                f"{spacing:.3g} apart. Give B = 8π²U, in {structure.length_unit}²."
            )
        self._widest, ends = (_WIDEST * spacing) ** 2, np.tril_indices(len(names))
        self._members = np.sum([np.arange(len(names))[:, None] == each for each in ends], axis=0)
        """(species, channels) how many of a pair's two particles are of a species."""

    def damping(self, values: np.ndarray, r: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """exp(−q_damp² r² / 2), and the slope of its logarithm by the last value."""
        slope = -0.5 * self._units[-1] * r**2
        return np.exp(values[-1] * slope), slope

    def variances(
        self, values: np.ndarray, r: np.ndarray, correlated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """(channels, len(r)) σ², and its slopes by all values but the last. δ₂ acts where `correlated` is true."""
        *shifts, delta2, broadening, _ = values * self._units
        sums = np.einsum("s,sc->c", shifts, self._members)[:, None]
        ratio = 1 - delta2 * correlated / r**2 + broadening * r**2
        slopes = np.array([*(self._members[:, :, None] * ratio), -sums * correlated / r**2, sums * r**2])
        is_free = (ratio > 0) & (sums * ratio < self._widest)
        return np.clip(sums * ratio, 0, self._widest), slopes * is_free * self._units[:-1, None, None]

    def report(self, values: np.ndarray) -> dict[str, float]:
        """As `Calibration.report`. A value of 0 is an effect that is absent, and no bound."""
        numbers = values * self._units
        numbers = np.concatenate([_B_PER_U * numbers[:-3], numbers[-3:-2], np.sqrt(numbers[-2:])]).tolist()
        rows = np.flatnonzero(self.fitted)
        found = {self._labels[k]: numbers[k] for k in rows}
        matters = values[:-3].max() > (_SHIFTS[0] / 2 / _SHIFTS[1]) ** 2  # without widths, δ₂ is anything
        bound = [k for k in rows if values[k] >= 1 and (matters or self._labels[k] != "delta2")]
        return found | {f"{self._labels[k]}_at_bound": numbers[k] for k in bound}
