"""One step of the way from a coarse objective to the final one."""

from __future__ import annotations

from dataclasses import dataclass

BLURS = (0.15, 0.05, 0.017, 0.006)
"""Of the coarse stages."""
WARM = 0.5
"""The `melt` at which bonds have stopped changing partners."""


@dataclass(frozen=True)
class Stage:
    name: str
    blur: float = 0.0
    """The scale below which misfit is ignored, in particle spacings. 0 is the final objective."""
    melt: float = 0.0
    """While annealing, how far restraints are softened: from 1 in the melt, through WARM, to 0 at the end."""
    thermal: bool = False
    """Whether it drives Langevin dynamics, whose force has to be the exact gradient of its loss."""

    @property
    def is_first(self) -> bool:
        """Only the first stage can move particles far."""
        return self.blur == BLURS[0]

    def between(self, cold: float, warm: float, hot: float | None = None) -> float:
        """A setting that goes geometrically from `hot` to `warm`, and on to `cold`, as the melt cools."""
        if self.melt <= WARM:
            return float(cold * (warm / cold) ** (self.melt / WARM))
        return float(warm * ((hot or warm) / warm) ** ((self.melt - WARM) / (1 - WARM)))


FINAL = Stage("final")
ANNEAL = Stage("anneal", 0.08, 1.0, thermal=True)
