"""The contract that every part of the loss meets: targets, restraints and penalties."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mdopt.statistics.base import Statistic
from mdopt.statistics.quadrature import Resolution
from mdopt.statistics.radial import Histogram, RadialNeed
from mdopt.terms.judgement import Comparison, Verdict
from mdopt.terms.softness import Softness


class Score(NamedTuple):
    loss: float
    """Without the term's weight."""
    pullback: Callable[[float], Any]
    """From a factor on the loss to the cotangent of the statistic's value."""
    estimate: Comparison | None = None
    """A target's smoothed model: for the progress display, and to tell when a recount is worth its cost."""
    pressure: float = 0.0
    """The loss's derivative by the logarithm of the box's volume, at a fixed value of the statistic."""
    later: Callable[[], float] | None = None
    """More of the loss, which is still on the device. Thermal steps need only forces, and leave it out."""


Scorer = Callable[..., Score]
"""Takes the value of a statistic, and for a term that `follows_cell` the configuration or None."""


class Term(ABC):
    name: str
    weight = 1.0
    statistic: type[Statistic]
    """What it is a function of."""
    reach = 0.0
    """The longest distance that it asks of the statistic's exact form."""
    target: Term | None = None
    """The target whose weight it shares in every phase: itself, for a target."""
    melts = False
    """Whether it gives way in a melt by itself. The others are weighted down."""
    follows_cell = False
    """Whether it depends on the box's volume, or on a crystal's U as found, besides the statistic."""
    has_zero = True
    """False for an energy, whose value says nothing of how much is left to gain."""
    working_bytes = 0.0
    """On the device, beyond those of the statistic."""

    @abstractmethod
    def need(self, softness: Softness) -> Any:
        """What it asks of the statistic; None if it is left out at this softness."""

    @abstractmethod
    def bind(self, statistic: Any, softness: Softness) -> Scorer:
        """For a statistic that meets its need."""

    def verdicts(self, exact: Any) -> list[Verdict]:
        """From the statistic's exact form."""
        return []

    def describe(self) -> list[str]:
        """Lines for `mdopt check`."""
        return []


RadialLoss = Callable[[np.ndarray], tuple[float, np.ndarray, Comparison | None]]
"""From (channels, nodes) node weights to the loss, its derivative, and a target's estimate."""


class RadialTerm(Term):
    """A function of one layer of the radial histogram."""

    statistic = Histogram
    intramolecular = True
    """Whether it counts the pairs inside molecules."""
    extra_inside: np.ndarray | None = None
    """(channels, channels): applied to the pairs inside molecules, it gives more pairs to count."""

    @abstractmethod
    def resolution(self, softness: Softness) -> Resolution | None: ...

    @abstractmethod
    def loss(self, histogram: Histogram, softness: Softness) -> RadialLoss: ...

    def need(self, softness: Softness) -> RadialNeed | None:
        resolution = self.resolution(softness)
        return resolution and RadialNeed(resolution, self.intramolecular and self.extra_inside is None)

    def bind(self, statistic: Histogram, softness: Softness) -> Scorer:
        loss = self.loss(statistic, softness)

        def score(weights: np.ndarray) -> Score:
            counted, to_layers = self.counted(weights)
            value, slope, estimate = loss(counted)
            return Score(value, lambda factor: to_layers(factor * slope), estimate)

        return score

    def counted(self, weights: np.ndarray) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """The (channels, nodes) weights that it reads of the histogram's value, and the pullback to that."""
        if (extra := self.extra_inside) is None:
            layer = int(not self.intramolecular)
            return weights[layer], lambda slope: np.eye(len(weights))[layer, :, None, None] * slope

        def pullback(slope: np.ndarray) -> np.ndarray:
            on_inside = np.einsum("ab,an->bn", extra, slope)
            return np.stack([slope + on_inside, -on_inside])

        return weights[0] + np.einsum("ab,bn->an", extra, weights[0] - weights[1]), pullback
