"""The targets S(k) and P(k): what they read, and their models and gradients."""

from pathlib import Path

import numpy as np
import pytest

from mdopt.errors import InputError
from mdopt.terms.softness import BLURS, SHARP, Softness
from runs.small_fit import mdopt
from waves.truth import (
    SKEWED,
    density,
    every_order,
    problem_of,
    random_box,
    shell_means,
    stealthy_map,
    true_s,
    write_map,
    write_shells,
    write_structure,
)

RANDOM = np.random.default_rng(0)
POSITIONS, WEIGHTS, SPECIES = (
    RANDOM.random((120, 3)) @ SKEWED,
    RANDOM.uniform(0.5, 2, 120),
    1 + np.arange(120) % 3,
)
EDGES = np.linspace(0.5, 3, 6)


def mixture():
    return write_structure(POSITIONS, SKEWED, species=SPECIES, weights=WEIGHTS)


def start_of(problem):
    (comparison,) = problem.assess(problem.engine.start()).targets.values()
    return comparison


def true_curve(kind, pair):
    sides = [int(name) == SPECIES for name in pair] if pair else [[1], [1]]
    return curve_between(kind, *(WEIGHTS * sides))


def curve_between(kind, first, second):
    """The weights of each side are 0 for the particles that are not in it."""

    def values_of(orders):
        power = (density(POSITIONS, SKEWED, orders, first) * density(POSITIONS, SKEWED, -orders, second)).real
        if kind == "S(k)":
            return power / np.linalg.norm(first) / np.linalg.norm(second)
        return np.linalg.det(SKEWED) * (power - first @ second) / first.sum() / second.sum()

    return shell_means(values_of, SKEWED, EDGES)


@pytest.mark.parametrize("kind", ["S(k)", "P(k)"])
@pytest.mark.parametrize("pair", [None, ["2", "2"], ["3", "1"]])
def test_the_model_and_loss_are_as_defined(backend, kind, pair):
    target = write_shells(EDGES, 0.4) | {"kind": kind} | ({"pair": pair} if pair else {})
    problem, truth = (
        problem_of(mixture(), target, backend=backend, precision="double"),
        true_curve(kind, pair),
    )
    np.testing.assert_allclose(start_of(problem).model, truth, 1e-10)
    baseline = float(kind == "S(k)" and pair != ["3", "1"])
    loss = np.square(truth - 0.4).mean() / (baseline - 0.4) ** 2
    assert problem.value_and_grad(POSITIONS)[0] == pytest.approx(loss, 1e-9)


@pytest.mark.parametrize("kind", ["S(k)", "P(k)"])
@pytest.mark.parametrize("pair", [None, ["H", "H"], ["O", "H"], ["H_O", "H"]])
def test_an_element_covers_its_sites_and_vacancies_do_not_count(kind, pair):
    names = np.array(["H_O", "H_C", "O", "Va"])[np.arange(120) % 4]
    structure = write_structure(POSITIONS, SKEWED, species=names.astype("S"), weights=WEIGHTS)
    target = write_shells(EDGES, 0.4) | {"kind": kind} | ({"pair": pair} if pair else {})
    problem = problem_of(structure, target, precision="double")
    sides = [np.char.startswith(names, name) for name in pair] if pair else [names != "Va"] * 2
    np.testing.assert_allclose(start_of(problem).model, curve_between(kind, *(WEIGHTS * sides)), 1e-10)
    step = 1e-6 * np.random.default_rng(1).standard_normal(POSITIONS.shape)
    ahead, behind = (problem.value_and_grad(POSITIONS + sign * step)[0] for sign in (1, -1))
    assert (problem.value_and_grad(POSITIONS)[1] * step).sum() == pytest.approx((ahead - behind) / 2, 1e-5)


@pytest.mark.parametrize("softness", [SHARP, Softness(BLURS[0])], ids=["final", "coarse"])
def test_the_gradient_of_several_targets_at_once(backend, softness):
    reflections = np.full((9, 9, 9), np.nan)
    reflections[::2, ::2, ::2] = 2.0  # on a mesh of their own
    targets = [
        write_shells(EDGES, [0, 0, 0.3, 1, 2]),
        write_shells(EDGES, 3.0, "cross.dat") | {"kind": "P(k)", "pair": ["1", "2"]},
        write_shells(EDGES[:3], 0.5, "own.dat") | {"pair": ["3", "3"], "loss": "absolute"},
        write_map(reflections),
    ]
    problem = problem_of(mixture(), *targets, backend=backend, precision="double")
    objective, shift = problem.objective(softness), 1e-6 * np.random.default_rng(1).normal(size=(120, 3))
    before, here, after = (
        objective(problem.engine.placed(backend.to_device(POSITIONS + sign * shift))) for sign in (-1, 0, 1)
    )
    assert np.vdot(backend.to_host(here.slope), shift) == pytest.approx((after.loss - before.loss) / 2, 1e-6)


def test_a_map_has_an_axis_for_each_edge_and_either_half_may_be_given():
    values = np.full((3, 5, 7), np.nan)
    values[1 + 1, 2 - 2, 3 + 3], values[1 - 1, 2, 3 + 2], values[1, 2, 3] = 5, 7, 120
    found = start_of(problem_of(write_structure(POSITIONS, SKEWED), write_map(values)))
    assert dict(zip(found.reference, found.orders.T.tolist(), strict=True)) == {5: [1, -2, 3], 7: [1, 0, -2]}
    np.testing.assert_allclose(found.model, true_s(POSITIONS, SKEWED, found.orders.T))


