"""Plain and extended XYZ, whose species need not be elements."""

import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np

from mdopt.io import cells
from mdopt.io.boundaries import recorded
from mdopt.io.catalogues import with_weights
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import from_parameters, in_space
from mdopt.io.lines import Lines, trajectory
from mdopt.io.rows import as_text, format_rows, read_columns
from mdopt.io.species import ATOMIC_NUMBERS, ELEMENTS, check_words, index_species
from mdopt.model.structure import Column, Structure

log = logging.getLogger(__name__)

_PAIR = re.compile(
    r"""(?<![\w.-])([\w.-]{1,80})\s*=\s*"""
    r"""("(?:\\.|[^"\\])*"|'[^']*'|\{[^{}]*\}|\[\s*\[[^=]*?\]\s*\]|\[[^\[\]]*\]|[^\s;]+)"""
)
_TYPES = {"U": "S", "f": "R", "i": "I", "u": "I", "b": "L"}
_WORD = re.compile(r'[^\s#,;"]+')
_KEYS = "Lattice", "Properties", "pbc"
"""Taken in any case, unless the line has them in this one too."""
_SITE_OR_ELEMENT = re.compile("H[EFGOS]|C[ADEFMNO]|N[DEHO]|O[GS]|SG")  # as force fields name atoms


def read(request: Request) -> Iterator[Frame]:
    return trajectory(request, _header, partial(_body, carry=request.carry))


def _header(lines: Lines) -> tuple[int, str]:
    first, *rest = re.split(r"[\s,;]+", lines.next().replace('"', "").strip())
    count = lines.count(first if not any(map(cells.is_number, rest[:1])) else " ".join([first, *rest]))
    return count, lines.next(blank=True)


def _body(lines: Lines, count: int, comment: str, carry: bool) -> Frame:
    if re.search(r'=""[^\s"]', comment):  # a spreadsheet has quoted the line and doubled the quotes in it
        comment = comment.rstrip(",;").strip('"').replace('""', '"') + '"'
    pairs = sorted(_PAIR.findall(comment), key=lambda pair: pair[0] in _KEYS)
    keys = {
        key.lower(): value.strip("\"'") for key, value in pairs if key != "lattice" or re.search(r"\d", value)
    }
    spans, width = _properties(lines, keys.get("properties"))
    columns = {name.lower(): span.start for name, span in spans.items()}
    box = _lattice(lines, keys["lattice"]) if "lattice" in keys else _bare_box(lines, comment)
    flags = [flag[0] in "Tt1" for flag in re.findall(r"\w+", keys.get("pbc", ""))]

    x, weight = columns["pos"], columns.get("weight", columns.get("weights"))
    label = next((columns[name] for name in ("species", "element", "z", "type") if name in columns), None)
    rest = {
        name: span
        for name, span in spans.items()
        if carry and span.start not in (x, label, weight, columns.get("z"))
    }
    values, labels, others = read_columns(
        lines, count, [x, x + 1, x + 2] + ([] if weight is None else [weight]), label, width,
        others=[k for span in rest.values() for k in span],
    )  # fmt: skip
    frame = Frame(np.ascontiguousarray(values[:, :3]), box, unit=keys.get("length_unit"), atomistic=True)
    for name, span in rest.items():
        logical = f"{name}:L:" in keys["properties"]
        parts = [np.isin(others[k].astype(str), ("T", "True", "1")) if logical else others[k] for k in span]
        frame.columns[name] = Column(np.column_stack(parts) if len(span) > 1 else parts[0])
    if weight is not None:
        frame.weights = values[:, 3].copy()
    if label is not None:
        frame.species = names, _ = index_species(labels, lines.path)
        if label == columns.get("z"):
            frame.aliases = {name: ELEMENTS[name] for name in names if name in ELEMENTS}
        elif not {"length_unit", "written_by"} & set(keys) and all(
            name.capitalize() in ATOMIC_NUMBERS for name in names
        ):
            frame.aliases = {name: name.capitalize() for name in names}
            frame.doubts += [
                f"{name} is read as the element {name.capitalize()}. "
                f"If it is a site of {name[0]}, name it {name[0]}_{name[1]}"
                for name in names
                if _SITE_OR_ELEMENT.fullmatch(name)
            ]
    if count and box is not None and box.ndim == 2:
        level = np.ptp(values[:, 2]) == 0 and not box[:2, 2].any()
        if level and (flags == [True, True, False] or not box[2].any()):
            frame.positions, frame.box, flags = values[:, :2].copy(), box[:2, :2], flags[:2]
    frame.periodic, frame.boundary = all(flags) or box is None, recorded(keys.get("boundary"))
    if frame.boundary == "cluster" and keys.get("dimensions") == "2":
        frame.positions = values[:, :2].copy()
    return frame


