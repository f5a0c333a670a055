"""Links in their wells: one pass over the links for their tensions, and one in which each atom gathers its gradient.

Vectors are tuples of three numbers. Blocks have a fixed size, so that sums do not depend on the threads.
"""

from __future__ import annotations

import math

import numpy as np

from mdopt_kernels import bonded
from mdopt_kernels.bonded import (
    ABSENT,
    AXIS,
    DRIFT,
    FIRMNESS,
    HIGH,
    LOW,
    REST,
    SPREAD,
    WALL,
    WIDEST,
    Links,
    Wells,
)
from mdopt_kernels.cpu.compile import Kernel, helper
from mdopt_kernels.cpu.workers import Workers

Vector = tuple[float, float, float]
_LINKS, _ATOMS = 2**14, 2**11  # in a block: about 0.2 ms, which is worth waking a thread for


@helper
def between(positions: np.ndarray, first: int, second: int) -> Vector:
    return (
        positions[second, 0] - positions[first, 0],
        positions[second, 1] - positions[first, 1],
        positions[second, 2] - positions[first, 2],
    )


@helper
def dot(u: Vector, v: Vector) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@helper
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@helper
def mixed(a: float, u: Vector, b: float, v: Vector) -> Vector:
    return a * u[0] + b * v[0], a * u[1] + b * v[1], a * u[2] + b * v[2]


@helper
def _inverse_length(u: Vector) -> float:
    """1 for a vector of no length."""
    square = dot(u, u)
    return 1 / math.sqrt(square) if square else 1.0


@Kernel
def _measure(
    positions: np.ndarray,
    species: np.ndarray,
    atoms: np.ndarray,
    kinds: np.ndarray,
    wells: np.ndarray,
    deviations: np.ndarray,
    tensions: np.ndarray,
) -> float:
    """Writes each link's z and dE/dq, and returns their energy, all without the drift."""
    energy = 0.0
    for link in range(len(kinds)):
        a, b, c, d, kind = atoms[link, 0], atoms[link, 1], atoms[link, 2], atoms[link, 3], kinds[link]
        axis, acts = (wells[kind, AXIS], wells[kind, AXIS + 1], wells[kind, AXIS + 2]), True
        if b < 0:
            value = dot(axis, (positions[a, 0], positions[a, 1], positions[a, 2]))
        elif c < 0:
            u = mixed(1.0, axis, 1.0, between(positions, a, b))
            value = math.sqrt(dot(u, u))
            acts = species[a] != wells[kind, ABSENT] and species[b] != wells[kind, ABSENT]
        elif d < 0:
            u, v = between(positions, b, a), between(positions, b, c)
            cosine = dot(u, v) * _inverse_length(u) * _inverse_length(v)
            value = math.acos(1.0 if cosine > 1 else -1.0 if cosine < -1 else cosine)
        else:
            u, axis, v = between(positions, a, b), between(positions, b, c), between(positions, c, d)
            far, length = _cross(axis, v), math.sqrt(dot(axis, axis) + bonded.TINY)
            value = math.atan2(length * dot(u, far), dot(_cross(u, axis), far))

        firmness, inverse = wells[kind, FIRMNESS], 1 / wells[kind, SPREAD]
        z, tension = (value - wells[kind, REST]) * inverse, 0.0
        if d >= 0:
            energy += firmness * (1 - math.cos(z))
            tension = firmness * math.sin(z)
        elif acts:
            low, high, wall = wells[kind, LOW], wells[kind, HIGH], wells[kind, WALL]
            beyond = z - (low if z < low else high if z > high else z)
            energy += 0.5 * firmness * z * z + wall * beyond * beyond
            tension = firmness * z + 2 * wall * beyond
        deviations[link], tensions[link] = z, tension * inverse
    return energy


