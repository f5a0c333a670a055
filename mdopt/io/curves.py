"""Measured curves from text tables."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io import cells
from mdopt.io.abscissa import Columns, ascending
from mdopt.io.curve_formats import Recognised, recognise
from mdopt.io.table import Table
from mdopt.io.text import read_text
from mdopt.units import conversion, normalise

log = logging.getLogger(__name__)

ROLES = ("x", "y", "error", "low", "high")

# Header names that say what a column is, in lower case and without a unit.
_MEANINGS = {
    "x": r"[rqx]|radius|distance|separation|r_?(?:mid|cent(?:er|re))",
    "low": r"[rs]?_?(?:low|lo)|[rs]_?min",
    "high": r"[rs]?_?(?:high|hi)|[rs]_?max",
}
_CURVE = r"y|xi|rdf|[gdtjsf]_?(?:of)?_?[rq]?"
_NO_CURVE = r"err(?:or)?s?|sigma|std|n?_?pairs|counts?|[rs]_?(?:avg|mean)"
_INDEX = r"|#|index|idx|id|row|bin|no\.?|nr\.?|unnamed: 0"


@dataclass(frozen=True, eq=False)
class Curve:
    """Rows in ascending order of x, as float64 arrays in the file's own units."""

    x: np.ndarray
    y: np.ndarray
    error: np.ndarray | None
    """Never negative, but some may be 0."""
    low: np.ndarray | None
    high: np.ndarray | None
    """With `low`, the edges of bins that do not overlap."""
    lines: np.ndarray
    """The line of the file that each row came from."""
    length_unit: str | None
    """The unit of r, or of 1/Q, where the file states it."""
    header: dict[str, float | str]
    """`q_max`, `q_min`, `q_damp` and `radiation`, where the file states them."""
    description: str
    """The format and the columns, as understood."""


def read_curve(path: str | Path, columns: Mapping[Any, int | str] | None = None) -> Curve:
    """The curve in a table. `columns` picks any of x, y, error, low and high, by number from 1 or by name."""
    source = str(path)
    found = recognise(cells.plain(read_text(path)), source)
    table = found.table
    asked = {
        role: _find(found, role, choice) for role, choice in (columns or {}).items() if choice is not None
    }
    chosen = _complete(found, asked)
    data = {role: table.column(index) for role, index in chosen.items() if role != "x"}
    data["lines"] = np.array([number for number, _ in table.rows])
    if "x" in chosen:
        data["x"], resolution = table.with_resolution(chosen["x"])
    else:
        data["x"], resolution = (data["low"] + data["high"]) / 2, np.zeros(len(table.rows))
    if found.blocks > 1:
        data = _mean_of_blocks(data, found.blocks, source)
    resolution = resolution[: len(data["x"])]

    remarks = []
    if found.padded and (empty := (table.column(1) == 0) & (table.column(2) == 0)).any():
        remarks.append(f"{empty.sum()} rows without data (value and error 0) are left out")
        log.info("%s: %s", source, remarks[-1])
        data, resolution = {name: values[~empty] for name, values in data.items()}, resolution[~empty]
    if "error" in chosen and "error" not in asked and not data["error"].any():  # the program computed none
        del data["error"], chosen["error"]
    if len(data["x"]) < (1 if "low" in data else 2):
        raise InputError(
            f"{source} has fewer than two rows of data. A curve needs more, or columns low and high."
        )
    data, notes = ascending(data, resolution, source)
    for note in notes:
        log.warning("%s: %s", source, note)
    _check(data, source)

    x_name = found.names[chosen.get("x", chosen.get("low", 0))] if found.names else ""
    data = {name: np.ascontiguousarray(values) for name, values in data.items()}
    return Curve(
        data["x"],
        data["y"],
        data.get("error"),
        data.get("low"),
        data.get("high"),
        data["lines"],
        found.length_unit or _name_and_unit(x_name)[1],
        found.header,
        "; ".join([_describe(found, chosen, data["lines"]), *remarks, *notes]),
    )


def _name_and_unit(name: str) -> tuple[str, str | None]:
    """("r", "nm") for "r (nm)" or "r/nm", and ("q", "Angstrom") for "Q [1/Å]"."""
    match = re.fullmatch(r"(.+?)(?: *[(\[/]|_| in ) *(?:1/)?([^\W\d]+?)(?:\^?\{?-1\}?|⁻¹)? *[)\]]?", name)
    if match and match[2] != "a" and conversion(match[2], "Angstrom") is not None:
        return match[1].lower(), normalise(match[2])
    return re.sub(r" *[(\[].*", "", name).lower(), None


def _find(found: Recognised, role: str, choice: int | str) -> int:
    table = found.table
    if role not in ROLES:
        raise InputError(f"{table.source}: `columns` has no key {role!r}. Use {', '.join(ROLES)}.")
    if isinstance(choice, str):
        wanted = choice.strip()
        for matches in (
            [k for k, name in enumerate(found.names) if name == wanted],
            [k for k, name in enumerate(found.names) if name.lower() == wanted.lower()],
            [k for k, name in enumerate(found.names) if _name_and_unit(name)[0] == wanted.lower()],
        ):
            if len(matches) == 1:
                return matches[0]
        if not re.fullmatch(r"[0-9]{1,9}", wanted):
            known = f"The header has: {', '.join(found.names)}" if found.names else "There is no header"
            raise InputError(
                f"{table.source}: no single column is named {choice!r} (columns.{role}). {known}. "
                f"A number from 1 to {table.width} also picks a column."
            )
    if not 1 <= int(choice) <= table.width:
        raise InputError(
            f"{table.source} has no column {choice} (columns.{role}). Count from 1 to {table.width}."
        )
    return int(choice) - 1


