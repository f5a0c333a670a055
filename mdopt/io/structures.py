"""Structures from and to files of any format. Each format's module is imported when a file needs it."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io import formats
from mdopt.io.atomic import write_atomically, write_hdf5_atomically
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import box_matrix
from mdopt.io.limits import check_species
from mdopt.io.text import COMPRESSORS
from mdopt.structure import UNNAMED, Structure
from mdopt.units import conversion, normalise

__all__ = ["box_matrix", "checked", "read_frames", "read_molecule", "read_structure", "write_structure"]

log = logging.getLogger(__name__)

# format: the module under mdopt.io and the function in it
_READERS = {
    "hdf5": "snapshots.read",
    "xyz": "xyz.read",
    "lammps_data": "lammps_data.read",
    "lammps_dump": "lammps_dump.read",
    "gsd": "hoomd.read",
    "pdb": "chemistry.read_pdb",
    "cif": "chemistry.read_cif",
    "poscar": "chemistry.read_poscar",
    "gro": "chemistry.read_gro",
    "rmc6f": "rmc6f.read",
    "npy": "catalogues.read_npy",
    "catalogue": "catalogues.read_text",
}
_WRITERS = {
    "xyz": "xyz.write",
    "lammps_data": "lammps_data.write",
    "gsd": "hoomd.write",
    "pdb": "chemistry.write_pdb",
    "cif": "chemistry.write_cif",
    "poscar": "chemistry.write_poscar",
    "rmc6f": "rmc6f.write",
}


def read_structure(
    path: str | Path,
    *,
    frame: int = -1,
    group: str | None = None,
    types: Mapping[str, str] | None = None,
    box: Any = None,
    length_unit: str | None = None,
) -> Structure:
    """One frame of a file.

    `types` renames species. `box` supplies or replaces the box, in the unit of the result. Lengths are
    converted to `length_unit` where the file states a unit that allows it; otherwise it names their unit.
    """
    (structure,) = _structures(Request(Path(path), frame, group), types, box, length_unit)
    return structure


def read_frames(
    path: str | Path,
    frames: slice,
    *,
    group: str | None = None,
    types: Mapping[str, str] | None = None,
    box: Any = None,
    length_unit: str | None = None,
) -> Iterator[Structure]:
    """Several frames, each read when it is asked for; the keywords are those of `read_structure`."""
    return _structures(Request(Path(path), frames, group), types, box, length_unit)


def read_molecule(path: str | Path) -> tuple[list[str], np.ndarray]:
    """The species and (atoms, 3) positions in Angstrom of a template, which needs no box."""
    (frame,) = _frames(Request(Path(path)))
    _check_particles(frame.positions, None, str(path))
    if frame.positions.shape[1] != 3:
        raise InputError(f"{path}: the atoms have two coordinates. A molecule needs three.")
    names, indices = _species(frame, {}, str(path))
    return [names[k] for k in indices], frame.positions * (conversion(frame.unit or "", "Angstrom") or 1.0)


def checked(structure: Structure, source: str) -> Structure:
    """`structure`, if a fit can work with it; `source` begins the message if not."""
    reach = _check_particles(structure.positions, structure.weights, source)
    box = box_matrix(structure.box, structure.positions.shape[1], source)
    check_species(len(structure.names), source)
    if reach > 1e10 * np.abs(box).max():  # float64 then places it no better than a millionth of the box
        particle = int(np.abs(structure.positions).max(axis=1).argmax())
        raise InputError(
            f"{source}: particle {particle} (counting from 0) is at "
            f"{structure.positions[particle].tolist()}, "
            "too far outside the box to be placed in it. Correct it, or check the units of the box."
        )
    return structure


def write_structure(path: str | Path, structure: Structure) -> None:
    """Write in the format that the name implies, atomically, keeping the particles' order and species."""
    path = Path(path)
    kind = output_format(path)
    if kind in _WRITERS:
        if (factor := conversion(structure.length_unit, "Angstrom")) is not None:  # what their readers expect
            positions, box = structure.positions * factor, structure.box * factor
            structure = replace(structure, positions=positions, box=box, length_unit="Angstrom")
        if structure.weights is not None and kind != "xyz":
            log.warning("%s: this format has no place for the weights; .h5, .h5md and .xyz keep them", path)
        content = _function(_WRITERS[kind])(structure, path)
        data = content.encode() if isinstance(content, str) else content
        compressor = COMPRESSORS.get(path.suffix.lower())
        write_atomically(path, compressor.compress(data) if compressor else data)
    elif kind == "h5md":
        fill = _function("h5md.write_h5md")
        write_hdf5_atomically(path, lambda file: fill(file, structure, [structure.positions], [0]))
    else:
        write_hdf5_atomically(path, lambda file: _function("snapshots.write_plain")(file, structure))


def output_format(path: Path) -> str:
    """The format that `write_structure` would give a file of this name."""
    kind = formats.by_name(path)
    writable = ("h5md", "hdf5", *_WRITERS)
    if kind not in writable:
        suffixes = ", ".join(formats.SUFFIXES[name][0] for name in writable)
        raise InputError(
            f"{path}: the name implies no format that can be written. End it in one of {suffixes}."
        )
    if kind in ("h5md", "hdf5", "gsd") and path.suffix.lower() in COMPRESSORS:
        raise InputError(f"{path}: only text formats can be compressed. Leave out {path.suffix}.")
    return str(kind)


