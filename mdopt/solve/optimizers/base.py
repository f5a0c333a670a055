"""What optimisers work on."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from mdopt_kernels.interface import Array, Backend


class Memory(Protocol):
    """All that an optimiser knows between steps."""

    loss: float
    """At the current positions."""

    @property
    def stuck(self) -> bool:
        """Whether it can find no way down."""


@dataclass(frozen=True)
class Landscape:
    backend: Backend
    evaluate: Callable[[Array], tuple[float, Array]]
    """The loss and gradient, which go through `checked` before any state is changed."""
    confine: Callable[[Array], Array]
    """The nearest positions that the hard restraints allow."""
    stride: float
    """The largest sensible change of a coordinate in one step."""
    scales: Callable[[Array], Array] | None
    """If particles differ in how far they should move: (N, 1) factors on the stride, at most 1."""
    storage: Any
    """The dtype of long histories."""

    def checked(self, loss: float, gradient: Array, *products: tuple[Array, Array]) -> list[float]:
        """These dot products, for the same wait. Raises FloatingPointError if the loss or gradient is not finite."""
        square, *sums = self.backend.dots([(gradient, gradient), *products])
        if not (math.isfinite(loss) and math.isfinite(square)):
            raise FloatingPointError("the loss or its gradient is not finite")
        return sums

    def look(self, positions: Array) -> tuple[float, Array]:
        """The loss and gradient, checked."""
        loss, gradient = self.evaluate(positions)
        self.checked(loss, gradient)
        return loss, gradient


Optimiser = Callable[[Array, Any, Landscape], tuple[Array, Memory]]
"""From positions and its memory, None at first, to the next. It evaluates once, so a fit can be saved after any."""
