"""The forward pass: the moments of every pair's offset in its cell of the radial grid."""

from __future__ import annotations

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import Kernel, helper
from mdopt_kernels.cpu.permute import add_rows
from mdopt_kernels.cpu.queue import QUEUE, Queue, collect
from mdopt_kernels.cpu.radial import Radial, locate, look_ahead
from mdopt_kernels.cpu.sums import Sums, carry
from mdopt_kernels.cpu.vector import keep, lanes_of, load, splat
from mdopt_kernels.cpu.walk import TILE_START, TILE_STOP, Walk, next_batch


@helper
def _deposit(queue: Queue, queued: int, weighted: bool, one: float, sums: Sums) -> None:
    lanes = lanes_of(queue.squares)
    for slot in range(0, queued, lanes):
        look_ahead(sums.low, queue, slot, queued)
        t = load(queue.offsets, slot)
        weight = load(queue.weights, slot) * one if weighted else splat(queue.weights, one)
        if slot + lanes > queued:
            weight = keep(weight, (1 << queued - slot) - 1)
        add_rows(sums.low, queue.starts, slot, (weight, weight * t, weight * t * t, weight * t * t * t))
    carry(sums, queued)


@Kernel
def add_moments(cells: Cells, walk: Walk, queue: Queue, radial: Radial, one: float, sums: Sums) -> None:
    """Add w · (1, t, t², t³) for each pair of the walk, in fixed point where 1 is `one`."""
    queued, has_species, weighted = 0, len(cells.species) > 0, len(cells.weights) > 0
    while next_batch(cells, walk):
        for home in range(walk.at[TILE_START], walk.at[TILE_STOP]):
            queued, _ = collect(cells, walk, home, queue, queued, 0)
            if queued >= QUEUE:
                locate(radial, queue, queued, has_species)
                _deposit(queue, queued, weighted, one, sums)
                queued = 0
    locate(radial, queue, queued, has_species)
    _deposit(queue, queued, weighted, one, sums)
