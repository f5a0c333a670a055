"""The share of a rectangular window that a copy shifted by r still covers, averaged over directions.

Along one direction it is Π (1 − |vₖ| / Lₖ). Its mean is the share of a uniform sample's pairs at the distance r
that have both ends in the window. In a plane that has a closed form, and in space one integral is left.
"""

import math

import numpy as np

_LATITUDES = 32  # exact to rounding within the two longer sides, and to 10⁻⁵ of the window beyond
_PER_SHELL = 4  # exact within the shortest side, where the integrand is a polynomial of degree 5


def gauss_points(low: float, high: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights of the Gauss–Legendre rule."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return low + (high - low) * (points + 1) / 2, (high - low) * weights / 2


def overlap(sides: np.ndarray, r: np.ndarray) -> np.ndarray:
    """For (D,) `sides`. It is continued smoothly below r = 0."""
    if len(sides) == 2:
        return _in_plane(sides[0], sides[1], r)
    thinnest, a, b = np.sort(sides)
    highest, total = np.arcsin(thinnest / np.maximum(r, thinnest)), np.zeros(np.shape(r))
    for share, weight in zip(*gauss_points(0, 1, _LATITUDES), strict=True):
        across, up = np.cos(share * highest), np.sin(share * highest)
        total += weight * highest * across * (1 - r * up / thinnest) * _in_plane(a, b, r * across)
    return total


def _in_plane(a: float, b: float, r: np.ndarray) -> np.ndarray:
    def integral(angle: np.ndarray) -> np.ndarray:
        return angle - r / a * np.sin(angle) + r / b * np.cos(angle) + (r * np.sin(angle)) ** 2 / (2 * a * b)

    first, last = np.arccos(a / np.maximum(r, a)), np.arcsin(b / np.maximum(r, b))
    return 2 / math.pi * (integral(np.maximum(first, last)) - integral(first))


def mean_overlap(sides: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Over the volume of each shell."""
    shares, weights = gauss_points(0, 1, _PER_SHELL)
    r = low + np.outer(shares, high - low)
    volumes = weights[:, None] * (r / high) ** (len(sides) - 1)
    return (volumes * overlap(sides, r)).sum(axis=0) / volumes.sum(axis=0)
