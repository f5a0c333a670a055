"""A run's output file, which is also its checkpoint."""

from __future__ import annotations

import dataclasses
import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mdopt.errors import InputError
from mdopt.fitting import Fit, Result
from mdopt.io.atomic import write_hdf5_atomically
from mdopt.io.geometry import upright
from mdopt.io.h5md import write_h5md
from mdopt.io.hdf5 import member
from mdopt.runs import record
from mdopt.runs.provenance import Provenance
from mdopt.runs.trajectory import Trajectory
from mdopt.state import State
from mdopt_kernels.interface import Backend

_POSITIONS = "particles/trajectory/position"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All on the host. Frames are as in the file: turned with the box, if that was turned."""

    record: record.Record
    fields: dict[str, Any]
    """The State's, but for its arrays and history."""
    arrays: dict[str, np.ndarray]
    trajectory: Trajectory

    def state(self, backend: Backend) -> State:
        """Hands the arrays over, so that they are not held twice."""

        def decoded(value: Any) -> Any:
            if isinstance(value, dict) and list(value) == ["$array"]:
                return backend.to_device(self.arrays.pop(value["$array"]))
            if isinstance(value, dict):
                return {key: decoded(each) for key, each in value.items()}
            return [decoded(each) for each in value] if isinstance(value, list) else value

        known = {field.name for field in dataclasses.fields(State)}
        fields = {name: decoded(value) for name, value in self.fields.items() if name in known}
        return State(**fields, history=self.record.history.tolist())

    def frames(self, box: np.ndarray) -> Trajectory:
        """Turned back to `box`."""
        rotation, trajectory = upright(box)[1], self.trajectory
        for step, frame in trajectory.frames.items():
            trajectory.frames[step] = frame @ rotation.T
        return trajectory


def save(
    path: Path,
    fit: Fit,
    result: Result | None,
    trajectory: Trajectory,
    provenance: Provenance,
    status: record.Status,
    reason: str,
    summary: str,
    seconds: float,
) -> None:
    """Replace `path` in one step. `result` is None if the positions could not be judged."""
    problem, state = fit.problem, fit.state
    between = {step: frame for step, frame in trajectory.frames.items() if step < state.evaluations}
    frames = [problem.structure.positions, *between.values(), problem.backend.to_host(fit.positions)]

    def fill(file: h5py.File) -> None:
        write_h5md(file, problem.structure, frames, [0, *between, max(state.evaluations, 1)])
        record.write_record(file, provenance, status, reason, state.evaluations, summary, seconds)
        names, stages = [each.name for each in problem.targets], [each.name for each in fit.stages]
        record.write_history(file, state.history, names, stages, state.stage)
        if result is not None:
            record.write_targets(file, problem.targets, result.assessment.comparisons)
            record.write_verdicts(file, result.assessment.verdicts, result.closest_pair)
        write_state(file, state, trajectory, problem.backend)

    write_hdf5_atomically(path, fill)


def write_state(file: h5py.File, state: State, trajectory: Trajectory, backend: Backend) -> None:
    """JSON keeps every Python number exactly, and its type; arrays become datasets that it refers to."""
    group = file.create_group("mdopt/state")
    group.attrs.update(thinning=trajectory.thinning, ends_on_frame=state.evaluations in trajectory.frames)
    arrays = group.create_group("arrays")

    def encoded(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: encoded(each, f"{name}.{key}") for key, each in value.items()}
        if isinstance(value, list | tuple):
            return [encoded(each, f"{name}.{number}") for number, each in enumerate(value)]
        if getattr(value, "ndim", 0) == 0:
            return value.item() if hasattr(value, "item") else value
        array = np.ascontiguousarray(value if isinstance(value, np.ndarray) else backend.to_host(value))
        arrays.create_dataset(name, data=array).attrs["crc32"] = zlib.crc32(array.data)
        return {"$array": name}

    names = [field.name for field in dataclasses.fields(state) if field.name != "history"]
    text = json.dumps({name: encoded(getattr(state, name), name) for name in names})
    group.create_dataset("fields", data=text).attrs["crc32"] = zlib.crc32(text.encode())


def load(path: Path) -> Checkpoint:
    with record.open_output(path) as file:
        if (group := member(file, "mdopt/state")) is None:
            raise InputError(
                f"{path} was not written by `mdopt fit` or `mdopt sample`. Choose another output."
            )
        arrays = member(group, "arrays")
        steps, positions = record.read_array(file, f"{_POSITIONS}/step"), member(file, f"{_POSITIONS}/value")
        saved, kept = record.record_in(file), range(len(steps))
        if saved.command == "fit":  # its start and its latest positions are not of the trajectory
            kept = range(1, len(steps) - 1 + bool(group.attrs["ends_on_frame"]))
        return Checkpoint(
            saved,
            json.loads(_verified(group, "fields")),
            {name: _verified(arrays, name) for name in arrays},
            Trajectory({int(steps[row]): positions[row] for row in kept}, int(group.attrs["thinning"])),
        )


def _verified(group: h5py.Group, name: str) -> Any:
    values = record.read_array(group, name)
    if zlib.crc32(values) != group[name].attrs["crc32"]:
        raise ValueError(f"the checksum of {group.name}/{name} is wrong")
    return values
