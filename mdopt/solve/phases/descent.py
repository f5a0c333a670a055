"""Descent, from coarse to fine.

A pair feels only the local slope of the residual. With the residual blurred it feels far-off misfit too,
so each stage leaves the next one only short moves to make.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve.objective import Estimates, Objective, Tally
from mdopt.solve.optimizers import METHODS
from mdopt.solve.optimizers.base import Landscape, Memory
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.problem import Problem
from mdopt.solve.steering import FEWEST_THERMAL
from mdopt.statistics.radial import Histogram
from mdopt.terms.base import Term
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import BLURS, SHARP, THERMAL, Softness
from mdopt_kernels.interface import Array

_FEWEST = 5  # evaluations that a stage needs to be of any use
_WINDOW = 10  # a coarse stage is judged on this many, which evens out the line search's failures
_LONGEST = 300  # it takes no more, whatever the budget
_LEAST_GAIN = 0.15  # over a window, as a share of the loss: with less, the next stage does better
_LEAST_FIRST_GAIN = 0.05  # the same for the first stage, whose long moves no later one can make
_LEAST_STRIDE = 0.02  # in spacings, and otherwise twice the blur: as far as the slope can be trusted
_ROOMY = 0.5  # in spacings: a particle with no neighbour this near takes the whole stride
_REVIEW_EVERY = 20  # evaluations between the exact recounts that ask whether the final stage still gains
_PROGRESS, _PATIENCE = 0.02, 60  # it has converged when it has not gained this share in this many evaluations
_PROGRESS_WITHOUT_DATA = (
    1e-8  # with no counting noise to hide in, a gain is worth having until it nears rounding
)


@stored("descent")
@dataclass
class DescentState:
    memory: Memory | None = None
    losses: list[float] = field(default_factory=list)
    """The last few."""
    best_misfit: float = math.inf
    """The lowest that the final stage has reached, by exact count."""
    last_progress: int = 0
    """The evaluations done when that last fell appreciably."""
    origin: Array = None
    """The positions from which a bounded descent began."""


class Descent(Phase[DescentState]):
    def __init__(self, problem: Problem, name: str, softness: Softness) -> None:
        super().__init__(problem, name)
        self.softness, self._spacing = softness, problem.engine.space.spacing
        self._stride = self._spacing * max(2 * softness.blur, _LEAST_STRIDE)
        self._shortest = min((each.shortest_scale for each in problem.targets), default=math.inf)

    @functools.cached_property
    def objective(self) -> Objective:
        is_the_loss = self.softness == SHARP and not self.problem.demands.guides
        return self.problem.final_objective if is_the_loss else self.problem.objective(self.softness)

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, DescentState]:
        return at, DescentState(last_progress=clock.done)

    def evaluate(self, at: Configuration, state: DescentState) -> Tally:
        return self.objective(at)

    def step(self, at: Configuration, state: DescentState, clock: Clock) -> Step[DescentState]:
        problem, backend = self.problem, self.problem.backend
        estimates = Estimates()

        def evaluate(positions: Array) -> tuple[float, Array]:
            loss, gradient, found = self.evaluate(at.moved(positions), state)
            estimates.update(found)
            return loss, problem.freedom.usable(gradient, positions)

        landscape = Landscape(
            backend, evaluate, problem.freedom.confine, self._stride,
            (lambda positions: self._scales(at.moved(positions))) if self._shortest < math.inf else None,
            np.float32 if problem.engine.precision == "mixed" else np.float64,
        )  # fmt: skip
        positions, state.memory = METHODS[problem.config.fit.method](at.positions, state.memory, landscape)
        state.losses = [*state.losses[-_WINDOW:], state.memory.loss]
        return Step(at.moved(positions), state, state.memory.loss, estimates)

    def _scales(self, at: Configuration) -> Array:
        """On logarithmic bins, the (N, 1) share of the stride that suits each particle.

        A close pair matters as much as a distant one there, and must move as much less. So must a heavy particle,
        whose pairs can empty or overfill a bin on their own.
        """
        engine, xp, furthest = self.problem.engine, self.problem.backend.xp, _ROOMY * self._spacing
        room = xp.maximum(engine.neighbours(at, furthest).nearest(), min(self._shortest, furthest))
        return (room * self._nimbleness)[:, None]

    @functools.cached_property
    def _nimbleness(self) -> Array | float:
        """The share of the stride for each unit of room."""
        weights, furthest = self.problem.engine.weights, _ROOMY * self._spacing
        if weights is None:
            return 1 / furthest
        return 1 / (furthest * self.problem.backend.xp.maximum(abs(weights) / abs(weights).mean(), 1))

    def _yardstick(self, loss: float, comparisons: Iterable[tuple[Term, Comparison]]) -> float:
        """What a gain is measured against: the loss itself, unless an energy gives it an arbitrary zero."""
        if all(term.has_zero for term in self.objective.weights):
            return abs(loss)
        return THERMAL + sum(target.weight * each.rw**2 for target, each in comparisons)


class CoarseDescent(Descent):
    """`later` phases have to share the budget with it."""

    def __init__(self, problem: Problem, name: str, blur: float, later: int) -> None:
        super().__init__(problem, name, Softness(blur))
        self._later = later

    def is_wanted(self, at: Configuration, clock: Clock) -> bool:
        """Its long moves know nothing of a prior, and would undo a start that is right already."""
        steering = self.problem.steering
        if self.problem.demands.jumps:  # which may have left nothing to do
            return not all(
                each.logarithmic and each.misfit < 1 for each in self.problem.assess(at).targets.values()
            )
        return not (
            steering.keeps_start or (steering.tempers and clock.budget - clock.done >= FEWEST_THERMAL)
        )

    def ending(self, step: Step[DescentState], clock: Clock) -> Ending | None:
        losses, memory = step.state.losses, step.state.memory
        size = self._yardstick(step.loss, step.estimates.items())
        enough = sum(target.weight * target.enough(self.softness) for target in self.problem.targets)
        least_gain = size * (_LEAST_FIRST_GAIN if self.softness.is_coarsest else _LEAST_GAIN)
        if (
            (memory and memory.stuck)
            or clock.elapsed >= _LONGEST
            or (len(losses) > _FEWEST and step.loss >= 0 and size < enough)
            or (len(losses) > _WINDOW and losses[0] - step.loss < least_gain)
        ):
            return "done"
        # It may take two shares of what is left, and leaves one to each later phase and one in reserve.
        return "cut short" if clock.elapsed >= (clock.budget - clock.start) * 2 // (self._later + 3) else None

    def describe(self) -> str:
        if all(target.statistic is not Histogram for target in self.problem.targets):
            return f"{self.name}: steps up to {self._stride:.3g}"
        return f"{self.name}: misfit blurred over {self.softness.blur * self._spacing:.3g}"


class FinalDescent(Descent):
    least_progress = _PROGRESS

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, DescentState]:
        origin = at.positions if self.problem.steering.bounds_descent else None
        return at, DescentState(last_progress=clock.done, origin=origin)

    def ending(self, step: Step[DescentState], clock: Clock) -> Ending | None:
        state, stuck = step.state, step.state.memory and step.state.memory.stuck
        if self.problem.config.fit.tolerance == 0:  # which asks for the whole budget
            state.memory = None if stuck else state.memory
            return None
        if state.origin is not None and (steering := self.problem.steering).bounds_descent:
            shift = step.at.positions - state.origin
            if self.problem.backend.dot(shift, shift) > len(shift) * steering.furthest**2:
                return "bounded"
        return self._end_of_progress(step, clock)

    def _end_of_progress(self, step: Step[DescentState], clock: Clock) -> Ending | None:
        """The smooth loss can fall for ever without the exact counts improving, so those decide."""
        state, stuck = step.state, step.state.memory and step.state.memory.stuck
        if not stuck and clock.elapsed % _REVIEW_EVERY == 0:
            exact = list(zip(self.problem.targets, self.problem.assess.compare(step.at), strict=True))
            misfit = step.loss + sum(target.weight * each.misfit**2 for target, each in exact)
            least = self.least_progress if exact else _PROGRESS_WITHOUT_DATA
            if misfit < state.best_misfit - least * self._yardstick(misfit, exact):
                state.best_misfit, state.last_progress = misfit, clock.done
        return "done" if stuck or clock.done - state.last_progress >= _PATIENCE else None

    def describe(self) -> str:
        if (histogram := self.objective.statistics.get(Histogram)) is None:
            return self.name
        grid = histogram.quadrature.grid
        return f"{self.name}: pairs up to {grid.cutoff:.5g} on {grid.cells:,} radial cells"


def useful_blurs(problem: Problem) -> list[float]:
    if not problem.targets:
        return []
    finest = min(target.finest_blur for target in problem.targets)
    return ([blur for blur in BLURS if blur >= finest] or [BLURS[0]])[
        : problem.config.fit.max_evaluations // _FEWEST
    ]


def stages(problem: Problem, name: str, blurs: Sequence[float]) -> list[Phase]:
    return [CoarseDescent(problem, f"{name} {k + 1}", blur, len(blurs) - k) for k, blur in enumerate(blurs)]


def coarse(problem: Problem) -> list[Phase]:
    return stages(problem, "coarse", useful_blurs(problem))


def final(problem: Problem) -> list[Phase]:
    return [FinalDescent(problem, "final", SHARP)]
