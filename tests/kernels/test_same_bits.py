"""The same bits on every run and for any number of threads; right answers on any processor."""

import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from searches import both_precisions, every_result, fast_backends, random_case

from mdopt_kernels.cases import hard_cases
from mdopt_kernels.selftest import liquid

CASES = {**hard_cases(), "large": liquid(9000)}
NAMES = ["large", "signed weights", "clump", "two dimensions", "cutoff past the box"]


@both_precisions
@pytest.mark.parametrize("name", NAMES)
def test_any_number_of_cpu_threads(precision, name):
    from mdopt_kernels.cpu import CpuBackend

    first, *others = (every_result(CpuBackend(threads), CASES[name], precision) for threads in (1, 2, 3, 7))
    for other in others:
        np.testing.assert_equal(other, first)


def test_vector_work_for_any_number_of_cpu_threads():
    from mdopt_kernels.cpu import CpuBackend

    left, right = np.random.default_rng(0).standard_normal((2, 400_001, 3))
    rows = np.random.default_rng(1).integers(0, 999, len(left))
    first, *others = (
        (cpu.dot(left, right), cpu.scatter_add(rows, left, 999), cpu.normal(1, 2, left.shape))
        for cpu in map(CpuBackend, (1, 2, 3, 7))
    )
    for other in others:
        np.testing.assert_equal(other, first)


@fast_backends
def test_calls_from_several_python_threads(backend):
    def work(seed):
        return every_result(backend, random_case(seed), "mixed" if seed % 2 else "double")

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(list(pool.map(work, range(12))), [work(seed) for seed in range(12)])


@both_precisions
@pytest.mark.parametrize("name", ["signed weights", "close pairs far out"])
def test_earlier_searches_leave_no_trace(precision, name):
    """They have the same layout, and so the same scratch space, which a new thread makes anew."""
    from mdopt_kernels.cpu import CpuBackend

    cpu, case = CpuBackend(1), CASES[name]
    plain = replace(case, species=None, weights=None)
    clumped = replace(case, positions=case.positions * 0.9, species=np.arange(len(case.positions)) % 4)
    for each in case, plain, replace(case, species=None):
        with ThreadPoolExecutor(1) as pool:
            fresh = pool.submit(every_result, cpu, each, precision).result()
        for other in clumped, replace(clumped, species=None):
            every_result(cpu, other, precision)
        np.testing.assert_equal(every_result(cpu, each, precision), fresh)


def test_passes_between_the_pieces_of_a_listing():
    from mdopt_kernels.cpu import CpuBackend

    case = liquid(2000)
    pairs, pieces = case.search(CpuBackend(1), "mixed"), []
    for piece in pairs.listings():
        pieces.append(piece)
        pairs.moments(case.grid)
    assert len(pieces) > 2
    np.testing.assert_equal([*map(np.concatenate, zip(*pieces, strict=True))], [*pairs.listing()])


PORTABILITY = """
from mdopt_kernels.cpu import CpuBackend
from mdopt_kernels.cases import hard_cases
from mdopt_kernels.selftest import TOLERANCE, disagreement
for name in ["liquid", "skewed box", "signed weights", "close pairs far out"]:
    errors = disagreement(CpuBackend(2), hard_cases()[name], "mixed")
    assert max(errors.values()) < TOLERANCE["mixed"], (name, errors)
"""


@pytest.mark.parametrize(
    ("processor", "features"), [("generic", ""), ("haswell", "+avx,+avx2,+fma,+bmi,+bmi2,+popcnt")]
)
def test_cpu_kernels_compiled_for_another_processor(processor, features):
    if features:
        from llvmlite.binding import get_host_cpu_features

        if platform.machine() != "x86_64" or not get_host_cpu_features().get("avx2"):
            pytest.skip("this processor cannot run AVX2")
    environment = {**os.environ, "NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features}
    run = subprocess.run([sys.executable, "-c", PORTABILITY], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
