"""Whole fits to g(r), judged by SciPy."""

import logging

import numpy as np
import pytest

import mdopt
from fits.cases import closest, exact_g, load, rw, uniform, write_start, write_table
from runs import small_fit

COUNT, SIDE = 1000, (1000 / 0.02125) ** (1 / 3)


@pytest.fixture
def liquid(tmp_path, argon):
    return {
        "structure": write_start(tmp_path, uniform(COUNT, SIDE), SIDE),
        "target": [write_table(tmp_path, *argon)],
    }


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_measured_argon(tmp_path, published, seed):
    side, table = (4000 / 0.02125) ** (1 / 3), published / "argon" / "argon_gr.dat"
    write_start(tmp_path, uniform(4000, side, seed), side)
    output = tmp_path / "fit.h5md"
    said = small_fit.mdopt(
        "fit", tmp_path / "start.h5", "--target", table, "-o", output, "--set", "fit.tolerance=0.015"
    )
    positions, g = small_fit.frames(output)[-1], np.loadtxt(table)[:, 1]
    assert rw(exact_g(positions, side, np.linspace(0, 15, 301)), g) <= 0.015
    assert closest(positions, side) >= 3.0
    assert int(said.stdout.partition("stopped after ")[2].split()[0]) <= 300


@pytest.mark.parametrize("method", ["auto", "lbfgs", "gd", "adam"])
def test_every_method_reaches_the_tolerance_and_reports_the_truth(tmp_path, argon, liquid, method):
    problem = load(tmp_path, **liquid, fit={"method": method, "tolerance": 0.03, "max_evaluations": 600})
    result = mdopt.fit(problem)
    assert result.stop_reason == "tolerance"
    assert result.rw["table"] == pytest.approx(rw(exact_g(result.positions, SIDE, argon[0]), argon[1]))
    assert result.rw["table"] < 0.03
    assert result.closest_pair == pytest.approx(closest(result.positions, SIDE)) and result.closest_pair > 2.9
    assert np.array_equal(problem.positions, uniform(COUNT, SIDE))


@pytest.mark.parametrize(
    ("goal", "reason", "spent"),
    [
        ({}, "converged", range(20, 1500)),
        ({"tolerance": 1e-9}, "converged", range(20, 1500)),
        ({"tolerance": 0, "max_evaluations": 37}, "max_evaluations", [37]),
        ({"max_evaluations": 1}, "max_evaluations", [1]),
        ({"tolerance": 5}, "tolerance", [0]),
    ],
)
def test_stop_reasons(tmp_path, liquid, goal, reason, spent):
    result = mdopt.fit(load(tmp_path, **liquid, fit=goal))
    assert result.stop_reason == reason and result.evaluations in spent


def test_the_same_bits_on_any_number_of_threads(tmp_path, liquid):
    results = [
        mdopt.fit(
            load(tmp_path, **liquid, fit={"max_evaluations": 40}, compute={"threads": n, "device": "cpu"})
        )
        for n in (1, 2, 5)
    ]
    assert len({each.positions.tobytes() for each in results}) == 1


@pytest.mark.parametrize("method", ["auto", "gd", "adam"])
@pytest.mark.parametrize("unit", [2.0**-30, 2.0**12])
def test_the_unit_of_length_changes_nothing(tmp_path, argon, method, unit):
    def fitted(unit):
        structure = write_start(tmp_path, unit * uniform(COUNT, SIDE), unit * SIDE) | {"length_unit": "none"}
        target = write_table(tmp_path, unit * argon[0], argon[1])
        goal = {"method": method, "max_evaluations": 15}
        return mdopt.fit(load(tmp_path, structure=structure, target=[target], fit=goal)).positions / unit

    np.testing.assert_allclose(fitted(unit), fitted(1.0), atol=0.01)


