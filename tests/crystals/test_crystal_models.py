"""Bragg intensities, the instrument and the box: against gemmi and diffpy, and against finite differences."""

from dataclasses import replace
from pathlib import Path

import ase
import gemmi
import numpy as np
import pytest
from ase.neighborlist import neighbor_list

import mdopt
from crystals import planted
from mdopt.config.reading import validate
from mdopt.io.cif import read_unit_cell
from mdopt.io.cif_writers import average_cif
from mdopt.runs.preview import gradient_error
from mdopt.solve.cell import box_gradient, stretched
from mdopt.solve.problem import Problem
from mdopt.solve.swaps import Swaps
from restraints.systems import assert_gradient

PDF = {"kind": "G(r)", "convention": "pdfgui", "radiation": "neutron"}


@pytest.fixture(autouse=True)
def quartz(tmp_path, monkeypatch):
    """With no centre of symmetry, oblique axes, tilted ellipsoids and a shared site."""
    monkeypatch.chdir(tmp_path)
    rows = [
        "Si Si 0.47 0 0.333333 0.75 0.008",
        "Ge Ge 0.47 0 0.333333 0.25 0.008",
        "O O 0.414 0.268 0.214 1 0.015",
    ]
    cell, ellipsoid = [4.91, 4.91, 5.4, 90, 90, 120], "O 0.018 0.012 0.014 0.009 -0.003 -0.004"
    planted.write_cif("quartz.cif", "P 31 2 1", cell, rows, [ellipsoid])


def problem_of(target, repeat, backend=None, file="quartz.cif", **structure):
    config = {"structure": {"file": file, "repeat": repeat} | structure, "target": [target]}
    config["compute"] = {"device": "cpu", "precision": "double"}
    return Problem(validate(config, Path.cwd(), "the test"), backend)


def vibrating(problem, seed=0):
    """Each row drawn from its site's ellipsoid."""
    crystal = problem.structure.crystal
    noise = np.random.default_rng(seed).normal(size=problem.positions.shape)
    shifts = np.einsum("nab,nb->na", np.linalg.cholesky(crystal.displacements)[crystal.sites], noise)
    return problem.engine.placed(problem.backend.to_device(problem.positions + shifts))


def by_gemmi(radiation, indices, path="quartz.cif"):
    cell = gemmi.read_small_structure(path)
    cell.change_occupancies_to_crystallographic()
    kind = gemmi.StructureFactorCalculatorX if radiation == "xray" else gemmi.StructureFactorCalculatorN
    return np.array(
        [abs(kind(cell.cell).calculate_sf_from_small_structure(cell, each)) ** 2 for each in indices]
    )


@pytest.mark.parametrize("radiation", ["xray", "neutron"])
def test_intensities_agree_with_gemmi(radiation):
    indices = [
        (1, 0, 0),
        (1, 0, 1),
        (0, 1, 1),
        (1, 1, 0),
        (1, 1, 2),
        (2, 1, 1),
        (1, 2, 1),
        (3, 1, 4),
        (1, 3, 4),
    ]
    squares = by_gemmi(radiation, indices)
    summed = np.add.reduceat(squares, [0, 1, 3, 4, 5, 7])
    np.savetxt("list.hkl", np.column_stack([indices, 7 * squares]), "%.8g", header="h k l F2")
    listed = problem_of({"file": "list.hkl", "kind": "bragg", "radiation": radiation}, [12, 12, 12])
    (found,) = listed.assess(vibrating(listed)).targets.values()
    assert found.reference == pytest.approx(7 * summed)
    assert found.fitted["scale"] == pytest.approx(7, rel=0.02)
    assert found.model == pytest.approx(found.reference, rel=0.04)

    whole = problem_of(
        {"file": "quartz.cif", "kind": "bragg", "d_min": 0.85, "radiation": radiation}, [12] * 3
    )
    (average,) = whole.assess(vibrating(whole)).targets.values()
    assert average.reference[np.abs(average.x - found.x[:, None]).argmin(axis=1)] == pytest.approx(
        summed, rel=0.01
    )
    assert average.rw < 0.01


def test_a_written_average_structure_scatters_as_the_one_that_was_read():
    cell = read_unit_cell("quartz.cif")
    rows = np.unique(cell.labels, return_index=True)[1]
    names = "fractions", "species", "occupancies", "displacements", "sites", "labels"
    Path("again.cif").write_text(
        average_cif(replace(cell, **{name: getattr(cell, name)[rows] for name in names}))
    )
    indices = [(3, 1, 4), (1, -4, 2), (0, 2, 5)]
    assert by_gemmi("xray", indices, "again.cif") == pytest.approx(by_gemmi("xray", indices), rel=1e-3)


