"""The launches of the optimisers' vector work in vectors.cu."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdopt_kernels.cuda.program import SUMMING_THREADS, Program, blocks_for
from mdopt_kernels.interface import MOST_TERMS, Array, common_shape

_PER_THREAD, _MOST_BLOCKS = 64, 256  # of one product. The host adds up the blocks' sums, so they are kept few


def _padded(values: Sequence[Any]) -> list[Any]:
    return [*values, *[0] * (MOST_TERMS - len(values))]


def operands_of(program: Program, arrays: Sequence[Array | None]) -> dict[str, Any]:
    single = [each is not None and each.dtype == np.float32 for each in arrays]
    addresses = [
        0 if each is None else program.address(each, np.float32 if is_single else np.float64)
        for each, is_single in zip(arrays, single, strict=True)
    ]
    return {"addresses": _padded(addresses), "is_single": _padded(single), "count": len(arrays)}


def dots(program: Program, products: Sequence[tuple[Array, ...]]) -> list[float]:
    lefts, rights, scales = zip(*((*each, None)[:3] for each in products), strict=True)
    shape, fetches = common_shape(lefts + rights, [each for each in scales if each is not None]), []
    if any(each is not None and each.dtype != np.float64 for each in scales):
        raise TypeError("scales must be of float64")
    size, width = math.prod(shape), math.prod(shape[1:])
    blocks = min(size // (_PER_THREAD * SUMMING_THREADS) + 1, _MOST_BLOCKS)
    with program.card.active():
        for start in range(0, len(products), MOST_TERMS):
            operands = [
                operands_of(program, each[start : start + MOST_TERMS]) for each in (lefts, rights, scales)
            ]
            sums, fetch = program.card.outbox.reserve(blocks, operands[0]["count"])
            program.launch_summing("dots_by_block", sums.size, *operands, width, size, sums)
            fetches.append(fetch)
    return [sum(column, 0.0) for fetch in fetches for column in fetch().T.tolist()]


def combine(
    program: Program, terms: Sequence[tuple[float, Array]], scales: Array | None, limit: float
) -> Array:
    factors, arrays = zip(*terms, strict=True)
    shape, cupy = common_shape(arrays, [] if scales is None else [scales]), program.card.cupy
    with program.card.active():
        result, arrays = cupy.empty(shape, np.float64), tuple(map(cupy.ascontiguousarray, arrays))
        arguments = (
            operands_of(program, arrays),
            {"values": _padded(factors)},
            scales,
            math.prod(shape[1:]),
            limit,
        )
        program.launch("combine", blocks_for(result.size), *arguments, result.size, result)
    return result
