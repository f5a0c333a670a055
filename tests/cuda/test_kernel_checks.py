"""The shipped source under each of the emulator's checks, and planted faults to show that each can fail."""

import os
import subprocess
import sys

import numpy as np
import pytest
from emulation.kernels import KernelFault
from exercise import exercise, main, with_fault

from mdopt_kernels.bonded_cases import bonded_results
from mdopt_kernels.cases import hard_cases, wave_cases
from mdopt_kernels.cuda import CudaBackend, program
from mdopt_kernels.interface import Bath, Limits

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("emulated_cupy")]


@pytest.fixture
def machine(emulated_cupy):
    return emulated_cupy.machine


def plant(monkeypatch, fault):
    source = with_fault(fault)
    monkeypatch.setattr(program, "read_source", lambda: source)


def sanitized(*fault):
    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = {
        **os.environ,
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0",
    }
    command = [sys.executable, main.__code__.co_filename, "sanitize", *fault]
    return subprocess.run(command, env=environment, capture_output=True, text=True)


def bits_in_both_orders(machine, names, precision):
    backend, results = CudaBackend(), []
    values = backend.normal(1, 2, (5000, 3))
    rows = backend.to_device(np.arange(5000) % 7)
    for machine.backwards in (False, True):
        arrays = [backend.dot(values, values), backend.scatter_add(rows, values, 7).get()]
        moved = backend.langevin(
            Limits(values * 1.1, 0.2), Bath(0.1, 1, 0.9, 0.4), values, values, values, 1, 2
        )
        arrays += [moved.positions.get(), moved.velocities.get(), moved.heat, moved.kick]
        for case in map(hard_cases().get, names):
            pairs = case.search(backend, precision)
            on_card = pairs.pullback(case.grid, case.table()), pairs.nearest(), *pairs.listing()
            arrays += [pairs.moments(case.grid), *map(backend.to_host, on_card)]
        case, orders = wave_cases()["waves, signed weights"]
        waves = backend.waves(orders, len(case.positions), precision)
        arrays.append(waves(case.system(backend), backend.to_device(case.positions))[0].get())
        arrays += bonded_results(backend).values()
        results.append([np.asarray(array).tobytes() for array in arrays])
    return results


@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_the_order_of_threads_changes_no_bit(machine, precision):
    forwards, backwards = bits_in_both_orders(machine, hard_cases(), precision)
    assert forwards == backwards


def test_no_memory_error_or_undefined_behaviour():
    run = sanitized()
    assert (run.returncode, run.stdout) == (0, "all results agree\n"), run.stderr


def test_no_race_in_any_kernel(machine):
    machine.check = "race"
    exercise(CudaBackend(), step=3)
    assert {name for name, _ in machine.launched} == set(program.declared_kernels(program.read_source()))


@pytest.mark.parametrize(("shared_bytes", "processors"), [(49_152, 1), (64, 40)])
def test_other_cards(machine, shared_bytes, processors):
    """Little shared memory sends pairs to the global sums; many multiprocessors make the teams larger."""
    machine.shared_bytes, machine.processors = shared_bytes, processors
    exercise(CudaBackend(), step=2)


@pytest.mark.parametrize("fault", ["a global write out of bounds", "a shared write out of bounds"])
def test_the_sanitizer_catches(fault):
    run = sanitized(fault)
    assert run.returncode and "heap-buffer-overflow" in run.stderr and "WRITE of size" in run.stderr, (
        run.stderr
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no barrier before the flush", "deposit_moments: race in shared memory"),
        ("no barrier between prefix sums", "scan_chunks: race in shared memory"),
        ("a plain shared add", "deposit_moments: race in shared memory"),
        ("a plain global add", "bin_particles: race in global memory"),
        ("a return before a shuffle", "gather_gradient: threads diverge"),
    ],
)
def test_the_race_check_catches(machine, monkeypatch, fault, message):
    machine.check = "race"
    plant(monkeypatch, fault)
    with pytest.raises(KernelFault, match=message):
        exercise(CudaBackend(), ["mixed"], step=3)


def test_reversing_the_threads_catches_an_unsorted_bucket(machine, monkeypatch):
    plant(monkeypatch, "buckets left in order of arrival")
    forwards, backwards = bits_in_both_orders(machine, ["liquid"], "mixed")
    assert forwards != backwards


@pytest.mark.parametrize("wrong", ["real", "Point", "Mesh", "Radial"])
def test_a_wrong_argument_type_is_caught(monkeypatch, wrong):
    """The host takes one type to be as wide as in double precision, and the compiler does not."""
    declared = program.declared_types

    def mistaken(source, precision):
        return declared(source, precision) | {wrong: declared(source, "double")[wrong]}

    monkeypatch.setattr(program, "declared_types", mistaken)
    with pytest.raises(KernelFault, match="is passed for"):
        exercise(CudaBackend(), ["mixed"])
