"""Walls between the atoms of a crystal that share no bond and no edge. Wide clouds would otherwise interpenetrate."""

import numpy as np

from mdopt.model.elements import van_der_waals_radii
from mdopt.model.supercell import VACANCY
from mdopt.model.units import conversion
from mdopt.statistics.sites import SitePairs, Sites, site_pairs
from mdopt_kernels.bonded import Wells

_CLOSEST = 0.85  # of the van der Waals distance, or of that between the nearest such sites if it is less
_DEPTH = 0.015  # of a wall's radius: a pair this far inside costs 1 kT
_UNLISTED = 1.6  # in Å: the van der Waals radius of a species that is no element
_REACH = 6.0  # standard deviations of a pair's distance: a Gaussian gets so far once in 10⁹ tries
_COARSE = 1.15  # reaches are rounded up to powers of this, so that the list seldom changes


class Contacts:
    """Σ ((1 − r / wall)₊ / _DEPTH)² in kT, with a wall for each pair of the sites' main species.

    Atoms stay near their sites, so those that can touch are listed, and no step has to search for them.
    """

    def __init__(self, sites: Sites, linked: np.ndarray) -> None:
        """`linked` are the (M, 2) rows that have no wall between them."""
        self._sites, crystal, structure = sites, sites.crystal, sites.engine.structure
        names, self._species = np.unique(crystal.cell.species[crystal.leaders], return_inverse=True)
        unlisted = _UNLISTED * (conversion("Angstrom", structure.length_unit) or 0.0)
        radii = np.nan_to_num(van_der_waals_radii(names, structure.length_unit), nan=unlisted)
        self._linked = self._keys(linked[np.any(np.abs(crystal.cells).sum(axis=1)[linked] == 0, axis=1)])
        """Those that touch the first cell, which stands for all."""
        self._vacancy = structure.names.index(VACANCY) if VACANCY in structure.names else -1

        nearest = np.minimum(np.add.outer(radii, radii), 2 * structure.space.spacing)
        free = self.partners(nearest)
        np.minimum.at(nearest, (self._species[free.first], self._species[free.second]), free.distances)
        self._walls = _CLOSEST * np.minimum(nearest, nearest.T)

    def _keys(self, rows: np.ndarray) -> np.ndarray:
        return np.minimum(*rows.T).astype(np.int64) * len(self._sites.fractions) + np.maximum(*rows.T)

    def reaches(self, widths: np.ndarray, box: np.ndarray) -> np.ndarray:
        """For each pair of species: how far apart sites may be at the start, if their atoms are to touch in `box`.

        `widths` are the (S,) rms shifts along the longest axis of each site's cloud.
        """
        widest = np.zeros(len(self._walls))
        np.maximum.at(widest, self._species, widths)
        strain = np.linalg.solve(self._sites.engine.structure.box, box)
        shrinking = np.linalg.svd(strain, compute_uv=False)[-1]
        margins = (self._walls + _REACH * np.hypot.outer(widest, widest)) / min(shrinking, 1) - self._walls
        return (self._walls + _COARSE ** np.ceil(np.log(margins) / np.log(_COARSE))) * (self._walls > 0)

    def partners(self, reaches: np.ndarray) -> SitePairs:
        """The sites that are not linked, and lie within the reach of their species."""
        engine, crystal = self._sites.engine, self._sites.crystal
        pairs = site_pairs(
            crystal, engine.structure.box, reaches.max() or engine.space.spacing, engine.backend
        )
        near = pairs.distances < reaches[self._species[pairs.first], self._species[pairs.second]]
        near &= ~np.isin(self._keys(self._sites.rows_of(pairs, np.zeros((1, 3), int))[0]), self._linked)
        return SitePairs(*(each[near] for each in pairs))

    def wells(self, pairs: SitePairs, box: np.ndarray) -> Wells:
        """For links between the rows' shifts."""
        crystal, (first, second, steps, _) = self._sites.crystal, pairs
        walls = self._walls[self._species[first], self._species[second]]
        cell = box / crystal.repeat[:, None]
        axes = np.einsum("nk,kd->nd", crystal.places[second] + steps - crystal.places[first], cell)
        return Wells.of(walls, _DEPTH * walls, low=0.0, wall=1.0, absent=self._vacancy, axis=axes)
