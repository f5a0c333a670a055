"""One fit over MPI ranks. Each holds every particle and runs the same optimiser; the pairs are shared out."""

import contextlib
import logging
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mdopt.errors import InputError, RunError, out_of_memory
from mdopt.machine import logs
from mdopt.machine.allowance import available_threads
from mdopt.machine.devices import Device, choose_backend, wants_card
from mdopt.runs.team import Team, Value
from mdopt_kernels.cuda.card import import_cupy
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import (
    Array,
    Backend,
    DeviceError,
    Listing,
    Pairs,
    PairSums,
    Part,
    Precision,
    System,
)
from mdopt_kernels.sight import Sight

log = logging.getLogger(__name__)

RANK_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
"""Where MPI launchers say how many ranks they started."""
_GRACE = 5.0
"""Seconds that a failed rank waits for the others to fail alike, before it ends them."""

Total = Callable[[np.ndarray], np.ndarray]


class SharedSums:
    """One rank's part of a search, giving the sums over all parts."""

    def __init__(self, part: PairSums, backend: Backend, total: Total) -> None:
        self._part, self._backend, self._total = part, backend, total

    def moments(self, grid: Grid) -> np.ndarray:
        return self._total(self._part.moments(grid))

    def pullback(self, grid: Grid, table: np.ndarray) -> Array:
        # By way of the host, as few MPI builds can read a card's memory.
        return self._backend.to_device(self._total(self._backend.to_host(self._part.pullback(grid, table))))

    def counts(self, edges: np.ndarray) -> np.ndarray:
        return self._total(self._part.counts(edges))


class SharedPairs(SharedSums):
    _part: Pairs

    def along(self, sight: Sight) -> PairSums:
        return SharedSums(self._part.along(sight), self._backend, self._total)

    def nearest(self) -> Array:
        return self._part.nearest()

    def listings(self) -> Iterator[Listing]:
        return self._part.listings()

    def listing(self) -> Listing:
        return self._part.listing()


class SharedBackend:
    """A back end whose searches are shared between ranks; all else is the wrapped one's."""

    def __init__(self, backend: Backend, part: Part, total: Total) -> None:
        self._backend, self._part, self._total = backend, part, total

    def search(self, system: System, positions: Array, cutoff: float, precision: Precision) -> Pairs:
        pairs = self._backend.search(system, positions, cutoff, precision, self._part)
        return SharedPairs(pairs, self._backend, self._total)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._backend, name)


class Ranks(Team):
    def __init__(self, mpi: Any) -> None:
        from mpi4py.util import pkl5  # for checkpoints above 2 GB

        self._mpi, self._world = mpi, pkl5.Intracomm(mpi.COMM_WORLD)
        self._failures = mpi.COMM_WORLD.Dup()
        self._unanswered: Any = None
        self.rank, self.size, self.leads = self._world.rank, self._world.size, self._world.rank == 0

    def backend(self, device: Device, threads: int | None, work: float) -> Any:
        node = self._mpi.COMM_WORLD.Split_type(self._mpi.COMM_TYPE_SHARED)
        cores = (
            os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
        )
        sharers = sum(bool(cores & others) for others in node.allgather(cores))
        # Slurm's count for a task is this rank's own; other limits are shared with ranks on its cores.
        own = "SLURM_STEP_ID" in os.environ and os.environ.get("SLURM_STEP_NUM_TASKS") == str(self.size)
        share = min(available_threads(), (len(cores) if own else available_threads()) // sharers)
        if wants_card(device, work):
            with contextlib.suppress(DeviceError):  # `choose_backend` deals with there being no card
                cuda = import_cupy().cuda
                cuda.Device(node.rank % cuda.runtime.getDeviceCount()).use()
        backend = choose_backend(device, threads or max(1, share), work)
        if len(set(self.gather(backend.name))) > 1:
            raise InputError("some ranks have a GPU and some have none. Give each one, or use --device cpu.")
        log.info("%d MPI ranks share the pairs", self.size)
        return SharedBackend(backend, Part(self.rank, self.size), self._total)

    def lead(self, task: Callable[[], Value]) -> Value:
        result: Any = None
        if self.leads:
            try:
                result = task()
            except (InputError, RunError) as error:
                result = error
            except MemoryError as error:
                result = out_of_memory(error)
        received = self._world.bcast(result if self.leads else None)
        result = result if self.leads else received
        if isinstance(result, InputError | RunError):
            raise result
        return result

    def gather(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def all_failed(self, stepping: bool = True) -> bool:
        """Ranks that failed in different places, one `stepping` and one not, cannot act as one either."""
        if self._unanswered is not None:
            return False
        mine, count = np.array([stepping], np.int32), np.zeros(1, np.int32)
        request, deadline = self._failures.Iallreduce(mine, count), time.monotonic() + _GRACE
        while not (answered := request.Test()) and time.monotonic() < deadline:
            time.sleep(0.01)
        if not answered or count[0] != stepping * self.size:
            self._unanswered = request, mine, count  # MPI may still write to these
        return self._unanswered is None

    def _total(self, array: np.ndarray) -> np.ndarray:
        array = np.ascontiguousarray(array)
        self._world.Allreduce(self._mpi.IN_PLACE, array)
        return array


def launched_ranks() -> int:
    """PMIx gives no count, so under it Slurm's is taken."""
    names = [*RANK_COUNTS, *(["SLURM_STEP_NUM_TASKS"] if "PMIX_RANK" in os.environ else [])]
    return max([1, *(int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal())])


def unconnected_tasks() -> str:
    """To follow a refusal of the output: a hint if srun started several tasks without MPI, and else nothing."""
    tasks = os.environ.get("SLURM_STEP_NUM_TASKS", "")
    if not tasks.isdecimal() or int(tasks) == 1 or launched_ranks() > 1:
        return ""
    return (
        f" srun started {tasks} tasks without MPI, so each is a run of its own. "
        "For one shared run, use `srun --mpi=pmix` (`srun --mpi=list` shows the choices)."
    )


def _start(size: int) -> Any:
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"this is one of {size} MPI ranks, but mpi4py does not load ({str(error).splitlines()[0]}). "
            'In the mdopt checkout, run `pip install ".[mpi]"`, with the cluster\'s MPI loaded.'
        ) from None
    if MPI.COMM_WORLD.size != size:
        raise InputError(
            f"{size} ranks were launched, but MPI sees {MPI.COMM_WORLD.size}: the launcher is not of the MPI "
            "that mpi4py loads. Use that MPI's own mpiexec, or the right `srun --mpi`."
        )
    return MPI


@contextlib.contextmanager
def assemble() -> Iterator[Team]:
    """MPI is not touched unless a launcher started several ranks.

    An error that all ranks meet is the leader's to report. One that only some meet aborts them all.
    """
    if (size := launched_ranks()) == 1:
        yield Team()
        return
    mpi = _start(size)
    team = Ranks(mpi)
    if not team.leads:
        logs.show_from(logging.ERROR)
    try:
        yield team
    except BaseException as error:
        status = 2 if isinstance(error, InputError) else 1
        if team.all_failed(stepping=False):
            if team.leads:
                raise
            raise SystemExit(status) from None
        if isinstance(error, InputError | RunError):
            print(f"error: on rank {team.rank}: {error}", file=sys.stderr, flush=True)
        else:
            traceback.print_exc()
        time.sleep(0.2)  # for the launcher to pass the message on
        mpi.COMM_WORLD.Abort(status)
