"""Gradients against differences; values and verdicts against the documented formulas over all pairs."""

from dataclasses import replace

import numpy as np
import pytest

import mdopt
from backends import only
from mdopt.errors import InputError
from mdopt.solve.objective import Objective
from mdopt.solve.phases.annealing import MELT
from mdopt.terms.softness import SHARP
from restraints.systems import (
    BOXES,
    KINDS,
    assert_gradient,
    corners,
    mixture,
    problem_of,
    shells,
    term_of,
    verdict_of,
)

every_box = pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)


@every_box
def test_gradients(backend, box, tmp_path):
    problem = problem_of(tmp_path, mixture(box), *KINDS.values(), backend=backend)
    for restraint in problem.restraints:
        assert_gradient(term_of(problem, restraint), problem.positions)


@only("cpu", "emulated", "cuda")
@pytest.mark.parametrize("melt", [0.3, 1.0])
def test_gradients_in_a_melt(backend, melt, tmp_path):
    problem = problem_of(tmp_path, mixture(BOXES["skewed"]), *KINDS.values(), backend=backend)
    for restraint in problem.restraints:
        assert_gradient(term_of(problem, restraint, replace(MELT, melt=melt)), problem.positions)


@pytest.mark.parametrize("kinds", [("min_distance", "min_distance of a pair"), ("min_distance", "angle")])
def test_asking_for_forces_only_changes_no_force(backend, kinds, tmp_path):
    problem = problem_of(tmp_path, mixture(BOXES["skewed"]), *map(KINDS.get, kinds), backend=backend)
    objective, at = Objective(problem.engine, problem.restraints, MELT), problem.engine.start()
    found, expected = (objective(at, readings=objective.begun(at, each)).slope for each in (True, False))
    assert backend.to_host(expected).any()
    np.testing.assert_array_equal(backend.to_host(found), backend.to_host(expected))


def test_the_whole_loss_passes_the_public_checker_and_has_the_weights(tmp_path):
    weighted = [each | {"weight": 0.5 + number} for number, each in enumerate(KINDS.values())]
    problem, bare = (problem_of(tmp_path, mixture(BOXES["skewed"]), *each) for each in (weighted, []))

    def loss(positions):
        value, gradient = problem.value_and_grad(positions)
        return value, lambda cotangent: cotangent * gradient

    mdopt.check_gradient(loss, problem.positions)
    values = [term_of(problem, each)(problem.positions)[0] for each in problem.restraints]
    expected = bare.value_and_grad(problem.positions)[0] + np.dot(0.5 + np.arange(len(values)), values)
    assert loss(problem.positions)[0] == pytest.approx(expected)


def test_mixed_precision_is_close_to_double(backend, tmp_path):
    double, mixed = (
        problem_of(
            tmp_path, mixture(BOXES["skewed"]), *KINDS.values(), backend=backend, compute={"precision": each}
        )
        for each in ("double", "mixed")
    )
    for ours, theirs in zip(mixed.restraints, double.restraints, strict=True):
        expected = term_of(double, theirs)(double.positions)[1](1)
        assert term_of(mixed, ours)(mixed.positions)[1](1) == pytest.approx(
            expected, abs=1e-3 * abs(expected).max()
        )


@every_box
def test_min_distance(box, tmp_path):
    problem = problem_of(tmp_path, mixture(box), KINDS["min_distance of a pair"])
    (restraint,), positions = problem.restraints, problem.positions
    r = np.linalg.norm(np.concatenate(shells(positions, problem, "Si", "O", 1.005 * 2.1)), axis=1)
    expected = 10 / 36 * ((1 - r / (1.005 * 2.1)) ** 2).sum()
    assert term_of(problem, restraint)(positions)[0] == pytest.approx(expected)
    verdict = verdict_of(problem, restraint, positions)
    assert verdict.hard and not verdict.met
    assert verdict.text == f"{(r < 2.1).sum()} pairs are closer, down to {r.min():.6g}"


@every_box
@pytest.mark.parametrize("kind", [name for name in KINDS if "coordination" in name])
def test_coordination(box, kind, tmp_path):
    config = KINDS[kind]
    problem = problem_of(tmp_path, mixture(box), config)
    (restraint,), positions, count = problem.restraints, problem.positions, config["count"]
    expected, counts = 0, []
    for vectors in shells(positions, problem, *config["pair"], 1.6 * 2.2):
        x = np.linalg.norm(vectors, axis=1) / 2.2
        d, e = np.maximum(x[:count] - 0.96, 0) / 0.64, np.maximum(1.04 - x[count:], 0) / 0.64
        expected += count - len(d) + np.where(d < 0.1, d * d / 0.1, 1 - (1 - d) ** 2 / 0.9).sum()
        expected += np.where(e < 0.1, e * e / 0.1, 2 * e - 0.1).sum()
        counts.append((x < 1).sum())
    assert term_of(problem, restraint)(positions)[0] == pytest.approx(expected / 36)
    few, right, many = np.bincount(1 + np.sign(np.array(counts) - count), minlength=3)
    verdict = verdict_of(problem, restraint, positions)
    assert verdict.text.startswith(f"{right} of {len(counts)} {config['pair'][0]} ")
    assert verdict.text.endswith(f"{few} have fewer and {many} more") and not verdict.met


