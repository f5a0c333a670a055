"""The phases of a sample: Langevin steps on a potential that is learnt on the way.

A fit's result is held by stiff springs alone, which only short steps can follow. In the warm-up the multipliers
take over, the springs soften and the step grows. After it, time passes in rounds. A round lasts until the
particles have left the places where it found them, or until it is plain that they will not.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mdopt.analysis.mixing import MIXED, overlap
from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve import langevin
from mdopt.solve.langevin import Motion
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.potential import SAMPLED, Potential
from mdopt.solve.problem import Problem
from mdopt.terms.priors.base import Tuning
from mdopt.terms.repair import repaired
from mdopt_kernels.interface import Array

_KICK, _DAMPING = (
    0.3,
    0.02,
)  # short enough steps for the right temperature, and little friction, for fast mixing
_FIRST_STEP = 0.001  # in spacings: safe under a fit's stiff springs
_GROWTH = 1.005  # of the step, in each one of the warm-up: slow enough for the multipliers to follow
_OF_FIRST_EDGE, _OF_CEILING = 0.1, 0.3  # the longest step on logarithmic bins; and the first, of the longest
_SPRING_PHASE = 1.0  # radians per step of the springs' fastest vibration; beyond 2 it is unstable
_LEARNING = (
    0.01  # of the springs' pull, added to the multipliers in a step; above the friction they would ring
)
_FADING = 300  # learning slows as 1 / (1 + evaluations of drawing / this), so that the mean converges
_MOST_STRAIN = (
    5.0  # in kT per particle: what a misfit that stays may cost, or flawed data would freeze a liquid
)
_CALM = 30  # the warm-up ends when the step has not grown for this many evaluations
_SHORTEST_ROUND, _CHECK_EVERY = (
    100,
    20,
)  # velocities are forgotten in the first; the second keeps checks cheap
_PATIENCE = 500  # evaluations before a round may be given up, as particles first rattle in their cages
_LONGEST_ROUND = 3000  # it is given up if the overlap, decaying as it has, would take longer than this
_LEAST_GAIN = 0.2  # equilibration ends with the first round whose mean curves gain less than this share
_LONGEST_EQUILIBRATION = 3000  # or with the first that ends later than this
_FEWEST_ROUNDS = 4  # of a liquid, whose Newton steps gain even where counting noise hides it
_NEWTON = 0.7  # the share of a Newton step that is taken after each round, as the relation is approximate
_FLAWED = (
    0.01  # of the most strain: a mean misfit that costs more is in the data, and no step would remove it
)
_WARM_UP, _LONGEST_WARM_UP = 600, 1500  # evaluations: for a step that grows at each one, and for any


@stored("chain")
@dataclass
class ChainState:
    starts: int
    """How many fits have been begun."""
    motion: Motion
    longest_step: float
    springs: list[float]
    multipliers: np.ndarray
    stiffness: float = 0.0
    calm: int = 0
    """The steps since `longest_step` last grew."""
    round_start: int = 0
    origin: Array = None
    """The positions when the round began."""
    weight_sums: np.ndarray | None = None
    """Over the round."""
    misfits: list[float] = field(default_factory=list)
    """Of each round's mean curves."""
    solid: bool = False
    """Whether the latest frame was drawn without the particles having mixed."""
    tuning: Tuning | None = None
    """Of the prior, if there is one."""
    round_length: int = _PATIENCE
    """Of the latest round that has ended, or a guess."""
    pull_sums: np.ndarray | None = None
    """Of the multipliers and the springs' pull together, over the `pulls` steps of drawing."""
    pulls: int = 0


class Thermal(Phase[ChainState]):
    """Langevin steps, in rounds."""

    def __init__(self, problem: Problem, name: str, potential: Potential) -> None:
        super().__init__(problem, name)
        self.potential, self._most_strain = potential, _MOST_STRAIN * problem.structure.count

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, ChainState]:
        self._begin_round(at, previous, clock.done)
        return at, previous

    def step(
        self, at: Configuration, state: ChainState, clock: Clock, learning: float = 1.0
    ) -> Step[ChainState]:
        """Its loss is the springs' energy."""
        pair_potential = self.potential.prior(state.tuning) + state.multipliers
        gradient, weights, misfit = self.potential.gradient(
            at, pair_potential, state.springs, state.stiffness
        )
        positions, motion = langevin.step(
            self.problem, at.positions, state.motion, gradient, clock.done + 1, _KICK, _DAMPING, scale=-1.0
        )
        energy = state.stiffness * misfit.loss
        # The leak stops the multipliers at most_strain / energy times the pull.
        change = state.stiffness * misfit.slope - min(energy / self._most_strain, 1) * state.multipliers
        self._note(state, state.multipliers + state.stiffness * misfit.slope)
        state.multipliers = state.multipliers + (learning * _LEARNING) * change
        self._adapt(state, motion.step, misfit.loss, weights)
        state.motion = replace(motion, step=min(motion.step, state.longest_step))
        return Step(at.moved(positions), state, energy, misfit.estimates, tuning=state.tuning)

    def _adapt(self, state: ChainState, step: float, misfit: float, weights: np.ndarray) -> None:
        state.weight_sums = state.weight_sums + weights

    def _note(self, state: ChainState, pull: np.ndarray) -> None:
        """`pull` is all of the pair potential that the data have made."""

    def _begin_round(self, at: Configuration, state: ChainState, done: int) -> None:
        state.round_start, state.origin, state.weight_sums = (
            done,
            at.positions,
            np.zeros_like(state.multipliers),
        )

    def _end_round(self, at: Configuration, state: ChainState, done: int) -> None:
        state.round_length = done - state.round_start
        self._begin_round(at, state, done)

    def _overlap_at_end(self, at: Configuration, state: ChainState, done: int) -> float | None:
        """With the round's start, if the round ends here."""
        steps = done - state.round_start
        if steps < _SHORTEST_ROUND or steps % _CHECK_EVERY:
            return None
        left = overlap(self.problem.demands, state.origin, at.positions)
        return (
            None if left > MIXED and (steps < _PATIENCE or left < MIXED ** (steps / _LONGEST_ROUND)) else left
        )


