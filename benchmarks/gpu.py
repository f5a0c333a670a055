"""Everything there is to do on a real card, in under ten minutes: `python benchmarks/gpu.py`.

Runs from a bare checkout with NumPy and CuPy. Steps that need more (pytest and SciPy, compute-sanitizer,
numba, PyTorch) say so if it is missing. Exits 1 if a check fails or the target is missed on an H100.
"""

import argparse
import importlib.util
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
PATHS = [str(ROOT), str(ROOT / "kernels")]
sys.path[:0] = PATHS

import numpy as np  # noqa: E402

from mdopt.errors import InputError  # noqa: E402
from mdopt.machine.devices import WORTH_A_CARD, choose_backend  # noqa: E402
from mdopt_kernels.cases import Case  # noqa: E402
from mdopt_kernels.cuda import search  # noqa: E402
from mdopt_kernels.grid import Grid  # noqa: E402
from mdopt_kernels.selftest import TOLERANCE, evaluator, liquid, median_seconds  # noqa: E402

TARGET_SECONDS, TARGET_BYTES = 0.010, 300
TEST_SECONDS, SANITIZER_SECONDS = 210, 45
RESTRAINTS = (
    {"kind": "min_distance", "distance": 2.8},
    {"kind": "coordination", "pair": ["Ar", "Ar"], "count": 4, "cutoff": 3.7},
    {"kind": "angle", "triplet": ["Ar", "Ar", "Ar"], "degrees": 109.5, "spread": 10, "cutoff": 3.7},
)


def missing(*modules):
    absent = [name for name in modules if importlib.util.find_spec(name) is None]
    if absent:
        print(f"  skipped: {' and '.join(absent)} not installed")
    return bool(absent)


def run(label, command, seconds):
    """Gives the failures: none or one."""
    start = time.perf_counter()
    paths = os.pathsep.join([*PATHS, *filter(None, [os.environ.get("PYTHONPATH")])])
    try:
        status = subprocess.run(
            command, cwd=ROOT, env={**os.environ, "PYTHONPATH": paths}, timeout=seconds
        ).returncode
        outcome = f"exit status {status}" if status else "passed"
    except subprocess.TimeoutExpired:
        outcome = "out of time"
    print(f"  {label}: {outcome} after {time.perf_counter() - start:.0f} s")
    return [] if outcome == "passed" else [f"{label}: {outcome}"]


def tests(_):
    if missing("pytest", "scipy"):
        return []
    # Test files elsewhere import libraries that a bare machine may lack.
    installed = all(
        importlib.util.find_spec(name) for name in ("ase", "h5py", "hypothesis", "numba", "pydantic")
    )
    options = ["-m", "gpu", "-q", "--tb=short", "--continue-on-collection-errors"]
    options += [] if installed else ["tests/kernels", "tests/cuda", "--ignore=tests/cuda/test_devices.py"]
    return run("gpu tests", [sys.executable, "-m", "pytest", *options], TEST_SECONDS)


def sanitizers(_):
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        print("  skipped: compute-sanitizer is not on the PATH")
        return []
    options = ["--error-exitcode", "1", "--report-api-errors", "no"]
    exercise = [sys.executable, "tests/cuda/exercise.py", "card"]
    tools = ("memcheck", "racecheck", "initcheck", "synccheck")
    return [
        f
        for tool in tools
        for f in run(tool, [program, "--tool", tool, *options, *exercise], SANITIZER_SECONDS)
    ]


def workloads(scale=1.0):
    random = np.random.default_rng(0)

    def uniform(count, density, grid):
        side = (int(count * scale) / density) ** (1 / 3)
        return Case(side * random.random((int(count * scale), 3)), side * np.eye(3), grid)

    large, survey = liquid(int(1e6 * scale)), uniform(600_000, 7.5e-5, Grid.logarithmic(50, 0.005, 0.01))
    clumped = survey.positions.copy()
    clumped[::20] *= 0.01
    return {
        "liquid": large,
        "small liquid": liquid(int(1e5 * scale)),
        "three species": replace(
            large, grid=Grid(15.0, 8000), species=random.integers(0, 3, len(large.positions))
        ),
        "glass": uniform(24_000, 0.0662, Grid(20.0, 4000)),
        "survey": survey,
        "survey with a clump": replace(survey, positions=clumped),
    }


