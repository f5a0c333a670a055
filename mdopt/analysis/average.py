"""What a crystallographer reads off a supercell: the average cell, short-range order and true bond lengths."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdopt.model.crystal import UnitCell
from mdopt.model.structure import Structure
from mdopt.model.supercell import VACANCY, Exchange, Supercell, sums_by
from mdopt.model.units import conversion
from mdopt.statistics.bonds import ideal_bonds
from mdopt.statistics.sites import pairs_on_host
from mdopt_kernels.brick import ball_volume
from mdopt_kernels.interface import Backend

_MELTED = 0.5  # in spacings, as an rms shift: atoms that are further from their sites have left them
_NEIGHBOURS, _SHELLS = 150, 8  # order is given for so many shells, or for those that hold so many sites
_SAME_SHELL = 0.005  # distances between sites that differ by less than this share are of one shell


class Order(NamedTuple):
    shell: int
    r: float
    pair: str
    neighbours: float
    alpha: float
    """Warren–Cowley: 1 − P(second | first) / c(second), among the sites that the two may hold."""


class BondLength(NamedTuple):
    pair: str
    average_structure: float
    """Between the mean positions."""
    mean: float
    spread: float
    per_cell: float


@dataclass(frozen=True, eq=False)
class Average:
    cell: UnitCell
    """In Angstrom. Its rows are those of the asymmetric unit only."""
    order: list[Order]
    bonds: list[BondLength]
    cloud: np.ndarray
    """(N, 3) the first structure's rows, folded into one cell, as its fractions."""
    first: Structure


def average_of(
    structures: Sequence[Structure], groups: Sequence[Sequence[str]] | None, backend: Backend
) -> Average | None:
    """Of frames of one supercell, with the `groups` of fit.swap. None if it is no crystal, or no longer."""
    first = structures[0]
    if (crystal := first.crystal) is None:
        return None
    shifts = np.array([_shifts(each, crystal) for each in structures])
    if np.square(shifts).sum(axis=2).mean() > (_MELTED * first.space.spacing) ** 2:
        return None
    types, count = np.array([each.types for each in structures]), len(crystal.leaders)
    box = np.mean([each.box for each in structures], axis=0) / crystal.repeat[:, None]
    means = crystal.symmetrised(sums_by(crystal.sites, shifts.mean(axis=0), count) / crystal.copies)
    exchanges = crystal.exchanges(first.names, groups)
    return Average(
        _folded(first, crystal, box, shifts, types),
        [row for each in exchanges for row in _order(first, crystal, each, types, backend)],
        list(_bonds(first, crystal, shifts, means[crystal.sites], types, backend)),
        crystal.places[crystal.sites] + shifts[0] @ np.linalg.inv(box),
        first,
    )


def _shifts(structure: Structure, crystal: Supercell) -> np.ndarray:
    """From the sites, less the drift of the whole."""
    shifts = structure.positions - crystal.lattice(structure.positions, structure.box) @ structure.box
    return shifts - shifts[structure.species != VACANCY].mean(axis=0)


def _folded(
    first: Structure, crystal: Supercell, box: np.ndarray, shifts: np.ndarray, types: np.ndarray
) -> UnitCell:
    count, angstroms = len(crystal.leaders), conversion(first.length_unit, "Angstrom") or 1.0
    sites, rows = np.broadcast_to(crystal.sites, types.shape), []
    for name in first.atoms:
        own = types == first.names.index(name)
        u = shifts[own]
        number, total, square = (
            crystal.symmetrised(sums_by(sites[own], each, count))
            for each in (np.ones(len(u)), u, u[:, :, None] * u[:, None])
        )
        for site in np.flatnonzero((crystal.orbits == np.arange(count)) & (number > 0)):
            mean = total[site] / number[site]
            cloud = (square[site] / number[site] - np.outer(mean, mean)) * angstroms**2
            listed = crystal.cell.labels[
                np.isin(crystal.cell.sites, np.flatnonzero(crystal.orbits == site))
                & (crystal.cell.species == name)
            ]
            label = listed[0] if len(listed) else f"{name}_{crystal.labels[site]}"
            share = number[site] / (crystal.copies * len(types))
            rows.append((crystal.places[site] + mean @ np.linalg.inv(box), name, share, cloud, site, label))
    columns = map(np.array, zip(*sorted(rows, key=lambda row: row[4]), strict=True))
    operations = (
        crystal.cell.operations[: len(crystal.images[0])]
        if len(crystal.images[0]) > 1
        else np.eye(3, 4)[None]
    )
    return UnitCell(box * angstroms, *columns, operations)  # type: ignore[call-arg]


def _shells(distances: np.ndarray) -> np.ndarray:
    """The number of each one's shell, from 0."""
    distinct = np.unique(np.round(distances, 6))
    edges = distinct[1:][np.diff(distinct) > _SAME_SHELL * distinct[1:]]
    return edges.searchsorted(np.round(distances, 6), side="right")


def _order(
    first: Structure, crystal: Supercell, exchange: Exchange, types: np.ndarray, backend: Backend
) -> Iterator[Order]:
    rows = exchange.sites[crystal.sites]
    homes = crystal.lattice(first.positions, first.box)[rows] @ first.box
    reach = (_NEIGHBOURS * first.space.volume / len(homes) / ball_volume(1.0, 3)) ** (1 / 3)
    one, other, vectors = pairs_on_host(homes, first.box, reach, backend)
    shells = _shells(distances := np.linalg.norm(vectors, axis=1))
    a, b = (types[:, rows] == first.names.index(name) for name in exchange[:2])
    for shell in range(min(shells.max(initial=-1) + 1, _SHELLS) * bool(a.any() and b.any())):
        own = shells == shell
        centres, partners = np.append(one[own], other[own]), np.append(other[own], one[own])
        if around := a[:, centres].sum():
            alpha = 1 - (a[:, centres] & b[:, partners]).sum() / around / b.mean()
            pair = "-".join(exchange[:2])
            yield Order(
                shell + 1, float(distances[own].mean()), pair, len(centres) / len(homes), float(alpha)
            )


def _bonds(
    first: Structure,
    crystal: Supercell,
    shifts: np.ndarray,
    means: np.ndarray,
    types: np.ndarray,
    backend: Backend,
) -> Iterator[BondLength]:
    """`means` are the (N, 3) mean shifts of each row's site."""
    one, other, vectors = ideal_bonds(first, crystal, backend)
    shells, size = _shells(np.linalg.norm(vectors, axis=1)), len(first.names)
    between = np.linalg.norm(vectors + means[other] - means[one], axis=1)
    found = defaultdict[int, list[np.ndarray]](list)
    for u, species in zip(shifts, types, strict=True):
        low, high = np.sort([species[one], species[other]], axis=0)
        kinds = (shells * size + low) * size + high
        apart = np.linalg.norm(vectors + u[other] - u[one], axis=1)
        for kind in np.unique(kinds).tolist():
            found[kind].append(np.array([between, apart])[:, kinds == kind])
    for kind in sorted(found):
        pair = first.names[kind // size % size], first.names[kind % size]
        ideal, true = np.hstack(found[kind])
        if VACANCY not in pair:
            per_cell = len(true) / len(types) / crystal.copies
            yield BondLength(
                "-".join(pair), float(ideal.mean()), float(true.mean()), float(true.std()), per_cell
            )
