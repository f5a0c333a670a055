"""Space groups as files name or list them, and the unit cell that one makes of a list of atoms."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace

import gemmi
import numpy as np
from ase.spacegroup import Spacegroup
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mdopt.errors import InputError
from mdopt.model.crystal import UnitCell

log = logging.getLogger(__name__)

IDENTITY = np.eye(3, 4)[None]
_SAME_PLACE = 0.05  # Å: nearer than any split site that diffraction resolves
_ROUNDING = 2.1e-3  # of an edge: how far three decimals put two images of one special position apart
_TOO_CLOSE = 0.5  # Å: shorter than any bond
_STRAIN = 0.02  # of a squared edge: a cell that an operation changes by more does not have that symmetry
_TERM = r"([+-]?)(?:(\d{1,4}\.?\d*|\.\d+)(?:/([1-9]\d{0,3}))?\*?([xyz]?)|([xyz]))"


def parse_operation(text: str, source: str) -> np.ndarray:
    """(3, 4) from "1/2-x, y, z+0.25". gemmi's own parser takes no shift but a multiple of 1/24."""
    operation, parts = np.zeros((3, 4)), "".join(text.lower().split()).split(",")
    for row, part in zip(operation, parts, strict=False):
        for sign, number, below, axis, bare in re.findall(_TERM, part):
            column = "xyz".find(axis or bare) if axis or bare else 3
            row[column] += float(sign + (number or "1")) / int(below or 1)
    if (
        len(parts) != 3
        or re.sub(f"{_TERM}|,", "", ",".join(parts))
        or abs(abs(np.linalg.det(operation[:, :3])) - 1) > 1e-3
    ):
        raise InputError(f"{source}: {text[:60]!r} is no symmetry operation. Write it as in '-x, y+1/2, z'.")
    exact = np.round(24 * operation) / 24
    return np.where(np.abs(operation - exact) < 1e-3, exact, operation)  # 0.333 is a third


def find_group(symbol: str, box: np.ndarray, origin: str = "") -> gemmi.SpaceGroup | None:
    """By number or Hermann–Mauguin symbol. The cell decides the axes; an origin left unsaid is the first."""
    symbol = (
        re.sub(r"\((\d)\)", r"\1", re.sub(r"\s\((?:No\.?)?\s*\d+\)", "", symbol)).replace("_", "").strip()
    )
    if stated := re.search(r"(?:\s*:\s*|\s+\(?(?:O|origin(?: choice)? ))([12])\)?$|\s*([SZ])$", symbol, re.I):
        symbol, origin = symbol[: stated.start()], stated[1] or "12"[stated[2] in "Zz"]
    lattice, axes = symbol[:1], symbol[1:].split()
    spellings = [symbol]
    if len(axes) == 1:  # a short monoclinic symbol leaves the unique axis to the cell
        spellings += [f"{lattice} 1 1 {axes[0]}", f"{lattice} {axes[0]} 1 1"]
    short = [axis.rpartition("/")[2] for axis in axes]  # of a full symbol, such as P 21/n 21/m 21/a
    spellings += [" ".join([lattice, *axes[:kept], *short[kept:]]) for kept in (1, 0)]
    found = [gemmi.find_spacegroup_by_name(each) for each in spellings]
    groups = [group for group in found if group and not re.fullmatch(r"0\d*|\d{4,}", symbol)]
    if origin == "2":
        groups = [
            gemmi.find_spacegroup_by_name(f"{each.hm}:2") if each.ext == "1" else each for each in groups
        ]
    groups += [gemmi.find_spacegroup_by_name(f"{each.hm}:R") for each in groups if each.ext == "H"]
    return max(groups, key=lambda group: suits(as_matrices(group.operations()), box), default=None)


def as_matrices(operations: gemmi.GroupOps) -> np.ndarray:
    return np.array([each.float_seitz() for each in operations])[:, :3]


def in_table_order(operations: np.ndarray, number: int) -> np.ndarray:
    """In the order of ASE's tables, where they have this setting. Configs count the atoms in that order."""

    def keys(each: np.ndarray) -> list[bytes]:
        whole = np.rint(24 * each).astype(int)
        whole[:, :, 3] %= 24
        return [row.tobytes() for row in whole]

    table = np.array([np.column_stack(each) for each in Spacegroup(number).get_symop()])
    ranks = {key: rank for rank, key in enumerate(keys(table))}
    return operations[np.argsort([ranks.get(key, len(ranks)) for key in keys(operations)], kind="stable")]


