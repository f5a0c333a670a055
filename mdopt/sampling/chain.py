"""The sampling loop, one evaluation a step: fit, warm up, equilibrate, then draw frames.

After the warm-up, time passes in rounds. A round lasts until the particles have left the places where it
found them, or until it is plain that they will not.
"""

from __future__ import annotations

import math

import numpy as np

from mdopt import langevin
from mdopt.assessment import repaired
from mdopt.errors import RunError
from mdopt.fitting import Fit
from mdopt.problem import Problem
from mdopt.sampling.mixing import MIXED, overlap
from mdopt.sampling.potential import Misfit, Potential
from mdopt.start import build_structure
from mdopt.state import State
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

STAGES = FIT, WARM, EQUILIBRATE, DRAW = "fit", "warm up", "equilibrate", "draw"

_KICK = 0.3
_FIRST_STEP, _GROWTH, _CALM = 0.001, 1.005, 30
"""The warm-up's step starts at this many spacings and grows, until the forces have limited it for a while."""
_SPRING_PHASE = 1.0
"""Radians per step of the springs' fastest vibration. So they start stiff, and soften as the step grows."""
_LEARNING = 0.01
"""The share of the springs' pull that a step adds to the multipliers. Above the friction they would ring."""
_CHECK_EVERY, _SHORTEST_ROUND, _PATIENCE, _LONGEST_ROUND = 20, 100, 500, 10_000
_MOST_ROUNDS, _LEAST_GAIN = 10, 0.2
"""Equilibration ends with the first round whose mean curves gain less than this share on the last one's."""
_HOST_ARRAYS = "multipliers", "weight_sums"


class Chain:
    """Call `step` until it has returned enough frames. Between steps, `state` can be saved and restored."""

    def __init__(self, problem: Problem, state: State | None = None) -> None:
        self.problem, self._potential = problem, Potential(problem)
        self.estimates: list[Comparison] = []
        """The targets' smoothed models at the latest evaluation."""
        self.state = state or State({"starts": 0})
        memory = self.state.memory
        memory.update({key: problem.backend.to_host(memory[key]) for key in _HOST_ARRAYS if key in memory})
        self._fit = Fit(problem, State(**memory["fit"])) if "fit" in memory else None
        if state is None:
            self._start()

    @property
    def positions(self) -> Array:
        return self._fit.positions if self._fit else self.state.memory["positions"]

    @property
    def starts(self) -> int:
        """How many fits have been begun."""
        return int(self.state.memory["starts"])

    @property
    def is_solid(self) -> bool:
        """Whether the latest frame was drawn without the particles having mixed."""
        return bool(self.state.memory.get("solid"))

    def step(self) -> Array | None:
        """Make one evaluation, and return a frame if that completes one.

        Raises RunError, with the state unharmed, if the force is not finite.
        """
        state = self.state
        if self.is_solid and self._can_start_again():
            self._start()
        stage, frame = state.stage, None
        if self._fit:
            loss = self._descend(self._fit)
        else:
            misfit = self._move()
            loss, self.estimates = misfit.energy, misfit.estimates
            frame = self._review()
        state.evaluations += 1
        rws = [each.rw for each in self.estimates] or [math.nan] * len(self.problem.targets)
        state.record([state.evaluations, STAGES.index(stage), loss, *rws])
        return frame

    def _can_start_again(self) -> bool:
        """A solid keeps its topology, so only another random start gives another one."""
        return self.problem.config.structure.file is None and not self.problem.freedom.limited

    def _start(self) -> None:
        problem, starts = self.problem, self.starts
        self._fit = Fit(problem)
        if starts:
            seed = int(np.random.default_rng([problem.config.seed, starts]).integers(2**63))
            start = build_structure(problem.config.structure, seed).positions
            self._fit.state.memory["positions"] = problem.backend.to_device(start)
        self.state.memory, self.state.stage = {"starts": starts + 1, "fit": vars(self._fit.state)}, FIT

    def _descend(self, fit: Fit) -> float:
        fit.step()
        self.state.memory["fit"], self.estimates = vars(fit.state), fit.estimates
        if fit.state.stop_reason:
            self._begin_dynamics(fit.positions)
        return fit.state.history[-1][2] if fit.state.history else math.nan

    def _begin_dynamics(self, positions: Array) -> None:
        step = min(_FIRST_STEP * self.problem.structure.spacing, 0.3 * self._finest_scale())
        self.state.memory = {
            "starts": self.starts,
            "positions": positions,
            "step": step,
            "longest_step": step,
            "calm": 0,
            "springs": self._potential.unit_springs(positions, step),
            "multipliers": np.zeros(self._potential.shape),
        }
        self._fit, self.state.stage = None, WARM

    def _finest_scale(self) -> float:
        """A step must not carry a pair across the innermost of logarithmic bins."""
        return 0.1 * min(each.shortest_scale or math.inf for each in self.problem.targets)

    def _move(self) -> Misfit:
        state, memory = self.state, self.state.memory
        stiffness = (_SPRING_PHASE / memory["longest_step"]) ** 2
        try:
            force, weights, misfit = self._potential.force(
                memory["positions"], memory["multipliers"], [stiffness * each for each in memory["springs"]]
            )
            langevin.step(self.problem, memory, force, state.evaluations + 1, _KICK)
        except FloatingPointError as error:
            raise RunError(
                f"{error} at evaluation {state.evaluations + 1}; the frames so far are kept. "
                "Look for a restraint or weight that can overflow or divide by zero."
            ) from None
        if state.stage == WARM:
            grows = memory["step"] > memory["longest_step"] and memory["longest_step"] < self._finest_scale()
            memory["longest_step"] *= _GROWTH if grows else 1
            memory["calm"] = 0 if grows else memory["calm"] + 1
        memory["step"] = min(memory["step"], memory["longest_step"])
        if state.stage != DRAW:
            memory["multipliers"] = memory["multipliers"] + _LEARNING * misfit.pull
        if state.stage == EQUILIBRATE:
            memory["weight_sums"] = memory["weight_sums"] + weights
        return misfit

    def _review(self) -> Array | None:
        state, memory = self.state, self.state.memory
        if state.stage == WARM:
            if memory["calm"] >= _CALM:
                self._begin_round(EQUILIBRATE)
            return None
        steps = state.evaluations - state.stage_start
        if steps < _SHORTEST_ROUND or steps % _CHECK_EVERY:
            return None
        left = overlap(self.problem, memory["origin"], memory["positions"])
        if left > MIXED and (steps < _PATIENCE or left < MIXED ** (steps / _LONGEST_ROUND)):
            return None
        if state.stage == DRAW:
            memory["solid"] = left > MIXED
            self._begin_round(DRAW)
            return repaired(self.problem, memory["positions"])
        misfits = memory.setdefault("misfits", [])
        misfits.append(self._potential.misfit(memory["weight_sums"] / steps, memory["springs"]).energy)
        gains = len(misfits) == 1 or misfits[-1] < (1 - _LEAST_GAIN) * misfits[-2]
        self._begin_round(EQUILIBRATE if gains and len(misfits) < _MOST_ROUNDS else DRAW)
        return None

    def _begin_round(self, stage: str) -> None:
        state = self.state
        state.stage, state.stage_start = stage, state.evaluations
        state.memory.update(origin=state.memory["positions"], weight_sums=np.zeros(self._potential.shape))
