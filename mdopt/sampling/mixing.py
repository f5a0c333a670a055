"""How much of one structure is left in another."""

from __future__ import annotations

from mdopt.pairs import lengths
from mdopt.problem import Problem
from mdopt_kernels.interface import Array

RADIUS = 0.3
"""In spacings: more than a particle rattles in its cage."""
MIXED, CORRELATED = 0.05, 0.1
"""Overlaps: sampling waits for the first, and frames above the second are called correlated."""


def overlap(problem: Problem, earlier: Array, later: Array) -> float:
    """The share of the free particles that are still within RADIUS of where they were, drift aside."""
    shift = later - earlier
    moving = int((lengths(shift) > 0).sum())
    if not problem.freedom.limited:
        shift = shift - shift.mean(axis=0)
    gone = int((lengths(shift) > RADIUS * problem.structure.spacing).sum())
    return 1 - gone / moving if moving else 1.0
