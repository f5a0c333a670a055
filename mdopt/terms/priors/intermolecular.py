"""Molecules touch at their van der Waals sizes, and their charges make the hydrogen bonds."""

import functools
import logging
from dataclasses import replace

import numpy as np

from mdopt.model.charges import derived_charges, ion_charge
from mdopt.model.elements import element_of, van_der_waals_radii
from mdopt.model.molecules import atoms_by_template, bonds_of, polar_hydrogens
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.intramolecular import MolecularPairs
from mdopt.statistics.neighbours import Surroundings
from mdopt.statistics.quadrature import Quadrature
from mdopt.statistics.radial import Histogram, RadialNeed
from mdopt.terms.base import Score, Term
from mdopt.terms.priors.base import PairPrior, Tuning
from mdopt.terms.priors.ions import COULOMB, damped_coulomb
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.interface import Array

log = logging.getLogger(__name__)

_SIGMA = 2.06  # Lennard-Jones's σ over Bondi's radius, as in the force fields for liquids
_DEPTHS, _OTHER_DEPTH = {"H": 0.0013, "C": 0.003}, 0.007  # in eV, likewise
_ION_SIZES = {
    "Li": 0.7, "Na": 1.1, "K": 1.45, "Rb": 1.6, "Cs": 1.8, "Be": 0.6, "Mg": 0.85, "Ca": 1.25, "Sr": 1.45, "Ba": 1.65,
    "Zn": 0.85, "F": 1.6, "Cl": 2.1, "Br": 2.25, "I": 2.5,
}  # fmt: skip
"""In Å, in place of the atoms' radii: about those of the force fields for ions in water."""
# Of two radii, and in eV: Lennard-Jones's wall is so soft that data with flaws can press two carbons into it.
_CARBON_CONTACT, _CARBON_STIFFNESS = 0.94, 60.0
_SOFT_BONDS = 0.93
"""On Coulomb's law: our bonds stretch in the field more than a force field's, and so bind more."""
_REACH = 7.5  # in Å: two shells of small molecules
_MOST_SITES = 16  # each pair of them has a channel, so similar charges are pooled until there are no more


class Intermolecular(PairPrior):
    """4ε ((σ/r)¹² − (σ/r)⁶) + qᵢqⱼ e² / 4πε₀r between molecules.

    Atoms of one species may differ in charge, so it tells its own `sites` apart, in a pair pass of its own.
    """

    learns = False, False

    def __init__(
        self,
        structure: Structure,
        charges: dict[str, float],
        radii: dict[str, float],
        kt: float,
        angstrom: float,
    ) -> None:
        """`charges` and `radii` are the user's, by species. `kt` is in eV."""
        q, sizes = _charges_and_sizes(structure, angstrom)
        for number, name in enumerate(structure.names):
            own = structure.types == number
            q[own], sizes[own] = charges.get(name, q[own]), radii.get(name, sizes[own])
        by_site, species, q, sizes = _pooled(structure, q, sizes)
        super().__init__(by_site)
        self.reach, self._kt, self.species_of_sites = _REACH * angstrom, kt, species
        elements = [element_of(structure.names[each]) or "" for each in self.species_of_sites]
        depths = np.array([_DEPTHS.get(element, _OTHER_DEPTH) for element in elements])
        self._sigmas = _SIGMA * (sizes[self.high] + sizes[self.low])[:, None] / 2
        self._depths = np.sqrt(depths[self.high] * depths[self.low])[:, None]
        self._products = _SOFT_BONDS * COULOMB * angstrom * (q[self.high] * q[self.low])[:, None]
        are_carbons = np.equal(elements, "C")[self.high] & np.equal(elements, "C")[self.low]
        self._walls = (_CARBON_CONTACT * (sizes[self.high] + sizes[self.low]))[:, None]
        self._stiffness = _CARBON_STIFFNESS * are_carbons[:, None]
        sites = (f"{name} {charge:+.2f}" for name, charge in zip(self.sites.names, q, strict=True))
        self.description = f"molecules with van der Waals sizes and the charges {', '.join(sites)}"

    def energy(self, r: np.ndarray, tuning: Tuning) -> np.ndarray:
        sixth = (self._sigmas / r) ** 6
        wall = self._stiffness * np.maximum(1 - r / np.maximum(self._walls, r[0]), 0) ** 2
        coulomb = self._products * damped_coulomb(r, self.reach)
        return (4 * self._depths * sixth * (sixth - 1) + wall + coulomb) / self._kt

    @property
    def need(self) -> RadialNeed:
        return super().need._replace(intramolecular=True)

    def table(self, histogram: Histogram, tuning: Tuning) -> np.ndarray:
        return np.zeros(histogram.shape)

    def terms(self, engine: Engine) -> list[Term]:
        own = Engine(self.sites, engine.backend, engine.precision, by_species=True)
        quadrature = Quadrature([self.need.resolution], own.channels)
        return [_OwnPass(own, quadrature, self.potential(quadrature.nodes, Tuning()))]


