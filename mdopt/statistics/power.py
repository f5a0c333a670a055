"""From densities on wave vectors to the structure factor on each, and on to its means over shells."""

from __future__ import annotations

import functools
import math
import operator
from typing import Protocol

import numpy as np

from mdopt.errors import InputError
from mdopt.model.bins import Bins
from mdopt.model.wave_vectors import highest_orders, orders_within, wave_numbers
from mdopt.statistics.base import Reading
from mdopt.statistics.engine import Engine
from mdopt.statistics.waves import check_mesh
from mdopt_kernels.interface import Array, Backend

_ON_EDGE = 1 + 1e-12  # vectors that lie on an edge all count as above it, however they were rounded


class StructureFactor:
    """S = Re(ρ_A ρ_B*) / √(Σ_A w² Σ_B w²). A and B are those of a `pair`, or else both all but the vacancies."""

    def __init__(self, engine: Engine, pair: tuple[str, str] | None, source: str) -> None:
        structure, self._source = engine.structure, source
        atoms = tuple(map(structure.names.index, structure.atoms))
        sides = [structure.numbers_of(name, source) for name in pair] if pair else [atoms, atoms]
        self._rows = sides if engine.species_count > 1 else [(0,), (0,)]
        self.is_square = sides[0] == sides[1]
        """Whether A and B are the same particles, so that S is never negative."""
        masks = np.array([np.isin(np.arange(engine.species_count), each) for each in self._rows])
        self._masks = engine.backend.to_device(masks[..., None] * (1.0 if self.is_square else 0.5))
        """(2, species, 1) each one's share of the slope, as one of A and as one of B."""
        weights = np.ones(structure.count) if structure.weights is None else structure.weights
        in_first, in_second = (np.isin(structure.types, each) for each in sides)
        members = weights[in_first], weights[in_second]
        self._norm = math.prod(math.sqrt(np.square(each).sum()) for each in members)
        self._mean_product = math.prod(float(each.sum()) for each in members) / structure.space.volume
        if not self._norm > 0:
            raise InputError(
                f"{source}: the particles that it counts all have the weight 0. Check the weights."
            )
        shared = float(np.square(weights[in_first & in_second]).sum())
        self.uncorrelated = 1.0 if self.is_square else shared / self._norm
        """The mean S of independent uniform particles."""

    @property
    def shot_noise(self) -> float:
        """P = this · (S − uncorrelated)."""
        if not self._mean_product > 0:
            raise InputError(f"{self._source}: P(k) needs weights whose sum is above zero. Use S(k).")
        return self._norm / self._mean_product

    def __call__(self, densities: Array, pooling: Pooling) -> Reading:
        """The pooled S on the host, from (species, M) densities."""
        first = _total(densities, self._rows[0])
        second = first if self.is_square else _total(densities, self._rows[1])

        def pullback(slope: np.ndarray) -> Array:
            pull, (in_first, in_second) = pooling.spread(slope * (2 / self._norm)), self._masks
            if len(densities) == 1:
                return densities * pull
            return (in_first * first if self.is_square else in_first * second + in_second * first) * pull

        products = (first.view(np.float64) * second.view(np.float64)).reshape(-1, 2)
        return Reading(pooling.means(products) / self._norm, pullback)


def _total(densities: Array, rows: tuple[int, ...]) -> Array:
    return functools.reduce(operator.add, (densities[row] for row in rows))


class WaveShells:
    """The box's wave vectors with low ≤ |k| < high, one of each opposite pair. Empty shells have no row."""

    def __init__(self, box: np.ndarray, bins: Bins, source: str) -> None:
        check_mesh(highest_orders(box, bins.high[-1]), source)
        orders = orders_within(box, bins.high[-1])
        k = wave_numbers(box, orders)
        shells = bins.low.searchsorted(k * _ON_EDGE, "right") - 1
        inside = (shells >= 0) & (k * _ON_EDGE < bins.high[shells])
        if not inside.any():
            longest = np.linalg.norm(box, axis=1).max()
            raise InputError(
                f"{source}: the box has no wave vector in any shell from k = {bins.low[0]:.4g} to "
                f"{bins.high[-1]:.4g}; its longest edge has 2π/L = {2 * np.pi / longest:.4g}. "
                "Check that k is 2π over the wavelength and in the box's unit, or use a larger box."
            )
        self.orders, self.k = orders[inside], k[inside]
        self.filled, self.rows, self.counts = np.unique(
            shells[inside], return_inverse=True, return_counts=True
        )
        """The number of each row's bin; each vector's row; and how many vectors each row has."""

    def mean(self, values: np.ndarray) -> np.ndarray:
        """(rows,) from (M,)."""
        return np.bincount(self.rows, values) / self.counts


class Pooling(Protocol):
    """A linear map from the M wave vectors, on the device, to (K, rows) numbers on the host."""

    def means(self, terms: Array) -> np.ndarray:
        """Of (M, 2) terms, the two of which add up to each vector's value."""

    def spread(self, slope: np.ndarray) -> Array:
        """The adjoint: (M,)."""


class EachVector:
    """No pooling: a row is a wave vector."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def means(self, terms: Array) -> np.ndarray:
        return self._backend.to_host(terms[:, 0] + terms[:, 1])[None]

    def spread(self, slope: np.ndarray) -> Array:
        return self._backend.to_device(slope[0])


class ShellMeans:
    """Over each shell, with each of the (K, M) `weights` in turn."""

    def __init__(self, backend: Backend, shells: WaveShells, weights: np.ndarray) -> None:
        self._backend, self._counts = backend, shells.counts
        self._rows, self._weights = map(backend.to_device, (shells.rows, weights))
        self._groups = backend.bonded().groups(shells.rows, len(shells.counts))

    def means(self, terms: Array) -> np.ndarray:
        means = self._groups.mean_products(terms, [each[:, None] for each in self._weights])
        return self._backend.to_host(means).sum(axis=(2, 3))

    def spread(self, slope: np.ndarray) -> Array:
        parts = self._backend.to_device(slope / self._counts)[:, self._rows] * self._weights
        return parts[0] if len(parts) == 1 else parts.sum(axis=0)
