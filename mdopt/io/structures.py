"""Structures from files of any format. Each format's module is imported when a file needs it."""

import itertools
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io import formats
from mdopt.io.boundaries import NO_BOX, is_no_box, is_open, opened
from mdopt.io.catalogues import without_clashes
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import box_matrix
from mdopt.io.joining import join
from mdopt.io.species import is_element
from mdopt.io.validity import check_values, checked
from mdopt.model.crystal import FULL
from mdopt.model.molecules import rescaled
from mdopt.model.structure import UNNAMED, Structure
from mdopt.model.supercell import Supercell
from mdopt.model.units import conversion, normalise

log = logging.getLogger(__name__)

# format: the module under mdopt.io and the function in it
_READERS = {
    "hdf5": "snapshots.read",
    "xyz": "xyz.read",
    "lammps_data": "lammps_data.read",
    "lammps_dump": "lammps_dump.read",
    "gsd": "hoomd.read",
    "pdb": "pdb.read",
    "cif": "cif.read",
    "poscar": "poscar.read",
    "gro": "gro.read",
    "rmc6f": "rmc6f.read",
    "npy": "arrays.read_npy",
    "npz": "arrays.read_npz",
    "fits": "fits.read",
    "catalogue": "point_lists.read",
    "held": "held.read",
}
_WITH_COLUMNS = "hdf5", "npy", "npz", "fits", "catalogue"


def read_structure(
    path: str | Path,
    *,
    frame: int = -1,
    group: str | Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    box: Any = None,
    length_unit: str | None = None,
    columns: Mapping[Any, int | str] | None = None,
    carry: bool = False,
    periodic: bool | None = None,
) -> Structure:
    """One frame of a file.

    Several groups are joined. `types` renames species. `box` supplies or replaces the box, in the unit of the
    result. Lengths are converted to `length_unit` where the file states a unit that allows it; otherwise it
    names their unit. `columns` gives the roles of a catalogue's columns, and `carry` keeps the others.
    With `periodic` false the box is a window, and without a box, or with the box "none", it is a cluster.
    """
    (structure,) = read_frames(
        path, frame, group=group, types=types, box=box, length_unit=length_unit, columns=columns, carry=carry,
        periodic=periodic,
    )  # fmt: skip
    return structure


def read_frames(
    path: str | Path,
    frames: int | slice,
    *,
    group: str | Sequence[str] | None = None,
    types: Mapping[str, str] | None = None,
    box: Any = None,
    length_unit: str | None = None,
    columns: Mapping[Any, int | str] | None = None,
    carry: bool = False,
    periodic: bool | None = None,
    rather_open: bool = False,
) -> Iterator[Structure]:
    """Several frames, each read when it is asked for; the keywords are those of `read_structure`."""
    groups: Sequence[str | None] = [group] if isinstance(group, str) else group or [None]
    if len(set(groups)) < len(groups):
        raise InputError(f"{path}: a group is named twice. Name each once.")
    path = path if isinstance(path, Path) else Path(path)  # a new Path would lose what a `Held` one holds
    requests = [
        Request(path, frames, each, columns or None, carry, False, periodic, rather_open) for each in groups
    ]
    return read_sets(requests, types, box, length_unit, str(path))


def read_sets(
    requests: Sequence[Request], types: Mapping[str, str] | None, box: Any, unit: str | None, source: str
) -> Iterator[Structure]:
    """Frame by frame, the sets joined in the unit of the first. Each is labelled by its group or else its file."""
    if len(requests) == 1:
        yield from _structures(requests[0], types, box, unit)
        return
    by_group = len({each.group for each in requests}) > 1
    labels = [each.group if each.group and by_group else each.path.stem for each in requests]
    leading = _structures(requests[0], None, box, unit)
    first = next(leading)
    others = [_structures(each, None, box, first.length_unit) for each in requests[1:]]
    for parts in itertools.zip_longest(itertools.chain([first], leading), *others):
        if any(part is None for part in parts):
            raise InputError(
                f"{source}: the groups differ in their number of frames. Choose frames that all have."
            )
        yield join(list(zip(labels, parts, strict=True)), types or {}, source)


