"""Weighted pair sums that are as accurate for light particles as for heavy ones.

The kernels add in fixed point, to 30 binary places of the largest weight squared, so beside heavy particles
light ones would count for nothing. Particles are therefore sorted into *grades*, each of one species and one
order of weight. The kernels take the grades for species, each with weights near 1, and their sums are scaled
back and joined here in float64.
"""

import logging
from collections.abc import Iterator

import numpy as np

from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import Array, Backend, Listing, Pairs, PairSums, Precision, System, channel_of
from mdopt_kernels.sight import Sight

log = logging.getLogger(__name__)

_SPAN = 16
"""Weights within this factor of their grade's largest keep six digits in a pair."""
_FEW = 0.25
"""A smaller share of a grade than this may be lighter still, if they are only the tail of its distribution:
what they lose is lost among the others' pairs."""
_SPARE_GRADES = 6
"""Beyond two for each species. The tables grow with the square of the grades."""


def _grade(types: np.ndarray, species: int, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(N,) each particle's grade; and each grade's species and largest |weight|."""
    grades, owners = types, np.arange(species)
    while True:
        count, largest = len(owners), np.zeros(len(owners))
        np.maximum.at(largest, grades, sizes)
        members = [(sizes > 0) & (sizes <= largest[grades] / _SPAN**power) for power in range(3)]
        whole, lighter, far_lighter = (np.bincount(grades, each, count) for each in members)
        # A tail thins out. Particles of a kind of their own do not.
        light, split = members[1], (lighter > _FEW * whole) | (far_lighter > lighter / 2)
        if not split.any():
            return grades, owners, largest
        if count + split.sum() > 2 * species + _SPARE_GRADES:
            log.warning(
                "the weights span too many orders of magnitude: pairs of particles lighter than %.3g lose digits, "
                "or count as 0. Leave those out, or give them a species of their own.",
                largest[split].max() / _SPAN,
            )
            return grades, owners, largest
        grades = np.where(light & split[grades], (count - 1 + np.cumsum(split))[grades], grades)
        owners = np.append(owners, owners[split])


class Weighting:
    """Searches for particles of these (N,) `types` below `species` and these (N,) `weights`, all on the device."""

    def __init__(self, backend: Backend, types: Array | None, species: int, weights: Array | None) -> None:
        self._backend, self._particles = backend, (types, species, weights)
        self._scaling: tuple[np.ndarray, np.ndarray] | None = None
        self._heaviest = None if weights is None or not len(weights) else float(abs(weights).max())
        if weights is None or self._heaviest is None or self._heaviest / _SPAN <= abs(weights).min():
            return
        weights = backend.to_host(weights)
        types = np.zeros(len(weights), np.int32) if types is None else backend.to_host(types)
        grades, owners, largest = _grade(types, species, np.abs(weights))
        units, (first, second) = np.ldexp(1.0, np.frexp(largest)[1]), np.tril_indices(len(owners))
        self._scaling = channel_of(owners[first], owners[second]), units[first] * units[second]
        weights = weights / units[grades]
        self._heaviest = float(np.abs(weights).max())
        self._particles = (
            backend.to_device(grades.astype(np.int32)) if len(owners) > 1 else None,
            len(owners),
            backend.to_device(weights),
        )

    def search(self, box: np.ndarray, positions: Array, cutoff: float, precision: Precision) -> Pairs:
        pairs = self._backend.search(
            System(box, *self._particles, self._heaviest), positions, cutoff, precision
        )
        return pairs if self._scaling is None else GradedPairs(pairs, *self._scaling)


class GradedSums:
    """A search by grades as one by species. Its channel c belongs to `channels[c]`, and counts in `units[c]`."""

    def __init__(self, pairs: PairSums, channels: np.ndarray, units: np.ndarray) -> None:
        self._pairs, self._channels, self._units = pairs, channels, units

    def _joined(self, sums: np.ndarray) -> np.ndarray:
        joined = np.zeros((self._channels.max() + 1, *sums.shape[1:]))
        for channel, unit, part in zip(self._channels, self._units, sums, strict=True):
            joined[channel] += unit * part
        return joined

    def moments(self, grid: Grid) -> np.ndarray:
        return self._joined(self._pairs.moments(grid))

    def pullback(self, grid: Grid, table: np.ndarray) -> Array:
        return self._pairs.pullback(grid, (table[self._channels].T * self._units).T)

    def counts(self, edges: np.ndarray) -> np.ndarray:
        return self._joined(self._pairs.counts(edges))


class GradedPairs(GradedSums):
    _pairs: Pairs

    def along(self, sight: Sight) -> PairSums:
        return GradedSums(self._pairs.along(sight), self._channels, self._units)

    def nearest(self) -> Array:
        return self._pairs.nearest()

    def listing(self) -> Listing:
        return self._pairs.listing()

    def listings(self) -> Iterator[Listing]:
        return self._pairs.listings()
