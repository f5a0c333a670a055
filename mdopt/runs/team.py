"""The processes that share a fit: one alone, or the ranks that mpiexec or srun started."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import TypeVar

from mdopt.config.schema import ComputeConfig
from mdopt.devices import choose_backend
from mdopt_kernels.interface import Backend

Value = TypeVar("Value")

RANK_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
"""Where MPI launchers say how many ranks they started."""


class Team:
    """A team of one. Every member of a team makes the same calls in the same order."""

    size, leads = 1, True

    def backend(self, compute: ComputeConfig) -> Backend:
        return choose_backend(compute.device, compute.threads)

    def lead(self, task: Callable[[], Value]) -> Value:
        """The leader alone does `task`; everyone gets its result, or its error."""
        return task()

    def gather(self, value: Value) -> list[Value]:
        """Everyone's value, the leader's first."""
        return [value]

    def all_failed(self) -> bool:
        """After an error: whether everyone else has met one too, so that the team can still act as one."""
        return True


def launched_ranks() -> int:
    """PMIx gives no count, so under it Slurm's is taken."""
    names = [*RANK_COUNTS, *(["SLURM_STEP_NUM_TASKS"] if "PMIX_RANK" in os.environ else [])]
    return max([1, *(int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal())])


@contextlib.contextmanager
def assemble() -> Iterator[Team]:
    """MPI is not touched unless a launcher started several ranks."""
    if (size := launched_ranks()) == 1:
        yield Team()
        return
    from mdopt.runs.mpi import ranks

    with ranks(size) as team:
        yield team
