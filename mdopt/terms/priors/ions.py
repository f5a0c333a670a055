"""Ions of a salt or an oxide."""

import math

import numpy as np

from mdopt.model.structure import Structure
from mdopt.terms.priors.base import PairPrior, Tuning, listed

COULOMB = 14.399645
"""e² / 4πε₀ in eV Å."""
_COUPLING = 40.0
"""In kT: the attraction of two touching ions in a molten salt, somewhat above its melting point."""
_EXPONENT = 8  # of the repulsion: Born's, for ions like argon
_REPULSION = 1.5  # in kT at contact, for each _COUPLING: rock salt is then in balance
_SCREENING = 2.0  # the damping parameter times the cutoff: longer waves of charge are left to the data


def damped_coulomb(r: np.ndarray, cutoff: float) -> np.ndarray:
    """1 / r, damped, and shifted so that its force ends at the cutoff (Fennell and Gezelter, 2006)."""
    from scipy.special import erfc

    slope = (
        math.erfc(_SCREENING) + 2 * _SCREENING * math.exp(-(_SCREENING**2)) / math.sqrt(math.pi)
    ) / cutoff**2
    return erfc(_SCREENING * r / cutoff) / r + slope * r


class Ions(PairPrior):
    """λ qᵢqⱼ / r + εᵢⱼ ((Rᵢ + Rⱼ) / r)⁸, where λ = e² / 4πε₀kT is the Bjerrum length.

    Without a temperature there is no `bjerrum`, and the strongest bond gets the coupling of a melt to start with.
    """

    limits = (1.0, 0.8), (2.5, 1.2)
    """Never weaker than in a melt: a total curve hardly minds if cations then meet."""

    def __init__(
        self, structure: Structure, charges: dict[str, float], radii: dict[str, float], bjerrum: float | None
    ) -> None:
        super().__init__(structure)
        q, sizes = np.array(list(charges.values())), np.array(list(radii.values()))
        # Shannon's radius of H⁺ is below 0.
        self._contacts = np.maximum(sizes[self.high] + sizes[self.low], sizes.max() / 2)[:, None]
        products = (q[self.high] * q[self.low])[:, None]
        bonds = -products / self._contacts
        self._charges = products * (bjerrum or _COUPLING / (bonds.max() if bonds.max() > 0 else -bonds.min()))
        self._repulsion = _REPULSION * np.maximum(-self._charges / (_COUPLING * self._contacts), 1.0)
        self.learns = bjerrum is None, True
        self.description = f"ions with the charges {listed(charges, '+.3g')} and the radii {listed(radii)}"

    def energy(self, r: np.ndarray, tuning: Tuning) -> np.ndarray:
        repulsion = self._repulsion * (tuning.size * self._contacts / r) ** _EXPONENT
        return tuning.strength * (self._charges * damped_coulomb(r, self.reach) + repulsion)
