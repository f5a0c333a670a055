"""How firmly the data hold a structure that moves under a prior: the k of prior + k · misfit, in kT per particle."""

from typing import NamedTuple

import numpy as np


class Grip(NamedTuple):
    stops: dict[float, float]
    """k by progress, from 0, and geometric in between: from where the prior leads, to where the data do."""
    most_strain: float
    """In kT per particle: what a misfit that stays may cost, or flawed data would distort."""

    def at(self, progress: float, misfit: float) -> float:
        wanted = np.exp(np.interp(progress, list(self.stops), np.log(list(self.stops.values()))))
        return min(float(wanted), max(self.most_strain / (misfit or 1), self.stops[0]))
