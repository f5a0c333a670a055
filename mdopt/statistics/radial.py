"""The radial histogram: two pair passes, however many terms read it."""

from __future__ import annotations

import copy
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdopt.model.bins import Bins
from mdopt.model.configuration import Configuration
from mdopt.statistics.base import Reading
from mdopt.statistics.engine import Engine
from mdopt.statistics.intramolecular import MolecularPairs
from mdopt.statistics.quadrature import Quadrature, Resolution
from mdopt_kernels.interface import Array, Pairs


class RadialNeed(NamedTuple):
    resolution: Resolution
    intramolecular: bool = True
    """False if it needs the pairs between molecules on their own."""


class Histogram:
    """Its value is the (layers, channels, nodes) node weights of `quadrature`, on the host.

    The first layer has all pairs. If a term needs it, a second has those between molecules.
    """

    def __init__(self, engine: Engine, needs: Sequence[RadialNeed]) -> None:
        self._engine = engine
        self.quadrature = Quadrature([need.resolution for need in needs], engine.channels)
        self.layers = 1 if all(need.intramolecular for need in needs) else 2

    @property
    def nodes(self) -> np.ndarray:
        return self.quadrature.nodes

    @property
    def coverage(self) -> np.ndarray:
        """(nodes,) what the weights are divided by to make up for a window's edges."""
        return self._engine.space.coverage(self.nodes)

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.layers, self._engine.channels, len(self.nodes)

    def up_to(self, distance: float) -> Histogram:
        """The same on the first nodes only, for functions that are zero from `distance` on."""
        short = copy.copy(self)
        short.quadrature = self.quadrature.up_to(distance)
        return short

    def __call__(self, at: Configuration) -> Reading:
        quadrature, grid = self.quadrature, self.quadrature.grid
        pairs = self._engine.search(at, grid.cutoff)
        if self.layers == 1:
            return Reading(
                quadrature.weights(pairs.moments(grid))[None],
                lambda cotangent: pairs.pullback(grid, quadrature.table(cotangent[0])),
            )
        inside = MolecularPairs(self._engine, at)
        of_inside = inside.moments(grid)  # first, so that one wait brings both
        weights = quadrature.weights(pairs.moments(grid))

        def pullback(cotangent: np.ndarray) -> Array:
            gradient = pairs.pullback(grid, quadrature.table(cotangent[0] + cotangent[1]))
            return gradient - inside.pullback(
                grid, self._engine.backend.to_device(quadrature.table(cotangent[1]))
            )

        return Reading(np.stack([weights, weights - quadrature.weights(of_inside())]), pullback)

    def force(self, at: Configuration, cotangent: np.ndarray) -> Array:
        """The pullback alone, without counting, for a structure that has no molecules."""
        quadrature, grid = self.quadrature, self.quadrature.grid
        table = quadrature.table(cotangent[..., : len(self.nodes)].sum(axis=0))
        return self._engine.search(at, grid.cutoff).pullback(grid, table)

    @staticmethod
    def exact(engine: Engine, at: Configuration, reach: float) -> Recount:
        return Recount(engine, at, reach)


class Recount:
    """Exact counts of one configuration, shared between terms."""

    def __init__(self, engine: Engine, at: Configuration, cutoff: float) -> None:
        self.engine, self.at, self._cutoff = engine, at, cutoff
        self._known: dict[bytes, np.ndarray] = {}

    @functools.cached_property
    def _pairs(self) -> Pairs:
        return self.engine.search(self.at, self._cutoff, "double")

    def counts(self, edges: np.ndarray, intramolecular: bool = True) -> np.ndarray:
        """(channels, bins) weighted numbers of pairs with low ≤ r < high."""
        if (key := edges.tobytes()) not in self._known:
            self._known[key] = self._pairs.counts(edges)
        return self._known[key] - (
            0 if intramolecular else MolecularPairs(self.engine, self.at).counts(edges)
        )

    def per_volume(self, bins: Bins, per_pair: np.ndarray, intramolecular: bool = True) -> np.ndarray:
        """(bins,) Σ over channels of per_pair · pairs, over each bin's volume: what `SoftBins` approximates."""
        counts = self.counts(bins.edges, intramolecular)[:, bins.intervals]
        return np.einsum("c,cb->b", per_pair, counts) / bins.seen_volumes(self.engine.space)

    def weights(
        self, quadrature: Quadrature, intramolecular: bool = True, extra_inside: np.ndarray | None = None
    ) -> np.ndarray:
        """(channels, nodes). On a fine grid they give Σ f(r) over the true distances, as no bins can.

        They make up for a window's edges.
        """
        grid = quadrature.grid
        moments = self.engine.search(self.at, grid.cutoff, "double").moments(grid)
        if extra_inside is not None:
            moments = moments + np.einsum(
                "ab,b...->a...", extra_inside, MolecularPairs(self.engine, self.at).moments(grid)()
            )
        elif not intramolecular:
            moments = moments - MolecularPairs(self.engine, self.at).moments(grid)()
        return quadrature.weights(moments) / self.engine.space.coverage(quadrature.nodes)
