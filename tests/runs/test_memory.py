"""What cannot fit in memory is refused before it is built. `benchmarks/refusals.py` measures the cost of that."""

import re
import resource
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

from mdopt.machine import allowance
from mdopt.model.space import Space
from mdopt.runs import checkpoint
from mdopt.runs.memory import estimate
from mdopt.runs.signals import Interruptions
from mdopt.solve.fitting import Fit
from mdopt.solve.loop import Loop
from mdopt.solve.problem import load
from mdopt_kernels.cpu import CpuBackend
from runs.small_fit import fit, mdopt, settings

WALL = '[{kind = "min_distance", distance = 2}]'


@pytest.fixture
def one_gigabyte(tmp_path, monkeypatch):
    """A control group's limit, that far above what this process holds."""
    (tmp_path / "membership").write_text("0::/job/step\n")
    (tmp_path / "job").mkdir()
    (tmp_path / "job/memory.max").write_text(str(allowance._kilobytes("/proc/self/status", "VmRSS") + 10**9))
    monkeypatch.setattr(allowance, "CGROUPS", tmp_path)
    monkeypatch.setattr(allowance, "MEMBERSHIP", tmp_path / "membership")


def refusal(*arguments):
    tracemalloc.start()
    try:
        message = mdopt(*arguments, status=2).stderr
        assert tracemalloc.get_traced_memory()[1] < 60e6
    finally:
        tracemalloc.stop()
    return message


@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_the_free_memory_is_what_ulimit_leaves(limit):
    free = subprocess.check_output(
        [sys.executable, "-c", "from mdopt.machine.allowance import *; print(available_memory())"],
        preexec_fn=lambda: resource.setrlimit(limit, (10**9, 10**9)),
    )
    assert 0.5e9 < int(free) < 1e9


@pytest.mark.parametrize(
    ("command", "keys", "words"),
    [
        ("check", {"structure__composition": "{Ar = 100000000}"}, "structure.composition: 100,000,000"),
        ("fit", {"structure__composition": "{Ar = 3000000}"}, 'method = "gd"'),
        ("fit", {"structure__repeat": "[50, 50, 50]"}, "structure.repeat: 27,000,000"),
    ],
)
def test_too_many_particles(here, one_gigabyte, command, keys, words):
    assert words in refusal(command, "small.toml", *settings(**keys))


def test_too_many_frames(here, one_gigabyte):
    assert "Lower --count" in refusal("sample", "small.toml", "--count", 1_000_000)


def test_too_many_species(here):
    species = ", ".join(f"S{number} = 2" for number in range(200))
    keys = settings(structure__composition=f"{{{species}}}", target__0__pair='["S0", "S1"]')
    assert "fewer species" in refusal("fit", "small.toml", *keys)


def test_fractional_coordinates_are_a_speck(here, one_gigabyte):
    np.save("start.npy", np.random.default_rng(0).random((8000, 3)))
    keys = settings(structure='{file = "start.npy", box = 72}', restraint=WALL)
    assert "speck of the box" in refusal("fit", "small.toml", *keys)


@pytest.mark.parametrize("side", [1, 10, 100])
def test_the_estimate_of_neighbours_follows_a_clump(side):
    positions, reach = 3.3 + side * np.random.default_rng(0).random((20_000, 3)), 0.06 * side
    tree = KDTree(positions)
    true = tree.count_neighbors(tree, reach) / len(positions) - 1
    assert Space(110 * np.eye(3), len(positions)).neighbours(positions, reach) == pytest.approx(true, rel=0.3)


def test_memory_that_runs_out_unforeseen_is_one_message_and_the_work_is_saved(here, monkeypatch):
    advance = Loop.advance
    monkeypatch.setattr(
        Loop, "advance", lambda loop: np.empty(2**58) if loop.clock.done == 8 else advance(loop)
    )
    assert "the memory ran out" in fit(status=2).stderr
    assert checkpoint.load(here / "small.h5md").record.evaluations == 8


def test_a_droplet_is_searched_no_further_than_its_own_spacing_asks(here, monkeypatch):
    """The mean spacing is 430, within which every particle pairs with every other."""
    np.save("start.npy", 500 + 17 * np.random.default_rng(0).random((100, 3)))
    cutoffs, search = [], CpuBackend.search
    monkeypatch.setattr(CpuBackend, "search", lambda *given: cutoffs.append(given[3]) or search(*given))
    fit(*settings(structure='{file = "start.npy", box = 2000}'))
    assert 9 <= max(cutoffs) < 12


def test_too_long_a_range_is_a_warning_and_too_wide_a_smoothing_a_refusal(here):
    assert "smoothing = 10000" in refusal("fit", "small.toml", *settings(target__0__smoothing=10000))
    r = np.arange(0.25, 500, 0.5)
    np.savetxt("gr.dat", np.c_[r, r > 3])
    # The bad index ends the command after the warning, and before the minutes that it foretells.
    message = refusal("fit", "small.toml", *settings(restraint='[{kind = "fixed", indices = [999]}]'))
    assert re.search(r"warning: .*up to 500.* counts 1e\+09 pairs.*Set `range`", message)


def test_saving_a_growing_sample_takes_a_tenth_of_the_time_at_most(here, monkeypatch):
    """On a clock by which an evaluation takes 1 s, and each save 1 s more than the one before."""
    evaluations, saves, advance = [], [], Loop.advance
    monkeypatch.setattr(Loop, "advance", lambda loop: evaluations.append(1) or advance(loop))
    monkeypatch.setattr(checkpoint, "save", lambda *_: saves.append(len(saves) + 1))
    monkeypatch.setattr(Interruptions, "elapsed", property(lambda _: sum(evaluations) + sum(saves)))
    keys = settings(output__checkpoint_every=1, fit__max_time="300s")
    mdopt("sample", "small.toml", "--count", 9, *keys, status=75)
    assert len(saves) > 5 and sum(saves[:-2]) <= sum(evaluations) / 10


def test_the_estimate_covers_a_crystal():
    """By the growth with its size, which leaves out the program and its tables."""
    config, found = Path(__file__).parents[2] / "configs/dry_ice.toml", []
    for cells in 3, 3, 9:  # the first loads the kernels
        tracemalloc.start()
        problem = load(
            config, [f"structure.repeat={[cells] * 3}", "target.0.range=[1, 4]", "compute.device='cpu'"]
        )
        Fit(problem).step()
        found.append([tracemalloc.get_traced_memory()[1], estimate(problem, "mixed")[1]])
        tracemalloc.stop()
    measured, announced = np.subtract(found[2], found[1])
    assert 0.8 < announced / measured < 1.4
