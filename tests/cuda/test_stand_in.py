"""The stand-in offers nothing that the real CuPy lacks, and refuses what it refuses."""

import inspect
from pathlib import Path

import numpy as np
import pytest
from emulation import arrays, machine
from emulation import cupy as stand_in

from backends import only
from mdopt_kernels.cuda import CudaBackend
from mdopt_kernels.cuda.card import DeviceMemoryError, explain

pytestmark = pytest.mark.cuda
both_cupys = only("emulated", "cuda")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def test_every_name_is_cupys(cupy):
    names = [
        *stand_in.CONSTANTS,
        *stand_in.CREATORS,
        *stand_in.FUNCTIONS,
        "empty",
        "asarray",
        "asnumpy",
        "from_dlpack",
        "RawModule",
    ]
    assert [name for name in names if not hasattr(cupy, name)] == []
    assert [name for name in arrays.UFUNCS if not isinstance(getattr(cupy, name), cupy.ufunc)] == []
    members = [name for name in vars(arrays.ndarray) if not name.startswith("_") or name.endswith("__")]
    assert {name for name in members if not hasattr(cupy.ndarray, name)} <= {"__dict__", "__weakref__"}
    for module, namespace in vars(stand_in.cuda).items():
        assert hasattr(cupy.cuda, module)
        for name in [] if callable(namespace) else vars(namespace):
            assert hasattr(getattr(cupy.cuda, module), name)
    for name in vars(stand_in.fft):
        assert list(inspect.signature(getattr(cupy.fft, name)).parameters) == ["a", "s", "axes", "norm"]
    assert all(hasattr(cupy.cuda.Device, name) for name in vars(machine.Device) if not name.startswith("_"))
    assert inspect.isdatadescriptor(cupy.RawKernel.max_dynamic_shared_size_bytes)
    assert "shared_mem=0" in cupy.RawKernel.__call__.__doc__


def test_the_stand_ins_own_routines_take_cupys_parameters(cupy):
    for name in ("empty", "empty_like", "asarray", "asnumpy", "argsort", "cumsum", "concatenate", "stack"):
        ours, theirs = (list(inspect.signature(getattr(xp, name)).parameters) for xp in (stand_in, cupy))
        assert ours[1:] == theirs[1 : len(ours)]


def test_cupys_own_errors_are_understood(cupy):
    shortage = cupy.cuda.memory.OutOfMemoryError(3_000_000_000, 1_500_000_000)
    assert str(shortage) == str(machine.OutOfMemoryError(3_000_000_000, 1_500_000_000))
    assert "needs at least 4.50 GB" in str(explain(cupy, shortage))
    assert "needs at least 4.50 GB" in str(explain(cupy, type(shortage)(3_000_000_000, 1_500_000_000, 10**9)))
    assert "needs at least 3.00 GB" in str(explain(cupy, type(shortage)(3_000_000_000, -1)))
    assert isinstance(explain(cupy, cupy.cuda.runtime.CUDARuntimeError(2)), DeviceMemoryError)
    assert "cudaErrorIllegalAddress" in str(explain(cupy, cupy.cuda.runtime.CUDARuntimeError(700)))
    source = Path(cupy.cuda.__file__).with_name("cufft.pyx").read_text()  # importing it would need cuFFT
    assert "class CuFFTError(RuntimeError)" in source and "'CUFFT_ALLOC_FAILED'" in source
    of_fft = type("CuFFTError", (RuntimeError,), {})
    assert isinstance(explain(cupy, of_fft("CUFFT_ALLOC_FAILED")), DeviceMemoryError)
    assert "CUFFT_EXEC_FAILED" in str(explain(cupy, of_fft("CUFFT_EXEC_FAILED")))
    assert explain(cupy, RuntimeError("something else")) is None


