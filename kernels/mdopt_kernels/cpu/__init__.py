"""The CPU back end: vectorised numba kernels on a pool of threads."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from mdopt_kernels.bonded import Bonded
from mdopt_kernels.cpu import algebra
from mdopt_kernels.cpu.search import CpuPairs
from mdopt_kernels.cpu.shells import CpuShells
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.host import HostArrays
from mdopt_kernels.interface import (
    WHOLE,
    Accuracy,
    Bath,
    Limits,
    Moved,
    Part,
    Precision,
    System,
    Waves,
    entropy_of,
)
from mdopt_kernels.shells import Labels, Rule


class CpuBackend(HostArrays):
    name = "cpu"

    def __init__(self, threads: int) -> None:
        self.description = f"{threads} thread{'s' * (threads != 1)}"
        self._workers = Workers(threads)

    def search(
        self, system: System, positions: np.ndarray, cutoff: float, precision: Precision, part: Part = WHOLE
    ) -> CpuPairs:
        return CpuPairs(system, positions, cutoff, precision, part, self._workers)

    def shells(
        self,
        box: np.ndarray,
        positions: np.ndarray,
        labels: Labels,
        rules: Sequence[Rule],
        precision: Precision,
    ) -> CpuShells:
        pairs = self.search(System(box), positions, max(rule.reach for rule in rules), precision)
        return CpuShells(pairs.listing(), box, positions, labels, rules)

    def waves(self, orders: np.ndarray, count: int, accuracy: Accuracy) -> Waves:
        from mdopt_kernels.cpu.waves import CpuWaves  # SciPy's FFT is slow to import

        return CpuWaves(orders, count, accuracy, self._workers)

    def bonded(self) -> Bonded:
        from mdopt_kernels.cpu.bonded import CpuBonded  # most fits need none of its kernels

        return CpuBonded(self._workers)

    def dot(self, left: np.ndarray, right: np.ndarray) -> float:
        return self.dots([(left, right)])[0]

    def dots(self, products: Sequence[tuple[np.ndarray, ...]]) -> list[float]:
        return algebra.dots(products, self._workers)

    def combine(
        self,
        terms: Sequence[tuple[float, np.ndarray]],
        scales: np.ndarray | None = None,
        limit: float = math.inf,
    ) -> np.ndarray:
        return algebra.combine(terms, scales, limit, self._workers)

    def langevin(
        self,
        limits: Limits,
        bath: Bath,
        positions: np.ndarray,
        velocities: np.ndarray | None,
        force: np.ndarray,
        seed: int,
        counter: int,
    ) -> Moved:
        from mdopt_kernels.cpu.langevin import langevin  # which most fits never need

        return langevin(limits, bath, positions, velocities, force, entropy_of(seed, counter))
