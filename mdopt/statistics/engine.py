"""A structure on a device."""

import functools

import numpy as np

from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.model.molecules import membership
from mdopt.model.space import enclosing_box
from mdopt.model.structure import Structure
from mdopt.model.supercell import VACANCY
from mdopt.statistics.weighting import Weighting
from mdopt_kernels.bonded import InnerPairs, Spans
from mdopt_kernels.interface import (
    Array,
    Backend,
    Listing,
    Pairs,
    Precision,
    System,
    channel_count,
    channel_of,
)

_USUAL_GAP, WIDEST_GAP = 0.05, 1.2
"""In spacings. A catalogue has a pair closer than the first, and any packing one closer than the second."""
_ROOM = 8  # in spacings, between an open structure and its images: beyond the range of any restraint


class Engine:
    """`by_species` keeps a channel for each pair of species; without it there is a single one."""

    def __init__(
        self, structure: Structure, backend: Backend, precision: Precision, by_species: bool
    ) -> None:
        self.structure, self.space, self.backend, self.precision = (
            structure,
            structure.space,
            backend,
            precision,
        )
        self.weights = None if structure.weights is None else backend.to_device(structure.weights)
        self.species_count = len(structure.names) if by_species or VACANCY in structure.names else 1
        self.channels = channel_count(self.species_count)
        self._box = structure.box
        if self.space.is_open:  # a cluster may grow, and turn
            across = 2 * structure.diameter if structure.is_cluster else self.space.widths
            self._box = np.eye(structure.dimensions) * (across + _ROOM * self.space.spacing)
        self._types = backend.to_device(structure.types)
        self._weighting: tuple[Array, Weighting] | None = None
        """With the species that it was made for."""

    def start(self) -> Configuration:
        return self.placed(self.backend.to_device(self.structure.positions))

    def placed(self, positions: Array) -> Configuration:
        """The start's box and species, with positions that are on the device."""
        return Configuration(positions, self._box, self._types)

    def system(self, at: Configuration) -> System:
        return System(at.box, at.types if self.species_count > 1 else None, self.species_count, self.weights)

    def swelling(self, at: Configuration) -> float:
        """Its volume over the start's."""
        return 1.0 if self.space.is_open else abs(float(np.linalg.det(at.box))) / self.space.volume

    def _searched_box(self, at: Configuration, cutoff: float) -> np.ndarray:
        return enclosing_box(at.positions, cutoff) if self.space.is_open else at.box

    def search(self, at: Configuration, cutoff: float, precision: Precision | None = None) -> Pairs:
        if (known := self._weighting) is None or known[0] is not at.types:
            types = at.types if self.species_count > 1 else None
            self._weighting = known = (
                at.types,
                Weighting(self.backend, types, self.species_count, self.weights),
            )
        return known[1].search(
            self._searched_box(at, cutoff), at.positions, cutoff, precision or self.precision
        )

    def neighbours(self, at: Configuration, cutoff: float, precision: Precision | None = None) -> Pairs:
        """A search that ignores species and weights, for `listing` and `nearest`."""
        return self.backend.search(
            System(self._searched_box(at, cutoff)), at.positions, cutoff, precision or self.precision
        )

    @functools.cached_property
    def local_spacing(self) -> float:
        """Of the start: the mean spacing if it fills its box, and less if it is clumped."""
        return self.space.local_spacing(self.structure.positions)

    def nearest_distances(self, at: Configuration) -> Array:
        """(N,) from each particle to the next, and at most the widest gap."""
        return self.neighbours(at, WIDEST_GAP * self.local_spacing).nearest()

    @functools.cached_property
    def nearest_at_start(self) -> Array:
        return self.nearest_distances(self.start())

    def closest_pair(self, at: Configuration, within: float) -> float:
        """The least distance between two particles, or `within` if that is less. No search is much too long."""
        cutoff = min(_USUAL_GAP * self.local_spacing, within)
        while (closest := float(self.neighbours(at, cutoff, "double").nearest().min())) >= cutoff != within:
            cutoff = min(max(2 * cutoff, WIDEST_GAP * self.local_spacing), within)
        return closest

    def channels_of(self, pair: tuple[str, str] | None, source: str) -> np.ndarray:
        """(channels,) 1 for the channel of a pair of species and 0 elsewhere; for None, 1 for all but vacancies."""
        if pair is None:
            is_atom = np.array(self.structure.names[: self.species_count]) != VACANCY
            return np.outer(is_atom, is_atom)[np.tril_indices(self.species_count)].astype(float)
        first, second = (np.array(self.structure.numbers_of(name, source)) for name in pair)
        return np.isin(np.arange(self.channels), channel_of(first[:, None], second)).astype(float)

    def pair_densities(self, cutoff: float, weighted: bool = True) -> np.ndarray:
        """(channels,) pairs per volume of shell if g were 1."""
        structure = self.structure
        weights = (
            structure.weights if weighted and structure.weights is not None else np.ones(structure.count)
        )
        return self.space.pair_densities(structure.types * (self.species_count > 1), weights, cutoff)

    def pair_density(
        self, pair: tuple[str, str] | None, cutoff: float, source: str, weighted: bool = True
    ) -> float:
        """The same for one pair of species, or for all together. There must be some."""
        density = float((self.channels_of(pair, source) * self.pair_densities(cutoff, weighted)).sum())
        if not density > 0:
            raise InputError(
                f"{source}: there are no {'–'.join(pair) + ' ' if pair else ''}pairs to normalise by. "
                "That needs at least two particles, with weights whose sum is above zero."
            )
        return density

    @functools.cached_property
    def molecules(self) -> Array | None:
        """(N,) the number of each particle's molecule, if there are any."""
        return self.backend.to_device(membership(self.structure)) if self.structure.molecules else None

    @functools.cached_property
    def spans(self) -> Spans:
        return Spans(np.unique(membership(self.structure), return_counts=True)[1], self.structure.weights)

    @functools.cached_property
    def inner_pairs(self) -> InnerPairs:
        """Those inside molecules."""
        return self.backend.bonded().inner_pairs(self.spans)

    def gradient_of(self, listing: Listing, pulls: Array) -> Array:
        """(N, D) from the (M, D) derivatives of something with respect to the listed pairs' vectors."""
        add = functools.partial(self.backend.scatter_add, count=self.structure.count)
        return add(listing.second, pulls) - add(listing.first, pulls)


def lengths(vectors: Array) -> Array:
    """(M,) from (M, D). By columns, as reductions over a short last axis are slow."""
    return np.sqrt(sum(vectors[:, axis] * vectors[:, axis] for axis in range(vectors.shape[1])))
