"""What is known of the elements, from periodictable, which is imported only when it is needed."""

import functools
from collections.abc import Iterable, Mapping
from typing import TypeVar

import numpy as np

from mdopt.model.structure import Structure
from mdopt.model.units import conversion

T = TypeVar("T")
_SPACINGS = 1.5, 5.5  # in Å: from denser than diamond to thinner than molten caesium
_BONDI = {
    "H": 1.2, "C": 1.7, "N": 1.55, "O": 1.52, "F": 1.47, "P": 1.8, "S": 1.8, "Cl": 1.75, "Br": 1.85, "I": 1.98,
}  # fmt: skip


def standard_masses() -> dict[str, float]:
    """Atomic masses in u, deuterium's among them."""
    import periodictable

    return {
        str(element): element.mass for element in (*periodictable.elements, periodictable.D) if element.number
    }


def covalent_radii(names: Iterable[str], unit: str) -> np.ndarray:
    """NaN for what is no element, and in a unit that is not physical."""
    import periodictable

    radii = {element.symbol: element.covalent_radius for element in periodictable.elements}
    found = [radii.get(element_of(name) or name) or np.nan for name in names]
    return np.array(found) * (conversion("Angstrom", unit) or np.nan)


def van_der_waals_radii(names: Iterable[str], unit: str) -> np.ndarray:
    """Bondi's, and for other elements 0.8 Å beyond the covalent one, as he found. NaN as for those."""
    names, angstrom = list(names), conversion("Angstrom", unit) or np.nan
    known = np.array([_BONDI.get(element_of(name) or "", np.nan) for name in names]) * angstrom
    return np.where(np.isnan(known), covalent_radii(names, unit) + 0.8 * angstrom, known)


def nuclide_of(species: str) -> str:
    """A site's element, or D or T. Any other species is itself."""
    return species.partition("_")[0] if element_of(species) else species


@functools.cache
def element_of(species: str) -> str | None:
    """The symbol of a species that is an element, an isotope of hydrogen, or a site such as H_O."""
    import periodictable

    symbol = {"D": "H", "T": "H"}.get(stem := species.partition("_")[0], stem)
    return symbol if any(each.symbol == symbol and each.number for each in periodictable.elements) else None


def is_matter(structure: Structure) -> bool:
    """Whether these are atoms of a liquid or a solid, and not points that happen to bear elements' names."""
    spacing = structure.space.spacing * (conversion(structure.length_unit, "Angstrom") or 0.0)
    condensed = (
        structure.dimensions == 3 and structure.weights is None and _SPACINGS[0] < spacing < _SPACINGS[1]
    )
    return condensed and all(map(element_of, structure.atoms))


def by_species(given: Mapping[str, T] | None, structure: Structure, source: str) -> dict[str, T]:
    """A config's values for the species that have one. An element's name covers its sites, and a site's own wins."""
    given, stems = given or {}, {name: nuclide_of(name) for name in structure.names}
    for name in given.keys() - set(stems.values()):
        structure.number_of(name, source)
    return {
        name: given[key] for name, stem in stems.items() if (key := name if name in given else stem) in given
    }
