"""Meeting the hard restraints exactly, which their penalties only come near to."""

import math

from mdopt.model.configuration import Configuration
from mdopt.statistics.engine import lengths
from mdopt.statistics.neighbours import Neighbourhood
from mdopt.terms.demands import Demands
from mdopt_kernels.interface import Array

_MOST_ROUNDS = 300  # a repair that can succeed takes tens
_GAIN, _PATIENCE = 0.9, 30  # it is given up if the failure does not fall by the first in this many rounds
_ATTEMPTS = 3
_FEW_STUCK = 0.05
"""Of the particles. If more cannot be parted, it is the restraint that is wrong and not their place."""


def repaired(demands: Demands, at: Configuration) -> Configuration:
    """Fixed particles, and a few that are stuck, stay where they are, and all others are repaired.

    Where that cannot be done, `at` comes back as it was, so that the fit is not spoiled in vain.
    """
    if not any(each.wall for each in demands.restraints):
        return at
    fixed = held = demands.engine.backend.to_device(demands.freedom.fixed)
    for _ in range(_ATTEMPTS):
        moved, stuck = _attempt(demands, at, held)
        if stuck is None:
            return moved
        held = held | stuck
        if int((held & ~fixed).sum()) > max(2, _FEW_STUCK * len(held)):
            break
    return at


def _attempt(demands: Demands, at: Configuration, held: Array) -> tuple[Configuration, Array | None]:
    """Without moving the (N,) `held`. If it fails, the second result marks those that are still too close."""
    walls, least, waited = [each for each in demands.restraints if each.wall], math.inf, 0
    for _ in range(_MOST_ROUNDS):
        near = Neighbourhood.exact(demands.engine, at, max(each.wall for each in walls))
        failures, shifts = zip(*(each.repair(near, held) for each in walls), strict=True)
        if (failure := sum(failures)) == 0:
            return at, None
        least, waited = (failure, 0) if failure < _GAIN * least else (least, waited + 1)
        if waited > _PATIENCE:
            break
        at = at.moved(demands.freedom.confine(at.positions + sum(shifts) * ~held[:, None]))
    return at, sum(map(lengths, shifts)) > 0
