"""The rules of `mdopt_kernels.shells`, in flat loops over a list of pairs.

An arm is a pair seen from one of its ends, and has the number 2 · pair + side. Each rule first picks its arms
without a branch, since mispredicted ones would cost more than the arithmetic. Unsigned indices spare numba's check
for negative ones. One thread does it all, so nothing depends on their number.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy import uint64

from mdopt_kernels.bonded import Later
from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.cpu.scalar import get, put
from mdopt_kernels.cpu.vector import lane_count
from mdopt_kernels.interface import Listing
from mdopt_kernels.shells import ONE, OTHER, SUMS, Labels, Ranking, Rule, Wall, image_distance, roles_of

_WORD = 62  # arms that are tested before any is listed: a load may wait for every store before it
_LEAST_SINE = 1e-7  # where the rounding of a cosine leaves an angle no direction


class Measured(NamedTuple):
    ends: np.ndarray
    """(2M,) the centre of each arm. The arm with the other side has its far end."""
    kinds: np.ndarray
    """(2M,) the centre's species times their number, plus that of the far end."""
    lengths: np.ndarray
    """(M,) of the pairs."""
    vectors: np.ndarray
    """(M, D) of the even arms."""


@Kernel
def _measure(first: np.ndarray, second: np.ndarray, species: np.ndarray, count: int, pairs: Measured) -> None:
    for pair in range(len(first)):
        one, other = species[uint64(first[pair])], species[uint64(second[pair])]
        pairs.ends[2 * pair], pairs.ends[2 * pair + 1] = first[pair], second[pair]
        pairs.kinds[2 * pair], pairs.kinds[2 * pair + 1] = one * count + other, other * count + one
        x, y, z = _vector(pairs, uint64(pair), 1.0)
        pairs.lengths[pair] = math.sqrt(x * x + y * y + z * z)


@Kernel
def _pick(pairs: Measured, reaches: np.ndarray, both_sides: bool, arms: np.ndarray) -> int:
    """Lists the arms that are shorter than the reach of their kind, and returns their number."""
    count, step = 0, 1 if both_sides else 2
    for first in range(0, len(pairs.kinds), _WORD):
        chosen = 0
        for arm in range(first, min(first + _WORD, len(pairs.kinds)), step):
            chosen |= (get(pairs.lengths, arm >> 1) < get(reaches, get(pairs.kinds, arm))) << arm - first
        while chosen:
            put(arms, count, first + lane_count(~chosen & chosen - 1))
            count, chosen = count + 1, chosen & chosen - 1
    return count


@Kernel
def _drop_inside(
    pairs: Measured, positions: np.ndarray, molecules: np.ndarray, image: float, arms: np.ndarray
) -> int:
    """Keeps those of the even `arms` that join two molecules, or one to its image, and returns their number."""
    count = 0
    for arm in arms:
        first, second, shift = pairs.ends[arm], pairs.ends[arm + 1], 0.0
        for axis in range(positions.shape[1]):
            shift += (positions[second, axis] - positions[first, axis] - pairs.vectors[arm >> 1, axis]) ** 2
        arms[count] = arm
        count += (molecules[first] != molecules[second]) | (shift > image * image)
    return count


@Kernel
def _group(pairs: Measured, picked: np.ndarray, starts: np.ndarray, arms: np.ndarray) -> None:
    """Sorts by centre: those of n go from starts[n] up to starts[n + 1]. `starts` comes as zeros."""
    for arm in picked:
        starts[pairs.ends[arm]] += 1
    for centre in range(1, len(starts)):
        starts[centre] += starts[centre - 1]
    for arm in picked:
        starts[pairs.ends[arm]] -= 1
        arms[starts[pairs.ends[arm]]] = arm


@inlined
def _vector(pairs: Measured, pair: Any, scale: float) -> tuple[float, float, float]:
    vectors = pairs.vectors
    return (
        scale * vectors[pair, 0],
        scale * vectors[pair, 1],
        scale * vectors[pair, 2] if vectors.shape[1] > 2 else 0.0,
    )


@inlined
def _length(pairs: Measured, arm: Any) -> float:
    return pairs.lengths[uint64(arm >> 1)]


@inlined
def _along(pairs: Measured, arm: Any, size: float) -> tuple[float, float, float]:
    """A vector of this size along an arm; zero for coincident particles."""
    length = _length(pairs, arm)
    return _vector(pairs, uint64(arm >> 1), (1.0 - 2.0 * (arm & 1)) * size / length if length > 0 else 0.0)


