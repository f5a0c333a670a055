"""A cluster's curves against the Debye equation summed pair by pair, and thermal widths in a box against PDFfit."""

import io
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.neighborlist import neighbor_list
from scipy.spatial.distance import pdist
from scipy.stats import norm

import mdopt
from boundaries import truth
from mdopt.config.from_python import document_of
from mdopt.config.reading import validate
from mdopt.runs.preview import gradient_error
from mdopt.solve.problem import Problem
from mdopt.statistics import far_pairs
from runs import small_fit

POSITIONS, SPECIES = truth.particle(5.2, ("Ni", "O"))
WIDTHS = {"b_iso": {"Ni": 0.6, "O": 1.4}, "delta2": 3.0, "q_broad": 0.04}
PDF = {"kind": "G(r)", "convention": "pdfgui"}
R = np.arange(0.025, 12, 0.05)


def measure(atoms, bins, kind, convention=None, radiation=None, **keys):
    atoms.write("atoms.xyz")
    options = [
        f"--{key}={value}"
        for key, value in {"convention": convention, "radiation": radiation}.items()
        if value
    ]
    options += [word.replace(":", "=") for word in small_fit.settings(**keys)]
    table = small_fit.mdopt("measure", "atoms.xyz", "--bins", bins, "--kind", kind, *options).stdout
    return np.loadtxt(io.StringIO(table)).T[:2], table


def problem_on(backend, target, positions=POSITIONS, species=SPECIES):
    document = {
        "structure": {"positions": positions, "species": species, "periodic": False},
        "target": [{"name": "t"} | target],
        "compute": {"precision": "double"},
    }
    return Problem(validate(document_of(document), Path(), "the test"), backend)


@pytest.mark.parametrize("radiation", ["xray", "neutron"])
@pytest.mark.parametrize("widths", [{}, WIDTHS])
def test_curves_in_q_and_r_are_the_debye_sum(radiation, widths):
    atoms, common = Atoms(SPECIES, POSITIONS), {"radiation": radiation, "periodic": "false"} | widths
    (q, s), _ = measure(atoms, "0:25:125", "S(Q)", **common)
    assert np.abs(s - 1 - truth.debye(POSITIONS, SPECIES, q, radiation, **widths)).max() < 1e-4
    band = {"q_min": 0.8, "q_max": 21, "q_damp": 0.05}
    (r, g), _ = measure(atoms, "0:12:240", **PDF, **common, **band)
    assert truth.error(g, truth.pdf(POSITIONS, SPECIES, r, radiation, **band, **widths)) < 1e-4


def test_every_kind_follows_from_the_same_sum():
    atoms, common = Atoms(SPECIES, POSITIONS), {"radiation": "neutron", "periodic": "false"}
    q, barn = np.arange(0.25, 20, 0.5), truth.amplitudes(SPECIES, 0, "neutron").mean() ** 2 / 100
    s, g = truth.debye(POSITIONS, SPECIES, q, "neutron"), truth.pdf(POSITIONS, SPECIES, R, "neutron", 0, 15)
    for form, wanted in {("S(Q)-1",): s, ("F(Q)", "pdfgui"): q * s, ("F(Q)", "keen"): barn * s}.items():
        assert truth.error(measure(atoms, "0:20:40", *form, **common)[0][1], wanted) < 1e-4
    relative = g / (4 * np.pi * 0.08 * R)
    kinds = {("D(r)",): barn * g, ("T(r)",): barn * g, ("J(r)",): R * g}
    stated = {("g(r)",): relative, ("xi(r)",): relative - 1, ("G(r)", "keen"): barn * relative}
    for form, wanted in (kinds | stated).items():
        keys = common | {"q_max": 15} | ({"number_density": 0.08} if form in stated else {})
        assert truth.error(measure(atoms, "0:12:240", *form, **keys)[0][1], wanted) < 1e-4, form


def test_binned_curves_count_each_pair_once_and_no_image():
    counts, edges = np.histogram(pdist(POSITIONS), 24, (0, 12))
    shells = 4 / 3 * np.pi * np.diff(edges**3)
    (r, j), _ = measure(Atoms(SPECIES, POSITIONS), "0:12:24", "J(r)", periodic="false")
    assert j == pytest.approx(2 * counts / len(POSITIONS) * 4 * np.pi * r**2 / shells)
    (_, g), table = measure(Atoms(SPECIES, POSITIONS), "0:12:24", "g(r)", periodic="false")
    density = float(table.split("# number_density = ")[1].split()[0])
    assert density == pytest.approx(4 / 3.524**3, rel=0.3)
    assert g == pytest.approx(2 * counts / (len(POSITIONS) * density * shells))


def test_a_measured_g_keeps_its_density_as_a_target():
    _, table = measure(Atoms(SPECIES, POSITIONS), "0:12:24", "g(r)", periodic="false", number_density=0.01)
    Path("g.dat").write_text(table)
    problem = problem_on(None, {"file": "g.dat"})
    assert problem.assess(problem.engine.start()).targets["t"].rw < 1e-9


@pytest.mark.parametrize(("unit", "factor"), [("Angstrom", 1), ("nm", 0.1)])
def test_a_measured_curve_keeps_its_band_and_widths_as_a_target(unit, factor):
    keys = {"periodic": "false", "q_min": 0.8, "q_max": 15} | WIDTHS
    _, table = measure(Atoms(SPECIES, POSITIONS), "0:12:120", "G(r)", "pdfgui", **keys)
    Path("g.dat").write_text(table)
    structure = {"positions": factor * POSITIONS, "species": SPECIES, "periodic": False, "length_unit": unit}
    problem = mdopt.load({"structure": structure, "target": [PDF | {"file": "g.dat"}]})
    assert problem.assess(problem.engine.start()).targets["g"].rw < 1e-4


