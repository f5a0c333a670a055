"""NumPy's .npy and .npz. Nothing is ever unpickled."""

import io
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io import catalogues
from mdopt.io.frame import Frame, Request
from mdopt.io.hdf5 import read_positions
from mdopt.io.limits import check_bytes
from mdopt.model.structure import Column, Structure

_BOXES = "box", "boxsize", "box_size", "lbox", "cell"


def _unloadable(path: Path) -> InputError:
    return InputError(f"{path} is cut short, or holds Python objects. Save arrays of numbers or of text.")


def read_npy(request: Request) -> Iterator[Frame]:
    try:
        array = np.load(request.path, mmap_mode="r", allow_pickle=False)
    except ValueError:
        raise _unloadable(request.path) from None
    return _frames(array, request)


def _frames(array: np.ndarray, request: Request, box: Any = None, unit: str | None = None) -> Iterator[Frame]:
    if array.dtype.names or request.columns or (array.ndim == 2 and not {2, 3} & set(array.shape)):
        yield from catalogues.frames(catalogues.of_array(array, request), request, box, unit)
    else:
        for index in request.select(len(array) if array.ndim == 3 else 1):
            yield Frame(
                read_positions(array, str(request.path), index if array.ndim == 3 else None), box, unit=unit
            )


def read_npz(request: Request) -> Iterator[Frame]:
    with zipfile.ZipFile(request.path) as archive:
        check_bytes(2 * sum(each.file_size for each in archive.infolist()), request.path)
    try:
        with np.load(request.path, allow_pickle=False) as file:
            arrays = {name: np.asarray(file[name]) for name in file}
    except ValueError:
        raise _unloadable(request.path) from None
    boxes = [
        name
        for name, each in arrays.items()
        if name.lower() in _BOXES and each.shape in ((), (1,), (2,), (3,), (2, 2), (3, 3))
    ]
    box = arrays.pop(boxes[0]) if boxes else None
    unit = str(arrays.pop("length_unit", "")) or None
    if len(arrays) == 1 and "position" not in (request.columns or ()):
        return _frames(arrays.popitem()[1], request, box, unit)
    return catalogues.frames({name: Column(each) for name, each in arrays.items()}, request, box, unit)


def write_npy(structure: Structure, path: Path) -> bytes:
    """(N, D) if there are only coordinates, and otherwise a structured array."""
    data = io.BytesIO()
    np.save(
        data,
        catalogues.as_records(catalogues.as_table(structure)) if structure.columns else structure.positions,
    )
    return data.getvalue()


def holds(name: str, values: np.ndarray) -> bool:
    """Whether a column can be in an .npz, beside our own arrays and the keywords of `numpy.savez`."""
    return name not in ("box", "length_unit", "file", "allow_pickle") and "\0" not in name


def write_npz(structure: Structure, path: Path) -> bytes:
    data, arrays = io.BytesIO(), catalogues.as_table(structure)
    if not structure.is_cluster:
        arrays["box"] = structure.box
    if structure.stated_unit:
        arrays["length_unit"] = np.array(structure.stated_unit)
    np.savez(data, **arrays)  # type: ignore[arg-type]
    return data.getvalue()
