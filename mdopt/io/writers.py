"""Structures to files of any format."""

import logging
from dataclasses import replace
from pathlib import Path

from mdopt.errors import InputError
from mdopt.io import catalogues, formats
from mdopt.io.atomic import write_atomically, write_hdf5_atomically
from mdopt.io.boundaries import in_vacuum
from mdopt.io.text import COMPRESSORS
from mdopt.model.molecules import rescaled
from mdopt.model.structure import Structure
from mdopt.model.supercell import VACANCY
from mdopt.model.units import conversion

log = logging.getLogger(__name__)

_WRITERS = {
    "xyz": "xyz.write",
    "lammps_data": "lammps_data.write",
    "gsd": "hoomd.write",
    "pdb": "ase_writers.write_pdb",
    "cif": "cif_writers.write",
    "poscar": "ase_writers.write_poscar",
    "rmc6f": "rmc6f.write",
}
_CATALOGUES = {
    "csv": "point_lists.write",
    "npy": "arrays.write_npy",
    "npz": "arrays.write_npz",
    "fits": "fits.write",
}
"""These keep the unit of length, and have the species and weights as two more columns."""
_HOLDS = {"xyz": "xyz.holds", "csv": "point_lists.holds", "npz": "arrays.holds", "fits": "fits.holds"}
"""Whether a column has a place, for the formats that hold some and not others."""
_WRITABLE = ("h5md", "hdf5", *_WRITERS, *_CATALOGUES)


def write_structure(path: str | Path, structure: Structure) -> None:
    """Write in the format that the name implies, atomically, and warn of whatever it cannot hold."""
    path = Path(path)
    kind = output_format(path)
    if kind == "h5md":
        fill = formats.function("h5md.write_h5md")
        return write_hdf5_atomically(path, lambda file: fill(file, structure, [structure.positions], [0]))
    if kind == "hdf5":
        return write_hdf5_atomically(
            path, lambda file: formats.function("snapshots.write_plain")(file, structure)
        )
    if VACANCY in structure.names and kind in ("lammps_data", "pdb", "cif", "poscar", "xyz"):
        log.info("%s: the rows of vacancies are left out; .h5md and .rmc6f keep them", path)
        structure = structure.without_vacancies()
    if kind in _CATALOGUES:
        structure = replace(structure, columns=catalogues.with_roles(structure, str(path)))
    elif (factor := conversion(structure.length_unit, "Angstrom")) is not None:  # what their readers expect
        positions, box = structure.positions * factor, structure.box * factor
        molecules = rescaled(structure.molecules, factor)
        structure = replace(
            structure, positions=positions, box=box, length_unit="Angstrom", molecules=molecules
        )
    if structure.is_cluster and kind in _WRITERS and kind != "xyz":
        log.info("%s: this format needs a box, so the cluster is put in the middle of an empty one", path)
        structure = in_vacuum(structure)
    content = formats.function((_WRITERS | _CATALOGUES)[kind])(_what_fits(structure, kind, path), path)
    data = content.encode(errors="replace") if isinstance(content, str) else content
    compressor = COMPRESSORS.get(path.suffix.lower())
    return write_atomically(path, compressor.compress(data) if compressor else data)


def _what_fits(structure: Structure, kind: str, path: Path) -> Structure:
    holds = formats.function(_HOLDS[kind]) if kind in _HOLDS else lambda *_: kind == "npy"
    kept = {name: column for name, column in structure.columns.items() if holds(name, column.values)}
    unwritten = [
        name for name in structure.columns if name not in kept and (kind, name) != ("xyz", "species")
    ]
    losses = {
        "the weights": structure.weights is not None and kind not in ("xyz", *_CATALOGUES),
        f"the column{'s' * (len(unwritten) > 1)} {', '.join(unwritten)}": unwritten,
        "the columns' units and null marks": kind != "fits"
        and any(each.attributes for each in kept.values()),
        "the molecules": structure.molecules and kind not in ("lammps_data", "pdb"),
        "the box": kind in ("csv", "npy") and not structure.is_cluster,
        "the open boundaries": structure.space.is_open and kind != "xyz",
        "the unit of length": kind in ("csv", "npy") and structure.stated_unit not in (None, "none"),
    }
    if lost := [what for what, applies in losses.items() if applies]:
        log.warning("%s: this format has no place for %s; .h5md keeps everything", path, " or ".join(lost))
    return replace(structure, columns=kept)


def output_format(path: Path) -> str:
    """The format that `write_structure` would give a file of this name."""
    packed = path.suffix.lower() in COMPRESSORS
    kind = "csv" if (path.stem if packed else path.name).lower().endswith(".csv") else formats.by_name(path)
    if kind not in _WRITABLE:
        suffixes = ", ".join(formats.SUFFIXES.get(name, [".csv"])[0] for name in _WRITABLE)
        raise InputError(
            f"{path}: the name implies no format that can be written. End it in one of {suffixes}."
        )
    if kind in ("h5md", "hdf5", "gsd", "npy", "npz") and packed:
        raise InputError(f"{path}: only text formats and FITS can be compressed. Leave out {path.suffix}.")
    return str(kind)
