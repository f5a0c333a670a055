"""The optimisers' vector work, in blocks of a fixed size so that sums do not depend on the threads."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mdopt_kernels.cpu.compile import Kernel
from mdopt_kernels.cpu.vector import WIDE_LANES, load_wide, total
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.interface import common_shape

_BLOCK = 2**16  # numbers: the vector that all the others meet stays in the cache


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


def _flat(array: np.ndarray) -> np.ndarray:
    """Always of one type for numba."""
    return (array if array.flags.carray else array.copy()).ravel()


class _Blocks:
    """Stretches of whole rows, in flat arrays."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._width = max(math.prod(shape[1:]), 1)
        self._rows = max(_BLOCK // self._width, 1)
        self.count = -(-math.prod(shape) // (self._rows * self._width))

    def stretch(self, number: int) -> slice:
        return slice(number * self._rows * self._width, (number + 1) * self._rows * self._width)

    def spread(self, scales: np.ndarray, number: int) -> np.ndarray:
        """(N, 1) `scales` over a stretch. Broadcasting along a short axis is slower."""
        return scales[number * self._rows : (number + 1) * self._rows].repeat(self._width)


def dots(products: Sequence[tuple[np.ndarray, ...]], workers: Workers) -> list[float]:
    blocks = _Blocks(
        common_shape(
            [array for each in products for array in each[:2]], [each[2] for each in products if each[2:]]
        )
    )
    jobs = []
    for left, right, *scales in products:
        if not scales and left.itemsize < right.itemsize:  # one variant fewer to compile
            left, right = right, left
        kernel = _dot[left.dtype.char + ("d" if scales else right.dtype.char)]
        jobs.append((kernel, _flat(left), _flat(right), scales, (id(right), *map(id, scales))))

    def work(number: int) -> list[float]:
        own, sums, weighted = blocks.stretch(number), [], dict[tuple[int, ...], np.ndarray]()
        for kernel, left, right, scales, key in jobs:
            if scales and key not in weighted:
                weighted[key] = right[own] * blocks.spread(scales[0], number) ** 2
            sums.append(kernel(left[own], weighted[key] if scales else right[own]))
        return sums

    sums = workers.map(work, blocks.count) or [[0.0] * len(products)]
    return [sum(sorted(column), 0.0) for column in zip(*sums, strict=True)]


def combine(
    terms: Sequence[tuple[float, np.ndarray]], scales: np.ndarray | None, limit: float, workers: Workers
) -> np.ndarray:
    result = np.empty(common_shape([array for _, array in terms], [] if scales is None else [scales]))
    blocks, flat, first = _Blocks(result.shape), result.ravel(), _flat(terms[0][1])
    others = [(_add_scaled[array.dtype.char], float(factor), _flat(array)) for factor, array in terms[1:]]

    def work(number: int) -> None:
        own = blocks.stretch(number)
        part, bound = np.multiply(first[own], np.float64(terms[0][0]), out=flat[own]), np.float64(limit)
        if scales is not None:
            spread = blocks.spread(scales, number)
            part *= spread * spread
            bound = limit * spread
        for kernel, factor, array in others:
            kernel(part, factor, array[own])
        if limit < math.inf:
            part.clip(-bound, bound, out=part)

    workers.map(work, blocks.count)
    return result
