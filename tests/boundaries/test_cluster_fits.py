"""Fits of isolated clusters, judged by their structure."""

from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial.distance import pdist, squareform

import mdopt
from backends import only
from boundaries import truth
from mdopt.config.from_python import document_of
from mdopt.config.reading import validate
from mdopt.io.structures import read_frames
from mdopt.model.pieces import bridges, longest_link
from mdopt.solve.problem import Problem
from runs import small_fit
from runs.test_mpi import on_two_ranks

START, SPECIES = truth.particle(5.2, shake=0)
R = np.arange(1.525, 11, 0.05)
KEYS = {
    "kind": "G(r)",
    "convention": "pdfgui",
    "radiation": "neutron",
    "q_min": 1.0,
    "q_max": 18,
    "scale": "fit",
}
HELD = [{"kind": "fixed", "species": ["Ni"]}]


def curve_of(positions, species=SPECIES, r=R, **widths):
    return {
        "name": "t",
        "x": r,
        "y": 50 * truth.pdf(positions, species, r, "neutron", 1.0, 18, **widths),
    } | KEYS


def config_of(target, positions=START, species=SPECIES, refine_box=False, **sections):
    structure = {"positions": positions, "species": species, "periodic": False, "refine_box": refine_box}
    return {"structure": structure, "target": [target]} | sections


@pytest.fixture
def small():
    """A config on disk, with a start that is far from its data."""
    Atoms(SPECIES, START + np.random.default_rng(0).normal(0, 0.2, START.shape)).write("start.xyz")
    np.savetxt("g.dat", np.column_stack([R, curve_of(START, b_iso={"Ni": 0.5})["y"]]))
    keys = "\n".join(f"{key} = {value!r}" for key, value in KEYS.items())
    Path("small.toml").write_text(
        f'[structure]\nfile = "start.xyz"\nperiodic = false\n[[target]]\nfile = "g.dat"\nb_iso = "fit"\n{keys}\n'
        "[fit]\nmax_evaluations = 200\n"
    )


def test_the_links_between_pieces_are_those_of_the_shortest_tree():
    random = np.random.default_rng(0)
    points = np.vstack([random.normal(centre, 1, (size, 3)) for centre, size in ((0, 70), (9, 50), (-7, 3))])
    tree = np.sort(minimum_spanning_tree(squareform(pdist(points))).data)
    first, second = bridges(points, 1.2)
    assert np.sort(np.linalg.norm(points[first] - points[second], axis=1)) == pytest.approx(tree[tree > 1.2])
    assert longest_link(points) == pytest.approx(tree[-1])


def test_held_atoms_give_the_expansion_and_the_widths():
    target = curve_of(0.96 * START, b_iso={"Ni": 0.7}, delta2=2.5) | {"b_iso": "fit", "delta2": "fit"}
    result = mdopt.fit(mdopt.load(config_of(target, refine_box=True, restraint=HELD)))
    wanted = {"scale": 50, "b_iso": 0.7, "delta2": 2.5, "expansion": 0.96}
    assert result.assessment.targets["t"].fitted == pytest.approx(wanted, rel=1e-3)
    assert pdist(result.positions) == pytest.approx(0.96 * pdist(START), rel=1e-4)
    assert result.evaluations == 1 and not result.warnings


def test_an_expansion_beyond_its_range_is_told():
    target = curve_of(0.905 * START, b_iso={"Ni": 1.5}) | {"b_iso": 1.5}
    result = mdopt.fit(mdopt.load(config_of(target, refine_box=True, restraint=HELD)))
    assert any(each.code == "at_bound" and "expansion" in each.text for each in result.warnings)


def test_the_prior_keeps_the_bonds_that_flawed_data_would_break():
    target = curve_of(START, b_iso={"Ni": 1.0})
    target |= {"y": target["y"] + 60 * np.exp(-(((R - 3.1) / 0.2) ** 2)), "b_iso": 1.0}
    bonded, budget = pdist(START) < 2.6, {"max_evaluations": 250}
    kept = mdopt.fit(mdopt.load(config_of(target, fit=budget)))
    free = mdopt.fit(mdopt.load(config_of(target, fit=budget, prior={"use": "none"})))
    assert pdist(kept.positions)[bonded].max() < 2.8 < 3.0 < pdist(free.positions)[bonded].max()
    assert np.linalg.norm(kept.positions - START, axis=1).max() < 0.45


def test_a_shaken_cage_comes_back():
    cage, carbon = molecule("C60").positions, ["C"] * 60
    target = curve_of(cage, carbon, np.arange(1.02, 8, 0.04), b_iso={"C": 0.25}) | {"b_iso": 0.25}
    shaken = cage + np.random.default_rng(3).normal(0, 0.22, cage.shape)
    result = mdopt.fit(mdopt.load(config_of(target, shaken, carbon, fit={"max_evaluations": 1000})))
    assert np.array_equal(pdist(result.positions) < 1.85, pdist(cage) < 1.85) and result.rw["t"] < 0.05
    assert not result.warnings


def test_a_misplaced_bond_is_told_and_a_surface_is_not():
    def told(positions, species):
        target = {"x": R, "y": np.sin(R)} | KEYS  # which makes any start a rough one
        problem = mdopt.load(config_of(target, positions, species))
        return problem.steering.inspect(problem.steering.cluster.start, None)["broken"]

    cage = molecule("C60").positions
    first, second = np.argwhere(squareform(pdist(cage) < 1.6))[0]
    torn = cage.copy()
    torn[[first, second]] += np.outer([0.25, -0.25], cage[first] - cage[second])
    assert f"[{first}, {second}]" in told(torn, "C")[0]
    assert not told(cage, "C") and not told(START, SPECIES)


