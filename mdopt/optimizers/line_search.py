"""Backtracking along a direction, one trial a step."""

from __future__ import annotations

import math
from typing import NamedTuple

from mdopt.optimizers.base import Landscape, Memory
from mdopt_kernels.interface import Array

_SUFFICIENT = 1e-4
_MOST_FAILURES = 8


class Move(NamedTuple):
    shift: Array
    gradient_change: Array


def begin(memory: Memory, landscape: Landscape) -> None:
    loss, gradient = landscape.evaluate(memory["positions"])
    memory.update(loss=loss, gradient=gradient, failures=0, stuck=False)


def first_rate(direction: Array, landscape: Landscape) -> float:
    """The factor that makes `direction` a cautious step."""
    size = math.sqrt(landscape.backend.dot(direction, direction) / len(direction))
    return 0.1 * landscape.stride / size if size > 0 else 0.0


def aim(memory: Memory, landscape: Landscape, direction: Array, scales: Array | None) -> None:
    """Make `direction` the next trial, with no particle sent further than it should go."""
    limit = landscape.stride if scales is None else landscape.stride * scales
    memory["direction"] = landscape.backend.xp.clip(direction, -limit, limit)


def attempt(memory: Memory, landscape: Landscape) -> Move | None:
    """Try the direction. Take it if the loss falls enough; else shorten it and return None."""
    unconfined = memory["positions"] + memory["direction"]
    trial = landscape.confine(unconfined)
    loss, gradient = landscape.evaluate(trial)
    shift = memory["direction"] if trial is unconfined else trial - memory["positions"]
    slope = landscape.backend.dot(memory["gradient"], shift)
    if loss < memory["loss"] + _SUFFICIENT * min(slope, 0):
        move = Move(shift, gradient - memory["gradient"])
        memory.update(positions=trial, loss=loss, gradient=gradient, failures=0)
        return move
    bend = loss - memory["loss"] - slope
    factor = min(max(-0.5 * slope / bend, 0.05), 0.5) if bend > 0 else 0.5
    memory.update(direction=memory["direction"] * factor, failures=memory["failures"] + 1)
    memory["stuck"] = memory["failures"] >= _MOST_FAILURES
    return None
