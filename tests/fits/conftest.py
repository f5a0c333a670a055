from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="session")
def argon():
    """The edges and g(r) of the `argon` example, in bins of 0.1 Å to 10 Å."""
    g = np.loadtxt(Path(__file__).parents[2] / "data" / "argon_gr.dat")[:200, 1]
    return np.linspace(0, 10, 101), g.reshape(-1, 2).mean(axis=1)
