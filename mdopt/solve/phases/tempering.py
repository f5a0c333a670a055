"""Thermal motion under the prior, while the data take hold.

The energy is prior + k · misfit, in kT. As k rises the structure comes to match the data, and stays a typical
one of the prior in all that the data leave open. Meanwhile the data tune the prior's strength and size.
"""

import functools
import logging
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve import langevin
from mdopt.solve.grip import Grip
from mdopt.solve.langevin import Motion
from mdopt.solve.near_field import reach_for, read_near
from mdopt.solve.objective import Objective
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.phases.evening import evened_start
from mdopt.solve.phases.packing import packed_start
from mdopt.solve.potential import SAMPLED
from mdopt.solve.problem import Problem
from mdopt.solve.steering import FEWEST_THERMAL
from mdopt.statistics.radial import Histogram
from mdopt.terms.priors.base import PairPrior, Tuning
from mdopt.terms.softness import THERMAL, WARM

log = logging.getLogger(__name__)

_SHARE, _LONGEST = 0.8, 5000  # of the evaluations that are left when it begins; and more would gain nothing
_KICK = 0.55  # the longest steps that keep the temperature right to a few per cent
_LESSON = 20  # steps over which the misfit's pull is averaged, each time that the prior is tuned


class _Pace(NamedTuple):
    grip: Grip
    damping: float


_ATOMS = _Pace(Grip({0: 10, 1: 300}, 1.0), 0.02)  # at 300, the misfit is below counting noise
_MOLECULES = _Pace(Grip({0: 1, 0.7: 1, 0.85: 10, 1: 300}, 0.25), 0.004)
"""Molecules find their partners slowly, and a firm grip on their bonds would shorten the steps."""


@stored("tempering")
@dataclass(frozen=True)
class TemperingState:
    motion: Motion
    tuning: Tuning
    progress: float = 0.0
    misfit: float = 1.0
    """The data's loss at the latest step."""
    far: np.ndarray | None = None
    pull: np.ndarray | None = None
    """The sum, over this lesson's steps, of the pair potential that the misfit amounts to."""


class Tempering(Phase[TemperingState]):
    must_finish = True

    def __init__(self, problem: Problem, name: str, prior: PairPrior) -> None:
        super().__init__(problem, name)
        self._prior, self._pace = prior, _MOLECULES if problem.structure.molecules else _ATOMS
        self._table = functools.lru_cache(1)(lambda tuning: prior.table(self._histogram, tuning))

    @functools.cached_property
    def objective(self) -> Objective:
        return self.problem.objective(SAMPLED)

    @property
    def _histogram(self) -> Histogram:
        return self.objective.statistics[Histogram]

    def is_wanted(self, at: Configuration, clock: Clock) -> bool:
        return clock.budget - clock.done >= FEWEST_THERMAL

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, TemperingState]:
        log.info(
            "prior: %s. The structure moves under it for %s steps",
            self._prior.description,
            f"{_length(clock):,.0f}",
        )
        at = packed_start(self.problem, evened_start(self.problem, at)) if clock.done == 0 else at
        return at, TemperingState(langevin.at_rest(self.problem, self._pace.damping), Tuning())

    def step(self, at: Configuration, state: TemperingState, clock: Clock) -> Step[TemperingState]:
        objective, histogram = self.objective.melted(WARM * max(1 - state.progress, 0)), self._histogram
        per_kt, grip = (
            THERMAL / self.problem.structure.count,
            self._pace.grip.at(state.progress, state.misfit),
        )
        factors = {
            term: weight * (1 if term.melts else grip * THERMAL) for term, weight in objective.weights.items()
        }

        others = {term: factor for term, factor in factors.items() if term.statistic is not Histogram}
        with self.problem.backend.sharing(at.positions):
            begun, reach = objective.begun(at, forces_only=True), reach_for(self._prior.reach)
            reading, far = read_near(histogram, reach, at, state.far, clock.elapsed, firm=True)
            radial = objective.tally(Histogram, reading.value, factors, np.zeros(histogram.shape))
            bias = radial.slope + per_kt * self._table(state.tuning)
            rest = objective(at, others, begun | {Histogram: reading}, {Histogram: bias})
        positions, motion = langevin.step(
            self.problem,
            at.positions,
            state.motion,
            rest.slope,
            clock.done + 1,
            _KICK,
            self._pace.damping,
            scale=-1 / per_kt,
        )

        tuning, pull = state.tuning, radial.slope / per_kt + (0 if state.pull is None else state.pull)
        if (clock.elapsed + 1) % _LESSON == 0:
            tuning, pull = self._prior.learn(histogram.nodes, tuning, pull / _LESSON, reading.value), None
        misfit = radial.loss / (grip * THERMAL) + sum(
            term.weight * each.rw**2 for term, each in rest.estimates.items()
        )
        state = replace(
            state, motion=motion, tuning=tuning, progress=state.progress + 1 / _length(clock),
            misfit=misfit, far=far, pull=pull,
        )  # fmt: skip
        return Step(
            at.moved(positions),
            state,
            radial.loss + rest.loss,
            radial.estimates | rest.estimates,
            tuning=tuning,
        )

    def ending(self, step: Step[TemperingState], clock: Clock) -> Ending | None:
        return "done" if step.state.progress >= 1 else None

    def describe(self) -> str:
        return f"{self.name}: thermal motion under the prior, while the data take hold"


def _length(clock: Clock) -> float:
    return min(max(_SHARE * (clock.budget - clock.start), 1), _LONGEST)


def leg(problem: Problem) -> list[Phase]:
    steering = problem.steering
    return [Tempering(problem, "temper", steering.prior)] if steering.prior and steering.tempers else []
