"""The numbers behind a result, as tables with one header row."""

import dataclasses
import json
import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.analysis.average import Average
from mdopt.analysis.geometry import Geometry
from mdopt.analysis.molecular import TORSIONS
from mdopt.analysis.partials_in_q import partials_in_q
from mdopt.analysis.shells import ANGLES
from mdopt.analysis.topology import Topology, measure_topology
from mdopt.batch.standing import standing_of
from mdopt.errors import InputError
from mdopt.io.atomic import check_output, write_atomically
from mdopt.io.cif_writers import average_cif
from mdopt.io.spreadsheets import as_csv
from mdopt.report import potential
from mdopt.report.study import Study, read_study
from mdopt.runs.record import Record
from mdopt_kernels.interface import Backend

log = logging.getLogger(__name__)

_MOST_SPECIES = 32  # whose 528 partials are as many columns as anyone can use

Rows = list[Any]
"""The header, and then the data."""


def export(source: Path, folder: Path, overwrite: bool, backend: Backend) -> list[Path]:
    """Returns the files written. Each run of a batch gets a folder of its own."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the tables.")
    study, files = read_study(source), dict[Path, bytes]()
    for name, reason in study.absent.items():
        log.warning("run %s is left out: %s", name, reason)
    for run in (each for each in study.runs if each.frames):
        own = folder / run.path.stem if study.kind == "batch" else folder
        alone = Study(run.path.stem, run.record.command, [run])
        files[own / "summary.json"] = (
            json.dumps(dataclasses.asdict(standing_of(run.path)), indent=2).encode() + b"\n"
        )
        if (own / "summary.json").exists():  # so that the refusal comes before the work
            check_output(own / "summary.json", overwrite=overwrite)
        if run.record.potential is not None:
            unit, kelvin = (
                next(alone.structures()).length_unit,
                run.record.provenance.config.get("prior", {}).get("temperature"),
            )
            files[own / "potential.csv"] = as_csv(_columns(potential.columns(run.record.potential)))
            if table := potential.for_lammps(run.record.potential, unit, kelvin):
                files[own / "potential.table"] = table
        for name, rows in _tables(alone, backend):
            files[own / f"{name}.csv"] = as_csv(rows)
        if average := alone.average(backend):
            files |= {own / name: content for name, content in _of_crystal(average)}
    try:
        for path in files:
            path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Name a folder that you may write to.") from None
    inputs = [path for run in study.runs for path in (run.path, *map(Path, run.record.provenance.hashes))]
    for path in files:
        check_output(path, overwrite=overwrite, inputs=inputs)
    for path, content in files.items():
        write_atomically(path, content)
    return list(files)


def _tables(study: Study, backend: Backend) -> Iterator[tuple[str, Rows]]:
    yield from _targets(study.record)
    geometry = study.geometry(backend, _MOST_SPECIES)
    for note in geometry.notes:
        log.info("%s", note)
    partials, within = _means(geometry.partials), _means(geometry.within)
    partials |= {f"{name} between": partials[name] - each for name, each in within.items()}
    yield (
        "partials",
        _columns(
            {"r": geometry.bins.centres}
            | partials
            | {f"{name} within": each for name, each in within.items()}
        ),
    )
    if rows := [[*key, float(np.mean(numbers))] for key, numbers in geometry.hydrogen_bonds.items()]:
        yield "hydrogen_bonds", [["donor", "acceptor", "per_hydrogen"], *rows]
    if twists := {name: np.mean(each, axis=0) for name, each in geometry.torsions.items()}:
        yield "torsions", _columns({"degrees": TORSIONS} | twists)
    structure = geometry.structure
    if geometry.bins.logarithmic:  # a catalogue has no shells, bonds or cells
        return
    if structure.dimensions == 3 and not structure.is_cluster and len(structure.names) <= _MOST_SPECIES:
        q, in_q = partials_in_q(study.structures(), backend)
        yield "partials_q", _columns({"Q": q} | {"-".join(pair): each for pair, each in in_q.items()})
    if geometry.shells:
        yield "coordination", _coordination(geometry)
    if geometry.corners:
        yield (
            "angles",
            _columns(
                {"degrees": ANGLES}
                | _means({each.name: geometry.angle_density(each) for each in geometry.angles})
            ),
        )
    yield from _topology(measure_topology(study.structures(), geometry.shells, backend), structure.count)


def _of_crystal(average: Average) -> Iterator[tuple[str, bytes]]:
    yield "average.cif", average_cif(average.cell).encode(errors="replace")
    for name, rows in ("order.csv", average.order), ("bonds.csv", average.bonds):
        if rows:
            yield name, as_csv([rows[0]._fields, *rows])


def _columns(columns: dict[str, Any]) -> Rows:
    return [list(columns), *np.column_stack(list(columns.values())).tolist()]


def _means(curves: dict[Any, Any]) -> dict[str, np.ndarray]:
    return {"-".join(species): np.mean(rows, axis=0) for species, rows in curves.items()}


def _targets(record: Record) -> Iterator[tuple[str, Rows]]:
    for name, curve in record.targets.items():
        measured = curve.reference if curve.measured is None else curve.measured
        if name not in record.rw_measured:
            log.warning(
                "target %s: this output is too old to hold the measured numbers; see the data's own file",
                name,
            )
            measured = np.full_like(measured, np.nan)
        columns = {"x": curve.x, "measured": measured, "reference": curve.reference, "model": curve.model}
        columns |= {
            f"n{axis}": each for axis, each in enumerate(() if curve.orders is None else curve.orders, 1)
        }
        if curve.poles:  # pole after pole, as in a covariance
            columns["pole"] = np.array(curve.poles)[:, None]
            columns = dict(zip(columns, map(np.ravel, np.broadcast_arrays(*columns.values())), strict=True))
        yield f"targets/{name}", _columns(columns)


def _coordination(geometry: Geometry) -> Rows:
    return [
        ["centre", "partner", "cutoff", "neighbours", "share"],
        *(
            [*shell[:3], count, share]
            for shell in geometry.coordination
            for count, share in enumerate(geometry.shares(shell).mean(axis=0).tolist())
        ),
    ]


def _topology(topology: Topology, atoms: int) -> Iterator[tuple[str, Rows]]:
    structures = topology.structures
    if topology.voids:
        yield "voids", [["structure", "radius"], *enumerate(topology.voids, 1)]
    if topology.rings:
        bonds = ", ".join(f"{each.centre}-{each.partner} below {each.cutoff:g}" for each in topology.bonds)
        log.info("Rings follow the bonds %s, and were looked for up to %d atoms.", bonds, max(topology.rings))
        counts = [(size, count / structures) for size, count in sorted(topology.rings.items())]
        yield (
            "rings",
            [["atoms", "count", "per_atom"], *([size, count, count / atoms] for size, count in counts)],
        )
    if topology.cells:
        totals = Counter[str]()
        for index, count in topology.cells.items():
            totals[index.species] += count
        cells = sorted(topology.cells.items(), key=lambda item: (item[0].species, -item[1]))
        header = ["species", "n3", "n4", "n5", "n6", "faces", "share"]
        yield "voronoi", [header, *([*index, count / totals[index.species]] for index, count in cells)]
