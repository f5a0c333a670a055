"""Stepping through phases, one evaluation at a time, without knowing what any of them does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from mdopt.errors import RunError
from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.problem import Problem
from mdopt.terms.priors.base import Tuning

MOST_HISTORY = 2000  # rows: enough for any plot, and a save's cost stays bounded


@stored("run")
@dataclass
class State:
    """All that a run needs to go on exactly where it was. Random numbers follow from the seed and `evaluations`."""

    at: Configuration
    phase: str
    inner: Any = None
    """The phase's own state; None until it has begun."""
    ending: Ending | None = None
    """Set if the phase is over. The next begins with the next step."""
    evaluations: int = 0
    phase_start: int = 0
    history: list[list[float]] = field(default_factory=list)
    """Rows of evaluation, phase number, loss, then each target's smoothed Rw."""
    history_every: int = 1
    tuning: Tuning | None = None
    """Of the prior, once it has steered a step."""

    def record(self, row: list[float]) -> None:
        """Add to the history, halving its density whenever it is full."""
        if self.evaluations % self.history_every == 0:
            self.history.append(row)
        if len(self.history) >= MOST_HISTORY:
            self.history_every *= 2
            self.history = [row for row in self.history if row[0] % self.history_every == 0]


AnyState = TypeVar("AnyState", bound=State)


class Loop(ABC, Generic[AnyState]):
    """Between steps, `state` can be saved and restored."""

    def __init__(self, problem: Problem, phases: Sequence[Phase], state: AnyState) -> None:
        self.problem, self.phases, self.state = problem, {phase.name: phase for phase in phases}, state

    @property
    def phase(self) -> Phase:
        return self.phases[self.state.phase]

    @property
    def clock(self) -> Clock:
        return Clock(self.state.evaluations, self.state.phase_start, self.problem.config.fit.max_evaluations)

    @abstractmethod
    def following(self) -> Phase:
        """After the current phase, which has ended."""

    def enter(self, phase: Phase) -> None:
        state = self.state
        if any(each.is_anchored for each in self.problem.targets):
            state.at = replace(state.at, anchor=state.at.positions)
        state.at, state.inner = phase.begin(
            state.at, state.inner, self.clock._replace(start=state.evaluations)
        )
        state.phase, state.phase_start, state.ending = phase.name, state.evaluations, None

    def advance(self) -> Step:
        """Make one evaluation. Raises RunError, with the state unharmed, if the loss is not finite."""
        state = self.state
        if state.ending or state.inner is None:
            self.enter(self.following() if state.ending else self.phase)
        try:
            step = self.phase.step(state.at, state.inner, self.clock)
        except FloatingPointError as error:
            raise RunError(
                f"{error} at evaluation {state.evaluations + 1}; the last good state is kept. "
                "Look for a restraint or weight that can overflow or divide by zero."
            ) from None
        state.at, state.inner, state.evaluations = step.at, step.state, state.evaluations + 1
        state.tuning = step.tuning or state.tuning
        rws = [step.estimates[each].rw if step.estimates else float("nan") for each in self.problem.targets]
        state.record([state.evaluations, list(self.phases).index(state.phase), step.loss, *rws])
        state.ending = self.phase.ending(step, self.clock)
        return step
