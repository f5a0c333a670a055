"""Rings, double bonds and chiral centres keep their shape, while single bonds turn."""

import itertools
import math

import numpy as np

from mdopt.model.elements import van_der_waals_radii
from mdopt.model.flexibility import flexibility
from mdopt.model.molecules import separations, species_of
from mdopt.model.structure import Molecules
from mdopt.statistics.engine import Engine, lengths
from mdopt.statistics.neighbours import Surroundings, directions
from mdopt.statistics.torsions import twist
from mdopt.terms.base import Score
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.interface import Array, Listing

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
        structure, to_device = engine.structure, engine.backend.to_device
        self._engine, self.name = engine, f"shape of {kind.name}"
        self._count, (held, _, staggered, remote) = len(atoms), flexibility(kind, structure)
        paths = np.array(held + staggered, np.int64).reshape(-1, 4).T
        is_held = np.arange(paths.shape[1]) < len(held)
        rest = twist(np, list(np.diff(kind.template[paths], axis=0)))[0]
        self._paths = [to_device(atoms[:, column].ravel()) for column in paths]
        self._is_held, self._depths, self._orders, self._phases = (
            to_device(np.tile(np.where(is_held, *each), self._count))
            for each in ((1.0, 0.0), (_HELD, _STAGGERING), (1.0, 3.0), (rest, math.pi))
        )
        radii = np.nan_to_num(van_der_waals_radii(species_of(kind, structure), structure.length_unit))
        limits = np.minimum(_CONTACT * radii[remote].sum(axis=1), separations(kind.template)[tuple(remote.T)])
        remote, limits = remote[limits > 0], limits[limits > 0]
        self._remote = [to_device(atoms[:, column].ravel()) for column in remote.T]
        self._limits, self.torsions = to_device(np.tile(limits, self._count)), len(held)
        """`torsions` is the number that each molecule holds."""
        self.is_idle = not (len(rest) or len(limits))

    def _links(self, positions: Array) -> list[Listing]:
        return [Listing(a, b, positions[b] - positions[a]) for a, b in itertools.pairwise(self._paths)]

    def score(self, near: Surroundings, softness: Softness) -> Score:
        engine, xp, positions = self._engine, self._engine.backend.xp, near.at.positions
        links, scale = self._links(positions), THERMAL / engine.structure.count
        angles, pull = twist(xp, [each.vectors for each in links])
        misses = self._orders * angles - self._phases
        first, second = self._remote
        remote = Listing(first, second, positions[second] - positions[first])
        distances = lengths(remote.vectors)
        depths = xp.maximum(1 - distances / self._limits, 0.0)

        def pullback(cotangent: float) -> Array:
            pushes = (
                directions(remote.vectors, distances) * (depths * (-2 * _SHUNNING) / self._limits)[:, None]
            )
            pulls = [*pull(self._depths * self._orders * xp.sin(misses)), pushes]
            return cotangent * scale * sum(map(engine.gradient_of, [*links, remote], pulls))

        cost = engine.backend.dot(self._depths, 1 - xp.cos(misses)) + _SHUNNING * engine.backend.dot(
            depths, depths
        )
        return Score(scale * cost, pullback)

    def twists(self, positions: Array) -> Array:
        """(molecules, `torsions`): how far each is from the template's, in degrees."""
        xp = self._engine.backend.xp
        misses = twist(xp, [each.vectors for each in self._links(positions)])[0] - self._phases
        degrees = xp.arccos(xp.cos(misses)) * (180 / math.pi)
        return degrees[xp.flatnonzero(self._is_held)].reshape(self._count, -1)
