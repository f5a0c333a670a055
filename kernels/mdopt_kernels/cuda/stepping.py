"""The launches of motion.cu."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mdopt_kernels.cuda.program import SUMMING_THREADS, Program, blocks_for
from mdopt_kernels.interface import Array, Bath, Limits, Moved
from mdopt_kernels.motion import BLOCKED, FASTEST, INSIDE, TAUT, check_shapes

_MOST_BLOCKS = 512  # enough to fill any card, and their sums are soon fetched


def _arguments(limits: Limits, shape: tuple[int, int]) -> tuple[dict[str, Any], Array, Array]:
    tether = {"length": limits.tether, "inside": INSIDE * limits.tether, "taut": TAUT * limits.tether}
    return tether | {"count": shape[0], "dimensions": shape[1]}, limits.home, limits.fixed


def _contiguous(program: Program, arrays: list[Array | None]) -> list[Array | None]:
    return [None if each is None else program.card.cupy.ascontiguousarray(each) for each in arrays]


def apply_limits(program: Program, limits: Limits, positions: Array, gradient: Array | None) -> Array:
    """The usable gradient, or without one the confined positions."""
    shape = check_shapes(limits, [positions, gradient])
    with program.card.active():
        results, inputs = (
            program.card.cupy.empty(shape, np.float64),
            _contiguous(program, [positions, gradient]),
        )
        program.launch("apply_limits", blocks_for(shape[0]), *_arguments(limits, shape), *inputs, results)
    return results


def langevin(program: Program, limits: Limits, bath: Bath, vectors: list[Array], key: np.ndarray) -> Moved:
    """`vectors` are the positions, the velocities and the force."""
    card, shape, numbers = program.card, check_shapes(limits, vectors, bath.temperatures), bath._asdict()
    blocks, temperatures = min(-(-shape[0] // SUMMING_THREADS), _MOST_BLOCKS), numbers.pop("temperatures")
    numbers |= {"blocked": BLOCKED * bath.step, "fastest": FASTEST}
    with card.active():
        moved, sped = (card.cupy.empty(shape, np.float64) for _ in range(2))
        temperatures, *vectors = _contiguous(program, [temperatures, *vectors])
        sums, fetch = card.outbox.reserve(blocks, 3)
        arguments = *_arguments(limits, shape), numbers, temperatures, *key, *vectors
        program.launch_summing("step_langevin", blocks, *arguments, moved, sped, sums)
    heat, kick, strength = fetch().sum(axis=0).tolist()
    return Moved(moved, sped, heat, kick, math.isfinite(strength))
