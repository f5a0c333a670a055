"""The /mdopt group of an output: what was asked and what came of it. Reading it runs no one's code."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import h5py
import numpy as np

from mdopt.errors import InputError
from mdopt.io.h5md import FORMAT_VERSION
from mdopt.io.hdf5 import member, where
from mdopt.io.limits import check_particles
from mdopt.runs.provenance import Provenance, versions

if TYPE_CHECKING:
    from mdopt.targets.base import Comparison, Target

Status = Literal["running", "interrupted", "finished"]
Command = Literal["fit", "sample"]


@dataclass(frozen=True, eq=False)
class Curve:
    """A target as saved: the model, from an exact recount, beside its reference."""

    x: np.ndarray
    reference: np.ndarray
    model: np.ndarray
    baseline: np.ndarray
    rw: float
    kind: str
    error: np.ndarray | None = None
    worst_bin: float | None = None
    chi_squared: float | None = None
    counting_noise: float | None = None
    fitted: dict[str, float] = field(default_factory=dict)
    models: np.ndarray | None = None
    """Of a sample: (frames, rows), whose mean is `model`."""


@dataclass(frozen=True, eq=False)
class Record:
    status: Status
    stop_reason: str
    evaluations: int
    provenance: Provenance
    versions: dict[str, str]
    length_unit: str
    targets: dict[str, Curve]
    """In the config's order."""
    verdicts: list[dict[str, Any]]
    """Each restraint's name, met, hard and text."""
    closest_pair: float | None
    summary: str
    seconds: float
    """Of wall time, over all the runs that made the file."""
    stage: str
    stages: list[str]
    history: np.ndarray
    """Rows of evaluation, index into `stages`, loss, then each target's smoothed Rw."""
    command: Command = "fit"
    overlaps: tuple[float, ...] = ()
    """Of a sample: the share of the particles that stay in place from each frame to the next."""


def write_record(
    file: h5py.File,
    provenance: Provenance,
    status: Status,
    stop_reason: str,
    evaluations: int,
    summary: str = "",
    seconds: float = 0.0,
) -> None:
    """What every output says of itself. The other `write_` functions add what a command has."""
    ours = file.require_group("mdopt")
    ours.attrs.update(format_version=FORMAT_VERSION, status=status, stop_reason=stop_reason)
    ours.attrs.update(evaluations=evaluations, seconds=seconds)
    ours["summary"] = summary.encode(errors="replace").decode()
    for name, value in (
        ("config", provenance.config),
        ("inputs", provenance.hashes),
        ("versions", versions()),
    ):
        ours[name] = json.dumps(value, indent=1)


def write_targets(file: h5py.File, targets: Sequence[Target], comparisons: Mapping[str, Comparison]) -> None:
    parent = file.require_group("mdopt").create_group("targets", track_order=True)
    for target in targets:
        each, group = comparisons[target.name], parent.create_group(target.name)
        group["x"], group["reference"], group["model"] = each.x, each.reference, each.model
        group["baseline"] = np.broadcast_to(np.asarray(each.baseline, float), each.x.shape)
        if each.error is not None:
            group["error"] = each.error
        figures = {"worst_bin": each.worst_bin, "chi_squared": each.chi_squared}
        group.attrs.update(rw=each.rw, kind=target.kind, counting_noise=target.counting_noise)
        group.attrs.update({name: value for name, value in figures.items() if value is not None})
        if each.fitted:
            group.create_group("fitted", track_order=True).attrs.update(each.fitted)


def write_verdicts(file: h5py.File, verdicts: Sequence[Any], closest_pair: float) -> None:
    ours = file.require_group("mdopt")
    ours.attrs["closest_pair"] = closest_pair
    ours["verdicts"] = json.dumps([each._asdict() for each in verdicts], indent=1, default=np.generic.item)


