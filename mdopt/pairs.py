"""A structure's pairs on a device: the one door to the kernels for targets and restraints."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from mdopt.errors import InputError
from mdopt.normalisation import pair_densities
from mdopt.quadrature import Quadrature
from mdopt.structure import Structure
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import Array, Backend, Listing, Pairs, Precision, System, channel_of

Pullback = Callable[[np.ndarray], Array]


class Engine:
    """`by_species` keeps a channel for each pair of species; without it there is a single one."""

    def __init__(
        self, structure: Structure, backend: Backend, precision: Precision, by_species: bool
    ) -> None:
        self.structure, self.backend, self.precision = structure, backend, precision
        self.types = backend.to_device(structure.types)
        weights = None if structure.weights is None else backend.to_device(structure.weights)
        count = len(structure.names) if by_species else 1
        self.system = System(structure.box, self.types if count > 1 else None, count, weights)

    def search(self, positions: Array, cutoff: float, precision: Precision | None = None) -> Pairs:
        return self.backend.search(self.system, positions, cutoff, precision or self.precision)

    def neighbours(self, positions: Array, cutoff: float, precision: Precision | None = None) -> Pairs:
        """A search that ignores species and weights, for `listing` and `nearest`."""
        return self.backend.search(System(self.structure.box), positions, cutoff, precision or self.precision)

    def channels_of(self, pair: tuple[str, str] | None, source: str) -> np.ndarray:
        """(channels,) 1 for the channel of a pair of species and 0 elsewhere; all 1 for None."""
        if pair is None:
            return np.ones(self.system.channels)
        first, second = (species_number(self.structure, name, source) for name in pair)
        return np.eye(self.system.channels)[channel_of(first, second)]

    def pair_densities(self, cutoff: float, weighted: bool = True) -> np.ndarray:
        """(channels,) pairs per volume of shell if g were 1."""
        return pair_densities(self.structure, self.system.species_count > 1, cutoff, weighted)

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

    def deposit(
        self, positions: Array, quadrature: Quadrature, split_molecules: bool
    ) -> tuple[np.ndarray, Pullback]:
        """The node weights, and their pullback, which takes a cotangent of the same shape.

        The shape is (1, channels, nodes) for all pairs; `split_molecules` adds those between molecules only.
        """
        grid = quadrature.grid
        pairs = self.search(positions, grid.cutoff)
        weights = quadrature.weights(pairs.moments(grid))
        if not split_molecules:
            return weights[None], lambda cotangent: pairs.pullback(grid, quadrature.table(cotangent[0]))
        inside = self.inside_molecules(positions)

        def pullback(cotangent: np.ndarray) -> Array:
            gradient = pairs.pullback(grid, quadrature.table(cotangent[0] + cotangent[1]))
            return gradient - inside.pullback(grid, quadrature.table(cotangent[1]))

        return np.stack([weights, weights - quadrature.weights(inside.moments(grid))]), pullback

    def inside_molecules(self, positions: Array) -> ListedPairs:
        first, second = self._molecular_pairs
        return ListedPairs(self, Listing(first, second, positions[second] - positions[first]))

    @functools.cached_property
    def _molecular_pairs(self) -> tuple[Array, Array]:
        found = [np.empty((2, 0), np.int64)]
        for kind in self.structure.molecules:
            starts = kind.start + len(kind.template) * np.arange(kind.count)
            found.append(
                (np.array(np.triu_indices(len(kind.template), 1))[:, None] + starts[:, None]).reshape(2, -1)
            )
        first, second = np.concatenate(found, axis=1)
        return self.backend.to_device(first), self.backend.to_device(second)

    def gradient_of(self, listing: Listing, pulls: Array) -> Array:
        """(N, D) from the (M, D) derivatives of something with respect to the listed pairs' vectors."""
        add = functools.partial(self.backend.scatter_add, count=self.structure.count)
        return add(listing.second, pulls) - add(listing.first, pulls)


class ListedPairs:
    """The pair passes over a short explicit list, in array code."""

    def __init__(self, engine: Engine, listing: Listing) -> None:
        self._engine, self._listing, self._xp = engine, listing, engine.backend.xp
        first, second, system = listing.first, listing.second, engine.system
        self._distances = lengths(listing.vectors)
        self._channels = (
            0 * first if system.species is None else channel_of(system.species[first], system.species[second])
        )
        self._weights = 1.0 if system.weights is None else system.weights[first] * system.weights[second]

    def _locate(self, grid: Grid) -> tuple[Array, Array, Array]:
        coordinate = grid.coordinate(self._distances)
        cell = self._xp.minimum(self._xp.floor(coordinate), grid.cells - 1)
        weight = self._weights * (self._distances < grid.cutoff)
        return cell.astype(np.int64) + self._channels * grid.cells, coordinate - cell, weight

    def moments(self, grid: Grid) -> np.ndarray:
        (row, t, weight), backend = self._locate(grid), self._engine.backend
        terms = self._xp.stack([weight, weight * t, weight * t * t, weight * t * t * t], axis=1)
        sums = backend.scatter_add(row, terms, self._engine.system.channels * grid.cells)
        return backend.to_host(sums).reshape(-1, grid.cells, MOMENTS)

    def pullback(self, grid: Grid, table: np.ndarray) -> Array:
        row, t, weight = self._locate(grid)
        entry = self._engine.backend.to_device(table.reshape(-1, MOMENTS))[row]
        slope = (
            weight * (entry[:, 1] + t * (2 * entry[:, 2] + 3 * t * entry[:, 3])) / grid.step(self._distances)
        )
        divisor = self._xp.where(self._distances > 0, self._distances, 1.0)
        return self._engine.gradient_of(self._listing, self._listing.vectors * (slope / divisor)[:, None])

    def counts(self, edges: np.ndarray) -> np.ndarray:
        host = self._engine.backend.to_host
        counts = np.zeros((self._engine.system.channels, len(edges) + 1))
        slots = edges.searchsorted(host(self._distances), "right")
        np.add.at(counts, (host(self._channels), slots), host(self._weights + 0 * self._distances))
        return counts[:, 1:-1]


class Recount:
    """Exact counts of one set of positions, shared between targets."""

    def __init__(self, engine: Engine, positions: Array, cutoff: float) -> None:
        self.engine, self.positions = engine, positions
        self._pairs = engine.search(positions, cutoff, "double")
        self._known: dict[bytes, np.ndarray] = {}

    def counts(self, edges: np.ndarray, intramolecular: bool = True) -> np.ndarray:
        """(channels, bins) weighted numbers of pairs with low ≤ r < high."""
        if (key := edges.tobytes()) not in self._known:
            self._known[key] = self._pairs.counts(edges)
        if intramolecular:
            return self._known[key]
        return self._known[key] - self.engine.inside_molecules(self.positions).counts(edges)


def lengths(vectors: Array) -> Array:
    """(M,) from (M, D). By columns, as reductions over a short last axis are slow."""
    return np.sqrt(sum(vectors[:, axis] * vectors[:, axis] for axis in range(vectors.shape[1])))


def species_number(structure: Structure, name: str, source: str) -> int:
    if name not in structure.names:
        raise InputError(
            f"{source}: the structure has no species {name!r}, only {', '.join(structure.names)}. "
            "Use one of those, or rename them with `types` under [structure]."
        )
    return structure.names.index(name)
