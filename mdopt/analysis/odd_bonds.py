"""The few particles of a cage or a small network that have one bond more or fewer than all the rest."""

import math

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.molecules import BONDED
from mdopt.statistics.engine import Engine, lengths

_RIM = 2.0  # times √n: a surface holds more of n particles, and so does the edge of a sheet
_FEW = 0.25  # of a species: with more exceptions there is no rule


def oddly_bonded(engine: Engine, at: Configuration) -> np.ndarray:
    """Their rows; none of a species whose particles differ anyway, as at the surface of a solid."""
    to_host = engine.backend.to_host
    types, nearest = to_host(at.types), to_host(engine.nearest_distances(at))
    species = [types == each for each in np.unique(types)]
    longest, is_odd = np.zeros(len(types)), np.zeros(len(types), bool)
    for members in species:
        longest[members] = BONDED * np.median(nearest[members])
    if not longest.any():
        return np.flatnonzero(is_odd)
    first, second, vectors = map(to_host, engine.neighbours(at, longest.max(), "double").listing())
    is_bond = lengths(vectors) < np.maximum(longest[first], longest[second])
    bonds = np.bincount(np.append(first[is_bond], second[is_bond]), minlength=len(types))
    for members in species:
        excess = bonds[members] - np.bincount(bonds[members]).argmax()
        if np.count_nonzero(excess) <= min(_RIM * math.sqrt(len(excess)), _FEW * len(excess)):
            is_odd[members] = np.abs(excess) == 1
    return np.flatnonzero(is_odd)
