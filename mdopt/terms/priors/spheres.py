"""Atoms of an alloy, or any other dense particles of known sizes."""

import numpy as np

from mdopt.model.structure import Structure
from mdopt.terms.priors.base import PairPrior, Tuning, listed

_DEPTH = 3.0  # in kT: that of a metal near its melting point
_STIFFNESS = 4.5  # Morse's α times the contact distance, which varies little among metals
_SHUNNING = 1.4  # times their contact: metalloids in a metal keep a metal atom between them
_ALLOYING = (
    0.975  # times their contact: unlike atoms in an alloy sit a few per cent closer than their radii say
)
# In kT and spacings: strong enough that a density which is 3% too low opens no cavity.
_PRESSURE, _PRESSURE_WIDTH = 40.0, 0.75


class Spheres(PairPrior):
    """depth · (w² − 2w), with w = exp(4.5 (1 − r / (Rᵢ + Rⱼ))), and a broad repulsion between their volumes.

    The repulsion stands for the electron gas. It acts on long waves alone, and keeps the attraction from
    opening cavities. Species that are `apart` only repel each other, and from further away.
    """

    def __init__(
        self, structure: Structure, radii: dict[str, float], apart: set[str], is_alloy: bool
    ) -> None:
        super().__init__(structure)
        sizes, shuns = np.array(list(radii.values())), np.array([name in apart for name in radii])
        first, second = sizes[self.high, None], sizes[self.low, None]
        self._attracts = ~(shuns[self.high] & shuns[self.low])[:, None]
        factors = np.where(self._attracts, np.where(is_alloy & (first != second), _ALLOYING, 1), _SHUNNING)
        self._contacts, volumes = factors * (first + second), sizes**structure.dimensions
        volumes = volumes / volumes[structure.types].mean()
        pressure = 0.0 if structure.is_cluster else _PRESSURE  # which has no box to hold it
        self._pressure = pressure * (volumes[self.high] * volumes[self.low])[:, None]
        self.description = f"spheres with the radii {listed(radii)}"
        self.description += f", and {', '.join(sorted(apart))} kept apart" * bool(apart)

    def energy(self, r: np.ndarray, tuning: Tuning) -> np.ndarray:
        w = np.exp(_STIFFNESS * (1 - r / (tuning.size * self._contacts)))
        morse = np.where(self._attracts | (w > 1), w * (w - 2), -1)
        broad = np.exp(-0.5 * (r / (_PRESSURE_WIDTH * self.spacing)) ** 2)
        return _DEPTH * tuning.strength * morse + self._pressure * broad
