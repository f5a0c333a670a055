"""Plain gradient descent, with a rate that grows after a success and backtracks after a failure."""

from __future__ import annotations

from mdopt.optimizers import line_search
from mdopt.optimizers.base import Landscape, Memory


def step(memory: Memory, landscape: Landscape) -> None:
    if "gradient" not in memory:
        line_search.begin(memory, landscape)
    elif line_search.attempt(memory, landscape) is None:
        memory["rate"] *= 0.4
        return
    scales = landscape.scales(memory["positions"]) if landscape.scales else None
    direction = memory["gradient"] if scales is None else memory["gradient"] * scales**2
    memory["rate"] = (
        1.3 * memory["rate"] if "rate" in memory else line_search.first_rate(direction, landscape)
    )
    line_search.aim(memory, landscape, direction * -memory["rate"], scales)
