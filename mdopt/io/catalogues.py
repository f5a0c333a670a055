"""Catalogues in any format: from named columns to frames and back, with the other columns carried along."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io.frame import Frame, Request
from mdopt.io.limits import check_particles
from mdopt.io.roles import AXES, Roles, choose_roles, named_roles, unit_in
from mdopt.io.species import index_species
from mdopt.model.structure import UNNAMED, Column, Structure

log = logging.getLogger(__name__)

_KINDS = "biufcSU"  # flags, numbers and text
_WIDEST = 100  # an array with more columns than this, and than rows, has a column for each particle


def distinct(names: Sequence[str]) -> list[str]:
    """A name of its own for each column: col3 for a third that has none."""
    found: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name or f"col{number}"
        while name in found:
            name += f"_{number}"
        found[name] = None
    return list(found)


def _widths(columns: Mapping[str, Column]) -> dict[str, int]:
    return {
        name: math.prod(values.shape[1:]) * (values.dtype.kind in "biuf")
        for name, (values, _) in columns.items()
        if values.shape
    }


def of_array(array: np.ndarray, request: Request) -> dict[str, Column]:
    """The fields of a structured array, or the columns of a matrix."""
    if array.dtype.names:
        return {name: Column(array[name]) for name in array.dtype.names}
    if array.ndim != 2:
        raise InputError(
            f"{request.path} holds an array of shape {array.shape}. Give one row for each particle."
        )
    columns = array if array.shape[1] > max(len(array), _WIDEST) else array.T
    return dict(zip(distinct([""] * len(columns)), map(Column, columns), strict=True))


def frames(
    columns: Mapping[str, Column],
    request: Request,
    box: Any = None,
    unit: str | None = None,
    roles: Roles | None = None,
) -> Iterator[Frame]:
    """The frames of a table, whose values may still be on disk. Without `roles`, they are chosen here."""
    widths = _widths(columns)
    roles = roles or choose_roles(widths, request, list(widths) if "col1" in widths else ())
    axes = [role for role in (*AXES, "position") if role in roles]
    place = [roles[role] for role in axes]
    count = len(columns[place[0]].values)
    if any(len(columns[name].values) != count for name in roles.values()):
        raise InputError(
            f"{request.path}: {', '.join(roles.values())} differ in length. Give each a row a particle."
        )
    loaded = {role: _load(columns[name].values, request) for role, name in roles.items()}
    positions = np.column_stack([loaded.pop(role) for role in axes])
    stated = columns[place[0]].attributes.get("unit") or unit_in(place[0])
    times, order = np.unique(loaded.get("frame", [0]), return_inverse=True)
    for index in request.select(len(times)):
        rows = order == index if len(times) > 1 else slice(None)
        frame = Frame(positions[rows].astype(np.float64, "C", copy=False), box, unit=stated or unit)
        if "weight" in loaded:
            frame.weights = loaded["weight"][rows].astype(np.float64)
        if "species" in loaded:
            try:
                frame.species = index_species(
                    loaded["species"][rows], f"{request.path}, column {roles['species']}"
                )
            except InputError as error:
                raise InputError(
                    f'{error} If it holds none, set `columns = {{ species = "none" }}`.'
                ) from None
        if len(times) > 1:
            frame.notes.append(f"it has {len(times):,} frames, by the column {roles['frame']}")
        if request.carry:
            others = {name: each for name, each in columns.items() if name not in place}
            carry(frame, others, request, count, rows)
        yield frame


def _load(values: Any, request: Request) -> np.ndarray:
    """In memory and in this machine's byte order; HDF5's text as str."""
    check_particles(len(values), request.path, math.prod(values.shape[1:]) * values.dtype.itemsize)
    array, marks = np.asarray(values[()]), values.dtype.metadata or {}
    if marks.get("vlen") in (str, bytes) or marks.get("h5py_encoding") == "utf-8":
        encoded = array.astype("S")
        return np.strings.decode(encoded, "utf-8", "replace").astype(f"U{encoded.itemsize}")
    native = np.dtype(array.dtype.newbyteorder("=").str)  # and without h5py's marks
    return array.astype(native, copy=False).view(native) if array.dtype.kind in _KINDS else array


def carry(
    frame: Frame,
    columns: Mapping[str, Column],
    request: Request,
    count: int | None = None,
    rows: Any = slice(None),
) -> None:
    """Give the frame these `rows` of the columns that have `count` rows, by default one for each of its particles."""
    others = []
    for name, column in columns.items():
        fits = column.values.shape[:1] == (count or len(frame.positions),)
        if fits and (values := _load(column.values, request)).dtype.kind in _KINDS and values.size:
            frame.columns[name] = column._replace(values=np.array(values[rows]))
        else:
            others.append(name)
    if others:
        frame.doubts.append(
            f"not carried, as they are not numbers or text of one size for each particle: {', '.join(others[:40])}"
        )


def without_clashes(columns: Mapping[str, Column], source: str) -> dict[str, Column]:
    """An output's coordinates are x, y and z, so another column of such a name, as a redshift, is renamed."""
    names = distinct([f"{name}_input" if name.lower() in AXES else name for name in columns])
    for old, new in zip(columns, names, strict=True):
        if old != new:
            log.warning("%s: the column %s is no coordinate, and is carried as %s", source, old, new)
    return dict(zip(names, columns.values(), strict=True))


def with_roles(structure: Structure, source: str) -> dict[str, Column]:
    """The carried columns; and the species and weights, unless one of those holds them."""
    columns, holders = dict(structure.columns), {}
    if structure.names != (UNNAMED,):
        species = structure.species
        holders["species"] = [
            name
            for name, (values, _) in columns.items()
            if "species" in named_roles([name]) and np.array_equal(values.astype(str), species)
        ]
        if not holders["species"]:
            columns["species"], holders["species"] = Column(species), ["species"]
    if (weights := structure.weights) is not None:
        holders["weight"] = [
            name
            for name, (values, _) in columns.items()
            if values.dtype.kind in "biuf" and np.array_equal(values, weights)
        ]
        if not holders["weight"]:
            columns, holders["weight"] = with_weights(columns, weights, source), ["weight"]
    for role, name in named_roles(name for name, each in columns.items() if each.values.ndim == 1).items():
        if role in holders and name not in holders[role]:
            log.warning(
                '%s: to read it back, set `columns = { %s = "%s" }`; by default the column %s is taken',
                source, role, holders[role][0], name,
            )  # fmt: skip
    return columns


def with_weights(columns: Mapping[str, Column], weights: np.ndarray, source: str) -> dict[str, Column]:
    """With the weights as the column `weight`. One of that name that holds other numbers is renamed."""
    columns = dict(columns)
    if "weight" in columns and not np.array_equal(columns["weight"].values, weights):
        name = distinct([*columns, "weight_input"])[-1]
        columns[name] = columns.pop("weight")
        log.warning("%s: the column weight does not hold the weights, and is written as %s", source, name)
    return columns | {"weight": Column(weights)}


def as_table(structure: Structure) -> dict[str, np.ndarray]:
    """x, y, perhaps z, and the carried columns."""
    coordinates = dict(zip(AXES, structure.positions.T, strict=False))
    return coordinates | {name: column.values for name, column in structure.columns.items()}


def as_records(table: Mapping[str, np.ndarray]) -> np.ndarray:
    records = np.empty(len(table["x"]), [(name, each.dtype, each.shape[1:]) for name, each in table.items()])
    for name, values in table.items():
        records[name] = values
    return records
