"""Normal numbers inside a kernel: to rounding those of NumPy's default generator, at a fraction of the cost.

The bits come from PCG64 (O'Neill, 2014), and a ziggurat of 256 layers (Marsaglia and Tsang, 2000) shapes them.
Keeping to NumPy's sequence lets a stored run go on with the noise that it would have had.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from mdopt_kernels.cpu.compile import helper, inlined, intrinsic

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_LAYERS, _TAIL = 256, 3.6541528853610088  # the tail begins where that many layers of equal area close
_PLACES = 2.0**52  # across a layer


def _ziggurat() -> np.ndarray:
    """For each layer: the width of a place, how many places lie wholly under the curve, and its floor.

    Layer 0 is the base, widened by the area of the tail. The others run from the top down.
    """
    floor = math.exp(-0.5 * _TAIL**2)
    area = _TAIL * floor + math.sqrt(math.pi / 2) * math.erfc(_TAIL / math.sqrt(2))
    edges = [_TAIL]
    for _ in range(_LAYERS - 2):
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-0.5 * edges[-1] ** 2))))
    rising = np.array([0, *reversed(edges)])
    widths, inner = np.append(area / floor, rising[1:]), np.append(_TAIL, rising[:-1])
    return np.column_stack([widths / _PLACES, inner / widths * _PLACES, np.exp(-0.5 * rising**2)])


ZIGGURAT = _ziggurat()


def seeded(entropy: list[int]) -> np.ndarray:
    """(4,) uint64: the generator's state and increment, each with its low word first."""
    state = np.random.PCG64(entropy).state["state"]
    return np.array([state[key] >> shift & 2**64 - 1 for key in ("state", "inc") for shift in (0, 64)], "u8")


@intrinsic
def _advanced(typing: Any, generator: Any) -> Any:
    """From the four words of a generator, the next four and 64 random bits."""
    result = types.Tuple([generator, types.int64])

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word, wide = ir.IntType(64), ir.IntType(128)
        words = [builder.extract_value(arguments[0], k) for k in range(4)]
        state, increment = (
            builder.or_(builder.zext(low, wide), builder.shl(builder.zext(high, wide), wide(64)))
            for low, high in (words[:2], words[2:])
        )
        state = builder.add(builder.mul(state, wide(_MULTIPLIER)), increment)
        low, high = builder.trunc(state, word), builder.trunc(builder.lshr(state, wide(64)), word)
        mixed, turn = builder.xor(low, high), builder.lshr(high, word(58))
        bits = builder.or_(
            builder.lshr(mixed, turn), builder.shl(mixed, builder.and_(builder.neg(turn), word(63)))
        )
        following = context.make_tuple(builder, generator, [low, high, *words[2:]])
        return context.make_tuple(builder, result, [following, bits])

    return result(generator), emit


@inlined
def _uniform(generator: Any) -> Any:
    generator, bits = _advanced(generator)
    return generator, (bits >> 11 & 2**53 - 1) * 2.0**-53


@helper
def fill_normal(seed: np.ndarray, ziggurat: np.ndarray, numbers: np.ndarray) -> None:
    generator, filled = (seed[0], seed[1], seed[2], seed[3]), 0
    while filled < len(numbers):
        generator, bits = _advanced(generator)
        layer, place = bits & _LAYERS - 1, np.float64(bits >> 9 & 2**52 - 1)
        size, sign = place * ziggurat[layer, 0], bits >> 7 & 2
        if place >= ziggurat[layer, 1]:
            if layer:
                generator, height = _uniform(generator)
                floor = ziggurat[layer, 2]
                if floor + height * (ziggurat[layer - 1, 2] - floor) >= math.exp(-0.5 * size * size):
                    continue
            else:
                beyond, room = 0.0, 0.0
                while 2 * room <= beyond * beyond:
                    generator, first = _uniform(generator)
                    generator, second = _uniform(generator)
                    beyond, room = -math.log1p(-first) / _TAIL, -math.log1p(-second)
                size, sign = _TAIL + beyond, bits >> 16 & 2
        numbers[filled] = size * (1 - sign)  # a branch on the sign would be mispredicted half the time
        filled += 1
