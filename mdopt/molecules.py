"""Molecules: their templates, their bonds, and putting whole ones in a box.

A molecule's atoms are consecutive particles, in the template's order, and are never wrapped apart.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdopt.errors import InputError
from mdopt.io.species import covalent_radii
from mdopt.io.structures import read_molecule
from mdopt.structure import Molecules, Structure
from mdopt.units import conversion
from mdopt_kernels.interface import channel_of

_MOST_ATOMS = 1000
_BONDED = 1.25
"""Atoms within this many times the sum of their covalent radii are bonded."""


def read_templates(
    counts: Mapping[Path, int], unit: str, dimensions: int
) -> list[tuple[list[str], Molecules]]:
    """Each template's species, and its copies, numbered one kind after another from particle 0."""
    kinds, start = [], 0
    for path, count in counts.items():
        if dimensions != 3:
            raise InputError("structure.molecules needs a box in three dimensions. Give three lengths.")
        species, template = read_molecule(path)
        if len(species) > _MOST_ATOMS:
            raise InputError(
                f"{path} has {len(species):,} atoms, but a template is one molecule of at most "
                f"{_MOST_ATOMS:,}. Give a whole structure as `file`."
            )
        if len(np.unique(template, axis=0)) < len(template):
            raise InputError(f"{path}: two atoms are at the same place. Correct the template.")
        template = (template - template.mean(axis=0)) * (conversion("Angstrom", unit) or 1.0)
        kinds.append((species, Molecules(path.stem, template, start, count)))
        start += count * len(species)
    return kinds


def atoms_of(kind: Molecules) -> np.ndarray:
    """(molecules, atoms) particle numbers."""
    return kind.start + np.arange(kind.count * len(kind.template)).reshape(kind.count, -1)


def species_of(kind: Molecules, structure: Structure) -> list[str]:
    return [structure.names[each] for each in structure.types[kind.start : kind.start + len(kind.template)]]


def membership(structure: Structure) -> np.ndarray:
    """(N,) the first particle of each particle's molecule; itself if it is in none."""
    first = np.arange(structure.count)
    for kind in structure.molecules:
        atoms = atoms_of(kind)
        first[atoms] = atoms[:, :1]
    return first


def separations(template: np.ndarray) -> np.ndarray:
    return np.linalg.norm(template[:, None] - template, axis=2)


def clearance(structure: Structure) -> float | None:
    """Atoms any closer would be bonded. None without molecules, and for beads, which may overlap."""
    bonds = [
        np.unique(separations(kind.template))[1] for kind in structure.molecules if len(kind.template) > 1
    ]
    if not bonds:
        return None
    radii = covalent_radii(structure.names, structure.length_unit)
    if np.isnan(radii).any():
        return None
    # A free atom may be smaller than any in a molecule.
    alone = structure.types[np.bincount(membership(structure), minlength=structure.count) == 1]
    return float(_BONDED * min([*bonds, *(radii[np.unique(alone)] + radii.min())]))


def bonds_of(kind: Molecules, structure: Structure) -> list[tuple[int, int]]:
    """Pairs of template atoms: those within covalent reach, and the shortest that join the rest."""
    radius = covalent_radii(species_of(kind, structure), structure.length_unit)
    distances, tree = separations(kind.template), _spanning_tree(kind.template)
    # Beads that are no elements are bonded when about as close as the shortest bond of either.
    shortest = np.where(distances > 0, distances, np.inf).min(axis=1)
    reach = _BONDED * (radius[:, None] + radius)
    reach = np.where(np.isnan(reach), 1.1 * np.maximum(shortest[:, None], shortest), reach)
    close = np.argwhere(np.triu(distances < reach, 1)).tolist()
    return sorted({(min(pair), max(pair)) for pair in [*close, *tree]})


def angles_of(bonds: list[tuple[int, int]]) -> list[tuple[int, int, int]]:
    """(end, centre, end) for every two bonds that share an atom."""
    partners: dict[int, list[int]] = {}
    for first, second in bonds:
        partners.setdefault(first, []).append(second)
        partners.setdefault(second, []).append(first)
    return [(a, centre, b) for centre, ends in partners.items() for a, b in itertools.combinations(ends, 2)]


