"""Langevin steps on the potential, which is learnt on the way.

A fit's result is held by stiff springs alone, which only short steps can follow. As the multipliers take
over, the springs soften and the step grows.
"""

from __future__ import annotations

import numpy as np

from mdopt import langevin
from mdopt.errors import RunError
from mdopt.optimizers.base import Memory
from mdopt.problem import Problem
from mdopt.sampling.potential import STAGE, Potential
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

_KICK = 0.3
_FIRST_STEP, _GROWTH = 0.001, 1.005
"""In spacings, and the factor on it in each step of the warm-up."""
_SPRING_PHASE = 1.0
"""Radians per step of the springs' fastest vibration. Beyond 2 it is unstable."""
_LEARNING = 0.01
"""The share of the springs' pull that a step adds to the multipliers. Above the friction they would ring."""
_MOST_STRAIN = 5.0
"""In kT per particle: what a misfit that stays may cost. Flawed data would otherwise freeze a liquid."""


class Dynamics:
    def __init__(self, problem: Problem) -> None:
        self._problem, self.potential = problem, Potential(problem)
        self._most_strain = _MOST_STRAIN * problem.structure.count
        # A step must not jump the potential's finest detail, as it would in a gas or on logarithmic bins.
        edges = (0.1 * each.shortest_scale for each in problem.targets if each.shortest_scale)
        self._ceiling = min([STAGE.blur * problem.structure.spacing, *edges])

    def begin(self, positions: Array) -> Memory:
        step = min(_FIRST_STEP * self._problem.structure.spacing, 0.3 * self._ceiling)
        return {
            "positions": positions,
            "step": step,
            "longest_step": step,
            "calm": 0,  # the steps since that last grew
            "springs": self.potential.unit_springs(positions, step),
            "stiffness": 0.0,
            "multipliers": np.zeros(self.potential.shape),
        }

    def step(
        self, memory: Memory, counter: int, warming: bool, learning: float
    ) -> tuple[float, list[Comparison], np.ndarray]:
        """One evaluation and one move, with this share of the full rate of `learning`.

        Returns the springs' energy, the targets' estimates and the node weights.
        """
        stiffness, multipliers = memory["stiffness"], memory["multipliers"]
        try:
            force, weights, misfit = self.potential.force(
                memory["positions"], multipliers, memory["springs"], stiffness
            )
            langevin.step(self._problem, memory, force, counter, _KICK)
        except FloatingPointError as error:
            raise RunError(
                f"{error} at evaluation {counter}; the frames so far are kept. "
                "Look for a restraint or weight that can overflow or divide by zero."
            ) from None
        energy = stiffness * misfit.loss
        # The leak stops the multipliers at most_strain / energy times the pull.
        change = stiffness * misfit.pull - min(energy / self._most_strain, 1) * multipliers
        memory["multipliers"] = multipliers + (learning * _LEARNING) * change
        if warming:
            self._lengthen_step(memory, misfit.loss)
        memory["step"] = min(memory["step"], memory["longest_step"])
        return energy, misfit.estimates, weights

    def _lengthen_step(self, memory: Memory, loss: float) -> None:
        """If the forces allow it; the springs follow."""
        grows = memory["longest_step"] < min(memory["step"], self._ceiling)
        memory["longest_step"] *= _GROWTH if grows else 1
        memory["calm"] = 0 if grows else memory["calm"] + 1
        stable = (_SPRING_PHASE / memory["longest_step"]) ** 2
        memory["stiffness"] = self._most_strain / max(loss, self._most_strain / stable)