def suits(operations: np.ndarray, box: np.ndarray) -> bool:
    """Whether the operations keep distances in this cell."""
    metric, rotations = box @ box.T, operations[:, :, :3]
    change = rotations.transpose(0, 2, 1) @ metric @ rotations - metric
    return bool((np.abs(change) < _STRAIN * np.sqrt(np.outer(metric.diagonal(), metric.diagonal()))).all())


def expand(listed: UnitCell, source: str) -> UnitCell:
    """The images of each listed atom in turn, wrapped into the cell. Without symmetry, the atoms as they are."""
    cell = listed
    if len(listed.operations) > 1:
        orbits = [_orbit(place, listed.operations, listed.box) for place in listed.fractions]
        cell = _rows(listed, np.repeat(np.arange(len(orbits)), [len(places) for places, _ in orbits]))
        rotations = listed.operations[np.concatenate([used for _, used in orbits]), :, :3]
        turns = listed.box.T @ rotations @ np.linalg.inv(listed.box.T)
        cell = replace(
            cell,
            fractions=np.round(np.concatenate([places for places, _ in orbits]), 14) % 1,
            displacements=turns @ cell.displacements @ turns.transpose(0, 2, 1),
        )
        cell = _without_repeats(cell, source)
    first, second = _pairs_within(cell, _TOO_CLOSE)
    if (clashes := np.flatnonzero(cell.occupancies[first] + cell.occupancies[second] > 1.05)).size:
        log.warning(
            "%s: %s and %s coincide, or lie within %g Å (%d such pairs); all are kept. Check the space group "
            "and its origin, and give atoms that share a site their occupancies.",
            source, cell.labels[first[clashes[0]]], cell.labels[second[clashes[0]]], _TOO_CLOSE, len(clashes),
        )  # fmt: skip
    return replace(cell, sites=_sites(cell))


def _orbit(place: np.ndarray, operations: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct images of a position, and the operation that makes each."""
    rotations, shifts = operations[:, :, :3], operations[:, :, 3]
    moves = rotations @ place + shifts - place
    moves -= np.rint(moves)
    still = (np.abs(moves).max(axis=1) < _ROUNDING) | (np.linalg.norm(moves @ box, axis=1) < _SAME_PLACE)
    # The mean of the images that stay is the special position itself.
    images = rotations @ (place + moves[still].sum(axis=0) / max(still.sum(), 1)) + shifts
    apart = images[:, None] - images
    used = np.unique((np.abs(apart - np.rint(apart)).max(axis=2) < _ROUNDING).argmax(axis=1))
    return images[used], used


def _pairs_within(cell: UnitCell, distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows i < j that are so near, across the faces too. Each row is compared with its nearest few."""
    count, wrapped = len(cell.fractions), np.round(cell.fractions, 14) % 1
    # A step across these widths is no longer than in space.
    widths = 1 / np.linalg.norm(np.linalg.inv(cell.box), axis=0)
    tree = KDTree(wrapped * widths, boxsize=widths)
    nearest = tree.query(tree.data, 8, p=np.inf, distance_upper_bound=distance)[1]
    first, rank = np.nonzero((nearest > np.arange(count)[:, None]) & (nearest < count))
    second = nearest[first, rank]
    apart = wrapped[first] - wrapped[second]
    close = np.linalg.norm((apart - np.rint(apart)) @ cell.box, axis=1) < distance
    return first[close], second[close]


def _sites(cell: UnitCell) -> np.ndarray:
    first, second = _pairs_within(cell, _SAME_PLACE)
    links = coo_array((np.ones(len(first)), (first, second)), (len(cell.fractions),) * 2)
    return connected_components(links, directed=False)[1]


def _without_repeats(cell: UnitCell, source: str) -> UnitCell:
    """Some files list the symmetry and every atom too. Fe²⁺ and Fe³⁺, each on half of a site, both stay."""
    filled: dict[tuple[int, str], float] = {}
    repeats = np.zeros(len(cell.species), bool)
    for row, key in enumerate(zip(_sites(cell).tolist(), cell.species.tolist(), strict=True)):
        repeats[row] = key in filled and filled[key] + cell.occupancies[row] > 1.05
        filled[key] = filled.get(key, 0) + cell.occupancies[row]
    if repeats.any():
        names = ", ".join(list(dict.fromkeys(cell.labels[repeats]))[:8])
        log.warning(
            "%s: by symmetry, %s coincide with like atoms listed before, and count once", source, names
        )
    return _rows(cell, ~repeats)


def _rows(cell: UnitCell, rows: Sequence[int] | np.ndarray) -> UnitCell:
    names = "fractions", "species", "occupancies", "displacements", "sites", "labels"
    return replace(cell, **{name: getattr(cell, name)[rows] for name in names})
