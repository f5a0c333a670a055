"""The forward pass: the moments of every pair's offset in its cell of the radial grid."""

from __future__ import annotations

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.cpu.permute import add_rows
from mdopt_kernels.cpu.queue import QUEUE, Queue, collect
from mdopt_kernels.cpu.radial import Radial, clear_tail, locate
from mdopt_kernels.cpu.sums import Sums, carry
from mdopt_kernels.cpu.vector import keep, lanes_of, load, splat
from mdopt_kernels.cpu.walk import TILE_START, TILE_STOP, Walk, next_batch


@inlined
def _deposit(cells: Cells, radial: Radial, queue: Queue, queued: int, one: float, sums: Sums) -> None:
    lanes = lanes_of(queue.squares)
    clear_tail(queue, queued)
    for slot in range(0, queued, lanes):
        _, starts, t = locate(cells, radial, queue, slot)
        weight = load(queue.weights, slot) * one if len(cells.weights) else splat(queue.weights, one)
        if slot + lanes > queued:
            weight = keep(weight, (1 << queued - slot) - 1)
        add_rows(sums.low, starts, (weight, weight * t, weight * t * t, weight * t * t * t))
    carry(sums, queued)


@Kernel
def add_moments(cells: Cells, walk: Walk, queue: Queue, radial: Radial, one: float, sums: Sums) -> None:
    """Add w · (1, t, t², t³) for each pair of the walk, in fixed point where 1 is `one`."""
    queued = 0
    while next_batch(cells, walk):
        for home in range(walk.at[TILE_START], walk.at[TILE_STOP]):
            queued, _ = collect(cells, walk, home, queue, queued, 0)
            if queued >= QUEUE:
                _deposit(cells, radial, queue, queued, one, sums)
                queued = 0
    _deposit(cells, radial, queue, queued, one, sums)
