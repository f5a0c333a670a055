"""The library's definitions, evaluated pair by pair."""

import numpy as np
from scipy.special import ndtr

from mdopt_kernels.reference import list_pairs

SKEWED = np.array([[1.0, 0, 0], [0.7, 0.9, 0], [-0.4, 0.5, 0.8]])
SQUARE = (lambda r: r**2, lambda r: 2 * r)
LENNARD_JONES = (lambda r: 4 * (r**-12 - r**-6), lambda r: 24 * (r**-7 - 2 * r**-13))


def points(count, dimensions=3, seed=0):
    return np.random.default_rng(seed).random((count, dimensions))


def _pairs(positions, box, cutoff):
    positions = np.asarray(positions, float)
    box = np.asarray(box) if np.ndim(box) == 2 else np.eye(positions.shape[1]) * box
    first, second, vectors = list_pairs(positions, box, cutoff)
    distances = np.linalg.norm(vectors, axis=1)

    def gradient(slopes):
        pulls = vectors * np.divide(slopes, distances, out=0 * distances, where=distances > 0)[:, None]
        total = np.zeros_like(positions)
        np.add.at(total, second, pulls)
        np.add.at(total, first, -pulls)
        return total

    return first, second, distances, gradient


def exact_sum(function, derivative, positions, box, cutoff):
    _, _, distances, gradient = _pairs(positions, box, cutoff)
    with np.errstate(all="ignore"):
        return (function(distances) + 0 * distances).sum(), gradient(derivative(distances))


def exact_histogram(positions, box, edges, width=None, weights=None, chosen=lambda first, second: 1):
    if width is None:
        bins = np.diff(edges)
        width = np.array([bins[0], *np.minimum(bins[:-1], bins[1:]), bins[-1]]) / 4
    first, second, distances, gradient = _pairs(positions, box, (edges + 8 * width).max())
    weight = (np.ones(len(first)) if weights is None else weights[first] * weights[second]) * chosen(
        first, second
    )
    z = (edges - distances[:, None]) / width
    slopes = np.diff(-np.exp(-0.5 * z**2) / (width * np.sqrt(2 * np.pi)))
    return weight @ np.diff(ndtr(z)), lambda cotangent: gradient(weight * (slopes @ cotangent))


def error(found, expected):
    """The largest difference, relative to the largest entry."""
    return np.abs(np.asarray(found) - expected).max() / np.abs(expected).max()
