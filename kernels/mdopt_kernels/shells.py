"""Rules on each particle's nearest neighbours, and the table in which kernels read them.

A rule gives up to four sums over its centres. Sets of species are tuples of their numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

Numbers = tuple[int, ...]
SUMS = 4


class Wall(NamedTuple):
    """Σ (1 − r / reach)² over the pairs within `reach` that join the two sets, and are not inside a molecule."""

    one: Numbers
    other: Numbers
    reach: float


class Ranking(NamedTuple):
    """Σ f((r − inner) / span) over each centre's `wanted` nearest + push · Σ h((outer − r) / span) over the rest.

    span = reach − inner. f and h are 0 below 0, and d² / knee up to the `knee`. From there h goes on straight, and
    f = 1 − (1 − d)² / (1 − knee) levels off at 1, which is also the cost of a neighbour that is not within `reach`.
    """

    centres: Numbers
    neighbours: Numbers
    reach: float
    wanted: int
    inner: float
    outer: float
    knee: float
    push: float


class Bending(NamedTuple):
    """Σ w, Σ w z, Σ w · 2 cap² (√(1 + z² / cap²) − 1) and Σ w (narrowest − θ)₊² over the angles θ at the centres.

    One arm ends on each set. z = (θ − angle) / spread, in radians. w is the product over both arms of 3t² − 2t³,
    with t = min((reach − r) / fade, 1). A straight angle has no direction, and so no gradient.
    """

    centres: Numbers
    one: Numbers
    other: Numbers
    reach: float
    fade: float
    angle: float
    spread: float
    cap: float
    narrowest: float


Rule = Wall | Ranking | Bending


class Labels(NamedTuple):
    """What the rules need to know of the particles, on the device."""

    species: Any
    """(N,) int32."""
    species_count: int
    molecules: Any = None
    """(N,) int64: particles with the same number are inside one molecule, unless one is the other's image."""


class ShellSums(Protocol):
    """Some rules at one set of positions, which must not change while it is in use."""

    def sums(self) -> np.ndarray:
        """(rules, SUMS) float64, with zeros where a rule has fewer."""

    def pullback(self, slopes: np.ndarray) -> Any:
        """(N, D) float64: the gradient of Σ slopes · sums. Coincident particles exert no force on each other."""


WALL, RANKING, BENDING = range(3)
KIND, REACH, SETTINGS, SLOPES, ROLES = 0, 1, 2, 7, 7 + SUMS
"""The first column of each part of a rule's row. From ROLES on, each species has one."""
CENTRE, ONE, OTHER = 1, 2, 4
"""The bits of a role."""


def _parts(rule: Rule, unit: float) -> tuple[int, tuple[Numbers, Numbers, Numbers], tuple[float, ...]]:
    """Its kind, the species in each role, and its numbers."""
    if isinstance(rule, Wall):
        return WALL, (rule.one + rule.other, rule.one, rule.other), (rule.reach / unit,)
    if isinstance(rule, Ranking):
        numbers = rule.reach / unit, rule.wanted, rule.inner / unit, rule.outer / unit, rule.knee, rule.push
        return RANKING, (rule.centres, rule.neighbours, rule.neighbours), numbers
    return BENDING, rule[:3], (rule.reach / unit, rule.fade / unit, *rule[5:])


@functools.lru_cache(maxsize=256)
def _roles(kind: int, sets: tuple[Numbers, Numbers, Numbers], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each species' role, and (species, species) whether a centre of the first looks at the second."""
    centre, one, other = (np.isin(np.arange(count), each) for each in sets)
    looks = np.outer(one, other) | np.outer(other, one) if kind == WALL else np.outer(centre, one | other)
    return CENTRE * centre + ONE * one + OTHER * other, looks


def table_of(rules: Sequence[Rule], species_count: int, unit: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
    """A row for each rule, without slopes; and (species, species) how far any rule looks from one to the other.

    Lengths are given in `unit`.
    """
    table, reaches = np.zeros((len(rules), ROLES + species_count)), np.zeros((species_count, species_count))
    for row, rule in zip(table, rules, strict=True):
        kind, sets, numbers = _parts(rule, unit)
        row[: 1 + len(numbers)] = kind, *numbers
        row[ROLES:], looks = _roles(kind, sets, species_count)
        np.maximum(reaches, numbers[0] * looks, out=reaches)
    return table, reaches


def image_distance(box: np.ndarray) -> float:
    """A pair's vector that differs from that between its positions by more than this leads to an image."""
    return 0.5 / float(np.linalg.norm(np.linalg.inv(box), axis=0).max())
