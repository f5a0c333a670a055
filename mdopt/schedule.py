"""The stages of a fit, from coarse to fine, and when to move on.

A pair feels only the local slope of the residual. With the residual blurred it feels far-off misfit too,
so each stage leaves the next one only short moves to make.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from mdopt import annealing
from mdopt.problem import Problem
from mdopt.restraints.base import THERMAL
from mdopt.restraints.energy import Energy
from mdopt.stage import ANNEAL, BLURS, FINAL, Stage
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

WINDOW = 10
"""A coarse stage is judged on this many evaluations."""
LONGEST = 300
"""It takes no more than this many, whatever the budget."""


def plan(problem: Problem) -> list[Stage]:
    finest = min(target.finest_blur for target in problem.targets)
    blurs = [blur for blur in BLURS if blur >= finest] or [BLURS[0]]
    # A stage needs a few evaluations to be of any use.
    blurs = blurs[: problem.config.fit.max_evaluations // 5]
    stages = [Stage(f"coarse {number}", blur) for number, blur in enumerate(blurs, 1)]
    if annealing.is_possible(problem):
        stages += [ANNEAL, *(Stage(f"settle {number}", blur) for number, blur in enumerate(blurs[2:], 1))]
    return [*stages, FINAL]


def stride(problem: Problem, stage: Stage) -> float:
    """How far a particle may move in one step."""
    return problem.structure.spacing * max(2 * stage.blur, 0.02)


def step_scales(problem: Problem) -> Callable[[Array], Array] | None:
    """On logarithmic bins, the (N, 1) share of the stride that suits each particle at given positions.

    A close pair matters as much as a distant one there, and must move as much less. So must a heavy particle,
    whose pairs can empty or overfill a bin on their own.
    """
    shortest = min((each.shortest_scale for each in problem.targets if each.shortest_scale), default=None)
    if shortest is None:
        return None
    backend, weights, furthest = problem.backend, problem.structure.weights, 0.5 * problem.structure.spacing
    lightness: Array = 1.0
    if weights is not None:
        lightness = backend.to_device(1 / np.maximum(np.abs(weights) / np.abs(weights).mean(), 1))

    def scales(positions: Array) -> Array:
        nearest = problem.engine.neighbours(positions, furthest).nearest()
        return (lightness * backend.xp.maximum(nearest, min(shortest, furthest)) / furthest)[:, None]

    return scales


def allowance(stages_left: int, evaluations_left: int) -> int:
    """The most evaluations that a coarse stage may take, leaving the later ones their share."""
    return max(1, evaluations_left * 2 // (stages_left + 2))


def yardstick(problem: Problem, loss: float, comparisons: Iterable[Comparison]) -> float:
    """What a gain is measured against: the loss itself, unless an energy gives it an arbitrary zero."""
    if not any(isinstance(each, Energy) for each in problem.restraints):
        return abs(loss)
    return THERMAL + sum(
        target.weight * each.rw**2 for target, each in zip(problem.targets, comparisons, strict=True)
    )


def has_settled(problem: Problem, stage: Stage, losses: Sequence[float], size: float) -> bool:
    """Whether a coarse stage has done its part or has stopped gaining. `size` is the last loss's yardstick."""
    # Sharpening the edges brings back a part of the counting noise, so going far below that is wasted.
    noise = sum(target.weight * min(0.2 * target.counting_noise, 0.01) ** 2 for target in problem.targets)
    if not stage.is_first and any(target.shortest_scale for target in problem.targets):
        noise /= 1000  # the outer logarithmic bins are far more precise than Rw can tell
    if len(losses) > WINDOW // 2 and losses[-1] >= 0 and size < noise:
        return True
    least_gain = 0.05 if stage.is_first else 0.15
    return len(losses) > WINDOW and losses[-1 - WINDOW] - losses[-1] < least_gain * size