def _spanning_tree(template: np.ndarray) -> list[tuple[int, int]]:
    """The shortest links that join all atoms, each from an atom already joined to a new one."""
    distances, links = separations(template), []
    joined = np.arange(len(template)) == 0
    while not joined.all():
        new = int(np.where(joined, np.inf, distances[joined].min(axis=0)).argmin())
        links.append((int(np.where(joined, distances[new], np.inf).argmin()), new))
        joined[new] = True
    return links


def place(template: np.ndarray, centres: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """(molecules · atoms, 3): a copy of the template at each centre, turned uniformly at random."""
    quaternions = random.standard_normal((len(centres), 1, 4))
    quaternions /= np.linalg.norm(quaternions, axis=2, keepdims=True)
    scalar, axis = quaternions[..., :1], quaternions[..., 1:]
    turned = template + 2 * np.cross(axis, np.cross(axis, template) + scalar * template)
    return (centres[:, None] + turned).reshape(-1, 3)


def spread(structure: Structure, factor: float) -> np.ndarray:
    """The positions in a box `factor` times as large. Molecules keep their shape."""
    positions = structure.positions * factor
    for kind in structure.molecules:
        old = structure.positions[atoms_of(kind)]
        positions[atoms_of(kind)] = old + (factor - 1) * old.mean(axis=1, keepdims=True)
    return positions


def identify(structure: Structure, counts: Mapping[Path, int], source: str) -> Structure:
    """A structure from a file with its molecules marked, and made whole where the file wraps them."""
    positions, found = structure.positions.copy(), []
    free = structure.types.copy()
    inverse = np.linalg.inv(structure.box)
    for species, kind in read_templates(counts, structure.length_unit, structure.dimensions):
        start = -1
        if set(species) <= set(structure.names) and kind.count * len(species) <= structure.count:
            letters = "".join(chr(1 + structure.names.index(name)) for name in species)
            start = "".join(map(chr, (free + 1).tolist())).find(letters * kind.count)
        if start < 0:
            raise InputError(
                f"{source} does not hold {kind.count:,} molecules of {kind.name} in a row, each with its "
                f"atoms in the template's order ({' '.join(species[:12])}). Correct the count, or reorder "
                "the atoms."
            )
        found.append(replace(kind, start=start))
        atoms = atoms_of(found[-1])
        free[atoms] = -1
        for old, new in _spanning_tree(kind.template):
            link = positions[atoms[:, new]] - positions[atoms[:, old]]
            shift = np.einsum("nk,kd->nd", np.rint(np.einsum("nd,dk->nk", link, inverse)), structure.box)
            positions[atoms[:, new]] -= shift
            length = np.linalg.norm(kind.template[new] - kind.template[old])
            if (typical := np.median(np.linalg.norm(link - shift, axis=1))) > 1.5 * length:
                raise InputError(
                    f"{source}: atoms {old} and {new} of its {kind.name} molecules are typically "
                    f"{typical:.3g} apart, but {length:.3g} in the template. Put each molecule's atoms in a "
                    "row, in the same unit."
                )
    return replace(structure, positions=positions, molecules=tuple(found))


def check_core(structure: Structure, cores: np.ndarray, target: str) -> None:
    """Refuse a target that counts pairs inside molecules, yet is zero there: it would tear them apart."""
    for kind in structure.molecules:
        types = structure.types[atoms_of(kind)[0]]
        core = cores[channel_of(types[:, None], types) if len(cores) > 1 else 0]
        distances = separations(kind.template)
        if (inside := distances[(distances > 0) & (distances < 0.95 * core)]).size:
            raise InputError(
                f"target {target} has no pairs at {inside.min():.3g}, where {kind.name} has one. If the "
                "curve leaves out pairs inside a molecule, set `intramolecular = false`; otherwise check the "
                "template."
            )