def _function(name: str) -> Any:
    module, function = name.split(".")
    return getattr(importlib.import_module(f"mdopt.io.{module}"), function)


def _frames(request: Request) -> Iterator[Frame]:
    kind = formats.identify(request.path)
    if request.group is not None and kind != "hdf5":
        raise InputError(f"{request.path}: only HDF5 files have groups. Leave out `group`.")
    reader = _function(_READERS[kind])
    try:
        frames = reader(request)
        while True:
            with np.errstate(all="ignore"):  # what overflows is refused afterwards, by name
                frame = next(frames, None)
            if frame is None:
                return
            yield frame
    except InputError:
        raise
    except Exception as error:  # h5py, ASE, gsd and NumPy each fail on damaged files in ways of their own
        raise InputError(
            f"{request.path} cannot be read as {kind.replace('_', ' ').upper()} "
            f"({type(error).__name__}: {str(error)[:200]}). Check that it is complete and of that format."
        ) from error


def _structures(
    request: Request, types: Mapping[str, str] | None, box: Any, length_unit: str | None
) -> Iterator[Structure]:
    source = str(request.path)
    for index, frame in enumerate(_frames(request)):
        stated = normalise(frame.unit) if frame.unit else None
        unit = normalise(length_unit) if length_unit else stated or "Angstrom"
        factor = conversion(stated or unit, unit)
        if index == 0 and factor is None and "none" not in (stated, unit):
            log.warning("%s: its lengths are in %s, and are taken unconverted as %s", source, stated, unit)
        if index == 0 and not frame.periodic:
            log.warning("%s: its box is not periodic in every direction, but is treated as periodic", source)
        _check_particles(frame.positions, None, source)
        positions, cell = _geometry(frame, box, factor or 1.0, source)
        names, indices = _species(frame, types or {}, source)
        yield checked(Structure(positions, cell, names, indices, frame.weights, unit), source)


def _geometry(frame: Frame, box: Any, factor: float, source: str) -> tuple[np.ndarray, np.ndarray]:
    positions = frame.positions
    if factor != 1:
        with np.errstate(over="ignore"):
            positions *= factor
    if box is None:
        if frame.box is None:
            raise InputError(
                f"{source} states no box. Add one to the file, or give its lengths as `box` under "
                "[structure] "
                "in a config, or to `mdopt convert --box`."
            )
        return positions, box_matrix(frame.box, positions.shape[1], source) * factor
    if np.ndim(np.array(box, object)) and len(box) == 2 and not np.ptp(positions[:, 2:], axis=0).any():
        positions = np.ascontiguousarray(positions[:, :2])  # a 2D system in a format that always has z
    return positions, box_matrix(box, positions.shape[1], source)


def _species(frame: Frame, types: Mapping[str, str], source: str) -> tuple[tuple[str, ...], np.ndarray]:
    """Names and indices after renaming. Species that get one name merge, and those without particles go."""
    labels, indices = frame.species or ((UNNAMED,), np.zeros(len(frame.positions), np.int32))
    types = {str(old): new for old, new in types.items()}
    aliases = [frame.aliases.get(label, label) for label in labels]
    if unknown := [old for old in types if old not in (*labels, *aliases, *frame.aliases)]:
        raise InputError(
            f"{source} has no species {unknown[0]!r} for `types` to rename. It has: {', '.join(labels[:20])}."
        )
    # A name wins over a number that merely encodes some other species in the file.
    renamed = [
        types.get(alias) or (None if label in aliases else types.get(label)) or alias
        for label, alias in zip(labels, aliases, strict=True)
    ]
    present = np.zeros(len(labels), bool)
    present[indices] = True
    names = tuple(dict.fromkeys(name for name, used in zip(renamed, present, strict=True) if used))
    if set(names) <= set(frame.aliases.values()):  # the order in which the file lists them
        names = tuple(name for name in dict.fromkeys(frame.aliases.values()) if name in names)
    if names != tuple(renamed):
        indices = np.array([names.index(name) if name in names else 0 for name in renamed], np.int32)[indices]
    return names, indices


def _check_particles(positions: np.ndarray, weights: np.ndarray | None, source: str) -> float:
    """Refuse positions or weights that are missing or not finite. Returns the largest coordinate's size."""
    if positions.ndim != 2 or positions.shape[1] not in (2, 3):
        raise InputError(f"{source}: the positions have shape {positions.shape}. Give (N, 2) or (N, 3).")
    if not len(positions):
        raise InputError(f"{source} holds no particles. Check that it is the right file and frame.")
    reach = float(np.maximum(-positions.min(), positions.max()))
    if not np.isfinite(reach):
        particle = int(np.isfinite(positions).all(axis=1).argmin())
        raise InputError(
            f"{source}: particle {particle} (counting from 0) is at {positions[particle].tolist()}. "
            "Every coordinate must be finite: correct or remove it."
        )
    if weights is not None:
        if weights.shape != (len(positions),):
            raise InputError(f"{source}: there are {weights.size:,} weights. Give one for each particle.")
        if not (finite := np.isfinite(weights)).all():
            particle = int(finite.argmin())
            raise InputError(
                f"{source}: the weight of particle {particle} (counting from 0) is {weights[particle]}. "
                "Every weight must be finite: correct it."
            )
        if not weights.any():
            raise InputError(f"{source}: every weight is 0. Correct the weights, or leave them out.")
    return reach
