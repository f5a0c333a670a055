"""What the two ways of annealing share: melting and cooling, to rearrange the bonds that descent cannot.

Bonds change partners only while they are worth some tens of kT. So the temperature stays at THERMAL, and it
is the terms that harden: slowly from hot to warm, while the network forms, then quickly to their final
stiffness. The network is decided at short range, so only near pairs feel the data, which makes a step cheap.
"""

import functools
import logging
from abc import abstractmethod
from typing import Any

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.solve import langevin
from mdopt.solve.langevin import Motion
from mdopt.solve.objective import Objective
from mdopt.solve.phases.base import Clock, Ending, Phase, S, Step
from mdopt.solve.phases.evening import evened_start
from mdopt.statistics.neighbours import Neighbourhood
from mdopt.statistics.radial import Histogram
from mdopt.terms.base import Term
from mdopt.terms.priors.base import Tuning
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.interface import Array

log = logging.getLogger(__name__)

MELT = Softness(0.08, 1.0, thermal=True)  # blurred by about as much as particles rattle in a melt
NEAR = 2.6  # in spacings: pairs feel the data up to here, which takes in the rings of a network
FEWEST_EVALUATIONS = 200  # a shorter anneal only undoes the descent before it
_SHARE = 0.5  # of the evaluations that are left when it begins
_TOLERATED = 0.01  # of the centres: an anneal without mending leaves about as many with the wrong count
_NETWORK = 0.1  # with fewer wrong than this there is a network worth keeping, so it is only warmed
_WARMED = 0.65  # the `melt` at which defects still move but the network keeps its shape
_KICK, _DAMPING = 0.75, 0.01  # bolder than in sampling, since only the end counts


class Melting(Phase[S]):
    """Its state has a `progress` from 0 to 1."""

    softness, hottest = MELT, MELT.melt

    @functools.cached_property
    def objective(self) -> Objective:
        return self.problem.objective(self.softness)

    @functools.cached_property
    def prior(self) -> np.ndarray | None:
        """As a bias on the loss."""
        prior, per_kt = self.problem.steering.prior, THERMAL / self.problem.structure.count
        return per_kt * prior.table(self.objective.statistics[Histogram], Tuning()) if prior else None

    def _unmet_share(self, at: Configuration) -> float:
        restraints = [each for each in self.problem.restraints if each.rebonds and each.weight]
        near = Neighbourhood.exact(self.problem.engine, at, max(each.reach for each in restraints))
        return max(each.unmet_share(near) for each in restraints)

    def is_wanted(self, at: Configuration, clock: Clock) -> bool:
        return clock.budget - clock.done >= _SHARE * FEWEST_EVALUATIONS and self._unmet_share(at) > _TOLERATED

    def length(self, clock: Clock) -> float:
        """In steps."""
        return max(_SHARE * (clock.budget - clock.start), 1)

    @abstractmethod
    def first_state(self, hottest: float, motion: Motion) -> S: ...

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, S]:
        problem, share = self.problem, self._unmet_share(at)
        melts = share > _NETWORK
        log.info(
            "%.3g%% of centres have the wrong coordination, so the structure is %s and cooled in %s steps",
            100 * share, "melted" if melts else "warmed", f"{self.length(clock):,.0f}",
        )  # fmt: skip
        state = self.first_state(self.hottest if melts else _WARMED, langevin.at_rest(problem, _DAMPING))
        return evened_start(problem, at) if melts else at, state

    def factors(self, objective: Objective, data_weights: tuple[float, float]) -> dict[Term, float]:
        """The terms that do not melt are weighted down, by the first of `data_weights` when cold, and the second."""
        of_data = objective.softness.between(*data_weights)
        return {term: weight * (1 if term.melts else of_data) for term, weight in objective.weights.items()}

    def moved(self, at: Configuration, motion: Motion, gradient: Array, clock: Clock) -> tuple[Array, Motion]:
        to_force, counter = -self.problem.structure.count / THERMAL, clock.done + 1
        return langevin.step(
            self.problem, at.positions, motion, gradient, counter, _KICK, _DAMPING, scale=to_force
        )

    def ending(self, step: Step[Any], clock: Clock) -> Ending | None:
        return "done" if step.state.progress >= 1 else None
