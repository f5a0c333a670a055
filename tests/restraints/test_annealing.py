import logging
import signal
from pathlib import Path

import ase
import h5py
import numpy as np
import pytest
from click.testing import CliRunner

import mdopt
from backends import lend_noise, only
from mdopt.cli import main
from mdopt.errors import RunError
from mdopt.solve import langevin, near_field
from mdopt.solve.fitting import Fit
from mdopt.solve.phases import annealing, networking
from mdopt.solve.phases.evening import evened
from mdopt.solve.problem import Problem
from mdopt.statistics.radial import Histogram
from restraints.systems import BOXES, assert_gradient, corners, problem_of, shells

EXAMPLE = Path(__file__).parents[2] / "configs" / "boron_oxide.toml"


def settings(units, evaluations):
    composition = f"structure.composition={{B={2 * units},O={3 * units}}}"
    return [composition, f"fit.max_evaluations={evaluations}", "compute.device=cpu", "compute.threads=1"]


def three_fold(problem, positions):
    return np.mean([len(each) == 3 for each in shells(positions, problem, "B", "O", 1.8)])


def until_annealing(run):
    while run.state.phase != "anneal":
        run.step()
    return run


def test_annealing_builds_a_network_that_descent_does_not():
    problem = mdopt.load(EXAMPLE, settings(40, 1600))
    annealed = mdopt.fit(problem)
    descended = mdopt.fit(mdopt.load(EXAMPLE, [*settings(40, 150), "fit.method=lbfgs"]))
    assert three_fold(problem, annealed.positions) >= 0.85
    assert three_fold(problem, descended.positions) < three_fold(problem, annealed.positions) - 0.1
    assert annealed.rw["boron_oxide"] < 0.4 * descended.rw["boron_oxide"]
    angles = corners(annealed.positions, problem, ("O", "B", "O"), 1.8)[:, 0]
    assert angles.mean() == pytest.approx(120, abs=1) and angles.std() < 8
    assert all(each.met for each in annealed.assessment.verdicts if each.hard)


def test_stopping_while_annealing_changes_no_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(near_field, "_RECOUNT_EVERY", 7)
    monkeypatch.setattr(networking, "NEAR", 2.0)  # so that even this box has far pairs
    common = [word for each in settings(20, 240) for word in ("--set", each)]

    def fit(name, *more):
        arguments = ["fit", str(EXAMPLE), "-o", str(tmp_path / name), *common, *more]
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    unbroken, step, stages = fit("unbroken.h5md"), Fit.step, []
    assert unbroken.exit_code == 0 and "restraint coordination B–O 3: " in unbroken.stdout

    def interrupted(run):
        taken = step(run)
        if run.state.evaluations % 45 == 0:
            stages.append(run.state.phase)
            signal.raise_signal(signal.SIGTERM)
        return taken

    monkeypatch.setattr(Fit, "step", interrupted)
    while (status := fit("broken.h5md", "--resume", "--threads", str(1 + len(stages) % 2)).exit_code) == 75:
        pass
    assert status == 0 and stages.count("anneal") >= 2
    with h5py.File(tmp_path / "unbroken.h5md") as one, h5py.File(tmp_path / "broken.h5md") as other:
        path = "particles/trajectory/position/value"
        np.testing.assert_array_equal(one[path][-1], other[path][-1])


@only("emulated", "cuda")
def test_annealing_on_a_card_repeats_exactly_and_follows_the_cpu(backend, monkeypatch):
    monkeypatch.setattr(networking, "NEAR", 2.0)
    on_cpu = mdopt.load(EXAMPLE, [*settings(16, 200), "compute.precision=double"])
    lend_noise(backend, on_cpu.backend)
    ends = []
    for problem in Problem(on_cpu.config, backend), Problem(on_cpu.config, backend), on_cpu:
        run = Fit(problem)
        run.enter(run.phases["anneal"])
        for _ in range(5):
            run.step()
        ends.append(problem.backend.to_host(run.state.at.positions))
    np.testing.assert_array_equal(ends[0], ends[1])
    assert ends[0] == pytest.approx(ends[2], abs=1e-7)
    assert np.abs(ends[0] - on_cpu.positions).max() > 0.01


