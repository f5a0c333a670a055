"""The processes that share a fit: one alone, or the ranks that mpiexec or srun started."""

from collections.abc import Callable
from typing import TypeVar

from mdopt.machine.devices import Device, choose_backend
from mdopt_kernels.interface import Backend

Value = TypeVar("Value")


class Team:
    """A team of one. Every member of a team makes the same calls in the same order."""

    size, leads = 1, True

    def backend(self, device: Device, threads: int | None, work: float) -> Backend:
        return choose_backend(device, threads, work)

    def lead(self, task: Callable[[], Value]) -> Value:
        """The leader alone does `task`; everyone gets its result, or its error."""
        return task()

    def gather(self, value: Value) -> list[Value]:
        """Everyone's value, the leader's first."""
        return [value]

    def all_failed(self) -> bool:
        """After an error: whether everyone else has met one too, so that the team can still act as one."""
        return True
