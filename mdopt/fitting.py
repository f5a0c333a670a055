"""The fit loop: one evaluation a step, through the stages, until there is a reason to stop."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field

import numpy as np

from mdopt import annealing, schedule
from mdopt.assessment import Assessment, assess, closest_pair, repaired, shortfall
from mdopt.devices import device_errors
from mdopt.errors import InputError, RunError
from mdopt.objective import Objective
from mdopt.optimizers import METHODS
from mdopt.optimizers.base import Landscape
from mdopt.problem import Problem
from mdopt.stage import ANNEAL, FINAL, Stage
from mdopt.state import State, StopReason
from mdopt.symmetry import break_symmetry
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

_REVIEW_EVERY = 20
"""Evaluations between exact recounts that ask whether the final stage still gains."""
_PATIENCE = 60


@dataclass(frozen=True, eq=False)
class Result:
    """What `mdopt.fit` returns. Only the first five fields are public."""

    positions: np.ndarray = field(repr=False)
    """(N, D) float64, in input order and not wrapped."""
    rw: dict[str, float]
    """By target name, from an exact recount."""
    stop_reason: str
    """ "tolerance", "converged" or "max_evaluations"."""
    evaluations: int
    closest_pair: float
    assessment: Assessment = field(repr=False)


class Fit:
    """Call `step` until `state.stop_reason` is set. Between steps, `state` can be saved and restored."""

    def __init__(self, problem: Problem, state: State | None = None) -> None:
        self.problem, self.stages, self._goal = problem, schedule.plan(problem), problem.config.fit
        self.estimates: list[Comparison] = []
        """The targets' smoothed models at the latest evaluation."""
        self._scales = schedule.step_scales(problem)
        self._objective: Objective | None = None
        self._assessed: tuple[Array, Assessment] | None = None
        self.state = state or State({"positions": problem.backend.to_device(problem.positions)})
        if self.state.stage not in (stage.name for stage in self.stages):
            self._enter(self.stages[0] if state is None else FINAL)

    @property
    def stage(self) -> Stage:
        return next(stage for stage in self.stages if stage.name == self.state.stage)

    @property
    def positions(self) -> Array:
        return self.state.memory["positions"]

    def step(self) -> None:
        """Make one evaluation. Raises RunError, with the state unharmed, if the loss is not finite."""
        state, stage = self.state, self.stage
        if state.evaluations == 0:
            if (self._goal.tolerance or self._goal.chi_squared) and self._stop_if_met():
                return
            state.memory["positions"] = break_symmetry(self.problem, self.positions)
        try:
            if stage == ANNEAL:
                self.estimates = annealing.step(self.problem, self._objective_of(stage), state)
            else:
                METHODS[self._goal.method](state.memory, self._landscape(stage))
        except FloatingPointError as error:
            raise RunError(
                f"{error} at evaluation {state.evaluations + 1}; the last good positions are kept. "
                "Look for a restraint or weight that can overflow or divide by zero."
            ) from None
        state.evaluations += 1
        state.losses = [*state.losses[-schedule.WINDOW :], state.memory["loss"]]
        rws = [each.rw for each in self.estimates]
        state.record([state.evaluations, self.stages.index(stage), state.memory["loss"], *rws])

        if (
            state.evaluations >= state.next_recount
            and shortfall(self.estimates, self._goal) < 1
            and self._stop_if_met()
        ):
            return
        if state.evaluations >= self._goal.max_evaluations:
            self._stop("max_evaluations")
        elif stage == FINAL:
            self._review_progress()
        elif (has_run := self._has_run_its_course(stage)) or self._is_out_of_time(stage):
            number = self.stages.index(stage)
            if has_run and state.settled == number:
                state.settled += 1
            following = self.stages[number + 1]
            self._enter(FINAL if following == ANNEAL and not self._should_anneal() else following)

    def carry_on(self) -> None:
        """Take up a finished fit again, from its result.

        The later stages cannot make the long moves of one that was cut short, so that is repeated if there is time.
        """
        state, stage = self.state, self.stage
        state.stop_reason = None
        coarse = list(itertools.takewhile(lambda each: each not in (ANNEAL, FINAL), self.stages))
        if state.settled < len(coarse) and self._goal.max_evaluations >= 2 * state.evaluations:
            stage = coarse[state.settled]
        self._enter(ANNEAL if stage == FINAL and self._should_anneal() else stage)

    def result(self) -> Result:
        """The current positions, judged exactly. Changes nothing."""
        assessment = self._assess(self.positions)
        return Result(
            self.problem.backend.to_host(self.positions).copy(),
            {name: each.rw for name, each in assessment.comparisons.items()},
            self.state.stop_reason or "",
            self.state.evaluations,
            closest_pair(self.problem, self.positions),
            assessment,
        )

    def _objective_of(self, stage: Stage) -> Objective:
        if self._objective is None or self._objective.stage != stage:
            self._objective = (
                self.problem.final_objective if stage == FINAL else self.problem.objective(stage)
            )
        return self._objective

    def _should_anneal(self) -> bool:
        return ANNEAL in self.stages and annealing.is_needed(self.problem, self.state)

    def _landscape(self, stage: Stage) -> Landscape:
        problem, backend, objective = self.problem, self.problem.backend, self._objective_of(stage)

        def evaluate(positions: Array) -> tuple[float, Array]:
            loss, gradient, self.estimates = objective(positions)
            if not (math.isfinite(loss) and math.isfinite(backend.dot(gradient, gradient))):
                raise FloatingPointError("the loss or its gradient is not finite")
            return loss, problem.freedom.usable(gradient, positions)

        return Landscape(
            backend, evaluate, problem.freedom.confine, schedule.stride(problem, stage), self._scales,
            np.float32 if problem.engine.precision == "mixed" else np.float64,
        )  # fmt: skip

    def _enter(self, stage: Stage) -> None:
        state = self.state
        state.memory, state.losses = {"positions": self.positions}, []
        state.stage, state.best_misfit = stage.name, math.inf
        state.stage_start = state.last_progress = state.evaluations

    def _has_run_its_course(self, stage: Stage) -> bool:
        state = self.state
        if stage == ANNEAL:
            return annealing.is_over(state)
        size = schedule.yardstick(self.problem, state.losses[-1], self.estimates)
        return bool(
            state.memory["stuck"]
            or state.evaluations - state.stage_start >= schedule.LONGEST
            or schedule.has_settled(self.problem, stage, state.losses, size)
        )

    def _is_out_of_time(self, stage: Stage) -> bool:
        state, later = self.state, self.stages[self.stages.index(stage) :]
        left = later.index(ANNEAL) + 1 if ANNEAL in later else len(later)
        allowed = schedule.allowance(left, self._goal.max_evaluations - state.stage_start)
        return stage != ANNEAL and state.evaluations - state.stage_start >= allowed

    def _review_progress(self) -> None:
        """The smooth loss can fall for ever without the exact counts improving, so those decide."""
        state = self.state
        if self._goal.tolerance == 0:
            if state.memory["stuck"]:
                self._enter(FINAL)
            return
        if not state.memory["stuck"] and (state.evaluations - state.stage_start) % _REVIEW_EVERY == 0:
            comparisons = self._assess(self.positions).comparisons.values()
            misfit = state.memory["loss"] + sum(
                target.weight * (each.rw if each.worst_bin is None else max(each.worst_bin, 0.5)) ** 2
                for target, each in zip(self.problem.targets, comparisons, strict=True)
            )
            if misfit < state.best_misfit - 0.02 * schedule.yardstick(self.problem, misfit, comparisons):
                state.best_misfit, state.last_progress = misfit, state.evaluations
        if state.memory["stuck"] or state.evaluations - state.last_progress >= _PATIENCE:
            self._stop("converged")

    def _assess(self, positions: Array) -> Assessment:
        if self._assessed is None or self._assessed[0] is not positions:
            self._assessed = positions, assess(self.problem, positions)
        return self._assessed[1]

    def _stop_if_met(self) -> bool:
        candidate = repaired(self.problem, self.positions) if self.state.evaluations else self.positions
        assessment = self._assess(candidate)
        if assessment.meets(self._goal):
            self.state.memory, self.state.stop_reason = {"positions": candidate}, "tolerance"
            return True
        close = shortfall(list(assessment.comparisons.values()), self._goal) < 1.1
        self.state.next_recount = self.state.evaluations + (3 if close else 8)
        return False

    def _stop(self, reason: StopReason) -> None:
        self.state.memory = {"positions": repaired(self.problem, self.positions)}
        self.state.stop_reason = "tolerance" if self._assess(self.positions).meets(self._goal) else reason


def fit(problem: Problem) -> Result:
    """Fit a problem from `mdopt.load` as its [fit] section says. Writes no file and leaves `problem` as it is."""
    if not isinstance(problem, Problem):
        raise InputError(
            f"mdopt.fit takes a problem, not {type(problem).__name__}. Use mdopt.load(path) for one."
        )
    with device_errors():
        run = Fit(problem)
        while run.state.stop_reason is None:
            run.step()
        return run.result()
