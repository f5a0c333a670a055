"""Keeping the first shell of a solid that is being refined.

The area of a measured first peak is seldom right to better than a few per cent, and the valley behind it
holds ripples. A fit would follow both by pulling a few bonds apart, or a few atoms off their sites. So where
the data and the start agree that the valley is all but empty, the fit pays for filling it.
"""

from __future__ import annotations

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdopt.normalisation import ball_volume
from mdopt.pairs import Engine, Recount
from mdopt.targets.scattering.gap import Valley

log = logging.getLogger(__name__)

STIFFNESS = 3.0
_MOST_BONDS = 8.5
"""Per atom. With more, the shell is one of close packing, whose thermal tails do reach into the valley."""
_EMPTY = 0.05
"""The mean g across the valley."""


class Bonds(NamedTuple):
    valley: Valley
    per_pair: np.ndarray
    """(channels,) 1 / N for the channels that are kept out of the valley, and otherwise 0."""
    allowed: float

    def penalty(self, nodes: np.ndarray) -> Callable[[np.ndarray, np.ndarray], float]:
        """STIFFNESS · max(fill − allowed, 0)² of node weights; its derivative is added to `cotangent`."""
        shape = np.outer(self.per_pair, self.valley.hump(nodes))

        def add(weights: np.ndarray, cotangent: np.ndarray) -> float:
            excess = max(float(np.einsum("cn,cn->", shape, weights)) - self.allowed, 0.0)
            cotangent += 2 * STIFFNESS * excess * shape
            return STIFFNESS * excess**2

        return add


def bonds_to_keep(valley: Valley, seen: np.ndarray, engine: Engine, source: str) -> Bonds | None:
    """For those of the channels `seen` that start with bonds below the valley and next to no pairs in it."""
    structure = engine.structure
    if structure.weights is not None:
        return None
    edges = np.append(0, np.linspace(valley.low, valley.high, 201))
    counts = Recount(engine, engine.backend.to_device(structure.positions), valley.high).counts(edges)
    hump = valley.hump((edges[1:-1] + edges[2:]) / 2)
    densities = engine.pair_densities(valley.high)
    fill = (counts[:, 1:] * hump).sum(axis=1)
    uniform = densities * (np.diff(ball_volume(edges[1:], 3)) * hump).sum()
    kept = seen & (counts[:, 0] > densities * ball_volume(edges[1], 3) / 2) & (fill < _EMPTY * uniform)
    if not kept.any():
        return None
    close_packed = 2 * counts[:, 0].sum() / structure.count > _MOST_BONDS
    allowed = max(fill[kept].sum(), close_packed * valley.g * uniform[seen].sum())
    log.info(
        "%s: the data and the start have few pairs from %.3g to %.3g, so the fit keeps the bonds below that",
        source, valley.low, valley.high,
    )  # fmt: skip
    return Bonds(valley, kept / structure.count, float(allowed) / structure.count)
