"""HDF5 files: plain ones, catalogues and Gadget or SWIFT snapshots here, H5MD in its own module."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from mdopt.errors import InputError
from mdopt.io import catalogues, h5md
from mdopt.io.boundaries import recorded
from mdopt.io.frame import Frame, Request
from mdopt.io.hdf5 import (
    dataset,
    member,
    open_hdf5,
    per_particle,
    read_box,
    read_group,
    read_positions,
    read_weights,
    text,
    where,
    write_group,
)
from mdopt.io.limits import check_particles
from mdopt.io.roles import has_positions
from mdopt.io.species import index_species
from mdopt.model.structure import UNNAMED, Column, Structure
from mdopt.model.units import conversion

_OWN = "positions", "box", "species", "weights"
_SWIFT_UNITS = "cm", "m", "pc", "kpc", "Mpc", "Gpc"


def read(request: Request) -> Iterator[Frame]:
    with open_hdf5(request.path) as file:
        node = member(file, request.group or "/")
        if request.columns is None and node and dataset(node, "positions") is not None:
            request.select(1)
            yield _plain(node, request)
        elif isinstance(member(file, "particles"), h5py.Group) and ("h5md" in file or not request.columns):
            yield from h5md.read(file, request)
        elif "Header" in file and any(name.startswith("PartType") for name in file):
            request.select(1)
            yield _gadget(file, request)
        else:
            yield from _catalogue(file, node, request)


def _plain(group: h5py.Group, request: Request) -> Frame:
    data = member(group, "positions")
    positions = read_positions(data, where(data))
    box, species = dataset(group, "box"), dataset(group, "species")
    count = len(positions)
    frame = Frame(
        positions,
        None if box is None else read_box(box),
        None if species is None else index_species(per_particle(species, count), where(species)),
        weights=read_weights(dataset(group, "weights"), count),
        unit=text(data.attrs.get("unit")),
        boundary=recorded(text(group.attrs.get("boundary"))),
    )
    if request.carry:
        beside = {name: column for name, column in read_group(group).items() if name not in _OWN}
        catalogues.carry(frame, beside | _our_columns(group), request)
    return frame


def _our_columns(node: Any) -> dict[str, Column]:
    group = member(node, "columns")
    return read_group(group) if isinstance(group, h5py.Group) else {}


def _catalogue(file: h5py.File, node: Any, request: Request) -> Iterator[Frame]:
    """A dataset whose rows are particles, or a group with a dataset for each column."""
    columns = read_group(node) if isinstance(node, h5py.Group) else {}
    tables = [name for name, column in columns.items() if column.values.dtype.names]
    if tables and not has_positions(columns):
        node = member(node, replace(request, group=None).choose_group(tables))
    box = dataset(node.parent if isinstance(node, h5py.Dataset) else node, "box")
    if isinstance(node, h5py.Dataset):
        check_particles(node.size, where(node), 2 * node.dtype.itemsize)
        columns = catalogues.of_array(node[()], request)
    elif not (columns and request.columns) and not has_positions(columns):
        missing = f"/{request.group.strip('/')}" if request.group else ""
        raise InputError(
            f"{request.path} has no dataset {missing}/positions, and is neither H5MD nor a Gadget snapshot; it "
            f"holds: {', '.join(list(node or file)[:12]) or 'nothing'}. Store /positions of shape (N, D) and "
            "/box, or choose the particles with `group` and `columns`."
        )
    columns.pop("box", None)
    columns |= _our_columns(node)
    yield from catalogues.frames(columns, request, None if box is None else read_box(box))


def _gadget(file: h5py.File, request: Request) -> Frame:
    header = member(file, "Header").attrs
    candidates = {name: dataset(file, f"{name}/Coordinates") for name in file if name.startswith("PartType")}
    groups = [name for name, data in candidates.items() if data is not None and data.size]
    if (pieces := np.max(header.get("NumFilesPerSnapshot", 1))) > 1:
        raise InputError(
            f"{request.path} is one of the {pieces} files of a snapshot, and holds only some of its "
            "particles. Join their Coordinates into one file."
        )
    data = member(file, f"{request.choose_group(groups)}/Coordinates")
    positions = read_positions(data, where(data))
    parameters = member(file, "Parameters")
    box = header.get("BoxSize", parameters.attrs.get("BoxSize") if parameters else None)
    options = getattr(member(file, "Config"), "attrs", {})
    if (
        box is not None and np.size(box) == 1
    ):  # AREPO stretches an edge by a factor, and Gadget-4 halves it so often
        box = (
            np.ravel(box)
            * [
                float(options.get(f"LONG_{axis}", 1)) / 2 ** float(options.get(f"LONG_{axis}_BITS", 0))
                for axis in "XYZ"
            ][: positions.shape[1]]
        )
    if (
        np.max(header.get("Dimension", 3)) == 2 or "TWODIMS" in options
    ):  # three coordinates are stored all the same
        positions, box = positions[:, :2].copy(), None if box is None else np.ravel(box)[:2]
    columns = read_group(data.parent) | {"Coordinates": Column(positions)}
    (frame,) = catalogues.frames(columns, request, box, _swift_unit(file))
    return frame


def _swift_unit(file: h5py.File) -> str:
    """Gadget's own unit is not taken, since it may or may not hide a factor of h."""
    size = np.max(getattr(member(file, "Units"), "attrs", {}).get("Unit length in cgs (U_L)", 0))
    named = (unit for unit in _SWIFT_UNITS if abs(size / (conversion(unit, "cm") or 1) - 1) < 1e-3)
    return next(named, f"{size:g} cm") if size else "none"


def write_plain(file: h5py.File, structure: Structure) -> None:
    file["positions"] = structure.positions
    if not structure.unit_assumed:
        file["positions"].attrs["unit"] = structure.length_unit
    write_group(file, structure.columns)
    if not structure.is_cluster:
        file["box"] = structure.box
    if structure.space.is_open:
        file.attrs["boundary"] = structure.boundary
    if structure.names != (UNNAMED,):
        names = np.array([name.encode() for name in structure.names])
        file["species"] = names.astype(h5py.string_dtype("utf-8", names.itemsize))[structure.types]
    if structure.weights is not None:
        file["weights"] = structure.weights
