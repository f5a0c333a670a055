"""Swaps of species between sites, many at a time.

The slope of the blurred misfit is a pair potential. Summed over the lattice by FFT, it gives what each row would
gain as another species. The most promising pairs are swapped together, and kept if the misfit falls. Blurred, the
misfit sees only how many pairs each shell has, which displacements cannot imitate.
"""

import functools
from dataclasses import replace

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.solve.crystals import Crystal
from mdopt.solve.objective import Forward, Objective
from mdopt.solve.potential import SAMPLED
from mdopt.solve.problem import Problem
from mdopt.statistics.base import Statistic
from mdopt.statistics.engine import lengths
from mdopt.statistics.quadrature import Resolution
from mdopt.statistics.radial import Histogram, RadialNeed
from mdopt.statistics.sites import SitePairs, site_pairs
from mdopt.statistics.waves import HostDensities
from mdopt.terms.base import Term
from mdopt.terms.softness import Softness
from mdopt.terms.targets.bragg import Bragg
from mdopt_kernels.brick import ball_volume
from mdopt_kernels.interface import channel_of

FIRST_SHARE = 0.02
"""Of the rows that may be swapped: so many pairs are tried at first."""
_MOST_SHARE = 0.05  # with more, they would too often be each other's neighbours
_GROWTH, _CUT = 1.3, 0.5  # of that share, after a success and after a failure
_BLURRED = Softness(0.1)  # wider than a thermal peak, and narrower than the gaps between the first shells
_MOST_PAIRS = 2e6  # of sites; in a large cell the furthest are left out of the gains
_CHANCE = 0.5  # noise on the gains, over their spread: without it a failed proposal would be made again


def _joint_needs(terms: list[tuple[Term, Softness]]) -> dict[type[Statistic], RadialNeed]:
    needs = [
        need for term, softness in terms if term.statistic is Histogram and (need := term.need(softness))
    ]
    if not needs:
        return {}
    cutoffs, distances, steps = zip(*(each.resolution for each in needs), strict=True)
    return {Histogram: RadialNeed(Resolution(max(cutoffs), np.concatenate(distances), np.concatenate(steps)))}


