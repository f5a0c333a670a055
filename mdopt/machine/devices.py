"""Choosing where the work runs: the CPU's threads or a CUDA card."""

import functools
import logging
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Literal

from mdopt.errors import InputError, RunError, out_of_memory
from mdopt.machine.allowance import available_threads
from mdopt_kernels.cuda import CudaBackend
from mdopt_kernels.cuda.card import DeviceMemoryError, explain
from mdopt_kernels.interface import Backend, DeviceError

log = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]
Chooser = Callable[[Device, int | None, float], Backend]
"""Like `choose_backend`."""

WORTH_A_CARD = 2e6
"""The pairs, or the like of them, in one step. A thread takes 10 ns for each, so eight take 2.5 ms for this many.

A card makes some 25 launches and 3 waits however small the step is, which from Python should take about 1 ms, and
needs a second or more to start. The number of threads has no say in the choice, since it must change no result.
"""


def cpu_backend(threads: int | None) -> Backend:
    from mdopt_kernels.cpu import CpuBackend

    return CpuBackend(threads or available_threads())


def wants_card(device: Device, work: float) -> bool:
    return device == "cuda" or (device == "auto" and work >= WORTH_A_CARD)


def choose_backend(device: Device = "auto", threads: int | None = None, work: float = math.inf) -> Backend:
    """The back end for `device`; logs which it is and why. `threads` applies to the CPU.

    `work` is that of one step, in pairs, or infinite if it is not known.
    """
    if not wants_card(device, work):
        little = f"a step is about {work / 1e6:.2g} million pairs' work, and a GPU pays from {WORTH_A_CARD / 1e6:g}"
        backend, reason = cpu_backend(threads), "as requested" if device == "cpu" else little
    else:
        enough = f", and a step is {work / 1e6:,.1f} million pairs' work or more" if work < math.inf else ""
        try:
            backend = CudaBackend()
            reason = "as requested" if device == "cuda" else f"a usable GPU was found{enough}"
        except DeviceError as error:
            if device == "cuda":
                raise InputError(f"device cuda cannot be used: {error}") from None
            backend, reason = cpu_backend(threads), f"no GPU, as {str(error).splitlines()[0]}"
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
    return cpu_backend(None) if cupy is None else CudaBackend(card)


def backend_of(array: Any) -> Backend:
    """The back end that holds `array`: its card's for a CuPy array, and the CPU's for anything else."""
    if is_on_card(array):
        return _shared_backend(sys.modules["cupy"], array.device.id)
    return _shared_backend(None, None)


@contextmanager
def device_errors() -> Iterator[None]:
    """Turn a lack of memory, here or on a card, into an InputError, and a card's other failures into a RunError."""
    try:
        yield
    except Exception as error:
        cupy = sys.modules.get("cupy")
        failure = error if isinstance(error, DeviceError) else cupy and explain(cupy, error)
        if not failure and isinstance(error, MemoryError):
            raise out_of_memory(error) from error
        if not failure:
            raise
        raise (InputError if isinstance(failure, DeviceMemoryError) else RunError)(str(failure)) from error
