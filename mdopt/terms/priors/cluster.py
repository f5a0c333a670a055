"""What is known of a cluster before the data, in kT: it is one piece, and it keeps the shape that it has."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from mdopt.model.configuration import Configuration
from mdopt.model.molecules import BONDED
from mdopt.model.pieces import bridges
from mdopt.statistics.engine import Engine, lengths
from mdopt.statistics.neighbours import Surroundings, directions
from mdopt.terms.base import Score
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.interface import Array, Listing


class Well(NamedTuple):
    """z² / 2 spread² + (z − clip(z, low, high))² / 2 give²."""

    spread: float
    low: float = -math.inf
    high: float = math.inf
    give: float = 1.0


_LINK = Well(0.015)
"""For the strain of a link between pieces."""
_BOND = Well(0.1, -0.075, 0.09, 0.004)
"""For the strain of a bond. Few in a hot solid pass these limits, and a bond stretches more easily than it shrinks."""
_CONTACT = Well(math.inf, low=0.0, give=0.004)
"""For a pair that is no bond, over its wall."""
_NO_BOND = 1.4  # in bonds: that wall
_SQUEEZED = 0.92  # of the pair's own distance: the wall if that is less
_SHIFT = Well(0.3, high=0.16, give=0.008)
"""For a shift in spacings. The limit is about Lindemann's, at which a solid melts."""
_LOOSE_SHIFT = Well(0.1)
"""The same for a start that is far from the data."""


def _in_well(
    engine: Engine, vectors: Array, units: Any, rest: float, well: Well
) -> tuple[Callable[[], float], Array]:
    """What gives the loss of z = |vectors| / units − rest, and its slopes by the (M, D) vectors."""
    backend, (spread, low, high, give), distances = engine.backend, well, lengths(vectors)
    z, per_kt = distances / units - rest, THERMAL / engine.structure.count
    beyond = z - backend.xp.clip(z, low, high)

    def loss() -> float:
        within, outside = backend.dots([(z, z), (beyond, beyond)])
        return per_kt * (within / spread**2 + outside / give**2) / 2

    slopes = per_kt * (z / spread**2 + beyond / give**2) / units
    return loss, directions(vectors, distances) * slopes[:, None]


def _springs(engine: Engine, positions: Array, first: Array, second: Array, rests: Any, well: Well) -> Score:
    listing = Listing(first, second, positions[second] - positions[first])
    loss, pulls = _in_well(engine, listing.vectors, rests, 1.0, well)
    return Score(0.0, lambda factor: engine.gradient_of(listing, factor * pulls), later=loss)


def _nothing(engine: Engine, positions: Array) -> Score:
    return Score(0.0, lambda factor: engine.backend.xp.zeros_like(positions))


class Cohesion(ArrayRestraint):
    """Springs on the shortest links between pieces that are more than `link` apart. Within a piece all is free."""

    name = "cohesion"

    def __init__(self, engine: Engine, link: float) -> None:
        self._engine, self._link = engine, link

    def score(self, near: Surroundings, softness: Softness) -> Score:
        backend, positions = self._engine.backend, near.at.positions
        if not (ends := bridges(backend.to_host(positions), self._link)).size:
            return _nothing(self._engine, positions)
        return _springs(
            self._engine, positions, backend.to_device(ends[0]), backend.to_device(ends[1]), self._link, _LINK
        )


class Mooring(ArrayRestraint):
    """A spring from each particle to its place in a configuration's `home`, if it has one. `loose` has no wall."""

    name = "mooring"

    def __init__(self, engine: Engine, loose: bool = False) -> None:
        self._engine, self._well = engine, _LOOSE_SHIFT if loose else _SHIFT

    def pressed_share(self, at: Configuration) -> float:
        """Of the particles: those that only the wall holds back."""
        limit = self._well.high * self._engine.space.spacing
        return 0.0 if at.home is None else float((lengths(at.positions - at.home) > limit).mean())

    def score(self, near: Surroundings, softness: Softness) -> Score:
        engine, at = self._engine, near.at
        if at.home is None:
            return _nothing(engine, at.positions)
        loss, pulls = _in_well(engine, at.positions - at.home, engine.space.spacing, 0.0, self._well)
        return Score(0.0, lambda factor: factor * pulls, later=loss)


class KeptBonds(ArrayRestraint):
    """The bonds of a configuration's `home` keep their lengths, and no other pair becomes one."""

    name = "bonds"

    def __init__(self, engine: Engine, longest: float) -> None:
        self._engine, self._longest = engine, longest
        self._known: tuple[Array, list[tuple[Array, Array, Array, Well]]] | None = None

    def _links(self, home: Array) -> list[tuple[Array, Array, Array, Well]]:
        """The two ends, the lengths and the well of the bonds, and of the pairs that could come as near."""
        engine, xp = self._engine, self._engine.backend.xp
        play = 2 * _SHIFT.high * engine.space.spacing
        pairs = engine.neighbours(engine.placed(home), self._longest + play, "double")
        (first, second, vectors), nearest = pairs.listing(), pairs.nearest()
        apart, bond = lengths(vectors), xp.maximum(nearest[first], nearest[second])
        walls = xp.minimum(_NO_BOND * bond, _SQUEEZED * apart)
        is_bond = apart < xp.minimum(BONDED * bond, self._longest)
        kinds = (is_bond & (apart > 0), apart, _BOND), (~is_bond & (apart - play < walls), walls, _CONTACT)
        chosen = [(xp.flatnonzero(which), rests, well) for which, rests, well in kinds]
        return [(first[rows], second[rows], rests[rows], well) for rows, rests, well in chosen if len(rows)]

    def score(self, near: Surroundings, softness: Softness) -> Score:
        at = near.at
        if at.home is None:
            return _nothing(self._engine, at.positions)
        if self._known is None or self._known[0] is not at.home:
            self._known = at.home, self._links(at.home)
        scores = [_springs(self._engine, at.positions, *each) for each in self._known[1]]
        scores = scores or [_nothing(self._engine, at.positions)]
        return Score(
            0.0,
            lambda factor: sum(each.pullback(factor) for each in scores),
            later=lambda: sum(each.later() for each in scores if each.later),
        )
