"""The /mdopt group of an output: what was asked and what came of it. Reading it runs no one's code."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import h5py
import numpy as np

from mdopt.analysis.assessment import Assessment, Inspection
from mdopt.analysis.findings import merged, of_assessment, of_tolerance
from mdopt.config.kinds import KINDS
from mdopt.errors import InputError
from mdopt.io.h5md import FORMAT_VERSION
from mdopt.io.hdf5 import member, where
from mdopt.io.limits import check_particles
from mdopt.model.pair_potential import PairPotential
from mdopt.runs.provenance import Provenance, versions
from mdopt.terms.judgement import Comparison, Verdict
from mdopt.terms.targets.catalogue.change import Change

Status = Literal["running", "interrupted", "finished"]
Command = Literal["fit", "sample"]

_ARRAYS = (
    "x", "reference", "model", "baseline", "error", "models", "orders", "measured", "noise", "whitening",
)  # fmt: skip
_FIGURES = ("worst_bin", "counting_noise")


@dataclass(frozen=True, eq=False, kw_only=True)
class Record(Assessment):
    command: Command
    status: Status
    stop_reason: str
    evaluations: int
    provenance: Provenance
    versions: dict[str, str] = field(default_factory=versions)
    summary: str = ""
    seconds: float = 0.0
    """Of wall time, over all the runs that made the file."""
    stage: str = ""
    stages: Sequence[str] = ()
    history: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    """Rows of evaluation, index into `stages`, loss, then each target's smoothed Rw."""

    @property
    def findings(self) -> Inspection:
        """The stored warnings; without any, those that the rest of the record gives."""
        if self.inspection is not None and self.status == "finished":
            return self.inspection
        if self.status == "finished":
            tolerance = self.provenance.config["fit"].get("tolerance") if self.command == "fit" else None
            return merged(of_tolerance(tolerance, self.stop_reason), of_assessment(self))
        state = "failed" if self.stop_reason == "error" else f"is not finished ({self.status})"
        text = f"The run {state}. This is its checkpoint after {self.evaluations:,} evaluations; --resume continues."
        return merged({"unfinished": [text]}, of_assessment(self))

    @property
    def rw_measured(self) -> dict[str, float]:
        """By target. Format 1 did not keep the measured numbers of a curve in Q."""
        return {
            name: each.rw_measured
            for name, each in self.targets.items()
            if each.measured is not None or KINDS[each.kind].axis != "Q"
        }


def write_record(file: h5py.File, record: Record, names: Sequence[str]) -> None:
    """`names` are those of the targets, whether or not they could be judged."""
    ours = file.require_group("mdopt")
    ours.attrs.update(
        format_version=FORMAT_VERSION, command=record.command, status=record.status, stage=record.stage
    )
    ours.attrs.update(stop_reason=record.stop_reason, evaluations=record.evaluations, seconds=record.seconds)
    ours["summary"] = record.summary.encode(errors="replace").decode()
    ours["overlaps"] = np.array(record.overlaps, float)
    documents = {
        "config": record.provenance.config,
        "inputs": record.provenance.hashes,
        "versions": record.versions,
        "verdicts": [each._asdict() for each in record.verdicts],
        "warnings": record.inspection,
    }
    for name, value in documents.items():
        ours[name] = json.dumps(value, indent=1, default=np.generic.item)
    if record.closest_pair is not None:
        ours.attrs["closest_pair"] = record.closest_pair
    columns = ["evaluation", "stage", "loss", *(f"rw {name}" for name in names)]
    ours["history"] = record.history.reshape(-1, len(columns))
    ours["history"].attrs.update(columns=columns, stages=np.array(record.stages, h5py.string_dtype()))
    if (potential := record.potential) is not None:
        ours.create_group("potential").update(
            r=potential.r, energies=potential.energies, pairs=json.dumps(potential.pairs)
        )
    targets = ours.create_group("targets", track_order=True)
    for name, each in record.targets.items():
        _write_comparison(targets.create_group(name), each)
    for name, change in record.changes.items():
        targets[name].create_group("change").update(change._asdict())


