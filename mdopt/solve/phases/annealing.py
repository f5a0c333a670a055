"""Melting and cooling, to rearrange the bonds that descent cannot.

Bonds change partners only while they are worth some tens of kT. So the temperature stays at THERMAL, and it
is the terms that harden: slowly from hot to warm, while the network forms, then quickly to their final
stiffness. The network is decided at short range, so only near pairs feel the data, which makes a step cheap.
"""

import functools
import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve import langevin
from mdopt.solve.langevin import Motion
from mdopt.solve.near_field import read_near
from mdopt.solve.objective import Objective
from mdopt.solve.phases import descent
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.phases.evening import evened_start
from mdopt.solve.problem import Problem
from mdopt.statistics.neighbours import Neighbourhood
from mdopt.statistics.radial import Histogram
from mdopt.terms.priors.base import Tuning
from mdopt.terms.softness import THERMAL, WARM, Softness

log = logging.getLogger(__name__)

MELT = Softness(0.08, 1.0, thermal=True)  # blurred by about as much as particles rattle in a melt
_SHARE = 0.5  # of the evaluations that are left when it begins
_QUENCH = 0.06  # the share of its length that goes from warm to cold, when no bond changes any more
_FEWEST_EVALUATIONS = 200  # a shorter anneal only undoes the descent before it
_TOLERATED = 0.01  # of the centres: a whole anneal leaves about as many with the wrong count
_NETWORK = 0.1  # with fewer wrong than this there is a network worth keeping, so it is only warmed
_WARMED = 0.65  # the `melt` at which defects still move but the network keeps its shape
_DATA_WEIGHTS = (
    1.0,
    4 * THERMAL,
)  # cold and warm: a first peak that is firmly held bars every change of partner
_KICK, _DAMPING = 0.75, 0.01  # bolder than in sampling, since only the end counts
_NEAR = 2.6  # in spacings: pairs feel the data up to here, which takes in the rings of a network


@stored("annealing")
@dataclass(frozen=True)
class AnnealingState:
    hottest: float
    motion: Motion
    progress: float = 0.0
    far: np.ndarray | None = None
    """The node weights of the far pairs, as last counted."""


class Annealing(Phase[AnnealingState]):
    @functools.cached_property
    def objective(self) -> Objective:
        return self.problem.objective(MELT)

    @functools.cached_property
    def _prior(self) -> np.ndarray | None:
        """As a bias on the loss."""
        prior, per_kt = self.problem.steering.prior, THERMAL / self.problem.structure.count
        return per_kt * prior.table(self.objective.statistics[Histogram], Tuning()) if prior else None

    def _unmet_share(self, at: Configuration) -> float:
        restraints = [each for each in self.problem.restraints if each.rebonds and each.weight]
        near = Neighbourhood.exact(self.problem.engine, at, max(each.reach for each in restraints))
        return max(each.unmet_share(near) for each in restraints)

    def is_wanted(self, at: Configuration, clock: Clock) -> bool:
        return (
            clock.budget - clock.done >= _SHARE * _FEWEST_EVALUATIONS and self._unmet_share(at) > _TOLERATED
        )

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, AnnealingState]:
        problem, share = self.problem, self._unmet_share(at)
        melts = share > _NETWORK
        log.info(
            "%.3g%% of centres have the wrong coordination, so the structure is %s and cooled in %s steps",
            100 * share, "melted" if melts else "warmed", f"{_length(clock):,.0f}",
        )  # fmt: skip
        motion = langevin.at_rest(problem, _DAMPING)
        return evened_start(problem, at) if melts else at, AnnealingState(1.0 if melts else _WARMED, motion)

    def step(self, at: Configuration, state: AnnealingState, clock: Clock) -> Step[AnnealingState]:
        objective = self.objective.melted(
            float(np.interp(state.progress, [0, 1 - _QUENCH, 1], [state.hottest, WARM, 0]))
        )
        of_data = objective.softness.between(*_DATA_WEIGHTS)
        factors = {
            term: weight * (1 if term.melts else of_data) for term, weight in objective.weights.items()
        }
        readings, far = objective.begun(at), None
        if histogram := objective.statistics.get(Histogram):
            reach = _NEAR * self.problem.engine.space.spacing
            readings[Histogram], far = read_near(histogram, reach, at, state.far, clock.elapsed)
        loss, gradient, estimates = objective(at, factors, readings, {Histogram: self._prior})
        to_force = -self.problem.structure.count / THERMAL
        positions, motion = langevin.step(
            self.problem,
            at.positions,
            state.motion,
            gradient,
            clock.done + 1,
            _KICK,
            _DAMPING,
            scale=to_force,
        )
        state = replace(state, motion=motion, progress=state.progress + 1 / _length(clock), far=far)
        return Step(at.moved(positions), state, loss, estimates)

    def ending(self, step: Step[AnnealingState], clock: Clock) -> Ending | None:
        return "done" if step.state.progress >= 1 else None

    def describe(self) -> str:
        return f"{self.name}: melted and cooled, if descent leaves the wrong coordination"


def _length(clock: Clock) -> float:
    return max(_SHARE * (clock.budget - clock.start), 1)


def leg(problem: Problem) -> list[Phase]:
    goal, rebonds = problem.config.fit, any(each.rebonds and each.weight for each in problem.restraints)
    if goal.method != "auto" or goal.max_evaluations < _FEWEST_EVALUATIONS or not rebonds:
        return []
    finer = [
        blur
        for blur in descent.useful_blurs(problem)
        if blur < MELT.blur / 2 and not problem.steering.tempers
    ]
    return [Annealing(problem, "anneal"), *descent.stages(problem, "settle", finer)]
