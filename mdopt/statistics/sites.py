"""A supercell on the device: how far each row is from its site, and the pairs of sites."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.supercell import Supercell
from mdopt.statistics.engine import Engine
from mdopt_kernels.interface import Array, Backend, Listing, System


class Sites:
    def __init__(self, engine: Engine, crystal: Supercell) -> None:
        self.engine, self.crystal, self._backend = engine, crystal, engine.backend
        self.fractions = crystal.lattice(engine.structure.positions, engine.structure.box)
        """(N, 3) of the box, on the host."""
        self._groups = engine.backend.bonded().groups(crystal.sites, len(crystal.leaders))
        self._homes = functools.lru_cache(1)(
            lambda box: self._backend.to_device(
                np.einsum("nk,kd->nd", self.fractions, np.frombuffer(box).reshape(3, 3))
            )
        )

    def homes(self, box: np.ndarray) -> Array:
        """(N, 3) the undisplaced lattice in this box."""
        return self._homes(box.tobytes())

    def shifts(self, at: Configuration) -> Array:
        return at.positions - self.homes(at.box)

    def mean_products(self, left: Array, rights: list[Array], onto: Array = None) -> Array:
        """(rights, S, 3, 3) `onto` + ⟨left rightᵀ⟩ of (N, 3) arrays over the rows of each site, on the device."""
        return self._groups.mean_products(left, rights, onto)

    def rows_of(self, pairs: SitePairs, cells: np.ndarray) -> np.ndarray:
        """(C, pairs, 2) the rows of each pair of sites, starting from each of the (C, 3) `cells`."""
        crystal, cells = self.crystal, cells.T[:, :, None]
        rows = np.zeros((crystal.copies, len(crystal.leaders)), np.int32)
        rows[np.ravel_multi_index(crystal.cells.T, crystal.repeat), crystal.sites] = np.arange(rows.size)
        own, other = (
            np.ravel_multi_index(each, crystal.repeat, "wrap")
            for each in (cells, cells + pairs.steps.T[:, None])
        )
        return np.stack([rows[own, pairs.first], rows[other, pairs.second]], axis=2)

    def mean_squares(self, at: Configuration) -> np.ndarray:
        """(species,) the isotropic U = ⟨u²⟩ / 3."""
        shifts, backend, count = self.shifts(at), self._backend, len(self.engine.structure.names)
        sums = backend.scatter_add(at.types.astype(np.int64), shifts * shifts, count)
        return backend.to_host(sums).mean(axis=1) / np.bincount(self.engine.structure.types)


class SitePairs(NamedTuple):
    """Each pair of sites once: from `first` in any cell to `second` in the cell `steps` further."""

    first: np.ndarray
    second: np.ndarray
    steps: np.ndarray
    distances: np.ndarray


def site_pairs(crystal: Supercell, box: np.ndarray, cutoff: float, backend: Backend) -> SitePairs:
    """`box` is the supercell's."""
    cell, places = box / crystal.repeat[:, None], crystal.places
    first, second, vectors = pairs_on_host(np.einsum("nk,kd->nd", places, cell), cell, cutoff, backend)
    steps = np.rint(np.einsum("nk,kd->nd", vectors, np.linalg.inv(cell)) - places[second] + places[first])
    return SitePairs(first, second, steps.astype(np.int64), np.linalg.norm(vectors, axis=1))


def pairs_on_host(positions: np.ndarray, box: np.ndarray, cutoff: float, backend: Backend) -> Listing:
    pairs = backend.search(System(box), backend.to_device(positions), cutoff, "double")
    return Listing(*map(backend.to_host, pairs.listing()))


def transformed(vectors: Array, matrix: np.ndarray) -> Array:
    """(N, 3) `vectors` @ a (3, 3) matrix of the host, with the same bits on any number of threads."""
    return np.stack([sum(vectors[:, k] * float(column[k]) for k in range(3)) for column in matrix.T], axis=1)
