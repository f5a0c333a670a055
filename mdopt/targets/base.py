"""What the fit needs of a target."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from mdopt.pairs import Recount
from mdopt.quadrature import Quadrature, Resolution
from mdopt.stage import Stage


class Score(NamedTuple):
    loss: float
    cotangent: np.ndarray
    """(channels, nodes): the derivative of the loss with respect to the node weights."""
    estimate: Comparison
    """From the smoothed model: for the progress display, and to tell when a recount is worth its cost."""


Term = Callable[[np.ndarray], Score]
"""Takes (channels, nodes) node weights."""


@dataclass(frozen=True, eq=False)
class Comparison:
    """A model beside its reference, row by row."""

    x: np.ndarray
    reference: np.ndarray
    model: np.ndarray
    baseline: np.ndarray | float
    """The curve for g ≡ 1."""
    error: np.ndarray | None = None
    worst_bin: float | None = None
    """On logarithmic bins: the largest |count − target| / √target."""
    fitted: dict[str, float] = field(default_factory=dict)
    """Parameters solved for, such as scale and offset."""

    @property
    def rw(self) -> float:
        signal = float(np.square(self.reference - self.baseline).sum()) or len(self.x)
        return math.sqrt(float(np.square(self.model - self.reference).sum()) / signal)

    @property
    def chi_squared(self) -> float | None:
        """Per row."""
        return (
            None
            if self.error is None
            else float(np.square((self.model - self.reference) / self.error).mean())
        )


class Target(Protocol):
    name: str
    kind: str
    description: str
    """For `mdopt check`: what was read, and how it is modelled."""
    weight: float
    intramolecular: bool
    reach: float
    """The search radius of an exact recount."""
    cores: np.ndarray
    """(channels,) the distance below which the reference has no pairs; 0 where it does not say."""
    finest_blur: float
    """Stages with less blur than this, in spacings, add nothing before the final one."""
    shortest_scale: float | None
    """On logarithmic bins, the first edge: steps then follow each particle's nearest neighbour."""
    counting_noise: float
    """The Rw between two true snapshots of this size, over √2."""

    def resolution(self, stage: Stage) -> Resolution: ...

    def term(self, quadrature: Quadrature, stage: Stage) -> Term:
        """The loss without `weight`, scaled so that g ≡ 1 scores about 1."""

    def compare(self, recount: Recount) -> Comparison:
        """From unsmoothed distances."""