def write_sample(file: h5py.File, models: Mapping[str, np.ndarray], overlaps: Sequence[float]) -> None:
    """After `write_targets`, if there are any `models`."""
    ours = file.require_group("mdopt")
    ours.attrs["command"] = "sample"
    ours["overlaps"] = np.array(overlaps, float)
    for name, rows in models.items():
        ours["targets"][name]["models"] = rows


def write_history(
    file: h5py.File, rows: Sequence[Sequence[float]], names: Sequence[str], stages: Sequence[str], stage: str
) -> None:
    columns = ["evaluation", "stage", "loss", *(f"rw {name}" for name in names)]
    ours = file.require_group("mdopt")
    ours.attrs["stage"] = stage
    ours["history"] = np.array(rows, float).reshape(-1, len(columns))
    ours["history"].attrs.update(columns=columns, stages=list(stages))


@contextlib.contextmanager
def open_output(path: str | Path) -> Iterator[h5py.File]:
    """An output, for reading. Anything else, or damage met inside `with`, is an InputError."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such file. Name the output of a fit.")
    try:
        with Path(path).open("rb") as stream:
            start = stream.read(4)
        if len(start) == 4 and start != b"\x89HDF":
            raise InputError(
                f"{path} is not HDF5, so not the output of a fit. Name one that `mdopt fit` wrote."
            )
        with h5py.File(path, "r", locking=False) as file:
            ours = member(file, "mdopt")
            if ours is None or "status" not in ours.attrs:
                raise InputError(f"{path} is not the output of a fit. Name one that `mdopt fit` wrote.")
            if (found := ours.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {found}, and this mdopt reads up to {FORMAT_VERSION}. "
                    "Upgrade mdopt."
                )
            yield file
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path}: you may not read it. Check its permissions.") from None
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError) as error:
        raise InputError(
            f"{path} is cut short, damaged or not the output of a fit ({error}). Use a whole copy."
        ) from None


def read_array(group: h5py.Group, name: str) -> Any:
    """A dataset's values, or None if there is none."""
    if (data := member(group, name)) is None:
        return None
    check_particles(data.size // 3, where(data))
    return data[()]


def record_in(file: h5py.File) -> Record:
    ours = member(file, "mdopt")
    attrs, history, targets = ours.attrs, member(ours, "history"), member(ours, "targets")
    return Record(
        status=attrs["status"],
        stop_reason=str(attrs["stop_reason"]),
        evaluations=int(attrs["evaluations"]),
        provenance=Provenance(*(dict(json.loads(read_array(ours, name))) for name in ("config", "inputs"))),
        versions=json.loads(read_array(ours, "versions")),
        length_unit=str(attrs["length_unit"]),
        targets={name: _curve(member(targets, name)) for name in targets or ()},
        verdicts=json.loads(read_array(ours, "verdicts") or "[]"),
        closest_pair=float(attrs["closest_pair"]) if "closest_pair" in attrs else None,
        summary=read_array(ours, "summary").decode(),
        seconds=float(attrs["seconds"]),
        stage=str(attrs.get("stage", "")),
        stages=[] if history is None else list(history.attrs["stages"]),
        history=np.empty((0, 3)) if history is None else read_array(ours, "history"),
        command="sample" if attrs.get("command") == "sample" else "fit",
        overlaps=tuple(map(float, read_array(ours, "overlaps"))) if "overlaps" in ours else (),
    )


def read_record(path: str | Path) -> Record:
    """All but the frames, which `mdopt.io.structures` reads, and the optimiser's state."""
    with open_output(path) as file:
        return record_in(file)


def _curve(group: h5py.Group) -> Curve:
    names = "x", "reference", "model", "baseline", "error", "models"
    arrays = {name: read_array(group, name) for name in names}
    figures: dict[str, Any] = {
        name: float(group.attrs[name])
        for name in ("rw", "worst_bin", "chi_squared", "counting_noise")
        if name in group.attrs
    }
    fitted = {} if (found := member(group, "fitted")) is None else found.attrs
    return Curve(
        **arrays, **figures, kind=str(group.attrs["kind"]), fitted={k: float(v) for k, v in fitted.items()}
    )