def read_molecule(path: str | Path) -> tuple[list[str], np.ndarray]:
    """The species and (atoms, 3) positions in Angstrom of a template, which needs no box."""
    (frame,) = _frames(Request(Path(path)))
    check_values(frame.positions, None, str(path))
    if frame.positions.shape[1] != 3:
        raise InputError(f"{path}: the atoms have two coordinates. A molecule needs three.")
    names, indices = _species(frame, {}, str(path))
    return [names[k] for k in indices], frame.positions * (conversion(frame.unit or "", "Angstrom") or 1.0)


def _frames(request: Request) -> Iterator[Frame]:
    kind = formats.identify(request.path)
    if request.group is not None and kind not in ("hdf5", "fits"):
        raise InputError(f"{request.path}: only HDF5 and FITS files have groups. Leave out `group`.")
    if request.columns and kind not in _WITH_COLUMNS:
        raise InputError(f"{request.path}: its format says what each column holds. Leave out `columns`.")
    reader = formats.function(_READERS[kind])
    said = {""}
    try:
        frames = reader(request)
        while True:
            with np.errstate(all="ignore"):  # what overflows is refused afterwards, by name
                frame = next(frames, None)
            if frame is None:
                return
            for level, remarks in (logging.INFO, frame.notes), (logging.WARNING, frame.doubts):
                for remark in itertools.filterfalse(said.__contains__, remarks):
                    log.log(level, "%s: %s", request.path, remark)
                    said.add(remark)
            yield frame
    except InputError:
        raise
    except Exception as error:  # h5py, astropy, gsd and NumPy each fail on damaged files in ways of their own
        raise InputError(
            f"{request.path} cannot be read as {kind.replace('_', ' ').upper()}. "
            "Check that it is complete and of that format."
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
        has_edges = is_open(frame, request, box)
        if index == 0 and not (frame.periodic or has_edges or request.periodic):
            log.warning(
                "%s: its box is not periodic in every direction, but is treated as periodic. For a window on a "
                "larger sample or an isolated cluster, set periodic = false.", source,
            )  # fmt: skip
        check_values(frame.positions, None, source)
        positions, cell = _geometry(frame, box, factor or 1.0, has_edges, source)
        names, indices = _species(frame, types or {}, source)
        assumed = not (stated or length_unit or (frame.atomistic and all(map(is_element, names))))
        if index == 0 and frame.columns:
            log.info("%s: carried along unchanged: %s", source, ", ".join(frame.columns))
        molecules = rescaled(frame.molecules, factor or 1.0)
        carried = without_clashes(frame.columns, source)
        crystal = _renamed(frame.crystal, types or {}) if frame.crystal and box is None else None
        if frame.crystal and not crystal and frame.crystal.cell.occupancies.min() < FULL and request.partial:
            raise InputError(f"{source} has partly occupied sites, and its own cell. Leave out `box`.")
        structure = Structure(
            positions, np.eye(positions.shape[1]) if cell is None else cell, names, indices, frame.weights, unit,
            molecules, assumed, carried, crystal,
        )  # fmt: skip
        if has_edges:
            is_own = cell is not None and box is None
            origin = frame.origin * (factor or 1.0) if is_own and frame.origin is not None else 0.0
            boundary = frame.boundary if is_own else "cluster" if cell is None else "window"
            structure = opened(structure, boundary, source, origin, quiet=index > 0)
        yield checked(structure, source)


def _renamed(crystal: Supercell, types: Mapping[str, str]) -> Supercell:
    species = np.array([types.get(name, name) for name in crystal.cell.species.tolist()])
    return replace(crystal, cell=replace(crystal.cell, species=species))


def _geometry(
    frame: Frame, box: Any, factor: float, has_edges: bool, source: str
) -> tuple[np.ndarray, np.ndarray | None]:
    positions = frame.positions
    if factor != 1:
        with np.errstate(over="ignore"):
            positions *= factor
    if is_no_box(box) or (has_edges and box is None and not np.any(frame.box)):
        return positions, None
    if box is None:
        if frame.box is None:
            raise InputError(
                f"{source} states no box. Add one to the file, or give its lengths: as `box` beside `file` in "
                "a config, with `mdopt measure --set box=L`, or with `mdopt convert --box L`. For an isolated cluster "
                f"set periodic = false instead, or `--box {NO_BOX}` in convert; with a box, that makes it a window."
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
