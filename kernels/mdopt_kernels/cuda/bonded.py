"""The terms on fixed lists of atoms, on a card. See `mdopt_kernels/bonded.py`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from mdopt_kernels.bonded import Later, Links, Spans, Wells, grid_map, grouped, means_shape
from mdopt_kernels.cuda.algebra import operands_of
from mdopt_kernels.cuda.program import PREFIX_BYTES, THREADS, Program, blocks_for
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import Array

_MOST_BLOCKS = 2048  # fill any card, and their energies are few enough for the host to add
_SLICE = 8 * THREADS  # rows: a larger group is shared by several blocks
_ENOUGH_BLOCKS = 16_384  # with so many, sharing gains nothing
_BITS = 62  # of the heaviest pair, in fixed point


def _sent(program: Program, *arrays: np.ndarray) -> list[Array]:
    with program.card.active():
        return [program.card.cupy.asarray(np.ascontiguousarray(each)) for each in arrays]


class CudaGroups:
    def __init__(self, program: Program, groups: np.ndarray, count: int) -> None:
        self._program, self._rows, self._count = program, len(groups), count
        starts, members = grouped(groups, count)
        self._members, self._largest = _sent(program, starts, members), int(np.diff(starts).max(initial=0))

    def write_means(self, left: Array, rights: Sequence[Array], onto: Array | None, means: Array) -> None:
        """Without `rights`, those of a (rows,) `left` alone."""
        program, widths = self._program, means.shape[2:] if rights else (1, 1)
        slices = max(min(self._largest // _SLICE, _ENOUGH_BLOCKS // max(means.size, 1), THREADS), 1)
        operands = *self._members, self._count, left, widths[0], operands_of(program, rights), widths[1]
        with program.card.slate.lent(means.size * (slices + 1) * (slices > 1)) as words:
            arguments = *operands, slices, words[means.size :], words, onto, means
            program.launch("mean_by_group", means.size * slices, *arguments, shared_bytes=PREFIX_BYTES)

    def mean_products(self, left: Array, rights: Sequence[Array], onto: Array = None) -> Array:
        cupy, shape = self._program.card.cupy, means_shape(self._rows, self._count, left, rights, onto)
        if any(each.dtype != np.float64 for each in rights):
            raise TypeError("the means are of float64 arrays")
        with self._program.card.active():
            means = cupy.empty(shape, np.float64)
            left, *rights = map(cupy.ascontiguousarray, (left, *rights))
            self.write_means(left, rights, onto, means)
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
            framework.kinds.write_means(self.deviations, [], None, self._means)

    def energy(self) -> float:
        energies, means = np.split(self._fetch(), [self._blocks])
        drift = self._wells.drift_energy(means, self._framework.links.counts) if self._wells.drifts else 0.0
        return float(energies.sum()) + drift

    def gradient(self, factor: float, onto: Array = None) -> Array:
        framework, program, count = self._framework, self._framework.program, len(self._positions)
        inputs = self._positions, *framework.rows, self._table, self._tensions, self._means, *framework.ends
        if onto is not None and onto.shape != (count, 3):
            raise ValueError(f"a gradient of {count} atoms does not fit the shape {onto.shape}")
        with program.card.active():
            onto = None if onto is None else program.card.cupy.ascontiguousarray(onto)
            gradient = program.card.cupy.empty((count, 3), np.float64)
            program.launch("gather_links", blocks_for(count), *inputs, count, factor, onto, gradient)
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
        program = self._program
        with program.card.active(), program.card.slate.lent(2 * grid.cells * channels * MOMENTS) as totals:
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
