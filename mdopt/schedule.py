"""The stages of a fit, from coarse to fine, and when to move on.

A pair feels only the local slope of the residual. With the residual blurred it feels far-off misfit too,
so each stage leaves the next one only short moves to make.
"""

from __future__ import annotations

from collections.abc import Sequence

from mdopt.problem import Problem
from mdopt.stage import FINAL, Stage

_BLURS = (0.15, 0.06, 0.024, 0.01, 0.004)
WINDOW = 6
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


def has_settled(losses: Sequence[float]) -> bool:
    """Whether a coarse stage, with these losses so far, has done its part."""
    if len(losses) <= WINDOW:
        return False
    return losses[-1] > 0.8 * losses[-1 - WINDOW] or losses[-1] < 1e-5