def _properties(lines: Lines, text: str | None) -> tuple[dict[str, range], int | None]:
    """Each property's columns, and how many columns there are."""
    if text is None:
        return {"species": range(1), "pos": range(1, 4)}, None
    found = re.findall(r"([^:]+):([SRIL]):([1-9][0-9]{0,3})(?::|[,;]*$)", text, re.I)
    starts = np.cumsum([0, *(int(size) for _, _, size in found)]).tolist()
    columns = {name: range(*span) for (name, _, _), span in zip(found, pairwise(starts), strict=True)}
    if 3 * len(found) != text.count(":") + 1 or not re.search(r"(?:^|:)pos:R:3(?!\d)", text, re.I):
        raise lines.error(f"Properties={text[:60]} is not a list of name:type:count with pos:R:3. Correct it")
    return columns, starts[-1]


def _numbers(text: str) -> list[float] | None:
    """The numbers in a text that holds nothing else."""
    for words in (re.split(r"[\s;]+", text.strip(" ;,")), re.split(r"[\s,]+", text.strip(" ;,"))):
        mark = cells.decimal_mark(words)
        values = [cells.parse(word, mark) for word in words]
        if None not in values:
            return [value[0] for value in values if value]
    return None


def _lattice(lines: Lines, text: str) -> np.ndarray:
    numbers = _numbers(re.sub(r"[\[\]{}]", " ", text))
    if numbers is None or len(numbers) not in (3, 9):
        raise lines.error(
            f'Lattice is {text[:60]!r}. Give nine numbers in quotes: Lattice="ax ay az bx ... cz"'
        )
    return np.reshape(numbers, (3, 3)) if len(numbers) == 9 else np.diag(numbers)


def _bare_box(lines: Lines, comment: str) -> np.ndarray | None:
    """A comment of just three lengths, three lengths and three angles, or nine vector components."""
    numbers = _numbers(re.sub(r"^#?\s*(?:(?:box|cell)\s*[:=]?)?", "", comment.replace('"', ""), flags=re.I))
    if not numbers or not (len(numbers) == 9 or (len(numbers) in (3, 6) and min(numbers) > 0)):
        return None
    if lines.number == 2:
        log.info("%s: line 2 is taken as the box", lines.path)
    if len(numbers) == 6:
        return from_parameters(numbers)
    return np.reshape(numbers, (3, 3) if len(numbers) == 9 else 3)


def holds(name: str, values: np.ndarray) -> bool:
    """Whether a column can be a property."""
    if values.dtype.kind in "SU" and not all(map(_WORD.fullmatch, np.unique(as_text(values)).tolist())):
        return False
    taken = name.lower() in ("species", "pos")
    return (
        values.ndim < 3
        and values.dtype.kind != "c"
        and not taken
        and bool(re.fullmatch(r"[\w.\[\]-]+", name))
    )


def write(structure: Structure, path: Path) -> str:
    check_words(structure.names, path)
    positions, box = in_space(structure.positions, structure.box)
    properties = {"species": structure.species, "pos": positions}
    carried = structure.columns
    if structure.weights is not None:
        carried = with_weights(carried, structure.weights, str(path))
    properties |= {name: column.values for name, column in carried.items()}
    arrays = {name: as_text(values).reshape(structure.count, -1) for name, values in properties.items()}
    listed = ":".join(f"{name}:{_TYPES[each.dtype.kind]}:{each.shape[1]}" for name, each in arrays.items())
    is_open = structure.space.is_open
    flags = " ".join("F" if is_open or axis == structure.dimensions else "T" for axis in range(3))
    comment = (
        f'Lattice="{" ".join(map(str, box.ravel().tolist()))}" ' * (not structure.is_cluster)
        + f'Properties={listed} pbc="{flags}" '
        + f"boundary={structure.boundary} dimensions={structure.dimensions} " * is_open
        + ("written_by=mdopt" if structure.unit_assumed else f'length_unit="{structure.length_unit}"')
    )
    columns = [
        np.where(part, "T", "F") if part.dtype == bool else part
        for each in arrays.values()
        for part in each.T
    ]
    return f"{structure.count}\n{comment}\n" + format_rows(" ".join(["{}"] * len(columns)) + "\n", *columns)
