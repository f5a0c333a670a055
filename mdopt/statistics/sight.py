"""Pairs along a line of sight: weighted by their angle to it, or counted in a cylinder around it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.statistics.base import Reading
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Quadrature, Resolution
from mdopt_kernels.interface import Array, PairSums, Precision
from mdopt_kernels.sight import Sight

LEGENDRE = {0: (1, 0, 0), 2: (-1 / 2, 3 / 2, 0), 4: (3 / 8, -30 / 8, 35 / 8)}
"""The coefficients of 1, μ² and μ⁴ in each polynomial."""
_MOST_STRETCH = 16.0  # for a flat cylinder: a far longer box would need as many more cells


def multipole_factors(poles: Sequence[int]) -> np.ndarray:
    """(poles, 3): (2l + 1) Lₗ(μ) in powers of μ²."""
    return np.array([np.multiply(2 * pole + 1.0, LEGENDRE[pole]) for pole in poles])


def _search(
    engine: Engine, at: Configuration, sight: Sight, cutoff: float, precision: Precision | None = None
) -> tuple[PairSums, Array | None]:
    """With the (3,) factors on the coordinates that it was made in, if there are any.

    The sphere around a long cylinder is nearly all waste. Squeezing space along the axis until depth = cutoff / √2
    leaves the least, and a power of two near that changes no digit.
    """
    if not sight.depth:
        return engine.search(at, cutoff, precision).along(sight), None
    squeeze = min(2.0 ** round(math.log2(cutoff / (math.sqrt(2) * sight.depth))), _MOST_STRETCH)
    factors = np.where(np.arange(3) == sight.axis, squeeze, 1)
    on_device = engine.backend.to_device(factors)
    sight = Sight(sight.axis, *(squeeze * each for each in sight[1:]))
    at = replace(at, positions=at.positions * on_device, box=at.box * factors)
    return engine.search(at, sight.reach(cutoff), precision).along(sight), on_device


class SightNeed(NamedTuple):
    sight: Sight
    resolution: Resolution


class Sighted:
    """Its value joins the flattened (channels, layers, nodes) node weights of each sight, on the host."""

    def __init__(self, engine: Engine, needs: Sequence[SightNeed]) -> None:
        self._engine = engine
        self._quadratures = {
            sight: Quadrature(
                [n.resolution for n in needs if n.sight == sight], engine.channels * sight.layers
            )
            for sight in dict.fromkeys(need.sight for need in needs)
        }
        sizes = [
            engine.channels * sight.layers * len(each.nodes) for sight, each in self._quadratures.items()
        ]
        ends = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        self._parts = {sight: slice(*each) for sight, each in zip(self._quadratures, ends, strict=True)}
        self._size = sum(sizes)

    def nodes(self, sight: Sight) -> np.ndarray:
        return self._quadratures[sight].nodes

    def select(self, sight: Sight, value: np.ndarray) -> Reading:
        """One sight's (channels, layers, nodes), whose pullback leads to the whole value."""

        def widen(cotangent: np.ndarray) -> np.ndarray:
            whole = np.zeros(self._size)
            whole[self._parts[sight]] = cotangent.ravel()
            return whole

        return Reading(value[self._parts[sight]].reshape(self._engine.channels, sight.layers, -1), widen)

    def _read(self, at: Configuration, sight: Sight) -> tuple[np.ndarray, Callable[[np.ndarray], Array]]:
        quadrature = self._quadratures[sight]
        pairs, factors = _search(self._engine, at, sight, quadrature.grid.cutoff)
        moments = pairs.moments(quadrature.grid)

        def pullback(cotangent: np.ndarray) -> Array:
            table = quadrature.table(cotangent[self._parts[sight]].reshape(-1, len(quadrature.nodes)))
            gradient = pairs.pullback(quadrature.grid, table.reshape(moments.shape))
            return gradient if factors is None else gradient * factors

        return quadrature.weights(np.concatenate(moments)).ravel(), pullback

    def __call__(self, at: Configuration) -> Reading:
        values, (first, *others) = zip(*(self._read(at, sight) for sight in self._parts), strict=True)
        return Reading(
            np.concatenate(values), lambda slope: sum((each(slope) for each in others), first(slope))
        )

    @staticmethod
    def exact(engine: Engine, at: Configuration, reach: float) -> Configuration:
        """Each term makes its own count, by `sighted_counts`."""
        return at


def sighted_counts(engine: Engine, at: Configuration, sight: Sight, edges: np.ndarray) -> np.ndarray:
    """(channels, layers, bins), exactly."""
    return _search(engine, at, sight._replace(taper=0), float(edges[-1]), "double")[0].counts(edges)
