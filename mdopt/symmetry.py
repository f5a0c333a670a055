"""Starts whose gradient vanishes by symmetry: perfect lattices, and particles on top of each other."""

from __future__ import annotations

from mdopt.problem import Problem
from mdopt_kernels.interface import Array

_SHAKE = 0.02
"""In spacings: about a crystal's thermal motion."""


def break_symmetry(problem: Problem, positions: Array) -> Array:
    """Shake every particle of a lattice, and otherwise only those that coincide."""
    backend, spacing, count = problem.backend, problem.structure.spacing, problem.structure.count
    xp, furthest = backend.xp, 1.2 * spacing
    nearest = problem.engine.neighbours(positions, furthest).nearest()
    # In a lattice, many particles have their nearest neighbour at the very same distance.
    slots = xp.floor(nearest * (10_000 / furthest) + 0.37).astype("int64")
    commonest = float(backend.scatter_add(slots, xp.ones(count), 10_001)[5:-1].max())
    shaken = nearest < (2 * furthest if commonest > max(2, 0.05 * count) else 1e-9 * spacing)
    if not bool(shaken.any()):
        return positions
    noise = backend.normal(problem.config.seed, 0, positions.shape)
    return problem.freedom.confine(positions + noise * (shaken * (_SHAKE * spacing))[:, None])