@pytest.mark.parametrize("kind", ["bragg", "G(r)"])
def test_the_predicted_gain_of_a_swap_is_the_true_one(kind):
    """On a lattice at rest, with two sublattices that the data fill differently."""
    for name, share in ("start", 0.65), ("ordered", 0.8):
        rows = [f"Cu1 Cu 0 0 0 {share} 1e-4", f"Au1 Au 0 0 0 {1 - share} 1e-4"]
        rows += [f"Cu2 Cu .5 .5 .5 {1 - share} 1e-4", f"Au2 Au .5 .5 .5 {share} 1e-4"]
        planted.write_cif(f"{name}.cif", "P m -3 m", 3.0, rows)
    r = np.arange(1.5, 8, 0.05)
    np.savetxt("curve.dat", np.column_stack([r, 5 * np.sin(3 * r)]))
    target = (
        {"file": "ordered.cif", "d_min": 1} if kind == "bragg" else PDF | {"file": "curve.dat", "q_max": 20}
    )
    problem = problem_of(target | {"kind": kind, "radiation": "xray"}, [7, 7, 7], file="start.cif")
    swaps, at = Swaps(problem, problem.steering.crystal), problem.engine.start()
    before = swaps._objective.forward(at)
    costs, predicted, found = swaps.costs(at, at.types, before.slopes), [], []
    for one, other in zip(
        *(np.flatnonzero(at.types == each)[::step] for each, step in ((0, 15), (1, -15))), strict=True
    ):
        types = at.types.copy()
        types[[one, other]] = 1, 0
        found.append(swaps._objective.forward(replace(at, types=types)).loss - before.loss)
        predicted.append(costs[1, one] - costs[0, one] + costs[0, other] - costs[1, other])
    assert np.linalg.norm(np.subtract(found, predicted)) < 0.2 * np.linalg.norm(found)


def test_the_gradient_of_bragg_intensities(backend):
    target = {"file": "quartz.cif", "kind": "bragg", "d_min": 1.5, "radiation": "xray", "scale": "fit"}
    assert gradient_error(problem_of(target, [2, 2, 2], backend)) < 1e-5


@pytest.mark.parametrize(
    "keys",
    [
        PDF | {"q_max": 12, "q_min": 0.5, "q_broad": 0.1, "scale": "fit"},
        {"kind": "T(r)", "radiation": "neutron", "smoothing": 0.05},
        {"kind": "F(Q)", "convention": "keen", "radiation": "neutron", "r_max": 6},
    ],
)
def test_the_gradient_for_the_box(backend, keys):
    """The box is oblique, and shorter than the pairs along one edge."""
    x = np.arange(1.2, 6, 0.05)
    np.savetxt("curve.dat", np.column_stack([x, 0.3 * np.sin(3 * x) + 0.3 * x * (keys["kind"] == "T(r)")]))
    problem = problem_of({"file": "curve.dat"} | keys, [2, 2, 1], backend, refine_box=True)
    at, objective = stretched(vibrating(problem), np.array([0.01, 0.01, -0.03])), problem.final_objective
    losses = [
        [objective.forward(stretched(at, side * each)).loss for each in np.eye(3)] for side in (1e-6, -1e-6)
    ]
    assert box_gradient(problem.engine, objective, at)[1] == pytest.approx(
        np.subtract(*losses) / 2e-6, rel=2e-3
    )
    assert problem.structure.crystal.tied_edges.tolist() == [0, 0, 2]


@pytest.mark.parametrize("keys", [PDF, PDF | {"q_max": 12}, {"kind": "T(r)", "radiation": "neutron"}])
def test_a_changed_box_gives_the_curve_of_a_start_of_that_size(keys):
    x = np.arange(1.2, 6, 0.05)
    np.savetxt("curve.dat", np.column_stack([x, 0.3 * x if keys["kind"] == "T(r)" else np.sin(3 * x)]))
    small = problem_of({"file": "curve.dat"} | keys, [3, 3, 3], refine_box=True)
    at = stretched(vibrating(small), np.full(3, 0.02))
    density = small.structure.count / np.linalg.det(at.box)
    large = problem_of({"file": "curve.dat"} | keys, [3, 3, 3], number_density=density)
    expected = large.assess(large.engine.placed(at.positions)).targets["curve"].model
    assert small.assess(at).targets["curve"].model == pytest.approx(expected, abs=1e-4)


