"""LAMMPS data files. Atoms are put in order of id, and unwrapped by their image flags."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mdopt.errors import InputError
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import in_space, upright
from mdopt.io.lammps import UNITS, Header, as_frame
from mdopt.io.lines import Lines
from mdopt.io.rows import format_rows, read_columns
from mdopt.io.species import (
    ATOMIC_NUMBERS,
    by_masses,
    check_words,
    corrected_by_mass,
    elements_of,
    standard_masses,
)
from mdopt.io.text import open_text
from mdopt.model.elements import nuclide_of
from mdopt.model.molecules import all_bonds, molecule_ids
from mdopt.model.structure import Structure

# atom style: the columns of the type and of x, and the number of columns without image flags
_STYLES = {
    "atomic": (1, 2, 5),
    "charge": (1, 3, 6),
    **dict.fromkeys(("molecular", "bond", "angle"), (2, 3, 6)),
    "full": (2, 4, 7),
    **dict.fromkeys(("sphere", "ellipsoid"), (1, 4, 7)),
    "dipole": (1, 3, 9),
    "spin": (1, 2, 9),
}
_OTHER_STYLES = (
    "amoeba|body|bpm|dielectric|[emt]?dpd|electron|line|oxdna|peri|rheo|smd|sph|template|tri|wavepacket"
)
_SHIFTED_MASSES = "H", "C", "N"  # united atoms and repartitioned masses often match another element
_SECTION = re.compile(r"[A-Z][A-Za-z0-9-]*(?:\s+[A-Z][A-Za-z]*)*|[a-z]\w*")  # a fix names its own


def read(request: Request) -> Iterator[Frame]:
    request.select(1)
    with open_text(request.path) as stream:
        lines = Lines(stream, request.path)
        title = lines.next(blank=True)
        header, counts = _header(lines)
        if stated := re.search(r"\b(length_unit|units) = ([^,]+)", title):
            header.unit = UNITS.get(stated[2].strip()) if stated[1] == "units" else stated[2]
        frame, section = None, ""
        masses, remarks, labels = {}, {}, {}
        while lines.peek() is not None:
            text, _, remark = lines.next().partition("#")
            words = text.split()
            if _SECTION.fullmatch(text.strip()):
                section = " ".join(words)
                if section == "Atoms":
                    style = next(iter(remark.split()), "").split("/")[0]
                    positions, types, ids = _atoms(lines, header.box, counts, style)
                    frame = as_frame(lines, header, positions, types, ids, flat="dimension = 2" in title)
            elif section == "Atoms":
                raise lines.error(
                    f"there are more than the {counts['atoms']:,} atoms declared. Correct the count"
                )
            elif section == "Masses" and words:
                masses[words[0]], remarks[words[0]] = lines.numbers(words[1:], 1)[0], remark.strip()
            elif section == "Atom Type Labels" and len(words) == 2:
                labels[words[0]] = words[1]
    if frame is None or frame.species is None:
        raise InputError(
            f"{request.path} has no Atoms section with atoms in it. Check that the file is complete."
        )

    if labels:
        frame.aliases = labels
    elif remarks and all(
        name in (*ATOMIC_NUMBERS, "D") or (name and "by mdopt" in title) for name in remarks.values()
    ):
        frame.aliases = remarks
    elif header.unit != "none":
        frame.aliases = elements_of({name: mass for name, mass in masses.items() if name in frame.species[0]})
        frame.notes.append(by_masses(frame.aliases))
    if "by mdopt" not in title and header.unit != "none" and set(masses.values()) != {1}:
        _hold_against_masses(frame, masses)
    yield frame


def _hold_against_masses(frame: Frame, masses: dict[str, float]) -> None:
    aliases, changed = dict(frame.aliases), {}
    for number, name in frame.aliases.items():
        if mass := masses.get(number, masses.get(name)):
            if (element := corrected_by_mass(name, mass)) != name:
                aliases[number] = changed[f"{number} ({name})"] = element
                if name in masses:  # the atoms may go by their labels too
                    aliases[name] = element
            elif (
                name in ATOMIC_NUMBERS
                and name not in _SHIFTED_MASSES
                and (other := elements_of({name: mass}).get(name, name)) != name
            ):
                frame.doubts.append(
                    f"type {number} is called {name}, but has the mass of {other}. Settle it with `types`."
                )
    frame.aliases = aliases
    frame.notes.append(by_masses(changed))


def _header(lines: Lines) -> tuple[Header, dict[str, int]]:
    """The box, and the counts of atoms, atom types and bonds."""
    header = Header(np.zeros((3, 3)), np.array([0, 0, -0.5]))
    counts = {"atoms": 0, "atom types": 0, "bonds": 0}
    header.box[2, 2] = 1  # LAMMPS's default, on which 2D files rely
    while not _SECTION.fullmatch((lines.peek() or "Atoms").partition("#")[0].strip()):
        words = lines.next().partition("#")[0].split()
        if (key := " ".join(words[1:])) in counts:
            counts[key] = lines.count(words[0])
        elif (key := " ".join(words[-2:])) in (bounds := ("xlo xhi", "ylo yhi", "zlo zhi")):
            axis, (low, high) = bounds.index(key), lines.numbers(words[:-2], 2)
            header.origin[axis], header.box[axis, axis] = low, high - low
        elif key == "xz yz":
            header.box[np.tril_indices(3, -1)] = lines.numbers(words[:-3], 3)
        elif key == "abc origin":
            header.origin[:] = lines.numbers(words[:-2], 3)
        elif words and words[-1] in (vectors := ("avec", "bvec", "cvec")):
            header.box[vectors.index(words[-1])] = lines.numbers(words[:-1], 3)
        elif not re.fullmatch(r"\d+( [a-z]+)+", " ".join(words)):
            raise lines.error(f"{' '.join(words)[:60]!r} is no header line of a LAMMPS data file. Correct it")
    return header, counts


def _atoms(
    lines: Lines, box: np.ndarray, counts: dict[str, int], style: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Unwrapped positions, types and ids."""
    first = (lines.peek() or "").partition("#")[0].split()
    width = len(first)
    if style == "hybrid" and width >= 5:  # its image flags cannot be told from the columns of its sub-styles
        candidates = [(1, 2, width)]
    else:
        usual = [_STYLES[name] for name in ("atomic", "charge", "molecular", "full", "sphere")]
        candidates = [
            layout
            for layout in ([_STYLES[style]] if style in _STYLES else usual)
            if width - layout[2] in (0, 3)
        ]
    if not candidates or re.fullmatch(_OTHER_STYLES, style):
        raise lines.error(
            f"rows of {width} columns fit no atom style that is read here. "
            f"Head the section `Atoms # STYLE`, with one of {', '.join(_STYLES)} or hybrid"
        )
    type_column, x, bare = candidates[0]
    real_flags = style not in _STYLES and "." in "".join(first[bare:])
    numeric = [0, x, x + 1, x + 2, *range(bare, width)]
    if len(candidates) == 1:
        values, types, _ = read_columns(lines, counts["atoms"], numeric, type_column, width, " ")
    else:
        values, _, _ = read_columns(lines, counts["atoms"], [*numeric, 1, 2], None, width, " ")
    images = values[:, 4 : 4 + width - bare]
    if (images % 1).any() or (real_flags and width == 9 and images.any()):
        raise InputError(
            f"{lines.path}: the last three of the {width} columns are no image flags, so it is unclear which are "
            "the coordinates. Name the style at the head of the section, as in `Atoms # dipole` or `Atoms # spin`."
        )
    if len(candidates) > 1:
        types = _type_column(values[:, -2:].T, counts, lines.path)
    positions = values[:, 1:4] + (images @ box if width > bare else 0)
    return positions, types, values[:, 0]


