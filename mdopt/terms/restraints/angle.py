"""The distribution of the angles between two neighbours of a centre."""

import math

from mdopt.config.restraints import AngleConfig
from mdopt.errors import InputError
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Surroundings, directions, joins
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import ShellRestraint, count_of
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.brick import ball_volume
from mdopt_kernels.interface import Array
from mdopt_kernels.shells import Bending

STIFFNESS = 0.01, 0.9 * THERMAL, 0.2 * THERMAL
"""Cold, warm and hot; the pairs below are cold and warm."""
_PRESENT, _ABSENT = (0.95, 0.8), (1.1, 1.17)  # in cutoffs: a bond fades between them, slowly in a melt
_CAP = 4.0, 1.6  # in spreads: beyond it an angle costs only linearly, so that a wrong partner can leave
_IN_NETWORK = 2.5
"""Times the stiffness in a forming network, which keeps the cold cap: looser angles freeze into strained rings."""
_NARROW = 2.5
"""In spreads. A forming network is kept from angles this far below the mean, which small rings have."""
_PINCHING = 700 * THERMAL, 300 * THERMAL, 120 * THERMAL
"""Per square radian below that. It hardens with the bonds."""
_MET = 1.25  # in spreads: the rms miss that counts as met, as the data widen the angles a little
_MOST_NEIGHBOURS = 100  # more is no first shell, and their angles would fill the memory
_BYTES_PER_ANGLE = 180  # measured


class Angle(ShellRestraint):
    """STIFFNESS / N · W [m² + (s − 1)₊²]: nothing while the mean is right and the spread no wider.

    With z = (θ − degrees) / spread, m is the mean of z and s² that of 2c² (√(1 + z²/c²) − 1), which is z² up
    to about c = 4 and then grows only linearly. An angle counts with the product of its bonds' presences,
    which fade from 0.95 to 1.1 cutoffs; W is the sum of these.
    """

    def __init__(self, config: AngleConfig, engine: Engine, source: str) -> None:
        self.weight, self._config, self._engine = config.weight, config, engine
        self.name = f"angle {'–'.join(config.triplet)} {config.degrees:g}° ± {config.spread:g}°"
        structure = engine.structure
        first, self._centre, last = (structure.numbers_of(name, source) for name in config.triplet)
        self._ends = first, last
        ends = count_of(structure, first + last)
        ball = ball_volume(config.cutoff, structure.dimensions)
        if (neighbours := ends * ball / structure.space.volume) > _MOST_NEIGHBOURS:
            raise InputError(
                f"{source}.cutoff is {config.cutoff:g}, which takes in about {neighbours:,.0f} neighbours. "
                f"Give the end of the first shell, in the structure's unit, {structure.length_unit}."
            )
        present = neighbours * _ABSENT[0] ** structure.dimensions
        self.working_bytes = _BYTES_PER_ANGLE * count_of(structure, self._centre) * present**2 / 2

    def need(self, softness: Softness) -> Bending:
        config = self._config
        present, absent = (softness.between(*each) * config.cutoff for each in (_PRESENT, _ABSENT))
        angle, spread = math.radians(config.degrees), math.radians(config.spread)
        cap, narrowest = _CAP[0] if softness.network else softness.between(*_CAP), angle - _NARROW * spread
        return Bending(self._centre, *self._ends, absent, absent - present, angle, spread, cap, narrowest)

    def cost(self, sums: list[float], softness: Softness) -> tuple[float, list[float]]:
        total, config = sums[0] or 1.0, self._config
        # Angles cannot lie on both sides of a straight one, so close to it the mean is left free.
        mean = sums[1] / total if config.degrees + config.spread <= 180 else 0.0
        width = max(math.sqrt(sums[2] / total), 1.0)
        count, scale, pinching = self._engine.structure.count, softness.between(*STIFFNESS), 0.0
        if softness.network:
            scale, pinching = _IN_NETWORK * scale, softness.between(*_PINCHING)
        slopes = scale * (1 - width - mean**2), scale * 2 * mean, scale * (1 - 1 / width), pinching
        loss = scale * total * (mean**2 + (width - 1) ** 2) + pinching * sums[3]
        return loss / count, [slope / count for slope in slopes]

    def _angles(self, near: Surroundings) -> Array:
        """In degrees, between the bonds within the cutoff."""
        xp, (one, other) = self._engine.backend.xp, self._ends
        bonds = near.around(self._centre, one + other, self._config.cutoff)
        later = [xp.flatnonzero(bonds.rank > 0)]
        while len(later[-1]):
            later.append(xp.flatnonzero(bonds.rank > len(later)))
        left = xp.concatenate([rows - gap for gap, rows in enumerate(later, 1)])
        right, types = xp.concatenate(later), near.at.types[bonds.listing.second]
        mixed = xp.flatnonzero(joins(types[left], types[right], self._ends))
        units = directions(bonds.listing.vectors, bonds.lengths)
        cosines = (units[left[mixed]] * units[right[mixed]]).sum(axis=1)
        return xp.arccos(xp.clip(cosines, -1.0, 1.0)) * (180 / math.pi)

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        if len(degrees := self._angles(near)) == 0:
            return [
                Verdict(self.name, False, False, f"there is no such angle within {self._config.cutoff:g}")
            ]
        mean = float(degrees.mean())
        spread = math.sqrt(float(((degrees - mean) ** 2).mean()))
        met = math.hypot(mean - self._config.degrees, spread) <= _MET * self._config.spread
        text = f"{len(degrees):,} angles have a mean of {mean:.1f}° and a spread of {spread:.1f}°"
        return [Verdict(self.name, met, False, text)]
