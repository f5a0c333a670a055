"""Which neighbours count as the first shell, and the numbers and angles that they make."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdopt.statistics.engine import lengths
from mdopt.statistics.smoothing import Banded
from mdopt_kernels.interface import Listing

ANGLE_EDGES = np.linspace(0, 180, 61)
ANGLES = (ANGLE_EDGES[1:] + ANGLE_EDGES[:-1]) / 2
MOST_CENTRES = 20_000
"""Angles are taken around this many centres at most."""
_NEIGHBOURS = 0.3, 30  # a shell with fewer is noise, and one with more is no first shell
_SMOOTHING = 0.03  # of r: calms counting noise without moving a peak
_PEAK_G, _PEAK_NEIGHBOURS = 1.3, 0.1  # a peak has begun when both are passed, which a stray pair cannot do
_RISE, _FALL = (
    1.3,
    1.6,
)  # its top is within the first ratio of that distance, and its end within the second of the top
_FLOOR, _DIP = (
    0.03,
    0.7,
)  # in g, what counts as the level of the minimum; and how far below the top that must be
_AS_NEAR = 1.2  # peaks within this ratio of a species' nearest are of its first shell


class Asked(NamedTuple):
    """A `coordination` restraint on (centre, partner), or an `angle` one on (end, centre, end)."""

    species: tuple[str, ...]
    cutoff: float
    value: float


def asked_by(restraints: Iterable[Mapping[str, Any]]) -> list[Asked]:
    """From a stored config's restraints."""
    keys = {"coordination": ("pair", "count"), "angle": ("triplet", "degrees")}
    return [
        Asked(tuple(map(str, each[names])), float(each["cutoff"]), float(each[value]))
        for each in restraints
        for kind, (names, value) in keys.items()
        if each["kind"] == kind
    ]


class Shell(NamedTuple):
    """The `partner` particles within `cutoff` of a `centre`."""

    centre: str
    partner: str
    cutoff: float
    wanted: float | None = None


class Corner(NamedTuple):
    """The angle between two shells of one centre."""

    left: Shell
    right: Shell
    wanted: float | None = None

    @property
    def name(self) -> tuple[str, str, str]:
        return self.left.partner, self.left.centre, self.right.partner