@inlined
def _pull(pairs: Measured, arm: Any, pull: tuple[float, float, float], gradient: np.ndarray) -> None:
    """Adds the derivative by an arm's vector."""
    centre, end = pairs.ends[uint64(arm)], pairs.ends[uint64(arm ^ 1)]
    for axis in range(3):
        if axis < gradient.shape[1]:
            gradient[end, axis] += pull[axis]
            gradient[centre, axis] -= pull[axis]


@Kernel
def _wall(pairs: Measured, arms: np.ndarray, reach: float, slope: float, gradient: np.ndarray) -> float:
    """Like the next two, it adds to the `gradient` unless that is empty."""
    total, per_reach = 0.0, 1 / reach
    for arm in arms:
        depth = 1 - _length(pairs, arm) * per_reach
        total += depth * depth
        if len(gradient):
            _pull(pairs, arm, _along(pairs, arm, -2 * slope * depth * per_reach), gradient)
    return total


@Kernel
def _ranking(
    pairs: Measured, arms: np.ndarray, starts: np.ndarray, count: int, numbers: Any, slope: float,
    gradient: np.ndarray,
) -> float:  # fmt: skip
    """Without the cost of 1 for each of the `count` neighbours of every centre."""
    reach, inner, outer, knee, push = numbers
    total, per_span, per_knee, per_rest = 0.0, 1 / (reach - inner), 1 / knee, 1 / (1 - knee)
    for centre in range(len(starts) - 1):
        first, stop = np.int64(starts[centre]), np.int64(starts[centre + 1])
        for last in range(
            stop - 1, first + count - 1, -1
        ):  # the longest go to the end, until `count` are left
            longest, most = last, _length(pairs, arms[uint64(last)])
            for k in range(first, last):
                length = _length(pairs, arms[uint64(k)])
                longest, most = k if length > most else longest, max(length, most)
            arm = arms[uint64(longest)]
            arms[uint64(longest)], arms[uint64(last)] = arms[uint64(last)], arm
            if most < outer:
                depth = (outer - most) * per_span
                bent = min(depth, knee)
                total += push * (bent * bent * per_knee + 2 * (depth - bent))
                if len(gradient):
                    _pull(
                        pairs,
                        arm,
                        _along(pairs, arm, -2 * push * slope * bent * per_knee * per_span),
                        gradient,
                    )
        for k in range(first, min(first + count, stop)):
            arm = arms[uint64(k)]
            depth = max((_length(pairs, arm) - inner) * per_span, 0.0)
            bent = min(depth, knee)
            beyond = depth - bent
            total += bent * bent * per_knee + beyond * (2 - per_rest * beyond) - 1
            if len(gradient):
                tension = 2 * slope * (bent * per_knee - per_rest * beyond) * per_span
                _pull(pairs, arm, _along(pairs, arm, tension), gradient)
    return total


@Kernel
def _bending(
    pairs: Measured, arms: np.ndarray, starts: np.ndarray, roles: np.ndarray, numbers: Any, slopes: Any,
    room: np.ndarray, gradient: np.ndarray,
) -> tuple[float, float, float, float]:  # fmt: skip
    """`roles` are those of the far end, by an arm's kind.

    `room` has a row for each arm of a centre: its unit vector, its presence, and the derivatives by those four.
    """
    reach, fade, ideal, spread, cap, narrowest = numbers
    per_fade, per_spread, per_cap = 1 / fade, 1 / spread, 1 / cap
    weights = misses = squares = pinches = 0.0
    for centre in range(len(starts) - 1):
        own = arms[starts[centre] : starts[centre + 1]]
        for k in range(len(own)):
            t = min((reach - _length(pairs, own[k])) * per_fade, 1.0)
            room[k, 0], room[k, 1], room[k, 2] = _along(pairs, own[k], 1.0)
            room[k, 3], role = t * t * (3 - 2 * t), roles[pairs.kinds[own[k]]]
            room[k, 4] = room[k, 5] = room[k, 6] = room[k, 7] = 0.0
            sought = OTHER * (role & ONE > 0) | ONE * (role & OTHER > 0)
            for j in range(k):
                if not roles[pairs.kinds[own[j]]] & sought:
                    continue
                cosine = room[k, 0] * room[j, 0] + room[k, 1] * room[j, 1] + room[k, 2] * room[j, 2]
                angle, weight = math.acos(min(max(cosine, -1.0), 1.0)), room[k, 3] * room[j, 3]
                z, pinch = (angle - ideal) * per_spread, max(narrowest - angle, 0.0)
                root = math.sqrt(1 + (z * per_cap) ** 2)
                square = 2 * cap * cap * (root - 1)
                weights, misses = weights + weight, misses + weight * z
                squares, pinches = squares + weight * square, pinches + weight * pinch * pinch
                if len(gradient):
                    value = slopes[0] + slopes[1] * z + slopes[2] * square + slopes[3] * pinch * pinch
                    torque = (slopes[1] + slopes[2] * 2 * z / root) * per_spread - slopes[3] * 2 * pinch
                    torque *= weight / math.sqrt(max(1 - cosine * cosine, _LEAST_SINE**2))
                    for axis in range(3):
                        room[k, 4 + axis] += torque * (room[k, axis] * cosine - room[j, axis])
                        room[j, 4 + axis] += torque * (room[j, axis] * cosine - room[k, axis])
                    room[k, 7] += value * room[j, 3]
                    room[j, 7] += value * room[k, 3]
        for k in range(len(own) if len(gradient) else 0):
            length = _length(pairs, own[k])
            t, turn = min((reach - length) * per_fade, 1.0), 1 / length if length > 0 else 0.0
            fading = room[k, 7] * 6 * t * (1 - t) * per_fade
            x, y = turn * room[k, 4] - fading * room[k, 0], turn * room[k, 5] - fading * room[k, 1]
            _pull(pairs, own[k], (x, y, turn * room[k, 6] - fading * room[k, 2]), gradient)
    return weights, misses, squares, pinches


