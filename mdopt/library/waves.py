"""The structure factor on chosen wave vectors of the box."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import numpy as np

from mdopt.errors import InputError
from mdopt.library.evaluation import Gradients, undefined, value_and_pullback
from mdopt.library.particles import Particles, host_numbers
from mdopt.statistics.waves import plan_waves
from mdopt_kernels.interface import Array, Precision, Waves

_HIGHEST_ORDER = 2**31


@functools.lru_cache(2)  # a plan is as large as its orders
def _plan(backend: Any, orders: bytes, shape: tuple[int, int], precision: Precision) -> Waves:
    whole = np.frombuffer(orders).reshape(-1, shape[1])
    if not ((np.abs(whole) <= _HIGHEST_ORDER) & (whole == np.rint(whole))).all():
        raise InputError(
            f"`orders` must be whole numbers up to {_HIGHEST_ORDER:.2g}: the n of k = 2π n / L, and not k itself."
        )
    return plan_waves(backend, whole.astype(np.int64), shape[0], precision, "`orders`")


def check_orders(shape: tuple[int, ...], dimensions: int) -> None:
    if len(shape) != 2 or shape[1] != dimensions:
        raise InputError(f"`orders` has shape {shape}. Give (M, {dimensions}): a row for each wave vector.")


class Power:
    """The `Evaluation` of S."""

    def __init__(self, particles: Particles, orders: Any) -> None:
        self._particles, self._orders = particles, host_numbers(orders, "orders")
        backend, (count, dimensions), weights = particles.backend, particles.shape, particles.system.weights
        check_orders(self._orders.shape, dimensions)
        if particles.is_open:
            raise InputError("`box` is None, but `orders` count the waves along a box's edges. Give a box.")
        self._norm = count if weights is None else backend.dot(weights, weights)
        if not self._norm:
            raise InputError("there is no particle with a weight other than 0, so S is undefined. Give some.")
        self._waves = _plan(
            cast(Hashable, backend), self._orders.tobytes(), particles.shape, particles.precision
        )
        (self._density,), self._back = particles.densities(self._waves)

    def values(self) -> tuple[Array]:
        density = self._density
        return ((density.real * density.real + density.imag * density.imag) / self._norm,)

    def gradients(self, cotangents: Sequence[np.ndarray], box: bool, weights: bool) -> Gradients:
        particles, backend = self._particles, self._particles.backend
        if not np.isfinite(cotangents[0]).all():
            return undefined(particles)
        by_density = self._density * backend.to_device(cotangents[0] * (2 / self._norm))
        gradient, by_box = self._back(by_density[None]), None
        if box:  # S depends on the fractional coordinates alone
            fractions = particles.host_positions() @ np.linalg.inv(particles.system.box)
            by_box = -np.einsum("ni,nj->ij", fractions, backend.to_host(gradient))
        return Gradients(gradient, by_box, self._by_weight(backend.to_host(by_density)) if weights else None)

    def _by_weight(self, by_density: np.ndarray) -> np.ndarray:
        """(N,) Re Σ c* exp(−i k·x) for the densities' cotangent c, less the effect of the norm.

        The kernels give gradients only, and the sum is the divergence of Re Σ (−i k c / k²)* exp(−i k·x).
        """
        particles, backend = self._particles, self._particles.backend
        vectors = 2 * np.pi * self._orders @ np.linalg.inv(particles.system.box).T
        squares, back = np.square(vectors).sum(axis=1), particles.unweighted().densities(self._waves)[1]
        sums = np.full(particles.shape[0], by_density[squares == 0].real.sum())
        for axis, along in enumerate(vectors.T / np.where(squares > 0, squares, 1)):
            sums += backend.to_host(back(backend.to_device(-1j * along * by_density)[None]))[:, axis]
        total = (by_density.conj() * backend.to_host(self._density)).real.sum()
        return sums - backend.to_host(particles.system.weights) * (total / self._norm)


def structure_factor(
    positions: Any, box: Any, orders: Any, *, weights: Any = None
) -> tuple[Array, Callable[[Any], Array]]:
    """S = |Σ w exp(−i k·x)|² / Σ w² at each k = 2π · box⁻¹ · order, and its pullback to the positions.

    positions: (N, 2) or (N, 3), NumPy or CuPy; float32 gives float32 results, anything else float64.
    box: one length, D lengths, or a matrix with the edge vectors as rows.
    orders: (M, D) whole numbers of either sign: the waves along each edge.
    weights: (N,); ones by default.
    """
    return value_and_pullback(Particles(positions, box, weights), Power, orders)