def first_shell(r: np.ndarray, g: np.ndarray, neighbours: np.ndarray) -> tuple[float, float] | None:
    """The first peak of g(r) and the minimum after it, given the running number of `neighbours`; or None."""
    window = Banded(r, (1 - _SMOOTHING) * r, (1 + _SMOOTHING) * r)
    g = window.apply(g) / window.apply(np.ones(len(r)))
    onsets = r[(g > _PEAK_G) & (neighbours > _PEAK_NEIGHBOURS)]
    if not len(onsets):
        return None
    peak = int(np.where((r >= onsets[0]) & (r < _RISE * onsets[0]), g, 0).argmax())
    beyond = np.where((r > r[peak]) & (r < _FALL * r[peak]), g, np.inf)
    floor = np.flatnonzero(beyond <= beyond.min() + _FLOOR)
    end = int(floor[len(floor) // 3])  # in a wide gap, nearer to the shell that it closes
    if beyond.min() > min(1.0, _DIP * g[peak]) or not _NEIGHBOURS[0] < neighbours[end] < _NEIGHBOURS[1]:
        return None
    return float(r[peak]), float(f"{r[end]:.3g}")


def choose(
    first_shells: Mapping[tuple[str, str], tuple[float, float]],
    asked: Sequence[Asked],
    counts: Mapping[str, int],
    most: int | None,
) -> tuple[list[Shell], list[Corner]]:
    """Those that restraints name, and then those between the species that are each other's nearest.

    Of the latter, the `most` that the commonest species make, by their `counts`.
    """
    shells = [Shell(each.species[0], each.species[1], *each[1:]) for each in asked if len(each.species) == 2]
    corners = [
        Corner(Shell(species[1], species[0], cutoff), Shell(species[1], species[2], cutoff), degrees)
        for species, cutoff, degrees in asked
        if len(species) == 3
    ]
    shortest = {
        name: min(peak for pair, (peak, _) in first_shells.items() if name in pair)
        for name in itertools.chain(*first_shells)
    }
    cutoffs = {
        frozenset(pair): end
        for pair, (peak, end) in sorted(first_shells.items(), key=lambda item: item[1])
        if peak <= _AS_NEAR * max(shortest[name] for name in pair)
    }
    cutoffs |= {frozenset(shell[:2]): shell.cutoff for shell in [*(each.left for each in corners), *shells]}
    named = {shell[:2] for shell in shells}
    inferred = [
        Shell(*ends, cutoff)
        for pair, cutoff in cutoffs.items()
        for ends in dict.fromkeys([(min(pair), max(pair)), (max(pair), min(pair))])
        if ends not in named
    ]
    shells += sorted(inferred, key=lambda each: -counts[each.centre] * counts[each.partner])[:most]

    taken = {frozenset([each.left[:2], each.right[:2]]) for each in corners}
    others = [
        Corner(left, right)
        for left, right in itertools.combinations_with_replacement({s[:2]: s for s in shells}.values(), 2)
        if left.centre == right.centre and frozenset([left[:2], right[:2]]) not in taken
    ]
    return shells, corners + sorted(others, key=lambda each: -math.prod(counts[name] for name in each.name))[
        :most
    ]


class Neighbours:
    """The listed pairs of one structure, whose particles have the `types` that index `names`.

    Those whose `depths` in a window are less than a shell's cutoff are no centres, unless that leaves none.
    """

    def __init__(self, listing: Listing, types: np.ndarray, names: Sequence[str], depths: np.ndarray) -> None:
        self._depths = depths
        self.listing, self.distances = listing, lengths(listing.vectors)
        self._types, self._names = types, list(names)
        self.ends = types[listing.first], types[listing.second]

    def _rows(self, shell: Shell) -> list[np.ndarray]:
        """The pairs in the shell whose first particle is the centre, and those whose second is."""
        centre, partner = (self._names.index(name) for name in shell[:2])
        close = self.distances < shell.cutoff
        return [
            np.flatnonzero(close & (a == centre) & (b == partner)) for a, b in (self.ends, self.ends[::-1])
        ]

    def _centres(self, shell: Shell) -> np.ndarray:
        rows = np.flatnonzero(self._types == self._names.index(shell.centre))
        return inner if len(inner := rows[self._depths[rows] >= shell.cutoff]) else rows

    def bonds(self, shell: Shell) -> Listing:
        return Listing(*(column[self._rows(shell)[0]] for column in self.listing))

    def coordination(self, shell: Shell) -> np.ndarray:
        """The share of the centres with 0, 1, 2, ... neighbours."""
        sides = zip(self.listing[:2], self._rows(shell), strict=True)
        counts = np.bincount(np.concatenate([side[rows] for side, rows in sides]), minlength=len(self._types))
        centres = self._centres(shell)
        return np.bincount(counts[centres]) / len(centres)

    def angles(self, corner: Corner) -> np.ndarray:
        """The number of angles in each bin of ANGLE_EDGES."""
        chosen = np.zeros(len(self._types), bool)
        chosen[np.random.default_rng(0).permutation(self._centres(corner.left))[:MOST_CENTRES]] = True
        arms = dict.fromkeys([corner.left[:3], corner.right[:3]])
        parts = []
        for number, arm in enumerate(arms):
            for side, rows, sign in zip(self.listing[:2], self._rows(Shell(*arm)), (1, -1), strict=True):
                rows = rows[chosen[side[rows]] & (self.distances[rows] > 0)]
                units = sign * self.listing.vectors[rows] / self.distances[rows, None]
                parts.append((side[rows], np.full(len(rows), number), units))
        centres, kinds, units = (np.concatenate(column) for column in zip(*parts, strict=True))
        order = centres.argsort(kind="stable")
        centres, kinds, units = centres[order], kinds[order], units[order]

        counts = np.zeros(len(ANGLE_EDGES) - 1)
        for gap in itertools.count(1):
            if not len(rows := np.flatnonzero(centres[gap:] == centres[:-gap])):
                break
            rows = rows[kinds[rows] != kinds[rows + gap]] if len(arms) == 2 else rows
            cosines = np.einsum("nd,nd->n", units[rows], units[rows + gap]).clip(-1, 1)
            counts += np.histogram(np.degrees(np.arccos(cosines)), ANGLE_EDGES)[0]
        return counts
