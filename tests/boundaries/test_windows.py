"""A window on a larger sample: its g(r), and fits that leave no layer on its walls."""

import io
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import mdopt
from backends import only
from boundaries import truth
from mdopt.config.from_python import document_of
from mdopt.config.reading import validate
from mdopt.io.structures import read_frames
from mdopt.model.overlap import overlap
from mdopt.runs.preview import gradient_error
from mdopt.solve.problem import Problem
from runs import small_fit

DATA = Path(__file__).parents[2] / "data"
LIQUIDS = {2: ("disks_gr.dat", 0.7, [24.0, 19.0]), 3: ("argon_gr.dat", 0.02125, [34.0, 30.0, 27.0])}


def window_config(dimensions, **sections):
    file, density, sides = LIQUIDS[dimensions]
    structure = {"composition": {"A": round(density * np.prod(sides))}, "box": sides, "periodic": False}
    return {"structure": structure, "target": [{"file": DATA / file, "name": "g"}]} | sections


def measure(points, sides, bins, *options):
    np.save("points.npy", points)
    keys = small_fit.settings(periodic="false", box=list(sides))
    return np.loadtxt(
        io.StringIO(small_fit.mdopt("measure", "points.npy", "--bins", bins, *keys, *options).stdout)
    )


@pytest.mark.parametrize("sides", [[10.0, 7.0], [10.0, 7.0, 2.0], [5.0, 5.0, 5.0]])
def test_the_overlap_is_the_mean_over_directions(sides):
    directions = np.random.default_rng(0).normal(size=(400_000, len(sides)))
    directions = np.abs(directions) / np.linalg.norm(directions, axis=1, keepdims=True)
    r = np.array([0.5, 3, 6, 8, 11])
    wanted = [np.maximum(1 - each * directions / sides, 0).prod(axis=1).mean() for each in r]
    assert overlap(np.array(sides), r) == pytest.approx(wanted, abs=1e-3)


@pytest.mark.parametrize("sides", [[30.0, 20.0], [20.0, 15.0, 3.0]])
def test_independent_points_have_g_of_one_even_beyond_the_shortest_side(sides):
    points = np.random.default_rng(0).random((40, 300, len(sides))) * sides
    _, g, low, high, pairs = measure(points, sides, "0:16:8", "--frames", ":").T
    assert pairs == pytest.approx(
        np.mean([np.histogram(pdist(each), [*low, high[-1]])[0] for each in points], axis=0)
    )
    assert g == pytest.approx(1, abs=0.02)


def test_scattering_curves_are_corrected_too():
    points = np.random.default_rng(0).random((12, 1500, 3)) * 20
    assert (
        np.abs(measure(points, [20] * 3, "1:6:20", "--frames", ":", "--kind", "S(Q)")[:, 1] - 1).max() < 0.15
    )


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_fit_has_no_layer_on_the_walls_and_no_pair_in_the_core(dimensions):
    file, density, sides = LIQUIDS[dimensions]
    result, (r, g) = (
        mdopt.fit(mdopt.load(window_config(dimensions, fit={"tolerance": 0.06}))),
        np.loadtxt(DATA / file).T,
    )
    positions, spacing = result.positions, density ** (-1 / dimensions)
    assert (positions > 0).all() and (positions < sides).all() and not result.warnings
    layers, noise = truth.layers(positions, sides, spacing * np.array([0, 0.05, 0.25, 0.5, 0.75, 1, 1.5, 2]))
    assert (np.abs(layers - 1) < 1.5 * noise).all()
    assert pdist(positions).min() > r[(g > 0).argmax() - 1]
    recount = measure(positions, sides, f"0:{r[-1] + r[0]}:{len(r)}")[:, 1]
    assert (
        truth.error(recount - 1, g - 1) == pytest.approx(result.rw["g"], rel=1e-3) and result.rw["g"] < 0.06
    )


def test_a_sample_is_even_up_to_the_walls():
    Path("w.toml").write_text(
        f'[structure]\ncomposition = {{ A = 200 }}\nbox = [19.05, 15]\nperiodic = false\nlength_unit = "none"\n'
        f'[[target]]\nfile = "{DATA}/disks_gr.dat"\nrange = [0, 4]\n'
    )
    small_fit.mdopt("sample", "w.toml", "--count", 2, "-o", "w.h5md")
    frames = list(read_frames("w.h5md", slice(None)))
    assert [each.boundary for each in frames] == ["window"] * 2
    layers, noise = truth.layers(
        np.vstack([each.positions for each in frames]), [19.05, 15], np.arange(0, 2.5, 0.3)
    )
    assert (np.abs(layers - 1) < 2.5 * noise).all()


@only("cpu", "emulated", "cuda")
def test_the_gradient_and_the_walls_hold_on_each_device(backend):
    config = window_config(2, compute={"precision": "double"}, fit={"max_evaluations": 25})
    config["restraint"] = [{"kind": "min_distance", "distance": 0.8}]
    problem = Problem(validate(document_of(config), Path(), "the test"), backend)
    assert gradient_error(problem) < 1e-4
    result = mdopt.fit(problem)
    assert result.rw["g"] < 0.5 and pdist(result.positions).min() == pytest.approx(result.closest_pair)
    assert (
        (result.positions >= 0).all()
        and (result.positions <= LIQUIDS[2][2]).all()
        and result.closest_pair >= 0.8
    )


def test_restraints_see_no_images():
    structure = {"positions": [[0.1, 5], [9.9, 5], [5, 5]], "box": [10, 10], "periodic": False}
    target = {"x": [1, 2, 3], "y": [1, 1, 1], "weight": 0}
    problem = mdopt.load(
        {"structure": structure, "target": [target], "restraint": [{"kind": "min_distance", "distance": 2}]}
    )
    assert problem.value_and_grad(problem.positions)[0] == 0
