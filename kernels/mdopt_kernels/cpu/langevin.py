"""The step of `motion.langevin`, compiled. On one thread, since its random numbers are one sequence."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.cpu.noise import ZIGGURAT, fill_normal, seeded
from mdopt_kernels.interface import Bath, Limits, Moved
from mdopt_kernels.motion import BLOCKED, FASTEST, INSIDE, TAUT, check_shapes

_NO_REALS, _NO_FLAGS = np.empty(0), np.empty(0, np.int32)

# A vector is a tuple of three, whose last is 0 in two dimensions.


@inlined
def _row(flat: np.ndarray, at: int, deep: bool) -> Any:
    return flat[at], flat[at + 1], flat[at + 2] if deep else 0.0


@inlined
def _put(flat: np.ndarray, at: int, deep: bool, vector: Any) -> None:
    flat[at], flat[at + 1] = vector[0], vector[1]
    if deep:
        flat[at + 2] = vector[2]


@inlined
def _times(factor: float, vector: Any) -> Any:
    return factor * vector[0], factor * vector[1], factor * vector[2]


@inlined
def _plus(left: Any, factor: float, right: Any) -> Any:
    return left[0] + factor * right[0], left[1] + factor * right[1], left[2] + factor * right[2]


@inlined
def _inner(left: Any, right: Any) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2]


@inlined
def _within(value: float, limit: float) -> float:
    value = value if value < limit else limit
    return value if value > -limit else -limit


@inlined
def _clipped(vector: Any, limit: float) -> Any:
    return _within(vector[0], limit), _within(vector[1], limit), _within(vector[2], limit)


@inlined
def _usable(gradient: Any, shift: Any, tether: float, taut: float) -> Any:
    along = _inner(gradient, shift)
    blocked = _inner(shift, shift) > taut * taut and along < 0
    return _plus(gradient, -along / tether / tether, shift) if blocked else gradient


@Kernel
def _step(
    seed: np.ndarray,
    ziggurat: np.ndarray,
    dimensions: int,
    numbers: tuple[float, ...],
    inputs: tuple[np.ndarray, ...],
    fixed: np.ndarray,
    moved: np.ndarray,
    sped: np.ndarray,
) -> tuple[float, float, float]:
    """All arrays are flat, and empty where there is none."""
    step, impulse, kept, fresh, tether, inside, taut, blocked, fastest = numbers
    positions, velocities, force, temperatures, homes = inputs
    fill_normal(seed, ziggurat, sped)
    deep, heat, kick, strength = dimensions == 3, 0.0, 0.0, 0.0
    for particle in range(len(positions) // dimensions):
        at, speed, coldness = particle * dimensions, 1.0, 1.0
        if len(temperatures):
            speed, coldness = math.sqrt(temperatures[particle]), 1 / temperatures[particle]
        place, pull = _row(positions, at, deep), _row(force, at, deep)
        home, is_fixed = (
            _row(homes, at, deep) if len(homes) else place,
            len(fixed) > 0 and fixed[particle] != 0,
        )
        noise, brake = _times(speed, _row(sped, at, deep)), _times(0.0 if is_fixed else -impulse, pull)
        if tether:
            brake = _usable(brake, _plus(place, -1.0, home), tether, taut)
        brake, before = _clipped(brake, fastest * speed), noise
        if len(velocities):
            before = _clipped(_plus(_row(velocities, at, deep), -1.0, brake), fastest * speed)
        moving = after = _plus(_times(kept, before), fresh, noise)
        allowed = free = _plus(place, 0.5 * step, _plus(before, 1.0, after))
        if is_fixed or tether:
            shift = _plus(free, -1.0, home)
            share = 0.0 if is_fixed else inside / max(math.sqrt(_inner(shift, shift)), inside)
            allowed, held = _plus(home, share, shift), _times(1 - share, shift)
            after = _times(-1.0 if _inner(held, held) > blocked * blocked else 1.0, after)
            moving = _times(0.0, after) if is_fixed else _usable(after, _times(share, shift), tether, taut)
        _put(moved, at, deep, allowed)
        _put(sped, at, deep, after)
        heat += coldness * _inner(moving, moving)
        kick += coldness * _inner(brake, brake)
        strength += _inner(pull, pull)
    return heat, kick, strength


def _flat(array: np.ndarray | None, empty: np.ndarray = _NO_REALS) -> np.ndarray:
    """Always of one type for numba."""
    if array is None:
        return empty
    return (array if array.flags.carray and array.dtype == empty.dtype else array.astype(empty.dtype)).ravel()


def langevin(
    limits: Limits,
    bath: Bath,
    positions: np.ndarray,
    velocities: np.ndarray | None,
    force: np.ndarray,
    entropy: list[int],
) -> Moved:
    shape, tether = check_shapes(limits, [positions, velocities, force], bath.temperatures), limits.tether
    numbers = bath.step, bath.impulse, bath.kept, bath.fresh
    bounds = tether, INSIDE * tether, TAUT * tether, BLOCKED * bath.step, FASTEST
    moved, sped = np.empty(shape), np.empty(shape)
    heat, kick, strength = _step["d"](
        *(seeded(entropy), ZIGGURAT, shape[1], tuple(map(float, numbers + bounds))),
        tuple(map(_flat, (positions, velocities, force, bath.temperatures, limits.home))),
        *(_flat(limits.fixed, _NO_FLAGS), moved.ravel(), sped.ravel()),
    )
    return Moved(moved, sped, heat, kick, math.isfinite(strength))