class WarmUp(Thermal):
    @property
    def _ceiling(self) -> float:
        """A step must not jump the potential's finest detail, as it would in a gas or on logarithmic bins."""
        first_edge = min(each.shortest_scale for each in self.problem.targets)
        return min(SAMPLED.blur * self.problem.engine.space.spacing, _OF_FIRST_EDGE * first_edge)

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, ChainState]:
        step = min(_FIRST_STEP * self.problem.engine.space.spacing, _OF_CEILING * self._ceiling)
        springs, multipliers = self.potential.unit_springs(at, step), np.zeros(self.potential.histogram.shape)
        tuning = (previous.tuning or Tuning()) if self.problem.steering.prior else None
        return at, ChainState(
            previous.starts, Motion(step, _DAMPING), step, springs, multipliers, tuning=tuning
        )

    def _adapt(self, state: ChainState, step: float, misfit: float, weights: np.ndarray) -> None:
        """Lengthen the step if the forces allow it; the springs follow."""
        grows = state.longest_step < min(step, self._ceiling)
        state.longest_step *= _GROWTH if grows else 1
        state.calm = 0 if grows else state.calm + 1
        stable = (_SPRING_PHASE / state.longest_step) ** 2
        state.stiffness = self._most_strain / max(misfit, self._most_strain / stable)

    def ending(self, step: Step[ChainState], clock: Clock) -> Ending | None:
        return "done" if step.state.calm >= _CALM or clock.elapsed >= _LONGEST_WARM_UP else None


class Equilibration(Thermal):
    def ending(self, step: Step[ChainState], clock: Clock) -> Ending | None:
        state, misfits = step.state, step.state.misfits
        if (left := self._overlap_at_end(step.at, state, clock.done)) is None or state.weight_sums is None:
            return None
        weights, is_liquid = state.weight_sums / (clock.done - state.round_start), left <= MIXED
        misfits.append(self.potential.misfit(weights, state.springs, step.at).loss)
        if is_liquid and state.stiffness * misfits[-1] < _FLAWED * self._most_strain:
            state.multipliers = state.multipliers + _NEWTON * self.potential.newton_step(
                weights, state.springs, step.at
            )
        self._end_round(step.at, state, clock.done)
        gains = (
            len(misfits) < (_FEWEST_ROUNDS if is_liquid else 2)
            or misfits[-1] < (1 - _LEAST_GAIN) * misfits[-2]
        )
        return None if gains and clock.elapsed < _LONGEST_EQUILIBRATION else "done"


class Drawing(Thermal):
    """Each round ends with a frame."""

    def _note(self, state: ChainState, pull: np.ndarray) -> None:
        state.pull_sums, state.pulls = (
            pull if state.pull_sums is None else state.pull_sums + pull,
            state.pulls + 1,
        )

    def step(
        self, at: Configuration, state: ChainState, clock: Clock, learning: float = 1.0
    ) -> Step[ChainState]:
        step = super().step(at, state, clock, learning / (1 + clock.elapsed / _FADING))
        if (left := self._overlap_at_end(step.at, state, clock.done + 1)) is None:
            return step
        state.solid = left > MIXED
        self._end_round(step.at, state, clock.done + 1)
        return replace(step, frame=repaired(self.problem.demands, step.at))

    def ending(self, step: Step[ChainState], clock: Clock) -> Ending | None:
        return "done" if self.starts_again(step.state.solid) else None

    def starts_again(self, solid: bool) -> bool:
        """A solid keeps its topology, so only another random start gives another one."""
        return solid and self.problem.starts_at_random


def usual_lengths(state: Any) -> tuple[int, int, int]:
    """The evaluations to expect of the warm-up, the equilibration and a frame, given any phase's state."""
    length = state.round_length if isinstance(state, ChainState) else _PATIENCE
    return _WARM_UP, 3 * length, length
