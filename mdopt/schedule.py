"""The stages of a fit, from coarse to fine, and when to move on.

A pair feels only the local slope of the residual. With the residual blurred it feels far-off misfit too,
so each stage leaves the next one only short moves to make.
"""

from __future__ import annotations

from collections.abc import Sequence

from mdopt.problem import Problem
from mdopt.stage import FINAL, Stage

_BLURS = (0.15, 0.05, 0.017, 0.006)
WINDOW = 10
"""A coarse stage is judged on this many evaluations."""


def plan(problem: Problem) -> list[Stage]:
    finest = min(target.finest_blur for target in problem.targets)
    blurs = [blur for blur in _BLURS if blur >= finest] or [_BLURS[0]]
    # A stage needs a few evaluations to be of any use.
    blurs = blurs[: problem.config.fit.max_evaluations // 5]
    return [*(Stage(f"coarse {number}", blur) for number, blur in enumerate(blurs, 1)), FINAL]


def stride(problem: Problem, stage: Stage) -> float:
    """How far a particle may move in one step."""
    return problem.structure.spacing * max(2 * stage.blur, 0.02)


def allowance(stages_left: int, evaluations_left: int) -> int:
    """The most evaluations that a coarse stage may take, leaving the later ones their share."""
    return max(1, min(evaluations_left * 2 // (stages_left + 2), 300))


def has_settled(problem: Problem, stage: Stage, losses: Sequence[float]) -> bool:
    """Whether a coarse stage, with these losses so far, has done its part or has stopped gaining."""
    # Sharpening the edges brings back a part of the counting noise, so going far below that is wasted.
    noise = sum(target.weight * min(0.2 * target.counting_noise, 0.01) ** 2 for target in problem.targets)
    if stage.blur < _BLURS[0] and any(target.shortest_scale for target in problem.targets):
        noise /= 1000  # the outer logarithmic bins are far more precise than Rw can tell
    if len(losses) > WINDOW // 2 and 0 <= losses[-1] < noise:
        return True
    least_gain = 0.05 if stage.blur == _BLURS[0] else 0.15  # only the first can move particles far
    return len(losses) > WINDOW and losses[-1 - WINDOW] - losses[-1] < least_gain * abs(losses[-1])
