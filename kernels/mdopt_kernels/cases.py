"""Particles that are hard for a pair search, for the rules on shells, or for a sum over wave vectors."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, replace

import numpy as np

from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import WHOLE, Backend, Pairs, Part, Precision, System
from mdopt_kernels.reference import ReferenceBackend

SKEWED = np.array([[20, 0, 0], [19.0720403, 6.0214001, 0], [11.0718369, 14.6431303, 7.9368222]])

# Row k holds the powers of t in the k-th of the four cubic B-splines that overlap a cell.
_SPLINES = np.array([[1, -3, 3, -1], [4, 0, -6, 3], [1, 3, 3, -3], [0, 0, 0, 1]]) / 6


@dataclass(frozen=True)
class Case:
    """A pair search, with its arrays on the host."""

    positions: np.ndarray
    box: np.ndarray
    grid: Grid
    species: np.ndarray | None = None
    weights: np.ndarray | None = None

    def system(self, backend: Backend) -> System:
        return System(
            self.box,
            None if self.species is None else backend.to_device(self.species.astype(np.int32)),
            1 if self.species is None else int(self.species.max()) + 1,
            None if self.weights is None else backend.to_device(self.weights),
        )

    def search(self, backend: Backend, precision: Precision, part: Part = WHOLE) -> Pairs:
        positions = backend.to_device(self.positions)
        return backend.search(self.system(backend), positions, self.grid.cutoff, precision, part)

    def table(self) -> np.ndarray:
        """(channels, cells, 4): a smooth function that differs by channel and fades out at the cutoff."""
        cells, channels = self.grid.cells, self.system(ReferenceBackend()).channels
        share = np.arange(-1, cells + 2) / cells
        nodes = np.cos(9 * share + 1 + np.arange(channels)[:, None]) * (1 - share**4) ** 2
        nodes[:, -3:] = 0
        return np.lib.stride_tricks.sliding_window_view(nodes, 4, axis=1) @ _SPLINES


def hard_cases() -> dict[str, Case]:
    random = np.random.default_rng(1)

    def scattered(count: int, box: np.ndarray) -> np.ndarray:
        return random.random((count, len(box))) @ box

    def with_partners(points: np.ndarray, distance: float) -> np.ndarray:
        steps = random.standard_normal(points.shape)
        steps *= distance * random.uniform(1, 2, (len(steps), 1)) / np.linalg.norm(steps, axis=1)[:, None]
        return np.concatenate([points, points + steps])

    cube, vast, needle = 20 * np.eye(3), 2000 * np.eye(3), np.diag([1.3, 900, 2.1])
    sheet = np.array([[14.0, 3], [5, -17]])
    fine, short, survey = Grid(7.0, 1200), Grid(3.0, 300), Grid.logarithmic(50, 0.005, 0.02)
    clump = np.concatenate([scattered(200, vast), scattered(300, 4 * np.eye(3)) - 2])
    lattice = np.array(list(itertools.product(range(5), repeat=3)), float)
    lattice[::7] += 0.1 * random.standard_normal(lattice[::7].shape)
    return {
        "liquid": Case(scattered(600, cube), cube, fine),
        "skewed box": Case(scattered(150, SKEWED), SKEWED, Grid(5.0, 500)),
        "cutoff past the box": Case(scattered(7, SKEWED), SKEWED, Grid(23.0, 900)),
        "far outside the box": Case(scattered(300, cube) + 20 * random.integers(-9, 9, (300, 3)), cube, fine),
        "two dimensions": Case(scattered(300, sheet), sheet, fine),
        "needle": Case(scattered(250, needle), needle, short),
        "on cell faces": Case(lattice - 1e-17, 5 * np.eye(3), Grid(2.5, 250)),
        "coincident": Case(np.repeat(scattered(60, cube), 3, axis=0), cube, fine),
        "three species": Case(scattered(400, cube), cube, fine, random.integers(0, 3, 400)),
        "many channels": Case(scattered(400, cube), cube, Grid(7.0, 3000), random.integers(0, 5, 400)),
        "signed weights": Case(
            scattered(400, cube), cube, fine, random.integers(0, 2, 400), 30 * random.standard_normal(400)
        ),
        "close pairs far out": Case(with_partners(2000 - scattered(200, 10 * cube), 0.01), vast, survey),
        "clump": Case(clump, vast, survey),
        "clump in a void": Case(clump, vast, Grid(1.0, 200)),
        "dilute": Case(with_partners(scattered(200, vast), 0.01), vast, Grid(0.03, 100)),
    }


def spline_sums(moments: np.ndarray) -> np.ndarray:
    """(channels, cells + 3) B-spline deposits, which unlike moments do not jump at a cell's edge."""
    pieces = moments @ _SPLINES.T
    return np.sum([np.pad(pieces[..., k], ((0, 0), (k, 3 - k))) for k in range(4)], axis=0)


def shell_cases() -> dict[str, Case]:
    """Their rules reach as far as the grid. No distances are tied, as those may be ranked either way."""
    cases, random = hard_cases(), np.random.default_rng(6)
    reaches = {
        "liquid": 3.0,
        "skewed box": 3.0,
        "two dimensions": 1.6,
        "needle": 1.25,
        "clump in a void": 0.8,
    }
    return {
        f"bonds, {name}": replace(
            cases[name], grid=Grid(reach, 1), species=random.integers(0, 3, len(cases[name].positions))
        )
        for name, reach in reaches.items()
    }


def wave_cases() -> dict[str, tuple[Case, np.ndarray]]:
    """Particles, each with (M, D) orders of either sign, of which some repeat."""
    random, cases = np.random.default_rng(4), hard_cases()

    def orders(*extents: int) -> np.ndarray:
        drawn = random.integers(np.negative(extents), np.add(extents, 1), (150, len(extents)))
        return np.concatenate([drawn, -drawn[:5], drawn[:5], [extents]])

    return {
        "waves, skewed box": (cases["skewed box"], orders(9, 12, 7)),
        "waves, two dimensions": (cases["two dimensions"], orders(40, 25)),
        "waves, signed weights": (cases["signed weights"], orders(3, 2, 5)),
        "waves, far outside": (cases["far outside the box"], orders(0, 6, 1)),
        "waves, on mesh points": (cases["on cell faces"], orders(4, 4, 4) * [5, 1, 3]),
    }
