"""Mending a network, against bonds that are counted over all pairs."""

import itertools
from pathlib import Path

import numpy as np
import pytest

import mdopt
from mdopt.solve import mending
from mdopt.solve.fitting import Fit
from mdopt.solve.phases import networking
from mdopt.terms.restraints.coordination import networks_of
from mdopt.terms.softness import Softness
from restraints.systems import BOXES, KINDS, assert_gradient, corners, mixture, problem_of, shells, term_of

EXAMPLE = Path(__file__).parents[2] / "configs" / "boron_oxide.toml"
CUTOFF = 2.0


def coordination(centre, neighbour, count, **more):
    return {"kind": "coordination", "pair": [centre, neighbour], "count": count, "cutoff": CUTOFF} | more


NETWORKS = {
    "two species": [coordination("Si", "O", 2), coordination("O", "Si", 1)],
    "one species": [coordination("O", "O", 2)],
}


def planned(problem):
    networks = networks_of(problem.restraints, len(problem.structure.names))
    at = problem.engine.start()
    return mending.plan_switches(problem.engine, networks, at, 0.5, np.random.default_rng(0))


@pytest.mark.parametrize("box", BOXES)
@pytest.mark.parametrize("network", NETWORKS)
def test_whole_paths_mend_their_ends_and_change_no_other_count(network, box, tmp_path, monkeypatch):
    monkeypatch.setattr(mending, "_SWITCHES", (99, 99))
    problem = problem_of(tmp_path, mixture(BOXES[box]), *NETWORKS[network])
    positions, lacking = problem.positions, np.zeros(36, int)
    for each in NETWORKS[network]:
        found = shells(positions, problem, *each["pair"], mending._BONDED * CUTOFF)
        lacking[problem.structure.species == each["pair"][0]] = [each["count"] - len(one) for one in found]

    switches, gained = planned(problem), np.zeros(36, int)
    (first, second), makes = switches.atoms.T, switches.stiffnesses > 0
    lengths = np.linalg.norm(positions[second] + switches.shifts - positions[first], axis=1) / CUTOFF
    assert (makes == (lengths > mending._BONDED)).all() and lengths.max() < mending._REACH
    np.add.at(gained, switches.atoms, np.where(makes, 1, -1)[:, None])
    assert np.count_nonzero(gained) >= 2
    assert (abs(lacking - gained) == abs(lacking) - abs(gained)).all()


@pytest.mark.parametrize("box", ["skewed", "flat"])
def test_the_springs_pull_and_push_as_their_energy_says(backend, box, tmp_path):
    problem = problem_of(tmp_path, mixture(BOXES[box]), *NETWORKS["two species"], backend=backend)
    switches = planned(problem)
    urging, (first, second) = mending.Urging(problem.engine, switches), switches.atoms.T
    assert switches.stiffnesses.min() < 0 < switches.stiffnesses.max()

    def term(positions):
        lengths = np.linalg.norm(positions[second] + switches.shifts - positions[first], axis=1)
        stretches = np.maximum(np.sign(switches.stiffnesses) * (lengths - switches.rests), 0)
        at = problem.engine.placed(backend.to_device(positions))
        energy = abs(switches.stiffnesses) @ stretches**2
        return energy, lambda factor: backend.to_host(urging.gradient(at, factor))

    assert_gradient(term, problem.positions)


def test_a_crystal_has_nothing_to_mend(tmp_path):
    from ase.build import bulk

    (bulk("Si", a=5.43, cubic=True) * (2, 2, 2)).write(tmp_path / "start.xyz")
    assert (
        planned(problem_of(tmp_path, {"file": "start.xyz"}, coordination("Si", "Si", 4, cutoff=2.8))) is None
    )


@pytest.mark.parametrize(
    ("restraints", "more", "kind"),
    [
        (NETWORKS["two species"], {}, "Networking"),
        (NETWORKS["one species"], {}, "Networking"),
        (NETWORKS["two species"][:1], {}, "Annealing"),
        ([coordination("Si", "O", 2), coordination("O", "Si", 1, weight=0)], {}, "Annealing"),
        ([coordination("O", "O", 12)], {}, "Annealing"),
        (NETWORKS["two species"], {"prior": {"use": "none"}}, "Annealing"),
    ],
)
def test_only_bonds_that_are_counted_from_both_ends_are_mended(restraints, more, kind, tmp_path):
    problem = problem_of(tmp_path, mixture(BOXES["cube"]), *restraints, **more)
    assert type(Fit(problem).phases["anneal"]).__name__ == kind


def test_the_angles_of_a_forming_network_have_their_gradient(tmp_path):
    problem = problem_of(tmp_path, mixture(BOXES["skewed"]), KINDS["angle"])
    assert_gradient(
        term_of(problem, problem.restraints[0], Softness(melt=0.7, network=True)), problem.positions
    )


def test_mending_removes_defects_that_annealing_leaves(monkeypatch):
    settings = ["structure.composition={B=120,O=180}", "fit.max_evaluations=2000", "compute.device=cpu"]
    problem = mdopt.load(EXAMPLE, [*settings, "compute.threads=1"])

    def defects(positions):
        counts = itertools.chain(
            (len(each) - 3 for each in shells(positions, problem, "B", "O", 1.8)),
            (len(each) - 2 for each in shells(positions, problem, "O", "B", 1.8)),
        )
        return np.count_nonzero(list(counts))

    mended = mdopt.fit(problem).positions
    monkeypatch.setattr(networking, "plan_switches", lambda *_: None)
    monkeypatch.setattr(networking, "_HASTE", 1)
    assert defects(mended) <= 2 and defects(mdopt.fit(problem).positions) >= 6
    assert corners(mended, problem, ("O", "B", "O"), 1.8)[:, 0].std() < 6.5
