"""`auto` takes the card for much work and the CPU for little."""

import logging
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree

import mdopt
from mdopt.solve.placing import step_work

pytestmark = pytest.mark.cuda
ARGON = Path(__file__).parents[2] / "configs" / "argon.toml"


def fluid(count, reach, **sections):
    r = np.linspace(0.5, reach, 40)
    structure = {"composition": {"A": count}, "number_density": 1.0, "length_unit": "none"}
    return {"structure": structure, "target": [{"x": r, "y": 1 + np.exp(-r)}], **sections}


@pytest.mark.parametrize(
    ("count", "reach", "device", "why"),
    [
        (3000, 4.0, "cpu", "a GPU pays from 2"),
        (3000, 7.0, "cuda", "or more"),
        (50_000, 1.0, "cuda", "2.5 million"),
    ],
)
@pytest.mark.parametrize("threads", [1, 64])
def test_the_work_decides_and_not_the_threads(emulated_cupy, caplog, count, reach, device, why, threads):
    with caplog.at_level(logging.INFO):
        problem = mdopt.load(fluid(count, reach, compute={"threads": threads}))
    (line,) = (each for each in caplog.messages if each.startswith("device: "))
    assert problem.backend.name == device and line.startswith(f"device: {device}") and why in line
    assert len(set(caplog.messages)) == len(caplog.messages)


def test_terms_that_move_to_the_card_are_reported_once_and_give_its_bits(emulated_cupy, caplog, monkeypatch):
    monkeypatch.setattr("mdopt.machine.devices.WORTH_A_CARD", 5e4)
    with caplog.at_level(logging.INFO):
        moved = mdopt.load(ARGON, ["structure.composition.Ar=500"])
    assert sum("argon_gr.dat" in each for each in caplog.messages) == 1 and moved.backend.name == "cuda"
    asked = mdopt.load(ARGON, ["structure.composition.Ar=500", "compute.device=cuda"])
    np.testing.assert_array_equal(*(each.value_and_grad(each.positions)[1] for each in (moved, asked)))


def test_the_work_counts_the_pairs():
    problem = mdopt.load(fluid(3000, 4.0))
    tree = KDTree(problem.positions, boxsize=problem.box[0, 0])
    pairs = (tree.count_neighbors(tree, problem.targets[0].reach) - 3000) / 2
    assert step_work(problem.config, problem.structure)[0] == pytest.approx(pairs + 50 * 3000, rel=0.05)


def test_much_work_and_no_card(emulated_cupy, caplog):
    emulated_cupy.machine.cards = 0
    with caplog.at_level(logging.INFO):
        assert mdopt.load(fluid(3000, 7.0)).backend.name == "cpu"
    assert "no GPU, as CUDA finds no card" in caplog.text


def test_users_code_keeps_its_card(emulated_cupy):
    def anchor(structure):
        return lambda positions: (
            float((positions * positions).sum()),
            lambda cotangent: 2 * cotangent * positions,
        )

    assert mdopt.load(fluid(100, 2.0, restraint=[{"kind": "python", "use": anchor}])).backend.name == "cuda"


def test_a_small_problem_still_takes_and_gives_cupy_arrays(emulated_cupy):
    problem = mdopt.load(fluid(100, 2.0))
    loss, gradient = problem.value_and_grad(emulated_cupy.asarray(problem.positions))
    assert problem.backend.name == "cpu" and loss == problem.value_and_grad(problem.positions)[0]
    np.testing.assert_array_equal(gradient.get(), problem.value_and_grad(problem.positions)[1])


def test_a_small_fit_does_not_load_cupy(tmp_path):
    """On a machine that seems to have a driver, and a CuPy that ends the process."""
    (tmp_path / "cupy.py").write_text("import os; os._exit(7)")
    code = (
        "import sys, mdopt_kernels.cuda.card as card; card._has_driver = lambda: True;"
        "from mdopt.cli import main; main(sys.argv[1:])"
    )
    for count, status in (300, 0), (50_000, 7):
        settings = "--set", f"structure.composition.Ar={count}", "--set", "fit.max_evaluations=2"
        command = [sys.executable, "-c", code, "fit", ARGON, "-o", f"{count}.h5md", *settings]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == status, run.stderr
