"""Runs every kernel on the hard cases. As a script: `exercise.py sanitize [FAULT]`, or `exercise.py card`."""

import itertools
import os
import sys
from dataclasses import replace

import numpy as np

from mdopt_kernels.cases import hard_cases, shell_cases, wave_cases
from mdopt_kernels.cuda import CudaBackend, program
from mdopt_kernels.interface import System
from mdopt_kernels.reference import ReferenceBackend
from mdopt_kernels.selftest import (
    TOLERANCE,
    WAVE_TOLERANCE,
    bonded_disagreement,
    disagreement,
    motion_disagreement,
    shell_disagreement,
    sighted_disagreement,
    vector_disagreement,
    wave_disagreement,
)
from mdopt_kernels.sight import Sight

# Each replaces the first occurrence of some source text.
FAULTS = {
    "no barrier before the flush": ("__syncthreads();  // until every pair", "// until every pair"),
    "no barrier between prefix sums": ("__syncthreads();  // the next call", "// the next call"),
    "a return before a shuffle": (
        "CompensatedSum pull[3];",
        "if (particle >= mesh.count) return; CompensatedSum pull[3];",
    ),
    "a global write out of bounds": ("if (first + k < count) numbers", "numbers"),
    "a shared write out of bounds": (
        "at < count; at += blockDim.x) ((u32*)",
        "at <= count; at += blockDim.x) ((u32*)",
    ),
    "a plain shared add": (
        "old[k] = atomicAdd(word(0, k, slot), fixed[k]);",
        "old[k] = (*word(0, k, slot) += fixed[k]) - fixed[k];",
    ),
    "a plain global add": ("atomicAdd(populations + bucket, 1)", "populations[bucket]++"),
    "buckets left in order of arrival": ("members[other] < particle", "other < thread_number()"),
    "float64 in the inner loop": ("strength /= distance", "strength /= 1.0000001 * distance"),
}


def with_fault(name):
    source, (right, wrong) = program.read_source(), FAULTS[name]
    assert right in source
    return source.replace(right, wrong, 1)


def thinned(case, step):
    arrays = {name: getattr(case, name) for name in ("positions", "species", "weights")}
    return replace(
        case, **{name: array[::step].copy() for name, array in arrays.items() if array is not None}
    )


def shared_disagreement(backend, case, precision):
    """The relative errors of searches that reuse a cell list which has a longer cutoff and other labels."""
    positions, system, grid = backend.to_device(case.positions), case.system(backend), case.grid
    other = System(case.box, backend.to_device(np.arange(len(positions), dtype=np.int32) % 2), 2)
    with backend.sharing(positions):
        longer = backend.search(other, positions, 1.7 * grid.cutoff, precision)
        shorter = backend.search(system, positions, grid.cutoff, precision)
    assert shorter._cells.starts is longer._cells.starts

    def results(own, pairs):
        on_device = pairs.pullback(grid, case.table()), pairs.nearest()
        return [(case.table() * pairs.moments(grid)).sum(), *map(own.to_host, on_device)]

    reference = ReferenceBackend()
    found, expected = results(backend, shorter), results(reference, case.search(reference, precision))
    return [
        np.linalg.norm(one - truth) / np.linalg.norm(truth)
        for one, truth in zip(found, expected, strict=True)
    ]


def exercise(backend, precisions=("mixed", "double"), step=1):
    """Raises AssertionError on a wrong answer. Takes every `step`-th particle."""
    assert max(vector_disagreement(backend).values()) < TOLERANCE["double"]
    assert np.isfinite(backend.to_host(backend.normal(1, 2, (1001,)))).all()
    for name, case in hard_cases().items():
        if "double" not in precisions and name in ("clump in a void", "dilute"):
            continue  # these take the double kernels whatever is asked for
        for precision in precisions:
            errors = disagreement(backend, thinned(case, step), precision)
            assert max(errors.values()) < TOLERANCE[precision], (name, precision, errors)
    for name, sight, precision in itertools.product(
        ("skewed box", "signed weights"), (Sight(1), Sight(2, 4.0, 0.5)), precisions
    ):
        errors = sighted_disagreement(backend, thinned(hard_cases()[name], 2 * step), sight, precision)
        assert max(errors.values()) < TOLERANCE[precision], (name, sight, precision, errors)
    for (name, case), precision in itertools.product(shell_cases().items(), precisions):
        if precision == "double" or "void" not in name:
            errors = shell_disagreement(backend, thinned(case, step), precision)
            assert max(errors.values()) < TOLERANCE[precision], (name, precision, errors)
    for name, precision in itertools.product(("liquid", "signed weights"), precisions):
        errors = shared_disagreement(backend, thinned(hard_cases()[name], step), precision)
        assert max(errors) < TOLERANCE[precision], (name, precision, errors)
    errors = bonded_disagreement(backend)
    assert max(errors.values()) < TOLERANCE["double"], errors
    for name, (case, orders) in wave_cases().items():
        for precision in precisions:
            errors = wave_disagreement(backend, thinned(case, 10 * step), orders, precision)
            assert max(errors.values()) < WAVE_TOLERANCE[precision], (name, precision, errors)
    assert max(motion_disagreement(backend).values()) < TOLERANCE["double"]
    assert not backend._card.slate._words.get().any()


def main(where, fault=None):
    if where == "card":
        import cupy

        cupy.cuda.set_allocator(None)  # the pool's spare room would hide overruns from compute-sanitizer
    else:
        from emulation import cupy

        os.environ.pop("LD_PRELOAD", None)  # g++ needs no sanitizer
        sys.modules["cupy"], cupy.machine.check = cupy, where
    if fault:
        source = with_fault(fault)
        program.read_source = lambda: source
    exercise(CudaBackend(), step=2)
    print("all results agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
