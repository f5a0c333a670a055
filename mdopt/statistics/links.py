"""Lengths, angles and torsions on the host."""

import numpy as np

from mdopt_kernels.bonded_reference import geometry


def measured(points: np.ndarray) -> np.ndarray:
    """(M,) from (M, 2 to 4, 3) points in a row: their distance, angle or torsion, in radians and with IUPAC's sign."""
    return geometry(points, np.zeros((len(points), 3)))[0]
