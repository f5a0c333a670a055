"""The optimisers' vector work, in blocks of a fixed size so that sums do not depend on the threads."""

from __future__ import annotations

import numpy as np

from mdopt_kernels.cpu.compile import Kernel
from mdopt_kernels.cpu.vector import WIDE_LANES, load_wide, total
from mdopt_kernels.cpu.workers import Workers

_BLOCK = 2**19


@Kernel
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    whole = len(left) - len(left) % WIDE_LANES
    rest = 0.0
    for index in range(whole, len(left)):
        rest += np.float64(left[index]) * right[index]
    if whole == 0:
        return rest
    sums = load_wide(left, 0) * load_wide(right, 0)
    for index in range(WIDE_LANES, whole, WIDE_LANES):
        sums = sums + load_wide(left, index) * load_wide(right, index)
    return total(sums) + rest


@Kernel
def _add_scaled(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    for index in range(len(target)):
        target[index] += factor * source[index]


def _blocks(array: np.ndarray) -> list[np.ndarray]:
    flat = np.require(array, requirements=["C", "A", "W"]).ravel()
    return [flat[start : start + _BLOCK] for start in range(0, len(flat), _BLOCK)]


def dot(left: np.ndarray, right: np.ndarray, workers: Workers) -> float:
    kernel, lefts, rights = _dot[f"{left.dtype.char}{right.dtype.char}"], _blocks(left), _blocks(right)
    sums = workers.map(lambda k: kernel(lefts[k], rights[k]), len(lefts))
    return sum(sorted(sums), 0.0)


def add_scaled(target: np.ndarray, factor: float, source: np.ndarray, workers: Workers) -> None:
    if not target.flags.carray:
        raise ValueError("the target must be contiguous and writable")
    kernel, targets, sources = _add_scaled[source.dtype.char], _blocks(target), _blocks(source)
    workers.map(lambda k: kernel(targets[k], float(factor), sources[k]), len(targets))
