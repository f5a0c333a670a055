"""A crystal's last descent. Unless a goal is pursued, the prior's walls stay up, as flawed data would breach them."""

from dataclasses import dataclass
from typing import Any

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve.objective import Tally
from mdopt.solve.phases.base import Clock, Phase
from mdopt.solve.phases.descent import DescentState, FinalDescent
from mdopt.solve.problem import Problem
from mdopt.terms.priors.lattice import Springs
from mdopt.terms.softness import SHARP

_GRIP = 30.0  # the kT per particle that a loss of 1 stands for: about as at the end of the thermal motion


@stored("polishing")
@dataclass
class PolishingState(DescentState):
    springs: Springs | None = None


class Polishing(FinalDescent):
    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, DescentState]:
        at, state = super().begin(at, previous, clock)
        springs = getattr(previous, "springs", None) if state.origin is not None else None
        return at, PolishingState(**vars(state), springs=springs)

    def evaluate(self, at: Configuration, state: DescentState) -> Tally:
        crystal = self.problem.steering.crystal
        if not (crystal and isinstance(state, PolishingState) and state.springs):
            return super().evaluate(at, state)
        # First, to share a wait.
        walls = crystal.prior.strain(at, crystal.sites.shifts(at), state.springs, 0.0)
        tally, per_kt = super().evaluate(at, state), 1 / (_GRIP * len(at.positions))
        return Tally(
            tally.loss + per_kt * walls.energy(), walls.gradient(per_kt, tally.slope), tally.estimates
        )


def leg(problem: Problem) -> list[Phase]:
    return [Polishing(problem, "final", SHARP)]