def pytorch_evaluator(backend, case, device):
    """The same moments and gradient by float32 autograd. Its pair list is given to it, sorted and free."""
    import torch

    listing, grid = case.search(backend, "mixed").listing(), case.grid
    first, second = (torch.from_numpy(backend.to_host(column)).to(device) for column in listing[:2])
    positions, table = (
        torch.tensor(array, dtype=torch.float32, device=device) for array in (case.positions, case.table()[0])
    )
    side = float(case.box[0, 0])
    positions.requires_grad_()

    def evaluate():
        moments, positions.grad = torch.zeros_like(table), None
        for i, j in zip(first.split(2**24), second.split(2**24), strict=True):
            vectors = positions.index_select(0, j) - positions.index_select(0, i)
            u = (vectors - side * (vectors.detach() / side).round()).norm(dim=1) * (grid.cells / grid.cutoff)
            cell = u.detach().long().clamp(max=grid.cells - 1)
            t = u - cell
            powers = torch.stack([torch.ones_like(t), t, t * t, t * t * t], dim=1)
            moments.index_add_(0, cell, powers.detach())
            (powers * table[cell]).sum().backward()
        return moments.cpu(), positions.grad

    return evaluate


def compare(name, label, seconds, ours, gradient, expected, tolerance):
    error = np.abs(gradient - expected).max() / np.abs(expected).max()
    timing = f"{1e3 * seconds:10.2f} ms, {seconds / ours:7.1f} times as long"
    print(f"    {label:28}{timing}; gradients differ by {error:.0e}")
    return [] if error < tolerance else [f"{name}: the gradient differs from {label} by {error:.0e}"]


def time_workload(gpu, name, case, torch_device, repeats):
    evaluate, failures = evaluator(gpu, case, "mixed"), []
    moments, gradient = evaluate()
    gradient, seconds = gpu.to_host(gradient), median_seconds(evaluate, repeats)
    print(f"  {name}: {len(case.positions):,} particles, {moments[..., 0].sum():,.0f} pairs")
    print(f"    {'cuda, mixed':28}{1e3 * seconds:10.2f} ms")
    again = evaluate()
    if not (np.array_equal(again[0], moments) and np.array_equal(gpu.to_host(again[1]), gradient)):
        failures.append(f"{name}: two runs give different bits")
    peers = [("cuda, double", gpu, "double", repeats)]
    if not missing("numba"):
        cpu = choose_backend("cpu")
        peers.append((f"cpu, {cpu.description}", cpu, "mixed", 1))
    for label, backend, precision, times in peers:
        other = evaluator(backend, case, precision)
        expected = backend.to_host(other()[1])
        failures += compare(
            name, label, median_seconds(other, times), seconds, gradient, expected, 3 * TOLERANCE["mixed"]
        )
    if torch_device and case.species is None and not case.grid.per_octave:
        other = pytorch_evaluator(gpu, case, torch_device)
        expected = other()[1].cpu().numpy()
        failures += compare(
            name, "PyTorch, pair list given", median_seconds(other, 3), seconds, gradient, expected, 1e-2
        )
    return failures


def profile(gpu, case, repeats):
    """The time of each stage, and of the two passes for each size of team, which is the thing to tune."""
    system, positions, table = case.system(gpu), gpu.to_device(case.positions), case.table()

    def milliseconds(call):
        return f"{1e3 * median_seconds(lambda: (call(), gpu.to_host(positions[:1])), repeats):.2f} ms"

    def build():
        return gpu.search(system, positions, case.grid.cutoff, "mixed")

    def passes():
        forward, backward = (lambda: pairs.moments(case.grid)), (lambda: pairs.pullback(case.grid, table))
        return f"histogram {milliseconds(forward)}, gradient {milliseconds(backward)}"

    pairs = build()
    print(f"  cell list {milliseconds(build)}, {passes()}")
    for bits in range(6):
        with mock.patch.object(search, "_team_bits", return_value=bits):
            print(f"    with {1 << bits:2} threads a particle: {passes()}")


def too_slow(gpu, seconds):
    return seconds > TARGET_SECONDS and "H100" in gpu.description


def target(gpu):
    case, pool = liquid(1_000_000), gpu.xp.get_default_memory_pool()
    pool.free_all_blocks()
    before, evaluate = pool.total_bytes(), evaluator(gpu, case, "mixed")
    seconds = median_seconds(evaluate, 21)
    size = (pool.total_bytes() - before) / len(case.positions)
    print(f"  1,000,000 atoms: {1e3 * seconds:.2f} ms (target on an H100: {1e3 * TARGET_SECONDS:.0f})")
    print(f"  {size:.0f} bytes a particle, with positions and gradient (target: {TARGET_BYTES})")
    profile(gpu, case, 9)
    return ["the target is missed"] if too_slow(gpu, seconds) or size > TARGET_BYTES else []


