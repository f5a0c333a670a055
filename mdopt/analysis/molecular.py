"""Hydrogen bonds between molecules, and torsions within them."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from mdopt.model.elements import element_of
from mdopt.model.flexibility import flexibility
from mdopt.model.molecules import ACCEPTORS, atoms_by_template, membership, polar_hydrogens, species_of
from mdopt.model.structure import Structure
from mdopt.model.units import conversion
from mdopt.statistics.engine import Engine, lengths
from mdopt.statistics.links import measured
from mdopt_kernels.interface import Backend

LONGEST, LEAST_ANGLE = 2.5, 130.0
"""Of a hydrogen bond: H···A in Å, the first minimum in water and alcohols; and D–H···A in degrees."""
TORSION_EDGES = np.linspace(-180, 180, 37)
TORSIONS = (TORSION_EDGES[1:] + TORSION_EDGES[:-1]) / 2
_MOST_TORSIONS = 12  # of one template


def hydrogen_bonds(structure: Structure, backend: Backend) -> dict[tuple[str, str], float]:
    """The mean number that one hydrogen gives, by its group, as in "O-H of water", and the accepting species."""
    angstrom, donors = conversion("Angstrom", structure.length_unit), np.full(structure.count, -1)
    groups = np.full(structure.count, "", object)
    for kind, atoms in atoms_by_template(structure):
        names = species_of(kind, structure)
        for hydrogen, donor in polar_hydrogens(kind, structure):
            donors[atoms[:, hydrogen]] = atoms[:, donor]
            groups[atoms[:, hydrogen]] = f"{names[donor]}-{names[hydrogen]} of {kind.name}"
    if not angstrom or donors.max() < 0:
        return {}
    engine = Engine(structure, backend, "double", by_species=False)
    first, second, vectors = engine.neighbours(engine.start(), LONGEST * angstrom).listing()
    h, a, vectors = np.append(first, second), np.append(second, first), np.vstack([vectors, -vectors])
    acceptors = [number for number, name in enumerate(structure.names) if element_of(name) in ACCEPTORS]
    molecule, arms = membership(structure), structure.positions[donors[h]] - structure.positions[h]
    straight = (arms * vectors).sum(axis=1) < math.cos(math.radians(LEAST_ANGLE)) * lengths(arms) * lengths(
        vectors
    )
    bonded = (
        (donors[h] >= 0) & np.isin(structure.types[a], acceptors) & (molecule[h] != molecule[a]) & straight
    )
    counts = Counter(zip(groups[h[bonded]], structure.types[a[bonded]].tolist(), strict=True))
    return {
        (group, structure.names[number]): counts[group, number] / size
        for group, size in Counter(groups[donors >= 0]).items()
        for number in acceptors
    }


def torsions(structure: Structure) -> Iterator[tuple[str, np.ndarray]]:
    """For each bond that turns: a name with the template's atom numbers from 1, and the shares per degree."""
    for kind, atoms in atoms_by_template(structure):
        names = species_of(kind, structure)
        paths = flexibility(kind, structure).turning
        by_axis = {
            path[1:3]: path
            for path in sorted(paths, key=lambda path: -sum(element_of(names[k]) == "H" for k in path))
        }
        for path in sorted(by_axis.values())[:_MOST_TORSIONS]:
            degrees = np.degrees(measured(structure.positions[atoms[:, path]]))
            name = f"{'-'.join(f'{names[k]}{k + 1}' for k in path)} of {kind.name}"
            yield name, np.histogram(degrees, TORSION_EDGES, density=True)[0]
