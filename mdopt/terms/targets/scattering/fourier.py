"""The radial Fourier transform between arbitrary points, by way of even grids and a fast sine transform."""

import math

import numpy as np

POINTS = 8
PHASE = 0.6
"""The most that a wave turns from one grid point to the next. Interpolation is then right to 2·10⁻⁵."""


class Interpolation:
    """Lagrange interpolation of an even function, known at (j + ½) · step for j < size, to `points`."""

    def __init__(self, points: np.ndarray, step: float, size: int) -> None:
        position = points / step - 0.5
        first = np.floor(position).astype(np.int64) - (POINTS // 2 - 1)
        taps = np.arange(POINTS)
        offsets = position - first - taps[:, None]
        self._values = np.stack(
            [
                np.delete(offsets, tap, axis=0).prod(axis=0) / np.delete(tap - taps, tap).prod()
                for tap in range(POINTS)
            ]
        )
        columns = first + taps[:, None]
        self._columns, self._size = np.where(columns < 0, -1 - columns, columns), size

    def apply(self, samples: np.ndarray) -> np.ndarray:
        return np.einsum("tp,tp->p", self._values, samples[self._columns])

    def adjoint(self, cotangent: np.ndarray) -> np.ndarray:
        """Also spreads weights at the points over the grid, keeping their sum with every slow wave."""
        return np.bincount(self._columns.ravel(), (self._values * cotangent).ravel(), self._size)


class SineGrids:
    """Grids `r` to a little beyond `r_top` and `q` likewise, each fine enough for the other's waves.

    `q_top` lies midway between two points, so that a sum up to it is the midpoint rule.
    """

    def __init__(self, r_top: float, q_top: float) -> None:
        from scipy import fft

        self._dst = fft.dst
        below = math.ceil(q_top * r_top / PHASE) + POINTS
        self.q_step = q_top / below
        self._length = fft.next_fast_len(math.ceil(math.pi * below / PHASE), real=True)
        self.r_step = math.pi / (self._length * self.q_step)
        self.q = (np.arange(below + POINTS) + 0.5) * self.q_step
        self.r = (np.arange(math.ceil(r_top / self.r_step) + 2 * POINTS) + 0.5) * self.r_step

    def to_q(self, values: np.ndarray) -> np.ndarray:
        """Σⱼ valuesⱼ sin(Q rⱼ) / (Q rⱼ), along the last axis."""
        return self._dst(values / self.r, 4, self._length)[..., : len(self.q)] / (2 * self.q)

    def to_r(self, values: np.ndarray) -> np.ndarray:
        """Σₖ valuesₖ sin(Qₖ r) / (Qₖ r): the adjoint of `to_q`."""
        return self._dst(values / self.q, 4, self._length)[..., : len(self.r)] / (2 * self.r)


def panels(low: float, high: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The points and weights of a rule of integration: four of Gauss's in each of `count` equal panels."""
    (points, weights), width = np.polynomial.legendre.leggauss(4), (high - low) / max(count, 1)
    return low + ((np.arange(count)[:, None] + (points + 1) / 2) * width).ravel(), np.tile(
        weights, count
    ) * width / 2


def taper(r: np.ndarray, start: float, end: float) -> np.ndarray:
    """1 up to `start` and 0 from `end`, with two continuous derivatives."""
    t = np.clip((end - r) / (end - start), 0, 1)
    return t**3 * (10 - 15 * t + 6 * t**2)
