"""H5MD as its writers really produce it, and as MDAnalysis and znh5md need it."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import h5py
import numpy as np

from mdopt.errors import InputError
from mdopt.io.boundaries import recorded
from mdopt.io.catalogues import carry
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import box_matrix, upright
from mdopt.io.hdf5 import (
    dataset,
    member,
    per_particle,
    read_box,
    read_group,
    read_positions,
    read_weights,
    text,
    where,
    write_group,
)
from mdopt.io.limits import check_particles, check_species
from mdopt.io.species import ATOMIC_NUMBERS, ELEMENTS, by_masses, elements_of, index_species
from mdopt.io.supercells import read_supercell, write_supercell
from mdopt.model.molecules import atoms_by_template
from mdopt.model.structure import Molecules, Structure
from mdopt.model.units import conversion

FORMAT_VERSION = 2
"""Of the layout under /mdopt."""
_READ = "position", "box", "species", "image"


def read(file: h5py.File, request: Request) -> Iterator[Frame]:
    if request.columns:
        raise InputError(f"{request.path}: H5MD says what each column holds. Leave out `columns`.")
    particles = member(file, "particles")
    groups = [name for name in particles if _values(particles, f"{name}/position") is not None]
    group = member(particles, request.choose_group(groups))
    data = _values(group, "position")
    unit = text(data.attrs.get("unit", member(group, "position").attrs.get("unit")))
    ours = member(file, "mdopt")
    for index in request.select(len(data) if data.ndim == 3 else 1):
        frame = Frame(read_positions(data, where(data), index if data.ndim == 3 else None), unit=unit)
        _add_box(frame, group, index)
        _add_species(frame, group, index)
        if ours is not None:
            frame.weights = read_weights(dataset(ours, "weights"), len(frame.positions))
            frame.boundary = recorded(text(ours.attrs.get("boundary")))
            frame.crystal = read_supercell(ours, len(frame.positions))
            frame.unit = text(ours.attrs.get("length_unit")) or unit
            frame.molecules = tuple(_molecules(member(ours, "molecules"), len(frame.positions)))
            if ours.attrs.get("unit_assumed"):
                frame.unit = None
        if request.carry and ours is not None:
            carry(frame, read_group(member(ours, "columns")), request)
        elif request.carry and (rest := [name for name in group if name not in _READ]):
            frame.notes.append(f"its elements {', '.join(rest)} are not carried to the output")
        yield frame


def _molecules(group: h5py.Group | None, particles: int) -> Iterator[Molecules]:
    for kind in (member(group, name) for name in group) if group is not None else ():
        check_particles(kind["template"].size + kind["runs"].size, where(kind))
        template = np.array(kind["template"], float).reshape(-1, 3)
        for start, count in np.array(kind["runs"], np.int64).tolist():
            if min(start, count - 1) < 0 or start + count * len(template) > particles:
                raise InputError(
                    f"{where(kind)} names particles that the file does not have. Use a whole copy."
                )
            yield Molecules(str(kind.attrs["name"]), template, start, count)


def _values(group: h5py.Group, name: str) -> Any:
    """The dataset of an element, whether it is fixed in time or not; None if there is none."""
    fixed = dataset(group, name)
    return fixed if fixed is not None else dataset(group, f"{name}/value")


def _row(group: h5py.Group, name: str, frame: int) -> int:
    """The row of a time-dependent element that holds at a frame of the positions."""
    data, positions = _values(group, name), _values(group, "position")
    if len(data) == 1:
        return 0
    if len(data) == len(positions):
        return frame
    own, steps = dataset(group, f"{name}/step"), dataset(group, "position/step")
    if own is not None and steps is not None and own.shape == (len(data),) and steps.ndim == 1:
        check_particles(len(own), where(own), 8)
        if earlier := np.count_nonzero(own[()] <= steps[frame]):
            return int(earlier) - 1
    raise InputError(f"{where(data)} has no row for frame {frame} of the positions. Choose another frame.")


def _column(group: h5py.Group, name: str, frame: int, count: int) -> Any:
    data = _values(group, name)
    if data is None:
        return None
    timed = data.ndim > 1 and dataset(group, name) is None
    return per_particle(data, count, _row(group, name, frame) if timed else None)


def _add_box(frame: Frame, group: h5py.Group, index: int) -> None:
    edges = _values(group, "box/edges")
    if edges is None:
        return
    dimensions = frame.positions.shape[1]
    timed = edges.ndim == 3 or (edges.ndim == 2 and dataset(group, "box/edges") is None)
    if timed and edges.shape == (dimensions, dimensions) and not edges[()].all():
        timed = False  # no length is zero, so this is one matrix without a time axis
    frame.box = read_box(edges, _row(group, "box/edges", index) if timed else ())
    if frame.unit and (unit := text(edges.attrs.get("unit"))):
        frame.box = frame.box * (conversion(unit, frame.unit) or 1.0)
    frame.periodic = "none" not in map(text, np.ravel(member(group, "box").attrs.get("boundary", [])))
    images = _values(group, "image")
    if images is not None and images.shape[-2:] == frame.positions.shape:
        shifts = images[_row(group, "image", index) if images.ndim == 3 else ()]
        frame.positions += shifts @ box_matrix(frame.box, dimensions, where(edges))


def _add_species(frame: Frame, group: h5py.Group, index: int) -> None:
    count = len(frame.positions)
    symbols = dataset(group, "/parameters/atom_symbols")  # MDMC, whose species numbers mean nothing
    if symbols is not None and symbols.shape == (count,):
        labels = per_particle(symbols, count)
    else:
        labels = _column(group, "species", index, count)
    each = count in getattr(_values(group, "mass"), "shape", ())  # some give one mass for all
    masses = _column(group, "mass", index, count) if each else None
    ids = _column(group, "id", index, count)

    # Frames with fewer particles than the widest are padded: with the ids' fill value or negative ids, or by
    # znh5md with NaN.
    order = None
    if ids is not None:
        ids, stored = np.asarray(ids), _values(group, "id")
        marked = stored.id.get_create_plist().fill_value_defined() == h5py.h5d.FILL_VALUE_USER_DEFINED
        order = np.argsort(ids, kind="stable")
        order = order[~((ids < 0) | (marked & (ids == stored.fillvalue)))[order]]
    elif labels is not None and labels.dtype.kind == "f" and np.isnan(frame.positions[-1:]).all():
        order = np.flatnonzero(~(np.isnan(frame.positions).all(axis=1) & np.isnan(labels[:])))
    if order is not None:
        frame.positions = frame.positions[order]
        labels, masses = (None if values is None else values[:][order] for values in (labels, masses))

    if labels is not None:
        frame.species = index_species(labels, where(group))
        frame.aliases = _aliases(group, frame.species[0])
        if not frame.aliases and masses is not None and all(map(str.isdecimal, frame.species[0])):
            first = np.unique(frame.species[1], return_index=True)[1]
            frame.aliases = elements_of(
                {name: float(masses[k]) for name, k in zip(frame.species[0], first, strict=True)}
            )
            frame.notes.append(by_masses(frame.aliases))


def _aliases(group: h5py.Group, names: tuple[str, ...]) -> dict[str, str]:
    """What the species numbers stand for. H5MD does not say, so they are elements only on some evidence."""
    ours = dataset(group, "/mdopt/species_names")
    if ours is not None:
        check_species(ours.size, where(ours))
        return dict(zip(map(str, ours.attrs["numbers"]), ours.asstr()[()], strict=True))
    species = _values(group, "species")
    if species is not None and (enumeration := h5py.check_enum_dtype(species.dtype)):
        return {str(number): name for name, number in enumeration.items()}
    if not all(name.isdecimal() for name in names):
        return {}
    creator = member(group, "/h5md/creator")
    if creator and (text(creator.attrs.get("name")) or "").lower() in ("znh5md", "ase", "mdopt"):
        return {name: ELEMENTS[name] for name in names if name in ELEMENTS}
    return {}


def _species_numbers(names: tuple[str, ...]) -> np.ndarray:
    """Atomic numbers for elements and their own for numbered species; others take the lowest free ones."""
    wanted = [int(name) if name in ELEMENTS else ATOMIC_NUMBERS.get(name) for name in names]
    free = (number for number in range(1, 2 * len(names) + 1) if number not in wanted)
    return np.array(
        [next(free) if number is None or number in wanted[:k] else number for k, number in enumerate(wanted)],
        np.int32,
    )


def write_h5md(
    file: h5py.File,
    structure: Structure,
    frames: Sequence[np.ndarray],
    steps: Sequence[int],
    changes: Mapping[int, tuple[np.ndarray, np.ndarray]] | None = None,
) -> None:
    """Fill an open file with a trajectory of `structure`: one (N, D) array of positions for each step.

    `changes` has the box and the (N,) types at the steps where they are not those of `structure`.

    Readers want more than the specification: the group's name, steps and times as arrays, times in ps, and
    box and species on every frame. Strings have a fixed length, but for the units, which MDAnalysis would not
    recognise so. `/mdopt` gets what H5MD has no place for.
    """
    root = file.create_group("h5md")
    root.attrs["version"] = np.array([1, 1], np.int32)
    root.create_group("author").attrs["name"] = np.bytes_("N/A")
    root.create_group("creator").attrs.update(
        name=np.bytes_("mdopt"), version=np.bytes_(version("mdopt-fit"))
    )
    root.create_group("modules/units").attrs["version"] = np.array([1, 0], np.int32)

    count, dimensions = structure.positions.shape
    group = file.create_group("particles/trajectory")
    group.create_group("box").attrs.update(
        dimension=np.int32(dimensions),
        boundary=np.array([b"none" if structure.space.is_open else b"periodic"] * dimensions),
    )
    positions = group.create_dataset("position/value", (len(frames), count, dimensions), np.float64)
    edges = group.create_dataset("box/edges/value", (len(frames), dimensions, dimensions), np.float64)
    species = group.create_dataset("species/value", (len(frames), count), np.int32)
    group["position/step"] = np.array(steps, np.int64)
    group["position/time"] = np.array(steps, np.float64)
    group["position/time"].attrs["unit"] = "ps"
    for element in (edges.parent, species.parent):
        element["step"], element["time"] = group["position/step"], group["position/time"]
    if structure.length_unit != "none":
        positions.attrs["unit"] = edges.attrs["unit"] = structure.length_unit

    box, rotation = upright(structure.box)
    turned = not np.array_equal(rotation, np.eye(dimensions))
    numbers = _species_numbers(structure.names)
    for index, frame in enumerate(frames):
        positions[index] = frame @ rotation if turned else frame
        changed = (changes or {}).get(steps[index])
        edges[index] = (
            upright(changed[0])[0] if changed else box * (not structure.is_cluster)
        )  # zeros, as in ASE
        species[index] = numbers[changed[1] if changed else structure.types]

    ours = file.require_group("mdopt")
    if structure.space.is_open:
        ours.attrs["boundary"] = structure.boundary
    ours.attrs.update(format_version=FORMAT_VERSION, length_unit=structure.length_unit)
    if (
        structure.unit_assumed
    ):  # MDAnalysis opens no file without a unit, so the particles have one all the same
        ours.attrs["unit_assumed"] = True
    write_group(ours, structure.columns)
    if structure.crystal:
        write_supercell(ours, structure.crystal)
    names = ours.create_dataset("species_names", data=structure.names, dtype=h5py.string_dtype())
    names.attrs["numbers"] = numbers
    if structure.weights is not None:
        ours["weights"] = structure.weights
    for number, (kind, _) in enumerate(atoms_by_template(structure)):
        runs = [(each.start, each.count) for each in structure.molecules if each.template is kind.template]
        (own := ours.create_group(f"molecules/{number}")).update(template=kind.template, runs=runs)
        own.attrs["name"] = kind.name.encode(errors="replace").decode()
