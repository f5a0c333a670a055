"""benchmarks/gpu.py in miniature, so that time on a real card is not spent on its own faults."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mdopt_kernels.cuda import CudaBackend
from mdopt_kernels.selftest import liquid

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "gpu.py"
pytestmark = pytest.mark.cuda


@pytest.fixture
def script(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    return SimpleNamespace(**runpy.run_path(str(SCRIPT)))


def test_timings_and_profile(script, emulated_cupy, capsys):
    gpu = CudaBackend()
    for name, case in script.workloads(scale=0.0005).items():
        assert script.time_workload(gpu, name, case, None, 1) == []
    script.profile(gpu, liquid(100), 1)
    assert "with 32 threads a particle" in capsys.readouterr().out


def test_whole_steps_are_timed_and_held_against_the_target(script, emulated_cupy, monkeypatch, capsys):
    gpu = CudaBackend()
    gpu.description = "H100"
    monkeypatch.setitem(script.steps.__globals__, "TARGET_SECONDS", 0.0)
    assert script.steps(gpu, 60, 1) == [
        f"a step of {label} misses the target"
        for label in ("L-BFGS", "L-BFGS with restraints", "annealing with restraints", "sampling")
    ]
    assert script.break_even(gpu, [60], 1) == []
    assert capsys.readouterr().out.count(" ms") == 7


def test_the_pytorch_baseline_computes_the_same_gradient(script, emulated_cupy, capsys):
    pytest.importorskip("torch")
    assert script.time_workload(CudaBackend(), "liquid", liquid(700), "cpu", 1) == []
    assert "PyTorch" in capsys.readouterr().out


def test_a_failed_or_endless_step_is_reported(script):
    assert script.run("step", [sys.executable, "-c", "import mdopt_kernels"], 60) == []
    assert script.run("step", [sys.executable, "-c", "exit(3)"], 60) == ["step: exit status 3"]
    assert script.run("step", [sys.executable, "-c", "import time; time.sleep(60)"], 0.1) == [
        "step: out of time"
    ]


def test_it_needs_only_numpy_to_find_that_there_is_no_card():
    environment = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-X", "importtime", str(SCRIPT)]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 2 and "device cuda cannot be used" in run.stderr
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "numpy" in imported and not imported & {"click", "h5py", "numba", "pydantic", "torch"}
