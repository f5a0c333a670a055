import json
import signal

import numpy as np
import pytest

import mdopt
from backends import lend_noise, only
from mdopt.solve import near_field
from mdopt.solve.fitting import Fit
from mdopt.solve.problem import Problem
from priors.salt import XRAY, neighbours, salt, write_config
from runs.small_fit import frames
from runs.small_fit import mdopt as run

SHORT = {"max_evaluations": 700}
BOND = 2.9  # Å: the simulation behind the curve has 2.5 Cl and 0.01 Na this near to each Na


def test_unlike_ions_become_neighbours_only_under_the_prior(tmp_path):
    problem = salt(tmp_path, fit=SHORT)
    steered, plain = (
        mdopt.fit(problem),
        mdopt.fit(salt(tmp_path, fit={"max_evaluations": 150}, prior={"use": "none"})),
    )
    assert neighbours(problem, steered.positions, "Na", "Na", BOND) < 0.05
    assert neighbours(problem, steered.positions, "Na", "Cl", BOND) > 1.9
    assert neighbours(problem, plain.positions, "Na", "Na", BOND) > 0.3
    assert not steered.warnings and "undetermined" in [each.code for each in plain.warnings]


def test_a_flaw_of_the_data_is_fitted_only_if_a_tolerance_asks_for_it(tmp_path):
    q, s = np.loadtxt(XRAY["file"]).T[:2]
    np.savetxt(tmp_path / "flawed.dat", np.c_[q, 1 + 1.1 * (s - 1)])
    config = write_config(tmp_path, target=[XRAY | {"file": "flawed.dat"}], fit={"max_evaluations": 400})
    arguments = "fit", config, "-o", tmp_path / "salt.h5md", "--resume"

    def rw():
        return json.loads(run("status", tmp_path / "salt.h5md", "--json").stdout)["rw"]["flawed"]

    summary = run(*arguments).stdout
    assert "would distort the structure" in summary and "prior: ions" in summary
    left = rw()
    run(*arguments, "--set", "fit.tolerance=0.001", "--set", "fit.max_evaluations=450")
    assert rw() < 0.8 * left


def test_stopping_under_the_prior_changes_no_bit(tmp_path, monkeypatch):
    monkeypatch.setattr(near_field, "_RECOUNT_EVERY", 7)
    monkeypatch.setattr("mdopt.terms.priors.base.RANGE", 1.5)  # so that even this box has far pairs
    config, step = write_config(tmp_path, fit={"max_evaluations": 200}), Fit.step
    run("fit", config, "-o", tmp_path / "unbroken.h5md")

    def interrupted(fit):
        taken = step(fit)
        if fit.state.evaluations in (33, 160, 161):
            signal.raise_signal(signal.SIGTERM)
        return taken

    monkeypatch.setattr(Fit, "step", interrupted)
    arguments = "fit", config, "-o", tmp_path / "broken.h5md", "--resume"
    assert run(*arguments, status=75)
    while run(*arguments, "--threads", 2, status=None).exit_code == 75:
        pass
    np.testing.assert_array_equal(frames(tmp_path / "broken.h5md"), frames(tmp_path / "unbroken.h5md"))


@only("emulated", "cuda")
def test_a_card_takes_the_same_thermal_steps(tmp_path, backend):
    on_cpu, ends = salt(tmp_path, {"Na": 32, "Cl": 32}, compute={"device": "cpu", "precision": "double"}), []
    lend_noise(backend, on_cpu.backend)
    for problem in on_cpu, Problem(on_cpu.config, backend):
        fit = Fit(problem)
        for _ in range(22):
            fit.step()
        assert fit.state.phase == "temper"
        ends.append((problem.backend.to_host(fit.state.at.positions), fit.state.tuning.size, fit.assess()))
    assert ends[0][0] == pytest.approx(ends[1][0], abs=1e-6)
    assert ends[0][1] == pytest.approx(ends[1][1]) and ends[0][1] != 1


def test_a_sample_keeps_like_ions_apart_and_says_how_long_it_will_take(tmp_path):
    config = write_config(tmp_path, {"Na": 64, "Cl": 64}, fit={"max_evaluations": 300})
    result = run("sample", config, "--count", 2, "-o", tmp_path / "sample.h5md")
    assert "prior: ions" in result.stdout and "about 0:" in result.stderr
    problem = mdopt.load(config)
    assert max(neighbours(problem, each, "Na", "Na", BOND) for each in frames(tmp_path / "sample.h5md")) < 0.1
