"""Annealing a network whose bonds are all known: from a hotter melt, in cheaper steps, and with its defects mended.

Most steps need forces alone. They follow running means of the statistics, which are counted only now and then, and
only the nearest pairs feel the data in every one.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve.langevin import Motion
from mdopt.solve.mending import Switches, Urging, plan_switches
from mdopt.solve.near_field import presence_within, read_near
from mdopt.solve.objective import Objective, Readings, Tally
from mdopt.solve.phases.base import Clock, Step
from mdopt.solve.phases.melting import MELT, NEAR, Melting
from mdopt.solve.problem import Problem
from mdopt.statistics.base import Reading, Statistic
from mdopt.statistics.radial import Histogram
from mdopt.statistics.shells import Shells
from mdopt.terms.restraints.coordination import Network
from mdopt.terms.softness import THERMAL, WARM

_FORMED = 0.5  # the progress at which the melt has cooled half of the way to WARM, and a network has formed
_SCHEDULE = {0.55: 0.79, 0.63: 0.65, 0.96: 0.28, 1.0: 0.0}
"""The `melt` by progress from then on: bonds change only at defects, then only if urged, then not at all."""
_BONDS = 2.4, 2.67, 4.0
"""The mean number that an atom has in B₂O₃, SiO₂ and silicon. For other networks the next three are interpolated."""
_HOTTEST = 1.1, 1.15, 1.6  # a tighter network melts later; about a third of the atoms then lack a bond
_DATA_WEIGHTS = 4.0, 4.0, 10.0  # in kT per atom: more would bar changes of partner, and less leave strain
_SHARES = 0.3, 0.3, 0.7  # of the evaluations that are left: a tight network sheds its strain slowly
_MORE_STEPS = 1000  # beyond that share, as even a small budget must form a network
_FOR_DESCENT = 600  # evaluations that it leaves, or half if that is less
_COLD_DATA = 5  # times the data's weight, at the end: any firmer, and the lagging means would overshoot
_MENDING = 0.55, 0.97  # in progress: any earlier, most defects are passing ones
_HASTE = 5  # times as fast it goes on while there is nothing to mend
_PLAN_EVERY = 30  # steps: time enough for a switch
_NEAREST = 1.6  # in spacings: the data's force on closer pairs is too stiff to be given in impulses
_ROUND = 4  # steps, in which each statistic is counted once
_FORGETTING = _ROUND / 60  # a mean over fewer than 60 steps would resonate with the bonds


@stored("running mean")
@dataclass(frozen=True, eq=False)
class RunningMean:
    value: np.ndarray
    melt: float
    """When it was last added to."""


@stored("networking")
@dataclass(frozen=True)
class NetworkingState:
    hottest: float
    motion: Motion
    progress: float = 0.0
    far: np.ndarray | None = None
    weights: RunningMean | None = None
    sums: RunningMean | None = None
    switches: Switches | None = None


class _Setting(NamedTuple):
    objective: Objective
    factors: dict[Any, float]


class Networking(Melting[NetworkingState]):
    softness = replace(MELT, network=True)

    def __init__(self, problem: Problem, name: str, networks: Sequence[Network]) -> None:
        super().__init__(problem, name)
        self._networks, self._spacing = networks, problem.engine.space.spacing
        bonds = np.sum([each.counts for each in networks], axis=0)[problem.structure.types]
        self.hottest, weight, self._share = (
            float(np.interp(bonds[bonds > 0].mean(), _BONDS, each))
            for each in (_HOTTEST, _DATA_WEIGHTS, _SHARES)
        )
        self._data_weights = _COLD_DATA * weight * THERMAL, weight * THERMAL
        self._schedule = {0.0: self.hottest, _FORMED: (self.hottest + WARM) / 2} | _SCHEDULE
        # Pure functions of the state, which most steps leave as it was.
        self._setting, self._tally = functools.lru_cache(2)(self._set), functools.lru_cache(2)(self._judge)
        self._urging = functools.lru_cache(1)(functools.partial(Urging, problem.engine))

    def first_state(self, hottest: float, motion: Motion) -> NetworkingState:
        return NetworkingState(hottest, motion)

    def length(self, clock: Clock) -> float:
        left = clock.budget - clock.start
        return min(_MORE_STEPS + self._share * left, max(left - _FOR_DESCENT, super().length(clock)))

    def _set(self, melt: float) -> _Setting:
        objective = self.objective.melted(melt)
        return _Setting(objective, self.factors(objective, self._data_weights))

    def _judge(self, kind: Any, mean: RunningMean) -> Tally:
        objective, factors = self._setting(mean.melt)
        return objective.tally(kind, mean.value, factors, self.prior if kind is Histogram else None)

    @functools.cached_property
    def _nearest(self) -> tuple[Histogram, np.ndarray]:
        whole, reach = self.objective.statistics[Histogram], _NEAREST * self._spacing
        return whole.up_to(reach), presence_within(whole, reach)

    def _read_pairs(
        self, at: Configuration, state: NetworkingState, melt: float, steps: int
    ) -> tuple[Reading, NetworkingState]:
        """Pairs beyond the nearest get a whole round's force at once, when they are counted."""
        nearest, presence = self._nearest
        if state.weights and steps % _ROUND:
            return Reading(None, lambda cotangent: nearest.force(at, cotangent * presence)), state
        whole, shares = self.objective.statistics[Histogram], presence + _ROUND * (1 - presence)
        (weights, pullback), far = read_near(whole, NEAR * self._spacing, at, state.far, steps)
        state = replace(state, far=far, weights=_added(state.weights, weights, melt))
        return Reading(None, lambda cotangent: pullback(cotangent * shares)), state

    def _read_shells(
        self, at: Configuration, state: NetworkingState, melt: float, steps: int
    ) -> tuple[Reading, NetworkingState]:
        """They are counted in other steps than the pairs, so that a card is waited for less in each."""
        if state.sums and steps % _ROUND != _ROUND // 2:
            shells = self._setting(state.sums.melt).objective.statistics[Shells]
            return Reading(None, shells.search(at).pullback), state
        reading = self._setting(melt).objective.statistics[Shells](at)
        return reading, replace(state, sums=_added(state.sums, reading.value, melt))

    def _mended(self, at: Configuration, state: NetworkingState, clock: Clock) -> NetworkingState:
        """With the switches for this step, and the progress that it makes. A warmed network is mended throughout."""
        start, end = _MENDING[0] * (state.hottest == self.hottest), _MENDING[1]
        switches, stride = state.switches, 1 / self.length(clock)
        if not start <= state.progress < end:
            return replace(state, switches=None, progress=state.progress + stride)
        if clock.elapsed % _PLAN_EVERY == 0 or state.progress < start + stride:
            random = np.random.default_rng([self.problem.config.seed, clock.done, 2])
            effort = (state.progress - start) / (end - start)
            switches = plan_switches(self.problem.engine, self._networks, at, effort, random)
        return replace(
            state, switches=switches, progress=state.progress + stride * (1 if switches else _HASTE)
        )

    def step(self, at: Configuration, state: NetworkingState, clock: Clock) -> Step[NetworkingState]:
        melt = float(np.interp(state.progress, list(self._schedule), list(self._schedule.values())))
        melt = min(melt, state.hottest)
        readings, tallies = Readings(), dict[type[Statistic], Tally]()
        readings[Shells], state = self._read_shells(at, state, melt, clock.elapsed)
        assert state.sums
        objective, factors = self._setting(state.sums.melt)
        tallies[Shells] = self._tally(Shells, state.sums)
        if Histogram in self.objective.statistics:
            readings[Histogram], state = self._read_pairs(at, state, melt, clock.elapsed)
            tallies[Histogram] = self._tally(Histogram, state.weights)

        others = {term: factor for term, factor in factors.items() if term.statistic not in tallies}
        biases = {kind: each.slope for kind, each in tallies.items()}
        loss, gradient, estimates = objective(at, others, readings, biases)
        for each in tallies.values():
            loss, estimates = loss + each.loss, estimates | each.estimates
        if (state := self._mended(at, state, clock)).switches:
            gradient += self._urging(state.switches).gradient(at, THERMAL / len(at.positions))
        positions, motion = self.moved(at, state.motion, gradient, clock)
        return Step(at.moved(positions), replace(state, motion=motion), loss, estimates)

    def describe(self) -> str:
        return f"{self.name}: melted, cooled and mended, if descent leaves the wrong coordination"


def _added(mean: RunningMean | None, value: np.ndarray, melt: float) -> RunningMean:
    if mean is None or mean.value.shape != value.shape:
        return RunningMean(value, melt)
    return RunningMean(mean.value + _FORGETTING * (value - mean.value), melt)
