"""The files of LAMMPS's `pair_style table`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mdopt.errors import InputError
from mdopt.io.rows import format_rows
from mdopt.io.text import read_text

Line = tuple[int, list[str]]


class PairTable(NamedTuple):
    """In Å and eV."""

    r: np.ndarray
    energy: np.ndarray


def read_pair_tables(path: Path) -> dict[str, PairTable]:
    """By keyword."""
    text = read_text(path).splitlines()
    if (
        "UNITS:" in (words := " ".join(text[:1]).split())[:-1]
        and (units := words[words.index("UNITS:") + 1]) != "metal"
    ):
        raise InputError(
            f"{path} is in the units {units!r}. Write the table in the units metal: eV and Angstrom."
        )
    lines = (
        (number, words) for number, line in enumerate(text, 1) if (words := line.partition("#")[0].split())
    )
    found: dict[str, PairTable] = {}
    for number, (keyword, *_) in lines:
        source = f"{path}, table {keyword!r} from line {number}"
        if keyword in found:  # LAMMPS's pair_write appends to a file that exists
            raise InputError(f"{source}: an earlier table has that keyword too. Keep one of them.")
        found[keyword] = _section(lines, source)
    if not found:
        raise InputError(f"{path} holds no table. Write one for each pair, as for LAMMPS's pair_style table.")
    return found


def _section(lines: Iterator[Line], source: str) -> PairTable:
    words = next(lines, (0, []))[1]
    try:
        count = int(words[words.index("N") + 1])
        # These make LAMMPS ignore the distances in the rows.
        power, key = next(((p, k) for p, k in ((1, "R"), (2, "RSQ")) if k in words), (0, "N"))
        ends = np.array(words[words.index(key) + 1 :][:2], float).reshape(2) if power else np.zeros(2)
    except (ValueError, IndexError):
        raise InputError(
            f"{source}: the keyword is not followed by a line such as `N 500 R 1.0 10.0`. Add one."
        ) from None
    if "BITMAP" in words:
        raise InputError(f"{source}: bitmapped tables are not read. Write it with the style `r` or `rsq`.")
    rows = []
    for _, (number, words) in zip(range(count), lines, strict=False):
        try:
            _, distance, energy, _ = map(float, words[:4])
        except ValueError:
            raise InputError(
                f"{source}: line {number} is no row of index, r, energy and force. Mend it, or N."
            ) from None
        rows.append((distance, energy))
    if len(rows) < max(count, 4):
        raise InputError(f"{source} has {len(rows)} rows, where N is {count}. Give as many, and at least 4.")
    r, energies = np.array(rows).T
    if power:
        r = np.linspace(abs(ends[0]) ** power, abs(ends[1]) ** power, count) ** (1 / power)
    if not (np.isfinite([r, energies]).all() and (np.diff(r) > 0).all() and r[0] >= 0):
        raise InputError(
            f"{source}: the distances must rise, and every number be finite. Start it at a larger r."
        )
    return PairTable(r, energies)


def format_pair_tables(tables: dict[str, PairTable], title: str) -> str:
    """The distances must be evenly spaced. The forces are those of a spline through the energies."""
    from scipy.interpolate import CubicSpline

    parts = [f"# UNITS: metal {title}\n"]
    for keyword, (r, energy) in tables.items():
        word = re.sub(r"[\s#]", "_", keyword)
        parts.append(f"\n{word}\nN {len(r)} R {r[0]} {r[-1]}\n\n")
        parts.append(
            format_rows("{} {} {} {}\n", np.arange(1, len(r) + 1), r, energy, -CubicSpline(r, energy)(r, 1))
        )
    return "".join(parts)
