"""Fixed-point sums, which are the same in any order and never overflow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.cpu.layout import zeroed


class Sums(NamedTuple):
    """Each sum is high · 2³² + low."""

    low: np.ndarray
    high: np.ndarray
    pending: np.ndarray
    """(1,) how many terms were added since the last carry."""


def new_sums(size: int) -> Sums:
    return Sums(zeroed((size,), np.int64), np.zeros(size, np.int64), np.zeros(1, np.int64))


@inlined
def carry(sums: Sums, added: int) -> None:
    """Call after adding to `low`: terms are at most 2⁴⁰, so 2²² of them are safe."""
    sums.pending[0] += added
    if sums.pending[0] > 2**22:
        sums.pending[0] = 0
        for index in range(len(sums.low)):
            sums.high[index] += sums.low[index] >> 32
            sums.low[index] &= 2**32 - 1


@Kernel
def _absorb(low: np.ndarray, high: np.ndarray, other: Sums) -> None:
    for index in range(len(low)):
        high[index] += (low[index] >> 32) + other.high[index]
        low[index] = (low[index] & 2**32 - 1) + other.low[index]


@Kernel
def _round(low: np.ndarray, high: np.ndarray, unit: float, result: np.ndarray) -> None:
    for index in range(len(low)):
        result[index] = ((high[index] + (low[index] >> 32)) * 2.0**32 + (low[index] & 2**32 - 1)) * unit


def combine(parts: Sequence[Sums], unit: float) -> np.ndarray:
    """The threads' sums together, times `unit`, rounded once."""
    (low, high, _), *others = parts
    for other in others:
        _absorb["any"](low, high, other)
    _round["any"](low, high, unit, result := np.empty(len(low)))
    return result