class _OwnPass(ArrayRestraint):
    """Its force alone, as for a prior in the table. That takes no forward pass, so its loss counts as 0."""

    name = "prior"

    def __init__(self, engine: Engine, quadrature: Quadrature, energies: np.ndarray) -> None:
        """`energies` are (channels, nodes) in kT."""
        self._engine, self._types, self._grid = engine, engine.start().types, quadrature.grid
        self._table = quadrature.table(energies * (THERMAL / engine.structure.count))
        self._scaled = functools.lru_cache(1)(self._tables)

    def _tables(self, factor: float) -> tuple[np.ndarray, Array]:
        """For all pairs, and on the device for those inside molecules."""
        return factor * self._table, self._engine.backend.to_device(-factor * self._table)

    def score(self, near: Surroundings, softness: Softness) -> Score:
        def pullback(factor: float) -> Array:
            at, grid = replace(near.at, types=self._types), self._grid
            for_all, for_inside = self._scaled(factor)
            gradient = self._engine.search(at, grid.cutoff).pullback(grid, for_all)
            return gradient + MolecularPairs(self._engine, at).pullback(grid, for_inside)

        return Score(0.0, pullback)


def _charges_and_sizes(structure: Structure, angstrom: float) -> tuple[np.ndarray, np.ndarray]:
    """(N,) of each. A polar hydrogen has no size of its own."""
    elements, types = [element_of(name) or "" for name in structure.names], structure.types
    charges = np.array([float(ion_charge(each)) for each in elements])[types]
    is_alone = np.ones(len(types), bool)
    sizes = np.nan_to_num(van_der_waals_radii(structure.names, structure.length_unit))[types]
    for kind, atoms in atoms_by_template(structure):
        found = kind.charges
        if found is None:
            found = derived_charges(
                [elements[each] for each in types[atoms[0]]], bonds_of(kind, structure), kind.net_charge
            )
        if found is None:
            log.warning(
                "no charges can be derived for %s; give them in a .mol2 template, or in prior.charges",
                kind.name,
            )
        charges[atoms], is_alone[atoms] = 0 if found is None else found, atoms.shape[1] == 1
        sizes[atoms[:, [hydrogen for hydrogen, _ in polar_hydrogens(kind, structure)]]] = 0
    as_ions = np.array([_ION_SIZES.get(each, np.nan) * angstrom for each in elements])[types]
    return charges, np.where(is_alone & (charges != 0) & ~np.isnan(as_ions), as_ions, sizes)


def _pooled(
    structure: Structure, charges: np.ndarray, sizes: np.ndarray
) -> tuple[Structure, np.ndarray, np.ndarray, np.ndarray]:
    """The structure with sites for species, and each site's species, mean charge and size."""
    for step in 0.01 * 2.0 ** np.arange(12):
        keys, types = np.unique(
            np.c_[structure.types, sizes, np.rint(charges / step)], axis=0, return_inverse=True
        )
        if len(keys) <= _MOST_SITES:
            break
    species, types = keys[:, 0].astype(int), types.ravel().astype(np.int32)
    names = tuple(
        structure.names[each] + f"_{k - species.searchsorted(each) + 1}" * bool((species == each).sum() > 1)
        for k, each in enumerate(species)
    )
    means = np.bincount(types, charges) / np.bincount(types)
    return replace(structure, names=names, types=types), species, means, keys[:, 1]
