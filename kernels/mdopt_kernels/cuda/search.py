"""The passes over a cell list on the card."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mdopt_kernels.cuda.card import DeviceMemoryError
from mdopt_kernels.cuda.cells import CellList, power_of_two_above
from mdopt_kernels.cuda.layout import Layout
from mdopt_kernels.cuda.program import HISTOGRAM_THREADS, blocks_for
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import WHOLE, Array, Listing, Part
from mdopt_kernels.sight import Sight

FRACTION_BITS = {1: 22, 2: 52}
"""By words of shared memory. The bits left over let a thousand pairs or more in before a carry goes out."""


def _team_bits(layout: Layout, particles: int, processors: int) -> int:
    """log₂ of the threads to a particle: more for long runs, and more again to fill the card."""
    size = max(layout.run_length / 5, min(layout.run_length, 1024 * processors / max(particles, 1)))
    return int(math.log2(min(max(size, 1), 32)))


class CudaPairs:
    """See `interface.Pairs`. A part's pullback holds whole gradients for its own particles, else zeros."""

    def __init__(self, cells: CellList, channels: int, part: Part) -> None:
        self._cells, self._channels, self._part = cells, channels, part
        self._program, self._layout, self._card = cells.program, cells.layout, cells.program.card

    def _share(self, part: Part) -> tuple[int, dict[str, int]]:
        """The number of threads that walk this part, and the fields of `Share`."""
        particles = 32 * -(-self._cells.shape[0] // (32 * part.total))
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
        precision, slots = self._layout.precision, cells * self._channels
        words = 1 if precision == "mixed" and self._cells.weights is None else 2
        size = min(slots, self._card.shared_bytes // (4 * words * width))
        one = 2.0 ** FRACTION_BITS[words]
        window = {"first": slots - size, "size": size, "words": words, "one": one}
        threads, share = self._share(self._part)
        with self._card.slate.lent(2 * slots * width) as totals:
            self._program.launch(
                kernel,
                min(self._card.processors, blocks_for(threads)),
                *(*self._cells.arguments, share, self._cells.weights, window, totals, *arguments),
                threads=HISTOGRAM_THREADS[precision],
                shared_bytes=4 * words * width * size,
            )
            sums, fetch = self._card.outbox.reserve(self._channels, cells, width)
            unit = self._cells.weight_unit**2 / one
            self._program.launch("finish_sums", blocks_for(sums.size), totals, *sums.shape, unit, sums)
        self._cells.check()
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
        table_unit = power_of_two_above(np.abs(derivative).max())  # keeps any table in float32's range
        slopes = np.zeros((grid.cells, self._channels, 4), self._program.types["Slope"])
        slopes[..., :3] = derivative / table_unit
        with self._card.active():
            on_card = self._card.cupy.asarray(slopes)
            return self._gather("gather_gradient", table_unit / grid.step(0.0), self._radial(grid), on_card)

    def _gather(self, kernel: str, unit: float, *arguments: Any) -> Array:
        cells, cupy, (threads, share) = self._cells, self._card.cupy, self._share(self._part)
        gradient = (cupy.empty if self._part == WHOLE else cupy.zeros)(cells.shape, np.float64)
        self._program.launch(
            kernel,
            blocks_for(threads),
            *(*cells.arguments, share, cells.weights, *arguments),
            *(cells.order, self._layout.brick, unit * cells.weight_unit**2, cells.not_finite, gradient),
        )
        return gradient

    def along(self, sight: Sight) -> CudaSighted:
        return CudaSighted(self, sight)

    def nearest(self) -> Array:
        cells, layout, (threads, share) = self._cells, self._layout, self._share(WHOLE)
        with self._card.active():
            nearest = self._card.cupy.empty(cells.shape[0], np.float64)
            rest = share, cells.order, layout.quantum, layout.cutoff, cells.not_finite, nearest
            self._program.launch("find_nearest", blocks_for(threads), *cells.arguments, *rest)
        return nearest

    def listing(self) -> Listing:
        cupy, cells, (count, dimensions) = self._card.cupy, self._cells, self._cells.shape
        with self._card.active():
            offsets = cupy.empty(count, np.int32)
            common = *cells.arguments, cells.order, self._layout.brick, self._layout.quantum, offsets
            self._program.launch("list_pairs", blocks_for(count), *common, None, None, None)
            total = self._program.scan(offsets)
            self._cells.check()
            if total >= 2**31:
                size = total * 8 * (2 + dimensions)
                raise DeviceMemoryError(
                    f"a list of {total:,} pairs needs {size / 1e9:,.0f} GB, and the GPU lists at most 2³¹.\n"
                    f"Shorten the cutoff of {self._layout.cutoff:g}."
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
            power_of_two_above(np.abs(table).max()) / 2.0**40
        )  # clear of float32's limits once divided by r²
        cubics = np.ascontiguousarray(np.moveaxis(table, 2, 0) / unit, pairs._program.types["Cubic"])
        with pairs._card.active():
            arguments = pairs._radial(grid), view, pairs._card.cupy.asarray(cubics), quantum / grid.step(0.0)
            return pairs._gather("gather_seen_gradient", unit / quantum, *arguments)
