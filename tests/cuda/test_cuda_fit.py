"""Whole fits on the CUDA back end: the same array code as on the CPU, with the state kept on the card."""

import gc
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import cKDTree

import mdopt
from backends import only
from mdopt_kernels.reference import ReferenceBackend

pytestmark = pytest.mark.cuda
both_cupys = only("emulated", "cuda")
DENSITY, EDGES = 0.021, np.linspace(0, 8, 41)
CENTRES = (EDGES[1:] + EDGES[:-1]) / 2
TARGET = (1 + 1.2 * np.exp(-(((CENTRES - 3.8) / 0.45) ** 2)) - 0.3 * np.exp(-((CENTRES - 5.3) ** 2))) * (
    CENTRES > 3.2
)
RESTRAINTS = """
[[restraint]]
kind = "min_distance"
distance = 2.0
[[restraint]]
kind = "tether"
max_displacement = 3.0
[[restraint]]
kind = "fixed"
indices = [0, 5]
"""


@pytest.fixture
def config(tmp_path):
    np.savetxt(tmp_path / "liquid.dat", np.column_stack([CENTRES, TARGET]))
    path = tmp_path / "fit.toml"
    path.write_text(
        f"seed = 1\n[structure]\ncomposition = {{ Ar = 400 }}\nnumber_density = {DENSITY}\n"
        '[[target]]\nfile = "liquid.dat"\nkind = "g(r)"\n[compute]\ndevice = "cuda"\n'
    )
    return path


def load(config, *overrides):
    pytest.importorskip("pydantic")
    pytest.importorskip("threadpoolctl")
    return mdopt.load(config, overrides)


def recounted_rw(positions):
    count = len(positions)
    side = (count / DENSITY) ** (1 / 3)
    tree = cKDTree(positions % side, boxsize=side)
    g = np.diff(tree.count_neighbors(tree, EDGES)) / (
        (count - 1) * DENSITY * 4 / 3 * np.pi * np.diff(EDGES**3)
    )
    return np.linalg.norm(g - TARGET) / np.linalg.norm(TARGET - 1)


@both_cupys
def test_the_command_fits_end_to_end(backend, config):
    h5py, testing = pytest.importorskip("h5py"), pytest.importorskip("click.testing")
    from mdopt.cli import main

    output = config.with_name("out.h5md")
    arguments = ["fit", str(config), "-o", str(output), "--device", "cuda", "--set", "fit.tolerance=0.08"]
    result = testing.CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert result.exit_code == 0 and "device: cuda" in result.stderr, result.output
    with h5py.File(output) as file:
        assert file["mdopt"].attrs["stop_reason"] == "tolerance"
        start, *_, end = file["particles/trajectory/position/value"][:]
    assert recounted_rw(end) <= 0.08 < 0.5 < recounted_rw(start)


@both_cupys
@pytest.mark.parametrize(("precision", "tolerance"), [("mixed", 1e-3), ("double", 1e-8)])
def test_loss_and_gradient_match_the_reference(backend, config, precision, tolerance):
    config.write_text(config.read_text() + RESTRAINTS)
    problem = load(config, f'compute.precision="{precision}"')
    loss, gradient = problem.value_and_grad(backend.to_device(problem.positions))
    expected = type(problem)(problem.config, ReferenceBackend()).value_and_grad(problem.positions)
    assert loss == pytest.approx(expected[0], rel=tolerance)
    np.testing.assert_allclose(
        gradient.get(), expected[1], rtol=0, atol=tolerance * np.abs(expected[1]).max()
    )


@both_cupys
@pytest.mark.parametrize("method", ["auto", "gd", "adam", "lbfgs"])
def test_every_method_descends_with_the_same_bits_twice(backend, config, method):
    config.write_text(config.read_text() + RESTRAINTS)
    problem = load(config, f'fit.method="{method}"', "fit.max_evaluations=20")
    first, second = mdopt.fit(problem), mdopt.fit(problem)
    np.testing.assert_array_equal(first.positions, second.positions)
    assert first.rw["liquid"] == pytest.approx(recounted_rw(first.positions))
    assert first.rw["liquid"] < 0.9 * recounted_rw(problem.positions)


def steps_on_the_card(machine, config, count, steps):
    """The most bytes that cross in one step, and the most that are held at once."""
    gc.collect()
    machine.peak_bytes = before = machine.bytes_held
    problem = load(config, f"structure.composition.Ar={count}", "fit.tolerance=0")
    from mdopt.solve.fitting import Fit
    from mdopt.statistics.radial import Histogram

    run, traffic = Fit(problem), []
    assert len(problem.engine.nearest_at_start) == count  # which sends the start, once for the whole run
    for _ in range(steps):
        machine.bytes_to_device = machine.bytes_to_host = 0
        run.step()
        histogram = 4 * 8 * run.phase.objective.statistics[Histogram].quadrature.grid.cells
        traffic.append(machine.bytes_to_device + machine.bytes_to_host - 1.5 * histogram)
    return max(traffic), machine.peak_bytes - before


def test_only_histogram_table_and_scalars_cross_and_memory_is_small(emulated_cupy, config):
    from mdopt.solve.optimizers.lbfgs import HISTORY

    small, large = (steps_on_the_card(emulated_cupy.machine, config, count, 14) for count in (1500, 4500))
    assert 0 < small[0] < 400 and 0 < large[0] < 400  # beyond a float64 histogram and a float32 table
    assert (large[1] - small[1]) / 3000 - HISTORY * 2 * 3 * 4 < 300


@both_cupys
@pytest.mark.parametrize(("example", "count"), [("argon", "Ar=200"), ("stealthy", "A=4096")])
def test_a_coordinate_that_is_not_finite_is_named(backend, example, count):
    path = Path(__file__).parents[2] / "configs" / f"{example}.toml"
    problem = load(path, f"structure.composition.{count}", "restraint=[]", "compute.device=cuda")
    positions = problem.positions
    positions[7, 1] = np.nan
    with pytest.raises(mdopt.InputError, match=r"7.*not finite|not finite.*7"):
        problem.value_and_grad(positions)
