"""FITS tables, through astropy."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io import catalogues
from mdopt.io.frame import Frame, Request
from mdopt.io.limits import check_particles
from mdopt.model.structure import Column, Structure

log = logging.getLogger(__name__)

_CARDS = {"unit": "TUNIT", "null": "TNULL"}
_WIDER = {"i1": np.int16, "f2": np.float32}
"""FITS lacks these types; the wider ones hold every value."""


def _astropy(path: Path) -> Any:
    try:
        from astropy.io import fits
    except ImportError:
        raise InputError(
            f'{path}: FITS needs astropy. In the mdopt checkout, run `pip install ".[fits]"`.'
        ) from None
    return fits


def read(request: Request) -> Iterator[Frame]:
    """`group` names the extension, or gives its number."""
    fits = _astropy(request.path)
    # astropy warns of every card that strays from the standard.
    with warnings.catch_warnings(action="ignore"), fits.open(request.path, memmap=False) as file:
        tables = {
            str(k): each for k, each in enumerate(file) if isinstance(each, fits.BinTableHDU | fits.TableHDU)
        }
        names = [each.name for each in tables.values()]
        if request.group not in tables and all(names) and len(set(names)) == len(names):
            tables = dict(zip(names, tables.values(), strict=True))
        table = tables[request.choose_group(list(tables))]
        header = table.header
        check_particles(header["NAXIS2"], request.path, 3 * header["NAXIS1"])
        columns = {}
        for k, name in enumerate(catalogues.distinct(table.columns.names)):
            values, stated = (
                np.asarray(table.data.field(k)),
                {key: header.get(f"{card}{k + 1}") for key, card in _CARDS.items()},
            )
            if values.dtype.kind == "U":  # FITS pads text with spaces
                values = np.strings.rstrip(values)
            if values.dtype.kind not in "iu":
                stated["null"] = None
            columns[name] = Column(
                values, {key: value for key, value in stated.items() if value not in (None, "")}
            )
        box = header.get("BOXSIZE", file[0].header.get("BOXSIZE"))
    if box is not None:
        log.info("%s: its BOXSIZE is %s", request.path, box)
    return catalogues.frames(columns, request, json.loads(box) if str(box).startswith("[") else box)


def holds(name: str, values: np.ndarray) -> bool:
    """FITS knows only ASCII, and no number wider than 64 bits."""
    if values.dtype.kind == "U" and np.ascontiguousarray(values).view(np.uint32).max() > 127:
        return False
    return name.isascii() and name.isprintable() and len(name) < 69 and values.dtype.char not in "gG"


def write(structure: Structure, path: Path) -> bytes:
    """BOXSIZE is the edge of a cube, or else the matrix as text."""
    fits, data, box = _astropy(path), io.BytesIO(), structure.box
    table = {
        name: each.astype(_WIDER.get(each.dtype.str[1:], each.dtype), copy=False)
        for name, each in catalogues.as_table(structure).items()
    }
    unit = {"unit": structure.stated_unit} if structure.stated_unit else {}
    with warnings.catch_warnings(action="ignore"):
        extension = fits.BinTableHDU(catalogues.as_records(table))
        for k, name in enumerate(table, 1):
            for key, value in (
                structure.columns[name].attributes if name in structure.columns else unit
            ).items():
                extension.header[f"{_CARDS[key]}{k}"] = (
                    ascii(value)[1:-1] if isinstance(value, str) else int(value)
                )
        cube = np.array_equal(box, box[0, 0] * np.eye(len(box))) and len(repr(float(box[0, 0]))) < 17
        if not structure.is_cluster:
            extension.header["BOXSIZE"] = float(box[0, 0]) if cube else json.dumps(box.tolist())
        extension.writeto(data)
    return data.getvalue()
