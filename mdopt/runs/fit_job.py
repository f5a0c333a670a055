"""A fit as a `Job`."""

from __future__ import annotations

from pathlib import Path

from mdopt.fitting import Fit, Result
from mdopt.problem import Problem
from mdopt.runs import checkpoint
from mdopt.runs.checkpoint import Checkpoint
from mdopt.runs.job import Entry
from mdopt.runs.provenance import Provenance
from mdopt.runs.resuming import has_work_left
from mdopt.runs.trajectory import Trajectory
from mdopt.summary import summarise
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array


class FitJob:
    for_more = "lower a tolerance that it has met, or else raise fit.max_evaluations"
    budget: int | None

    def has_work_left(self, path: Path, saved: Checkpoint, wanted: Provenance) -> bool:
        return has_work_left(path, saved.record, wanted)

    def begin(self, problem: Problem, saved: Checkpoint | None, writes: bool) -> None:
        self._fit = Fit(problem, saved.state(problem.backend) if saved else None)
        self._trajectory = saved.frames(problem.structure.box) if saved else Trajectory()
        self._frame_every = problem.config.output.frame_every if writes else None
        self.state, self.budget = self._fit.state, problem.config.fit.max_evaluations
        if self.state.stop_reason:
            self._fit.carry_on()

    @property
    def positions(self) -> Array:
        return self._fit.positions

    @property
    def activity(self) -> str:
        return self.state.stage

    @property
    def stop_reason(self) -> str | None:
        return self.state.stop_reason

    def step(self) -> list[Comparison]:
        self._fit.step()
        if self._trajectory.wants(self.state.evaluations, self._frame_every):
            self._trajectory.add(self.state.evaluations, self._fit.problem.backend.to_host(self.positions))
        return self._fit.estimates

    def result(self) -> Result:
        return self._fit.result()

    def summarise(self, result: Result) -> str:
        return summarise(self._fit.problem, result)

    def save(self, path: Path, result: Result | None, entry: Entry) -> None:
        checkpoint.save(path, self._fit, result, self._trajectory, *entry)