@Kernel
def _gather(
    positions: np.ndarray,
    atoms: np.ndarray,
    kinds: np.ndarray,
    wells: np.ndarray,
    tensions: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    factor: float,
    gradient: np.ndarray,
) -> None:
    """Every ∂q/∂x is on_u · u + on_v · v, for two vectors of its link."""
    for atom in range(len(gradient)):
        total = 0.0, 0.0, 0.0
        for entry in range(starts[atom], starts[atom + 1]):
            link, place = ends[entry] >> 2, ends[entry] & (WIDEST - 1)
            if tensions[link] == 0:
                continue
            a, b, c, d, kind = atoms[link, 0], atoms[link, 1], atoms[link, 2], atoms[link, 3], kinds[link]
            u = v = wells[kind, AXIS], wells[kind, AXIS + 1], wells[kind, AXIS + 2]
            if b < 0:
                on_u, on_v = 1.0, 0.0
            elif c < 0:
                u = mixed(1.0, v, 1.0, between(positions, a, b))
                on_u, on_v = (2 * place - 1) * _inverse_length(u), 0.0
            elif d < 0:
                u, v = between(positions, b, a), between(positions, b, c)
                per_u, per_v = _inverse_length(u), _inverse_length(v)
                cosine = dot(u, v) * per_u * per_v
                square = 1 - cosine * cosine
                per_sine = 1 / math.sqrt(
                    square if square > bonded.LEAST_SINE_SQUARED else bonded.LEAST_SINE_SQUARED
                )
                # The centre takes the opposite of what both ends do.
                first = (1.0 if place == 0 else -1.0 if place == 1 else 0.0) * per_u * per_sine
                last = (1.0 if place == 2 else -1.0 if place == 1 else 0.0) * per_v * per_sine
                on_u, on_v = (first * cosine - last) * per_u, (last * cosine - first) * per_v
            else:
                u, axis, v = between(positions, a, b), between(positions, b, c), between(positions, c, d)
                square = dot(axis, axis) + bonded.TINY
                first, last = dot(u, axis) / square, dot(v, axis) / square
                u, v = _cross(u, axis), _cross(axis, v)
                on_u = -1.0 if place == 0 else 1 + first if place == 1 else -first if place == 2 else 0.0
                on_v = 0.0 if place == 0 else last if place == 1 else -1 - last if place == 2 else 1.0
                on_u *= math.sqrt(square) / (dot(u, u) + bonded.TINY)
                on_v *= math.sqrt(square) / (dot(v, v) + bonded.TINY)
            total = mixed(1.0, total, tensions[link], mixed(on_u, u, on_v, v))
        for k in range(3):
            gradient[atom, k] = factor * total[k]


def plain(array: np.ndarray, dtype: type) -> np.ndarray:
    """As kernels are compiled for it."""
    return np.require(array, dtype, ["C", "A", "W"])


class CpuFramework:
    def __init__(self, links: Links, workers: Workers) -> None:
        self.links, self.workers, (self.starts, self.ends) = links, workers, links.ends()

    def __call__(self, positions: np.ndarray, species: np.ndarray, wells: Wells) -> CpuStrain:
        self.links.check(positions, species, wells)
        return CpuStrain(self, plain(positions, np.float64), plain(species, np.int32), wells)


class CpuStrain:
    def __init__(
        self, framework: CpuFramework, positions: np.ndarray, species: np.ndarray, wells: Wells
    ) -> None:
        self._framework, self._positions, self._table = framework, positions, wells.table
        links, kernel = framework.links, _measure["d"]
        self.deviations, self._tensions = np.empty((2, len(links.kinds)))

        def measure(block: int) -> float:
            rows = slice(block * _LINKS, (block + 1) * _LINKS)
            inputs = positions, species, links.atoms[rows], links.kinds[rows], wells.table
            return kernel(*inputs, self.deviations[rows], self._tensions[rows])

        self._energy = sum(sorted(framework.workers.map(measure, -(-len(links.kinds) // _LINKS))), 0.0)
        if wells.drifts:
            means, table = (
                np.bincount(links.kinds, self.deviations) / np.maximum(links.counts, 1),
                wells.table,
            )
            self._energy += wells.drift_energy(means, links.counts)
            self._tensions += (2 * table[: len(means), DRIFT] * means / table[: len(means), SPREAD])[
                links.kinds
            ]

    def energy(self) -> float:
        return self._energy

    def gradient(self, factor: float, onto: np.ndarray | None = None) -> np.ndarray:
        framework, links, kernel = self._framework, self._framework.links, _gather["d"]
        inputs = self._positions, links.atoms, links.kinds, self._table, self._tensions
        gradient = np.empty(self._positions.shape)

        def gather(block: int) -> None:
            first = block * _ATOMS
            kernel(
                *inputs,
                framework.starts[first:],
                framework.ends,
                float(factor),
                gradient[first : first + _ATOMS],
            )

        framework.workers.map(gather, -(-len(gradient) // _ATOMS))
        return gradient if onto is None else np.add(gradient, onto, out=gradient)