def _type_column(columns: np.ndarray, counts: dict[str, int], path: Path) -> np.ndarray:
    """The types, which are in the third column for styles with a molecule id and otherwise in the second."""
    valid = [
        k
        for k in (0, 1)
        if ((columns[k] % 1 == 0) & (columns[k] >= 1) & (columns[k] <= counts["atom types"])).all()
    ]
    if len(valid) == 2 and (counts["bonds"] or np.array_equal(*columns)):
        valid = [1]
    if len(valid) == 2:
        valid = [k for k in valid if len(np.unique(columns[k])) == counts["atom types"]]
    if len(valid) != 1:
        raise InputError(
            f"{path}: it is unclear which column holds the atom types. Name the style at the head of the "
            "section, as in `Atoms # charge` or `Atoms # molecular`."
        )
    return columns[valid[0]]


def write(structure: Structure, path: Path) -> str:
    """Style `atomic`, or `molecular` with bonds. Each type's name stands beside its mass, which is 1 for no element."""
    check_words(structure.names, path)
    box, rotation = upright(structure.box)
    positions, box = in_space(structure.positions @ rotation, box)
    (a, _, _), (xy, b, _), (xz, yz, c) = box.tolist()
    masses = standard_masses()
    unit = f", length_unit = {structure.length_unit}" * (not structure.unit_assumed)
    bonds = all_bonds(structure)
    kinds, bond_types = np.unique(np.sort(structure.types[bonds]), axis=0, return_inverse=True)
    head = [
        f"LAMMPS data file by mdopt, dimension = {structure.dimensions}{unit}\n",
        f"{structure.count} atoms\n{len(structure.names)} atom types\n"
        + f"{len(bonds)} bonds\n{len(kinds)} bond types\n" * bool(len(bonds)),
        f"0.0 {a} xlo xhi\n0.0 {b} ylo yhi\n{f'0.0 {c}' if c else '-0.5 0.5'} zlo zhi",
        *([f"{xy} {xz} {yz} xy xz yz"] if xy or xz or yz else []),
        "\nMasses\n",
        *(f"{k} {masses.get(nuclide_of(name), 1.0)} # {name}" for k, name in enumerate(structure.names, 1)),
        f"\nAtoms # {'molecular' if structure.molecules else 'atomic'}\n\n",
    ]
    ids = np.arange(1, structure.count + 1)
    columns = [
        ids,
        *([molecule_ids(structure)] if structure.molecules else []),
        structure.types + 1,
        *positions.T,
    ]
    text = "\n".join(head) + format_rows(" ".join(["{}"] * len(columns)) + "\n", *columns)
    if len(bonds):
        text += "\nBonds\n\n" + format_rows(
            "{} {} {} {}\n", np.arange(1, len(bonds) + 1), bond_types.ravel() + 1, *(bonds + 1).T
        )
    return text
