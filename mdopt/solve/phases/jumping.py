"""Jumps, for a catalogue whose free points are to be placed around fixed ones.

A slope moves a point only a short way, and one that has no partner near feels none. So some free points are each
offered a place beside a random other one, at a distance that lacks pairs. They take it, one after another, if that
brings the counts nearer to the smooth curve through the reference.
"""

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.solve.objective import Estimates
from mdopt.solve.phases.base import Clock, Ending, Phase, Step
from mdopt.solve.problem import Problem
from mdopt.terms.targets.catalogue.ledger import Ledger
from mdopt_kernels.brick import ball_volume

_MOST_OFFERS = 20_000  # in a step; they are weighed one by one
_MOST_PAIRS = 10**6  # of a step's offers, which bounds its memory
_SHARE = 0.4  # of the free points in a step: the others are there to be jumped to
_ANYWHERE = 0.1  # of the offers are of a random place, so that too close a pair can part
_WINDOW, _LEAST_GAIN = 10, 0.1  # it ends when so many steps have gained less than this share
_WELL_MET = 0.05  # or when the mean χ² of the cells is below this


@stored("jumping")
@dataclass
class JumpingState:
    losses: list[float] = field(default_factory=list)
    """The last few."""


class Partners(NamedTuple):
    """Pairs of a probe and a particle."""

    probes: np.ndarray
    particles: np.ndarray
    vectors: np.ndarray


def partners(probes: np.ndarray, positions: np.ndarray, box: np.ndarray, reach: float) -> Partners:
    """All within `reach`, which is less than the box is wide."""
    from scipy.spatial import KDTree

    inverse = np.linalg.inv(box)
    probed, fractions = (np.einsum("nd,dk->nk", each, inverse) % 1 for each in (probes, positions))
    margin, found = reach * np.linalg.norm(inverse, axis=0), []
    for image in itertools.product((-1, 0, 1), repeat=len(box)):
        near = np.flatnonzero((np.abs(fractions + image - 0.5) <= 0.5 + margin).all(axis=1))
        found.append((near, fractions[near] + image))
    owners, images = map(np.concatenate, zip(*found, strict=True))
    ends = [np.einsum("nk,kd->nd", each, box) for each in (probed, images)]
    first, second = (KDTree(each, balanced_tree=False, compact_nodes=False) for each in ends)
    pairs = first.sparse_distance_matrix(second, reach, output_type="ndarray")
    return Partners(pairs["i"], owners[pairs["j"]], ends[1][pairs["j"]] - ends[0][pairs["i"]])


class Jumping(Phase[JumpingState]):
    """On the host, whatever the device."""

    def __init__(self, problem: Problem, name: str) -> None:
        super().__init__(problem, name)
        self._ledgers = [
            Ledger(each.shape, each.weight) for each in problem.targets if each.shape and each.weight
        ]
        self._reach, self._free = (
            max(each.reach for each in self._ledgers),
            np.flatnonzero(~problem.freedom.fixed),
        )
        neighbours = problem.engine.space.density * ball_volume(self._reach, problem.structure.dimensions)
        self._offers = max(1, int(min(_SHARE * len(self._free), _MOST_OFFERS, _MOST_PAIRS / neighbours)))

    def begin(self, at: Configuration, previous: Any, clock: Clock) -> tuple[Configuration, JumpingState]:
        return at, JumpingState()

    def step(self, at: Configuration, state: JumpingState, clock: Clock) -> Step[JumpingState]:
        problem, random = self.problem, np.random.default_rng([self.problem.config.seed, clock.done, 2])
        positions, residuals = (
            problem.backend.to_host(at.positions),
            [each.residual(at) for each in self._ledgers],
        )
        movers = random.choice(self._free, self._offers, replace=False)
        places = self._places(at, positions, movers, residuals, random)
        effects, residual = self._effects(at, positions, movers, places), np.concatenate(residuals)

        # Each effect is that of a jump alone. What two do together is rare, and the next step's count mends it.
        taken, costs = [], np.square(effects).sum(axis=1)
        for offer in np.flatnonzero(2 * np.einsum("mc,c->m", effects, residual) + costs < 0):
            if 2 * (effects[offer] * residual).sum() + costs[offer] < 0:
                residual += effects[offer]
                taken.append(offer)
        positions = positions.copy()
        positions[movers[taken]] = places[taken]
        at, loss = at.moved(problem.backend.to_device(positions)), float(np.square(residual).mean())
        estimates = Estimates(zip(problem.targets, problem.assess(at).targets.values(), strict=True))
        return Step(at, JumpingState([*state.losses[-_WINDOW:], loss]), loss, estimates)

    def _places(
        self, at: Configuration, positions: np.ndarray, movers: np.ndarray, residuals: list[np.ndarray],
        random: np.random.Generator,
    ) -> np.ndarray:  # fmt: skip
        """(movers, D)."""
        count, dimensions = len(movers), len(at.box)
        low, high, wants = np.concatenate([*map(Ledger.wants, self._ledgers, residuals)], axis=1)
        cells = random.choice(len(wants), count, p=wants / wants.sum())
        directions = random.standard_normal((count, dimensions))
        directions *= (random.uniform(low[cells], high[cells]) / np.linalg.norm(directions, axis=1))[:, None]
        hosts = random.choice(np.delete(np.arange(len(positions)), movers), count)
        anywhere = np.einsum("nk,kd->nd", random.random((count, dimensions)), at.box)
        return np.where(random.random((count, 1)) < _ANYWHERE, anywhere, positions[hosts] + directions)

    def _effects(
        self, at: Configuration, positions: np.ndarray, movers: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """(movers, cells): what each jump adds to the residual."""
        probes, others, vectors = partners(
            np.concatenate([places, positions[movers]]), positions, at.box, self._reach
        )
        distinct = others != movers[probes % len(movers)]
        probes, others, vectors = probes[distinct], others[distinct], vectors[distinct]
        pairs = movers[probes % len(movers)], others
        sums = np.hstack(
            [each.of_pairs(at, probes, 2 * len(movers), pairs, vectors) for each in self._ledgers]
        )
        return sums[: len(movers)] - sums[len(movers) :]

    def ending(self, step: Step[JumpingState], clock: Clock) -> Ending | None:
        losses = step.state.losses
        if step.loss < _WELL_MET or (len(losses) > _WINDOW and step.loss > (1 - _LEAST_GAIN) * losses[0]):
            return "done"
        return "cut short" if clock.elapsed >= (clock.budget - clock.start) // 2 else None

    def describe(self) -> str:
        return f"{self.name}: {self._offers:,} free points at a time may jump to where pairs are lacking"


def leg(problem: Problem) -> list[Phase]:
    return [Jumping(problem, "jump")] if problem.demands.jumps else []
