"""Fixed-point sums, which are the same in any order and never overflow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdopt_kernels.cpu.compile import inlined
from mdopt_kernels.cpu.layout import aligned


class Sums(NamedTuple):
    """Each sum is high · 2³² + low."""

    low: np.ndarray
    high: np.ndarray
    pending: np.ndarray
    """(1,) how many terms were added since the last carry."""


def new_sums(size: int) -> Sums:
    low = aligned((size,), np.int64)
    low.fill(0)
    return Sums(low, np.zeros(size, np.int64), np.zeros(1, np.int64))


@inlined
def carry(sums: Sums, added: int) -> None:
    """Call after adding to `low`: terms are at most 2⁴⁰, so 2²² of them are safe."""
    sums.pending[0] += added
    if sums.pending[0] > 2**22:
        sums.pending[0] = 0
        for index in range(len(sums.low)):
            sums.high[index] += sums.low[index] >> 32
            sums.low[index] &= 2**32 - 1


def combine(parts: Sequence[Sums], unit: float) -> np.ndarray:
    """The threads' sums together, times `unit`, rounded once."""
    low, high = parts[0].low, parts[0].high
    for part in parts[1:]:
        high += (low >> 32) + part.high
        low &= 2**32 - 1
        low += part.low
    high += low >> 32
    low &= 2**32 - 1
    return (high * 2.0**32 + low) * unit
