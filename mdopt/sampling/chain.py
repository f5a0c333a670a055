"""The sampling loop, one evaluation a step: fit, warm up, equilibrate, then draw frames.

After the warm-up, time passes in rounds. A round lasts until the particles have left the places where it
found them, or until it is plain that they will not.
"""

from __future__ import annotations

import math

import numpy as np

from mdopt.assessment import repaired
from mdopt.fitting import Fit
from mdopt.problem import Problem
from mdopt.sampling.dynamics import Dynamics
from mdopt.sampling.mixing import MIXED, overlap
from mdopt.start import build_structure
from mdopt.state import State
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

STAGES = FIT, WARM, EQUILIBRATE, DRAW = "fit", "warm up", "equilibrate", "draw"

_CALM = 30
"""The warm-up ends when the step has not grown for this many evaluations."""
_CHECK_EVERY, _SHORTEST_ROUND = 20, 100
_PATIENCE, _LONGEST_ROUND = 500, 10_000
"""After the first, a round is given up if an exponential decay of the overlap would take over the second."""
_LEAST_GAIN, _LONGEST_EQUILIBRATION = 0.2, 5000
"""Equilibration ends with the first round whose mean curves gain less than this share, or that ends later."""
_FADING = 300
"""Learning slows as 1 / (1 + evaluations of drawing / this): the potential settles, and the mean converges."""
_HOST_ARRAYS = "multipliers", "weight_sums"


class Chain:
    """Call `step` until it has returned enough frames. Between steps, `state` can be saved and restored."""

    def __init__(self, problem: Problem, state: State | None = None) -> None:
        self.problem, self._dynamics = problem, Dynamics(problem)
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
            learning = 1 / (1 + (stage == DRAW) * (state.evaluations - state.stage_start) / _FADING)
            loss, self.estimates, weights = self._dynamics.step(
                state.memory, state.evaluations + 1, stage == WARM, learning
            )
            frame = self._review(weights)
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
            self.state.memory = {"starts": self.starts, **self._dynamics.begin(fit.positions)}
            self._fit, self.state.stage = None, WARM
        return fit.state.history[-1][2] if fit.state.history else math.nan

    def _review(self, weights: np.ndarray) -> Array | None:
        """Move on to the next round or stage if it is time to. Returns the frame that a round ends with."""
        state, memory = self.state, self.state.memory
        if state.stage == WARM:
            if memory["calm"] >= _CALM:
                self._begin_round(EQUILIBRATE)
            return None
        steps = state.evaluations - memory["round_start"]
        memory["weight_sums"] = memory["weight_sums"] + weights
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
        misfits.append(self._dynamics.potential.misfit(memory["weight_sums"] / steps, memory["springs"]).loss)
        gains = len(misfits) == 1 or misfits[-1] < (1 - _LEAST_GAIN) * misfits[-2]
        has_time = state.evaluations - state.stage_start < _LONGEST_EQUILIBRATION
        self._begin_round(EQUILIBRATE if gains and has_time else DRAW)
        return None

    def _begin_round(self, stage: str) -> None:
        state, memory = self.state, self.state.memory
        if stage != state.stage:
            state.stage, state.stage_start = stage, state.evaluations
        memory.update(round_start=state.evaluations, origin=memory["positions"])
        memory["weight_sums"] = np.zeros_like(memory["multipliers"])