class Swaps:
    def __init__(self, problem: Problem, crystal: Crystal) -> None:
        self._problem, self._crystal, self._backend = problem, crystal, problem.backend
        demands, supercell, start = problem.demands, crystal.supercell, problem.engine.start().positions
        terms = [*demands.targets, *demands.cores]
        self.needs = _joint_needs(
            [*((each, _BLURRED) for each in terms), *((each, SAMPLED) for each in demands.terms)]
        )
        """With these as its biases, the objective of the motion has the same histogram."""
        self._objective = Objective(problem.engine, terms, _BLURRED, self.needs)
        is_free = self._backend.to_host(lengths(problem.freedom.usable(start * 0 + 1, start)) > 0)
        self._choices = [
            (*map(problem.structure.names.index, each[:2]), each.sites[supercell.sites] & is_free)
            for each in crystal.exchanges
        ]
        self._slots = supercell.sites * supercell.copies + np.ravel_multi_index(
            tuple(supercell.cells.T), supercell.repeat
        )
        self._open = np.flatnonzero(np.any([each.sites for each in crystal.exchanges], axis=0))

    @functools.cached_property
    def _pairs(self) -> tuple[SitePairs, np.ndarray]:
        """In both directions and sorted by their first site, with where each site's begin."""
        supercell, space = self._crystal.supercell, self._problem.engine.space
        affordable = (_MOST_PAIRS / (len(supercell.leaders) * space.density * ball_volume(1.0, 3))) ** (1 / 3)
        reach = min(float(self._objective.statistics[Histogram].nodes[-1]), affordable)
        first, second, steps, apart = site_pairs(supercell, space.box, reach, self._backend)
        both = (
            np.append(first, second),
            np.append(second, first),
            np.vstack([steps, -steps]),
            np.tile(apart, 2),
        )
        order = np.argsort(both[0], kind="stable")
        pairs = SitePairs(*(each[order] for each in both))
        return pairs, pairs.first.searchsorted(np.arange(len(supercell.leaders) + 1))

    def step(
        self, at: Configuration, share: float, recent: np.ndarray | None, counter: int
    ) -> tuple[Configuration, float, np.ndarray | None, Forward]:
        """One proposal, of a `share` of the rows, judged on the `recent` mean of the node weights.

        Also returns the share and that mean for the next, and the misfit before.
        """
        values = self._objective.values(at)
        mean: dict[type[Statistic], np.ndarray] = {} if recent is None else {Histogram: recent}
        before = self._objective.forward(at, {**values, **mean})
        random = np.random.default_rng([self._problem.config.seed, 2, counter])
        types = self._backend.to_host(at.types)
        costs, proposed = self.costs(at, types, before.slopes), types.copy()
        for first, second, allowed in self._choices:
            sides = []
            for old, new in (first, second), (second, first):
                rows = np.flatnonzero(allowed & (types == old) & (proposed == old))
                change = costs[new, rows] - costs[old, rows]
                noise = _CHANCE * change.std() * random.normal(size=len(rows)) if len(rows) else 0
                sides.append(rows[np.argsort(change + noise, kind="stable")])
            count = min(*map(len, sides), max(1, round(share * sum(map(len, sides)))))
            one, other = (side[:count] for side in sides)
            gains = costs[second, one] - costs[first, one] + costs[first, other] - costs[second, other] < 0
            proposed[one[gains]], proposed[other[gains]] = second, first
        swapped = replace(at, types=self._backend.to_device(proposed))
        after = self._objective.values(swapped)
        after |= {kind: after[kind] + (each - values[kind]) for kind, each in mean.items()}
        if self._objective.forward(swapped, after).loss < before.loss:
            return swapped, min(share * _GROWTH, _MOST_SHARE), after.get(Histogram), before
        return at, max(share * _CUT, 1 / len(types)), recent, before

    def shuffled(self, at: Configuration, counter: int) -> Configuration:
        """With no order left among the species that may be swapped, and each kind of site as full as before."""
        supercell, types = self._crystal.supercell, self._backend.to_host(at.types).copy()
        random, orbits = np.random.default_rng([self._problem.config.seed, 3, counter]), supercell.orbits
        kinds = orbits[supercell.sites] * (len(supercell.images[0]) > 1)
        for first, second, allowed in self._choices:
            for kind in np.unique(kinds[allowed]):
                rows = allowed & (kinds == kind) & np.isin(types, (first, second))
                types[rows] = random.permutation(types[rows])
        return replace(at, types=self._backend.to_device(types))

    def costs(self, at: Configuration, types: np.ndarray, slopes: dict) -> np.ndarray:
        """(species, N) to first order and up to a constant for each row: the misfit if it alone were that species."""
        supercell, names = self._crystal.supercell, self._problem.structure.names
        costs = np.zeros((len(names), len(supercell.leaders), *supercell.repeat))
        if Histogram in slopes:
            self._add_pairs(costs, at, types, slopes[Histogram][0])
        for target in self._problem.targets:
            if isinstance(target, Bragg):
                select = self._objective.statistics[HostDensities].selection(target.orders)
                slope = select(slopes[HostDensities]).value
                costs += self._on_sites(target, slope, at)[:, :, None, None, None]
        return costs.reshape(len(names), -1)[:, self._slots]

    def _on_sites(self, target: Bragg, slope: np.ndarray, at: Configuration) -> np.ndarray:
        """(species, S) from the slope for the densities on its reflections, which every cell adds to alike."""
        supercell, found = (
            self._crystal.supercell,
            np.zeros((len(slope), len(self._crystal.supercell.leaders))),
        )
        q = 2 * np.pi * np.einsum("mk,dk->md", target.orders, np.linalg.inv(at.box))
        for site in self._open:
            phases = 2 * np.pi * (target.orders / supercell.repeat * supercell.places[site]).sum(axis=1)
            fading = np.einsum("ma,ab,mb->m", q, self._crystal.prior.expected[site], q) / 2
            found[:, site] = (slope.conj() * np.exp(-fading - 1j * phases)).real.sum(axis=1)
        return found

    def _add_pairs(
        self, costs: np.ndarray, at: Configuration, types: np.ndarray, potential: np.ndarray
    ) -> None:
        supercell, (pairs, starts) = self._crystal.supercell, self._pairs
        nodes, shape, axes = (
            self._objective.statistics[Histogram].nodes,
            tuple(supercell.repeat),
            (-3, -2, -1),
        )
        present = np.zeros(costs.shape)
        present.reshape(len(costs), -1)[types, self._slots] = 1
        waves, species = np.fft.rfftn(present, axes=axes), np.arange(len(costs))
        cell = at.box / supercell.repeat[:, None]
        for site in self._open:
            second, steps = (each[starts[site] : starts[site + 1]] for each in pairs[1:3])
            vectors = np.einsum("nk,kd->nd", steps + supercell.places[second] - supercell.places[site], cell)
            slots = np.ravel_multi_index((second, *(steps % shape).T), costs.shape[1:])
            kernels = [
                np.bincount(slots, np.interp(lengths(vectors), nodes, each), costs[0].size)
                for each in potential
            ]
            spectra = np.fft.rfftn(np.reshape(kernels, (-1, *costs.shape[1:])), axes=axes).conj()
            for own in species:
                total = (spectra[channel_of(own, species)] * waves).sum(axis=(0, 1))
                costs[own, site] += np.fft.irfftn(total, shape, axes)
