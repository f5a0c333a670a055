"""Molecules keep the bond lengths and angles of their templates, softly."""

import math

import numpy as np

from mdopt.model.molecules import angles_of, atoms_by_template, bonds_of
from mdopt.model.structure import Molecules
from mdopt.statistics.engine import Engine
from mdopt.statistics.links import measured
from mdopt.statistics.neighbours import Surroundings
from mdopt.terms.base import Score
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.restraints.shape import Conformation, thermal_score
from mdopt.terms.softness import Softness
from mdopt_kernels.bonded import Links, Wells
from mdopt_kernels.interface import Array

BOND_SPREAD = 0.05
"""As a share of the bond's length."""
ANGLE_SPREAD = math.radians(7)  # with BOND_SPREAD, about the zero-point motion of a bond to hydrogen
_WALL = 2.5  # in spreads: thermal motion seldom goes further
_STIFFNESS = 30.0  # of the wall: sixty times that of the parabola, which the data cannot overcome
_THERMAL_STIFFNESS = 1.5  # in its place: a stiffer vibration would shorten every thermal step
_BROKEN = 0.3
"""A molecule is whole while no bond is this far, as a share, from its length,"""
_TWISTED = 45.0
"""and no held torsion by this many degrees. A centre that has changed its hand is off by 70."""


class Template(ArrayRestraint):
    """THERMAL / N · Σ [z² / 2 + 30 (|z| − 2.5)₊² + 30 z̄²] over the bonds and angles of every molecule.

    z is the deviation over its spread, and z̄ its mean over the molecules. The parabola is soft enough for the
    data to set the width of a bond's peak, the wall keeps each molecule whole, and the last term keeps
    systematic errors of the data from bending them all.
    """

    def __init__(self, kind: Molecules, atoms: np.ndarray, engine: Engine) -> None:
        """`atoms` has the particles of each molecule with this template."""
        self._count = len(atoms)
        self.name, self.shape = f"molecule {kind.name}", Conformation(kind, atoms, engine)
        bonds = bonds_of(kind, engine.structure)
        motifs = np.array(bonds), np.array(angles_of(bonds), np.int64).reshape(-1, 3)
        self._framework = engine.backend.bonded().framework(
            Links.repeated(motifs, atoms, engine.structure.count)
        )
        self._bonds = self._count * len(bonds)
        sizes, angles = (measured(kind.template[each]) for each in motifs)
        rest = np.append(sizes, angles)
        spread = np.append(BOND_SPREAD * sizes, np.full(len(angles), ANGLE_SPREAD))
        self._wells = {
            thermal: Wells.of(
                rest, spread, firmness=1.0, low=-_WALL, high=_WALL, wall=stiffness, drift=stiffness
            )
            for thermal, stiffness in ((False, _STIFFNESS), (True, _THERMAL_STIFFNESS))
        }

    def score(self, near: Surroundings, softness: Softness) -> Score:
        return thermal_score(
            self._framework(near.at.positions, near.at.types, self._wells[softness.thermal]), near
        )

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        misses = abs(self._framework(near.at.positions, near.at.types, self._wells[False]).deviations)
        strain, miss = BOND_SPREAD * misses[: self._bonds], math.degrees(ANGLE_SPREAD) * misses[self._bonds :]
        is_whole, twisted = strain.reshape(self._count, -1).max(axis=1) < _BROKEN, ""
        if self.shape.torsions:
            twists = self.shape.twists(near.at)
            is_whole &= twists.max(axis=1) < _TWISTED
            twisted = f", rings, double bonds and centres by {_rms(twists):.1f}° (at most {float(twists.max()):.1f}°)"
        whole = int(is_whole.sum())
        text = (
            f"{whole:,} of {self._count:,} are whole; bonds are off by {_rms(strain):.1%} "
            f"(at most {float(strain.max()):.1%})"
        )
        if len(miss):
            text += f", angles by {_rms(miss):.1f}° (at most {float(miss.max()):.1f}°)"
        return [Verdict(self.name, whole == self._count, False, text + twisted)]


def _rms(values: Array) -> float:
    return math.sqrt(float((values * values).mean()))


def build_templates(engine: Engine) -> list[Template]:
    """One for each template with a bond."""
    return [
        Template(kind, atoms, engine)
        for kind, atoms in atoms_by_template(engine.structure)
        if atoms.shape[1] > 1
    ]
