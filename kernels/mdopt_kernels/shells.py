"""Rules on each particle's nearest neighbours.

A rule gives up to four sums over its centres. Sets of species are tuples of their numbers.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, Protocol

import numpy as np

from mdopt_kernels.bonded import Later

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

    def sums(self) -> Later:
        """(rules, SUMS) float64, with zeros where a rule has fewer."""

    def pullback(self, slopes: np.ndarray) -> Any:
        """(N, D) float64: the gradient of Σ slopes · sums. Coincident particles exert no force on each other."""


CENTRE, ONE, OTHER = 1, 2, 4


class Roles(NamedTuple):
    bits: np.ndarray
    """(species,) sums of CENTRE, ONE and OTHER. A ranking's neighbours are both of the last two."""
    looks: np.ndarray
    """(species, species) whether a centre of the first looks at the second."""


def roles_of(rule: Rule, species_count: int) -> Roles:
    if isinstance(rule, Wall):
        return _roles(None, rule.one, rule.other, species_count)
    if isinstance(rule, Ranking):
        return _roles(rule.centres, rule.neighbours, rule.neighbours, species_count)
    return _roles(rule.centres, rule.one, rule.other, species_count)


@functools.lru_cache(maxsize=256)
def _roles(centres: Numbers | None, ones: Numbers, others: Numbers, count: int) -> Roles:
    centre, one, other = (
        np.isin(np.arange(count), each) for each in (centres or ones + others, ones, others)
    )
    looks = np.outer(centre, one | other) if centres else np.outer(one, other) | np.outer(other, one)
    return Roles(CENTRE * centre + ONE * one + OTHER * other, looks)


def image_distance(box: np.ndarray) -> float:
    """A pair's vector that differs from that between its positions by more than this leads to an image."""
    return 0.5 / float(np.linalg.norm(np.linalg.inv(box), axis=0).max())
