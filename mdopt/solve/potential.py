"""The energy whose Boltzmann ensemble matches the targets, in units of kT.

U = Σ (prior + multipliers) · weights + stiffness · Σ targets' spring · loss + N / THERMAL · (core and restraints)

The first term is a pair potential, and alone gives the maximum-entropy ensemble. The multipliers are found by
adding up the springs' pull, as in an augmented Lagrangian, until the springs pull nowhere on average.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.model.pair_potential import PairPotential
from mdopt.solve.newton import newton_step
from mdopt.solve.objective import Tally
from mdopt.solve.problem import Problem
from mdopt.statistics.radial import Histogram
from mdopt.terms.priors.base import Tuning
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.brick import ball_volume
from mdopt_kernels.interface import Array, channel_of

SAMPLED = Softness(0.017, thermal=True)
"""Thermal motion leaves no finer detail than this, and a rougher potential would need shorter steps."""
_FEWEST_PAIRS = 20  # within a distance that would hold fewer, what is learnt is noise, so it is made level
_ROWS = 2000  # of the exported table: several to each cell of the grid
_POWER_ITERATIONS = 10  # give the largest curvature to a few per cent


class Potential:
    def __init__(self, problem: Problem) -> None:
        if not problem.targets:
            raise InputError(
                "a sample matches targets on average, and there is none. Add one, or use `mdopt fit`."
            )
        if others := [each for each in problem.targets if each.statistic is not Histogram]:
            raise InputError(
                f"target {others[0].name} is no function of distances alone, so it cannot be sampled. Fit it."
            )
        if problem.freedom.fixed.all():
            raise InputError(
                "every particle is fixed, so there is nothing to sample. Leave some free, or use `mdopt fit`."
            )
        self._problem, self.objective = problem, problem.objective(SAMPLED)
        self.histogram: Histogram = self.objective.statistics[Histogram]
        self.prior = functools.lru_cache(1)(self._prior)
        coldness = problem.structure.count / THERMAL
        self._firm = {
            term: coldness * weight for term, weight in self.objective.weights.items() if not term.target
        }

    def _prior(self, tuning: Tuning | None) -> np.ndarray:
        """What the multipliers are added to."""
        prior = self._problem.steering.prior
        return prior.table(self.histogram, tuning) if prior and tuning else np.zeros(self.histogram.shape)

    def whole(self, learnt: np.ndarray, tuning: Tuning | None) -> PairPotential:
        """With the prior and the core. Other restraints are no pair potentials of the histogram, and are left out."""
        from scipy.interpolate import CubicSpline

        histogram, prior = self.histogram, self._problem.steering.prior if tuning else None
        cores = self.objective.tally(
            Histogram, np.zeros(histogram.shape), self._firm, np.zeros(histogram.shape)
        )
        r = np.linspace(0, histogram.quadrature.grid.cutoff, _ROWS + 1)[1:]
        space = self._problem.engine.space
        pairs_within = space.count * space.density / 2 * ball_volume(r, len(space.box))
        known = np.maximum(r, r[min(pairs_within.searchsorted(_FEWEST_PAIRS), _ROWS - 1)])
        energies = CubicSpline(histogram.nodes, learnt.sum(axis=0), axis=1)(known)
        energies += CubicSpline(histogram.nodes, cores.slope.sum(axis=0), axis=1)(r)
        names = self._problem.structure.names
        if self._problem.engine.species_count < len(names):  # the targets do not tell them apart
            names = ("all",)
        if prior and tuning:
            names, species = prior.sites.names, prior.species_of_sites
            energies = energies[channel_of(species[prior.high], species[prior.low])] + prior.potential(
                r, tuning
            )
        pairs = [(names[low], names[high]) for high, low in zip(*np.tril_indices(len(names)), strict=True)]
        return PairPotential(r, pairs, energies - energies[:, -1:])

    def misfit(self, weights: np.ndarray, springs: Sequence[float], at: Configuration) -> Tally:
        """Of node weights: each target and its own penalties, times that target's spring."""
        by_target = dict(zip(self._problem.targets, springs, strict=True))
        factors = {
            term: by_target[term.target] for term in self.objective.weights if term.target in by_target
        }
        return self.objective.tally(Histogram, weights, factors, None, at)

    def newton_step(self, weights: np.ndarray, springs: Sequence[float], at: Configuration) -> np.ndarray:
        """The change of the multipliers that should bring these mean node weights to the targets."""
        with threadpool_limits(1):  # BLAS rounds differently on different numbers of threads
            return newton_step(
                self._problem.engine,
                self.histogram,
                weights,
                lambda each: self.misfit(each, springs, at).slope,
            )

    def gradient(
        self, at: Configuration, pair_potential: np.ndarray, springs: Sequence[float], stiffness: float
    ) -> tuple[Array, np.ndarray, Tally]:
        """The (N, D) ∇U, the node weights, and their misfit."""
        with self._problem.backend.sharing(at.positions):
            begun, reading = self.objective.begun(at, forces_only=True), self.histogram(at)
            misfit = self.misfit(reading.value, springs, at)
            bias = pair_potential + stiffness * misfit.slope
            total = self.objective(at, self._firm, begun | {Histogram: reading}, {Histogram: bias})
        return total.slope, reading.value, misfit

    def unit_springs(self, at: Configuration, nudge: float) -> list[float]:
        """Springs whose fastest vibration together has unit frequency.

        Each target's own stiffness is divided out first, so that only `weight` sets their balance.
        """
        targets = self._problem.targets
        springs = [
            target.weight and target.weight / self._curvature(at, alone.tolist(), nudge)
            for target, alone in zip(targets, np.eye(len(targets)), strict=True)
        ]
        together = self._curvature(at, springs, nudge)
        return [spring / together for spring in springs]

    def _curvature(self, at: Configuration, springs: Sequence[float], nudge: float) -> float:
        """The largest eigenvalue of the misfit's Gauss-Newton matrix; infinite if nothing can change it."""
        backend, (weights, pullback) = self._problem.backend, self.histogram(at)
        pull = self.misfit(weights, springs, at).slope
        shift, value = backend.normal(self._problem.config.seed, 0, at.positions.shape), 0.0
        for _ in range(_POWER_ITERATIONS):
            if not (largest := float(abs(shift).max())):
                return math.inf
            shift = shift * (nudge / largest)
            response = pullback(
                self.misfit(self.histogram(at.moved(at.positions + shift)).value, springs, at).slope - pull
            )
            value, shift = math.sqrt(backend.dot(response, response) / backend.dot(shift, shift)), response
        return value or math.inf
