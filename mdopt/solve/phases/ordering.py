"""Thermal motion that brings a rough cluster into order.

A curve of free scale is fitted as well by a disordered cluster at a large scale as by the true one at its own. So
here the model is given too small a scale, and can only come near the data by the sharpest contrast: with every
pair on a peak. The data's grip rises slowly, while the prior keeps the cluster whole and near its start.

Such a model would also gain by any bond too many. So the remote pairs place the particles first, and the near ones
have their full say only when it is too cold to change partners.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve import langevin
from mdopt.solve.clusters import Cluster
from mdopt.solve.langevin import Motion
from mdopt.solve.objective import Objective
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.problem import Problem
from mdopt.terms.priors.cluster import Mooring
from mdopt.terms.softness import THERMAL, Softness

_BLUR = 0.05  # in spacings: pairs can pass from one peak to the next, and the peaks stay apart
_CONTRAST = 0.45  # so low that no disorder can make up for it
_LONGEST = 10_000  # evaluations in all: more would gain nothing
_KICK, _DAMPING = 0.55, 0.02  # as in tempering


class Cooling(NamedTuple):
    name: str
    share: float
    """Of the evaluations."""
    grips: tuple[float, float]
    """The first and the last, in kT per particle for a loss of 1."""
    remote: bool


COOLINGS = Cooling("order", 0.7, (5.0, 50.0), True), Cooling("tighten", 0.08, (40.0, 1000.0), False)
"""Bonds change partners freely at a grip of 5, and no longer at 30."""


@stored("ordering")
@dataclass(frozen=True)
class OrderingState:
    motion: Motion
    progress: float = 0.0


class Ordering(Phase[OrderingState]):
    must_finish = True

    def __init__(self, problem: Problem, cooling: Cooling, cluster: Cluster) -> None:
        super().__init__(problem, cooling.name)
        self._cooling, self._cluster = cooling, cluster

    @functools.cached_property
    def objective(self) -> Objective:
        demands = self.problem.demands
        guides = [each for each in demands.guides if each not in self._cluster.keeping]
        guides += self._cluster.cores(wide=True)
        softness = Softness(_BLUR, thermal=True, contrast=_CONTRAST, remote=self._cooling.remote)
        return Objective(
            demands.engine, [*demands.terms, *guides, Mooring(demands.engine, loose=True)], softness
        )

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, OrderingState]:
        motion = (
            previous.motion
            if isinstance(previous, OrderingState)
            else langevin.at_rest(self.problem, _DAMPING)
        )
        return at, OrderingState(motion)

    def step(self, at: Configuration, state: OrderingState, clock: Clock) -> Step[OrderingState]:
        first, last = self._cooling.grips
        of_data = THERMAL * first * (last / first) ** state.progress
        factors = {
            term: weight * (of_data if term.target else 1) for term, weight in self.objective.weights.items()
        }
        loss, gradient, estimates = self.objective(at, factors)
        positions, motion = langevin.step(
            self.problem, at.positions, state.motion, gradient, clock.done + 1, _KICK, _DAMPING,
            scale=-len(gradient) / THERMAL,
        )  # fmt: skip
        progress = state.progress + 1 / (self._cooling.share * min(clock.budget, _LONGEST))
        return Step(at.moved(positions), OrderingState(motion, progress), loss, estimates)

    def ending(self, step: Step[OrderingState], clock: Clock) -> Ending | None:
        return "done" if step.state.progress >= 1 else None

    def describe(self) -> str:
        pairs = "remote" if self._cooling.remote else "all"
        return f"{self.name}: thermal motion that sharpens {pairs} pairs, as the start is far from the data"
