"""A cluster's last descents: one that keeps its shape and bonds, and for a goal another that does not."""

from dataclasses import replace
from typing import Any

from mdopt.model.configuration import Configuration
from mdopt.solve.phases import descent
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.phases.descent import DescentState, FinalDescent
from mdopt.solve.phases.ordering import COOLINGS, Ordering
from mdopt.solve.problem import Problem
from mdopt.solve.steering import FEWEST_THERMAL
from mdopt.terms.softness import SHARP


class Refining(FinalDescent):
    least_progress = 0.002  # what no model can fit is often most of a cluster's misfit, and hides the gains

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, DescentState]:
        cluster = self.problem.steering.cluster
        home = cluster.start.positions if cluster and cluster.is_near_data else at.positions
        return super().begin(replace(at, home=home), previous, clock)

    def ending(self, step: Step[DescentState], clock: Clock) -> Ending | None:
        return self._end_of_progress(step, clock)

    def describe(self) -> str:
        return f"{super().describe()}, with the shape and the bonds kept"


class Releasing(FinalDescent):
    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, DescentState]:
        return super().begin(replace(at, home=None), previous, clock)


class Holding(FinalDescent):
    """With every particle fixed, one evaluation finds all that there is to fit."""

    def ending(self, step: Step[DescentState], clock: Clock) -> Ending | None:
        return "done"


def approach(problem: Problem) -> list[Phase]:
    cluster = problem.steering.cluster
    if not cluster or cluster.is_held:
        return []
    if cluster.is_near_data or problem.config.fit.max_evaluations < FEWEST_THERMAL:
        return descent.coarse(problem)
    return [Ordering(problem, cooling, cluster) for cooling in COOLINGS]


def leg(problem: Problem) -> list[Phase]:
    cluster, goal = problem.steering.cluster, problem.config.fit
    if cluster and cluster.is_held:
        return [Holding(problem, "final", SHARP)]
    has_goal = goal.tolerance is not None or goal.chi_squared
    return [Refining(problem, "refine", SHARP), *([Releasing(problem, "final", SHARP)] if has_goal else [])]
