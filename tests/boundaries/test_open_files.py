"""How open boundaries are asked for, written, read back and refused; and the pair functions without a box."""

from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.distance import pdist

import mdopt
from boundaries import truth
from mdopt import InputError
from mdopt.io.structures import read_structure
from mdopt.io.writers import write_structure
from runs import small_fit

POSITIONS, SPECIES = truth.particle(5.2, ("Ni", "Cu"))
G = {"x": np.arange(0.25, 5, 0.5), "y": np.ones(10)}


def structure_of(**keys):
    return mdopt.load({"structure": keys, "target": [G]}).structure


@pytest.fixture(params=["cluster", "flat cluster", "window", "flat window"])
def structure(request):
    dimensions, random = 2 if "flat" in request.param else 3, np.random.default_rng(0)
    box = {"box": [9, 8, 7][:dimensions]} if "window" in request.param else {}
    return structure_of(positions=7 * random.random((50, dimensions)), species="Ar", periodic=False, **box)


def test_a_file_without_a_cell_or_without_periodicity_is_offered_open_boundaries():
    Atoms(SPECIES, POSITIONS).write("bare.xyz")
    assert "periodic = false" in small_fit.mdopt("measure", "bare.xyz", "--bins", "0:5:5", status=2).stderr
    Atoms(SPECIES, POSITIONS, cell=[20] * 3, pbc=False).write("walled.xyz")
    assert "periodic = false" in small_fit.mdopt("measure", "walled.xyz", "--bins", "0:5:5").stderr
    with pytest.raises(InputError, match="set `periodic` to False"):
        structure_of(positions=POSITIONS)


@pytest.mark.parametrize("name", ["a.h5md", "a.h5", "a.xyz"])
def test_our_own_files_remember_their_boundaries(structure, name):
    write_structure(name, structure)
    back = read_structure(name)
    assert back.boundary == structure.boundary
    assert back.positions == pytest.approx(structure.positions) and back.box == pytest.approx(structure.box)


@pytest.mark.parametrize(
    "name", ["a.data", "a.gsd", "a.pdb", "a.cif", "a.poscar", "a.rmc6f", "a.npz", "a.csv"]
)
def test_other_formats_give_a_cluster_back_when_asked(name, caplog):
    write_structure(name, structure_of(positions=POSITIONS, species=SPECIES, periodic=False))
    assert "no place for the open boundaries" in caplog.text
    back = read_structure(name, periodic=False)
    assert back.is_cluster and np.sort(pdist(back.positions)) == pytest.approx(
        np.sort(pdist(POSITIONS)), abs=2e-3
    )


def test_other_programs_see_no_periodicity(structure):
    write_structure("a.xyz", structure)
    atoms = ase.io.read("a.xyz")
    assert not atoms.pbc.any() and bool(atoms.cell.any()) != structure.is_cluster
    if structure.dimensions == 3:
        write_structure("a.h5md", structure)
        universe = pytest.importorskip("MDAnalysis").Universe("a.h5md")
        assert universe.atoms.positions == pytest.approx(structure.positions, abs=1e-5)
        assert len(pytest.importorskip("znh5md").read("a.h5md")) == structure.count


def test_a_cell_around_a_vacuum_is_no_window_and_a_wrapped_cluster_is_joined():
    atoms = Atoms(SPECIES, POSITIONS, cell=[20, 21, 22], pbc=True)
    atoms.wrap()
    found = structure_of(atoms=atoms, periodic=False)
    assert found.is_cluster and pdist(found.positions) == pytest.approx(pdist(POSITIONS))
    assert structure_of(atoms=atoms, periodic=False, box=[20, 21, 22]).boundary == "window"
    filled = Atoms("Ar200", np.random.default_rng(0).random((200, 3)) * 20, cell=[20] * 3)
    assert structure_of(atoms=filled, periodic=False).boundary == "window"
    assert structure_of(atoms=filled, box="none").is_cluster


@pytest.mark.parametrize("name", ["a.data", "a.gsd"])
@pytest.mark.parametrize("sides", [[9, 8], [9, 8, 7]])
def test_a_window_keeps_its_corner_in_a_format_with_an_origin(name, sides):
    points = np.random.default_rng(0).random((80, len(sides))) * sides
    write_structure(name, structure_of(positions=points, species="Ar", box=sides, periodic=False))
    back = read_structure(name, periodic=False)
    assert back.boundary == "window" and back.positions == pytest.approx(points, abs=1e-5)


def test_a_window_begins_at_its_files_corner():
    points = np.random.default_rng(0).random((60, 3)) * 10
    rows = "".join(f"{k} 1 {x - 4} {y + 2} {z}\n" for k, (x, y, z) in enumerate(points, 1))
    Path("a.dump").write_text(
        "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n60\nITEM: BOX BOUNDS ff ff ff\n-4 6\n2 12\n0 10\n"
        f"ITEM: ATOMS id type x y z\n{rows}"
    )
    assert read_structure("a.dump", periodic=False).positions == pytest.approx(points)


