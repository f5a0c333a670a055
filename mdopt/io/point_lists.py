"""Catalogues as text, with a row for each point."""

import contextlib
import csv
import io
import logging
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from mdopt.errors import InputError
from mdopt.io import catalogues, cells, formats
from mdopt.io.frame import Frame, Request
from mdopt.io.lines import CHUNK, Lines
from mdopt.io.roles import AXES, Roles, choose_roles, named_axes
from mdopt.io.rows import as_text, read_columns
from mdopt.io.table import Table, content, read_table
from mdopt.io.text import open_text
from mdopt.model.structure import Column, Structure

log = logging.getLogger(__name__)

_HEAD = 300  # lines that show the layout


def read(request: Request) -> Iterator[Frame]:
    with open_text(request.path) as stream:
        head = [cells.plain(line).rstrip("\n") for line in islice(stream, _HEAD)]
    if not request.columns and (wide := _one_row_a_coordinate(head, request.path)) is not None:
        request.select(1)
        yield Frame(wide)
        return
    table, header = _layout(head, request)
    names = catalogues.distinct(header or [""] * table.width)
    roles = _roles(table, names, bool(header), request)
    index = {role: names.index(name) for role, name in roles.items()}
    numeric = [k for role, k in index.items() if role in (*AXES, "weight")]
    others = [k for k in range(table.width) if request.carry or k == index.get("frame")]
    with open_text(request.path) as stream:
        lines = Lines(stream, request.path)
        for _ in table.preamble:
            lines.next(blank=True)
        label = index.get("species")
        values, labels, found = read_columns(
            lines, None, numeric, label, table.width, table.separator, others
        )
    with_total = len(values) > 3 and (values[:-1, :2] > 0).all()
    if with_total and np.allclose(values[:-1].sum(axis=0), values[-1], rtol=1e-6, atol=0):
        log.warning(
            "%s: the last row is the sum of the others, and counts as a point. Remove it if it is a total.",
            request.path,
        )
    found |= dict(zip(numeric, values.T, strict=True))
    if label is not None and (label not in found or found[label].dtype.kind not in "iu"):
        found[label] = labels
    if "frame" in index and found[index["frame"]].dtype.kind not in "iuf":
        raise InputError(
            f'{request.path}: not every frame is a number. Correct them, or set `columns = {{ frame = "none" }}`.'
        )
    yield from catalogues.frames({names[k]: Column(found[k]) for k in sorted(found)}, request, roles=roles)


def _layout(head: list[str], request: Request) -> tuple[Table, list[str]]:
    """The first rows, and the header's name for each column if there is one."""
    path, kept = request.path, content(head)

    def place_of_x(names: list[str]) -> int | None:
        known = [(request.columns or {}).get("x"), *(axes["x"] for axes in named_axes(names))]
        return next(
            (names.index(str(name)) for name in known if name in names and not str(name).isdecimal()), None
        )

    for separator in ",;\t":  # a header and rows as programs write them, whatever their other cells hold
        with contextlib.suppress(csv.Error, ValueError):
            names, *rows = csv.reader(
                [line for _, line in kept[:20]], delimiter=separator, skipinitialspace=True
            )
            x = place_of_x(names)
            if (
                x is not None
                and names[-1]
                and set(map(len, rows)) == {len(names)}
                and cells.is_number(rows[0][x])
            ):
                numbered = [(number, row) for (number, _), row in zip(kept[1:], rows, strict=False)]
                table = Table(str(path), numbered, separator, len(names), head[: kept[0][0]], [])
                return table, [name.strip() for name in names]
    try:
        table = read_table(head, str(path))
    except InputError as error:
        if {".csv", ".tsv", ".txt"} & set(map(str.lower, path.suffixes)):
            raise
        known = ", ".join(suffixes[0] for suffixes in formats.SUFFIXES.values())
        raise InputError(
            f"{path} is not of a known format ({known}). Nor is it a list of points: {error}"
        ) from None
    # Halo finders put pages of comments between the names and the rows.
    headers = [table.names, *map(table.names_in, table.preamble)]
    return table, next((names for names in headers if place_of_x(names) is not None), table.names)


def _roles(table: Table, names: list[str], has_header: bool, request: Request) -> Roles:
    """Without names, the columns are perhaps a count and a species, the coordinates, and perhaps weights."""
    numeric = [k for k in range(table.width) if table.is_numeric(k)]
    widths = {name: int(k in numeric) for k, name in enumerate(names)}
    if len(numeric) > 3 and len(table.rows) > 3 and table.counts_rows(numeric[0]):
        del numeric[0]
    asked, usual = request.columns or {}, [names[k] for k in numeric]
    weight = usual.pop() if len(usual) == 4 and not has_header and not asked else None
    roles = choose_roles(widths, request, usual)
    if weight:
        roles["weight"] = weight
        log.warning(
            "%s: column %d is taken as weights; a header line such as `# x y z mass` says otherwise",
            table.source, numeric[3] + 1,
        )  # fmt: skip
    labels = [
        name
        for name, cell in zip(names[: names.index(roles["x"])], table.rows[0][1], strict=False)
        if cell and not widths[name]
    ]
    if labels and not named_axes(names) and not {"species", "x"} & set(asked):
        roles.setdefault("species", labels[0])
    return roles


def _one_row_a_coordinate(head: list[str], path: Path) -> np.ndarray | None:
    """The points of a D × N matrix, which shows itself by two or three very long rows."""
    rows = [line for line in head if line.strip() and not cells.is_comment(line)]
    starts = [line[:2000].replace(",", " ").split()[:10] for line in rows[:4]]
    if len(rows) not in (2, 3) or min(map(len, starts)) < 10 or not cells.is_number(starts[0][1]):
        return None
    if any(map(cells.is_comment, head)) and named_axes(head[0].replace(",", " ").lstrip("#").split()):
        return None
    try:
        return np.loadtxt(rows, delimiter="," if "," in rows[0] else None, comments=None, ndmin=2).T.copy()
    except ValueError:
        raise InputError(
            f"{path} seems to have one row for each coordinate. Give rows of equally many plain numbers."
        ) from None


def holds(name: str, values: np.ndarray) -> bool:
    """A row is one line."""
    texts = as_text(values) if values.dtype.kind in "SU" else np.array("")
    return name.isprintable() and all((np.strings.find(texts, mark) < 0).all() for mark in "\r\n")


def write(structure: Structure, path: Path) -> str:
    """One header row. A column of vectors becomes NAME_1, NAME_2 and so on. Floats keep every digit."""
    names, columns, text = [], [], io.StringIO()
    for name, values in catalogues.as_table(structure).items():
        parts = as_text(values).reshape(structure.count, -1).T
        names += [name] if values.ndim == 1 else [f"{name}_{k}" for k in range(1, len(parts) + 1)]
        columns += list(parts)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(catalogues.distinct(names))
    for start in range(0, structure.count, CHUNK):
        writer.writerows(zip(*(column[start : start + CHUNK].tolist() for column in columns), strict=True))
    return text.getvalue()
