"""Short lists of explicit pairs, for terms that look at each particle's neighbours."""

from __future__ import annotations

import functools
import logging
import operator
from collections.abc import Sequence
from typing import NamedTuple

from mdopt.errors import InputError
from mdopt.machine.allowance import available_memory, size_of
from mdopt.model.configuration import Configuration
from mdopt.model.structure import Structure
from mdopt.statistics.base import Reading
from mdopt.statistics.engine import Engine, lengths
from mdopt_kernels.interface import Array, Listing, Precision
from mdopt_kernels.shells import Numbers

log = logging.getLogger(__name__)

_PER_LISTED_PAIR = 120  # bytes, measured
_MOST_NEIGHBOURS = 1000  # twice those within five spacings, the longest range that a restraint may have


def listing_bytes(structure: Structure, reach: float) -> float:
    """The memory for the pairs of the start that are closer than `reach`."""
    neighbours = structure.space.neighbours(structure.positions, reach) if reach else 0
    return _PER_LISTED_PAIR * structure.count * neighbours / 2


def check_crowding(structure: Structure, reach: float) -> None:
    """Refuse a start so clumped that its pairs within `reach` cannot be listed, and warn of one nearly so."""
    neighbours = structure.space.neighbours(structure.positions, reach) if reach else 0
    if neighbours <= _MOST_NEIGHBOURS:
        return
    needed, free = listing_bytes(structure, reach), available_memory()
    cause = (
        f"the particles fill only a speck of the box: each has about {neighbours:,.0f} others within {reach:.3g}, "
        f"and the restraints need {size_of(needed)} to list them"
    )
    remedy = "If the coordinates are fractions of the box, or in another unit, convert them."
    if needed > free:
        raise InputError(f"{cause}, where {size_of(free)} are free. {remedy}")
    log.warning("%s. %s", cause, remedy)


class Neighbourhood:
    """Its value is `Surroundings`, and a need is a distance. Its cotangent is the (N, D) gradient itself."""

    def __init__(self, engine: Engine, needs: Sequence[float]) -> None:
        self._engine, self._reach = engine, max(needs)

    def __call__(self, at: Configuration) -> Reading:
        return Reading(Surroundings(self._engine, at, self._reach), lambda gradient: gradient)

    @staticmethod
    def exact(engine: Engine, at: Configuration, reach: float) -> Surroundings:
        return Surroundings(engine, at, reach, "double")


class Bonds(NamedTuple):
    """Pairs that run from a centre, `listing.first`, to a neighbour: sorted by centre, then by length."""

    listing: Listing
    lengths: Array
    rank: Array
    """(M,) 0 for a centre's nearest neighbour, 1 for the next, and so on."""


class Surroundings:
    """A configuration with the list of its pairs within `reach`, which is made if a term asks for it."""

    def __init__(
        self, engine: Engine, at: Configuration, reach: float, precision: Precision | None = None
    ) -> None:
        self.engine, self.at, self._reach, self._precision = engine, at, reach, precision
        self._sorted: dict[tuple[Numbers, Numbers], Bonds] = {}

    @functools.cached_property
    def _listed(self) -> tuple[Listing, Array]:
        listing = self.engine.neighbours(self.at, self._reach, self._precision).listing()
        return listing, lengths(listing.vectors)

    @functools.cached_property
    def _species(self) -> tuple[Array, Array]:
        listing, types = self._listed[0], self.at.types
        return types[listing.first], types[listing.second]

    def within(self, cutoff: float, pair: tuple[Numbers, Numbers] | None = None) -> tuple[Listing, Array]:
        """The pairs closer than `cutoff`, of two sets of species if given, and their distances."""
        listing, distances = self._listed
        chosen = distances < cutoff
        if pair is not None:
            chosen &= joins(*self._species, pair)
        rows = self.engine.backend.xp.flatnonzero(chosen)
        return take(listing, rows), distances[rows]

    def around(self, centre: Numbers, neighbours: Numbers, cutoff: float) -> Bonds:
        """From each particle of the species `centre` to those of the species `neighbours` within `cutoff`."""
        if (key := (centre, tuple(sorted(set(neighbours))))) not in self._sorted:
            self._sorted[key] = self._sort(*key)
        bonds = self._sorted[key]
        if cutoff >= self._reach:
            return bonds
        rows = self.engine.backend.xp.flatnonzero(bonds.lengths < cutoff)
        return Bonds(take(bonds.listing, rows), bonds.lengths[rows], bonds.rank[rows])

    def _sort(self, centre: Numbers, neighbours: Numbers) -> Bonds:
        xp, ((first, second, vectors), distances) = self.engine.backend.xp, self._listed
        forward, backward = (
            xp.flatnonzero(_is_among(near, centre) & _is_among(far, neighbours))
            for near, far in (self._species, self._species[::-1])
        )
        centres = xp.concatenate([first[forward], second[backward]])
        rows = xp.concatenate([forward, backward])
        # By centre, then by length: one key sorts faster than two.
        order = xp.argsort(centres + distances[rows] * (0.5 / self._reach))
        centres, rows, sign = centres[order], rows[order], xp.where(order < len(forward), 1.0, -1.0)
        counts = self.engine.backend.scatter_add(centres, abs(sign), len(self.at.positions)).astype(xp.int64)
        listing = Listing(centres, first[rows] + second[rows] - centres, vectors[rows] * sign[:, None])
        return Bonds(listing, distances[rows], xp.arange(len(rows)) - (xp.cumsum(counts) - counts)[centres])


def _is_among(types: Array, numbers: Numbers) -> Array:
    return functools.reduce(operator.or_, (types == each for each in numbers))


def joins(first: Array, second: Array, pair: tuple[Numbers, Numbers]) -> Array:
    """Whether one of the two species is in each set."""
    one, other = pair
    return (_is_among(first, one) & _is_among(second, other)) | (
        _is_among(first, other) & _is_among(second, one)
    )


def take(listing: Listing, rows: Array) -> Listing:
    return Listing(*(column[rows] for column in listing))


def directions(vectors: Array, distances: Array) -> Array:
    """(M, D) unit vectors; zero for particles that coincide."""
    return vectors / (distances + (distances == 0))[:, None]
