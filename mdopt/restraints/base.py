"""What the fit needs of a restraint."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from mdopt.pairs import Engine, lengths, species_number
from mdopt.stage import FINAL, Stage
from mdopt_kernels.interface import Array, Listing, Precision

THERMAL = 0.003
"""The loss that stands for kT per particle: it ties restraints, energies and sampling together."""


class Verdict(NamedTuple):
    """How well a restraint holds, by exact count."""

    name: str
    met: bool
    hard: bool
    text: str


class Bonds(NamedTuple):
    """Pairs that run from a centre, `listing.first`, to a neighbour: sorted by centre, then by length."""

    listing: Listing
    lengths: Array
    rank: Array
    """(M,) 0 for a centre's nearest neighbour, 1 for the next, and so on."""


class Surroundings:
    """One set of positions on the device, with a short pair list that restraints share."""

    def __init__(
        self, engine: Engine, positions: Array, reach: float, precision: Precision | None = None
    ) -> None:
        self.engine, self.positions, self._reach, self._precision = engine, positions, reach, precision
        self._sorted: dict[tuple[int, ...], Bonds] = {}

    @functools.cached_property
    def _listed(self) -> tuple[Listing, Array]:
        listing = self.engine.neighbours(self.positions, self._reach, self._precision).listing()
        return listing, lengths(listing.vectors)

    @functools.cached_property
    def _species(self) -> tuple[Array, Array]:
        listing, types = self._listed[0], self.engine.types
        return types[listing.first], types[listing.second]

    def within(self, cutoff: float, pair: tuple[int, int] | None = None) -> tuple[Listing, Array]:
        """The pairs closer than `cutoff`, of two species numbers if given, and their distances."""
        listing, distances = self._listed
        chosen = distances < cutoff
        if pair is not None:
            first, second = self._species
            chosen &= ((first == pair[0]) & (second == pair[1])) | ((first == pair[1]) & (second == pair[0]))
        rows = self.engine.backend.xp.flatnonzero(chosen)
        return take(listing, rows), distances[rows]

    def around(self, centre: int, neighbours: Iterable[int], cutoff: float) -> Bonds:
        """From each particle of the species `centre` to those of the species `neighbours` within `cutoff`."""
        if (key := (centre, *sorted(set(neighbours)))) not in self._sorted:
            self._sorted[key] = self._sort(*key)
        bonds = self._sorted[key]
        if cutoff >= self._reach:
            return bonds
        rows = self.engine.backend.xp.flatnonzero(bonds.lengths < cutoff)
        return Bonds(take(bonds.listing, rows), bonds.lengths[rows], bonds.rank[rows])

    def _sort(self, centre: int, *neighbours: int) -> Bonds:
        xp, ((first, second, vectors), distances) = self.engine.backend.xp, self._listed
        forward, backward = (
            xp.flatnonzero(
                (near == centre) & functools.reduce(operator.or_, (far == each for each in neighbours))
            )
            for near, far in (self._species, self._species[::-1])
        )
        centres = xp.concatenate([first[forward], second[backward]])
        rows = xp.concatenate([forward, backward])
        # By centre, then by length: one key sorts faster than two.
        order = xp.argsort(centres + distances[rows] * (0.5 / self._reach))
        centres, rows, sign = centres[order], rows[order], xp.where(order < len(forward), 1.0, -1.0)
        counts = self.engine.backend.scatter_add(centres, abs(sign), len(self.positions)).astype(xp.int64)
        listing = Listing(centres, first[rows] + second[rows] - centres, vectors[rows] * sign[:, None])
        return Bonds(listing, distances[rows], xp.arange(len(rows)) - (xp.cumsum(counts) - counts)[centres])


def take(listing: Listing, rows: Array) -> Listing:
    return Listing(*(column[rows] for column in listing))


def directions(vectors: Array, distances: Array) -> Array:
    """(M, D) unit vectors; zero for particles that coincide."""
    return vectors / (distances + (distances == 0))[:, None]


def species_pair(engine: Engine, pair: tuple[str, str], source: str) -> tuple[int, int]:
    first, second = (species_number(engine.structure, name, source) for name in pair)
    return first, second


class Restraint(Protocol):
    name: str
    weight: float

    def reach(self, stage: Stage) -> float:
        """The longest distance that it asks of `Surroundings`; the final stage's covers `verdict` too."""

    def __call__(self, near: Surroundings, stage: Stage) -> tuple[float, Callable[[float], Array]]:
        """The penalty without `weight`, and its pullback to an (N, D) gradient on the device."""

    def verdict(self, near: Surroundings) -> Verdict: ...


def longest_reach(restraints: Iterable[Restraint], stage: Stage = FINAL) -> float:
    return max((restraint.reach(stage) for restraint in restraints), default=0.0)
