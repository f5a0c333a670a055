"""The pair passes over the pairs inside molecules."""

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.statistics.engine import Engine, lengths
from mdopt_kernels.bonded import Later
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import Array, channel_of


class MolecularPairs:
    def __init__(self, engine: Engine, at: Configuration) -> None:
        self._engine, self._positions, self._species = engine, at.positions, engine.system(at).species

    def moments(self, grid: Grid) -> Later:
        return self._engine.inner_pairs.moments(self._positions, self._species, self._engine.channels, grid)

    def pullback(self, grid: Grid, table: Array) -> Array:
        """`table` is on the device."""
        return self._engine.inner_pairs.pullback(self._positions, self._species, grid, table)

    def counts(self, edges: np.ndarray) -> np.ndarray:
        spans, host = self._engine.spans, self._engine.backend.to_host
        (first, second), positions = spans.pairs(), host(self._positions)
        species = np.zeros(len(positions), int) if self._species is None else host(self._species)
        slots = edges.searchsorted(lengths(positions[second] - positions[first]), "right")
        counts = np.zeros((self._engine.channels, len(edges) + 1))
        weights = spans.weights[first] * spans.weights[second]
        np.add.at(counts, (channel_of(species[first], species[second]), slots), weights)
        return counts[:, 1:-1]
