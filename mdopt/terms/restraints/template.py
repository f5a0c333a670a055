"""Molecules keep the bond lengths and angles of their templates, softly."""

import math

import numpy as np

from mdopt.model.molecules import angles_of, atoms_by_template, bonds_of
from mdopt.model.structure import Molecules
from mdopt.statistics.engine import Engine, lengths
from mdopt.statistics.neighbours import Surroundings, directions
from mdopt.terms.base import Score
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.restraints.bending import bend
from mdopt.terms.restraints.shape import Conformation
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.host import HostArrays
from mdopt_kernels.interface import Array, Listing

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
        self._engine, to_device = engine, engine.backend.to_device
        self.name, self.shape = f"molecule {kind.name}", Conformation(kind, atoms, engine)
        self._count, bonds = len(atoms), bonds_of(kind, engine.structure)
        # Each bond is listed in both directions, so that an angle is a pair of rows that leave its centre.
        arms = [*bonds, *((b, a) for a, b in bonds)]
        first, second = np.array(arms).T
        row = {arm: number for number, arm in enumerate(arms)}
        corners = [(row[centre, a], row[centre, b]) for a, centre, b in angles_of(bonds)]
        left, right = np.array(corners, np.int64).reshape(-1, 2).T
        vectors = kind.template[second] - kind.template[first]
        self._lengths = to_device(np.tile(lengths(vectors), self._count))
        self._angles = to_device(np.tile(bend(HostArrays(), vectors, left, right)[0], self._count))  # type: ignore[arg-type]
        self._first, self._second = (to_device(atoms[:, ends].ravel()) for ends in (first, second))
        offsets = len(arms) * np.arange(self._count)[:, None]
        self._left, self._right = (to_device((offsets + rows).ravel()) for rows in (left, right))

    def _arms(self, positions: Array) -> tuple[Listing, Array]:
        vectors = positions[self._second] - positions[self._first]
        return Listing(self._first, self._second, vectors), lengths(vectors)

    def _cost(self, z: Array, softness: Softness) -> tuple[float, Array]:
        backend, stiffness = self._engine.backend, _THERMAL_STIFFNESS if softness.thermal else _STIFFNESS
        beyond = z - backend.xp.clip(z, -_WALL, _WALL)
        kinds = len(z) // self._count
        kind = backend.xp.arange(len(z)) % max(kinds, 1)
        mean = backend.scatter_add(kind, z, kinds)[kind] / self._count
        cost = 0.5 * backend.dot(z, z) + stiffness * (backend.dot(beyond, beyond) + backend.dot(mean, mean))
        return cost, z + 2 * stiffness * (beyond + mean)

    def score(self, near: Surroundings, softness: Softness) -> Score:
        scale, (arms, sizes) = THERMAL / self._engine.structure.count, self._arms(near.at.positions)
        angles, pull_angles = bend(self._engine.backend, arms.vectors, self._left, self._right)
        stretching, tension = self._cost((sizes / self._lengths - 1) / BOND_SPREAD, softness)
        bending, torque = self._cost((angles - self._angles) / ANGLE_SPREAD, softness)

        def pullback(cotangent: float) -> Array:
            pulls = directions(arms.vectors, sizes) * (tension / (2 * BOND_SPREAD * self._lengths))[:, None]
            pulls += pull_angles(torque / ANGLE_SPREAD)
            return self._engine.gradient_of(arms, pulls * (cotangent * scale))

        return Score(scale * (stretching / 2 + bending), pullback)

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        arms, sizes = self._arms(near.at.positions)
        strain = abs(sizes / self._lengths - 1)
        is_whole, twisted = strain.reshape(self._count, -1).max(axis=1) < _BROKEN, ""
        if self.shape.torsions:
            twists = self.shape.twists(near.at.positions)
            is_whole &= twists.max(axis=1) < _TWISTED
            twisted = f", rings, double bonds and centres by {_rms(twists):.1f}° (at most {float(twists.max()):.1f}°)"
        whole = int(is_whole.sum())
        text = (
            f"{whole:,} of {self._count:,} are whole; bonds are off by {_rms(strain):.1%} "
            f"(at most {float(strain.max()):.1%})"
        )
        if len(self._left):
            miss = abs(bend(self._engine.backend, arms.vectors, self._left, self._right)[0] - self._angles)
            miss = miss * (180 / math.pi)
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
