"""What the run loop needs of the work that it looks after: a fit or a sample."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple, Protocol

from mdopt.problem import Problem
from mdopt.runs.checkpoint import Checkpoint
from mdopt.runs.provenance import Provenance
from mdopt.runs.record import Status
from mdopt.state import State
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array


class Entry(NamedTuple):
    """What the loop adds to each save."""

    provenance: Provenance
    status: Status
    reason: str
    summary: str
    seconds: float


class Job(Protocol):
    """Before `begin`, only `for_more` and `has_work_left` may be used."""

    for_more: str
    """What the user can do to get more of a finished job."""
    state: State
    budget: int | None
    """The most evaluations that it may take, if that is known."""

    def has_work_left(self, path: Path, saved: Checkpoint, wanted: Provenance) -> bool:
        """Raises InputError if what is saved is another job."""

    def begin(self, problem: Problem, saved: Checkpoint | None, writes: bool) -> None:
        """`writes` is false for ranks that never save."""

    @property
    def positions(self) -> Array: ...

    @property
    def activity(self) -> str:
        """For the progress display."""

    @property
    def stop_reason(self) -> str | None: ...

    def step(self) -> list[Comparison]:
        """One evaluation, and the targets' smoothed models. Raises RunError with the state unharmed."""

    def result(self) -> Any:
        """The work so far, judged exactly, for `summarise` and `save`. Changes nothing."""

    def summarise(self, result: Any) -> str: ...

    def save(self, path: Path, result: Any, entry: Entry) -> None:
        """Replace `path` in one step. `result` is None if the work could not be judged."""
