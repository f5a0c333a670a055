"""PDB, parsed by gemmi one model at a time. The atoms keep the file's order, and no symmetry is applied."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import gemmi
import numpy as np

from mdopt.errors import InputError
from mdopt.io.atom_names import announcement, elements_of_atoms
from mdopt.io.frame import Frame, Request, forward_runs
from mdopt.io.geometry import from_parameters
from mdopt.io.species import index_species, is_element
from mdopt.io.text import open_text
from mdopt.model.crystal import FULL
from mdopt.model.structure import UNNAMED

_COORDINATE = re.compile(r" *[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d\d?)? *", re.A)


def _models(path: Path) -> Iterator[tuple[str, dict[int, str]]]:
    """Each model's atom records by line number, with the CRYST1 record in force."""
    cell, records = "", {}
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            if line.startswith(("ATOM", "HETATM")):
                records[number] = line.rstrip("\n")
            elif line.startswith("CRYST1"):
                cell = line
            elif line.startswith(("END", "MODEL")) and records:
                yield cell, records
                records = {}
    if records:
        yield cell, records


def read(request: Request) -> Iterator[Frame]:
    chosen = request.select(sum(1 for _ in _models(request.path)))
    for run in forward_runs(chosen):
        for cell, records in islice(_models(request.path), run.start, run.stop, run.step):
            yield _frame(cell, records, request.path)


def _frame(cell: str, numbered: dict[int, str], path: Path) -> Frame:
    for number, record in numbered.items():  # gemmi reads anything else as 0
        if not all(_COORDINATE.fullmatch(record[start : start + 8]) for start in (30, 38, 46)):
            raise InputError(
                f"{path}, line {number}: columns 31 to 54 hold {record[30:54]!r}, not three coordinates of "
                "8 characters each. Align the line, or write .xyz."
            )
    records = list(numbered.values())
    # As one residue, since gemmi gathers each one's atoms, and their numbers repeat in large files.
    text = "".join(f"ATOM      1  X   UNK A   1    {record[30:60]:30}\n" for record in records)
    atoms = gemmi.read_pdb_string(text.encode("ascii", "replace"))[0][0][0]
    positions, occupancies = np.array([atom.pos.tolist() for atom in atoms]), [atom.occ for atom in atoms]
    kept = _likeliest_conformers(records, occupancies)
    species, note = _species([records[k] for k in kept])
    frame = Frame(
        positions[kept], _box(cell, path), index_species(species, path), unit="Angstrom", notes=[note]
    )
    if len(kept) < len(records):
        frame.doubts.append(
            f"of alternate locations, each residue's most occupied is kept; {len(records) - len(kept):,} left out"
        )
    if partial := sum(0 < occupancies[k] < FULL for k in kept if records[k][16] == " "):
        frame.doubts.append(f"{partial:,} atoms have an occupancy below 1, and count in full")
    if (group := cell[55:66].strip()).replace(" ", "") not in ("", "P1"):
        frame.doubts.append(f"the space group {group} is not applied. For the whole cell, use the CIF.")
    return frame


def _box(cell: str, path: Path) -> np.ndarray | None:
    """None for edges of 1, which is the format's way to say that there is no cell, or of 0."""
    fields = [cell[start:end] for start, end in ((6, 15), (15, 24), (24, 33), (33, 40), (40, 47), (47, 54))]
    if not all(map(_COORDINATE.fullmatch, fields)):
        fields = cell[6:].split()[:6]
    if cell and (len(fields) < 6 or not all(map(_COORDINATE.fullmatch, fields))):
        raise InputError(
            f"{path}: CRYST1 does not hold three lengths and three angles. Correct or remove it."
        )
    parameters = list(map(float, fields))
    return None if parameters[:3] in ([], [0, 0, 0], [1, 1, 1]) else from_parameters(parameters)


def _likeliest_conformers(records: list[str], occupancies: list[float]) -> list[int]:
    """The atoms with no alternate location, and in each residue those of the most occupied one."""
    shares: dict[str, dict[str, float]] = defaultdict(dict)
    for record, occupancy in zip(records, occupancies, strict=True):
        if record[16] != " " and 0 < occupancy < FULL:  # otherwise a long name has run into that column
            shares[record[21:27]].setdefault(record[16], occupancy)
    losers = {
        (residue, mark)
        for residue, marks in shares.items()
        for mark in marks
        if mark != max(marks, key=marks.__getitem__)
    }
    return [k for k, record in enumerate(records) if (record[21:27], record[16]) not in losers]


def _species(records: list[str]) -> tuple[np.ndarray, str]:
    """By the element column, or else by the atom's name; and a note on those guesses."""
    stated = [record[76:78].strip().capitalize() for record in records]
    atoms = [(record[12:16].strip(), record[17:21].strip()) for record in records]
    guesses = elements_of_atoms(
        atom
        for atom, element in zip(atoms, stated, strict=True)
        if element != UNNAMED and not is_element(element)
    )
    species = [
        atom[0] if element == UNNAMED else element if is_element(element) else guesses[atom]
        for atom, element in zip(atoms, stated, strict=True)
    ]
    return np.array(species), announcement(
        ((name, each) for (name, _), each in guesses.items()), "the atom names"
    )
