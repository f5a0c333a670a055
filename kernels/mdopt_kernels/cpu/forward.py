"""The forward pass: the moments of every pair's offset in its cell of the radial grid."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.compile import Kernel, helper, inlined
from mdopt_kernels.cpu.permute import add_rows, add_unsigned_rows
from mdopt_kernels.cpu.queue import LEAD, QUEUE, Queue, sweep
from mdopt_kernels.cpu.radial import Radial, is_plain, locate, locate_evenly, look_ahead
from mdopt_kernels.cpu.scalar import bare
from mdopt_kernels.cpu.sums import Sums, carry
from mdopt_kernels.cpu.vector import lanes_of, load, maximum, splat, store
from mdopt_kernels.cpu.walk import TILE_START, TILE_STOP, Walk, next_batch


@inlined
def _powers(weight: Any, t: Any) -> tuple[Any, Any, Any, Any]:
    return weight, weight * t, weight * t * t, weight * t * t * t


@inlined
def _add_unweighted(queue: Queue, slot: int, unit: Any, table: np.ndarray) -> None:
    t = maximum(load(queue.offsets, slot), 0)  # which rounding may have left just below
    add_unsigned_rows(table, queue.starts, slot, _powers(unit, t))


@helper
def _deposit_plainly(
    queue: Queue, queued: int, inverse: Any, last_cell: Any, unit: Any, table: np.ndarray
) -> None:
    for slot in range(0, queued, lanes_of(queue.squares)):
        locate_evenly(queue, slot + LEAD, inverse, last_cell)
        _add_unweighted(queue, slot, unit, table)


@inlined
def _deposit(cells: Cells, radial: Radial, queue: Queue, queued: int, one: float, sums: Sums) -> None:
    lanes, unit = lanes_of(queue.squares), splat(queue.weights, one)
    plain = is_plain(radial, sums.low) and not len(cells.weights)
    inverse, last_cell = locate(radial, queue, queued, len(cells.species) > 0, plain)
    if len(cells.weights):
        store(queue.weights, queued, 0)
        for slot in range(0, queued, lanes):
            look_ahead(sums.low, queue, slot, queued)
            weight, t = load(queue.weights, slot) * unit, load(queue.offsets, slot)
            add_rows(sums.low, queue.starts, slot, _powers(weight, t))
    else:
        # The unused lanes add exactly (1, 0, 0, 0) to row 0.
        store(queue.offsets, queued, 0)
        sums.low[0] -= (-queued % lanes) * np.int64(one)
        if plain:
            _deposit_plainly(bare(queue), queued, inverse, last_cell, unit, bare(sums.low))
        else:
            for slot in range(0, queued, lanes):
                look_ahead(sums.low, queue, slot, queued)
                _add_unweighted(queue, slot, unit, sums.low)
    carry(sums, queued)


@Kernel
def add_moments(cells: Cells, walk: Walk, queue: Queue, radial: Radial, one: float, sums: Sums) -> None:
    """Add w · (1, t, t², t³) for each pair of the walk, in fixed point where 1 is `one`."""
    queued, home, going = 0, walk.at[TILE_STOP], True
    while going:
        if home == walk.at[TILE_STOP]:
            going, home = next_batch(cells, walk), walk.at[TILE_START]
        if going:
            home, queued = sweep(cells, walk, home, queue, queued)
        if queued >= QUEUE or not going:
            _deposit(cells, radial, queue, queued, one, sums)
            queued = 0
