"""What is known before the data: a prior from the keys of [prior], and from the elements where those are silent."""

import math
from collections import Counter

from mdopt.config.prior import PriorConfig
from mdopt.errors import InputError
from mdopt.model import chemistry
from mdopt.model.elements import by_species, element_of, is_matter
from mdopt.model.molecules import SMALL
from mdopt.model.structure import Structure
from mdopt.model.units import conversion
from mdopt.terms.priors.base import RANGE, PairPrior
from mdopt.terms.priors.intermolecular import Intermolecular
from mdopt.terms.priors.ions import COULOMB, Ions
from mdopt.terms.priors.spheres import Spheres
from mdopt.terms.priors.tabulated import Tabulated

BOLTZMANN = 8.617333262e-5
"""In eV/K."""
_ROOM = 298.0  # in K: the temperature of molecules, unless one is given
_MOST_SPECIES = 8  # of a prior that nobody asked for: each pair of them has a channel
_LEAST_SPACING = 1.0  # in Å: denser particles are no atoms, whatever their names
_DILUTE = 0.3  # of the atoms: any more metalloids cannot avoid each other


def may_have_prior(config: PriorConfig, structure: Structure) -> bool:
    """As far as can be told without the data."""
    largest = max((len(kind.template) for kind in structure.molecules), default=0)
    several = largest <= SMALL if largest else 1 < len(structure.names) <= _MOST_SPECIES
    several = several and (largest > 0 or not structure.is_cluster)  # whose atoms have a prior of their own
    return config.is_given or (config.use == "auto" and several and is_matter(structure))


def build_prior(config: PriorConfig, structure: Structure) -> PairPrior | None:
    """None if the config gives none and the chemistry is not plain."""
    if structure.weights is not None:
        raise InputError("[prior]: particles with weights have no pair potential. Leave the section out.")
    angstrom = conversion("Angstrom", structure.length_unit) or math.nan
    if (config.table or config.charges) and (math.isnan(angstrom) or structure.dimensions != 3):
        raise InputError(
            "[prior]: `charges` and `table` need three dimensions and a physical unit. "
            "Set structure.length_unit, or give `radii` alone."
        )
    kt = config.temperature and BOLTZMANN * config.temperature
    if config.table and kt:
        return Tabulated(structure, config.table, kt, angstrom)

    has_atoms = structure.space.spacing > _LEAST_SPACING * angstrom
    elements = {name: element for name in structure.names if (element := element_of(name)) and has_atoms}
    amounts = Counter[str]()
    for name, element in elements.items():
        amounts[element] += structure.composition[name]
    all_atoms = len(elements) == len(structure.names)
    plain = all_atoms and len(amounts) <= _MOST_SPECIES and not structure.molecules
    states = chemistry.oxidation_states(amounts) if plain and structure.dimensions == 3 else None
    radii, charges = (
        by_species(config.radii, structure, "prior.radii"),
        by_species(config.charges, structure, "prior.charges"),
    )
    if max(radii.values(), default=0) > (largest := RANGE / 2 * structure.space.spacing):
        raise InputError(
            f"prior.radii: at this density no particle can have a radius beyond {largest:.3g}. "
            "Give radii, not diameters, in the structure's unit."
        )
    if structure.molecules and all_atoms:
        return Intermolecular(structure, charges, radii, kt or BOLTZMANN * _ROOM, angstrom)
    if config.charges:
        charges = _completed(charges, {}, structure, "charges")
    elif states:
        charges = _effective({name: states[element] for name, element in elements.items()}, structure)

    if any(charges.values()):
        known = chemistry.ionic_radii(states or {elements[name]: charges[name] for name in elements})
        found = {name: known[each] * angstrom for name, each in elements.items() if each in known}
        bjerrum = kt and COULOMB * angstrom / kt
        return Ions(structure, charges, _completed(radii, found, structure, "radii"), bjerrum)
    is_alloy = plain and chemistry.is_alloy(amounts)
    if not (is_alloy or config.is_given):
        return None
    found = {name: chemistry.atomic_radius(each) * angstrom for name, each in elements.items()}
    others = {name for name, each in elements.items() if is_alloy and not chemistry.is_metal(each)}
    dilute = sum(structure.composition[name] for name in others) <= _DILUTE * structure.count
    return Spheres(
        structure,
        _completed(radii, found, structure, "radii"),
        others if dilute else set(),
        is_alloy and not radii,
    )


def _effective(states: dict[str, int], structure: Structure) -> dict[str, float]:
    """√state for a cation, as highly charged ones bond covalently. The anions share what balances them."""
    counts, roots = structure.composition, {name: state**0.5 for name, state in states.items() if state > 0}
    negative = -sum(counts[name] * state for name, state in states.items() if state < 0)
    share = sum(counts[name] * root for name, root in roots.items()) / negative
    return {name: roots.get(name, share * state) for name, state in states.items()}


def _completed(
    given: dict[str, float], found: dict[str, float], structure: Structure, key: str
) -> dict[str, float]:
    values = {name: given.get(name, found.get(name, math.nan)) for name in structure.names}
    if missing := [name for name, value in values.items() if math.isnan(value)]:
        raise InputError(
            f"prior.{key} has no value for {', '.join(missing):.200}. Give one for each of them."
        )
    return values
