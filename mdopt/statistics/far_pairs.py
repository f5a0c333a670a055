"""The histogram of all of a cluster's pairs, estimated at a cost that grows only as the number of particles.

The particles are dealt at random into groups, and every pair inside a group is counted. Each pair has the same
chance to be, so the estimate has no bias, and as each particle takes part equally the cluster's shape is exact.
"""

import math

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.space import enclosing_box
from mdopt.statistics.engine import Engine
from mdopt.statistics.quadrature import Quadrature
from mdopt.statistics.weighting import Weighting

GROUP = 10_000
"""Particles. The noise that this leaves in G(r) is about 0.002 / Å², however many groups there are."""
MOST_COUNTED = 30_000
"""Particles, all of whose pairs take about a second to count."""


def estimated_weights(engine: Engine, at: Configuration, quadrature: Quadrature) -> np.ndarray:
    """(channels, nodes) node weights; exact up to MOST_COUNTED particles."""
    backend, grid, count = engine.backend, quadrature.grid, engine.structure.count
    groups = 1 if count <= MOST_COUNTED else math.ceil(count / GROUP)
    moments, counted = 0.0, 0
    for members in np.array_split(np.random.default_rng(0).permutation(count), groups):
        rows = backend.to_device(members)
        positions, types = at.positions[rows], at.types[rows] if engine.species_count > 1 else None
        weighting = Weighting(
            backend, types, engine.species_count, None if engine.weights is None else engine.weights[rows]
        )
        pairs = weighting.search(
            enclosing_box(positions, grid.cutoff), positions, grid.cutoff, engine.precision
        )
        moments, counted = moments + pairs.moments(grid), counted + math.comb(len(members), 2)
    return quadrature.weights(np.asarray(moments)) * (math.comb(count, 2) / counted)
