"""Rings, double bonds and chiral centres keep their shape, while single bonds turn."""

import math

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.elements import van_der_waals_radii
from mdopt.model.flexibility import flexibility
from mdopt.model.molecules import separations, species_of
from mdopt.model.structure import Molecules
from mdopt.statistics.engine import Engine
from mdopt.statistics.links import measured
from mdopt.statistics.neighbours import Surroundings
from mdopt.terms.base import Score
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.bonded import Links, Strain, Wells
from mdopt_kernels.interface import Array

_HELD = math.radians(10) ** -2  # in kT: with four torsions a bond, benzene twists by 5°, as it does when warm
_STAGGERING = 0.25  # in kT: the nine torsions of ethane then make its barrier of 4.5
_CONTACT, _SHUNNING = (
    0.85,
    300.0,
)  # of two van der Waals radii, and in kT: a chain may touch itself, and no more


class Conformation(ArrayRestraint):
    """THERMAL / N · [Σ k (1 − cos(nφ − φ₀)) over torsions + 300 Σ (1 − r / d)₊² over remote atoms].

    A held torsion has n = 1 and its template's φ₀, and a staggered one n = 3. It steers and is no part of the loss.
    """

    def __init__(self, kind: Molecules, atoms: np.ndarray, engine: Engine) -> None:
        """`atoms` has the particles of each molecule with this template."""
        structure, self._engine, self.name = engine.structure, engine, f"shape of {kind.name}"
        self._count, (held, _, staggered, remote) = len(atoms), flexibility(kind, structure)
        paths = np.array(held + staggered, np.int64).reshape(-1, 4)
        phases, orders, depths = (
            np.where(np.arange(len(paths)) < len(held), *each)
            for each in ((measured(kind.template[paths]), math.pi), (1.0, 3.0), (_HELD, _STAGGERING))
        )
        radii = np.nan_to_num(van_der_waals_radii(species_of(kind, structure), structure.length_unit))
        limits = np.minimum(_CONTACT * radii[remote].sum(axis=1), separations(kind.template)[tuple(remote.T)])
        remote, limits = remote[limits > 0], limits[limits > 0]
        self._wells = Wells.joined(
            [
                Wells.of(phases / orders, 1 / orders, firmness=depths),
                Wells.of(limits, limits, low=0.0, wall=_SHUNNING),
            ]
        )
        self._framework = engine.backend.bonded().framework(
            Links.repeated([paths, remote], atoms, structure.count)
        )
        self._paths, self.torsions = len(paths), len(held)
        """`torsions` is the number that each molecule holds."""
        self.is_idle = not len(self._wells.table)

    def score(self, near: Surroundings, softness: Softness) -> Score:
        return thermal_score(self._framework(near.at.positions, near.at.types, self._wells), near)

    def twists(self, at: Configuration) -> Array:
        """(molecules, `torsions`): how far each is from the template's, in degrees."""
        xp, misses = self._engine.backend.xp, self._framework(at.positions, at.types, self._wells).deviations
        held = misses[: self._count * self._paths].reshape(self._count, -1)[:, : self.torsions]
        return xp.arccos(xp.cos(held)) * (180 / math.pi)


def thermal_score(strain: Strain, near: Surroundings) -> Score:
    """Of links whose energy is in kT."""
    scale = THERMAL / len(near.at.positions)
    return Score(0.0, lambda factor: strain.gradient(factor * scale), later=lambda: scale * strain.energy())