def test_a_map_that_no_structure_can_have_is_made_symmetric(caplog):
    values = np.full((3, 3), np.nan)
    values[0, 0], values[2, 2] = 1, 2
    assert start_of(problem_of(random_box(20, 1, 1), write_map(values))).reference == [1.5]
    assert "same value at k and −k" in caplog.text


def test_empty_shells_are_dropped_and_an_edge_belongs_to_the_shell_above(caplog):
    side = 0.7
    problem = problem_of(random_box(20, side, side), write_shells(2 * np.pi / side * np.arange(4), [7, 8, 9]))
    found, orders = start_of(problem), np.array([[1, 0], [0, 1], [1, 1], [1, -1]])
    assert found.reference.tolist() == [8, 9] and "1 of 3 shells hold no wave vector" in caplog.text
    assert found.model[0] == pytest.approx(true_s(problem.positions, problem.box, orders).mean())


def test_rows_at_the_means_of_shells_get_those_shells():
    """As estimators of P(k) print them, here for a larger box."""
    edges, large = 0.3 * np.arange(2, 14), 25 * np.eye(3)
    k = shell_means(lambda orders: 2 * np.pi / 25 * np.linalg.norm(orders, axis=1), large, edges, 17)
    np.savetxt("p.dat", np.column_stack([k, np.ones(len(k))]))
    found = start_of(problem_of(write_structure(POSITIONS, SKEWED), {"file": "p.dat", "kind": "S(k)"}))
    np.testing.assert_allclose(
        found.model, shell_means(lambda n: true_s(POSITIONS, SKEWED, n), SKEWED, edges)
    )


def test_a_table_in_another_unit_is_converted():
    Path("p.dat").write_text("# k (1/nm), P\n10, 0.002\n20, 0.003\n")
    structure = write_structure(POSITIONS, SKEWED) | {"length_unit": "Angstrom"}
    found = start_of(problem_of(structure, {"file": "p.dat", "kind": "P(k)"}))
    np.testing.assert_allclose([found.x, found.reference], [[1, 2], [2, 3]])


@pytest.mark.parametrize(("kind", "pair"), [("S(k)", None), ("P(k)", ["1", "2"])])
def test_what_measure_writes_is_true_and_is_a_target(kind, pair):
    structure, options = mixture(), ["--pair", *pair] if pair else []
    for output in "shells.dat", "map.npy":
        mdopt("measure", "start.h5", "--kind", kind, "--bins", "0.5:3:5", "-o", output, *options)
    np.testing.assert_allclose(np.loadtxt("shells.dat")[:, 1], true_curve(kind, pair), 1e-10)
    keys = {"kind": kind} | ({"pair": pair} if pair else {})
    for target in (
        {"file": "shells.dat", "kind": kind},
        {"file": "map.npy"} | keys,
        {"file": "start.h5", "bins": "0.5:3:5"} | keys,
    ):
        assert start_of(problem_of(structure, target)).rw < 1e-10


def test_a_measured_map_has_zero_in_the_middle():
    write_structure(POSITIONS[:, :2], square := 5 * np.eye(2))
    mdopt("measure", "start.h5", "--kind", "S(k)", "--bins", "0:4:1", "-o", "map.npy")
    truth = true_s(POSITIONS[:, :2], square, every_order(3, 2)).reshape(7, 7)
    np.testing.assert_allclose(np.load("map.npy"), truth + stealthy_map(4 * 5 / (2 * np.pi), 2))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda: write_map(np.zeros((4, 5))), "odd sides"),
        (lambda: write_map(np.zeros((3, 3, 3))), "2 odd sides"),
        (lambda: write_map(np.zeros((3, 3), complex)), "real numbers"),
        (lambda: write_map(np.full((3, 3), None)), "numpy.save"),
        (lambda: write_map(np.full((3, 3), np.nan)), "no value but NaN"),
        (lambda: write_map(np.full((3, 3), np.inf)), "infinite"),
        (lambda: write_map(np.full((3, 3), -0.5)), "add 1 if it is S − 1"),
        (lambda: write_map(np.ones((3, 3))) | {"columns": {"y": 1}}, "no columns"),
        (lambda: write_map(np.ones((3, 3))) | {"range": [5, 6]}, "no row lies in range"),
        (lambda: write_shells(EDGES, -9.0) | {"kind": "P(k)"}, "use fewer particles"),
        (lambda: write_shells(EDGES / 100, 1), "no wave vector in any shell"),
        (lambda: write_shells(EDGES * 1e6, 1), "Check the unit of k"),
        (lambda: write_shells(EDGES, 1) | {"radiation": "xray"}, "`radiation` is not for S"),
        (lambda: write_shells(EDGES, 1) | {"loss": "poisson"}, "poisson"),
        (lambda: write_shells(EDGES, 1) | {"pair": ["A", "B"]}, "B"),
    ],
)
def test_bad_targets(target, message):
    with pytest.raises(InputError, match=message):
        problem_of(random_box(50, 10, 10), target())
