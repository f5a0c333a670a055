"""Pairs taken one by one on the host, for what the kernels' tables cannot give.

Those are the pairs at a function's rough spots, and the gradients for the box and the weights. With
v = xⱼ − xᵢ + n · box, a pair adds n ⊗ ∂/∂v to the first, and wⱼ ∂/∂(wᵢwⱼ) to the second for particle i.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdopt.library.evaluation import Gradients, undefined
from mdopt.library.particles import Found, Particles
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import channel_of

MOST_LISTED = 2 * 10**7
"""Pairs that are held at once; each takes about 200 bytes while it is worked on."""


class Listed(NamedTuple):
    """M pairs."""

    first: np.ndarray
    second: np.ndarray
    vectors: np.ndarray
    distances: np.ndarray
    channels: np.ndarray
    products: np.ndarray
    """wᵢ wⱼ."""

    def where(self, chosen: np.ndarray) -> "Listed":
        return Listed(*(column[chosen] for column in self))

    def cells(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's cell, and its offset t in it."""
        coordinates = grid.coordinate(self.distances)
        cells = np.minimum(coordinates.astype(int), grid.cells - 1)
        return cells, coordinates - cells


class Pulls(NamedTuple):
    """(M,) derivatives of a scalar, for each of some pairs."""

    pairs: Listed
    by_distance: np.ndarray
    by_product: np.ndarray


def _weights(particles: Particles) -> np.ndarray:
    weights = particles.system.weights
    return np.ones(particles.shape[0]) if weights is None else particles.backend.to_host(weights)


def pieces(particles: Particles, pairs: Found) -> Iterator[Listed]:
    to_host, species, weights = particles.backend.to_host, particles.system.species, _weights(particles)
    types = None if species is None else to_host(species)
    for listing in pairs.listings():
        first, second, vectors = map(to_host, listing)
        distances = np.sqrt(np.einsum("md,md->m", vectors, vectors))
        channels = np.zeros(len(first), int) if types is None else channel_of(types[first], types[second])
        yield Listed(first, second, vectors, distances, channels, weights[first] * weights[second])


def joined(parts: list[Listed], dimensions: int) -> Listed:
    whole, real = np.empty(0, int), np.empty(0)
    none = Listed(whole, whole, np.empty((0, dimensions)), real, whole, real)
    return Listed(*map(np.concatenate, zip(none, *parts, strict=True)))


def _forces(pulls: Pulls) -> np.ndarray:
    """(M, D) ∂/∂v. Coincident particles exert no force on each other."""
    distances = pulls.pairs.distances
    factors = np.divide(pulls.by_distance, distances, out=np.zeros(len(distances)), where=distances > 0)
    return pulls.pairs.vectors * factors[:, None]


def _tabulated(pairs: Listed, grid: Grid, table: np.ndarray) -> Pulls:
    cells, t = pairs.cells(grid)
    constant, linear, square, cube = table[pairs.channels, cells].T
    slopes = (linear + t * (2 * square + 3 * t * cube)) / grid.step(pairs.distances)
    return Pulls(pairs, pairs.products * slopes, constant + t * (linear + t * (square + t * cube)))


def radial_gradients(
    particles: Particles,
    pairs: Found,
    grid: Grid,
    table: np.ndarray,
    further: bool,
    listed: Pulls | None = None,
) -> Gradients:
    """Of Σ table · moments and the `listed` pairs; for the box and the weights too if `further`."""
    backend, (count, dimensions) = particles.backend, particles.shape
    if not np.isfinite(table).all():
        return undefined(particles)
    gradient = pairs.pullback(grid, table)
    if listed is not None:
        forces = backend.to_device(_forces(listed))
        gradient += backend.scatter_add(backend.to_device(listed.pairs.second), forces, count)
        gradient -= backend.scatter_add(backend.to_device(listed.pairs.first), forces, count)
    if not further:
        return Gradients(gradient)

    positions = particles.host_positions()
    weights = _weights(particles)
    inverse = np.linalg.inv(particles.system.box)
    by_box, by_weight = np.zeros((dimensions, dimensions)), np.zeros(count)

    def add(pulls: Pulls) -> None:
        first, second, vectors = pulls.pairs[:3]
        images = np.rint((vectors - positions[second] + positions[first]) @ inverse)
        by_box[:] += np.einsum("mi,mj->ij", images, _forces(pulls))
        np.add.at(by_weight, first, weights[second] * pulls.by_product)
        np.add.at(by_weight, second, weights[first] * pulls.by_product)

    for piece in pieces(particles, pairs):
        add(_tabulated(piece, grid, table))
    if listed is not None:
        add(listed)
    return Gradients(gradient, by_box, by_weight)
