"""How many pairs independent uniform particles would have."""

from __future__ import annotations

import itertools
import math
from typing import TypeVar

import numpy as np

from mdopt.structure import Structure
from mdopt_kernels.brick import shortest_edges

Length = TypeVar("Length", float, np.ndarray)


def ball_volume(radius: Length, dimensions: int) -> Length:
    return math.pi * radius**2 if dimensions == 2 else 4 / 3 * math.pi * radius**3


def reaches_own_images(box: np.ndarray, cutoff: float) -> bool:
    steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=len(box)) if any(step)])
    return bool(cutoff >= np.linalg.norm(steps @ shortest_edges(box), axis=1).min())


def pair_densities(
    structure: Structure, by_species: bool, cutoff: float, weighted: bool = True
) -> np.ndarray:
    """(channels,) expected pairs per volume of shell, counting each with the product of its weights.

    W_A W_B / V between two species and (W² − Σw²) / 2V within one, where W = Σw. Once the cutoff reaches
    a whole lattice vector, particles pair with their own images too, and Σw² is not subtracted.
    """
    weights = structure.weights if weighted and structure.weights is not None else np.ones(structure.count)
    types = structure.types if by_species else np.zeros(structure.count, int)
    sums, squares = np.bincount(types, weights), np.bincount(types, weights**2)
    pairs = np.outer(sums, sums)
    np.fill_diagonal(pairs, (sums**2 - (0 if reaches_own_images(structure.box, cutoff) else squares)) / 2)
    return pairs[np.tril_indices(len(sums))] / structure.volume
