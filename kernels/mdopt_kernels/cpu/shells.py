"""The rules of `mdopt_kernels.shells`, one centre at a time.

An arm is a pair seen from one of its ends. Each centre writes only the pulls on its own arms, and one thread then
adds them up, so nothing depends on the threads.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdopt_kernels.cpu.compile import Kernel, inlined
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.interface import Listing
from mdopt_kernels.shells import (
    CENTRE,
    KIND,
    ONE,
    OTHER,
    RANKING,
    REACH,
    ROLES,
    SETTINGS,
    SLOPES,
    SUMS,
    WALL,
    Labels,
    Rule,
    image_distance,
    table_of,
)

_BLOCK = 2**13  # centres whose sums one thread makes: fewer would not repay waking it
_LEAST_SINE = 1e-7  # where the rounding of a cosine leaves an angle no direction


class Arms(NamedTuple):
    """Those of centre n are the rows from starts[n] up to starts[n + 1]."""

    starts: np.ndarray
    ends: np.ndarray
    """(M,) the particle that each leads to."""
    shapes: np.ndarray
    """(M, 4): the unit vector, which is zero for coincident particles, and the length."""
    inside: np.ndarray
    """(M,) whether it is inside a molecule."""


@inlined
def _vector(vectors: np.ndarray, row: int) -> tuple[float, float, float]:
    return vectors[row, 0], vectors[row, 1], vectors[row, 2] if vectors.shape[1] == 3 else 0.0


@Kernel
def _count_arms(
    pairs: Listing, species: np.ndarray, squares: np.ndarray, kept: np.ndarray, starts: np.ndarray
) -> int:
    """Lists in `kept` the arms that a rule looks at, as 2 · pair + side, and returns their number.

    `starts` comes as zeros, and is left with the end of each centre's rows.
    """
    count = 0
    for pair in range(len(pairs.first)):
        first, second, (x, y, z) = pairs.first[pair], pairs.second[pair], _vector(pairs.vectors, pair)
        square, one, other = x * x + y * y + z * z, species[first], species[second]
        forward, backward = square < squares[one, other], square < squares[other, one]
        kept[count] = 2 * pair
        kept[count + forward] = 2 * pair + 1
        count += forward + backward
        starts[first] += forward
        starts[second] += backward
    for centre in range(1, len(starts)):
        starts[centre] += starts[centre - 1]
    return count


@Kernel
def _fill_arms(
    pairs: Listing, kept: np.ndarray, positions: np.ndarray, molecules: np.ndarray, image: float, arms: Arms
) -> None:
    for code in kept:
        pair, sign = code >> 1, 1 - 2 * (code & 1)
        first, second, (x, y, z) = pairs.first[pair], pairs.second[pair], _vector(pairs.vectors, pair)
        centre = first if sign > 0 else second
        arms.starts[centre] -= 1
        arm, length = arms.starts[centre], math.sqrt(x * x + y * y + z * z)
        scale = sign / length if length > 0 else 0.0
        arms.ends[arm] = first + second - centre
        arms.shapes[arm, 0], arms.shapes[arm, 1], arms.shapes[arm, 2] = scale * x, scale * y, scale * z
        arms.shapes[arm, 3], arms.inside[arm] = length, False
        if len(molecules) and molecules[first] == molecules[second]:
            shift = 0.0
            for axis in range(positions.shape[1]):
                shift += (positions[second, axis] - positions[first, axis] - pairs.vectors[pair, axis]) ** 2
            arms.inside[arm] = shift < image * image


@inlined
def _joins(role: int, other: int) -> bool:
    return bool((role & ONE and other & OTHER) or (role & OTHER and other & ONE))


@inlined
def _pull(arms: Arms, pulls: np.ndarray, arm: int, along: int, strength: float) -> None:
    for axis in range(3):
        pulls[arm, axis] += strength * arms.shapes[along, axis]


@inlined
def _wall(arms: Arms, rule: np.ndarray, chosen: np.ndarray, sums: np.ndarray, pulls: np.ndarray) -> None:
    """Both ends of a pair see it, and each counts half."""
    for arm in chosen:
        if not arms.inside[arm]:
            depth = 1 - arms.shapes[arm, 3] / rule[REACH]
            sums[0] += 0.5 * depth * depth
            if len(pulls):
                _pull(arms, pulls, arm, arm, -rule[SLOPES] * depth / rule[REACH])


@inlined
def _ranking(arms: Arms, rule: np.ndarray, chosen: np.ndarray, sums: np.ndarray, pulls: np.ndarray) -> None:
    count, inner, outer = int(rule[SETTINGS]), rule[SETTINGS + 1], rule[SETTINGS + 2]
    knee, push, lengths = rule[SETTINGS + 3], rule[SETTINGS + 4], arms.shapes[:, 3]
    for last in range(len(chosen) - 1, count - 1, -1):  # move the furthest to the end until `count` are left
        furthest = last
        for k in range(last):
            furthest = k if lengths[chosen[k]] > lengths[chosen[furthest]] else furthest
        chosen[last], chosen[furthest] = chosen[furthest], chosen[last]
    sums[0] += max(count - len(chosen), 0)
    for k in range(len(chosen)):
        arm, wanted = chosen[k], k < count
        depth = lengths[arm] - inner if wanted else outer - lengths[arm]
        if depth > 0:
            span = rule[REACH] - inner
            bent = min(depth / span, knee)
            beyond, levelling = depth / span - bent, wanted / (1 - knee)
            sums[0] += (1.0 if wanted else push) * (bent * bent / knee + beyond * (2 - levelling * beyond))
            if len(pulls):
                tension = (2.0 if wanted else -2 * push) * (bent / knee - levelling * beyond) / span
                _pull(arms, pulls, arm, arm, rule[SLOPES] * tension)


@inlined
def _bend(arms: Arms, rule: np.ndarray, left: int, right: int, sums: np.ndarray, pulls: np.ndarray) -> None:
    fade, ideal, spread = rule[SETTINGS], rule[SETTINGS + 1], rule[SETTINGS + 2]
    cap, narrowest, shapes = rule[SETTINGS + 3], rule[SETTINGS + 4], arms.shapes
    cosine = 0.0
    for axis in range(3):
        cosine += shapes[left, axis] * shapes[right, axis]
    cosine = min(max(cosine, -1.0), 1.0)
    angle, per_fade, per_spread = math.acos(cosine), 1 / fade, 1 / spread
    s = min((rule[REACH] - shapes[left, 3]) * per_fade, 1.0)
    t = min((rule[REACH] - shapes[right, 3]) * per_fade, 1.0)
    on_left, on_right = s * s * (3 - 2 * s), t * t * (3 - 2 * t)
    weight, z, pinch = on_left * on_right, (angle - ideal) * per_spread, max(narrowest - angle, 0.0)
    root = math.sqrt(1 + z * z * (1 / (cap * cap)))
    square = 2 * cap * cap * (root - 1)
    sums[0] += weight
    sums[1] += weight * z
    sums[2] += weight * square
    sums[3] += weight * pinch * pinch
    if len(pulls):
        value = rule[SLOPES] + rule[SLOPES + 1] * z + rule[SLOPES + 2] * square + rule[SLOPES + 3] * pinch**2
        torque = (rule[SLOPES + 1] + rule[SLOPES + 2] * 2 * z / root) * per_spread - rule[
            SLOPES + 3
        ] * 2 * pinch
        torque *= weight / math.sqrt(max(1 - cosine * cosine, _LEAST_SINE**2))
        for own, other, fading in (
            (left, right, on_right * s * (1 - s)),
            (right, left, on_left * t * (1 - t)),
        ):
            turn = torque / shapes[own, 3] if shapes[own, 3] > 0 else 0.0
            _pull(arms, pulls, own, own, turn * cosine - value * fading * 6 * per_fade)
            _pull(arms, pulls, own, other, -turn)


@Kernel
def _apply(
    arms: Arms,
    species: np.ndarray,
    table: np.ndarray,
    roles: np.ndarray,
    start: int,
    stop: int,
    room: np.ndarray,
    sums: np.ndarray,
    pulls: np.ndarray,
) -> None:
    """Adds to the (rules, SUMS) `sums` of these centres, and to the (M, 3) `pulls` unless there are none."""
    for number in range(len(table)):
        rule, role, own_sums = table[number], roles[number], sums[number]
        kind, reach = int(rule[KIND]), rule[REACH]
        for centre in range(start, stop):
            own = role[species[centre]]
            if not own & CENTRE:
                continue
            sought = ONE | OTHER if kind != WALL else OTHER * (own & ONE > 0) | ONE * (own & OTHER > 0)
            first = last = arms.starts[centre]
            for arm in range(first, arms.starts[centre + 1]):
                room[last] = arm
                last += (arms.shapes[arm, 3] < reach) & (role[species[arms.ends[arm]]] & sought > 0)
            if kind == WALL:
                _wall(arms, rule, room[first:last], own_sums, pulls)
            elif kind == RANKING:
                _ranking(arms, rule, room[first:last], own_sums, pulls)
            else:
                for k in range(first, last):
                    for j in range(first, k):
                        if _joins(role[species[arms.ends[room[k]]]], role[species[arms.ends[room[j]]]]):
                            _bend(arms, rule, room[k], room[j], own_sums, pulls)


@Kernel
def _add_pulls(arms: Arms, pulls: np.ndarray, gradient: np.ndarray) -> None:
    for centre in range(len(gradient)):
        for arm in range(arms.starts[centre], arms.starts[centre + 1]):
            for axis in range(gradient.shape[1]):
                gradient[arms.ends[arm], axis] += pulls[arm, axis]
                gradient[centre, axis] -= pulls[arm, axis]


class CpuShells:
    """See `shells.ShellSums`."""

    def __init__(
        self,
        pairs: Listing,
        box: np.ndarray,
        positions: np.ndarray,
        labels: Labels,
        rules: Sequence[Rule],
        workers: Workers,
    ) -> None:
        self._species = np.require(labels.species, np.int32, ["C", "W"])
        self._table, reaches = table_of(rules, labels.species_count)
        self._shape, self._workers = positions.shape, workers
        kept, starts = np.empty(2 * len(pairs.first) + 1, np.int64), np.zeros(len(positions) + 1, np.int64)
        count = _count_arms["double"](pairs, self._species, reaches**2, kept, starts)
        self._arms = Arms(starts, np.empty(count, np.int64), np.empty((count, 4)), np.empty(count, bool))
        molecules = (
            (np.empty(0, np.int64), 0.0)
            if labels.molecules is None
            else (labels.molecules, image_distance(box))
        )
        positions = np.require(positions, np.float64, ["C", "W"])
        _fill_arms["double"](pairs, kept[:count], positions, *molecules, self._arms)

    def _apply(self, pulls: np.ndarray) -> np.ndarray:
        count, table, kernel = self._shape[0], self._table, _apply["double"]
        sums, room = np.zeros((-(-count // _BLOCK), len(table), SUMS)), np.empty_like(self._arms.ends)
        common = self._arms, self._species, table, table[:, ROLES:].astype(np.int64)
        self._workers.map(
            lambda k: kernel(*common, k * _BLOCK, min((k + 1) * _BLOCK, count), room, sums[k], pulls),
            len(sums),
        )
        return sums.sum(axis=0)

    def sums(self) -> np.ndarray:
        return self._apply(np.empty((0, 3)))

    def pullback(self, slopes: np.ndarray) -> np.ndarray:
        self._table[:, SLOPES:ROLES] = slopes
        pulls, gradient = np.zeros((len(self._arms.ends), 3)), np.zeros(self._shape)
        self._apply(pulls)
        _add_pulls["double"](self._arms, pulls, gradient)
        return gradient
