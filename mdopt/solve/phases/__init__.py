"""The ways of stepping, and the order in which a fit takes them."""

from collections.abc import Callable, Sequence

from mdopt.solve.phases import annealing, descent, jumping, polishing, refining, tempering, vibration
from mdopt.solve.phases.base import Phase
from mdopt.solve.problem import Problem

LEGS: list[Callable[[Problem], Sequence[Phase]]] = [
    jumping.leg,
    descent.coarse,
    annealing.leg,
    tempering.leg,
    descent.final,
]
"""Each gives the phases that it adds to a problem's fit, or none."""
CRYSTAL_LEGS = vibration.leg, polishing.leg
"""A crystal takes these instead: long moves and melting would destroy it."""
CLUSTER_LEGS = refining.approach, refining.leg
"""And a cluster these, unless something else says what it is like."""
