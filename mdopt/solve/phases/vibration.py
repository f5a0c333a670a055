"""A crystal's thermal motion under its prior while the data take hold, with swaps and changes of the box between.

The energy is prior + k · misfit, in kT, as in tempering.
"""

import functools
import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve import cell, langevin
from mdopt.solve.crystals import Crystal
from mdopt.solve.grip import Grip
from mdopt.solve.langevin import Motion
from mdopt.solve.objective import Forward, Objective, Tally
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.potential import SAMPLED
from mdopt.solve.problem import Problem
from mdopt.solve.swaps import FIRST_SHARE, Swaps
from mdopt.statistics.radial import Histogram
from mdopt.terms.base import Term
from mdopt.terms.priors.lattice import Springs
from mdopt.terms.softness import BLURS, THERMAL
from mdopt.terms.targets.scattering.fourier import taper
from mdopt_kernels.interface import Array, Backend

log = logging.getLogger(__name__)

_SHARE = 0.8  # of the evaluations that are left when it begins
_LONGEST = 500  # steps of motion. Atoms only have to cross their own clouds, so more would gain nothing
_GRIP = Grip({0: 10, 0.6: 300}, 0.25)  # the springs settle in the rest of the phase
_KICK, _DAMPING = 0.4, 0.05  # short steps for stiff bonds, and friction that warms a cold lattice in a lesson
_USUAL_STEP = 0.17  # of the thermal shift: the data may not make the motion much slower than this
_POWER_ITERATIONS, _NUDGE = 2, 0.05  # the second in steps, as an rms move: small, but far above the rounding
_TURN = 1.3  # radians a step of the misfit's fastest vibration; beyond 2 it is unstable
_FORGETTING = 0.7  # a lesson keeps this share of the last one's curvature, as an estimate can fall short
_LEARNING = (
    0.03  # of the misfit's pull, added to a pair potential in each step; above the friction it would ring
)
_MOST_GAIN = 10.0  # times that pull, at which the potential stops growing
_NEAR = 1.5, 2.5  # in spacings: it fades between these, as further peaks are widened by the instrument
_MEMORY = (
    30  # steps over which swaps see the pairs averaged: a few vibrations, which would otherwise mislead them
)
_LESSON = 20  # steps over which the clouds are averaged, each time that the springs are tuned
_SWAP_EVERY = 3  # evaluations
# Of the box's first steps, which mend several per cent.
_FIRST_BLURS = np.repeat(BLURS[:3], [5, 3, 2]).tolist()
_BOX_EVERY = 50  # evaluations between its later ones, as the peaks take their true shapes


@stored("vibration")
@dataclass(frozen=True)
class VibrationState:
    motion: Motion
    springs: Springs
    progress: float = 0.0
    steps: int = 0
    """Of motion."""
    misfit: float = 1.0
    """The targets' loss at the latest step."""
    grip: float = 0.0
    """k per particle."""
    curvature: float = 0.0
    """The misfit's largest, for a grip of 1."""
    longest_step: float = 0.0
    """That is stable under it."""
    lesson: Array = None
    """(2, S, 3, 3) summed over this lesson's steps: each site's ⟨u uᵀ⟩, and ⟨u gᵀ⟩ with the misfit's gradient."""
    potential: np.ndarray | None = None
    """Between near pairs, on the histogram's nodes: what the misfit has long been pulling for."""
    recent: np.ndarray | None = None
    """For swaps: the node weights, as a running mean."""
    swapping: float = FIRST_SHARE


