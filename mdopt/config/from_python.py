"""From a dict with arrays, `ase.Atoms` and callables to a document like a TOML file's.

Everything is copied, and what stands for a file becomes a `Held` one. The usual checks come afterwards.
"""

import contextlib
import copy
import difflib
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdopt.config.structure import StructureConfig
from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.io.boundaries import recorded
from mdopt.io.frame import Frame
from mdopt.io.held import Held
from mdopt.io.maps import SUFFIX
from mdopt.io.species import index_species
from mdopt.io.validity import check_values
from mdopt.machine.devices import to_host
from mdopt.machine.user_code import HeldCode

PARTICLE_KEYS = "positions", "atoms", "species", "weights"
CURVE_KEYS = "x", "y", "error", "low", "high"
_CODE_KEYS = "kind", "weight", "temperature"
"""Ours, in a restraint with `use`. The others are the user's, and are left as they are."""


def document_of(config: Mapping[str, Any]) -> dict[str, Any]:
    document = {}
    for key, value in config.items():
        if key == "structure" and isinstance(value, Mapping):
            _check_spelling(value, key, StructureConfig.model_fields, PARTICLE_KEYS)
            value = _with_particles(dict(value), key)
        elif key in ("target", "restraint"):
            if not isinstance(value, list | tuple) or not all(isinstance(each, Mapping) for each in value):
                raise InputError(f"there may be several of `{key}`, so give a list of dicts.")
            convert = _target if key == "target" else _restraint
            document[key] = [convert(dict(each), f"{key}.{number}") for number, each in enumerate(value)]
            continue
        document[str(key)] = _plain(value)
    return document


def _check_spelling(
    section: Mapping[str, Any], source: str, usual: Iterable[str], own: tuple[str, ...]
) -> None:
    """Of the `own` keys, which the schema does not know and so could not suggest."""
    for key in section:
        nearest = difflib.get_close_matches(str(key).lower(), [*usual, *own], 1)
        if nearest and nearest[0] in own and nearest[0] != key:
            raise InputError(f"unknown key `{source}.{key}`. Did you mean `{nearest[0]}`?")


def _plain(value: Any) -> Any:
    """In TOML's types."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [*map(_plain, value)]
    return np.asarray(to_host(value)).tolist() if hasattr(value, "__array__") else value


def _numbers(value: Any, key: str) -> np.ndarray:
    """A float64 copy. What is masked is NaN."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        if (array := np.asarray(to_host(value))).dtype.kind in "fiub":
            return np.where(np.ma.getmask(value), np.nan, np.array(array, float)).copy("C")
    raise InputError(f"`{key}` is not an array of real numbers. Give one that NumPy can take.")


def _is_path(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(each, str | os.PathLike) for each in value)
    return value is None or isinstance(value, str | os.PathLike)


