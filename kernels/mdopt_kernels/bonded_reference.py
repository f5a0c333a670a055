"""The terms on fixed lists of atoms in plain NumPy. See `bonded.py`."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from mdopt_kernels.bonded import AXIS, LEAST_SINE_SQUARED, TINY, WIDEST, Framework, Later, Links, Spans, Wells
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import channel_of


def _dot(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left * right).sum(axis=-1, keepdims=True)


def _units(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zero for a vector of no length; and the lengths to divide by."""
    sizes = np.sqrt(_dot(vectors, vectors))
    sizes = sizes + (sizes == 0)
    return vectors / sizes, sizes


def geometry(points: np.ndarray, axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (M,) q of `Wells` for links at (M, 1 to 4, 3) `points` with (M, 3) `axes`, and its derivatives by them."""
    arms = np.diff(points, axis=1).swapaxes(0, 1)
    if len(arms) == 0:
        values, slopes = _dot(axes, points[:, 0]), [axes]
    elif len(arms) == 1:
        vectors = axes + arms[0]
        along = _units(vectors)[0]
        values, slopes = np.sqrt(_dot(vectors, vectors)), [-along, along]
    elif len(arms) == 2:
        (u, u_size), (v, v_size) = _units(-arms[0]), _units(arms[1])
        cosine = _dot(u, v).clip(-1, 1)
        sine = np.sqrt(np.maximum(1 - cosine * cosine, LEAST_SINE_SQUARED))
        on_u, on_v = (u * cosine - v) / (u_size * sine), (v * cosine - u) / (v_size * sine)
        values, slopes = np.arccos(cosine), [on_u, -on_u - on_v, on_v]
    else:
        first, axis, last = arms
        near, far, square = np.cross(first, axis), np.cross(axis, last), _dot(axis, axis) + TINY
        on_first, on_last = (each * np.sqrt(square) / (_dot(each, each) + TINY) for each in (near, far))
        shared = (on_first * _dot(first, axis) + on_last * _dot(last, axis)) / square
        values = np.arctan2(np.sqrt(square) * _dot(first, far), _dot(near, far))
        slopes = [-on_first, on_first + shared, -on_last - shared, on_last]
    return values[:, 0], np.stack(slopes, axis=1)


class ReferenceStrain:
    def __init__(self, links: Links, positions: np.ndarray, species: np.ndarray, wells: Wells) -> None:
        links.check(positions, species, wells)
        self._links, atoms, table = links, links.atoms, wells.table[links.kinds]
        rest, spread, firmness, low, high, wall, drift, absent = table[:, :AXIS].T
        sizes, values = (atoms >= 0).sum(axis=1), np.zeros(len(atoms))
        self._slopes = np.zeros((*atoms.shape, 3))
        for size in range(1, WIDEST + 1):
            rows = sizes == size
            values[rows], self._slopes[rows, :size] = geometry(
                positions[atoms[rows, :size]], table[rows, AXIS:]
            )

        self.deviations = z = (values - rest) / spread
        mean = np.bincount(links.kinds, z)[links.kinds] / links.counts[links.kinds]
        acts = (sizes != 2) | (species[atoms[:, :2]] != absent[:, None]).all(axis=1)
        beyond, turns = z - z.clip(low, high), sizes == WIDEST
        energies = np.where(turns, firmness * (1 - np.cos(z)), firmness * z * z / 2 + wall * beyond * beyond)
        tensions = np.where(turns, firmness * np.sin(z), firmness * z + 2 * wall * beyond)
        self._energy = float((acts * energies + drift * mean * mean).sum())
        self._slopes *= ((acts * tensions + 2 * drift * mean) / spread)[:, None, None]

    def energy(self) -> float:
        return self._energy

    def gradient(self, factor: float, onto: np.ndarray | None = None) -> np.ndarray:
        gradient, atoms = np.zeros((self._links.count, 3)), self._links.atoms
        np.add.at(gradient, atoms[atoms >= 0], self._slopes[atoms >= 0])
        return factor * gradient + (0 if onto is None else onto)


class ReferenceInnerPairs:
    def __init__(self, spans: Spans) -> None:
        self._spans, self._pairs = spans, spans.pairs()

    def _located(
        self, positions: np.ndarray, species: np.ndarray | None, grid: Grid
    ) -> tuple[np.ndarray, ...]:
        """Each pair's channel, cell, t, weight and ∂t/∂(its second atom)."""
        self._spans.check(positions, species)
        (first, second), weights = self._pairs, self._spans.weights
        vectors = positions[second] - positions[first]
        distances = np.linalg.norm(vectors, axis=1)
        coordinate = grid.coordinate(distances)
        cell = np.minimum(coordinate.astype(int), grid.cells - 1)
        channel = 0 * first if species is None else channel_of(species[first], species[second])
        weight = weights[first] * weights[second] * (distances < grid.cutoff)
        return channel, cell, coordinate - cell, weight, _units(vectors)[0] / grid.step(distances)[:, None]

    def moments(self, positions: np.ndarray, species: np.ndarray | None, channels: int, grid: Grid) -> Later:
        channel, cell, t, weight, _ = self._located(positions, species, grid)
        moments = np.zeros((channels, grid.cells, MOMENTS))
        np.add.at(moments, (channel, cell), weight[:, None] * t[:, None] ** np.arange(MOMENTS))
        return lambda: moments

    def pullback(
        self, positions: np.ndarray, species: np.ndarray | None, grid: Grid, table: np.ndarray
    ) -> np.ndarray:
        channel, cell, t, weight, outward = self._located(positions, species, grid)
        _, linear, square, cube = table[channel, cell].T
        pulls = outward * (weight * (linear + 2 * square * t + 3 * cube * t**2))[:, None]
        gradient = np.zeros(positions.shape)
        np.add.at(gradient, np.concatenate(self._pairs), np.concatenate([-pulls, pulls]))
        return gradient


class ReferenceGroups:
    def __init__(self, groups: np.ndarray, count: int) -> None:
        self._groups, self._sizes = groups, np.maximum(np.bincount(groups, minlength=count), 1)

    def mean_products(
        self, left: np.ndarray, rights: Sequence[np.ndarray], onto: np.ndarray | None = None
    ) -> np.ndarray:
        sums = np.zeros((len(rights), len(self._sizes), left.shape[1], rights[0].shape[1]))
        for own, right in zip(sums, rights, strict=True):
            np.add.at(own, self._groups, left[:, :, None] * right[:, None])
        return sums / self._sizes[:, None, None] + (0 if onto is None else onto)


class ReferenceBonded:
    def framework(self, links: Links) -> Framework:
        return functools.partial(ReferenceStrain, links)

    def inner_pairs(self, spans: Spans) -> ReferenceInnerPairs:
        return ReferenceInnerPairs(spans)

    def groups(self, groups: np.ndarray, count: int) -> ReferenceGroups:
        return ReferenceGroups(groups, count)
