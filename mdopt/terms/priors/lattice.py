"""A crystal's prior, in kT: ½ uᵀ K u for each row's shift u from its site, and a loose spring on each bond.

The springs keep atoms near their sites and bonds with their partners, and leave the correlations to the data. They
are tuned as the run goes: K until each site's cloud has its stated U, or else until the data no longer pull on
the cloud's size; and a bond's spring to the mean and the spread that its kind of bond has at the time.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.model.units import conversion
from mdopt.statistics.bonds import ideal_bonds, polyhedra
from mdopt.statistics.engine import lengths
from mdopt.statistics.sites import SitePairs, Sites
from mdopt.terms.priors.contacts import Contacts
from mdopt_kernels.bonded import Framework, Links, Strain, Wells
from mdopt_kernels.interface import Array

GUESS = 0.035
"""In spacings: the rms shift along an axis of an ordinary crystal at room temperature."""
_LEAST, _MOST = 0.008, 0.3  # the same, for zero-point motion and for a site that is about to be lost
_SHARES = (
    0.03,
    8.0,
)  # the bounds of K U: from where the bonds do nearly all, to where K holds off an instrument's blur
_RATE = 0.3  # of the wanted change of K U in a lesson, which is about as long as a cloud takes to respond
_SPREADS = 0.012, 0.04, 0.06  # of a bond's length: its least, first and greatest rms spread
_LOOSE = 2.0  # a bond's spring alone allows this many times the spread, so that it only cuts off the tails
_CROWDED = 3.0  # over the bonds at its two ends, if that is less: all together then supply a quarter of the stiffness
_WALL = 3.0  # spreads from the mean at which it stiffens
_OUTLYING = 2.0  # bonds further out count as this many spreads, so that a few strays cannot loosen the rest
_FIRST_WIDTH = 1.5  # times the expected one, as a cloud may grow before it is first measured
_PER_LINK = 65  # bytes, measured
_PER_WELL = 3 * 88  # bytes: its row of the table, in the parts, in the whole and in the last lesson's
_ALIKE = 0.02  # bonds between the same species whose lengths differ by less than this share are of a kind


@stored("springs")
@dataclass(frozen=True, eq=False)
class Springs:
    stiffness: np.ndarray
    """(S, 3, 3) K."""
    stretches: np.ndarray
    """(kinds,) the mean length of each kind of bond, over that between its sites."""
    spreads: np.ndarray
    """(kinds,) its rms spread, in the same unit."""
    widths: np.ndarray
    """(S,) the largest rms shift along any axis that each site's cloud has had."""