class Vibration(Phase[VibrationState]):
    must_finish = True

    def __init__(self, problem: Problem, name: str, crystal: Crystal) -> None:
        super().__init__(problem, name)
        self._crystal = crystal
        self._for_box = functools.lru_cache(1)(functools.partial(cell.objective_for, problem))

    @functools.cached_property
    def objective(self) -> Objective:
        shared = self._swaps.needs if self._crystal.exchanges else None
        return Objective(self.problem.engine, self.problem.demands.terms, SAMPLED, shared)

    @functools.cached_property
    def _swaps(self) -> Swaps:
        return Swaps(self.problem, self._crystal)

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, VibrationState]:
        if clock.done == 0:
            log.info(
                "prior: %s. It moves for %s steps", self._crystal.description, f"{self.length(clock):,.0f}"
            )
        state = VibrationState(langevin.at_rest(self.problem, _DAMPING), self._crystal.prior.first_springs())
        return self._crystal.shaken(at, self.problem.config.seed, clock.done), state

    def length(self, clock: Clock) -> float:
        longest = _LONGEST * _SWAP_EVERY / (_SWAP_EVERY - bool(self._crystal.exchanges))
        return min(max(_SHARE * (clock.budget - clock.start), 1), longest)

    def step(self, at: Configuration, state: VibrationState, clock: Clock) -> Step[VibrationState]:
        crystal, elapsed = self._crystal, clock.elapsed
        tally: Tally | Forward
        if crystal.refines_box and (elapsed < len(_FIRST_BLURS) or elapsed % _BOX_EVERY == 0):
            objective = self._for_box(_FIRST_BLURS[min(elapsed, len(_FIRST_BLURS) - 1)])
            at, tally = cell.refined(self.problem.engine, objective, at, crystal.supercell.tied_edges)
        elif crystal.exchanges and state.steps >= 2 * _LESSON and elapsed % _SWAP_EVERY == 0:
            at, share, recent, tally = self._swaps.step(at, state.swapping, state.recent, clock.done)
            state = replace(state, swapping=share, recent=recent)
        else:
            at, state, tally = self._move(at, state, clock)
        state = replace(state, progress=state.progress + 1 / self.length(clock))
        whole = len(tally.estimates) == len(self.problem.targets)
        return Step(at, state, state.misfit, tally.estimates if whole else {})

    def _factors(self, grip: float, restraints: float) -> dict[Term, float]:
        count = self.problem.structure.count
        weights = self.objective.weights.items()
        return {term: weight * count * (grip if term.target else restraints) for term, weight in weights}

    def _gripped(self, at: Configuration, state: VibrationState) -> VibrationState:
        """With k for the next steps: as the schedule has it, unless that would make the motion ring."""
        backend, step = self.problem.backend, _USUAL_STEP * self._crystal.least_shift
        factors, nudge = self._factors(1.0, 0.0), _NUDGE * step * len(at.positions) ** 0.5
        # Power iteration. The fastest vibration is close to the slope, or to a swelling of all the clouds.
        slope = self.objective(at, factors).slope
        direction = _unit(slope, backend) + _unit(self._crystal.sites.shifts(at), backend)
        for _ in range(_POWER_ITERATIONS):
            nudged = at.moved(at.positions + nudge * _unit(direction, backend))
            direction = self.objective(nudged, factors).slope - slope
        curvature = max(backend.dot(direction, direction) ** 0.5 / nudge, _FORGETTING * state.curvature)
        grip = min(
            _GRIP.at(state.progress, state.misfit), (_TURN / step) ** 2 / curvature if curvature else np.inf
        )
        longest = _TURN / (grip * curvature) ** 0.5 if curvature else self.problem.engine.space.spacing
        return replace(state, grip=grip, curvature=curvature, longest_step=longest)

    def _pulled(self, at: Configuration, state: VibrationState) -> tuple[VibrationState, Tally]:
        """The gradient of all but the prior, and the state with what it has learnt from these pairs."""
        objective, factors = self.objective, self._factors(state.grip, 1 / THERMAL)
        if (histogram := objective.statistics.get(Histogram)) is None:
            return state, objective(at, factors)
        begun = objective.begun(at, forces_only=True)
        reading, learnt = histogram(at), 0.0 if state.potential is None else state.potential
        curves = {
            term: factor for term, factor in factors.items() if term.target and term.statistic is Histogram
        }
        others = {term: factor for term, factor in factors.items() if term not in curves}
        radial = objective.tally(Histogram, reading.value, curves, np.zeros(histogram.shape), at)
        rest = objective(at, others, begun | {Histogram: reading}, {Histogram: radial.slope + learnt})
        if state.steps >= 3 * _LESSON:  # before, the misfit is that of a cold lattice
            near = taper(histogram.nodes / self.problem.engine.space.spacing, *_NEAR)
            state = replace(state, potential=learnt + _LEARNING * (near * radial.slope - learnt / _MOST_GAIN))
        if self._crystal.exchanges:
            before = reading.value if state.recent is None or state.steps < _LESSON else state.recent
            state = replace(state, recent=before + (reading.value - before) / _MEMORY)
        return state, rest._replace(estimates=radial.estimates | rest.estimates)

    def _move(
        self, at: Configuration, state: VibrationState, clock: Clock
    ) -> tuple[Configuration, VibrationState, Tally]:
        problem, sites, prior = self.problem, self._crystal.sites, self._crystal.prior
        if state.steps % (2 * _LESSON) == 0 or (state.steps < 4 * _LESSON and state.steps % _LESSON == 0):
            state = self._gripped(at, state)
        with problem.backend.sharing(at.positions):
            state, tally = self._pulled(at, state)
        shifts = sites.shifts(at)
        gradient = prior.strain(at, shifts, state.springs).gradient(1.0, tally.slope)
        motion = replace(state.motion, step=min(state.motion.step, state.longest_step))
        positions, motion = langevin.step(
            problem, at.positions, motion, gradient, clock.done + 1, _KICK, _DAMPING, scale=-1.0
        )
        springs, steps = state.springs, state.steps + 1
        lesson = sites.mean_products(shifts, [shifts, tally.slope], state.lesson)
        if steps % _LESSON == 0:
            if steps > _LESSON:  # the first only warms the lattice up
                springs = prior.tuned(springs, at, *problem.backend.to_host(lesson) / _LESSON)
                at = replace(at, mean_squares=sites.mean_squares(at))
            lesson = None
        misfit = sum(each.weight * tally.estimates[each].rw ** 2 for each in problem.targets)
        state = replace(state, motion=motion, springs=springs, steps=steps, misfit=misfit, lesson=lesson)
        return at.moved(positions), state, tally

    def ending(self, step: Step[VibrationState], clock: Clock) -> Ending | None:
        return "done" if step.state.progress >= 1 - 1e-9 else None

    def describe(self) -> str:
        return f"{self.name}: thermal motion under the prior, while the data take hold"


def _unit(vector: Array, backend: Backend) -> Array:
    return vector / (backend.dot(vector, vector) ** 0.5 or 1.0)


def leg(problem: Problem) -> list[Phase]:
    crystal = problem.steering.crystal
    return [Vibration(problem, "vibrate", crystal)] if crystal else []