def _write_comparison(group: h5py.Group, curve: Comparison) -> None:
    curve = replace(curve, baseline=np.broadcast_to(np.asarray(curve.baseline, float), curve.reference.shape))
    group.update({name: value for name in _ARRAYS if (value := getattr(curve, name)) is not None})
    figures = "kind", "poles", "rw", "rw_measured", "chi_squared", *_FIGURES
    group.attrs.update({name: value for name in figures if (value := getattr(curve, name)) is not None})
    if curve.fitted:
        group.create_group("fitted", track_order=True).attrs.update(curve.fitted)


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
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError):
        raise InputError(
            f"{path} is cut short, damaged or not the output of a fit. Use a whole copy."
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
    verdicts = json.loads(read_array(ours, "verdicts") or "[]")
    stored = json.loads(read_array(ours, "warnings") or "null")
    if history is not None and history.shape[1] < 3:
        raise ValueError("the history has too few columns")
    return Record(
        status=attrs["status"],
        stop_reason=str(attrs["stop_reason"]),
        evaluations=int(attrs["evaluations"]),
        provenance=Provenance(*(dict(json.loads(read_array(ours, name))) for name in ("config", "inputs"))),
        versions=json.loads(read_array(ours, "versions")),
        targets={name: _read_comparison(member(targets, name)) for name in targets or ()},
        changes={
            name: _read_change(group)
            for name in targets or ()
            if (group := member(member(targets, name), "change")) is not None
        },
        verdicts=[
            Verdict(str(each["name"]), bool(each["met"]), bool(each["hard"]), str(each["text"]))
            for each in verdicts
        ],
        closest_pair=float(attrs["closest_pair"]) if "closest_pair" in attrs else None,
        summary=read_array(ours, "summary").decode(),
        seconds=float(attrs["seconds"]),
        stage=str(attrs.get("stage", "")),
        stages=[] if history is None else list(history.attrs["stages"]),
        history=np.empty((0, 3)) if history is None else read_array(ours, "history").astype(float),
        command="sample" if attrs.get("command") == "sample" else "fit",
        overlaps=tuple(map(float, read_array(ours, "overlaps"))) if "overlaps" in ours else (),
        potential=_read_potential(member(ours, "potential")),
        inspection=stored and {code: list(map(str, texts)) for code, texts in stored.items()},
    )


def read_record(path: str | Path) -> Record:
    """All but the frames, which `mdopt.io.structures` reads, and the optimiser's state."""
    with open_output(path) as file:
        return record_in(file)


def _read_change(group: h5py.Group) -> Change:
    last, edges, *curves = (np.asarray(read_array(group, name), float) for name in Change._fields)
    if any(each.shape != (len(edges) - 1,) for each in curves):
        raise ValueError(f"{group.name} is no curve")
    return Change(float(last), edges, *curves)


def _read_comparison(group: h5py.Group) -> Comparison:
    """Raises ValueError or TypeError if it is none."""
    arrays: dict[str, Any] = {
        name: np.asarray(read_array(group, name), float) for name in _ARRAYS if name in group
    }
    figures: dict[str, Any] = {name: float(group.attrs[name]) for name in _FIGURES if name in group.attrs}
    if (
        len({each.shape[-1] for each in arrays.values()}) > 1
        or not arrays["x"].size
        or group.attrs["kind"] not in KINDS
    ):
        raise ValueError(f"{group.name} is no curve")
    figures["poles"] = tuple(map(int, group.attrs.get("poles", ()))) or None
    fitted = {} if (found := member(group, "fitted")) is None else found.attrs
    return Comparison(
        **arrays, **figures, kind=str(group.attrs["kind"]), fitted={k: float(v) for k, v in fitted.items()}
    )


def _read_potential(group: h5py.Group | None) -> PairPotential | None:
    if group is None:
        return None
    r, pairs = read_array(group, "r"), [(str(a), str(b)) for a, b in json.loads(read_array(group, "pairs"))]
    return PairPotential(r, pairs, read_array(group, "energies").reshape(len(pairs), len(r)))
