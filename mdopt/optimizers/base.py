"""What optimisers work on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mdopt_kernels.interface import Array, Backend

Memory = dict[str, Any]
"""All that an optimiser knows between steps: numbers, and arrays on the device.

A stage starts with "positions" alone. Every optimiser keeps its current "positions" and their "loss"
there, and sets "stuck" when it can find no way down.
"""


@dataclass(frozen=True)
class Landscape:
    backend: Backend
    evaluate: Callable[[Array], tuple[float, Array]]
    """The loss and gradient. Raises FloatingPointError, before any state has changed, if they are not finite."""
    confine: Callable[[Array], Array]
    """The nearest positions that the hard restraints allow."""
    stride: float
    """The largest sensible change of a coordinate in one step."""
    scales: Callable[[Array], Array] | None
    """If particles differ in how far they should move: (N, 1) factors on the stride, at most 1."""
    storage: Any
    """The dtype of long histories."""


Step = Callable[[Memory, Landscape], None]
"""Advances the memory in place with exactly one evaluation, so that a fit can be saved after any."""
