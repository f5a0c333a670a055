"""What a fit leaves between its edges and beyond them, by SciPy's count."""

import re

import numpy as np
import pytest

import mdopt
from backends import only
from fits.cases import exact_pairs, load, power_law, write_config, write_start
from mdopt.model.bins import Bins
from mdopt.solve.problem import Problem
from mdopt.terms.targets.catalogue.curve import smooth_curve, subdivided
from redshift.truth import halos, multipoles
from runs import small_fit

COUNT, SIDE, CENTRALS = 12_500, 300.0, 10_625
EDGES, FINE = np.geomspace(0.1, 20, 13), np.geomspace(0.1, 20, 49)
MOCK, REFERENCE = halos(COUNT, SIDE)
TARGET = {"file": "reference.npy", "box": SIDE, "kind": "xi(r)", "bins": "0.1:20:12", "log": True}
TETHER, FIXED = {"kind": "tether", "max_displacement": 5}, {"kind": "fixed", "indices": list(range(CENTRALS))}


def sections(folder, restraint, target=TARGET, **more):
    np.save("reference.npy", REFERENCE)
    start = np.concatenate([REFERENCE[:CENTRALS], MOCK[CENTRALS:]]) if restraint is FIXED else MOCK
    return {
        "structure": write_start(folder, start, SIDE),
        "target": [target],
        "restraint": [restraint],
    } | more


def worst_bin(positions):
    found, wanted = (exact_pairs(each, SIDE, EDGES) for each in (positions, REFERENCE))
    return (np.abs(found - wanted) / np.sqrt(wanted)).max()


def fine_chi_squared(positions):
    found, wanted = (exact_pairs(each, SIDE, FINE) for each in (positions, REFERENCE))
    return ((found - wanted) ** 2 / (found + wanted)).mean()


def test_the_curve_through_the_means_of_a_power_law_is_that_law():
    bins = Bins.between(EDGES[:-1], EDGES[1:])
    found = smooth_curve(bins, 1 + power_law(EDGES), 1, 3) - 1
    np.testing.assert_allclose(found, power_law(subdivided(bins)), rtol=0.02)


def test_no_ripples_and_one_dip_which_the_summary_gives(tmp_path):
    write_config(tmp_path, **sections(tmp_path, TETHER, fit={"max_evaluations": 100})).rename("small.toml")
    summary, end = small_fit.fit().stdout, small_fit.frames()[-1]
    assert worst_bin(end) < 1 and fine_chi_squared(end) < 1.5

    before, after = (exact_pairs(each, SIDE, np.arange(20, 45.0)) for each in (MOCK, end))
    changes = (after - before) / np.sqrt(before)
    assert float(re.search(r"([\d.]+) Poisson errors\n", summary)[1]) == pytest.approx(
        np.abs(changes).max(), abs=0.06
    )
    assert changes[3:7].mean() < -3
    assert np.abs(changes[9:]).max() < 2.5
    assert abs(changes[0]) < 3  # it gains 2.5, give or take rounding, where the next test finds a trench


def test_the_path_of_the_first_release_leaves_a_trench_at_the_last_edge(tmp_path):
    config = sections(tmp_path, TETHER, fit={"max_evaluations": 60}, prior={"use": "none"})
    before, after = (
        exact_pairs(x, SIDE, np.array([20, 22.0]))
        for x in (MOCK, mdopt.fit(load(tmp_path, **config)).positions)
    )
    assert after < before - 3 * np.sqrt(before)


def test_satellites_jump_to_fixed_centrals_and_resume(tmp_path):
    write_config(tmp_path, **sections(tmp_path, FIXED, fit={"max_evaluations": 60})).rename("small.toml")
    small_fit.fit("-o", "whole.h5md")
    small_fit.fit("--set", "fit.max_time=0.000001s", status=75)
    small_fit.fit("--resume")
    end = small_fit.frames()[-1]
    assert np.array_equal(end, small_fit.frames("whole.h5md")[-1])
    assert np.array_equal(end[:CENTRALS], REFERENCE[:CENTRALS])
    assert worst_bin(end) < 1 and fine_chi_squared(end) < 1.5


def test_jumps_meet_multipoles(tmp_path):
    config = sections(tmp_path, FIXED, TARGET | {"poles": [0, 2, 4]}, fit={"tolerance": 0.02})
    reference = REFERENCE.copy()
    reference[CENTRALS:, 2] += np.random.default_rng(0).normal(0, 0.5, COUNT - CENTRALS)
    np.save("reference.npy", reference)
    result = mdopt.fit(load(tmp_path, **config))
    found, wanted = (multipoles(each, SIDE, EDGES) for each in (result.positions, reference))
    noise = np.sqrt([[1], [5], [9]] / exact_pairs(reference, SIDE, EDGES)) * (1 + wanted[0])
    assert np.abs((found - wanted) / noise).max() < 1 < np.abs(wanted[1] / noise[1]).max() / 5


@only("emulated", "cuda")
def test_a_card_jumps_as_the_cpu_does_in_a_skewed_box(tmp_path, backend):
    box, random = 120 * np.array([[1, 0, 0], [0.4, 1, 0], [-0.3, 0.2, 1]]), np.random.default_rng(0)
    np.save("reference.npy", REFERENCE)
    structure = write_start(
        tmp_path, random.random((600, 3)) @ box, box, weights=random.uniform(0.8, 1.2, 600)
    )
    restraint = {"kind": "fixed", "indices": list(range(300))}
    on_cpu = load(
        tmp_path, structure=structure, target=[TARGET], restraint=[restraint], fit={"max_evaluations": 6}
    )
    expected, found = (mdopt.fit(each) for each in (on_cpu, Problem(on_cpu.config, backend)))
    assert expected.rw["reference"] < 0.8
    assert found.positions == pytest.approx(expected.positions, abs=1e-2)
