"""The terms on fixed lists of atoms: the pairs inside molecules, and means by group. Links are in `links.py`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mdopt_kernels.bonded import Later, Links, Spans, grid_map, means_shape
from mdopt_kernels.cpu.compile import Kernel, helper
from mdopt_kernels.cpu.links import CpuFramework, between, dot, mixed, plain
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.grid import MOMENTS, Grid

_PAIRS, _MOST_BLOCKS = 2**16, 16  # a block has its own histogram, so they are few and large
Mapping = tuple[float, float, float]
"""What `grid_map` gives."""


@helper
def _locate(distance: float, mapping: Mapping, cells: int) -> tuple[int, float, float]:
    """The cell, t and dt/dr."""
    _, scale, per_log = mapping
    u, slope = distance * scale, scale
    if per_log:
        u, slope = per_log * math.log1p(u), per_log * scale / (1 + u)
    cell = int(u) if u < cells else cells - 1
    return cell, u - cell, slope


@helper
def _channel(species: np.ndarray, first: int, second: int) -> int:
    if len(species) == 0:
        return 0
    a, b = species[first], species[second]
    return a * (a + 1) // 2 + b if a > b else b * (b + 1) // 2 + a


@Kernel
def _deposit(
    positions: np.ndarray,
    species: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    mapping: Mapping,
    begin: int,
    end: int,
    moments: np.ndarray,
) -> None:
    for atom in range(begin, end):
        for other in range(atom + 1, bounds[atom, 1]):
            apart = between(positions, other, atom)
            distance = math.sqrt(dot(apart, apart))
            if distance < mapping[0]:
                cell, t, _ = _locate(distance, mapping, moments.shape[1])
                channel, term = _channel(species, atom, other), weights[atom] * weights[other]
                for power in range(MOMENTS):
                    moments[channel, cell, power] += term
                    term *= t


@Kernel
def _gather(
    positions: np.ndarray,
    species: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    mapping: Mapping,
    begin: int,
    end: int,
    table: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for atom in range(begin, end):
        total = 0.0, 0.0, 0.0
        for other in range(bounds[atom, 0], bounds[atom, 1]):
            apart = between(positions, other, atom)
            distance = math.sqrt(dot(apart, apart))
            if 0 < distance < mapping[0]:
                (cell, t, slope), channel = (
                    _locate(distance, mapping, table.shape[1]),
                    _channel(species, atom, other),
                )
                slope *= table[channel, cell, 1] + t * (
                    2 * table[channel, cell, 2] + 3 * t * table[channel, cell, 3]
                )
                total = mixed(1.0, total, slope * weights[atom] * weights[other] / distance, apart)
        gradient[atom, 0], gradient[atom, 1], gradient[atom, 2] = total


@Kernel
def _add_products(groups: np.ndarray, left: np.ndarray, right: np.ndarray, sums: np.ndarray) -> None:
    for row in range(len(groups)):
        for a in range(left.shape[1]):
            for b in range(right.shape[1]):
                sums[groups[row], a, b] += left[row, a] * right[row, b]


class CpuInnerPairs:
    def __init__(self, spans: Spans, workers: Workers) -> None:
        self._spans, self._workers = spans, workers
        self._blocks = min(spans.pair_count // _PAIRS + 1, _MOST_BLOCKS)
        self._edges = [len(spans.bounds) * block // self._blocks for block in range(self._blocks + 1)]

    def _inputs(self, positions: np.ndarray, species: np.ndarray | None, grid: Grid) -> tuple[object, ...]:
        self._spans.check(positions, species)
        species = np.empty(0, np.int32) if species is None else plain(species, np.int32)
        return plain(positions, np.float64), species, self._spans.bounds, self._spans.weights, grid_map(grid)

    def moments(self, positions: np.ndarray, species: np.ndarray | None, channels: int, grid: Grid) -> Later:
        kernel, inputs = _deposit["d"], self._inputs(positions, species, grid)
        sums = np.zeros((self._blocks, channels, grid.cells, MOMENTS))
        self._workers.map(lambda k: kernel(*inputs, *self._edges[k : k + 2], sums[k]), self._blocks)
        return lambda: sums.sum(axis=0)

    def pullback(
        self, positions: np.ndarray, species: np.ndarray | None, grid: Grid, table: np.ndarray
    ) -> np.ndarray:
        kernel, inputs = _gather["d"], self._inputs(positions, species, grid)
        table, gradient = plain(table, np.float64), np.empty(positions.shape)
        self._workers.map(lambda k: kernel(*inputs, *self._edges[k : k + 2], table, gradient), self._blocks)
        return gradient


class CpuGroups:
    def __init__(self, groups: np.ndarray, count: int) -> None:
        self._groups = plain(groups, np.int64)
        self._sizes = np.maximum(np.bincount(groups, minlength=count), 1)[:, None, None]

    def mean_products(
        self, left: np.ndarray, rights: Sequence[np.ndarray], onto: np.ndarray | None = None
    ) -> np.ndarray:
        sums = np.zeros(means_shape(len(self._groups), len(self._sizes), left, rights, onto))
        for own, right in zip(sums, rights, strict=True):
            _add_products["d"](self._groups, plain(left, np.float64), plain(right, np.float64), own)
        return sums / self._sizes + (0 if onto is None else onto)


class CpuBonded:
    def __init__(self, workers: Workers) -> None:
        self._workers = workers

    def framework(self, links: Links) -> CpuFramework:
        return CpuFramework(links, self._workers)

    def inner_pairs(self, spans: Spans) -> CpuInnerPairs:
        return CpuInnerPairs(spans, self._workers)

    def groups(self, groups: np.ndarray, count: int) -> CpuGroups:
        return CpuGroups(groups, count)
