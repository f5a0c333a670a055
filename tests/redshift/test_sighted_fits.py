"""Fits in redshift space, judged by direct sums."""

import re
import runpy
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest

import mdopt
from fits.cases import load, uniform, write_config, write_start
from mdopt.solve.problem import Problem
from mdopt.terms.softness import Softness
from redshift.truth import POLES, fingers, multipoles, power_poles, projected
from runs import small_fit
from runs.small_fit import frames, settings
from runs.test_mpi import on_two_ranks

COUNT, SIDE, EDGES, SHELLS = 2000, 170.0, np.linspace(2, 26, 7), np.linspace(0.06, 0.3, 5)
REFERENCE, FROM = fingers(COUNT, SIDE), {"file": "reference.npy", "box": SIDE}
TARGETS = {
    "xi": FROM | {"name": "xi", "kind": "xi(r)", "poles": POLES, "bins": "2:26:6"},
    "wp": FROM | {"name": "wp", "kind": "wp(rp)", "pi_max": 20, "bins": "2:26:6"},
    "P": FROM | {"name": "P", "kind": "P(k)", "poles": POLES, "bins": "0.06:0.3:4"},
}
TRUTHS = {
    "xi": lambda x: multipoles(x, SIDE, EDGES),
    "wp": lambda x: projected(x, SIDE, EDGES, 20),
    "P": lambda x: power_poles(x, SIDE, SHELLS),
}


@pytest.fixture
def start(tmp_path):
    np.save("reference.npy", REFERENCE)
    return write_start(tmp_path, uniform(COUNT, SIDE), SIDE)