def argon(count, restraints=()):
    """A liquid with 151 pairs an atom, from a random start. With a tolerance of 0, no step recounts them exactly."""
    import mdopt

    radii = np.arange(0.025, 15, 0.05)
    curve = (1 + 1.6 * np.exp((3.7 - radii) / 2) * np.cos(1.9 * (radii - 3.7))) / (
        1 + np.exp(12 * (3.4 - radii))
    )
    return mdopt.load(
        {
            "structure": {"composition": {"Ar": count}, "number_density": 0.0213},
            "target": [{"name": "gr", "x": radii, "y": curve}],
            "restraint": list(restraints),
            "fit": {"max_evaluations": 1000, "tolerance": 0},
            "compute": {"device": "cuda"},
        }
    )


def steps(gpu, count=1_000_000, repeats=31):
    """Whole steps of the product's own phases, with the algebra on the host that the other timings leave out."""
    if missing("pydantic", "threadpoolctl", "scipy"):
        return []
    from mdopt.solve.fitting import Fit
    from mdopt.solve.optimizers.lbfgs import HISTORY
    from mdopt.solve.sampling import Chain

    plain, restrained, failures = argon(count), argon(count, RESTRAINTS), []
    print(
        f"  {count:,} atoms; the median of {repeats} steps (target on an H100: {1e3 * TARGET_SECONDS:.0f} ms)"
    )
    for label, kind, problem, phase in (
        ("L-BFGS", Fit, plain, "final"),
        ("L-BFGS with restraints", Fit, restrained, "final"),
        ("annealing with restraints", Fit, restrained, "anneal"),
        ("sampling", Chain, plain, "warm up"),
    ):
        loop = kind(problem)
        for _ in range(2 * HISTORY):  # the first stage parts the atoms that overlap
            loop.advance()
        loop.enter(loop.phases[phase])
        for _ in range(2 * HISTORY):  # until the history is full
            loop.advance()
        # Each step waits for the one before, so only the last one's tail is left out.
        seconds = median_seconds(loop.advance, repeats)
        print(f"    {label:28}{1e3 * seconds:10.2f} ms")
        failures += [f"{label}: the phase ended before it was timed"] * (loop.state.phase != phase)
        failures += [f"a step of {label} misses the target"] * too_slow(gpu, seconds)
    return failures


def break_even(_, counts=(1000, 3000, 10_000, 30_000, 100_000), repeats=21):
    """Where the card overtakes the CPU, beside the amount of work from which `auto` takes it."""
    if missing("numba", "pydantic", "threadpoolctl", "scipy"):
        return []
    from mdopt.solve.fitting import Fit
    from mdopt.solve.problem import Problem

    cpu = choose_backend("cpu")
    print(f"  L-BFGS steps; `auto` takes the card from {WORTH_A_CARD / 1e6:g} million pairs' work")
    for count in counts:
        on_card, times = argon(count), []
        for problem in on_card, Problem(on_card.config, cpu):
            run = Fit(problem)
            run.enter(run.phases["final"])
            times.append(1e3 * median_seconds(run.advance, repeats))
        print(
            f"    {151e-6 * count:6.2f} million pairs: {times[0]:8.2f} ms, and {times[1]:8.2f} ms on {cpu.description}"
        )
    return []


def timings(gpu):
    torch_device = None
    if not missing("torch"):
        import torch

        torch_device = "cuda" if torch.cuda.is_available() else print("  skipped: this PyTorch has no CUDA")
    return [f for name, case in workloads().items() for f in time_workload(gpu, name, case, torch_device, 9)]


STEPS = {step.__name__: step for step in (target, steps, break_even, tests, sanitizers, timings)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=STEPS, action="append", help="run this step; may be repeated")
    names = parser.parse_args().only or STEPS
    sys.stdout.reconfigure(line_buffering=True)
    try:
        gpu = choose_backend("cuda")
    except InputError as error:
        parser.exit(2, f"error: {error}\n")
    print(f"{gpu.description}; CuPy {gpu.xp.__version__}, NumPy {np.__version__}")
    failures = []
    for name in names:
        print(f"\n{name}")
        failures += STEPS[name](gpu)
    print("\n" + "\n".join(f"FAILED {failure}" for failure in failures) if failures else "\nNothing failed.")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