def test_partials_are_fitted_together(tmp_path):
    """The truth is a shaken rock-salt lattice."""
    sites, side, edges = np.indices((10, 10, 10)).reshape(3, -1).T, 10.0, np.linspace(0.2, 2.4, 23)
    odd, random = sites.sum(axis=1) % 2 == 1, np.random.default_rng(0)

    def partials(x):
        return [
            exact_g(x[odd], side, edges),
            exact_g(x[odd], side, edges, x[~odd]),
            exact_g(x[~odd], side, edges),
        ]

    truth = np.mean([partials(sites + random.normal(0, 0.22, sites.shape)) for _ in range(20)], axis=0)
    pairs = ["A", "A"], ["B", "A"], ["B", "B"]
    targets = [write_table(tmp_path, edges, g, "".join(p), pair=p) for g, p in zip(truth, pairs, strict=True)]
    start = write_start(tmp_path, uniform(1000, side), side, species=np.where(odd, "A", "B"))
    result = mdopt.fit(load(tmp_path, structure=start, target=targets, fit={"tolerance": 0.1}))
    found = [rw(*both) for both in zip(partials(result.positions), truth, strict=True)]
    assert list(result.rw.values()) == pytest.approx(found) and max(found) < 0.1


def test_coincident_particles_come_apart(tmp_path, liquid):
    positions = uniform(COUNT, SIDE)
    positions[:3] = 1
    liquid["structure"] = write_start(tmp_path, positions, SIDE)
    problem = load(tmp_path, **liquid, fit={"tolerance": 0.05})
    loss, gradient = problem.value_and_grad(positions)
    assert np.isfinite(loss) and np.isfinite(gradient).all()
    assert closest(mdopt.fit(problem).positions, SIDE) > 2.8


def test_a_minimum_distance_is_met_exactly_even_against_the_data(tmp_path, liquid):
    restraint = {"kind": "min_distance", "distance": 3.4}
    result = mdopt.fit(load(tmp_path, **liquid, restraint=[restraint], fit={"max_evaluations": 150}))
    assert closest(result.positions, SIDE) >= 3.4 and result.rw["table"] < 0.2


def test_an_impossible_minimum_distance_is_owned_up_to(tmp_path, liquid):
    load(
        tmp_path,
        **liquid,
        restraint=[{"kind": "min_distance", "distance": 5}],
        fit={"max_evaluations": 20, "tolerance": 0.9},
    )
    said = small_fit.mdopt("fit", tmp_path / "fit.toml", "-o", tmp_path / "fit.h5md").stdout
    assert "min_distance 5: NOT met" in said and "tolerance 0.9: NOT reached" in said


@pytest.mark.parametrize(("table", "box"), [(0.1, 1), (1, 0.1)])
def test_a_table_in_another_unit_gets_a_warning(tmp_path, argon, caplog, table, box):
    with caplog.at_level(logging.WARNING):
        load(
            tmp_path,
            structure=write_start(tmp_path, box * uniform(COUNT, SIDE), box * SIDE),
            target=[write_table(tmp_path, table * argon[0], argon[1])],
        )
    assert "Is one in nm and the other in Angstrom?" in caplog.text


def test_a_table_that_states_its_unit_is_converted(tmp_path, argon, liquid):
    edges, g = argon
    np.savetxt(tmp_path / "nm.dat", np.column_stack([(edges[:-1] + 0.05) / 10, g]), header="r(nm) g")
    plain, stated = load(tmp_path, **liquid), load(tmp_path, **liquid | {"target": [{"file": "nm.dat"}]})
    assert stated.value_and_grad(plain.positions)[0] == pytest.approx(
        plain.value_and_grad(plain.positions)[0], rel=1e-4
    )


def test_overlaps_that_no_target_sees_are_pointed_out(tmp_path, liquid):
    liquid["structure"] = write_start(tmp_path, uniform(COUNT, SIDE), SIDE, species=["A", "B"] * (COUNT // 2))
    liquid["target"][0]["pair"] = ["A", "A"]
    load(tmp_path, **liquid, fit={"max_evaluations": 10})
    said = small_fit.mdopt("fit", tmp_path / "fit.toml", "-o", tmp_path / "fit.h5md").stdout
    assert "add a `min_distance`" in said
