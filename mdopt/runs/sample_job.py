"""A sample as a `Job`. Its file holds the frames and nothing else as a trajectory."""

from __future__ import annotations

from pathlib import Path

import h5py
import numpy as np

from mdopt.io.atomic import write_hdf5_atomically
from mdopt.io.h5md import write_h5md
from mdopt.problem import Problem
from mdopt.runs import checkpoint, record
from mdopt.runs.checkpoint import Checkpoint
from mdopt.runs.job import Entry
from mdopt.runs.provenance import Provenance
from mdopt.runs.resuming import check_same_problem
from mdopt.runs.trajectory import Trajectory
from mdopt.sampling.chain import STAGES, Chain
from mdopt.sampling.ensemble import Ensemble
from mdopt.sampling.summary import summarise
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array


class SampleJob:
    for_more = "raise --count"
    budget: int | None = None

    def __init__(self, count: int) -> None:
        self._count = count

    def has_work_left(self, path: Path, saved: Checkpoint, wanted: Provenance) -> bool:
        check_same_problem(path, saved.record, wanted, "sample")
        return saved.record.status != "finished" or len(saved.trajectory.frames) < self._count

    def begin(self, problem: Problem, saved: Checkpoint | None, writes: bool) -> None:
        self._problem, self._ensemble = problem, Ensemble(problem)
        self._chain = Chain(problem, saved.state(problem.backend) if saved else None)
        self.state = self._chain.state
        for step, frame in saved.frames(problem.structure.box).frames.items() if saved else ():
            self._ensemble.add(step, frame)

    @property
    def positions(self) -> Array:
        return self._chain.positions

    @property
    def activity(self) -> str:
        return f"frame {len(self._ensemble.frames) + 1:,} of {self._count:,}: {self.state.stage}"

    @property
    def stop_reason(self) -> str | None:
        return "count" if len(self._ensemble.frames) >= self._count else None

    def step(self) -> list[Comparison]:
        if (frame := self._chain.step()) is not None:
            self._ensemble.add(self.state.evaluations, self._problem.backend.to_host(frame).copy())
        return self._chain.estimates

    def result(self) -> Ensemble:
        self._ensemble.judge()
        return self._ensemble

    def summarise(self, result: Ensemble) -> str:
        return summarise(self._problem, result, self._chain)

    def save(self, path: Path, result: Ensemble | None, entry: Entry) -> None:
        problem, state, frames = self._problem, self.state, self._ensemble.frames
        names = [each.name for each in problem.targets]

        def fill(file: h5py.File) -> None:
            write_h5md(file, problem.structure, list(frames.values()), list(frames))
            provenance, status, reason, summary, seconds = entry
            record.write_record(file, provenance, status, reason, state.evaluations, summary, seconds)
            record.write_history(file, state.history, names, STAGES, state.stage)
            if result is None or not frames:
                record.write_sample(file, {}, [])
            else:
                record.write_targets(file, problem.targets, {name: result.mean(name) for name in names})
                record.write_verdicts(file, result.verdicts(), result.closest_pair)
                models = {name: np.array([each.model for each in result.curves(name)]) for name in names}
                record.write_sample(file, models, result.overlaps)
            checkpoint.write_state(file, state, Trajectory(frames), problem.backend)

        write_hdf5_atomically(path, fill)