def test_a_cluster_too_large_for_its_bonds_to_be_kept_has_a_core(monkeypatch):
    monkeypatch.setattr("mdopt.solve.clusters.MOST_JOINED", 10)
    target, crushed = curve_of(START, b_iso={"Ni": 0.5}) | {"b_iso": 0.5}, START.copy()
    crushed[1] = crushed[0] + 0.55 * (START[1] - START[0]) / np.linalg.norm(START[1] - START[0])
    problem = mdopt.load(config_of(target | {"weight": 1e-9}, crushed, fit={"max_evaluations": 60}))
    assert problem.steering.cluster.is_near_data and "too large" in problem.steering.cluster.description
    assert mdopt.fit(problem).closest_pair > 1.2


def test_a_random_start_stays_in_one_piece():
    structure = {"composition": {"Ni": len(START) + 15}, "number_density": 0.09, "periodic": False}
    target = curve_of(START, b_iso={"Ni": 0.5}) | {"b_iso": 0.5}
    result = mdopt.fit(
        mdopt.load({"structure": structure, "target": [target], "fit": {"max_evaluations": 400}})
    )
    assert truth.pieces(result.positions, 3.1) == 1 and result.closest_pair > 2
    assert "undetermined" in dict(result.warnings) and "broken" not in dict(result.warnings)


def test_a_cluster_that_comes_apart_is_told():
    def push(structure):
        away = np.zeros(START.shape)
        away[0] = START[0] - START.mean(axis=0)
        return lambda x: (np.square(x - START - 2 * away).sum(), lambda c: 2 * c * (x - START - 2 * away))

    config = config_of(
        curve_of(START) | {"weight": 0}, restraint=[{"kind": "python", "use": push}], prior={"use": "none"}
    )
    assert "2 pieces" in dict(mdopt.fit(mdopt.load(config)).warnings)["broken"]


@only("emulated", "cuda")
def test_every_phase_runs_on_a_card(backend):
    shaken = START + np.random.default_rng(0).normal(0, 0.2, START.shape)
    config = config_of(curve_of(START, b_iso={"Ni": 0.5}) | {"b_iso": 0.5}, shaken, refine_box=True)
    result = mdopt.fit(
        Problem(validate(document_of(config | {"fit": {"max_evaluations": 200}}), None, ""), backend)
    )
    assert result.rw["t"] < 0.2 and np.array_equal(pdist(result.positions) < 3, pdist(START) < 3)


def test_a_resumed_fit_has_the_same_bits_and_is_reported(small):
    small_fit.fit("-o", "unbroken.h5md")
    for evaluations in 30, 170:
        problem = mdopt.load("small.toml")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("mdopt.runs.jobs.FitJob.step", _failing_at(evaluations))
            small_fit.fit("--resume", *small_fit.settings(output__checkpoint_every=10), status=1)
    small_fit.fit("--resume")
    assert np.array_equal(small_fit.frames(), small_fit.frames("unbroken.h5md")) and problem.box is None
    small_fit.mdopt("report", "small.h5md")
    assert "Isolated cluster" in Path("small.html").read_text()
    small_fit.mdopt("export", "small.h5md", "-o", "tables")
    assert {"partials.csv", "coordination.csv"} < {each.name for each in Path("tables").iterdir()}
    assert not Path("tables/voids.csv").exists()


def _failing_at(evaluations):
    from mdopt.runs.jobs import FitJob

    step = FitJob.step

    def failing(job):
        if job.loop.state.evaluations == evaluations:
            raise mdopt.RunError("cut off")
        return step(job)

    return failing


def test_two_ranks_agree_with_one(small):
    common = small_fit.settings(fit__max_evaluations=12, compute__precision="double", target__0__b_iso=0.5)
    small_fit.fit(*common, "-o", "alone.h5md")
    status, _, errors = on_two_ranks(*common)
    assert status == 0, errors
    assert np.abs(small_fit.frames() - small_fit.frames("alone.h5md")).max() < 1e-5


def test_a_sample_vibrates_in_one_piece(small):
    small_fit.mdopt(
        "sample", "small.toml", "--count", 1, "-o", "s.h5md", *small_fit.settings(target__0__b_iso=0.2)
    )
    for frame in read_frames("s.h5md", slice(None)):
        assert frame.is_cluster and np.array_equal(pdist(frame.positions) < 3, pdist(START) < 3)


def test_measured_cadmium_selenide_with_its_atoms_held(published):
    target = KEYS | {
        "file": published / "clusters/CdSe.gr",
        "radiation": "xray",
        "range": [1, 20],
        "q_min": 0.9,
    }
    target |= {"q_max": 20, "q_damp": 0.06, "b_iso": "fit", "delta2": "fit"}
    structure = {"file": published / "clusters/CdSe.xyz", "periodic": False, "refine_box": True}
    held = [{"kind": "fixed", "species": ["Cd", "Se"]}]
    found = mdopt.fit(
        mdopt.load({"structure": structure, "target": [target], "restraint": held})
    ).assessment.targets["CdSe"]
    assert found.rw == pytest.approx(0.116, abs=0.005) and found.fitted["expansion"] == pytest.approx(
        0.9943, abs=3e-4
    )
    assert [found.fitted[key] for key in ("b_iso Cd", "b_iso Se", "delta2")] == pytest.approx(
        [3.39, 1.45, 5.31], rel=0.03
    )