def test_a_random_cluster_is_a_ball_of_the_stated_density_and_repeated_cells_a_block():
    ball = structure_of(composition={"A": 4000}, number_density=0.05, periodic=False)
    volumes = np.sort(4 / 3 * np.pi * np.linalg.norm(ball.positions, axis=1) ** 3)
    assert ball.is_cluster and volumes == pytest.approx(np.arange(4000) / 0.05, abs=2500)
    cell = Atoms("Po", cell=[3, 3, 3], pbc=True)
    block = structure_of(atoms=cell, repeat=[4, 4, 4], box="none")
    assert block.is_cluster and np.ptp(block.positions, axis=0) == pytest.approx([9, 9, 9])


def test_a_result_goes_to_ase_and_back():
    result = mdopt.fit(mdopt.load({"structure": {"positions": POSITIONS, "species": SPECIES, "periodic": False},
                                   "target": [G], "fit": {"max_evaluations": 2}}))  # fmt: skip
    atoms = result.to_ase()
    assert not atoms.pbc.any() and not atoms.cell.any() and structure_of(atoms=atoms).is_cluster


CLUSTER = {"positions": POSITIONS, "species": SPECIES, "periodic": False}
WINDOW = {"positions": POSITIONS + 6, "species": SPECIES, "periodic": False, "box": 12}
PDF = G | {"kind": "G(r)", "convention": "pdfgui", "radiation": "neutron", "q_max": 20}


@pytest.mark.parametrize(
    ("structure", "target", "words"),
    [
        (WINDOW | {"positions": POSITIONS}, G, "lie outside"),
        (WINDOW | {"box": [[12, 0, 0], [1, 12, 0], [0, 0, 12]]}, G, "skewed"),
        (WINDOW, {"x": [10, 20, 30], "y": [1, 1, 1]}, "holds next to no pairs"),
        (WINDOW | {"refine_box": True}, G, "a window's size is given"),
        (WINDOW, G | {"kind": "S(k)"}, "needs a periodic box"),
        (WINDOW, G | {"number_density": 1}, "is for a cluster"),
        (CLUSTER, G | {"kind": "wp(rp)", "pi_max": 2}, "needs a periodic box"),
        (CLUSTER | {"number_density": 0.1}, G, "keeps its own density"),
        (CLUSTER | {"positions": np.zeros((2, 3)), "species": "Ni"}, G, "two or more places"),
        (CLUSTER | {"periodic": True, "box": "none"}, G, "leave out `periodic = true`"),
        (CLUSTER, {"positions": POSITIONS, "box": "none", "periodic": True, "bins": "0:5:10"}, "leave out"),
        (CLUSTER, PDF | {"delta2": 1}, "set `b_iso`"),
        (CLUSTER, PDF | {"b_iso": {"Ni": 1}}, "no value for Cu"),
        (CLUSTER, PDF | {"b_iso": 1e5}, "Give B = 8π²U"),
        (CLUSTER, PDF | {"q_broad": 0.01}, "give `b_iso`"),
        (CLUSTER, PDF | {"r_max": 4}, "leaves out pairs that the curve shows"),
        (CLUSTER, {"positions": POSITIONS, "box": 12, "periodic": True, "bins": "0:5:10"}, "cannot agree"),
    ],
)
def test_what_has_no_meaning_is_refused(structure, target, words):
    with pytest.raises(InputError, match=words):
        mdopt.load({"structure": structure, "target": [target]})


def gaussian_sum(positions):
    r = pdist(positions)
    return np.exp(-r * r / 9).sum()


def test_the_pair_functions_take_no_box():
    edges, functions = (
        np.linspace(0, 14, 15),
        (lambda r: np.exp(-r * r / 9), lambda r: -2 * r / 9 * np.exp(-r * r / 9)),
    )
    counts, _ = mdopt.pair_histogram(POSITIONS - 1e3, None, edges, width=0)
    assert np.array_equal(counts, np.histogram(pdist(POSITIONS), edges)[0])
    value, pullback = mdopt.pair_sum(*functions, POSITIONS, None, 30)
    nudge = 1e-5 * np.random.default_rng(0).normal(size=POSITIONS.shape)
    assert value == pytest.approx(gaussian_sum(POSITIONS))
    change = (gaussian_sum(POSITIONS + nudge) - gaussian_sum(POSITIONS - nudge)) / 2
    assert (pullback(1.0) * nudge).sum() == pytest.approx(change, rel=1e-4)
    with pytest.raises(InputError, match="Give a box"):
        mdopt.structure_factor(POSITIONS, None, [[1, 0, 0]])


def test_so_do_those_of_torch_and_jax():
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    import mdopt.jax
    import mdopt.torch

    edges, ramp = np.linspace(0, 14, 15), np.arange(14.0)
    counts, pullback = mdopt.pair_histogram(POSITIONS, None, edges)
    batch = torch.tensor(np.stack([POSITIONS, POSITIONS + 50]), requires_grad=True)
    (found := mdopt.torch.pair_histogram(batch, None, edges)).backward(torch.tensor(np.stack([ramp, ramp])))
    assert found.detach().numpy()[1] == pytest.approx(counts, abs=1e-4)
    assert batch.grad.numpy()[0] == pytest.approx(pullback(ramp))
    gradient = jax.jit(jax.grad(lambda x: mdopt.jax.pair_histogram(x, None, edges) @ ramp))(POSITIONS)
    assert np.asarray(gradient) == pytest.approx(pullback(ramp), abs=0.02)
