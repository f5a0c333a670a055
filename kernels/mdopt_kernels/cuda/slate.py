"""Zeros on the card that cost no launch, since the kernel that reads a sum last wipes it."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from mdopt_kernels.interface import Array

_MOST_KEPT = 2**25  # words. Work on more dwarfs a launch, and other arrays need their room


class Slate(threading.local):
    """Each thread has its own. Use it inside `card.active()`."""

    def __init__(self, cupy: Any) -> None:
        self._cupy, self._stream = cupy, 0
        self._words: Array | None = None

    @contextmanager
    def lent(self, count: int) -> Iterator[Array]:
        """(count,) uint64 zeros, which the block's kernels must leave so. After an error they are not trusted."""
        words, self._words, stream = self._words, None, self._cupy.cuda.get_current_stream().ptr
        if words is None or len(words) < count or stream != self._stream:  # another may not have wiped yet
            del words
            words = self._cupy.zeros(count, np.uint64)
        yield words[:count]
        if len(words) <= _MOST_KEPT:
            self._words, self._stream = words, stream
