"""All that a fit needs to go on exactly where it was. A checkpoint stores this and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mdopt.optimizers.base import Memory

StopReason = Literal["tolerance", "converged", "max_evaluations"]

MOST_HISTORY = 2000


@dataclass
class State:
    """Random numbers follow from the config's seed and `evaluations`, so they need no state of their own."""

    memory: Memory
    """The optimiser's, including the current "positions". Its arrays are on the device."""
    evaluations: int = 0
    stage: str = ""
    stage_start: int = 0
    """The evaluations done when the stage began."""
    settled: int = 0
    """How many stages, from the first, ran their course without being cut short by the budget."""
    losses: list[float] = field(default_factory=list)
    """The last few of this stage."""
    next_recount: int = 0
    """No exact recount is made before this many evaluations."""
    best_misfit: float = float("inf")
    """The lowest that the final stage has reached, by exact count."""
    last_progress: int = 0
    """The evaluations done when it last fell appreciably."""
    history: list[list[float]] = field(default_factory=list)
    """Rows of evaluation, stage number, loss, then each target's smoothed Rw."""
    history_every: int = 1
    stop_reason: StopReason | None = None

    def record(self, row: list[float]) -> None:
        """Add to the history, halving its density whenever it is full."""
        if self.evaluations % self.history_every == 0:
            self.history.append(row)
        if len(self.history) >= MOST_HISTORY:
            self.history_every *= 2
            self.history = [row for row in self.history if row[0] % self.history_every == 0]
