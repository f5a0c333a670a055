"""The density of each species on the box's wave vectors, ρ(k) = Σ w exp(−i k·x). No pair is counted."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.machine.allowance import available_memory
from mdopt.model.configuration import Configuration
from mdopt.statistics.base import Reading
from mdopt.statistics.engine import Engine
from mdopt_kernels.direct import DirectWaves
from mdopt_kernels.interface import Accuracy, Array, Backend, Waves, periods_of

_MOST_POINTS = 2**32
_PER_POINT, _PER_ORDER, _PER_PARTICLE = 16, 250, 60  # bytes at the peak, measured


def mesh_points(highest: np.ndarray) -> float:
    """About those of a mesh for the (D,) highest orders."""
    return math.prod(4 * float(order) + 2 for order in np.minimum(highest, 1e30))


def check_mesh(highest: np.ndarray, source: str) -> None:
    """Refuse orders whose mesh could never be held, before they are even listed."""
    points = mesh_points(highest)
    if points > _MOST_POINTS or _PER_POINT * points > available_memory():
        raise InputError(
            f"{source}: waves of orders up to {' × '.join(f'{order:.6g}' for order in highest)} need a mesh of "
            f"{points:.2g} points and {_PER_POINT * points / 1e9:.3g} GB; {available_memory() / 1e9:.3g} GB are "
            f"free, and the limit is {_MOST_POINTS:.2g} points. Check the unit of k, or leave out the shortest waves."
        )


def _highest(orders: np.ndarray) -> np.ndarray:
    return np.abs(orders).max(axis=0, initial=0) // periods_of(orders)


def working_bytes(orders: np.ndarray, count: int) -> float:
    points = min(mesh_points(_highest(orders)), count * len(orders))
    return _PER_POINT * points + _PER_ORDER * len(orders) + _PER_PARTICLE * count


def plan_waves(backend: Backend, orders: np.ndarray, count: int, accuracy: Accuracy, source: str) -> Waves:
    """By a mesh, unless a few high orders make the direct sum the smaller job."""
    if count * len(orders) < mesh_points(highest := _highest(orders)):
        return DirectWaves(backend, orders)
    check_mesh(highest, source)
    return backend.waves(orders, count, accuracy)


class Densities:
    """A need is (M, D) int64 orders. The value is complex, on the device, with a row for each of the engine's species
    and a column for each order of each distinct need.

    Needs share a mesh unless their periods differ, as those of a supercell's reflections and its diffuse scattering do.
    """

    def __init__(self, engine: Engine, needs: Sequence[np.ndarray]) -> None:
        groups: dict[bytes, dict[bytes, np.ndarray]] = {}
        for orders in needs:
            groups.setdefault(periods_of(orders).tobytes(), {})[orders.tobytes()] = orders
        self._engine, self._size = engine, 0
        self._columns: list[tuple[np.ndarray, slice]] = []
        self._meshes: list[tuple[Waves, slice]] = []
        for group in groups.values():
            start = self._size
            for orders in group.values():
                self._columns.append((orders, slice(self._size, self._size + len(orders))))
                self._size += len(orders)
            waves = _plan(engine, np.concatenate([*group.values()]), engine.precision)
            self._meshes.append((waves, slice(start, self._size)))

    @property
    def _xp(self) -> Any:
        """The array module of the value."""
        return self._engine.backend.xp

    def __call__(self, at: Configuration) -> Reading:
        system = self._engine.system(at)
        parts, pullbacks = zip(*(waves(system, at.positions) for waves, _ in self._meshes), strict=True)

        def pullback(cotangent: Array) -> Array:
            gradients = (
                back(cotangent[:, own]) for back, (_, own) in zip(pullbacks, self._meshes, strict=True)
            )
            return functools.reduce(operator.add, gradients)

        xp = self._engine.backend.xp
        return Reading(parts[0] if len(parts) == 1 else xp.concatenate(parts, axis=1), pullback)

    def selection(self, orders: np.ndarray) -> Callable[[Array], Reading]:
        """From the value to the (species, M) densities of one need, and the way back for their cotangent."""
        columns = next(own for known, own in self._columns if np.array_equal(known, orders))

        def widen(cotangent: Array) -> Array:
            if len(orders) == self._size:
                return cotangent
            whole = self._xp.zeros((len(cotangent), self._size), complex)
            whole[:, columns] = cotangent
            return whole

        return lambda value: Reading(value[:, columns], widen)

    @staticmethod
    def exact(engine: Engine, at: Configuration, reach: float) -> ExactDensities:
        return ExactDensities(engine, at)


class HostDensities(Densities):
    """The same with the value on the host, for terms that have few orders. They share the histogram's wait."""

    _xp = np

    def begin(self, at: Configuration) -> Callable[[], Reading]:
        """Set a card to work, without waiting for it."""
        backend, (value, pullback) = self._engine.backend, super().__call__(at)
        parts = backend.to_host_later(value.view(np.float64))
        return lambda: Reading(parts().view(complex), lambda slope: pullback(backend.to_device(slope)))

    def __call__(self, at: Configuration) -> Reading:
        return self.begin(at)()


class ExactDensities:
    """Those of one configuration, to the rounding of its positions, shared between terms."""

    def __init__(self, engine: Engine, at: Configuration) -> None:
        self._engine, self._at = engine, at
        self._known: dict[bytes, Array] = {}

    def on(self, orders: np.ndarray) -> Array:
        """(species, M)."""
        if (key := orders.tobytes()) not in self._known:
            waves = _plan(self._engine, orders, "exact")
            self._known[key] = waves(self._engine.system(self._at), self._at.positions)[0]
        return self._known[key]


def _plan(engine: Engine, orders: np.ndarray, accuracy: Accuracy) -> Waves:
    return plan_waves(engine.backend, orders, engine.structure.count, accuracy, "the targets")