def _complete(found: Recognised, asked: dict[str, int]) -> dict[str, int]:
    """The user's columns, and for the rest those of the format, the header, or the first numeric ones."""
    table = found.table
    if ("low" in asked) != ("high" in asked):
        raise InputError(f"{table.source}: `columns` gives one bin edge. Give both low and high, or x.")
    if len(set(asked.values())) < len(asked):
        raise InputError(f"{table.source}: `columns` uses one column twice. Give each its own.")
    usual = found.columns or _named(found)
    if "low" in asked or asked.get("x", usual.get("x")) != usual.get("x"):
        usual = {role: index for role, index in usual.items() if role in ("y", "error")}
    if asked.get("y", usual.get("y")) != usual.get("y"):
        usual = {role: index for role, index in usual.items() if role != "error"}
    if {usual.get("low"), usual.get("high")} & set(asked.values()):
        usual = {role: index for role, index in usual.items() if role not in ("low", "high")}
    chosen = {role: index for role, index in usual.items() if index not in asked.values()} | asked

    free = [k for k in range(table.width) if k not in chosen.values() and table.is_numeric(k)]
    needed = ("y" not in chosen) + ("x" not in chosen and "low" not in chosen)
    if needed and len(free) > needed and _is_index(table, found.names, free[0], chosen.get("x", free[1])):
        del free[0]
    if len(free) < needed or max(chosen.values(), default=0) >= table.width:
        raise InputError(f"{table.source} has too few columns of numbers for x and y. Check `columns`.")
    if "x" not in chosen and "low" not in chosen:
        chosen["x"] = free.pop(0)
    if "y" not in chosen:
        chosen["y"] = _likeliest_y(found.names, free, chosen.get("x", chosen.get("high", 0)))
    return chosen


def _likeliest_y(names: list[str], free: list[int], x: int) -> int:
    """The first column after x, unless the header calls it something else or puts the curve before x."""
    bare = {k: _name_and_unit(names[k])[0] if names else "" for k in free}
    before = [k for k in free if k < x and re.fullmatch(_CURVE, bare[k])]
    after = [k for k in free if k > x and not re.fullmatch(_NO_CURVE, bare[k])]
    return [*before, *after, *free][0]


def _named(found: Recognised) -> dict[str, int]:
    names = [_name_and_unit(name)[0] for name in found.names]
    named = {}
    for role, pattern in _MEANINGS.items():
        if matches := [k for k, name in enumerate(names) if re.fullmatch(pattern, name)]:
            named[role] = matches[0]
    if "low" not in named or "high" not in named:
        return {"x": named["x"]} if "x" in named else {}
    return named


def _is_index(table: Table, names: list[str], column: int, following: int) -> bool:
    """Whether a leading column numbers the rows, rather than holding r = 1, 2, 3, ..."""
    if names and re.fullmatch(_INDEX, names[column].lower()):
        return all(row[column].isdecimal() for _, row in table.rows if column < len(row))
    if not table.counts_rows(column):
        return False
    steps = np.diff(table.column(following))
    moves = steps[steps != 0]  # a grid that is printed too coarsely stands still at times
    even = len(moves) > 0.2 * len(steps) and np.ptp(moves) < 0.1 * abs(moves.mean())
    return bool(even or (steps > 0).all())


def _mean_of_blocks(data: Columns, blocks: int, source: str) -> Columns:
    runs = {name: values.reshape(blocks, -1) for name, values in data.items()}
    if (moved := ~np.isclose(runs["x"], runs["x"][0], rtol=1e-5, atol=0)).any():
        raise InputError(
            f"{source}, line {runs['lines'][moved][0]}: x differs from that in the first block, so the "
            "blocks "
            "cannot be averaged. Keep blocks with the same bins, or check `columns`."
        )
    return {name: run.mean(axis=0) if name in ("y", "error") else run[0] for name, run in runs.items()}


def _check(data: Columns, source: str) -> None:
    faults = [(data["x"] < 0, "x is negative, which no r or Q is")]
    if "error" in data:
        faults.append((data["error"] < 0, "the error is negative"))
    if "low" in data:
        low, high = data["low"], data["high"]
        faults.append(((low < 0) | (high <= low), "the bin's edges are not 0 ≤ low < high"))
        faults.append((np.append(False, low[1:] < high[:-1] * (1 - 1e-5)), "the bin overlaps the one before"))
    for rows, fault in faults:
        if rows.any():
            raise InputError(
                f"{source}, line {data['lines'][rows][0]}: {fault}. Correct it, or check `columns`."
            )


def _describe(found: Recognised, chosen: dict[str, int], lines: np.ndarray) -> str:
    table = found.table
    names = [f" ({name})" if name else "" for name in found.names] or [""] * table.width
    roles = ", ".join(
        f"{role} = column {chosen[role] + 1}{names[chosen[role]]}" for role in ROLES if role in chosen
    )
    marks = f"separated by {cells.SEPARATORS[table.separator]}" + ", decimal commas" * (table.mark == ",")
    return f"{found.format}, {marks}; {len(lines):,} rows on lines {lines.min()} to {lines.max()}; {roles}"