class LatticePrior:
    def __init__(self, sites: Sites) -> None:
        self._sites, crystal, engine = sites, sites.crystal, sites.engine
        self._backend, structure, self._spacing = engine.backend, engine.structure, engine.space.spacing
        stated = crystal.displacements * (conversion("Angstrom", structure.length_unit) or np.nan) ** 2
        self.is_stated = np.isfinite(stated).all(axis=(1, 2))
        """(S,) whether the site's U is given."""
        guess = (GUESS * self._spacing) ** 2 * np.eye(3)
        self.expected = self._bounded(np.where(self.is_stated[:, None, None], stated, guess))
        """(S, 3, 3) U as stated, or a guess."""

        first, second, vectors = polyhedra(ideal_bonds(structure, crystal, self._backend), structure.count)
        species = np.unique(crystal.cell.species[crystal.leaders], return_inverse=True)[1][crystal.sites]
        sizes = np.rint(np.log(np.round(np.linalg.norm(vectors, axis=1), 4)) / _ALIKE)
        keys = np.column_stack([np.sort([species[first], species[second]], axis=0).T, sizes])
        kinds = np.unique(keys, axis=0, return_inverse=True)[1].ravel().astype(np.int64)
        self._counts = np.bincount(kinds)
        self._is_bonded = np.isin(np.arange(len(stated)), crystal.sites[first])
        self._is_bonded[crystal.sites[second]] = True
        self._kinds, self._ends = self._backend.to_device(kinds), np.column_stack([first, second])
        self._contacts = Contacts(sites, self._ends)

        # Bonds that are copies of each other, in other cells, share a well.
        fractions = np.einsum("nk,kd->nd", vectors, np.linalg.inv(structure.box))
        ends, crowding = crystal.sites[self._ends], np.bincount(self._ends.ravel())[self._ends].sum(axis=1)
        steps = np.rint(fractions * crystal.repeat - np.diff(crystal.places[ends], axis=1)[:, 0])
        keys = np.column_stack([ends, steps, kinds, crowding])
        _, originals, self._bond_wells = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        self._originals = fractions[originals], kinds[originals], crowding[originals]
        self._linked, self._loaded = functools.lru_cache(1)(self._link), functools.lru_cache(1)(self._load)

    @property
    def description(self) -> str:
        source = (
            "stated" if self.is_stated.all() else "partly stated" if self.is_stated.any() else "to be found"
        )
        bonds = f", and {self._counts.sum():,} bonds and edges keep their partners" * bool(len(self._counts))
        return f"a crystal: atoms stay near their sites, with U {source}{bonds}"

    @property
    def working_bytes(self) -> float:
        """At the peak, while the links are listed. Clouds that grow wider than expected take more."""
        crystal, box = self._sites.crystal, self._sites.engine.structure.box
        contacts = self._contacts.partners(self._contacts.reaches(self.first_springs().widths, box))
        in_a_cell = 3 * len(self.expected) + len(contacts.first)
        links, wells = len(self._ends) + crystal.copies * in_a_cell, len(self._originals[0]) + in_a_cell
        return _PER_LINK * links + _PER_WELL * wells

    def _bounded(self, clouds: np.ndarray) -> np.ndarray:
        return _applied(lambda u: u.clip((_LEAST * self._spacing) ** 2, (_MOST * self._spacing) ** 2), clouds)

    def first_springs(self) -> Springs:
        shares = np.where(self._is_bonded, 0.5, 1.0)[:, None, None]
        ones = np.ones(len(self._counts))
        widths = _FIRST_WIDTH * _widths(self.expected)
        return Springs(shares * np.linalg.inv(self.expected), ones, _SPREADS[1] * ones, widths)

    def _link(self, reaches: tuple[tuple[float, ...], ...]) -> tuple[Framework, SitePairs]:
        """The bonds, then three springs from each row to its site, then the contacts, whose sites are also given."""
        sites, bonds = self._sites.crystal.sites, len(self._originals[0])
        pairs, cells = self._contacts.partners(np.array(reaches)), self._sites.crystal.cells[sites == 0]
        rows = self._sites.rows_of(pairs, cells).reshape(-1, 2)
        parts = [
            (self._ends, self._bond_wells.ravel()),
            (np.arange(len(sites)).repeat(3)[:, None], bonds + (3 * sites[:, None] + np.arange(3)).ravel()),
            (rows, bonds + 3 * len(self.expected) + np.tile(np.arange(len(pairs.first)), len(cells))),
        ]
        return self._backend.bonded().framework(Links(parts, len(sites))), pairs

    def _load(self, springs: Springs, edges: bytes, springiness: float) -> tuple[Framework, Wells]:
        box, (fractions, kinds, crowding) = np.frombuffer(edges).reshape(3, 3), self._originals
        framework, contacts = self._linked(tuple(map(tuple, self._contacts.reaches(springs.widths, box))))
        ideal = np.einsum("nk,kd->nd", fractions, box)
        bonds = Wells.of(
            springs.stretches[kinds] * lengths(ideal), springs.spreads[kinds] * lengths(ideal), axis=ideal,
            firmness=springiness * np.minimum(_LOOSE**-2, _CROWDED / crowding), low=-_WALL, high=_WALL, wall=1.0,
        )  # fmt: skip
        values, axes = np.linalg.eigh(springs.stiffness)
        axes = axes.swapaxes(1, 2).reshape(-1, 3)
        tethers = Wells.of(np.zeros(len(axes)), 1.0, firmness=springiness * values.ravel(), axis=axes)
        return framework, Wells.joined([bonds, tethers, self._contacts.wells(contacts, box)])

    def strain(self, at: Configuration, shifts: Array, springs: Springs, springiness: float = 1.0) -> Strain:
        """The contacts, (|z| − 3)² for a bond z > 3 spreads from its mean, and `springiness` times the springs.

        Those are ½ uᵀ K u for a row, and at most z² / 8 for a bond. `shifts` are those of `at` from the sites.
        """
        framework, wells = self._loaded(springs, at.box.tobytes(), springiness)
        return framework(shifts, at.types, wells)

    def tuned(self, springs: Springs, at: Configuration, clouds: np.ndarray, pulls: np.ndarray) -> Springs:
        """From a lesson's (S, 3, 3) means ⟨u uᵀ⟩ and ⟨u gᵀ⟩, where g is the gradient of the misfit in kT."""
        crystal, stated = self._sites.crystal, self.is_stated[:, None, None]
        clouds, pulls = self._bounded(crystal.pooled(clouds)), crystal.pooled(pulls)
        root = _applied(np.sqrt, np.where(stated, self.expected, clouds))
        inverse = np.linalg.inv(root)
        excess = np.where(stated, inverse @ clouds @ inverse - np.eye(3), inverse @ pulls @ root)
        shares = root @ springs.stiffness @ root
        # The more K already resists the data, the more it takes to move the cloud.
        gain = np.where(stated, _applied(lambda each: 2 * np.maximum(each, 0.5), shares), np.eye(3))
        shares = shares + _RATE * gain @ _applied(lambda each: each.clip(-1, 1), excess)
        stiffness = inverse @ _applied(lambda each: each.clip(*_SHARES), shares) @ inverse
        widths = np.maximum(springs.widths, _widths(clouds))
        if not len(self._counts):
            return replace(springs, stiffness=stiffness, widths=widths)
        xp, strain = self._backend.xp, self.strain(at, self._sites.shifts(at), springs)
        z = strain.deviations[: len(self._ends)].clip(-_OUTLYING, _OUTLYING)
        sums = self._backend.scatter_add(self._kinds, xp.stack([z, z * z], axis=1), len(self._counts))
        mean, square = self._backend.to_host(sums).T / self._counts
        spreads = np.sqrt(
            np.clip((square - mean**2) * springs.spreads**2, _SPREADS[0] ** 2, _SPREADS[2] ** 2)
        )
        return Springs(stiffness, springs.stretches + mean * springs.spreads, spreads, widths)


def _widths(clouds: np.ndarray) -> np.ndarray:
    return np.sqrt(np.linalg.eigvalsh(clouds)[:, -1])


def _applied(function: Callable[[np.ndarray], np.ndarray], tensors: np.ndarray) -> np.ndarray:
    """To the eigenvalues of the symmetric part of each."""
    values, axes = np.linalg.eigh((tensors + tensors.transpose(0, 2, 1)) / 2)
    return np.einsum("sak,sk,sbk->sab", axes, function(values), axes)
