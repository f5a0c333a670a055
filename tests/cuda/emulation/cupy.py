"""A strict stand-in for `import cupy`, with only what mdopt may use.

To allow another routine, add its name to a list here or in arrays.py; test_stand_in.py checks that the real
CuPy has it. Leave out those that add floats in no fixed order, such as bincount and add.at.
"""

from types import SimpleNamespace

import numpy as np

from emulation.arrays import SCALARS, UFUNCS, apply, contents, ndarray, ufunc
from emulation.kernels import CompileException, RawModule  # noqa: F401
from emulation.machine import CUDADriverError, CUDARuntimeError, Device, OutOfMemoryError, machine

CONSTANTS = "bool_ float32 float64 inf int32 int64 nan newaxis pi"
CREATORS = "arange full ones zeros"
ROUTINES = """
    all any argmax argmin ascontiguousarray broadcast_to clip count_nonzero full_like max min ones_like
    searchsorted sort sum where zeros_like
"""
CONSTANTS, CREATORS, ROUTINES = (text.split() for text in (CONSTANTS, CREATORS, ROUTINES))
FUNCTIONS = [*ROUTINES, "argsort", "concatenate", "cumsum", "empty_like", "flatnonzero", "stack"]
"""Those to which NumPy's functions of the same name pass a device array."""


def _creator(function):
    return lambda *arguments, **keywords: apply(function, *arguments, **keywords)


def _routine(function):
    def call(array, *arguments, **keywords):
        if not isinstance(array, ndarray) or any(isinstance(other, list) for other in arguments):
            raise TypeError(f"{function.__name__} takes device arrays")
        return apply(function, array, *arguments, **keywords)

    return call


def _joiner(function):
    def call(arrays, axis=0):
        if not all(isinstance(array, ndarray) for array in arrays):
            raise TypeError("Only cupy arrays can be concatenated")
        machine.launch(function.__name__, len(arrays))
        return ndarray(function([contents(array) for array in arrays], axis))

    return call


globals().update({name: getattr(np, name) for name in CONSTANTS})
globals().update({name: _creator(getattr(np, name)) for name in CREATORS})
globals().update({name: ufunc(name) for name in [*UFUNCS, "abs"]})
concatenate, stack = _joiner(np.concatenate), _joiner(np.stack)


def empty(shape, dtype=float):
    """Poisoned, with NaN or −1."""
    data = np.empty(shape, dtype)
    data.reshape(-1).view(np.uint8)[:] = 0xFF
    return ndarray(data)


def empty_like(array, dtype=None):
    return empty(contents(array).shape, dtype or array.dtype)


def asarray(array, dtype=None):
    if isinstance(array, ndarray):
        return array if dtype in (None, array.dtype) else array.astype(dtype)
    if isinstance(array, list | tuple) and array and isinstance(array[0], ndarray):
        return asarray(stack(array), dtype)
    data = np.array(array, dtype)
    machine.upload(0 if isinstance(array, SCALARS) else data.nbytes)
    return ndarray(data)


def from_dlpack(array):
    """Takes the other library's host memory for that of the current card."""
    machine.exchanged.append(("in", machine.current.card))
    return ndarray(np.from_dlpack(array).copy())


def asnumpy(array):
    return array.get() if isinstance(array, ndarray) else np.asarray(array)


def argsort(array, axis=-1, kind=None):
    """Always stable, as CuPy's is."""
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    machine.launch("argsort")
    return ndarray(np.argsort(contents(array), axis, "stable"))


def cumsum(array, axis=None):
    if array.dtype.kind == "f":
        raise TypeError("CuPy's scan adds floats in an order that can change from run to run")
    return apply(np.cumsum, array, axis)


def flatnonzero(array):
    machine.download(8)  # the host must learn the result's size
    return _routine(np.flatnonzero)(array)


def __getattr__(name):
    if name in ROUTINES:  # not set as globals, since some would hide Python's builtins here
        return _routine(getattr(np, name))
    raise AttributeError(f"the stand-in for CuPy has no {name!r}; see {__file__}")


def rfftn(a, s=None, axes=None, norm=None):
    assert s is None and a.flags.c_contiguous  # or CuPy copies it
    machine.launch("rfftn")
    return ndarray(np.ascontiguousarray(np.fft.rfftn(contents(a), s, axes, norm)))


def irfftn(a, s=None, axes=None, norm=None):
    """CuPy copies the input first. What cuFFT makes of one that no real array has is undefined."""
    plane, others = contents(a)[..., 0], axes[:-1]
    if np.abs(plane - np.roll(np.flip(plane, others), 1, others).conj()).max() > 1e-6 * np.abs(plane).max():
        raise ValueError("the input of irfftn is not Hermitian")
    machine.launch("irfftn and its copy", 2)
    return ndarray(np.ascontiguousarray(np.fft.irfftn(contents(a), s, axes, norm)))


fft = SimpleNamespace(rfftn=rfftn, irfftn=irfftn)
cuda = SimpleNamespace(
    Device=Device,
    compiler=SimpleNamespace(CompileException=CompileException),
    driver=SimpleNamespace(CUDADriverError=CUDADriverError),
    get_current_stream=lambda: SimpleNamespace(ptr=machine.stream),
    memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDevice=lambda: machine.current.card,
        getDeviceCount=machine.count_cards,
        getDeviceProperties=machine.properties,
    ),
)
