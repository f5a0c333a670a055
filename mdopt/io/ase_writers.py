"""Writing PDB and POSCAR, through ASE."""

import io
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.io import proteindatabank, vasp

from mdopt.errors import InputError
from mdopt.io.geometry import require_3d, upright
from mdopt.io.rows import format_rows
from mdopt.io.species import ATOMIC_NUMBERS, check_words
from mdopt.model.molecules import all_bonds, molecule_ids
from mdopt.model.structure import UNNAMED, Structure

_MOST_RESIDUES, _MOST_SERIALS = 9999, 99_999  # that fit their columns in a PDB
_NARROWEST_PDB = 0.1  # Å: three decimals then hold a place to 1% of the box


def _atoms(structure: Structure, path: Path, symbols: list[str] | None = None) -> Atoms:
    require_3d(structure, path)
    if symbols is None:
        check_words(structure.names, path, "|".join(ATOMIC_NUMBERS))
    box, rotation = upright(structure.box)
    numbers = np.array([ATOMIC_NUMBERS[name] for name in symbols or structure.names])
    return Atoms(
        numbers=numbers[structure.types], positions=structure.positions @ rotation, cell=box, pbc=True
    )


def write_pdb(structure: Structure, path: Path) -> str:
    """A species that is no element goes into the atom name, with the element X."""
    check_words(structure.names, path, r"[!-~]{1,4}")
    atoms = _atoms(structure, path, [name if name in ATOMIC_NUMBERS else UNNAMED for name in structure.names])
    if atoms.positions.min() < -999.999 or max(atoms.positions.max(), *atoms.cell.lengths()) > 9999.999:
        raise InputError(f"{path}: PDB holds lengths from -999 to 9,999 only. Write .xyz or .h5md.")
    if structure.space.widths.min() < _NARROWEST_PDB or np.allclose(atoms.cell.lengths(), 1, atol=5e-4):
        raise InputError(
            f"{path}: PDB holds lengths to 0.001, and takes a cube of 1 for no box, so it cannot hold this box. "
            "Write .xyz or .h5md."
        )
    atoms.new_array(
        "atomtypes", np.array([f" {name:3}" if len(name) == 1 else f"{name:4}" for name in structure.species])
    )
    text = io.StringIO()
    if structure.molecules:
        atoms.new_array("residuenumbers", (molecule_ids(structure) - 1) % _MOST_RESIDUES + 1)
    proteindatabank.write_proteindatabank(text, atoms)
    return text.getvalue() + _connections(structure, path)


def _connections(structure: Structure, path: Path) -> str:
    """CONECT records, with each bond given from both ends."""
    if not len(bonds := all_bonds(structure)):
        return ""
    if structure.count > _MOST_SERIALS:
        raise InputError(
            f"{path}: PDB holds the bonds of {_MOST_SERIALS:,} atoms at most. Write .data or .h5md."
        )
    ends = np.unique(np.vstack([bonds, bonds[:, ::-1]]), axis=0) + 1
    return format_rows("CONECT{:5d}{:5d}\n", *ends.T) + "END\n"


def write_poscar(structure: Structure, path: Path) -> str:
    """Order is kept, so a species is listed once for each run of its atoms."""
    text = io.StringIO()
    vasp.write_vasp(text, _atoms(structure, path), sort=False)
    return text.getvalue()
