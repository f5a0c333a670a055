"""What a report is about: one fit, one sample, or the runs of a batch."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from mdopt.batch.folder import Folder
from mdopt.errors import InputError
from mdopt.io.hdf5 import member
from mdopt.io.structures import read_structure
from mdopt.runs.record import Curve, Record, open_output, record_in
from mdopt.structure import Structure

_MOST_STRUCTURES = 20
_MOST_PARTICLES = 3_000_000
"""Over all the structures that are analysed, if there are more than two."""


class Asked(NamedTuple):
    """A `coordination` restraint on (centre, partner), or an `angle` one on (end, centre, end)."""

    species: tuple[str, ...]
    cutoff: float
    value: float


@dataclass(frozen=True, eq=False)
class Run:
    path: Path
    record: Record
    frames: int
    particles: int
    asked: list[Asked]
    tolerance: float

    @property
    def is_sample(self) -> bool:
        return self.record.command == "sample"


@dataclass(frozen=True, eq=False)
class Fitted:
    """One target, in every run that shares its data."""

    name: str
    curves: list[Curve]

    @property
    def first(self) -> Curve:
        return self.curves[0]

    @property
    def models(self) -> np.ndarray:
        """(structures, rows): one for each fit, and one for each frame of a sample."""
        return np.vstack([each.model if each.models is None else each.models for each in self.curves])

    @property
    def logarithmic(self) -> bool:
        return self.first.worst_bin is not None


@dataclass(frozen=True, eq=False)
class Study:
    name: str
    kind: Literal["fit", "sample", "batch"]
    runs: list[Run]
    absent: dict[str, str] = field(default_factory=dict)
    """The runs of a batch that cannot be shown, and why."""

    @property
    def record(self) -> Record:
        return self.runs[0].record

    @property
    def targets(self) -> list[Fitted]:
        found: dict[tuple[str, bytes, bytes], Fitted] = {}
        for run in self.runs:
            for name, curve in run.record.targets.items():
                key = name, curve.x.tobytes(), curve.reference.tobytes()
                if key not in found:
                    taken = any(other[0] == name for other in found)
                    found[key] = Fitted(f"{name} ({run.path.stem})" if taken else name, [])
                found[key].curves.append(curve)
        return list(found.values())

    @property
    def results(self) -> list[tuple[Path, int]]:
        """The file and frame of each structure: all of a sample, and the last of a fit."""
        return [
            (run.path, frame) for run in self.runs for frame in (range(run.frames) if run.is_sample else [-1])
        ]

    def structures(self) -> Iterator[Structure]:
        """The results, thinned evenly if they are many or large."""
        results = self.results
        count = min(len(results), _MOST_STRUCTURES, max(2, _MOST_PARTICLES // max(self.runs[0].particles, 1)))
        for number in np.linspace(0, len(results) - 1, count).round().astype(int):
            yield read_structure(results[number][0], frame=results[number][1])


def _read_run(path: Path) -> Run:
    with open_output(path) as file:  # which reports any error in here as damage
        record = record_in(file)
        for name, curve in record.targets.items():
            rows = [
                curve.reference,
                curve.model,
                curve.baseline,
                curve.x if curve.error is None else curve.error,
                *(() if curve.models is None else curve.models),
            ]
            if np.array([curve.x, *rows], float).ndim != 2 or not len(curve.x):
                raise ValueError(f"target {name} is no curve")
        if np.asarray(record.history, float).shape[1] < 3:
            raise ValueError("the history has too few columns")
        record.verdicts[:] = [
            {"name": str(each["name"]), "met": bool(each["met"]), "text": str(each["text"])}
            for each in record.verdicts
        ]
        config = record.provenance.config
        keys = {"coordination": ("pair", "count"), "angle": ("triplet", "degrees")}
        asked = [
            Asked(tuple(map(str, each[names])), float(each["cutoff"]), float(each[value]))
            for each in config.get("restraint", [])
            for kind, (names, value) in keys.items()
            if each["kind"] == kind
        ]
        frames, particles, _ = member(file, "particles/trajectory/position/value").shape
        return Run(path, record, frames, particles, asked, float(config["fit"].get("tolerance", 0)))


def read_study(path: Path) -> Study:
    if not path.is_dir():
        run = _read_run(path)
        if run.frames == 0:
            raise InputError(f"{path} holds no structure yet. Let the run go on, and try again.")
        return Study(path.stem, "sample" if run.is_sample else "fit", [run])
    folder, runs, absent = Folder(path), [], {}
    planned = folder.runs()
    files = {file.stem: file for file in sorted(path.glob("*.h5md"))}
    for name in dict.fromkeys([*planned, *files]):
        try:
            if name in files:
                runs.append(_read_run(files[name]))
            else:
                absent[name] = "it has no output yet"
        except InputError as error:
            absent[name] = str(error)
    if not any(run.frames for run in runs):
        raise InputError(
            f"{path}: there is no run in this folder. Name an output of `mdopt fit`, or a batch."
        )
    return Study(path.resolve().name, "batch", runs, absent)
