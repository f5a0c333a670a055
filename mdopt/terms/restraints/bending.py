"""The angle between two bonds."""

from mdopt.statistics.engine import lengths
from mdopt.statistics.neighbours import directions
from mdopt_kernels.interface import Array, Backend


def bend(backend: Backend, vectors: Array, left: Array, right: Array) -> Array:
    """The (T,) angles in radians between the rows `left` and `right` of (M, D) `vectors`."""
    xp, units = backend.xp, directions(vectors, lengths(vectors))
    u, v = units[left], units[right]
    return xp.arccos(xp.clip(sum(u[:, axis] * v[:, axis] for axis in range(u.shape[1])), -1.0, 1.0))
