"""Writes the reference of the `survey` example: the bin averages of ξ(r) = (r / 5)^−1.8."""

from pathlib import Path

import numpy as np

edges = np.geomspace(0.01, 50, 11)
xi = 3 * 5**1.8 / 1.2 * np.diff(edges**1.2) / np.diff(edges**3)
np.savetxt(
    Path(__file__).parent / "survey_xi.dat",
    np.stack([np.sqrt(edges[:-1] * edges[1:]), xi, edges[:-1], edges[1:]], axis=1),
    "%.10g",
    header="Bin averages of xi(r) = (r / 5)^-1.8\nr xi r_low r_high",
)
