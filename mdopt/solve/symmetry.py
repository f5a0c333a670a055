"""Starts whose gradient vanishes by symmetry: perfect lattices, and particles on top of each other."""

import math

from mdopt.analysis.lattice import starts_on_lattice
from mdopt.model.configuration import Configuration
from mdopt.solve.problem import Problem

_SHAKE = 0.02  # in spacings: about a crystal's thermal motion
_NUDGE = 0.002  # the same for a cluster whose thermal motion is in its widths already
_COINCIDENT = 1e-9  # in spacings


def break_symmetry(problem: Problem, at: Configuration) -> Configuration:
    """Shake every particle of a start that is a lattice, and otherwise only those that coincide.

    `at` is the start, or another random one like it.
    """
    backend, nearest = problem.backend, problem.engine.nearest_at_start
    lattice = starts_on_lattice(problem.engine)
    spacing = problem.engine.local_spacing if lattice else problem.engine.space.spacing
    shaken = nearest < (math.inf if lattice else _COINCIDENT * spacing)
    if not bool(shaken.any()):
        return at
    cluster = problem.steering.cluster
    size = (_NUDGE if cluster and cluster.is_near_data else _SHAKE) * spacing
    noise = backend.normal(problem.config.seed, 0, at.positions.shape)
    return at.moved(problem.freedom.confine(at.positions + noise * (shaken * size)[:, None]))