@pytest.mark.parametrize("in_q", [False, True])
def test_fitted_widths_are_found_and_the_gradient_passes(backend, in_q):
    if in_q:
        x, keys = np.arange(0.5, 15, 0.1), {"kind": "S(Q)-1"}
        y = truth.debye(POSITIONS, SPECIES, x, "xray", **WIDTHS)
    else:
        x, keys = R, PDF | {"q_min": 0.8, "q_max": 15, "q_damp": "fit"}
        y = truth.pdf(POSITIONS, SPECIES, x, "xray", 0.8, 15, 0.05, **WIDTHS)
    keys |= dict.fromkeys([*WIDTHS, "scale"], "fit") | {"x": x, "y": 1e4 * y, "radiation": "xray"}
    problem = problem_on(backend, keys)
    wanted = {"scale": 1e4, "b_iso Ni": 0.6, "b_iso O": 1.4, "delta2": 3.0, "q_broad": 0.04}
    found = problem.assess(problem.engine.start()).targets["t"].fitted
    assert found == pytest.approx(wanted | ({} if in_q else {"q_damp": 0.05}), rel=2e-3)
    shaken = POSITIONS + np.random.default_rng(1).normal(0, 0.04, POSITIONS.shape)
    assert gradient_error(problem_on(backend, keys, shaken)) < 1e-3


@pytest.mark.parametrize("sampled", [False, True])
def test_far_pairs_are_a_background_and_are_announced(backend, sampled, monkeypatch, caplog):
    if sampled:
        monkeypatch.setattr(far_pairs, "MOST_COUNTED", 0)
        monkeypatch.setattr(far_pairs, "GROUP", 400)
    positions, species = truth.particle(12.5)
    r = R[R < 6]
    g = truth.sharp_pdf(positions, r, 0.4, 20)
    caplog.set_level("INFO")
    problem = problem_on(
        backend, PDF | {"x": r, "y": g, "q_min": 0.4, "q_max": 20, "r_max": 10}, positions, species
    )
    assert "pairs beyond 10 exert no force" in caplog.text
    assert problem.final_objective.statistics.popitem()[1].quadrature.grid.cutoff == 10
    assert problem.assess(problem.engine.start()).targets["t"].rw < (1e-2 if sampled else 1e-3)


def test_a_cluster_that_has_grown_loses_no_pair():
    q = np.arange(0.5, 6, 0.1)
    target = {
        "kind": "S(Q)-1",
        "radiation": "neutron",
        "x": q,
        "y": truth.debye(3 * POSITIONS, SPECIES, q, "neutron"),
    }
    problem = problem_on(None, target)
    assert problem.assess(problem.engine.placed(3 * POSITIONS)).targets["t"].rw < 1e-4


def test_widths_in_a_box_are_pdffits():
    pdffit2, structure = pytest.importorskip("diffpy.pdffit2"), pytest.importorskip("diffpy.structure")
    atoms = bulk("Ni", a=3.524, cubic=True)
    sites = [structure.Atom("Ni", each, Uisoequiv=0.006) for each in atoms.get_scaled_positions()]
    peer = pdffit2.PdfFit()
    peer.add_structure(structure.Structure(sites, structure.Lattice(3.524, 3.524, 3.524, 90, 90, 90)))
    peer.alloc("N", 0, 0.03, 0.01, 14.99, 750)
    peer.setvar("delta2", 2.2)
    peer.setvar("qbroad", 0.03)
    peer.calc()
    keys = {"q_damp": 0.03, "q_broad": 0.03, "delta2": 2.2, "b_iso": 8 * np.pi**2 * 0.006}
    (r, g), _ = measure(atoms, "0:15:750", **PDF, **keys)
    apart = neighbor_list("d", atoms, 17)[:, None]
    widths = np.sqrt(0.012 * (1 - 2.2 / apart**2 + (0.03 * apart) ** 2))
    peaks, level = norm.pdf(r, apart, widths) / 4, 4 * np.pi * r * 4 / 3.524**3
    damping = np.exp(-0.5 * (0.03 * r) ** 2)
    # Motion in three dimensions divides a peak by the pair's distance. PDFfit divides it by r.
    assert truth.error(g, ((peaks / apart).sum(axis=0) - level) * damping) < 2e-4
    assert truth.error(np.array(peer.getpdf_fit()), (peaks.sum(axis=0) / r - level) * damping) < 1e-3


def test_widths_in_a_box_stand_for_thermal_motion_and_keep_the_gradient_right():
    atoms = bulk("Ni", a=3.524, cubic=True)
    (q, s), _ = measure(atoms, "1:15:140", "S(Q)", b_iso=0.8, delta2=2.0, r_max=7)
    shaken = atoms.repeat(4)
    shaken.rattle(0.1)
    (_, thermal), _ = measure(shaken, "1:15:140", "S(Q)", r_max=7)
    (_, widened), _ = measure(atoms, "1:15:140", "S(Q)", b_iso=8 * np.pi**2 * 0.01, r_max=7)
    assert truth.error(widened - 1, thermal - 1) < 0.15
    target = {"kind": "S(Q)", "x": q, "y": s, "b_iso": "fit", "delta2": "fit", "r_max": 5}
    problem = mdopt.load(
        {"structure": {"atoms": atoms.repeat(3)}, "target": [target], "compute": {"precision": "double"}}
    )
    assert gradient_error(problem) < 1e-3
