"""Annealing for any coordination, in which every step counts all that it follows."""

from dataclasses import dataclass, replace

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve.langevin import Motion
from mdopt.solve.near_field import read_near
from mdopt.solve.phases import descent
from mdopt.solve.phases.base import Clock, Phase, Step
from mdopt.solve.phases.melting import FEWEST_EVALUATIONS, MELT, NEAR, Melting
from mdopt.solve.phases.networking import Networking
from mdopt.solve.problem import Problem
from mdopt.statistics.radial import Histogram
from mdopt.terms.restraints.coordination import networks_of
from mdopt.terms.softness import THERMAL, WARM

_QUENCH = 0.06  # the share of its length that goes from warm to cold, when no bond changes any more
_DATA_WEIGHTS = (
    1.0,
    4 * THERMAL,
)  # cold and warm: a first peak that is firmly held bars every change of partner


@stored("annealing")
@dataclass(frozen=True)
class AnnealingState:
    hottest: float
    motion: Motion
    progress: float = 0.0
    far: np.ndarray | None = None
    """The node weights of the far pairs, as last counted."""


class Annealing(Melting[AnnealingState]):
    def first_state(self, hottest: float, motion: Motion) -> AnnealingState:
        return AnnealingState(hottest, motion)

    def step(self, at: Configuration, state: AnnealingState, clock: Clock) -> Step[AnnealingState]:
        objective = self.objective.melted(
            float(np.interp(state.progress, [0, 1 - _QUENCH, 1], [state.hottest, WARM, 0]))
        )
        readings, far = objective.begun(at), None
        if histogram := objective.statistics.get(Histogram):
            reach = NEAR * self.problem.engine.space.spacing
            readings[Histogram], far = read_near(histogram, reach, at, state.far, clock.elapsed)
        factors = self.factors(objective, _DATA_WEIGHTS)
        loss, gradient, estimates = objective(at, factors, readings, {Histogram: self.prior})
        positions, motion = self.moved(at, state.motion, gradient, clock)
        state = replace(state, motion=motion, progress=state.progress + 1 / self.length(clock), far=far)
        return Step(at.moved(positions), state, loss, estimates)

    def describe(self) -> str:
        return f"{self.name}: melted and cooled, if descent leaves the wrong coordination"


def leg(problem: Problem) -> list[Phase]:
    config, structure = problem.config, problem.structure
    rebonds = any(each.rebonds and each.weight for each in problem.restraints)
    if config.fit.method != "auto" or config.fit.max_evaluations < FEWEST_EVALUATIONS or not rebonds:
        return []
    finer = [
        blur
        for blur in descent.useful_blurs(problem)
        if blur < MELT.blur / 2 and not problem.steering.tempers
    ]
    networks = networks_of(problem.restraints, len(structure.names))
    is_network = networks and config.is_steered and not (structure.molecules or structure.space.is_open)
    first = Networking(problem, "anneal", networks) if is_network else Annealing(problem, "anneal")
    return [first, *descent.stages(problem, "settle", finer)]
