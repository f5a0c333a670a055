"""Particles in a periodic box."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

UNNAMED = "X"
"""The species of particles whose file names none."""


@dataclass(frozen=True, eq=False)
class Molecules:
    """`count` copies of a template, as consecutive particles from `start` on."""

    name: str
    template: np.ndarray
    """(atoms, 3) positions of one molecule."""
    start: int
    count: int


@dataclass(frozen=True, eq=False)
class Structure:
    positions: np.ndarray
    """(N, D) float64, in input order and not wrapped; D is 2 or 3."""
    box: np.ndarray
    """(D, D) float64, edge vectors as rows."""
    names: tuple[str, ...]
    """The distinct species."""
    types: np.ndarray
    """(N,) int32 indices into `names`."""
    weights: np.ndarray | None = None
    """(N,) float64, or None when all particles count alike."""
    length_unit: str = "Angstrom"
    molecules: tuple[Molecules, ...] = ()

    @property
    def species(self) -> np.ndarray:
        """(N,) species names."""
        return np.array(self.names)[self.types]

    @property
    def count(self) -> int:
        return len(self.positions)

    @property
    def dimensions(self) -> int:
        return len(self.box)

    @property
    def volume(self) -> float:
        return abs(float(np.linalg.det(self.box)))

    @property
    def density(self) -> float:
        return self.count / self.volume

    @property
    def spacing(self) -> float:
        """density^(−1/D): the length that scales every default, whatever the unit."""
        return float(self.density ** (-1 / self.dimensions))

    @property
    def widths(self) -> np.ndarray:
        """(D,) distances between opposite faces of the box."""
        return 1 / np.linalg.norm(np.linalg.inv(self.box), axis=0)

    @property
    def composition(self) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(self.types, minlength=len(self.names)).tolist(), strict=True))
