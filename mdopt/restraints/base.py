"""What the fit needs of a restraint."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol

from mdopt.pairs import Engine, lengths, species_number
from mdopt.stage import Stage
from mdopt_kernels.interface import Array, Listing, Precision


class Verdict(NamedTuple):
    """How well a restraint holds, by exact count."""

    name: str
    met: bool
    hard: bool
    text: str


class Surroundings:
    """One set of positions on the device, with a short pair list that restraints share."""

    def __init__(
        self, engine: Engine, positions: Array, reach: float, precision: Precision | None = None
    ) -> None:
        self.engine, self.positions, self._reach, self._precision = engine, positions, reach, precision

    @functools.cached_property
    def _listed(self) -> tuple[Listing, Array]:
        listing = self.engine.neighbours(self.positions, self._reach, self._precision).listing()
        return listing, lengths(listing.vectors)

    def within(self, cutoff: float, pair: tuple[int, int] | None = None) -> tuple[Listing, Array]:
        """The pairs closer than `cutoff`, of two species numbers in either order if given, and their distances."""
        listing, distances = self._listed
        chosen = distances < cutoff
        if pair is not None:
            first, second = self.engine.types[listing.first], self.engine.types[listing.second]
            chosen &= ((first == pair[0]) & (second == pair[1])) | ((first == pair[1]) & (second == pair[0]))
        rows = self.engine.backend.xp.flatnonzero(chosen)
        return Listing(*(column[rows] for column in listing)), distances[rows]


def species_pair(engine: Engine, pair: tuple[str, str], source: str) -> tuple[int, int]:
    return species_number(engine.structure, pair[0], source), species_number(
        engine.structure, pair[1], source
    )


class Restraint(Protocol):
    name: str
    weight: float

    def reach(self, stage: Stage) -> float:
        """The longest distance that it asks of `Surroundings`; that of the final stage covers `verdict` too."""

    def __call__(self, near: Surroundings, stage: Stage) -> tuple[float, Callable[[float], Array]]:
        """The penalty without `weight`, and its pullback to an (N, D) gradient on the device."""

    def verdict(self, near: Surroundings) -> Verdict: ...