@pytest.mark.parametrize("bins", [np.linspace(0.1, 8, 60), np.geomspace(0.02, 8, 16)], ids=["even", "log"])
def test_near_and_far_pairs_add_up_to_all_and_the_near_ones_have_their_gradient(bins, tmp_path):
    np.savetxt(tmp_path / "g.dat", np.column_stack([bins, 1 + 0.2 * np.sin(3 * bins)]))
    structure = {"molecules": {"water.xyz": 25}, "box": BOXES["skewed"].tolist()}
    problem = problem_of(tmp_path, structure, target=[{"file": "g.dat", "intramolecular": False}])
    phase, start = annealing.Annealing(problem, "anneal"), problem.engine.start()
    whole, reach = phase.objective.statistics[Histogram], 2.6 * problem.engine.space.spacing
    (weights, _), far = near_field.read_near(whole, reach, start, None, 0)
    assert far.sum() > 0.2 * weights.sum()
    assert weights == pytest.approx(whole(start).value, abs=1e-6)
    assert near_field.read_near(whole, reach, start, None, 0, firm=True)[0].value == pytest.approx(
        weights, abs=1e-6
    )

    def term(positions):
        at = start.moved(positions)
        loss, gradient, _ = phase.objective(
            at, {problem.targets[0]: 1}, {Histogram: near_field.read_near(whole, reach, at, far, 1)[0]}
        )
        return loss, lambda cotangent: cotangent * gradient

    assert_gradient(term, problem.positions, 1e-3)


@pytest.mark.parametrize(("vacancies", "word"), [(0, None), (1, "warmed"), (12, "melted")])
def test_only_a_network_with_defects_is_heated(vacancies, word, tmp_path, caplog):
    from ase.build import bulk

    crystal = bulk("Si", a=5.43, cubic=True) * (2, 2, 2)
    ase.Atoms(crystal[vacancies:]).write(tmp_path / "start.xyz")
    crystal.rattle(0.06)
    crystal.write(tmp_path / "warm.xyz")
    problem = problem_of(
        tmp_path,
        {"file": "start.xyz"},
        {"kind": "coordination", "pair": ["Si", "Si"], "count": 4, "cutoff": 2.8},
        {"kind": "tether", "max_displacement": 0.2},
        {"kind": "fixed", "indices": [3]},
        target=[{"file": "warm.xyz", "bins": "0:5:25"}],
        fit={"max_evaluations": 250},
    )
    with caplog.at_level(logging.INFO, "mdopt"):
        moved = np.linalg.norm(mdopt.fit(problem).positions - problem.positions, axis=1)
    assert [each for each in ("warmed", "melted") if each in caplog.text] == ([word] if word else [])
    assert moved.max() <= 0.2 and moved[3] == 0


def test_a_force_that_is_not_finite_leaves_the_state_unharmed():
    run = until_annealing(Fit(mdopt.load(EXAMPLE, settings(10, 300))))
    run.step()
    before = dict(vars(run.state))
    run.phase.objective.weights[run.problem.restraints[0]] = float("nan")
    with pytest.raises(RunError, match="not finite"):
        run.step()
    assert all(vars(run.state)[key] is value for key, value in before.items())


@pytest.mark.parametrize("box", [4 * BOXES["skewed"], 8 * BOXES["flat"]], ids=["skewed", "flat"])
def test_evening_removes_each_species_longest_waves(box, tmp_path):
    structure = problem_of(tmp_path, {"composition": {"Si": 700, "O": 1400}, "box": box.tolist()}).structure
    waves = 2 * np.pi * np.linalg.inv(box) @ (np.indices([3] * len(box)).reshape(len(box), -1) - 1)
    waves = waves[:, waves.any(axis=0)]
    even = evened(structure, structure.positions)
    for own in structure.species == "Si", structure.species == "O":
        before, after = (
            abs(np.exp(1j * x[own] @ waves).sum(axis=0)) ** 2 for x in (structure.positions, even)
        )
        assert after.mean() < 0.02 * before.mean()
    assert np.linalg.norm(even - structure.positions, axis=1).mean() < 2 * structure.space.spacing


@pytest.mark.parametrize("temperatures", [None, np.repeat([3.0, 0.5], 200)])
def test_langevin_dynamics_samples_harmonic_wells_of_any_stiffness(tmp_path, temperatures):
    problem = problem_of(tmp_path, {"composition": {"Ar": 400}, "box": 100})
    widths = np.repeat([0.02, 0.06], 200)[:, None]
    positions, motion, squares = np.zeros((400, 3)), langevin.Motion(0.02, 0.02), []
    for counter in range(1500):
        positions, motion = langevin.step(
            problem, positions, motion, -positions / widths**2, counter, 0.3, 0.02, temperatures
        )
        squares.append(((positions / widths) ** 2).reshape(2, -1).mean(axis=1))
    assert np.mean(squares[500:], axis=0) == pytest.approx(1 if temperatures is None else [3, 0.5], rel=0.05)
