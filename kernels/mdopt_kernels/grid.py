"""The fine radial grid on which pairs are deposited."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

MOMENTS = 4


@dataclass(frozen=True)
class Grid:
    """Maps a distance r in [0, cutoff) to a coordinate u in [0, cells): cell ⌊u⌋, offset t = u − ⌊u⌋.

    Uniform (`per_octave` = 0): u = cells · r / cutoff.
    Logarithmic: u = per_octave · log₂(1 + r / knee), which is even below the knee and so reaches r = 0.
    `per_octave` is whole so that kernels can add the exponent of the logarithm as an integer and
    keep every float32 digit for t.
    """

    cutoff: float
    cells: int
    per_octave: int = 0

    @classmethod
    def uniform(cls, cutoff: float, step: float) -> Grid:
        """Cells at most `step` wide."""
        return cls(float(cutoff), max(1, math.ceil(cutoff / step - 1e-9)))

    @classmethod
    def logarithmic(cls, cutoff: float, knee: float, relative_step: float) -> Grid:
        """Cells at most `relative_step` · (r + `knee`) wide."""
        per_octave = math.ceil(math.log(2) / math.log1p(relative_step))
        return cls(float(cutoff), math.ceil(per_octave * math.log2(1 + cutoff / knee)), per_octave)

    @property
    def knee(self) -> float:
        """Where a logarithmic grid turns from even to geometric."""
        return self.cutoff / (2 ** (self.cells / self.per_octave) - 1)

    def coordinate(self, distance: Any) -> Any:
        """u(r), for NumPy or CuPy arrays."""
        if self.per_octave:
            return np.log1p(distance / self.knee) * (self.per_octave / math.log(2))
        return distance * (self.cells / self.cutoff)

    def distance(self, coordinate: Any) -> Any:
        """r(u), continued smoothly beyond both ends."""
        if self.per_octave:
            return self.knee * np.expm1(coordinate * (math.log(2) / self.per_octave))
        return coordinate * (self.cutoff / self.cells)

    def step(self, distance: Any) -> Any:
        """dr/du at the given distances: the local width of a cell."""
        if self.per_octave:
            return (distance + self.knee) * (math.log(2) / self.per_octave)
        return 0 * distance + self.cutoff / self.cells
