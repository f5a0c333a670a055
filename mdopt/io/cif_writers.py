"""Writing CIF: a structure atom by atom, or a crystal's average cell."""

from collections import Counter
from fractions import Fraction
from pathlib import Path

import gemmi
import numpy as np
from ase.geometry import cell_to_cellpar

from mdopt.io.cif_blocks import CELL
from mdopt.io.geometry import require_3d, upright
from mdopt.io.rows import format_rows
from mdopt.io.species import ATOMIC_NUMBERS, check_words
from mdopt.model.crystal import UnitCell
from mdopt.model.elements import element_of
from mdopt.model.structure import Structure

_COMPONENTS = (0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)


def write(structure: Structure, path: Path) -> str:
    """In P 1, and not wrapped."""
    require_3d(structure, path)
    check_words(structure.names, path, "|".join([*ATOMIC_NUMBERS, "D"]))
    box, rotation = upright(structure.box)
    head = [
        "data_mdopt",
        *(f"_cell_{name} {value}" for name, value in zip(CELL, cell_to_cellpar(box), strict=True)),
        "_space_group_name_H-M_alt 'P 1'\n_space_group_IT_number 1",
        "loop_\n_space_group_symop_operation_xyz\n'x, y, z'\nloop_",
        *(
            f"_atom_site_{tag}"
            for tag in ("label", "type_symbol", "fract_x", "fract_y", "fract_z", "occupancy")
        ),
    ]
    fractions, numbers = structure.positions @ rotation @ np.linalg.inv(box), np.arange(structure.count) + 1
    rows = format_rows("{0}{1} {0} {2} {3} {4} 1\n", structure.species, numbers, *fractions.T)
    return "\n".join([*head, rows])


def average_cif(cell: UnitCell) -> str:
    """With its symmetry, occupancies and displacement parameters. The rows of `cell` are its asymmetric unit."""
    document = gemmi.cif.Document()
    block, triplets = document.add_new_block("average"), list(map(_triplet, cell.operations))
    for name, value in zip(CELL, cell_to_cellpar(cell.box), strict=True):
        block.set_pair(f"_cell_{name}", f"{value:.6f}")
    if np.allclose(24 * cell.operations, np.rint(24 * cell.operations)):  # gemmi knows no other shifts
        group = gemmi.find_spacegroup_by_ops(gemmi.GroupOps(list(map(gemmi.Op, triplets))))
        if group:
            block.set_pair("_space_group_name_H-M_alt", gemmi.cif.quote(group.xhm()))
    operations = block.init_loop("_space_group_symop_", ["operation_xyz"])
    for triplet in triplets:
        operations.add_row([gemmi.cif.quote(triplet)])

    seen, labels = Counter[str](), []
    for label in cell.labels.tolist():
        labels.append(gemmi.cif.quote(label + f"_{seen[label]}" * bool(seen[label])))
        seen[label] += 1
    tags = ["label", "type_symbol", "fract_x", "fract_y", "fract_z", "occupancy", "U_iso_or_equiv"]
    sites = block.init_loop("_atom_site_", [*tags, "adp_type"])
    for label, name, place, share, u in zip(
        labels, cell.species.tolist(), cell.fractions, cell.occupancies, cell.displacements, strict=True
    ):
        symbol = gemmi.cif.quote(name.partition("_")[0] if element_of(name) else name)
        sites.add_row([label, symbol, *_numbers([*place, share, np.trace(u) / 3]), "Uani"])
    reciprocal = np.linalg.inv(cell.box)
    directions = reciprocal / np.linalg.norm(reciprocal, axis=0)
    ellipsoids = block.init_loop(
        "_atom_site_aniso_", ["label", *(f"U_{i + 1}{j + 1}" for i, j in _COMPONENTS)]
    )
    for label, u in zip(labels, directions.T @ cell.displacements @ directions, strict=True):
        ellipsoids.add_row([label, *_numbers([u[each] for each in _COMPONENTS])])
    return document.as_string()


def _numbers(values: list[float]) -> list[str]:
    return [f"{round(value, 6) + 0.0:.6f}" for value in values]


def _triplet(operation: np.ndarray) -> str:
    def term(factor: float, axis: str) -> str:
        size = Fraction(abs(factor)).limit_denominator(9999)
        text = axis if size == 1 and axis else f"{size}{'*' * bool(axis)}{axis}"
        return ("-" if factor < 0 else "+") + text if size else ""

    return ",".join("".join(map(term, row, ("x", "y", "z", ""))).lstrip("+") for row in operation)
