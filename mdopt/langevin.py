"""Langevin dynamics by the BAOAB splitting (Leimkuhler and Matthews, 2013), with a step that finds itself.

Velocities are in units of the thermal speed, so the "step" is how far a coordinate typically moves in one.
In equilibrium the mean square force equals the mean curvature, so the force tells what step is stable.
"""

from __future__ import annotations

import math

from mdopt.optimizers.base import Memory
from mdopt.pairs import lengths
from mdopt.problem import Problem
from mdopt_kernels.interface import Array

_FASTEST = 5.0
"""Thermal motion hardly ever gets this fast, so the limit only absorbs overlaps and sudden changes."""
_LONGEST_STEP = 0.04
"""In spacings."""


def step(
    problem: Problem, memory: Memory, force: Array, counter: int, kick_size: float, damping: float = 0.02
) -> None:
    """Move memory["positions"] towards the density exp(−U), given the (N, D) `force` = −∇U there.

    `counter` picks the random numbers. The step follows so that the force changes a velocity by about
    `kick_size`, and `damping` is the share of its velocity that a particle forgets in one.
    Raises FloatingPointError, with `memory` unchanged, if the force is not finite.
    """
    backend, xp, spacing = problem.backend, problem.backend.xp, problem.structure.spacing
    if not math.isfinite(backend.dot(force, force)):
        raise FloatingPointError("the loss or its gradient is not finite")
    positions, length = memory["positions"], memory.get("step", 0.002 * spacing)
    noise = backend.normal(problem.config.seed, counter, positions.shape)
    friction = memory.get("friction", damping)
    kick = xp.clip(problem.freedom.usable(force * -length, positions), -_FASTEST, _FASTEST)
    before = xp.clip(memory["velocity"] - kick, -_FASTEST, _FASTEST) if "velocity" in memory else noise
    after = (1 - friction) * before + math.sqrt(1 - (1 - damping) ** 2) * noise
    free = positions + (0.5 * length) * (before + after)
    allowed = problem.freedom.confine(free)
    if allowed is not free:
        after = xp.where((lengths(allowed - free) > 1e-6 * length)[:, None], -after, after)  # bounce back

    # Steps this long heat the particles; a friction that follows their temperature takes the heat out again.
    heat = backend.dot(after, after) / after.size
    size = max(math.sqrt(backend.dot(kick, kick) / kick.size), 0.1 * kick_size)
    memory.update(
        positions=allowed,
        velocity=after,
        friction=min(max(friction + 0.005 * (heat - 1), 0.0), 0.5),
        step=min(length * (kick_size / size) ** 0.05, _LONGEST_STEP * spacing),
    )
