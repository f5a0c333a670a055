"""Adam (Kingma and Ba, 2015), with a rate in units of the stride that halves whenever the loss stops falling."""

from __future__ import annotations

import math

from mdopt.optimizers.base import Landscape, Memory

_MEAN_DECAY, _SQUARE_DECAY = 0.8, 0.99
_PATIENCE = 3


def step(memory: Memory, landscape: Landscape) -> None:
    """The walk goes on from "trial", while "positions" keeps the best point so far."""
    xp, trial = landscape.backend.xp, memory.get("trial", memory["positions"])
    loss, gradient = landscape.evaluate(trial)
    if "trial" not in memory:
        memory.update(loss=math.inf, mean=0 * gradient, square=0 * gradient, steps=0, rate=0.1, waited=0)
    if loss < memory["loss"]:
        memory.update(positions=trial, loss=loss, waited=0)
    elif memory["waited"] == _PATIENCE:
        memory.update(rate=memory["rate"] / 2, waited=0)
    else:
        memory["waited"] += 1
    memory["steps"] += 1
    memory["mean"] = _MEAN_DECAY * memory["mean"] + (1 - _MEAN_DECAY) * gradient
    memory["square"] = _SQUARE_DECAY * memory["square"] + (1 - _SQUARE_DECAY) * gradient * gradient
    size = xp.sqrt(memory["square"] / (1 - _SQUARE_DECAY ** memory["steps"]))
    # In place of Adam's fixed ε, which would tie the method to a unit of length.
    size = size + (1e-8 * float(size.max()) or 1.0)
    shift = (
        memory["mean"] / size * (-memory["rate"] * landscape.stride / (1 - _MEAN_DECAY ** memory["steps"]))
    )
    memory["trial"] = landscape.confine(
        trial + (shift * landscape.scales(trial) if landscape.scales else shift)
    )
    memory["stuck"] = memory["rate"] < 1e-7
