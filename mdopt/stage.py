"""One step of the way from a coarse objective to the final one."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    name: str
    blur: float = 0.0
    """The scale below which misfit is ignored, in particle spacings. 0 is the final objective."""


FINAL = Stage("final")
