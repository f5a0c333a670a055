"""Limits on where particles may go, and a Langevin step within them, in plain NumPy: what the kernels must do."""

from __future__ import annotations

import numpy as np

from mdopt_kernels.interface import Bath, Limits, Moved

INSIDE = 1 - 1e-9
"""Of the tether: rounding must not take a particle past it."""
TAUT = 1 - 1e-6
"""Of the tether: a particle this far out is at its end."""
BLOCKED = 1e-6
"""In steps: a particle that was held back by more has hit its limit."""
FASTEST = 5.0
"""In thermal speeds, which hardly ever get this high: the limit only absorbs overlaps and sudden changes."""


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """(N, 1) from two (N, D). By columns, as reductions over a short last axis are slow."""
    return np.sum([left[:, axis] * right[:, axis] for axis in range(left.shape[1])], axis=0)[:, None]


def confine(limits: Limits, positions: np.ndarray) -> np.ndarray:
    home, tether, fixed = limits
    if home is None:
        return positions
    if tether:
        shift, limit = positions - home, INSIDE * tether
        positions = home + shift * (limit / np.maximum(np.sqrt(_products(shift, shift)), limit))
    return positions if fixed is None else np.where(fixed[:, None], home, positions)


def usable(limits: Limits, gradient: np.ndarray, positions: np.ndarray) -> np.ndarray:
    home, tether, fixed = limits
    if tether:
        shift = positions - home
        along = _products(gradient, shift)
        blocked = (np.sqrt(_products(shift, shift)) > TAUT * tether) & (along < 0)
        gradient = gradient - shift * (blocked * along / tether / tether)
    return gradient if fixed is None else np.where(fixed[:, None], 0.0, gradient)


def langevin(
    limits: Limits,
    bath: Bath,
    positions: np.ndarray,
    velocities: np.ndarray | None,
    force: np.ndarray,
    noise: np.ndarray,
) -> Moved:
    """With (N, D) standard normal `noise`."""
    speeds = 1.0 if bath.temperatures is None else np.sqrt(bath.temperatures)[:, None]
    noise, fastest = noise * speeds, FASTEST * speeds
    brake = np.clip(usable(limits, force * -bath.impulse, positions), -fastest, fastest)
    before = noise if velocities is None else np.clip(velocities - brake, -fastest, fastest)
    after = bath.kept * before + bath.fresh * noise
    free = positions + (0.5 * bath.step) * (before + after)
    allowed = confine(limits, free)
    held = allowed - free
    after = np.where(np.sqrt(_products(held, held)) > BLOCKED * bath.step, -after, after)
    heat, kick = (np.square(each / speeds).sum() for each in (usable(limits, after, allowed), brake))
    return Moved(allowed, after, float(heat), float(kick), bool(np.isfinite(np.square(force).sum())))


def check_shapes(
    limits: Limits, vectors: list[np.ndarray | None], scalars: np.ndarray | None = None
) -> tuple[int, int]:
    """N and D, once it is sure that no kernel would read past the end of an array."""
    shapes = {each.shape for each in (*vectors, limits.home) if each is not None}
    count, dimensions = shapes.pop()
    if shapes or any(each is not None and each.shape != (count,) for each in (limits.fixed, scalars)):
        raise ValueError("the particles' arrays do not have matching shapes")
    return count, dimensions
