"""Choosing where the work runs: the CPU's threads or a CUDA card."""

from __future__ import annotations

import functools
import logging
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from mdopt.errors import InputError, RunError
from mdopt_kernels.cuda import CudaBackend
from mdopt_kernels.cuda.card import DeviceMemoryError, explain
from mdopt_kernels.interface import Backend, DeviceError

log = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]


def _cgroup_quotas(root: Path, membership: Path) -> Iterator[float]:
    """The CPU quotas, in cores, of this process's control groups and of all their parents."""
    groups = {Path()}
    with suppress(OSError):
        for line in membership.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                groups.update([group, *group.parents])
    for group in groups:
        version_2 = [root / group / "cpu.max"]
        version_1 = [root / "cpu" / group / name for name in ("cpu.cfs_quota_us", "cpu.cfs_period_us")]
        for files in (version_2, version_1):
            with suppress(OSError, ValueError):  # "max" and -1 both mean no quota
                quota, period = (float(word) for file in files for word in file.read_text().split())
                if quota > 0:
                    yield quota / period


def available_threads(
    cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> int:
    """The cores this process may use: the least of its affinity, cgroup quota and Slurm allocation."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    limits += [math.ceil(quota) for quota in _cgroup_quotas(cgroups, membership)]
    for name in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):
        if os.environ.get(name, "").isdecimal():
            limits.append(int(os.environ[name]))
    return max(1, min(limits))


def _cpu_backend(threads: int | None) -> Backend:
    from mdopt_kernels.cpu import CpuBackend

    return CpuBackend(threads or available_threads())


def choose_backend(device: Device = "auto", threads: int | None = None) -> Backend:
    """The back end for `device`; logs which it is and why. `threads` applies to the CPU."""
    if device == "cpu":
        backend, reason = _cpu_backend(threads), "as requested"
    else:
        try:
            backend = CudaBackend()
            reason = "as requested" if device == "cuda" else "a usable GPU was found"
        except DeviceError as error:
            if device == "cuda":
                raise InputError(f"device cuda cannot be used: {error}") from None
            backend, reason = _cpu_backend(threads), f"no GPU, as {str(error).splitlines()[0]}"
    log.info("device: %s (%s); %s", backend.name, backend.description, reason.rstrip("."))
    return backend


def is_on_card(array: Any) -> bool:
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def to_host(array: Any) -> Any:
    """A CuPy array as a NumPy one; anything else as it is."""
    return array.get() if is_on_card(array) else array


@functools.cache
def _shared_backend(cupy: ModuleType | None, card: int | None) -> Backend:
    return _cpu_backend(None) if cupy is None else CudaBackend(card)


def backend_of(array: Any) -> Backend:
    """The back end that holds `array`: its card's for a CuPy array, and the CPU's for anything else."""
    if is_on_card(array):
        return _shared_backend(sys.modules["cupy"], array.device.id)
    return _shared_backend(None, None)


@contextmanager
def device_errors() -> Iterator[None]:
    """Turn a card's failures into one message: InputError for lack of memory, otherwise RunError."""
    try:
        yield
    except Exception as error:
        cupy = sys.modules.get("cupy")
        failure = error if isinstance(error, DeviceError) else cupy and explain(cupy, error)
        if not failure:
            raise
        raise (InputError if isinstance(failure, DeviceMemoryError) else RunError)(str(failure)) from error
