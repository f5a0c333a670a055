"""Small results that wait on the card, so that one transfer brings them all to the host."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import numpy as np

from mdopt_kernels.interface import Array

_SPARE = (
    1024  # numbers: a page has this much room beyond twice the largest result so far, for losses and flags
)
_MOST_ROOM = 2**21  # the room that is set aside for results to come; one that is larger gets its own page


class _Card(Protocol):
    cupy: Any

    def active(self) -> AbstractContextManager[None]: ...


class _Page:
    """Room on the card, filled from the front and fetched once."""

    def __init__(self, card: _Card, size: int) -> None:
        self._card, self.used = card, 0
        self.numbers: Array | None = card.cupy.empty(size, np.float64)
        self._fetched = np.empty(0)

    def fetch(self) -> np.ndarray:
        if (numbers := self.numbers) is not None:
            with self._card.active():
                self._fetched, self.numbers = numbers[: self.used].get(), None
        return self._fetched


class Outbox(threading.local):
    """Each thread has its own. Use it inside `card.active()`."""

    def __init__(self, card: _Card) -> None:
        self._card, self._largest = card, 0
        self._page: _Page | None = None

    def reserve(self, *shape: int) -> tuple[Array, Callable[[], np.ndarray]]:
        """Uncleared float64 room for a kernel to fill, and the call that gives its contents on the host.

        That call waits for the card, unless an earlier one has brought them along. So launch the kernel before
        anything else is fetched.
        """
        size, page = math.prod(shape), self._page
        self._largest = min(max(self._largest, size), _MOST_ROOM)
        if page is None or page.numbers is None or page.used + size > len(page.numbers):
            self._page = page = _Page(self._card, max(size, 2 * self._largest) + _SPARE)
        numbers: Any = page.numbers
        own = slice(page.used, page.used + size)
        page.used += size
        return numbers[own].reshape(shape), lambda: page.fetch()[own].reshape(shape)