@every_box
@pytest.mark.parametrize("kind", [name for name in KINDS if "angle" in name])
def test_angle(box, kind, tmp_path):
    config = KINDS[kind]
    problem = problem_of(tmp_path, mixture(box), config)
    (restraint,), positions = problem.restraints, problem.positions
    rows = corners(positions, problem, config["triplet"], 1.1 * 2.8)
    t = np.minimum((1.1 - rows[:, 1:] / 2.8) / 0.15, 1)
    w, z = (t * t * (3 - 2 * t)).prod(axis=1), (rows[:, 0] - config["degrees"]) / config["spread"]
    m = np.average(z, weights=w) * (config["degrees"] < 180)
    s = np.average(32 * (np.sqrt(1 + z * z / 16) - 1), weights=w) ** 0.5
    expected = 0.01 / 36 * w.sum() * (m**2 + (s - 1) ** 2)
    assert term_of(problem, restraint)(positions)[0] == pytest.approx(expected)
    angles, verdict = rows[rows[:, 1:].max(axis=1) < 2.8, 0], verdict_of(problem, restraint, positions)
    assert not verdict.met
    assert verdict.text == (
        f"{len(angles):,} angles have a mean of {angles.mean():.1f}° and a spread of {angles.std():.1f}°"
    )


def test_diamond_meets_its_restraints_at_no_cost(backend, tmp_path):
    from ase.build import bulk

    bulk("Si", a=5.43).write(tmp_path / "cell.xyz")  # two atoms, so every neighbour is an image
    problem = problem_of(
        tmp_path,
        {"file": "cell.xyz"},
        {"kind": "min_distance", "distance": 2.3},
        {"kind": "coordination", "pair": ["Si", "Si"], "count": 4, "cutoff": 2.9},
        {"kind": "angle", "triplet": ["Si"] * 3, "degrees": 109.47122, "spread": 5, "cutoff": 2.9},
        backend=backend,
    )
    verdicts = [verdict_of(problem, each, problem.positions) for each in problem.restraints]
    assert all(each.met for each in verdicts)
    assert verdicts[2].text == "12 angles have a mean of 109.5° and a spread of 0.0°"
    assert sum(term_of(problem, each)(problem.positions)[0] for each in problem.restraints) < 1e-9


def test_no_neighbours_and_coincident_particles_give_finite_numbers(backend, tmp_path):
    problem = problem_of(tmp_path, mixture(np.eye(3) * 30), *KINDS.values(), backend=backend)
    apart = np.indices((4, 3, 3)).reshape(3, -1).T * 7.0
    for positions in apart, 0 * apart:
        for restraint in problem.restraints:
            value, pullback = term_of(problem, restraint)(positions)
            assert np.isfinite(value) and np.isfinite(pullback(1)).all()
            assert "nan" not in verdict_of(problem, restraint, positions).text


@pytest.mark.cuda
def test_work_grows_as_the_number_of_particles(emulated_cupy, monkeypatch, tmp_path):
    """All that a restraint does, apart from the shared pair search, passes through the stand-in's arrays."""
    from mdopt_kernels.cuda import CudaBackend

    sizes, make = [], emulated_cupy.ndarray.__init__

    def counted(self, data, *rest, **keys):
        sizes.append(np.size(data))
        make(self, data, *rest, **keys)

    monkeypatch.setattr(emulated_cupy.ndarray, "__init__", counted)
    for room in "_SPARE", "_MOST_ROOM":  # the outbox's spare room is never touched, and so is no work
        monkeypatch.setattr(f"mdopt_kernels.cuda.outbox.{room}", 0)
    work, backend = [], CudaBackend()
    for repeat in 1, 2:
        structure = mixture(BOXES["skewed"] * 1.3) | {"molecules": {"water.xyz": 12}, "repeat": [repeat] * 3}
        problem = problem_of(tmp_path, structure, *KINDS.values(), backend=backend)
        for restraint in problem.restraints:
            sizes.clear()
            value, pullback = term_of(problem, restraint, SHARP)(problem.positions)
            pullback(1)
            work.append((value, len(sizes), sum(sizes)))
    value, arrays, numbers = np.divide(*np.split(np.array(work) + 1e-20, 2)[::-1]).T
    assert value == pytest.approx(1)  # the loss is per particle
    assert arrays.max() < 1.1
    assert numbers.min() > 3 and numbers.max() < 9  # of 8 times the particles; tables do not grow


@pytest.mark.parametrize(
    ("kind", "change", "message"),
    [
        ("coordination", {"pair": ["Si", "N"]}, "restraint.0: the structure has no species 'N'"),
        ("coordination", {"count": -1}, "count"),
        ("coordination", {"count": 2.5}, "count"),
        ("coordination", {"cutoff": 200}, "restraint.0.cutoff is 200.*unit"),
        ("angle", {"triplet": ["O", "Ge", "O"]}, "no species 'Ge'"),
        ("angle", {"triplet": ["O", "Si"]}, "triplet"),
        ("angle", {"degrees": 200}, "degrees"),
        ("angle", {"spread": 0}, "spread"),
        ("angle", {"cutoff": 20}, "neighbours. Give the end of the first shell"),
        ("angle", {"weight": -1}, "weight"),
        ("min_distance", {"distance": 30}, "restraint.0.distance is 30"),
    ],
)
def test_bad_input(kind, change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        problem_of(tmp_path, mixture(BOXES["cube"]), KINDS[kind] | change)


@pytest.mark.parametrize("pair", [{}, {"pair": ["O", "Si"]}])
def test_neighbours_that_a_min_distance_forbids_are_refused(pair, tmp_path):
    wall = {"kind": "min_distance", "distance": 2.3} | pair
    with pytest.raises(InputError, match=r"restraint\.1 asks for neighbours within 2\.2.*restraint\.0"):
        problem_of(tmp_path, mixture(BOXES["cube"]), wall, KINDS["coordination"])
    problem_of(tmp_path, mixture(BOXES["cube"]), wall, KINDS["coordination of none"])
    problem_of(tmp_path, mixture(BOXES["cube"]), wall | {"pair": ["O", "O"]}, KINDS["coordination"])
