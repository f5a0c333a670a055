"""Molecules from template files, and finding them again in a structure."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from mdopt.errors import InputError
from mdopt.io.template_files import read_template
from mdopt.model.molecules import atoms_of, spanning_tree
from mdopt.model.structure import Molecules, Structure
from mdopt.model.units import conversion

_MOST_ATOMS = 1000
_MOST_STRETCH = 1.5  # a bond that is typically this much too long joins the wrong atoms


def read_templates(
    counts: Mapping[Path, int], unit: str, dimensions: int
) -> list[tuple[list[str], Molecules]]:
    """Each template's species, and its copies, numbered one kind after another from particle 0."""
    kinds, start = [], 0
    for path, count in counts.items():
        if dimensions != 3:
            raise InputError("structure.molecules needs a box in three dimensions. Give three lengths.")
        species, template, charges, net_charge = read_template(path)
        if len(species) > _MOST_ATOMS:
            raise InputError(
                f"{path} has {len(species):,} atoms, but a template is one molecule of at most "
                f"{_MOST_ATOMS:,}. Give a whole structure as `file`."
            )
        if len(np.unique(template, axis=0)) < len(template):
            raise InputError(f"{path}: two atoms are at the same place. Correct the template.")
        template = (template - template.mean(axis=0)) * (conversion("Angstrom", unit) or 1.0)
        kinds.append((species, Molecules(path.stem, template, start, count, charges, net_charge)))
        start += count * len(species)
    return kinds


def identify(structure: Structure, counts: Mapping[Path, int], source: str) -> Structure:
    """A structure from a file with its molecules marked, and made whole where the file wraps them."""
    positions, found = structure.positions.copy(), []
    free = structure.types.copy()
    inverse = np.linalg.inv(structure.box) * (not structure.space.is_open)  # which has no images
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
        for old, new in spanning_tree(kind.template):
            link = positions[atoms[:, new]] - positions[atoms[:, old]]
            shift = np.einsum("nk,kd->nd", np.rint(np.einsum("nd,dk->nk", link, inverse)), structure.box)
            positions[atoms[:, new]] -= shift
            length = np.linalg.norm(kind.template[new] - kind.template[old])
            if (typical := np.median(np.linalg.norm(link - shift, axis=1))) > _MOST_STRETCH * length:
                raise InputError(
                    f"{source}: atoms {old} and {new} of its {kind.name} molecules are typically "
                    f"{typical:.3g} apart, but {length:.3g} in the template. Put each molecule's atoms in a "
                    "row, in the same unit."
                )
    return replace(structure, positions=positions, molecules=tuple(found))
