"""A structure as an `ase.Atoms`."""

from typing import Any

import numpy as np

from mdopt.io.geometry import in_space
from mdopt.model.elements import element_of
from mdopt.model.structure import UNNAMED, Structure
from mdopt.model.units import conversion


def to_atoms(structure: Structure) -> Any:
    """Atoms come in Å. Other particles keep their unit, which `info` then names.

    Where a species is no plain element, the array `species` has the names. Weights and carried columns are arrays too.
    """
    from ase import Atoms

    elements = [element_of(name) for name in structure.names]
    angstroms = conversion(structure.length_unit, "Angstrom") if all(elements) else None
    positions, box = (each * (angstroms or 1.0) for each in in_space(structure.positions, structure.box))
    symbols = [each or UNNAMED for each in elements]
    repeats = np.arange(3) < (0 if structure.space.is_open else structure.dimensions)
    atoms = Atoms(
        np.array(symbols)[structure.types], positions, cell=box * (not structure.is_cluster), pbc=repeats
    )
    if structure.space.is_open:
        atoms.info["boundary"] = structure.boundary
    if angstroms is None and structure.stated_unit:
        atoms.info["length_unit"] = structure.stated_unit
    arrays = {name: column.values for name, column in structure.columns.items()}
    arrays |= {} if structure.weights is None else {"weights": structure.weights}
    arrays |= {} if tuple(symbols) == structure.names else {"species": structure.species}
    for name, values in arrays.items():
        atoms.new_array(name + "_" * (name in atoms.arrays), values)
    return atoms