@both_cupys
@pytest.mark.parametrize(
    "misuse",
    [
        lambda xp, a: a + np.ones(3),
        lambda xp, a: np.ones(3) * a,
        lambda xp, a: a * [1, 2, 3],
        lambda xp, a: np.asarray(a),
        lambda xp, a: np.ones(3).__iadd__(a),
        lambda xp, a: np.ones(3)[a > 0],
        lambda xp, a: xp.sqrt(np.ones(3)),
        lambda xp, a: xp.where(a > 0, a, np.ones(3)),
        lambda xp, a: xp.concatenate([a, np.ones(3)]),
        lambda xp, a: a.__setitem__(slice(None), np.ones(3)),
        lambda xp, a: a.max(initial=0),
        lambda xp, a: range(xp.arange(3).sum()),
        lambda xp, a: xp.errstate,
    ],
)
def test_what_cupy_refuses(backend, misuse):
    with pytest.raises((TypeError, ValueError, AttributeError, IndexError)):
        misuse(backend.xp, backend.xp.ones(3))


@both_cupys
@pytest.mark.parametrize(
    "work",
    [
        lambda xp, a: (2 - a) * np.float64(3) / (1 + a**2) - abs(-a) % 2,
        lambda xp, a: np.float64(2) * np.log1p(xp.abs(a)),
        lambda xp, a: a.astype(np.float32) * 0.5,
        lambda xp, a: (xp.exp(-2j * a).conj() * a).imag,
        lambda xp, a: xp.fft.irfftn(xp.fft.rfftn(a, axes=(0, 1)), (20, 3), (0, 1), "forward"),
        lambda xp, a: a[a[:, 0] > 0] - a.sum(axis=0),
        lambda xp, a: a[xp.argsort(a[:, 1])][::2, None].ravel(),
        lambda xp, a: xp.flatnonzero(~xp.isfinite(1 / xp.floor(a)).all(axis=1)),
        lambda xp, a: xp.stack(
            [xp.clip(a, -1, 1), xp.where(a > 0, a, 0.0), xp.minimum(a, a.max() / 2)], axis=1
        ),
        lambda xp, a: xp.concatenate([xp.arange(4), xp.full(2, 7), xp.cumsum(a[:, 0] > 0)]),
    ],
)
def test_array_code_gives_numpys_answers(backend, work):
    values = np.random.default_rng(0).standard_normal((20, 3))
    with np.errstate(all="ignore"):
        expected = work(np, values)
    np.testing.assert_allclose(work(backend.xp, backend.to_device(values)).get(), expected, 1e-6, strict=True)


def test_what_cupy_would_get_silently_wrong(emulated_cupy):
    array = emulated_cupy.zeros(3)
    with pytest.raises(IndexError):
        array[emulated_cupy.arange(4)]
    with pytest.raises(IndexError):
        array[emulated_cupy.zeros(2, int)] = emulated_cupy.arange(2.0)


def test_bytes_are_counted(emulated_cupy):
    counters, before = emulated_cupy.machine, emulated_cupy.machine.bytes_held
    array = emulated_cupy.asarray(np.ones((10, 3)))
    view = array[2:]
    assert float(view.sum()) + float(view[0, 0]) == 25
    assert (counters.bytes_to_device, counters.bytes_to_host, counters.bytes_held - before) == (240, 16, 240)
    del array, view
    assert counters.bytes_held == before


@pytest.mark.parametrize(
    ("code", "launches", "waits"),
    [
        (
            "x[1:].T, x.reshape(-1), x.ravel(), xp.ascontiguousarray(x), xp.empty(9), x.astype(float, copy=False)",
            0,
            0,
        ),
        ("x.T.ravel(), xp.ascontiguousarray(x.T), x.astype(float), x.copy()", 4, 0),
        ("2 * x + 1; x += 1; x[0] = 0", 4, 0),
        ("xp.zeros(3), xp.asarray(np.ones(3)), xp.stack([x, x])", 4, 0),
        ("x[[0, 1]]", 2, 0),
        ("float(x.sum()), x.get()", 1, 2),
        ("x[x > 0]", 2, 1),
        ("backend.combine([(2.0, x), (1.0, x)])", 1, 0),
    ],
)
def test_every_operation_is_counted_and_no_view(emulated_cupy, code, launches, waits):
    names = {"xp": emulated_cupy, "np": np, "x": emulated_cupy.ones((4, 3)), "backend": CudaBackend()}
    with emulated_cupy.machine.counting() as counts:
        exec(code, names)
    assert counts.totals == (launches, waits), counts
