"""Cavities and density waves. In NumPy alone, as every fit ends with this and SciPy is slow to import."""

import itertools
from typing import NamedTuple

import numpy as np

from mdopt.model.structure import Structure

_VOXEL = 0.4  # in spacings, about a third of a small cavity
_MOST_VOXELS = 2**24  # a larger box gets larger ones
_CAVITY_BLUR = 0.55  # in spacings: the density so blurred is lowest in the widest cavities
_WAVE_BLUR = 1.5  # in spacings: this leaves only what is longer than the shells of neighbours
_CANDIDATES = 100  # cavities that are measured
_MOST_DISTANCES = 3e7  # fewer are measured if each has many particles to look at
_AROUND = 80  # particles around each, among which are those that bound it
_CLIMBS = 20  # moves of each centre
_SLOWING = 0.8  # the factor on their length, which takes it from half a voxel to 1/170


class Unevenness(NamedTuple):
    void: float
    """The radius of the largest sphere that holds no particle's centre."""
    waves: float
    """The variance of the density over long distances, over that of independent particles. A liquid has 0.1."""


def unevenness(structure: Structure) -> Unevenness:
    box, spacing, dimensions = structure.box, structure.space.spacing, structure.dimensions
    inverse = np.linalg.inv(box)
    voxel = max(_VOXEL * spacing, (structure.space.volume / _MOST_VOXELS) ** (1 / dimensions))
    fractions = np.einsum("nd,dk->nk", structure.positions, inverse)
    shape = np.ceil(np.linalg.norm(box, axis=1) / voxel).astype(int)
    cells = np.ravel_multi_index(tuple(np.floor(fractions * shape).astype(int).T), tuple(shape), "wrap")
    spectrum = np.fft.rfftn(np.bincount(cells, minlength=shape.prod()).reshape(shape))
    orders = np.meshgrid(
        *(np.fft.fftfreq(n, 1 / n)[:kept] for n, kept in zip(shape, spectrum.shape, strict=True)),
        indexing="ij",
        sparse=True,
    )
    squares = sum(
        (2 * np.pi * spacing * sum(n * each for n, each in zip(orders, row, strict=True))) ** 2
        for row in inverse
    )
    long = np.exp(-squares * _WAVE_BLUR**2) * (squares > 0)
    waves = float((long * np.abs(spectrum) ** 2).sum() / (structure.count * long.sum() or 1))

    density = np.fft.irfftn(
        spectrum * np.exp(-0.5 * squares * _CAVITY_BLUR**2), tuple(shape), range(dimensions)
    )
    is_dip = np.all(
        [density <= np.roll(density, side, axis) for axis in range(dimensions) for side in (-1, 1)], axis=0
    )
    count = int(np.clip(_MOST_DISTANCES / structure.count, 1, _CANDIDATES))
    deepest = np.argwhere(is_dip)[density[is_dip].argsort()[:count]]
    return Unevenness(
        _widest(np.array([_around(centre, fractions, box) for centre in (deepest + 0.5) / shape]), voxel),
        waves,
    )


def _around(centre: np.ndarray, fractions: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(_AROUND, D) vectors to the nearest particles, images included."""
    apart = fractions - centre
    apart -= np.rint(apart)
    if len(apart) < 10 * _AROUND:  # in so small a box, further images can be among them
        apart = np.concatenate([apart + shift for shift in itertools.product((-1, 0, 1), repeat=len(box))])
    vectors = apart @ box
    count = min(_AROUND, len(vectors))
    return vectors[np.einsum("nd,nd->n", vectors, vectors).argpartition(count - 1)[:count]]


def _widest(vectors: np.ndarray, step: float) -> float:
    """Moves each cavity's centre, from which the (cavities, particles, D) `vectors` start, to where it is widest."""
    moves, shifts = np.array(list(itertools.product((0, -1, 1), repeat=vectors.shape[2]))), 0 * vectors[:, 0]
    squares = np.einsum("cnd,cnd->cn", vectors, vectors)[:, None]
    known = np.sqrt(squares.max(axis=2))  # no sphere may reach beyond the particles that were gathered
    for climb in range(_CLIMBS):
        trials = shifts[:, None] + 0.5 * step * _SLOWING**climb * moves
        moved = np.einsum("ctd,ctd->ct", trials, trials)
        nearest = (squares - 2 * trials @ vectors.swapaxes(1, 2)).min(axis=2) + moved
        room = np.minimum(np.sqrt(np.maximum(nearest, 0)), known - np.sqrt(moved))
        shifts = trials[np.arange(len(trials)), room.argmax(axis=1)]
    return float(room.max())
