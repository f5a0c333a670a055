"""Keeping the bonds of a network that is being refined.

The area of a measured first peak is seldom right to better than a few per cent, and the valley behind it holds
ripples. A fit would follow both by pulling bonds apart. So where the data and the start agree that the valley is
all but empty, the fit pays for filling it.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdopt.normalisation import ball_volume, pair_densities
from mdopt.pairs import Engine, Recount

log = logging.getLogger(__name__)

STIFFNESS = 3.0
_MOST_BONDS = 8.5
"""Per atom. With more, the first shell is one of close packing, whose tails do reach into the valley."""
_EMPTY = 0.05
"""The mean g across the valley."""


class Bonds(NamedTuple):
    valley: tuple[float, float]
    per_pair: np.ndarray
    """(channels,) 1 / N for the channels that are kept out of the valley, and otherwise 0."""
    start: float
    """How full it was."""

    def penalty(self, nodes: np.ndarray) -> Callable[[np.ndarray, np.ndarray], float]:
        """STIFFNESS · max(fill − start, 0)² of the node weights. Adds its derivative to the second argument."""
        shape = np.outer(self.per_pair, _hump(nodes, self.valley))

        def add(weights: np.ndarray, cotangent: np.ndarray) -> float:
            excess = max(float(np.einsum("cn,cn->", shape, weights)) - self.start, 0.0)
            cotangent += 2 * STIFFNESS * excess * shape
            return STIFFNESS * excess**2

        return add


def _hump(r: np.ndarray, valley: tuple[float, float]) -> np.ndarray:
    return np.sin(math.pi * np.clip((r - valley[0]) / (valley[1] - valley[0]), 0, 1)) ** 2


def bonds_to_keep(valley: tuple[float, float], seen: np.ndarray, engine: Engine, source: str) -> Bonds | None:
    """For the channels, of those `seen`, that start with a few bonds an atom and next to no pairs in the valley."""
    structure = engine.structure
    if structure.weights is not None:
        return None
    edges = np.append(0, np.linspace(*valley, 201))
    counts = Recount(engine, engine.backend.to_device(structure.positions), valley[1]).counts(edges)
    hump = _hump((edges[1:-1] + edges[2:]) / 2, valley)
    fill, uniform = (counts[:, 1:] * hump).sum(axis=1), (np.diff(ball_volume(edges[1:], 3)) * hump).sum()
    densities = pair_densities(structure, engine.system.species_count > 1, valley[1])
    bonded = counts[:, 0] > densities * ball_volume(edges[1], 3) / 2
    kept = seen & bonded & (fill < _EMPTY * uniform * densities)
    if not kept.any() or 2 * counts[:, 0].sum() / structure.count > _MOST_BONDS:
        return None
    log.info(
        "%s: the data and the start have next to no pairs from %.3g to %.3g, so the fit keeps the bonds below that",
        source, *valley,
    )  # fmt: skip
    return Bonds(valley, kept / structure.count, float(fill[kept].sum()) / structure.count)
