"""Finding a card through CuPy, and putting its failures into words."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mdopt_kernels.cuda.outbox import Outbox
from mdopt_kernels.cuda.slate import Slate
from mdopt_kernels.interface import DeviceError

INSTALL = (
    'In the mdopt checkout, run `pip install ".[cuda12]"`, or `pip install ".[cuda13]"` if nvidia-smi shows '
    "CUDA 13 and the card is newer than a V100. Or use `--device cpu`."
)
FIND_A_CARD = (
    "Run on a machine with an NVIDIA card and driver (nvidia-smi lists them; under Slurm, ask for a GPU), "
    "and check CUDA_VISIBLE_DEVICES. Or use `--device cpu`."
)
NO_MEMORY = 2  # cudaErrorMemoryAllocation and CUDA_ERROR_OUT_OF_MEMORY
OLD_DRIVER = 35  # cudaErrorInsufficientDriver


class DeviceMemoryError(DeviceError):
    """The card's memory is too small for the work."""


def _has_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def _cache_folder() -> Path:
    return Path(os.environ.get("CUPY_CACHE_DIR", os.path.expanduser("~/.cupy/kernel_cache")))  # noqa: PTH111


def _cache_complaint() -> str:
    return (
        f"CuPy cannot write to its cache, {_cache_folder()} (CUPY_CACHE_DIR).\n"
        "Set CUPY_CACHE_DIR to a folder that you may write to. Or use `--device cpu`."
    )


def _is_of_cache(error: Exception) -> bool:
    """Whether it is about the cache that CuPy makes as it is imported: a folder on the way there, or a file in it."""
    if not isinstance(error, OSError) or not error.filename:
        return False
    path, folder = Path(os.fsdecode(error.filename)), _cache_folder()
    return folder.is_relative_to(path) or path.is_relative_to(folder)


def import_cupy() -> Any:
    """CuPy, if it can see a card. A DeviceError's first line is the cause and its second the remedy."""
    if sys.modules.get("cupy") is None:  # importing it takes a second or more, so rule out what we can
        if importlib.util.find_spec("cupy") is None:
            raise DeviceError(f"CuPy is not installed.\n{INSTALL}")
        if not _has_driver():
            raise DeviceError(f"no NVIDIA driver is installed.\n{FIND_A_CARD}")
    try:
        cupy = importlib.import_module("cupy")
    except (ImportError, OSError, RuntimeError) as error:
        if _is_of_cache(error):
            raise DeviceError(_cache_complaint()) from error
        raise DeviceError(f"CuPy does not load.\n{INSTALL}\n{error}") from error
    try:
        cards = cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status == OLD_DRIVER:
            cause = "the NVIDIA driver is missing, or too old for this CuPy."
            raise DeviceError(f"{cause}\n{INSTALL}") from error
        raise DeviceError(f"CUDA finds no card ({error}).\n{FIND_A_CARD}") from error
    if not cards:
        raise DeviceError(f"CUDA finds no card.\n{FIND_A_CARD}")
    return cupy


def _size(count: float) -> str:
    return f"{count / 1e9:,.2f} GB" if count >= 1e9 else f"{count / 1e6:,.2f} MB"


def explain(cupy: Any, error: Exception) -> DeviceError | None:
    """What one of CuPy's exceptions means to a user; None if the card did not cause it."""
    remedy = "Use a card with more free memory (nvidia-smi shows it), fewer particles, or `--device cpu`."
    if isinstance(error, cupy.cuda.memory.OutOfMemoryError):
        # CuPy gives the sizes in its message only.
        sizes = [int(text.replace(",", "")) for text in re.findall(r"([\d,]+) bytes", str(error))]
        asked, held = [*sizes, 0, 0][:2]
        need = f"at least {_size(held + asked)}: {_size(held)} so far, and {_size(asked)} more was refused"
        return DeviceMemoryError(f"the GPU is out of memory. This run needs {need}.\n{remedy}")
    if type(error) is MemoryError and "bad_alloc" in str(error):  # from C++: a sort found no room to work in
        return DeviceMemoryError(f"the GPU is out of memory.\n{remedy}")
    if _is_of_cache(error):
        return DeviceError(_cache_complaint())
    if isinstance(error, cupy.cuda.runtime.CUDARuntimeError | cupy.cuda.driver.CUDADriverError):
        if error.status == NO_MEMORY:
            return DeviceMemoryError(f"the GPU has too little free memory to start ({error}).\n{remedy}")
        return DeviceError(f"the GPU failed ({error}).\nTest it with `mdopt devices --self-test`.")
    if type(error).__name__ == "CuFFTError":  # to name its class would load cuFFT
        if "CUFFT_ALLOC_FAILED" in str(error):
            return DeviceMemoryError(f"the GPU is out of memory for an FFT.\n{remedy}")
        return DeviceError(f"the GPU's FFT failed ({error}).\nTest it with `mdopt devices --self-test`.")
    if isinstance(error, cupy.cuda.compiler.CompileException):
        return DeviceError(f"CuPy cannot compile for this card.\n{INSTALL}\n{error}")
    return None


class Card:
    """One GPU: `number` among the visible ones, or the calling thread's current one."""

    def __init__(self, number: int | None = None) -> None:
        self.cupy = import_cupy()
        runtime = self.cupy.cuda.runtime
        with self._explained():
            self.number: int = runtime.getDevice() if number is None else number
            properties = runtime.getDeviceProperties(self.number)
        self.description = f"{properties['name'].decode()}, {properties['totalGlobalMem'] / 2**30:.0f} GiB"
        self.processors: int = properties["multiProcessorCount"]
        self.shared_bytes: int = max(properties["sharedMemPerBlockOptin"], properties["sharedMemPerBlock"])
        """The most shared memory that a block may ask for."""
        self.outbox, self.slate = Outbox(self), Slate(self.cupy)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if explained := explain(self.cupy, error):
                raise explained from error
            raise

    @contextmanager
    def active(self) -> Iterator[None]:
        """Allocate and launch on this card, with failures raised as DeviceError."""
        with self._explained(), self.cupy.cuda.Device(self.number):
            yield
