"""Any periodic box as a rectangular brick.

Turn the box so that its rows are a = (ax, ay, az), b = (0, by, bz), c = (0, 0, cz). Subtracting whole
multiples of a, then b, then c brings any point into [0, ax) × [0, by) × [0, cz), so cells can be
rectangular in every box, and skew shows only in the shifts between images.
"""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple, TypeVar

import numpy as np

Length = TypeVar("Length", float, np.ndarray)


class Brick(NamedTuple):
    axes: np.ndarray
    """(D, 3) with orthonormal rows: positions @ axes are coordinates in the brick's frame.

    A 2D system lies in the plane x = 0. An orthorhombic box gives a permutation, which rounds nothing.
    """
    edges: np.ndarray
    """(3, 3) upper triangular with a positive diagonal: a, b, c. In 2D, a is a placeholder."""


def shortest_edges(box: np.ndarray) -> np.ndarray:
    """Short edge vectors of the same lattice, by pairwise reduction, in order of rising length."""
    edges = np.array(box, dtype=np.float64)
    changed = True
    while changed:
        changed = False
        for row, other in itertools.permutations(range(len(edges)), 2):
            overlap = edges[row] @ edges[other] / (edges[other] @ edges[other])
            if abs(overlap) > 0.5 + 1e-9:
                edges[row] -= round(overlap) * edges[other]
                changed = True
    return edges[np.argsort(np.linalg.norm(edges, axis=1), kind="stable")]


def brick_of(box: np.ndarray) -> Brick:
    edges = shortest_edges(box)
    dimensions = len(edges)
    axes = np.zeros((dimensions, 3))
    for axis, edge in zip((2, 1, 0), edges[::-1], strict=False):
        normal = edge - axes @ (edge @ axes)
        axes[:, axis] = normal / np.linalg.norm(normal)
    turned = np.eye(3)
    turned[3 - dimensions :] = edges @ axes
    return Brick(axes, np.triu(turned))


def ball_volume(radius: Length, dimensions: int) -> Length:
    return math.pi * radius**2 if dimensions == 2 else 4 / 3 * math.pi * radius**3
