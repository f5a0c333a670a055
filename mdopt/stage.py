"""One step of the way from a coarse objective to the final one."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    name: str
    blur: float = 0.0
    """The scale below which misfit is ignored, in particle spacings. 0 is the final objective."""
    melt: float = 0.0
    """While annealing, how far restraints are softened: from 1 in the melt to 0 at the end."""

    def between(self, cold: float, hot: float) -> float:
        """A setting that goes geometrically from `hot` to `cold` as the melt cools."""
        return float(cold * (hot / cold) ** self.melt)


FINAL = Stage("final")
ANNEAL = Stage("anneal", 0.05, 1.0)
