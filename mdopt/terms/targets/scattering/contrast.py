"""How much each pair of species counts for neutrons or X-rays."""

from typing import Any

import numpy as np

from mdopt.config.targets import Isotope, Isotopologue, TargetConfig
from mdopt.errors import InputError
from mdopt.model.elements import by_species
from mdopt.model.structure import Structure
from mdopt.model.supercell import VACANCY
from mdopt.model.units import conversion
from mdopt.statistics.engine import Engine
from mdopt.terms.targets.scattering.forms import form_of
from mdopt.terms.targets.scattering.scatterers import form_factor, neutron_length

_BARN = 100.0
"""In fm²."""
_LAST_TABULATED_Q = 75.0
"""In 1/Å: where the form factors end."""
_VISIBLE = 0.15
"""The least area of a peak in J(r) that cannot be mistaken for a ripple."""
_WEAK, _NULL = 0.05, 1e-6  # ⟨b⟩² over ⟨b²⟩: few would divide data by the first, and none by the second


class Contrast:
    """u = Σ over channels of weight(Q) · (g − 1). Without radiation all particles count alike."""

    extra_inside: np.ndarray | None = None
    """For isotopologues, (channels, channels): applied to the pairs inside molecules, it gives pairs to add."""

    def __init__(self, config: TargetConfig, engine: Engine, cutoff: float, source: str) -> None:
        structure = engine.structure
        self.radiation = None if config.radiation == "none" else config.radiation
        self.densities = engine.pair_densities(cutoff)
        """(channels,) pairs per volume of shell if g were 1."""
        self.doubts: list[str] = []
        """Warnings, for the caller to give once however many frames there are."""
        self._names, self._mean_square = structure.names, config.normalisation == "<f^2>"
        self._in_barn = self.radiation == "neutron" and (
            config.kind == "bragg" or form_of(config.kind, config.convention).absolute
        )
        self._angstroms = conversion(structure.length_unit, "Angstrom") or 0.0
        self._check_keys(config, engine, source)
        amounts = np.bincount(
            structure.types if len(self.densities) > 1 else 0 * structure.types, structure.weights
        )
        if VACANCY in structure.names:
            amounts[structure.names.index(VACANCY)] = 0
        self._fractions = amounts / (amounts.sum() or 1.0)
        if self.radiation is None:
            total = engine.pair_density(config.pair, cutoff, source)
            self._shares = engine.channels_of(config.pair, source) * self.densities / total
            return
        engine.pair_density(None, cutoff, source)
        kinds = config.isotopologues or [Isotopologue(share=1)]
        each_kind = [self._scatterers_with(kind.isotopes, config, structure, source) for kind in kinds]
        self._scatterers, self.doubts = each_kind[0], list(dict.fromkeys(self.doubts))
        if len(kinds) > 1:
            lengths, shares = np.array(each_kind), [kind.share for kind in kinds]
            self._scatterers = np.average(lengths, 0, shares).tolist()
        self._check_divisor(source)
        if len(kinds) > 1 and config.intramolecular:
            self._correlate(np.atleast_2d(np.cov(lengths.T, ddof=0, aweights=shares)))

    def _scatterers_with(
        self, isotopes: dict[str, Isotope], config: TargetConfig, structure: Structure, source: str
    ) -> list[Any]:
        """Each species' neutron length or form factor, in a molecule with these `isotopes`."""
        named = (config.isotopes or {}) | isotopes
        lengths = by_species(config.scattering_lengths, structure, source)
        labels = by_species(named, structure, source)
        return [
            lengths[name] if name in lengths and name not in named
            else 0.0 if name == VACANCY
            else neutron_length(name, labels.get(name), source, self.doubts) if self.radiation == "neutron"
            else form_factor(name, source)
            for name in structure.names
        ]  # fmt: skip

    def _correlate(self, covariance: np.ndarray) -> None:
        """Inside a molecule, a pair weighs ⟨bᵢbⱼ⟩ and not ⟨bᵢ⟩⟨bⱼ⟩."""
        extra = self._weighted(covariance[np.tril_indices(len(covariance))][:, None], np.zeros(1))[:, 0]
        per_pair = self.per_pair(np.zeros(1))[:, 0]
        # Any channel would do, as neutron weights do not depend on Q.
        carrier = int(np.abs(per_pair).argmax())
        self.extra_inside = np.zeros((len(per_pair), len(per_pair)))
        self.extra_inside[carrier] = (
            extra / np.where(self.densities != 0, self.densities, 1.0) / per_pair[carrier]
        )

    def _check_keys(self, config: TargetConfig, engine: Engine, source: str) -> None:
        for key, applies, owner in (
            ("isotopes", self.radiation == "neutron", 'radiation = "neutron"'),
            ("isotopologues", self.radiation == "neutron", 'radiation = "neutron"'),
            ("scattering_lengths", self.radiation, "a `radiation`"),
            ("normalisation", self.radiation, "a `radiation`"),
            ("normalisation", not self._in_barn, "a kind that is not in barn"),
        ):
            if getattr(config, key) and not applies:
                raise InputError(f"{source}: `{key}` needs {owner}. Set that, or leave `{key}` out.")
        if config.isotopologues and not engine.structure.molecules:
            raise InputError(
                f"{source}: `isotopologues` needs to know the molecules. Give structure.molecules."
            )
        if self.radiation == "xray" and not self._angstroms:
            raise InputError(
                f"{source}: X-ray form factors need a physical unit of length, and the structure's is "
                f"{engine.structure.length_unit!r}. Set structure.length_unit."
            )

    def amplitudes(self, q: np.ndarray) -> np.ndarray:
        """(species, len(q)) in fm or electrons."""
        q = np.minimum(q / (self._angstroms or 1.0), _LAST_TABULATED_Q)
        return np.array([each(q) if callable(each) else each + 0 * q for each in self._scatterers])

    def _moments(self, amplitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """⟨f⟩² and ⟨f²⟩."""
        weighted = self._fractions[:, None] * amplitudes
        return weighted.sum(axis=0) ** 2, (weighted * amplitudes).sum(axis=0)

    def weights(self, q: np.ndarray) -> np.ndarray:
        """(channels, len(q)): (2 − δᵢⱼ) cᵢcⱼ fᵢfⱼ over the normaliser; 0 for a channel without pairs."""
        if self.radiation is None:
            return self._shares[:, None] + 0 * q
        amplitudes = self.amplitudes(q)
        high, low = np.tril_indices(len(amplitudes))
        return self._weighted(amplitudes[high] * amplitudes[low], q)

    def _weighted(self, products: np.ndarray, q: np.ndarray) -> np.ndarray:
        high, low = np.tril_indices(len(self._fractions))
        shares = (2 - (high == low)) * (self.densities != 0) * self._fractions[high] * self._fractions[low]
        return (
            shares[:, None]
            * products
            / (_BARN if self._in_barn else self._moments(self.amplitudes(q))[self._mean_square])
        )

    def per_pair(self, q: np.ndarray) -> np.ndarray:
        """(channels, len(q)): what one pair per volume of shell adds to u."""
        return self.weights(q) / np.where(self.densities != 0, self.densities, 1.0)[:, None]

    @property
    def total(self) -> float:
        """The sum of the weights at Q = 0: u is minus this where there are no pairs."""
        return float(self.weights(np.zeros(1)).sum())

    @property
    def baseline(self) -> float:
        """What T(r) rises with: ⟨b⟩² in barn, and 1 for a normalised curve."""
        return self.total if self._in_barn else 1.0

    @property
    def barn(self) -> float | None:
        """⟨b⟩² for neutrons."""
        if self.radiation != "neutron":
            return None
        return float(self._moments(self.amplitudes(np.zeros(1)))[0][0]) / _BARN

    def visible(self, q: float) -> np.ndarray:
        """(channels,) whether a bond on every atom of the rarer species would stand out in the curve."""
        weights, (high, low) = self.weights(np.array([q]))[:, 0], np.tril_indices(len(self._fractions))
        if self.radiation is None:
            return weights > 0
        return np.abs(weights) > _VISIBLE * np.abs(weights).sum() * np.maximum(
            self._fractions[high], self._fractions[low]
        )

    def _check_divisor(self, source: str) -> None:
        mean, square = (float(each[0]) for each in self._moments(self.amplitudes(np.zeros(1))))
        if square == 0:
            raise InputError(f"{source}: no species scatters. Check `scattering_lengths`.")
        if not (self._in_barn or self._mean_square) and mean < _WEAK * square:
            message = (
                f"{source}: this kind is divided by ⟨b⟩², which is only {mean / square:.2g} of ⟨b²⟩ here. "
                'If the data were not, use F(Q) or G(r) with convention = "keen", '
                'or normalisation = "<f^2>".'
            )
            if mean < _NULL * square:
                raise InputError(message)
            self.doubts.append(message)

    def describe(self) -> str:
        if self.radiation is None:
            return "no radiation"
        lengths = ", ".join(
            f"{name} {value:.5g}"
            for name, value in zip(self._names, self.amplitudes(np.zeros(1))[:, 0], strict=True)
        )
        neutron = self.radiation == "neutron"
        divisor = ("⟨f²⟩" if self._mean_square else "⟨f⟩²").replace("f", "b" if neutron else "f")
        scatterers = f"neutrons (b in fm: {lengths})" if neutron else f"X-rays (f(0): {lengths})"
        return scatterers + (", in barn" if self._in_barn else f", over {divisor}")
