"""Keeping the first shell of a solid that is being refined.

The area of a measured first peak is seldom right to better than a few per cent, and the valley behind it
holds ripples. A fit would follow both by pulling a few bonds apart, or a few atoms off their sites. So where
the data and the start agree that the valley is all but empty, the fit pays for filling it.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Resolution
from mdopt.statistics.radial import Histogram, Recount
from mdopt.terms.base import RadialLoss, RadialTerm
from mdopt.terms.softness import Softness
from mdopt.terms.targets.base import Target
from mdopt_kernels.brick import ball_volume

log = logging.getLogger(__name__)

STIFFNESS = 3.0  # one broken bond in twenty then costs about as much as an Rw of 0.1
_MOST_BONDS = 8.5
"""Per atom. With more, the shell is one of close packing, whose thermal tails do reach into the valley."""
_EMPTY = 0.05
"""The mean g across the valley."""


class Valley(NamedTuple):
    """From the foot of the first peak to that of the second."""

    low: float
    high: float
    g: float = 0.0
    """The mean under the hump."""

    def hump(self, r: np.ndarray) -> np.ndarray:
        return np.sin(math.pi * np.clip((r - self.low) / (self.high - self.low), 0, 1)) ** 2


class KeptValley(RadialTerm):
    """STIFFNESS · max(fill − allowed, 0)², where fill is the pairs per atom under the valley's hump."""

    name = "valley"

    def __init__(self, target: Target, valley: Valley, per_pair: np.ndarray, allowed: float) -> None:
        """`per_pair` is (channels,) 1 / N for the channels that are kept out, and otherwise 0."""
        self.target, self.weight, self._need = target, target.weight, target.need
        self._valley, self._per_pair, self._allowed = valley, per_pair, allowed

    def resolution(self, softness: Softness) -> Resolution:
        return self._need(softness).resolution

    def loss(self, histogram: Histogram, softness: Softness) -> RadialLoss:
        shape = np.outer(self._per_pair, self._valley.hump(histogram.nodes))

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray, None]:
            excess = max(float(np.einsum("cn,cn->", shape, weights)) - self._allowed, 0.0)
            return STIFFNESS * excess**2, 2 * STIFFNESS * excess * shape, None

        return loss


def keep_valley(target: Target, valley: Valley, seen: np.ndarray, engine: Engine) -> list[KeptValley]:
    """For those of the channels `seen` that start with bonds below the valley and next to no pairs in it."""
    structure = engine.structure
    if structure.weights is not None or structure.space.is_open:
        return []
    edges = np.append(0, np.linspace(valley.low, valley.high, 201))
    counts = Recount(engine, engine.start(), valley.high).counts(edges)
    hump = valley.hump((edges[1:-1] + edges[2:]) / 2)
    densities = engine.pair_densities(valley.high)
    fill = (counts[:, 1:] * hump).sum(axis=1)
    uniform = densities * (np.diff(ball_volume(edges[1:], 3)) * hump).sum()
    kept = seen & (counts[:, 0] > densities * ball_volume(edges[1], 3) / 2) & (fill < _EMPTY * uniform)
    if not kept.any():
        return []
    close_packed = 2 * counts[:, 0].sum() / structure.count > _MOST_BONDS
    allowed = max(fill[kept].sum(), close_packed * valley.g * uniform[seen].sum())
    log.info(
        "target %s: the data and the start have few pairs from %.3g to %.3g, so the fit keeps the bonds below that",
        target.name, valley.low, valley.high,
    )  # fmt: skip
    return [KeptValley(target, valley, kept / structure.count, float(allowed) / structure.count)]
