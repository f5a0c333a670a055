"""Each thread's working space for the passes, kept because making it takes as long as a small pass.

No result depends on what an earlier pass left in it.
"""

from __future__ import annotations

import functools
import threading
from typing import NamedTuple

import numpy as np

from mdopt_kernels.cpu.cells import Cells
from mdopt_kernels.cpu.layout import NUMBERS, Layout, zeroed
from mdopt_kernels.cpu.queue import Queue, new_queue
from mdopt_kernels.cpu.walk import BATCH_ROOM, Walk, new_walk

_KEPT = 8
"""A step makes a few searches with different cutoffs."""


class Scratch(NamedTuple):
    walk: Walk
    queue: Queue
    pushes: np.ndarray
    """What the batch's particles have received, along x, y and z. Zero between passes."""


def _new_scratch(layout: Layout, has_species: bool) -> Scratch:
    """Searches without species rely on the queue's being zero, and so do not share one with the others."""
    numbers = NUMBERS[layout.precision]
    return Scratch(new_walk(layout), new_queue(numbers), zeroed((3 * BATCH_ROOM,), numbers.real))


class _Own(threading.local):
    def __init__(self) -> None:
        self.scratch = functools.lru_cache(_KEPT)(_new_scratch)


_OWN = _Own()


def scratch_for(cells: Cells) -> Scratch:
    """The caller's until its thread next asks for one."""
    return _OWN.scratch(cells.layout, len(cells.species) > 0)
