"""The cell list on the card: the launches of cells.cu."""

from __future__ import annotations

import copy
import math

import numpy as np

from mdopt_kernels.cuda.layout import Layout, narrowed
from mdopt_kernels.cuda.program import PREFIX_BYTES, Program, blocks_for, scan_shape
from mdopt_kernels.interface import Array, System


def power_of_two_above(value: float) -> float:
    return math.ldexp(1, math.frexp(value)[1])


class CellList:
    """Particles in the order of their buckets, with the species and weights of a system. It never changes."""

    def __init__(self, program: Program, layout: Layout, system: System, positions: Array) -> None:
        self.program, self.layout, self.shape = program, layout, positions.shape
        card, count, slots = program.card, len(positions), layout.buckets + 1
        cupy, blocks, (chunks, chunk) = card.cupy, blocks_for(count), scan_shape(slots)
        wrapped = cupy.empty((count, 3), np.float64)
        bucket_of, arrival, members, self.order = (cupy.empty(count, np.int32) for _ in range(4))
        self.starts, self.not_finite = cupy.empty(slots, np.int32), cupy.empty(1, np.int32)
        with card.slate.lent((slots + chunks) // 2 + 1) as words:
            populations, tallies = words.view(np.int32)[:slots], words.view(np.int32)[slots:]
            binned = wrapped, bucket_of, arrival, populations, chunk, tallies
            program.launch("bin_particles", blocks, positions, count, layout.brick, *binned)
            scanned = populations, slots, chunk, None, tallies[1:], self.starts, None
            program.launch("scan_chunks", chunks, *scanned, shared_bytes=PREFIX_BYTES)
            report, self._report = card.outbox.reserve(1)
            filled = bucket_of, arrival, self.starts, members, tallies, chunks, self.not_finite, report
            program.launch("fill_buckets", blocks_for(max(count, chunks + 1)), count, *filled)

        self.places = cupy.empty((count, 3), program.types["real"])
        unsorted = members, bucket_of, self.starts, wrapped, layout.quantum
        program.launch(
            "sort_buckets", blocks, count, *unsorted, self.order, self.places, *self._label(system)
        )

    def _label(self, system: System) -> tuple[object, ...]:
        """Make room for the points and their weights. Gives the last arguments of a kernel that fills it."""
        cupy, types, count = self.program.card.cupy, self.program.types, self.shape[0]
        self.system, self.points = system, cupy.empty((count, 4), types["Point"])
        self.weights, self.weight_unit = None, 1.0
        if system.weights is not None and count:
            self.weights = cupy.empty(count, types["real"])
            self.weight_unit = power_of_two_above(system.heaviest or float(abs(system.weights).max()))
        return _species(system), system.weights, self.weight_unit, self.points, self.weights

    def reused(self, system: System, cutoff: float) -> CellList:
        """For another system in the same box, and a cutoff that is no longer."""
        other, count = copy.copy(self), self.shape[0]
        other.layout = narrowed(self.layout, cutoff)
        if _species(system) is not _species(self.system) or system.weights is not self.system.weights:
            labels = other._label(system)
            self.program.launch("relabel_points", blocks_for(count), count, self.order, self.points, *labels)
        return other

    @property
    def arguments(self) -> tuple[object, ...]:
        """The first of every kernel that walks it."""
        return self.layout.mesh, self.starts, self.points, self.places

    def check(self) -> None:
        """Raise FloatingPointError if a coordinate was not finite. It costs no wait after any other fetch."""
        if self._report()[0]:
            raise FloatingPointError("a coordinate is not finite")


def _species(system: System) -> Array | None:
    return system.species if system.species_count > 1 else None
