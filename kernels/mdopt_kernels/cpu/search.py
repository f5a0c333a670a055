"""A cell list with its passes: allocates, spreads the shares over threads and scales the results."""

from __future__ import annotations

import functools
import itertools
import math
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from mdopt_kernels.cpu import backward, exact, forward, sighted
from mdopt_kernels.cpu.cells import build_cells
from mdopt_kernels.cpu.layout import NUMBERS, aligned
from mdopt_kernels.cpu.permute import FRACTION_BITS
from mdopt_kernels.cpu.queue import Queue, new_queue
from mdopt_kernels.cpu.radial import radial_of
from mdopt_kernels.cpu.scratch import Scratch, scratch_for
from mdopt_kernels.cpu.shares import Shares, split_into_shares
from mdopt_kernels.cpu.sums import Sums, combine, new_sums
from mdopt_kernels.cpu.walk import Walk, begin, is_over, new_walk
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import Listing, Part, Precision, System
from mdopt_kernels.sight import Sight

Kept = TypeVar("Kept")
_LISTED_TOGETHER = 2**14
"""Particles whose pairs one thread lists."""


class CpuPairs:
    def __init__(
        self,
        system: System,
        positions: np.ndarray,
        cutoff: float,
        precision: Precision,
        part: Part,
        workers: Workers,
    ) -> None:
        self._shape, self._cutoff, self._channels = positions.shape, float(cutoff), system.channels
        self._cells, self._axes, weight_unit = build_cells(
            system, positions, self._cutoff, precision, workers
        )
        self._layout, self._part, self._workers = self._cells.layout, part, workers
        self._precision = self._layout.precision
        self._real = np.dtype(NUMBERS[self._precision].real)
        self._pair_weight = weight_unit**2

    @functools.cached_property
    def _shares(self) -> Shares:
        return split_into_shares(self._cells, self._part)

    def _walks(self, numbers: Iterator[int]) -> Iterator[tuple[int, Scratch]]:
        scratch = scratch_for(self._cells)
        for number in numbers:
            begin(self._cells, scratch.walk, *self._shares.ranges[number].tolist())
            yield number, scratch

    def _sum(self, add: Callable[[Walk, Queue, Sums], None], size: int, one: float) -> np.ndarray:
        def work(numbers: Iterator[int]) -> Sums:
            sums = new_sums(size)
            for _, (walk, queue, _) in self._walks(numbers):
                add(walk, queue, sums)
            return sums

        return combine(self._workers.share(work, len(self._shares.ranges)), self._pair_weight / one)

    def moments(self, grid: Grid) -> np.ndarray:
        radial, one = radial_of(grid, self._layout), 2.0 ** FRACTION_BITS[8 * self._real.itemsize]
        kernel, shape = forward.add_moments[self._precision], (self._channels, grid.cells, MOMENTS)
        return self._sum(
            lambda walk, queue, sums: kernel(self._cells, walk, queue, radial, one, sums),
            math.prod(shape),
            one,
        ).reshape(shape)

    def _bins(self, edges: np.ndarray) -> exact.Bins:
        if self._precision != "double":
            raise ValueError("exact counts need a search in double precision")
        return exact.bins_from(edges / self._layout.quantum)

    def counts(self, edges: np.ndarray) -> np.ndarray:
        bins, kernel = self._bins(edges), exact.add_counts["double"]
        return self._sum(
            lambda walk, queue, sums: kernel(
                self._cells, walk, queue, queue.squares.view(np.int64), bins, sums
            ),
            self._channels * len(bins.thresholds),
            exact.COUNT_ONE,
        ).reshape(self._channels, -1)[:, 1:-1]

    def _packed(self, table: np.ndarray, factors: Iterable[int]) -> tuple[np.ndarray, float]:
        """factors[k] · table[..., k] and its unit, clear of overflow and of subnormal numbers, which are slow."""
        table = np.require(table, np.float64, ["C", "A", "W"]).ravel()
        unit = float(max(table.max(), -table.min())) / 2.0**60 or 1.0
        packed = aligned(table.shape, self._real)
        least = 1e-15 if self._layout.integral else 1e-200
        backward.pack_table[self._precision](table, tuple(factor / unit for factor in factors), least, packed)
        return packed, unit

    def pullback(self, grid: Grid, table: np.ndarray) -> np.ndarray:
        radial, (slopes, unit) = radial_of(grid, self._layout), self._packed(table, range(MOMENTS))
        kernel = backward.add_gradient[self._precision]
        return self._gradient(
            lambda walk, queue, *rest: kernel(self._cells, walk, queue, radial, slopes, *rest),
            unit * self._pair_weight * radial.rate,
        )

    def _gradient(self, add: Callable[..., None], unit: float) -> np.ndarray:
        """`add` takes a walk, its queue, the pushes, the windows and its offsets. Its result is in `unit` a quantum."""
        cells, shares = self._cells, self._shares
        windows = np.empty((3, shares.window_start[-1]), self._real)

        def work(numbers: Iterator[int]) -> None:
            for number, scratch in self._walks(numbers):
                windows[:, shares.window_start[number] : shares.window_start[number + 1]] = 0
                add(*scratch, windows, shares.offsets[number])

        self._workers.share(work, len(shares.ranges))

        axes = self._axes * (unit / self._layout.quantum)
        gradient, chunks = np.empty(self._shape), min(self._workers.count, 1 + self._shape[0] // 20_000)
        splits = [(len(cells.column_start) - 1) * chunk // chunks for chunk in range(chunks + 1)]
        merge, block = backward.merge_windows[self._precision], np.empty((chunks, 3, backward.MERGE_BLOCK))
        self._workers.map(
            lambda k: merge(cells, shares, windows, axes, *splits[k : k + 2], block[k], gradient), chunks
        )
        return gradient

    def along(self, sight: Sight) -> CpuSighted:
        return CpuSighted(self, sight)

    def _pieces(self, numbers: Iterator[int], walk: Walk, queue: Queue) -> Iterator[tuple[int, Listing]]:
        """The pairs of these groups of particles, a bounded number at a time, with the group's number."""
        (count, dimensions), room = self._shape, 2 * exact.MOST_PER_BATCH
        kernel, axes = exact.list_some[self._precision], self._axes * self._layout.quantum
        particles, vectors = np.empty((2, room), np.int64), np.empty((room, dimensions))
        for number in numbers:
            begin(self._cells, walk, number * _LISTED_TOGETHER, min((number + 1) * _LISTED_TOGETHER, count))
            while not is_over(walk):
                pairs = kernel(self._cells, walk, queue, axes, particles, vectors)
                first, second = particles[:, :pairs].copy()
                yield number, Listing(first, second, vectors[:pairs].copy())

    @property
    def _groups(self) -> int:
        return -(-self._shape[0] // _LISTED_TOGETHER)

    def _list(self, keep: Callable[[Listing], Kept]) -> list[Kept]:
        """What `keep` makes of each piece, in an order that no thread changes."""
        found: list[list[Kept]] = [[] for _ in range(self._groups)]

        def work(numbers: Iterator[int]) -> None:
            walk, queue, _ = scratch_for(self._cells)
            for number, piece in self._pieces(numbers, walk, queue):
                found[number].append(keep(piece))

        self._workers.share(work, len(found))
        return [*itertools.chain(*found)]

    def nearest(self) -> np.ndarray:
        nearest, lock = np.full(self._shape[0], self._cutoff), threading.Lock()

        def lower(piece: Listing) -> None:
            distances = np.sqrt(sum(column * column for column in piece.vectors.T))
            with lock:
                for side in piece.first, piece.second:
                    np.minimum.at(nearest, side, distances)

        self._list(lower)
        return nearest

    def listing(self) -> Listing:
        if len(pieces := self._list(lambda piece: piece)) == 1:
            return pieces[0]
        nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty((0, self._shape[1]))
        return Listing(*map(np.concatenate, zip(nothing, *pieces, strict=True)))

    def listings(self) -> Iterator[Listing]:
        # Not the thread's own scratch, as the caller may make other passes in between.
        walk, queue = new_walk(self._layout), new_queue(NUMBERS[self._precision])
        for _, piece in self._pieces(iter(range(self._groups)), walk, queue):
            if len(piece.first):
                yield piece


class CpuSighted:
    """See `interface.PairSums`. The kernels keep the layers of a cell together."""

    def __init__(self, pairs: CpuPairs, sight: Sight) -> None:
        self._pairs, self._sight = pairs, sight

    def _view(self, cutoff: float) -> sighted.View:
        return sighted.new_view(self._sight, self._pairs._axes, self._pairs._layout, cutoff)

    def moments(self, grid: Grid) -> np.ndarray:
        pairs, shape = self._pairs, (self._pairs._channels, grid.cells, self._sight.layers, MOMENTS)
        radial, one = radial_of(grid, pairs._layout), 2.0 ** FRACTION_BITS[8 * pairs._real.itemsize]
        kernel = sighted.add_seen_moments[pairs._precision]

        def add(walk: Walk, queue: Queue, sums: Sums) -> None:
            kernel(pairs._cells, walk, queue, radial, self._view(grid.cutoff), one, sums)

        return pairs._sum(add, math.prod(shape), one).reshape(shape).swapaxes(1, 2)

    def pullback(self, grid: Grid, table: np.ndarray) -> np.ndarray:
        pairs, radial = self._pairs, radial_of(grid, self._pairs._layout)
        packed, unit = pairs._packed(table.swapaxes(1, 2), [1] * MOMENTS)
        kernel = sighted.add_seen_gradient[pairs._precision]

        def add(walk: Walk, queue: Queue, *rest: np.ndarray) -> None:
            kernel(pairs._cells, walk, queue, radial, self._view(grid.cutoff), packed, radial.rate, *rest)

        return pairs._gradient(add, unit * pairs._pair_weight)

    def counts(self, edges: np.ndarray) -> np.ndarray:
        pairs, bins, kernel = self._pairs, self._pairs._bins(edges), sighted.add_seen_counts["double"]
        shape = pairs._channels, len(bins.thresholds), self._sight.layers

        def add(walk: Walk, queue: Queue, sums: Sums) -> None:
            kernel(pairs._cells, walk, queue, queue.squares.view(np.int64), bins, self._view(edges[-1]), sums)

        return pairs._sum(add, math.prod(shape), exact.COUNT_ONE).reshape(shape)[:, 1:-1].swapaxes(1, 2)