class CpuShells:
    """See `shells.ShellSums`."""

    def __init__(
        self, listing: Listing, box: np.ndarray, positions: np.ndarray, labels: Labels, rules: Sequence[Rule]
    ) -> None:
        self._labels, self._rules, self._shape = labels, rules, positions.shape
        count, species = len(listing.first), np.require(labels.species, np.int32, ["C", "W"])
        self._index = index = np.dtype(np.uint32 if 2 * count < 2**32 else np.uint64)
        ends, kinds = np.empty((2, 2 * count), index)
        self._pairs = Measured(ends, kinds, np.empty(count), listing.vectors)
        _measure[index.char](listing.first, listing.second, species, labels.species_count, self._pairs)
        room = np.empty(2 * count + 1, index)
        self._picked = [self._pick(rule, box, positions, room) for rule in rules]

    def _pick(self, rule: Rule, box: np.ndarray, positions: np.ndarray, room: np.ndarray) -> Any:
        """A wall's arms; for another rule, its arms by centre and where each centre's start."""
        pairs, labels, index, is_wall = self._pairs, self._labels, self._index, isinstance(rule, Wall)
        reaches = rule.reach * roles_of(rule, labels.species_count).looks.ravel()
        arms = room[: _pick[index.char](pairs, reaches, not is_wall, room)]
        if not is_wall:
            grouped, starts = np.empty_like(arms), np.zeros(len(positions) + 1, index)
            _group[index.char](pairs, arms, starts, grouped)
            return grouped, starts
        if labels.molecules is not None:
            inside = np.require(positions, np.float64, ["C", "W"]), labels.molecules, image_distance(box)
            arms = arms[: _drop_inside[index.char](pairs, *inside, arms)]
        return arms.copy()

    def _apply(self, rule: Rule, picked: Any, slopes: list[float], gradient: np.ndarray) -> Sequence[float]:
        pairs, variant, count = self._pairs, self._index.char, self._labels.species_count
        if isinstance(rule, Wall):
            return _wall[variant](pairs, picked, float(rule.reach), slopes[0], gradient), 0, 0, 0
        if isinstance(rule, Ranking):
            numbers = tuple(map(float, (rule.reach, *rule[4:])))
            total = _ranking[variant](
                pairs, *picked, min(rule.wanted, len(picked[0])), numbers, slopes[0], gradient
            )
            centres = (
                0
                if len(gradient)
                else sum(np.count_nonzero(self._labels.species == each) for each in set(rule.centres))
            )
            return total + rule.wanted * centres, 0, 0, 0
        roles, room = np.tile(roles_of(rule, count).bits, count), np.empty((np.diff(picked[1]).max(), 8))
        numbers = tuple(map(float, rule[3:]))
        return _bending[variant](pairs, *picked, roles, numbers, tuple(slopes), room, gradient)

    def sums(self) -> Later:
        unwanted = [0.0] * SUMS, np.empty((0, self._shape[1]))
        return lambda: np.array(
            [self._apply(*each, *unwanted) for each in zip(self._rules, self._picked, strict=True)]
        )

    def pullback(self, slopes: np.ndarray) -> np.ndarray:
        gradient = np.zeros(self._shape)
        for each in zip(self._rules, self._picked, slopes.astype(float).tolist(), strict=True):
            self._apply(*each, gradient)
        return gradient
