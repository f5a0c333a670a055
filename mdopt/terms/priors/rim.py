"""A window's walls are not there in the sample, so its density has to go on evenly up to them.

Left to itself it would not: a particle at a wall is pushed outwards by its neighbours, and none pushes back.
"""

import numpy as np

from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Surroundings
from mdopt.terms.base import Score
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.interface import Array

_DEPTH = 3.0  # in spacings: the layers that a wall makes in a dense liquid have faded by then
_SLACK = 0.02  # in spacings: a shift of the whole profile that costs each of its particles kT / 2
_NOISE = 3.0  # standard errors, within which the profile of the user's own start is a uniform sample's


class Rim(ArrayRestraint):
    """Σ wᵢ (dᵢ − qᵢ)² / 2s² in kT over each species' distances d to the nearer wall of each axis, in rising order.

    q are those of evenly spread particles, and w fades with them. The order is taken afresh each time, so only the
    profile is held, and no particle. `from_file` lets a start whose profile is even within its noise keep that.
    """

    name = "rim"

    def __init__(self, engine: Engine, from_file: bool) -> None:
        structure, self._backend, spacing = engine.structure, engine.backend, engine.space.spacing
        sides, to_device = engine.space.widths, engine.backend.to_device
        self._middle, self._scale = to_device(sides / 2), THERMAL / structure.count / (_SLACK * spacing) ** 2
        depths = np.union1d(0, np.minimum(sides / 2, _DEPTH * spacing))
        shares = np.minimum(2 * depths[:, None] / sides, 1).sum(axis=1)
        self._species: list[tuple[Array, Array, Array]] = []
        for rows in (np.flatnonzero(structure.types == each) for each in range(len(structure.names))):
            ranks = np.arange(int(len(rows) * shares[-1])) + 0.5
            even = np.interp(ranks / len(rows), shares, depths)
            own = np.sort((sides / 2 - np.abs(structure.positions[rows] - sides / 2)).ravel())[: len(ranks)]
            errors = np.abs(len(rows) * np.interp(own, depths, shares) - ranks) / np.sqrt(ranks + 1)
            wanted = own if from_file and errors.max(initial=0) < _NOISE else even
            fading = np.cos(np.pi / 2 * even / (_DEPTH * spacing)) ** 2
            entries = (len(sides) * rows[:, None] + np.arange(len(sides))).ravel()
            self._species += (
                [(to_device(entries), to_device(wanted), to_device(fading))] if len(ranks) else []
            )

    def score(self, near: Surroundings, softness: Softness) -> Score:
        backend, xp, shape = self._backend, self._backend.xp, near.at.positions.shape
        offsets = near.at.positions - self._middle
        distances, products, slopes = (self._middle - abs(offsets)).ravel(), [], xp.zeros(offsets.size)
        for entries, wanted, fading in self._species:
            nearest = entries[xp.argsort(distances[entries])[: len(wanted)]]
            misses = distances[nearest] - wanted
            slopes[nearest] = pulls = fading * misses
            products.append((pulls, misses))
        return Score(
            0.0,
            lambda factor: slopes.reshape(shape) * xp.sign(offsets) * (-factor * self._scale),
            later=lambda: self._scale * sum(backend.dot(*each) for each in products) / 2,
        )
