"""Langevin dynamics by the BAOAB splitting (Leimkuhler and Matthews, 2013), with a step that finds itself.

Velocities are in units of the thermal speed, so the "step" is how far a coordinate typically moves in one.
In equilibrium the mean square force equals the mean curvature, so the force tells what step is stable.
"""

import math
from dataclasses import dataclass

from mdopt.model.stored import stored
from mdopt.solve.problem import Problem
from mdopt_kernels.interface import Array, Bath

_LONGEST_STEP = 0.04  # in spacings: a longer one could jump into a neighbour's core
_FIRST_STEP = 0.002  # in spacings: safe for any force, and it soon grows
_ADAPTING = 0.05  # the power by which the step follows the force, so that it averages over 20 steps
_LEAST_KICK = 0.1  # of the wanted one: bounds how fast the step grows where there is no force
_THERMOSTAT, _MOST_FRICTION = 0.005, 0.5  # friction gained in a step per kT of excess heat, and its limit


@stored("motion")
@dataclass(frozen=True)
class Motion:
    step: float
    friction: float
    velocity: Array = None


def at_rest(problem: Problem, damping: float) -> Motion:
    return Motion(_FIRST_STEP * problem.engine.space.spacing, damping)


def step(
    problem: Problem,
    positions: Array,
    motion: Motion,
    force: Array,
    counter: int,
    kick_size: float,
    damping: float,
    temperatures: Array | None = None,
    scale: float = 1.0,
) -> tuple[Array, Motion]:
    """Move towards the density exp(−U), given that the (N, D) `force` times `scale` is −∇U at `positions`.

    `counter` picks the random numbers. The step follows so that the force changes a velocity by about
    `kick_size`, and `damping` is the share of its velocity that a particle forgets in one.
    `temperatures` are (N,) factors above 0, by which some particles are kept hotter than others.
    Raises FloatingPointError if the force is not finite.
    """
    length, freedom = motion.step, problem.freedom
    bath = Bath(length, length * scale, 1 - motion.friction, math.sqrt(1 - (1 - damping) ** 2), temperatures)
    moved = problem.backend.langevin(
        freedom.limits, bath, positions, motion.velocity, force, problem.config.seed, counter
    )
    if not moved.finite:
        raise FloatingPointError("the loss or its gradient is not finite")

    # Steps this long heat the particles; a friction that follows their temperature takes the heat out again.
    size = max(math.sqrt(moved.kick / freedom.coordinates), _LEAST_KICK * kick_size)
    positions, velocities = freedom.reflected(moved.positions, moved.velocities)
    return positions, Motion(
        min(length * (kick_size / size) ** _ADAPTING, _LONGEST_STEP * problem.engine.space.spacing),
        min(max(motion.friction + _THERMOSTAT * (moved.heat / freedom.coordinates - 1), 0.0), _MOST_FRICTION),
        velocities,
    )
