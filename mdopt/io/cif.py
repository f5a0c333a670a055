"""Crystals from CIF. Each block with atoms in it is a frame."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import gemmi
import numpy as np

from mdopt.errors import InputError
from mdopt.io import cells, symmetry
from mdopt.io.atom_names import announcement, element_of_label
from mdopt.io.cif_blocks import CELL, Block, read_blocks
from mdopt.io.frame import Frame, Request
from mdopt.io.geometry import box_matrix, from_parameters
from mdopt.io.limits import check_particles
from mdopt.io.species import index_species
from mdopt.model.crystal import FULL, UnitCell
from mdopt.model.supercell import Supercell

log = logging.getLogger(__name__)

_B_PER_U = 8 * np.pi**2
_FORMULA_SLACK = 0.03  # as a share of each element: formulas round the occupancies
_MOST_OPERATIONS = 1536  # those of the largest group, in a cell doubled along each edge


def read_unit_cell(path: str | Path) -> UnitCell:
    """The average structure in a CIF, which may have partly occupied and shared sites."""
    (block,) = read_blocks(Request(Path(path)))
    return _unit_cell(block)


def read(request: Request) -> Iterator[Frame]:
    for block in read_blocks(request):
        # mmCIF gives a model that is no crystal a cube of 1.
        if block.numbers("cell_length_a", 1, 1)[0] != 1 or not block.texts("atom_site_cartn_x"):
            cell = _unit_cell(block)
            positions, box, species, occupancies = cell.positions, cell.box, cell.species, cell.occupancies
            crystal = Supercell.of(cell)
        else:  # a molecule
            positions, box = _coordinates(block, "cartn"), None
            species, occupancies = _species(block, len(positions))[0], np.ones(1)
            crystal = None
        if occupancies.min() < FULL and not request.partial:
            raise InputError(
                f"{request.path} has partly occupied sites, which are no set of particles. "
                "Give it as structure.file with `repeat`, which builds a supercell and fills the sites."
            )
        rows = crystal.leaders if crystal else slice(None)
        names, types = index_species(species, request.path)
        yield Frame(positions[rows], box, (names, types[rows]), unit="Angstrom", crystal=crystal)


def _unit_cell(block: Block) -> UnitCell:
    source = block.source
    parameters = [block.numbers(f"cell_{name}", 1, 90 if "angle" in name else None)[0] for name in CELL]
    box = box_matrix(from_parameters(parameters), 3, source)
    if block.texts("atom_site_fract_x"):
        fractions = _coordinates(block, "fract")
    else:
        fractions = _coordinates(block, "cartn") @ np.linalg.inv(box)
    if len(set(block.texts("atom_site_pdbx_pdb_model_num"))) > 1:
        raise InputError(f"{source} holds several models in one block. Keep one, or save them as PDB.")
    count, operations = len(fractions), _operations(block, box)
    check_particles(count * len(operations), source, 400)
    species, labels = _species(block, count)
    occupancies = block.numbers("atom_site_occupancy", count, 1)
    dummies = [flag == "dum" for flag in block.texts("atom_site_calc_flag")]
    real = (occupancies > 0) & ~np.array(dummies if len(dummies) == count else False)
    if not real.any():
        raise InputError(f"{source}: every site is empty. Correct _atom_site_occupancy.")
    if not real.all():
        log.warning(
            "%s: empty and dummy sites are left out: %s", source, ", ".join(np.unique(labels[~real])[:8])
        )
    rows = fractions, species, occupancies, _displacements(block, labels, box), np.arange(count), labels
    cell = symmetry.expand(UnitCell(box, *(each[real] for each in rows), operations), source)  # type: ignore[call-arg]
    _check_formula(block, cell)
    return cell


def _coordinates(block: Block, kind: str) -> np.ndarray:
    count = len(block.texts(f"atom_site_{kind}_x"))
    return np.column_stack([block.numbers(f"atom_site_{kind}_{axis}", count) for axis in "xyz"])


def _operations(block: Block, box: np.ndarray) -> np.ndarray:
    """Listed operations are the whole group. Failing them, the Hall symbol, the usual one or the number."""
    source = block.source
    listed = block.texts(
        "space_group_symop_operation_xyz", "symmetry_equiv_pos_as_xyz", "symmetry_equiv_position_as_xyz"
    )
    hall = block.text("space_group_name_hall", "symmetry_space_group_name_hall")
    number = block.text("space_group_it_number", "symmetry_int_tables_number")
    names = (f"space_group_name_h-m{ending}" for ending in ("_alt", "", "_ref", "_full"))
    symbol = block.text("symmetry_space_group_name_h-m", *names) or number
    origin = block.text("space_group_it_coordinate_system_code", "symmetry_space_group_setting")[:1]
    group = symmetry.find_group(symbol, box, origin) if symbol else None
    if len(listed) > _MOST_OPERATIONS:
        raise InputError(f"{source} lists over {_MOST_OPERATIONS:,} symmetry operations. Check the list.")
    if listed:
        operations = np.array([symmetry.parse_operation(text, source) for text in listed])
        if group and len(operations) < len(group.operations()):
            log.warning(
                "%s: %s has %d operations, but only the %d listed are applied. Remove the list to apply all.",
                source, symbol, len(group.operations()), len(operations),
            )  # fmt: skip
    elif (stated := _by_hall_symbol(hall)) is not None:
        operations = symmetry.in_table_order(stated, group.number) if group else stated
    elif group:
        operations = symmetry.in_table_order(symmetry.as_matrices(group.operations()), group.number)
        if group.ext == "1" and not origin and not re.search(r"[:O]\s*1$|S$", symbol):
            log.warning(
                "%s: %r names no origin, so choice 1 is taken. For the origin at a centre of symmetry, write '%s :2'.",
                source, symbol, group.hm,
            )  # fmt: skip
        elif symbol == number and group.number > 2:
            log.info("%s: space group %s is taken in the setting %s", source, number, group.xhm())
    elif symbol or hall:
        raise InputError(
            f"{source}: the space group {(symbol or hall)[:40]!r} is not known. Write it as in 'P 21/c' or "
            "'F d -3 m :2', or list its operations under _space_group_symop_operation_xyz."
        )
    else:
        log.info("%s states no symmetry, so the atoms listed are the whole cell", source)
        return symmetry.IDENTITY
    if not symmetry.suits(operations, box):
        log.warning(
            "%s: the cell's lengths and angles lack the symmetry of its space group. Check both.", source
        )
    return operations


def _by_hall_symbol(symbol: str) -> np.ndarray | None:
    try:
        return symmetry.as_matrices(gemmi.symops_from_hall(symbol.replace("_", " ")))
    except (RuntimeError, ValueError):
        return None


def _species(block: Block, count: int) -> tuple[np.ndarray, np.ndarray]:
    """(count,) species and labels."""
    symbols = block.texts("atom_site_type_symbol")
    labels = block.texts("atom_site_label", "atom_site_id") or symbols
    if {len(labels), len(symbols) or count} != {count}:
        raise InputError(f"{block.source}: not every atom has an _atom_site_label. Give each one.")
    names = [symbol or label for symbol, label in zip(symbols or labels, labels, strict=True)]
    formula = set(_formula(block))
    cased = any(re.match("[A-Z][a-z]", name) for name in names)
    elements = {name: element_of_label(name, formula, cased, bool(symbols)) for name in dict.fromkeys(names)}
    if guesses := announcement(elements.items(), "the types" if symbols else "the labels"):
        log.info("%s: %s", block.source, guesses)
    if isotopes := [name for name, element in elements.items() if name[:1].isdigit() and element != "D"]:
        log.warning(
            "%s: %s counts as the natural element. Set `isotopes` under [[target]].",
            block.source,
            isotopes[0],
        )
    return np.array([elements[name] for name in names]), np.array([label[:64] for label in labels])


def _displacements(block: Block, labels: np.ndarray, box: np.ndarray) -> np.ndarray:
    """(count, 3, 3) Cartesian U, from U, B or β along the reciprocal axes, or else from an isotropic U or B."""
    u, b = (block.numbers(f"atom_site_{name}_iso_or_equiv", len(labels), np.nan) for name in "ub")
    displacements = np.where(np.isnan(u), b / _B_PER_U, u)[:, None, None] * np.eye(3)
    listed = block.texts("atom_site_aniso_label") or labels.tolist()
    edges = box * np.linalg.norm(np.linalg.inv(box), axis=0)[:, None]  # each times its reciprocal's length
    for name, axes, per_u in ("beta", box, 2 * np.pi**2), ("b", edges, _B_PER_U), ("u", edges, 1):
        if block.texts(f"atom_site_aniso_{name}_11"):
            tags = [f"atom_site_aniso_{name}_{min(i, j)}{max(i, j)}" for i in "123" for j in "123"]
            values = np.column_stack([block.numbers(tag, len(listed), np.nan) for tag in tags])
            tensors = dict(zip(listed, axes.T @ values.reshape(-1, 3, 3) @ axes / per_u, strict=True))
            for row, label in enumerate(labels):
                if np.trace(tensors.get(label, np.zeros((3, 3)))) > 0:
                    displacements[row] = tensors[label]
    displacements[~(np.trace(displacements, axis1=1, axis2=2) > 0)] = np.nan  # 0 stands for "not refined"
    return displacements


def _formula(block: Block) -> dict[str, float]:
    """The atoms in a formula unit; nothing if the formula is absent or has brackets."""
    text, formula = block.text("chemical_formula_sum"), dict[str, float]()
    for name, count in re.findall(r"([A-Z][a-z]?)(\d{1,9}\.?\d*|\.\d+)?", text):
        formula[name] = formula.get(name, 0) + float(count or 1)
    sound = "(" not in text and all(gemmi.Element(name).atomic_number for name in formula)
    return {name: count for name, count in formula.items() if count and sound}


def _check_formula(block: Block, cell: UnitCell) -> None:
    formula, found = _formula(block), cell.composition
    # pymatgen gives the formula of the whole cell, whatever Z is.
    if not formula or {name: round(count, 2) for name, count in found.items()} == formula:
        return
    if "D" in found and "D" not in formula:
        found["H"] = found.get("H", 0) + found.pop("D")
    stated = cells.parse(block.text("cell_formula_units_z"))
    units = stated[0] if stated and 0 < stated[0] < 1e9 else sum(found.values()) / sum(formula.values())
    expected = {name: units * count for name, count in formula.items()}
    if any(
        abs(found.get(name, 0) - expected.get(name, 0)) > _FORMULA_SLACK * max(expected.get(name, 0), units)
        for name in found | expected
    ):
        log.warning(
            "%s: the cell holds %s, but the file's formula is %s%s. Check the space group, its origin and "
            "the list of atoms.",
            block.source, " ".join(f"{name}{count:.4g}" for name, count in found.items()),
            block.text("chemical_formula_sum")[:80], f" with Z = {units:g}" * bool(stated),
        )  # fmt: skip
