"""All that a fit may change."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from mdopt.model.stored import stored
from mdopt_kernels.interface import Array


@stored("configuration")
@dataclass(frozen=True, eq=False)
class Configuration:
    """Statistics are measured on one, and a phase steps from one to the next."""

    positions: Array
    """(N, D) float64, in input order and not wrapped."""
    box: np.ndarray
    """(D, D) edge vectors as rows. With open boundaries, so wide that no restraint reaches an image."""
    types: Array
    """(N,) int32 species numbers."""
    mean_squares: np.ndarray | None = None
    """(species,) a crystal's isotropic U as found so far."""
    anchor: Array = None
    """The positions when the phase began, for terms that hold something as it was there."""
    home: Array = None
    """Of a cluster: the positions whose shape and bonds its prior keeps."""

    def moved(self, positions: Array) -> Configuration:
        return self if positions is self.positions else replace(self, positions=positions)
