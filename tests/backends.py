"""The `backend` fixture, which runs a test once on every back end.

`emulated` is the CUDA back end with its kernels run on the CPU and a strict stand-in for CuPy.
Keep its systems to a few thousand particles. To leave back ends out, use `@only("cpu", "cuda")`.
"""

import functools
import shutil
import sys
from pathlib import Path

import pytest

from mdopt_kernels import motion
from mdopt_kernels.cuda import CudaBackend
from mdopt_kernels.interface import Bath, DeviceError, Limits
from mdopt_kernels.reference import ReferenceBackend

# Not imported as `cuda.emulation`, since the name `cuda` is NVIDIA's.
sys.path.append(str(Path(__file__).parent / "cuda"))

MARKS = {
    "reference": [],
    "cpu": [],
    "emulated": [pytest.mark.cuda],
    "cuda": [pytest.mark.cuda, pytest.mark.gpu],
}


def _parameters(names):
    return [pytest.param(name, marks=MARKS[name]) for name in names]


def only(*names):
    """Run a test that takes `backend` on these back ends alone."""
    return pytest.mark.parametrize("backend", _parameters(names), indirect=True)


def lend_noise(card, cpu):
    """Make the back end `cpu` draw the random numbers of `card`, and move by the array code."""

    def langevin(limits, bath, positions, velocities, force, *key):
        zeros = card.xp.zeros(positions.shape)
        noise = card.langevin(Limits(), Bath(0, 0, 1, 0), zeros, None, zeros, *key).velocities
        return motion.langevin(limits, bath, positions, velocities, force, card.to_host(noise))

    cpu.normal, cpu.langevin = lambda *arguments: card.to_host(card.normal(*arguments)), langevin


@functools.cache
def _cuda_backend(cupy):
    """One back end for the stand-in, and one (None) for the real CuPy."""
    return CudaBackend()


@pytest.fixture
def emulated_cupy(monkeypatch):
    """Makes `import cupy` give the stand-in, and so gives the product a card."""
    if not shutil.which("g++"):
        pytest.skip("the CUDA emulator needs g++")
    from emulation import cupy

    # The real CuPy leaves lazy modules behind, which would wake up to find the stand-in.
    for name in [name for name in sys.modules if name.partition(".")[0] in ("cupy", "cupyx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    cupy.machine.reset()
    yield cupy
    cupy.machine.reset()


@pytest.fixture(params=_parameters(MARKS))
def backend(request):
    if request.param == "reference":
        return ReferenceBackend()
    if request.param == "cpu":
        from mdopt_kernels.cpu import CpuBackend

        return CpuBackend(2)
    if request.param == "emulated":
        return _cuda_backend(request.getfixturevalue("emulated_cupy"))
    try:
        return _cuda_backend(None)
    except DeviceError as error:
        pytest.skip(f"needs a GPU: {str(error).splitlines()[0]}")
