"""The terms on fixed lists of atoms, on a card. See `mdopt_kernels/bonded.py`."""

from __future__ import annotations

import functools
import math

import numpy as np

from mdopt_kernels.bonded import Later, Links, Spans, Wells, grid_map, grouped
from mdopt_kernels.cuda.program import PREFIX_BYTES, Program, blocks_for
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import Array

_MOST_BLOCKS = 2048  # fill any card, and their energies are few enough for the host to add
_BITS = 62  # of the heaviest pair, in fixed point


def _sent(program: Program, *arrays: np.ndarray) -> list[Array]:
    with program.card.active():
        return [program.card.cupy.asarray(np.ascontiguousarray(each)) for each in arrays]


class CudaGroups:
    def __init__(self, program: Program, groups: np.ndarray, count: int) -> None:
        self._program, self._rows, self._count = program, len(groups), count
        self._members = _sent(program, *grouped(groups, count))

    def write_means(self, left: Array, right: Array | None, onto: Array | None, means: Array) -> None:
        """Without `right`, those of a (rows,) `left` alone."""
        widths = (1, 1) if right is None else (left.shape[1], right.shape[1])
        arguments = *self._members, left, widths[0], right, widths[1], onto, means
        self._program.launch("mean_by_group", means.size, *arguments, shared_bytes=PREFIX_BYTES)

    def mean_products(self, left: Array, right: Array, onto: Array = None) -> Array:
        cupy, shape = self._program.card.cupy, (self._count, left.shape[1], right.shape[1])
        if not len(left) == len(right) == self._rows or (onto is not None and onto.shape != shape):
            raise ValueError(f"the groups are of {self._rows} rows, and their means of shape {shape}")
        with self._program.card.active():
            means = cupy.empty(shape, np.float64)
            self.write_means(cupy.ascontiguousarray(left), cupy.ascontiguousarray(right), onto, means)
        return means


class CudaFramework:
    def __init__(self, program: Program, links: Links) -> None:
        self.program, self.links = program, links
        self.rows, self.ends = _sent(program, links.atoms, links.kinds), _sent(program, *links.ends())
        self.table = functools.lru_cache(1)(lambda wells: _sent(program, wells.table)[0])

    @functools.cached_property
    def kinds(self) -> CudaGroups:
        return CudaGroups(self.program, self.links.kinds, len(self.links.counts))

    def __call__(self, positions: Array, species: Array, wells: Wells) -> CudaStrain:
        self.links.check(positions, species, wells)
        with self.program.card.active():
            return CudaStrain(self, self.program.card.cupy.ascontiguousarray(positions), species, wells)


class CudaStrain:
    def __init__(self, framework: CudaFramework, positions: Array, species: Array, wells: Wells) -> None:
        self._framework, self._positions, self._wells = framework, positions, wells
        program, links, cupy = framework.program, framework.links, framework.program.card.cupy
        count, self._table = len(links.kinds), framework.table(wells)
        self._blocks = min(blocks_for(count), _MOST_BLOCKS)
        self.deviations, self._tensions = cupy.empty(count, np.float64), cupy.empty(count, np.float64)
        self._sums, self._fetch = program.card.outbox.reserve(self._blocks + wells.drifts * len(links.counts))
        """The blocks' energies, and then the kinds' means."""
        self._means = self._sums[self._blocks :] if wells.drifts else None
        arguments = positions, species, *framework.rows, self._table, count, self.deviations, self._tensions
        program.launch("measure_links", self._blocks, *arguments, self._sums, shared_bytes=PREFIX_BYTES)
        if wells.drifts:
            framework.kinds.write_means(self.deviations, None, None, self._means)

    def energy(self) -> float:
        energies, means = np.split(self._fetch(), [self._blocks])
        drift = self._wells.drift_energy(means, self._framework.links.counts) if self._wells.drifts else 0.0
        return float(energies.sum()) + drift

    def gradient(self, factor: float) -> Array:
        framework, program, count = self._framework, self._framework.program, len(self._positions)
        inputs = self._positions, *framework.rows, self._table, self._tensions, self._means, *framework.ends
        with program.card.active():
            gradient = program.card.cupy.empty((count, 3), np.float64)
            program.launch("gather_links", blocks_for(count), *inputs, count, factor, gradient)
        return gradient


class CudaInnerPairs:
    def __init__(self, program: Program, spans: Spans) -> None:
        self._program, self._spans, self._atoms = program, spans, _sent(program, spans.bounds, spans.weights)
        self._one = 2.0 ** (_BITS - 2 * math.frexp(np.abs(spans.weights).max(initial=0))[1])

    def _launch(self, kernel: str, positions: Array, species: Array, grid: Grid, *more: object) -> None:
        self._spans.check(positions, species)
        positions, count = self._program.card.cupy.ascontiguousarray(positions), len(positions)
        inputs = positions, species, *self._atoms, count, *grid_map(grid), grid.cells
        self._program.launch(kernel, blocks_for(count), *inputs, *more)

    def moments(self, positions: Array, species: Array, channels: int, grid: Grid) -> Later:
        program, cupy = self._program, self._program.card.cupy
        with program.card.active():
            totals = cupy.zeros((grid.cells, channels, MOMENTS, 2), np.uint64)
            sums, fetch = program.card.outbox.reserve(channels, grid.cells, MOMENTS)
            self._launch("deposit_inner_pairs", positions, species, grid, channels, self._one, totals)
            program.launch("finish_sums", blocks_for(sums.size), totals, *sums.shape, 1 / self._one, sums)
        return fetch

    def pullback(self, positions: Array, species: Array, grid: Grid, table: Array) -> Array:
        if table.shape[1:] != (grid.cells, MOMENTS):
            raise ValueError(f"a table of shape {table.shape} does not fit the grid")
        with self._program.card.active():
            gradient = self._program.card.cupy.empty(positions.shape, np.float64)
            self._launch("gather_inner_pairs", positions, species, grid, table, gradient)
        return gradient


class CudaBonded:
    def __init__(self, program: Program) -> None:
        self._program = program

    def framework(self, links: Links) -> CudaFramework:
        return CudaFramework(self._program, links)

    def inner_pairs(self, spans: Spans) -> CudaInnerPairs:
        return CudaInnerPairs(self._program, spans)

    def groups(self, groups: np.ndarray, count: int) -> CudaGroups:
        return CudaGroups(self._program, groups, count)