def test_the_instrument_agrees_with_diffpy_and_is_found():
    pdffit, structure = pytest.importorskip("diffpy.pdffit2"), pytest.importorskip("diffpy.structure")
    program, atoms = pdffit.PdfFit(), [structure.Atom("Ni", each, Uisoequiv=0.006) for each in planted.FCC]
    program.add_structure(structure.Structure(atoms, structure.Lattice(3.524, 3.524, 3.524, 90, 90, 90)))
    program.alloc("N", 25, 0.04, 1.5, 15, 451)
    program.setvar(program.qbroad, 0.07)
    program.calc()
    np.savetxt("nickel.gr", np.column_stack([program.getR(), program.getpdf_fit()]))
    planted.write_cif("nickel.cif", "F m -3 m", 3.524, ["Ni Ni 0 0 0 1 0.006"])

    def compared(**keys):
        problem = problem_of({"file": "nickel.gr", "q_max": 25} | PDF | keys, [10] * 3, file="nickel.cif")
        return problem.assess(vibrating(problem)).targets["nickel"]

    assert compared(q_damp=0.04, q_broad=0.07).rw < 0.03 < 0.1 < compared(q_damp=0.04).rw
    fitted = compared(q_damp="fit", q_broad="fit").fitted
    assert fitted == pytest.approx({"q_damp": 0.04, "q_broad": 0.07}, rel=0.06)
    target = {"file": "nickel.gr", "q_max": 25, "q_damp": "fit", "q_broad": 0.07, "range": [1.5, 7]} | PDF
    assert gradient_error(problem_of(target, [3] * 3, file="nickel.cif")) < 1e-4


def test_q_min_leaves_out_the_start_of_the_transform():
    r = np.arange(1, 8, 0.05)
    np.savetxt("curve.dat", np.column_stack([r, np.sin(3 * r)]))

    def model(**keys):
        problem = problem_of({"file": "curve.dat"} | PDF | keys, [4, 4, 4])
        return problem.assess(vibrating(problem)).targets["curve"].model

    whole, part = model(q_max=15), model(q_max=15, q_min=3.8)
    waves = np.sin(np.outer(r, np.linspace(0.2, 3.8, 14)))  # which span all that lies below q_min
    assert np.linalg.norm(whole - part) > 0.2 * np.linalg.norm(whole)
    assert np.linalg.lstsq(waves, whole - part)[1][0] < 1e-4 * np.square(whole - part).sum()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 0\n1 1 0\n", "has 3 columns"),
        ("1 0 0 4\n1.5 1 0 2\n", "line 2"),
        ("0 0 0 1\n", "no reflection"),
        ("h,k,l,F2,s\n1,0,0,,1\n1,1,0,,2\n", "Give h, k, l"),
    ],
)
def test_a_faulty_list_of_reflections_is_refused(text, message):
    Path("list.hkl").write_text(text)
    with pytest.raises(mdopt.InputError, match=message):
        problem_of({"file": "list.hkl", "kind": "bragg", "radiation": "xray"}, [2, 2, 2])


def prior_of(backend, file, repeat):
    np.savetxt("flat.gr", np.column_stack([np.arange(1, 4, 0.1), np.cos(np.arange(30))]))
    problem = problem_of({"file": "flat.gr"} | PDF, repeat, backend, file)
    return problem, problem.steering.crystal.prior


def test_a_metal_has_springs_to_its_sites_and_a_wall_between_any_two_atoms(backend):
    """So hot, and in a box so much smaller, that second neighbours touch too."""
    planted.write_cif("nickel.cif", "F m -3 m", 3.52, ["Ni Ni 0 0 0 0.9 0.16"])
    (problem, prior), random = prior_of(backend, "nickel.cif", [4, 3, 1]), np.random.default_rng(1)
    shifts, roots = random.normal(0, 0.4, (48, 3)), random.standard_normal((4, 3, 3))
    springs = replace(prior.first_springs(), stiffness=roots @ roots.swapaxes(1, 2), widths=np.full(4, 0.4))
    at = replace(problem.engine.start(), box=0.9 * problem.box)
    walls, whole = (
        prior.strain(at, backend.to_device(shifts), springs, each).energy() for each in (0.0, 1.0)
    )

    is_atom, wall = problem.structure.species == "Ni", 0.85 * 3.52 / 2**0.5
    atoms = ase.Atoms(positions=(0.9 * problem.positions + shifts)[is_atom], cell=at.box, pbc=True)
    i, j, r, vectors = neighbor_list("ijdD", atoms, wall)
    assert np.linalg.norm(vectors - shifts[is_atom][j] + shifts[is_atom][i], axis=1).max() > 3
    assert not is_atom.all() and walls == pytest.approx((((1 - r / wall) / 0.015) ** 2).sum() / 2)
    stiffness = springs.stiffness[problem.structure.crystal.sites]
    assert whole - walls == pytest.approx(np.einsum("na,nab,nb", shifts, stiffness, shifts) / 2)


def test_the_prior_of_a_network_is_at_rest_on_its_sites_and_has_its_gradient(backend):
    problem, prior = prior_of(backend, "quartz.cif", [2, 2, 1])
    springs, shifts = prior.first_springs(), np.random.default_rng(2).normal(0, 0.2, problem.positions.shape)

    def term(shifts):
        strain = prior.strain(problem.engine.start(), backend.to_device(shifts), springs)
        return strain.energy(), lambda factor: backend.to_host(strain.gradient(factor))

    assert "144 bonds and edges" in prior.description  # 4 and 6 for each of 12 Si, and 1 for each O
    assert term(0 * shifts)[0] < 1e-20
    assert_gradient(term, shifts)