def rw(name, positions):
    wanted = TRUTHS[name](REFERENCE)
    return np.linalg.norm(TRUTHS[name](positions) - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("names", [["xi"], ["wp"], ["P"], ["xi", "wp"]])
def test_a_uniform_start_is_given_the_clustering_of_a_catalogue(tmp_path, start, names):
    fit = {"tolerance": 0.02, "max_evaluations": 400}
    result = mdopt.fit(load(tmp_path, structure=start, target=[TARGETS[name] for name in names], fit=fit))
    assert result.stop_reason == "tolerance"
    assert result.rw == {name: pytest.approx(rw(name, result.positions), abs=1e-7) for name in names}


@pytest.mark.parametrize(
    ("name", "keys"), [("xi", {}), ("wp", {"line_of_sight": "y"}), ("P", {"poles": [2, 4]})]
)
def test_gradients_of_weighted_cross_pairs(tmp_path, backend, name, keys):
    random = np.random.default_rng(0)
    more = {"species": random.choice(["A", "B"], 200), "weights": random.uniform(0.5, 2, 200)}
    write_start(tmp_path, fingers(200, 90.0), 90.0, "reference.h5", **more)
    target = TARGETS[name] | keys | {"file": "reference.h5", "box": 90.0, "pair": ["A", "B"]}
    structure = write_start(tmp_path, uniform(200, 90.0), 90.0, **more)
    config = load(
        tmp_path, structure=structure, target=[target], compute={"device": "cpu", "precision": "double"}
    ).config
    problem, step = Problem(config, backend), 1e-5 * random.normal(size=(200, 3))
    for objective in problem.final_objective, problem.objective(Softness(0.15)):
        up, down, (_, gradient, _) = (
            objective(problem.engine.placed(backend.to_device(problem.positions + each)))
            for each in (step, -step, 0)
        )
        assert (backend.to_host(gradient) * step).sum() == pytest.approx((up.loss - down.loss) / 2, rel=1e-3)


def write_small(folder, start):
    np.savetxt("cov.txt", 1e-3 * (np.eye(18) + 0.3))
    targets = [TARGETS["xi"] | {"covariance": "cov.txt"}, TARGETS["wp"], TARGETS["P"] | {"poles": [0, 2]}]
    compute = {"device": "cpu", "precision": "double"}
    write_config(
        folder, structure=start, target=targets, fit={"max_evaluations": 12}, compute=compute
    ).rename("small.toml")


def test_it_is_checked_resumed_reported_and_exported(tmp_path, start):
    write_small(tmp_path, start)
    assert "final objective: passed" in small_fit.mdopt("check", "small.toml").stdout
    assert "cannot be sampled" in small_fit.mdopt("sample", "small.toml", "--count", 1, status=2).output
    assert "wp changed most" in small_fit.fit("-o", "whole.h5md").stdout
    small_fit.fit(*settings(fit__max_time="0.000001s"), status=75)
    small_fit.fit("--resume")
    end = frames()[-1]
    assert np.array_equal(end, frames("whole.h5md")[-1])
    with h5py.File("small.h5md") as file:
        np.testing.assert_allclose(file["mdopt/targets/xi/model"], TRUTHS["xi"](end), atol=1e-8)
        assert file["mdopt/targets/wp/model"].shape == (6,)

    small_fit.mdopt("export", "small.h5md", "-o", "tables")
    table = np.genfromtxt("tables/targets/xi.csv", delimiter=",", names=True)
    assert table["pole"].tolist() == np.repeat(POLES, 6).tolist()
    np.testing.assert_allclose(table["model"], TRUTHS["xi"](end).ravel(), atol=1e-8)
    with h5py.File("small.h5md") as file:
        change = file["mdopt/targets/xi/change"]
        for name, positions in zip(("before", "after"), frames(), strict=True):
            truth = multipoles(positions, SIDE, change["edges"][()])[0]
            np.testing.assert_allclose(change[name], truth, atol=1e-8)
    small_fit.mdopt("report", "small.h5md")
    assert all(
        text in Path("small.html").read_text() for text in ("xi, l = 4", "P, l = 2", "Before and after")
    )


def test_two_ranks_agree_with_one(tmp_path, start):
    write_small(tmp_path, start)
    small_fit.fit("-o", "alone.h5md")
    status, _, errors = on_two_ranks()
    assert status == 0, errors
    assert np.abs(frames() - frames("alone.h5md")).max() < 1e-5


def test_published_multipoles_under_their_covariance(tmp_path, published):
    """In a box of a fiftieth of the benchmark's volume."""
    table, matrix = (
        published / "galaxies" / name
        for name in ("nseries_om0.286_average_5mpc.mul", "patchy_ngc_unrecon_average_5mpc.cov")
    )
    target = {
        "file": str(table),
        "kind": "xi(r)",
        "poles": POLES,
        "range": [5, 40],
        "covariance": str(matrix),
    }
    structure, side = (
        {"composition": {"galaxy": 4000}, "number_density": 4e-4, "length_unit": "Mpc/h"},
        1e7 ** (1 / 3),
    )
    end = mdopt.fit(load(tmp_path, structure=structure, target=[target], fit={"chi_squared": 1})).positions
    residual = (multipoles(end, side, np.arange(5, 41.0, 5)) - np.loadtxt(table)[1:8, 1:].T).ravel()
    rows = (39 * np.arange(3)[:, None] + np.arange(1, 8)).ravel()
    assert (
        residual @ np.linalg.solve(np.loadtxt(matrix)[:, -1].reshape(117, 117)[np.ix_(rows, rows)], residual)
        < 21
    )


def test_the_recipe_of_the_manual():
    fits = pytest.importorskip("astropy.io.fits")
    page = (Path(__file__).parents[2] / "docs" / "redshift.md").read_text()
    blocks = dict(reversed(re.findall(r"```(\w+)\n(.*?)```", page.replace("1000", "250"), re.S)))
    side, edges, random = 250.0, np.linspace(5, 60, 12), np.random.default_rng(0)
    columns = dict(zip("xyz", fingers(2400, side, 1, 1).T, strict=True)) | {"vz": random.normal(0, 150, 2400)}
    fits.BinTableHDU.from_columns([fits.Column(k, "D", array=v) for k, v in columns.items()]).writeto(
        "mock.fits"
    )
    wanted = multipoles(fingers(2400, side), side, edges)
    np.savetxt("poles.dat", np.column_stack([edges[1:] - 2.5, *wanted]))
    np.savetxt("cov.txt", 0.01**2 * np.eye(33))
    Path("shift.py").write_text(blocks["python"])
    Path("mock.toml").write_text(blocks["toml"] + '[compute]\ndevice = "cpu"\n')
    runpy.run_path("shift.py")
    for line in blocks["sh"].splitlines():
        small_fit.mdopt(*shlex.split(line, comments=True)[1:])
    result = fits.getdata("corrected.fits")
    assert np.array_equal(result["vz"], columns["vz"])
    found = multipoles(np.column_stack([result[axis] for axis in "xyz"]).astype(float), side, edges)
    assert np.square((found - wanted) / 0.01).mean() < 1
