"""Choosing a device, the errors when there is none, and `mdopt devices`."""

import logging
import os
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from mdopt.cli import main
from mdopt.errors import InputError, RunError
from mdopt.machine import allowance, devices
from mdopt_kernels import cases, selftest
from mdopt_kernels.cuda import card, search


@pytest.fixture
def no_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)


@pytest.fixture
def quick_self_test(monkeypatch):
    hard, waves, shells = cases.hard_cases(), cases.wave_cases(), cases.shell_cases()
    monkeypatch.setattr(cases, "shell_cases", lambda: {"shells": next(iter(shells.values()))})
    monkeypatch.setattr(cases, "wave_cases", lambda: {"waves": waves["waves, signed weights"]})
    monkeypatch.setattr(cases, "hard_cases", lambda: {"signed weights": hard["signed weights"]})
    monkeypatch.setattr("mdopt.cli.devices.TIMED_ATOMS", {"cpu": 300, "cuda": 300})


@pytest.mark.parametrize(
    ("files", "slurm", "expected"),
    [
        ({}, {}, 64),
        ({"cpu.max": "max 100000"}, {}, 64),
        ({"cpu.max": "250000 100000"}, {}, 3),
        ({"cpu.max": "1000 100000"}, {}, 1),
        ({"job/cpu.max": "400000 100000", "job/step/cpu.max": "max 100000"}, {}, 4),
        ({"cpu/old/cpu.cfs_quota_us": "500000", "cpu/old/cpu.cfs_period_us": "100000"}, {}, 5),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, {}, 64),
        ({}, {"SLURM_CPUS_PER_TASK": "6", "SLURM_CPUS_ON_NODE": "24"}, 6),
        ({}, {"SLURM_CPUS_PER_TASK": "", "SLURM_CPUS_ON_NODE": "128"}, 64),
    ],
)
def test_available_threads(tmp_path, monkeypatch, files, slurm, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    monkeypatch.setattr(os, "environ", slurm)
    for name, text in {**files, "membership": "4:cpu,cpuacct:/old\n0::/job/step"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(allowance, "CGROUPS", tmp_path)
    monkeypatch.setattr(allowance, "MEMBERSHIP", tmp_path / "membership")
    assert allowance.available_threads() == expected


def test_auto_without_cupy_says_why_it_takes_the_cpu(no_cupy, caplog):
    with caplog.at_level(logging.INFO):
        assert devices.choose_backend("auto", 1).name == "cpu"
    assert "device: cpu" in caplog.text and "CuPy is not installed" in caplog.text


def test_cuda_without_cupy_says_what_to_install(no_cupy):
    with pytest.raises(InputError, match=r'(?s)CuPy is not installed.*pip install "\.\[cuda12\]"'):
        devices.choose_backend("cuda")


@pytest.mark.cuda
def test_the_real_cupy_with_no_card_is_an_input_error():
    pytest.importorskip("cupy")
    code = "import cupy, mdopt.machine.devices; mdopt.machine.devices.choose_backend('cuda')"
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    run = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert "InputError: device cuda cannot be used" in run.stderr and "--device cpu" in run.stderr


def test_the_cpu_never_imports_cupy():
    choices = ["cpu"] if card._has_driver() else ["cpu", "auto"]
    code = (
        f"import sys, numpy; from mdopt.machine.devices import *; [choose_backend(device) for device in {choices}];"
        "backend_of(numpy.ones(1)); assert 'cupy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.cuda
class TestWithACard:
    def test_auto_takes_it(self, emulated_cupy, caplog):
        with caplog.at_level(logging.INFO):
            assert devices.choose_backend("auto").name == "cuda"
        assert "device: cuda (Emulated card" in caplog.text
        assert devices.choose_backend("cpu").name == "cpu"

    def test_hidden(self, emulated_cupy):
        emulated_cupy.machine.cards = 0
        assert devices.choose_backend("auto").name == "cpu"
        with pytest.raises(InputError, match="CUDA_VISIBLE_DEVICES"):
            devices.choose_backend("cuda")

    def test_without_a_toolkit(self, emulated_cupy, monkeypatch):
        def get_function(*_):
            raise RuntimeError("Failed to find CUDA headers.")

        monkeypatch.setattr(emulated_cupy.RawModule, "get_function", get_function)
        with pytest.raises(InputError, match=r"(?s)lacks the CUDA compiler.*pip install"):
            devices.choose_backend("cuda")

    def test_backend_of_an_array(self, emulated_cupy):
        with emulated_cupy.cuda.Device(1):
            array = emulated_cupy.ones(3)
        backend = devices.backend_of(array)
        assert backend is devices.backend_of(array)
        assert backend.to_device(np.ones(1)).device.id == 1
        assert devices.backend_of(np.ones(3)).name == "cpu"

    def test_out_of_memory_gives_the_size_needed(self, emulated_cupy):
        backend, machine = devices.choose_backend("cuda"), emulated_cupy.machine
        machine.memory_bytes = machine.bytes_held + 3_000_000
        with pytest.raises(InputError, match=r"needs at least .* 2.40 MB more"), devices.device_errors():
            selftest.liquid(100_000).search(backend, "mixed")
        with pytest.raises(InputError, match=r"needs at least .* 8.00 MB more"), devices.device_errors():
            backend.xp.zeros(1_000_000)

    def test_other_errors(self, emulated_cupy):
        with pytest.raises(RunError, match="the GPU failed"), devices.device_errors():
            raise emulated_cupy.cuda.driver.CUDADriverError(700)
        for error in (KeyError(), InputError()):
            with pytest.raises(type(error)), devices.device_errors():
                raise error

    def test_the_self_test_passes(self, emulated_cupy, quick_self_test):
        result = CliRunner().invoke(main, ["devices", "--self-test"])
        assert result.exit_code == 0, result.output
        assert "Emulated card" in result.stdout and "ns per pair" in result.stdout
        assert "cpu and cuda agree with the reference" in result.stdout

    def test_the_self_test_fails_a_wrong_gradient(self, emulated_cupy, quick_self_test, monkeypatch):
        pullback = search.CudaPairs.pullback
        monkeypatch.setattr(search.CudaPairs, "pullback", lambda *given: 1.001 * pullback(*given))
        result = CliRunner().invoke(main, ["devices", "--self-test"])
        assert result.exit_code == 1
        assert "cuda, signed weights, mixed: gradient" in result.stderr and "cpu," not in result.stderr


def test_the_listing_without_a_card(no_cupy):
    result = CliRunner().invoke(main, ["devices"])
    assert result.exit_code == 0
    assert "CuPy is not installed" in result.stdout and "`--device auto` takes cpu" in result.stdout
