"""The array work of back ends whose device is the host, in plain NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from mdopt_kernels import motion
from mdopt_kernels.bonded import Later
from mdopt_kernels.interface import Bath, Limits, Moved, entropy_of


class HostArrays:
    xp: Any = np

    def to_device(self, array: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(array)

    def to_host(self, array: np.ndarray) -> np.ndarray:
        return array

    def to_host_later(self, array: np.ndarray) -> Later:
        return lambda: array

    def sharing(self, positions: np.ndarray) -> AbstractContextManager[None]:
        return nullcontext()

    def dot(self, left: np.ndarray, right: np.ndarray) -> float:
        # Not BLAS, whose sums depend on its thread count.
        return float(np.einsum("i,i", left.ravel(), right.ravel(), dtype=np.float64))

    def dots(self, products: Sequence[tuple[np.ndarray, ...]]) -> list[float]:
        return [
            self.dot(left, right * scales[0] ** 2 if scales else right) for left, right, *scales in products
        ]

    def combine(
        self,
        terms: Sequence[tuple[float, np.ndarray]],
        scales: np.ndarray | None = None,
        limit: float = math.inf,
    ) -> np.ndarray:
        first, *others = (np.float64(factor) * array for factor, array in terms)
        scale = 1.0 if scales is None else scales
        return np.clip(sum(others, first * scale**2), -limit * scale, limit * scale)

    def scatter_add(self, rows: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
        if values.ndim == 1:
            return np.bincount(rows, values, count).astype(np.float64, copy=False)
        return np.stack([self.scatter_add(rows, column, count) for column in values.T], axis=1)

    def normal(self, seed: int, counter: int, shape: tuple[int, ...]) -> np.ndarray:
        return np.random.default_rng(entropy_of(seed, counter)).standard_normal(shape)

    def confine(self, limits: Limits, positions: np.ndarray) -> np.ndarray:
        return motion.confine(limits, positions)

    def usable(self, limits: Limits, gradient: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return motion.usable(limits, gradient, positions)

    def langevin(
        self,
        limits: Limits,
        bath: Bath,
        positions: np.ndarray,
        velocities: np.ndarray | None,
        force: np.ndarray,
        seed: int,
        counter: int,
    ) -> Moved:
        noise = self.normal(seed, counter, positions.shape)
        return motion.langevin(limits, bath, positions, velocities, force, noise)
