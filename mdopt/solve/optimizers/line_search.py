"""Backtracking along a direction, one trial a step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mdopt.model.stored import stored
from mdopt.solve.optimizers.base import Landscape
from mdopt_kernels.interface import Array

_SUFFICIENT = 1e-4  # of the promised fall: Armijo's usual share
_MOST_FAILURES = 8  # by then the step has shrunk below the rounding of the loss
_SHRINKING = 0.05, 0.5  # bounds on the factor after a failure, which a parabola gives
_CAUTIOUS = 0.1  # of the stride: the first step, before anything is known of the curvature


class Move(NamedTuple):
    shift: Array
    earlier_gradient: Array
    length: float
    curvature: float
    """shift · the change of the gradient."""
    slopes: list[float]
    """The new gradient times each of the `others`, and last times the shift."""


@stored("line search")
@dataclass
class LineSearch:
    loss: float
    gradient: Array
    direction: Array = None
    failures: int = 0
    rate: float = 0.0
    """The optimiser's factor from gradient to step; 0 until it has one."""

    @property
    def stuck(self) -> bool:
        return self.failures >= _MOST_FAILURES

    def aim(self, landscape: Landscape, terms: Sequence[tuple[float, Array]], scales: Array | None) -> None:
        """Make Σ factor · vector the next trial, with no particle sent further than it should go.

        The first vector is a gradient, which each particle follows by its scale squared.
        """
        self.direction = landscape.backend.combine(terms, scales, landscape.stride)

    def attempt(
        self, positions: Array, landscape: Landscape, others: Sequence[Array] = ()
    ) -> tuple[Array, Move | None]:
        """Try the direction. Take it if the loss falls enough; else shorten it and stay."""
        unconfined = positions + self.direction
        trial = landscape.confine(unconfined)
        loss, gradient = landscape.evaluate(trial)
        shift = self.direction if trial is unconfined else trial - positions
        if_taken = (
            [(shift, shift), *((gradient, each) for each in (*others, shift))] if loss < self.loss else []
        )
        slope, *sums = landscape.checked(loss, gradient, (self.gradient, shift), *if_taken)
        if loss < self.loss + _SUFFICIENT * min(slope, 0):
            move = Move(shift, self.gradient, math.sqrt(sums[0]), sums[-1] - slope, sums[1:])
            self.loss, self.gradient, self.failures = loss, gradient, 0
            return trial, move
        bend, (least, most) = loss - self.loss - slope, _SHRINKING
        self.direction = self.direction * (min(max(-0.5 * slope / bend, least), most) if bend > 0 else most)
        self.failures += 1
        return positions, None


def first_rate(gradient: Array, scales: Array | None, landscape: Landscape) -> float:
    """The factor that makes a cautious step of the gradient."""
    direction = gradient if scales is None else landscape.backend.combine([(1.0, gradient)], scales)
    size = math.sqrt(landscape.backend.dot(direction, direction) / len(direction))
    return _CAUTIOUS * landscape.stride / size if size > 0 else 0.0