def _taken(section: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    """Remove these keys, and return those that have a value."""
    return {key: value for key in keys if (value := section.pop(key, None)) is not None}


def _is_atoms(value: Any) -> bool:
    return hasattr(value, "get_chemical_symbols")


def _with_particles(section: dict[str, Any], source: str) -> dict[str, Any]:
    given = _taken(section, PARTICLE_KEYS)
    sources = [key for key in ("positions", "atoms") if key in given] + ["file"] * (
        section.get("file") is not None
    )
    if len(sources) > 1:
        raise InputError(f"`{source}` has both `{sources[0]}` and `{sources[1]}`. Leave one out.")
    if not sources or (sources == ["file"] and _is_path(section["file"])):
        if given:
            raise InputError(
                f"`{source}.{next(iter(given))}` goes with `positions` or `atoms`. Leave it out."
            )
        return section
    name, particles = f"{source}.{sources[0]}", given.get(sources[0], section.get("file"))
    several = particles if isinstance(particles, list | tuple) else [particles]
    if several and all(map(_is_atoms, several)):
        frames = [_of_atoms(each, name) for each in several]
    elif "atoms" in given:
        raise InputError(f"`{name}` is a {type(particles).__name__}. Give an ase.Atoms, or use `positions`.")
    else:
        array = _numbers(particles, name)
        frames = [Frame(each) for each in (array if array.ndim == 3 else [array])]
    if not frames:
        raise InputError(f"`{name}` holds no frames. Give (N, 2) or (N, 3) positions.")
    for frame in frames:
        if "weights" in given:
            frame.weights = _numbers(given["weights"], f"{source}.weights")
        check_values(frame.positions, frame.weights, name)
        if "species" in given:
            frame.species = _species(given["species"], len(frame.positions), f"{source}.species")
        may_be_open = frame.boundary or section.get("periodic") is not None or source != "structure"
        if frame.box is None and section.get("box") is None and not may_be_open:
            raise InputError(
                f"`{name}` has no box. Give one as `{source}.box`, or for an isolated cluster set `periodic` to False."
            )
    return section | {"file": Held.of(name, frames)}


def _species(species: Any, count: int, key: str) -> tuple[tuple[str, ...], np.ndarray]:
    labels = np.array(
        [species] * count if isinstance(species, str) else list(np.atleast_1d(to_host(species)))
    )
    if labels.shape != (count,):
        raise InputError(
            f"`{key}` has shape {labels.shape}. Give a name or number for each of {count:,}, or one name."
        )
    return index_species(labels, key)


def _of_atoms(atoms: Any, key: str) -> Frame:
    """With the arrays `species` and `weights` and the unit, as `to_ase` writes them."""
    cell, labels = np.array(atoms.cell), atoms.arrays.get("species", atoms.get_chemical_symbols())
    positions = np.array(atoms.positions, float)
    if cell[:2, :2].any() and not (cell[2].any() or cell[:, 2].any() or positions[:, 2].any()):
        positions, cell = positions[:, :2].copy(), cell[:2, :2]
    return Frame(
        positions,
        cell if cell.any() else None,
        index_species(np.array(labels), key),
        weights=_numbers(atoms.arrays["weights"], key) if "weights" in atoms.arrays else None,
        unit=atoms.info.get("length_unit", "Angstrom"),
        periodic=bool(atoms.pbc[: len(cell)].all()),
        boundary=recorded(atoms.info.get("boundary")),
    )


def _as_text(table: np.ndarray) -> str:
    """Line n is row n, counted from 1, and `repr` keeps every bit."""
    return "".join(" ".join(map(repr, row)) + "\n" for row in table.tolist())


def _matrix(value: Any, key: str) -> Held:
    if (table := _numbers(value, key)).ndim != 2 or not table.size:
        raise InputError(
            f"`{key}` has shape {table.shape}. Give rows and columns, as a file would hold them."
        )
    return Held.of(key, _as_text(table))


def _target(section: dict[str, Any], source: str) -> dict[str, Any]:
    _check_spelling(section, source, TargetConfig.model_fields, PARTICLE_KEYS + CURVE_KEYS)
    if not _is_path(section.get("covariance")):
        section["covariance"] = _matrix(section["covariance"], f"{source}.covariance")
    if given := _taken(section, CURVE_KEYS):
        if others := [
            key for key in ("file", "columns", "bins", *PARTICLE_KEYS) if section.get(key) is not None
        ]:
            raise InputError(f"`{source}` has both `{next(iter(given))}` and `{others[0]}`. Leave one out.")
        arrays = {key: _numbers(value, f"{source}.{key}") for key, value in given.items()}
        section |= _curve(arrays, source, section)
    elif section.get("bins") is not None:
        section = _with_particles(section, source)
    elif others := [key for key in PARTICLE_KEYS if key in section] + ["file"] * _is_atoms(
        section.get("file")
    ):
        raise InputError(
            f"`{source}.{others[0]}` is for a reference measured from a structure. Give `bins` too."
        )
    elif not _is_path(section.get("file")):
        section["file"] = _matrix(section["file"], source)
    return _plain(section)


def _curve(arrays: dict[str, np.ndarray], source: str, section: Mapping[str, Any]) -> dict[str, Any]:
    """The keys `file` and `columns` that stand for these arrays."""
    if [*arrays] == ["y"] and arrays["y"].ndim > 1 and section.get("kind") in ("S(k)", "P(k)"):
        return {"file": Held.of(source + SUFFIX, arrays["y"])}
    rows = ["low", "high"] if {"low", "high"} & set(arrays) else ["x"]
    if missing := [key for key in (*rows, "y") if key not in arrays]:
        raise InputError(f"`{source}.{missing[0]}` is missing. Add it.")
    count, poles, columns = arrays[rows[0]].size, section.get("poles"), {}
    table: list[np.ndarray] = []
    for key, values in arrays.items():
        shapes = [(count,)] + (
            [(np.size(poles), count)] if poles is not None and key in ("y", "error") else []
        )
        if values.shape not in shapes or not count:
            raise InputError(
                f"`{source}.{key}` has shape {values.shape}. Give {shapes[-1] if count else 'some rows'}: "
                f"a number for each of `{rows[0]}`."
            )
        if (
            key not in ("y", "error") and not (finite := np.isfinite(values)).all()
        ):  # it would pass for a header
            raise InputError(
                f"`{source}.{key}[{finite.argmin()}]` is not a finite number. Correct or drop the row."
            )
        places = [*range(len(table) + 1, len(table) + 1 + values.size // count)]
        columns[key] = places if values.ndim > 1 else places[0]
        table.extend(values.reshape(-1, count))
    return {"file": Held.of(source, _as_text(np.transpose(table))), "columns": columns}


def _restraint(section: dict[str, Any], source: str) -> dict[str, Any]:
    if "use" not in section:
        return _plain(section)
    use = section.pop("use")
    own = {
        key: _plain(value) if key in _CODE_KEYS else copy.deepcopy(value) for key, value in section.items()
    }
    return own | {"use": HeldCode.of(use) if callable(use) else use}
