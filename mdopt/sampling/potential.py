"""The energy whose Boltzmann ensemble matches the targets, in units of kT.

U = Σ multipliers · weights + stiffness · Σ targets' spring · loss + N / THERMAL · (core and restraints)

The first term is a pair potential, and alone gives the maximum-entropy ensemble. The multipliers are found by
adding up the springs' pull, as in an augmented Lagrangian, until the springs pull nowhere on average.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mdopt.objective import Misfit
from mdopt.problem import Problem
from mdopt.restraints.base import THERMAL
from mdopt.stage import Stage
from mdopt_kernels.interface import Array

STAGE = Stage("sample", 0.017, thermal=True)
"""Thermal motion leaves no finer detail than this, and a rougher potential would need shorter steps."""
_POWER_ITERATIONS = 10


class Potential:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._objective = problem, problem.objective(STAGE)
        self.misfit = self._objective.misfit
        self.shape = self._objective.core.shape
        """Of the multipliers and node weights."""

    def force(
        self, positions: Array, multipliers: np.ndarray, springs: Sequence[float], stiffness: float
    ) -> tuple[Array, np.ndarray, Misfit]:
        """The (N, D) force −∇U, the node weights, and their misfit."""
        objective, coldness = self._objective, self._problem.structure.count / THERMAL
        weights, pullback = objective.deposit(positions)
        misfit = self.misfit(weights, springs)
        gradient = pullback(multipliers + stiffness * misfit.pull + coldness * objective.core)
        objective.restrain(positions, gradient, coldness)
        return -gradient, weights, misfit

    def unit_springs(self, positions: Array, nudge: float) -> list[float]:
        """Springs whose fastest vibration together has unit frequency.

        Each target's own stiffness is divided out first, so that only `weight` sets their balance.
        """
        targets = self._problem.targets
        springs = [
            target.weight and target.weight / self._curvature(positions, alone.tolist(), nudge)
            for target, alone in zip(targets, np.eye(len(targets)), strict=True)
        ]
        together = self._curvature(positions, springs, nudge)
        return [spring / together for spring in springs]

    def _curvature(self, positions: Array, springs: Sequence[float], nudge: float) -> float:
        """The largest eigenvalue of the misfit's Gauss-Newton matrix; infinite if nothing can change it."""
        backend, deposit = self._problem.backend, self._objective.deposit
        weights, pullback = deposit(positions)
        pull = self.misfit(weights, springs).pull
        shift, value = backend.normal(self._problem.config.seed, 0, positions.shape), 0.0
        for _ in range(_POWER_ITERATIONS):
            if not (largest := float(abs(shift).max())):
                return math.inf
            shift = shift * (nudge / largest)
            response = pullback(self.misfit(deposit(positions + shift)[0], springs).pull - pull)
            value, shift = math.sqrt(backend.dot(response, response) / backend.dot(shift, shift)), response
        return value or math.inf
