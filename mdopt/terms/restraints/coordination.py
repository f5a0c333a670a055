"""Exactly `count` neighbours around every centre.

A smooth count can be met by five neighbours that each count 0.8, and has no pull from afar. So neighbours
are ranked instead: the nearest `count` are drawn inside the cutoff and all others are pushed out of it.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdopt.config.restraints import CoordinationConfig
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Surroundings, listing_bytes
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import Restraint, ShellRestraint, check_short_range, count_of, species_pair
from mdopt.terms.softness import SHARP, THERMAL, Softness
from mdopt_kernels.shells import Ranking, roles_of

STIFFNESS = 1.0, 25 * THERMAL, 4.5 * THERMAL
"""Cold, warm and hot; the pairs below are cold and warm."""
_INNER, _OUTER = (
    (0.96, 0.82),
    (1.04, 1.22),
)  # in cutoffs: the gap between them keeps the count sharp despite motion
_KNEE = 0.1, 0.3  # where the cost stops growing as a square, which bounds the force
_REACH = 1.6
"""In cutoffs. A neighbour any further away counts as missing."""
_PUSH = 1.0, 0.25
"""In a melt an extra neighbour costs little, as bonds change partners by way of one too many."""
_MOST_BONDS = 6  # with more, a structure is a packing, whose neighbours change freely


class Coordination(ShellRestraint):
    """STIFFNESS / N · Σ over centres [Σ wanted f((x − 0.96) / 0.64) + Σ others h((1.04 − x) / 0.64)].

    x is a neighbour's distance in cutoffs. f and h are 0 below 0, and d² / k up to the knee k = 0.1.
    From there h goes on straight, and f = 1 − (1 − d)² / (1 − k) levels off at 1.
    """

    rebonds = True

    def __init__(self, config: CoordinationConfig, engine: Engine, source: str) -> None:
        self.weight, self._engine = config.weight, engine
        self._pair, self._count, self._cutoff = config.pair, config.count, config.cutoff
        self.name = f"coordination {'–'.join(config.pair)} {config.count}"
        self._centre, self._neighbour = species_pair(engine.structure, config.pair, source)
        self._centres = count_of(engine.structure, self._centre)
        check_short_range(config.cutoff, engine.structure, f"{source}.cutoff")
        self.working_bytes = listing_bytes(engine.structure, self.reach)  # mending lists as many pairs again

    def need(self, softness: Softness) -> Ranking:
        inner, outer = (softness.between(*each) * self._cutoff for each in (_INNER, _OUTER))
        knee, push = softness.between(*_KNEE), softness.between(*_PUSH)
        return Ranking(
            self._centre, self._neighbour, _REACH * self._cutoff, self._count, inner, outer, knee, push
        )

    def cost(self, sums: list[float], softness: Softness) -> tuple[float, list[float]]:
        scale = softness.between(*STIFFNESS) / self._engine.structure.count
        return scale * sums[0], [scale]

    def tally(self, near: Surroundings) -> tuple[int, int]:
        """How many centres have too few neighbours, and how many too many."""
        rank = near.around(self._centre, self._neighbour, self._cutoff).rank
        few = self._centres - int((rank == self._count - 1).sum()) if self._count else 0
        return few, int((rank == self._count).sum())

    def unmet_share(self, near: Surroundings) -> float:
        return sum(self.tally(near)) / self._centres

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        few, many = self.tally(near)
        right = self._centres - few - many
        text = (
            f"{right:,} of {self._centres:,} {self._pair[0]} ({int(1000 * right / self._centres) / 10:g}%) "
            f"have {self._count} {self._pair[1]} within {self._cutoff:g}"
        )
        met = right == self._centres
        return [
            Verdict(self.name, met, False, text if met else f"{text}; {few:,} have fewer and {many:,} more")
        ]


class Network(NamedTuple):
    """Atoms that are bonded to each other, each to a known number."""

    joins: np.ndarray
    """(species, species) which may share a bond."""
    counts: np.ndarray
    """(species,) the bonds of each."""
    cutoff: float


def networks_of(restraints: Sequence[Restraint], species_count: int) -> list[Network]:
    """One for each two coordinations that count the same bonds from both ends, or one that does so alone."""
    rules = [each.need(SHARP) for each in restraints if isinstance(each, Coordination) and each.weight]
    rules, found = [each for each in rules if 0 < each.wanted <= _MOST_BONDS], {}
    for one, other in itertools.combinations_with_replacement(rules, 2):
        if (one.centres, one.neighbours) == (other.neighbours, other.centres):
            joins, counts = roles_of(one, species_count).looks, np.zeros(species_count, np.int64)
            counts[list(one.centres)], counts[list(other.centres)] = one.wanted, other.wanted
            cutoff = (one.reach + other.reach) / (2 * _REACH)
            found[frozenset(one[:2])] = Network(joins | joins.T, counts, cutoff)
    return list(found.values())
