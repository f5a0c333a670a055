"""The cell list on the card, and the passes over it."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdopt_kernels.cuda.card import DeviceMemoryError
from mdopt_kernels.cuda.layout import Layout
from mdopt_kernels.cuda.program import HISTOGRAM_THREADS, PREFIX_BYTES, Program, blocks_for, scan_shape
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import WHOLE, Array, Listing, Part, System
from mdopt_kernels.sight import Sight

FRACTION_BITS = {1: 22, 2: 52}
"""By words of shared memory. The bits left over let a thousand pairs or more in before a carry goes out."""


def _power_of_two_above(value: float) -> float:
    return math.ldexp(1, math.frexp(value)[1])


def _team_bits(layout: Layout, particles: int, processors: int) -> int:
    """log₂ of the threads to a particle: more for long runs, and more again to fill the card."""
    size = max(layout.run_length / 5, min(layout.run_length, 1024 * processors / max(particles, 1)))
    return int(math.log2(min(max(size, 1), 32)))


class CudaPairs:
    """See `interface.Pairs`. A part's pullback holds whole gradients for its own particles, else zeros."""

    def __init__(
        self, program: Program, layout: Layout, system: System, positions: Array, cutoff: float, part: Part
    ) -> None:
        self._program, self._layout, self._cutoff, self._part = program, layout, cutoff, part
        self._card, self._shape, self._channels = program.card, positions.shape, system.channels
        cupy, count, real = self._card.cupy, len(positions), program.types["real"]
        blocks = blocks_for(count)

        wrapped = cupy.empty((count, 3), np.float64)
        bucket_of, arrival, members, self._order = (cupy.empty(count, np.int32) for _ in range(4))
        slots = layout.buckets + 1
        chunks, chunk = scan_shape(slots)
        counters = cupy.zeros(slots + chunks + 1, np.int32)  # cleared by one launch
        starts, chunk_totals, self._not_finite = counters[:slots], counters[slots:-1], counters[-1:]
        binned = wrapped, bucket_of, arrival, starts, chunk, chunk_totals, self._not_finite
        program.launch("bin_particles", blocks, positions, count, layout.brick, *binned)
        program.launch(
            "scan_chunks", chunks, starts, slots, chunk, None, chunk_totals, None, shared_bytes=PREFIX_BYTES
        )
        program.launch("fill_buckets", blocks, count, bucket_of, arrival, starts, members)

        self._weights, self._weight_unit = None, 1.0
        if system.weights is not None and count:
            self._weights = cupy.empty(count, real)
            self._weight_unit = _power_of_two_above(system.heaviest or float(abs(system.weights).max()))
        points, places = cupy.empty((count, 4), program.types["Point"]), cupy.empty((count, 3), real)
        report, self._report = self._card.outbox.reserve(1)
        program.launch(
            "sort_buckets",
            max(blocks, 1),
            *(count, members, bucket_of, starts),
            *(wrapped, system.species, system.weights, layout.quantum, self._weight_unit),
            *(self._order, points, places, self._weights, self._not_finite, report),
        )
        self._cell_list = layout.mesh, starts, points, places

    def check(self) -> None:
        """Raise FloatingPointError if a coordinate was not finite. It costs no wait after any other fetch."""
        if self._report()[0]:
            raise FloatingPointError("a coordinate is not finite")

    def _share(self, part: Part) -> tuple[int, dict[str, int]]:
        """The number of threads that walk this part, and the fields of `Share`."""
        particles = 32 * -(-self._shape[0] // (32 * part.total))
        bits = _team_bits(self._layout, particles, self._card.processors)
        return particles << bits, {"team_bits": bits, "part": part.number, "parts": part.total}

    def _radial(self, grid: Grid) -> dict[str, Any]:
        scale = self._layout.quantum * (1 / grid.knee if grid.per_octave else grid.cells / grid.cutoff)
        return {
            "scale": scale,
            "per_octave": grid.per_octave,
            "cells": grid.cells,
            "channels": self._channels,
        }

    def _histogram(self, kernel: str, cells: int, width: int, *arguments: Any) -> np.ndarray:
        """(channels, cells, width): the sums that `kernel` makes, given its last `arguments`."""
        cupy, precision, slots = self._card.cupy, self._layout.precision, cells * self._channels
        words = 1 if precision == "mixed" and self._weights is None else 2
        size = min(slots, self._card.shared_bytes // (4 * words * width))
        one = 2.0 ** FRACTION_BITS[words]
        window = {"first": slots - size, "size": size, "words": words, "one": one}
        totals = cupy.zeros((slots, width, 2), np.uint64)
        threads, share = self._share(self._part)
        self._program.launch(
            kernel,
            min(self._card.processors, blocks_for(threads)),
            *(*self._cell_list, share, self._weights, window, totals, *arguments),
            threads=HISTOGRAM_THREADS[precision],
            shared_bytes=4 * words * width * size,
        )
        (sums, fetch), unit = (
            self._card.outbox.reserve(self._channels, cells, width),
            self._weight_unit**2 / one,
        )
        self._program.launch("finish_sums", blocks_for(sums.size), totals, *sums.shape, unit, sums)
        self.check()
        return fetch()

    def moments(self, grid: Grid) -> np.ndarray:
        with self._card.active():
            return self._histogram("deposit_moments", grid.cells, MOMENTS, self._radial(grid))

    def counts(self, edges: np.ndarray) -> np.ndarray:
        return self._counts("count_in_bins", edges)

    def _counts(self, kernel: str, edges: np.ndarray, *arguments: Any) -> np.ndarray:
        if self._layout.precision != "double":
            raise ValueError("exact counts need a search in double precision")
        with self._card.active():
            bins, on_card = len(edges) - 1, self._card.cupy.asarray(np.ascontiguousarray(edges, np.float64))
            return self._histogram(kernel, bins, 1, on_card, bins, self._channels, *arguments)[..., 0]

    def pullback(self, grid: Grid, table: np.ndarray) -> Array:
        if table.shape != (self._channels, grid.cells, MOMENTS):
            raise ValueError(f"a table of shape {table.shape} does not fit the grid and the channels")
        derivative = table[..., 1:].transpose(1, 0, 2) * np.arange(1.0, MOMENTS)
        table_unit = _power_of_two_above(np.abs(derivative).max())  # keeps any table in float32's range
        slopes = np.zeros((grid.cells, self._channels, 4), self._program.types["Slope"])
        slopes[..., :3] = derivative / table_unit
        with self._card.active():
            on_card = self._card.cupy.asarray(slopes)
            return self._gather("gather_gradient", table_unit / grid.step(0.0), self._radial(grid), on_card)

    def _gather(self, kernel: str, unit: float, *arguments: Any) -> Array:
        threads, share = self._share(self._part)
        gradient = (self._card.cupy.empty if self._part == WHOLE else self._card.cupy.zeros)(
            self._shape, np.float64
        )
        self._program.launch(
            kernel,
            blocks_for(threads),
            *(*self._cell_list, share, self._weights, *arguments),
            *(self._order, self._layout.brick, unit * self._weight_unit**2, self._not_finite, gradient),
        )
        return gradient

    def along(self, sight: Sight) -> CudaSighted:
        return CudaSighted(self, sight)

    def nearest(self) -> Array:
        threads, share = self._share(WHOLE)
        with self._card.active():
            nearest = self._card.cupy.empty(self._shape[0], np.float64)
            rest = share, self._order, self._layout.quantum, self._cutoff, self._not_finite, nearest
            self._program.launch("find_nearest", blocks_for(threads), *self._cell_list, *rest)
        return nearest

    def listing(self) -> Listing:
        cupy, (count, dimensions) = self._card.cupy, self._shape
        with self._card.active():
            offsets = cupy.empty(count, np.int32)
            common = *self._cell_list, self._order, self._layout.brick, self._layout.quantum, offsets
            self._program.launch("list_pairs", blocks_for(count), *common, None, None, None)
            total = self._program.scan(offsets)
            self.check()
            if total >= 2**31:
                size = total * 8 * (2 + dimensions)
                raise DeviceMemoryError(
                    f"a list of {total:,} pairs needs {size / 1e9:,.0f} GB, and the GPU lists at most 2³¹.\n"
                    f"Shorten the cutoff of {self._cutoff:g}."
                )
            first, second = cupy.empty(total, np.int64), cupy.empty(total, np.int64)
            listing = Listing(first, second, cupy.empty((total, dimensions), np.float64))
            if total:
                self._program.launch("list_pairs", blocks_for(count), *common, *listing)
        return listing

    def listings(self) -> Iterator[Listing]:
        yield self.listing()


class CudaSighted:
    """See `interface.PairSums`. To the kernels, each layer of a channel is a channel."""

    def __init__(self, pairs: CudaPairs, sight: Sight) -> None:
        self._pairs, self._sight, self._shape = copy.copy(pairs), sight, (pairs._channels, sight.layers)
        self._pairs._channels *= sight.layers

    def _view(self, cutoff: float, taper: float) -> dict[str, Any]:
        sight, layout = self._sight, self._pairs._layout
        return {
            "axis": layout.brick["axes"].reshape(3, 3)[sight.axis],
            "depth": sight.depth / layout.quantum,
            "steepness": layout.quantum / (2 * taper) if taper else 0,
            "cutoff": cutoff / layout.quantum,
            "layers": sight.layers,
        }

    def moments(self, grid: Grid) -> np.ndarray:
        pairs, view = self._pairs, self._view(grid.cutoff, self._sight.taper)
        with pairs._card.active():
            sums = pairs._histogram("deposit_seen_moments", grid.cells, MOMENTS, pairs._radial(grid), view)
        return sums.reshape(*self._shape, grid.cells, MOMENTS)

    def counts(self, edges: np.ndarray) -> np.ndarray:
        return self._pairs._counts("count_seen_in_bins", edges, self._view(edges[-1], 0)).reshape(
            *self._shape, -1
        )

    def pullback(self, grid: Grid, table: np.ndarray) -> Array:
        if table.shape != (*self._shape, grid.cells, MOMENTS):
            raise ValueError(
                f"a table of shape {table.shape} does not fit the grid, the channels and the layers"
            )
        pairs, view, quantum = (
            self._pairs,
            self._view(grid.cutoff, self._sight.taper),
            self._pairs._layout.quantum,
        )
        unit = (
            _power_of_two_above(np.abs(table).max()) / 2.0**40
        )  # clear of float32's limits once divided by r²
        cubics = np.ascontiguousarray(np.moveaxis(table, 2, 0) / unit, pairs._program.types["Cubic"])
        with pairs._card.active():
            arguments = pairs._radial(grid), view, pairs._card.cupy.asarray(cubics), quantum / grid.step(0.0)
            return pairs._gather("gather_seen_gradient", unit / quantum, *arguments)
