"""mdopt measure"""

import itertools

import ase.io
import h5py
import numpy as np
import pytest
from scipy.spatial import KDTree

from runs import small_fit
from scattering.specimens import KINDS, LENGTHS, compared, crystal, gas, problem_of, rw

SILICA = gas(14.0, Si=100, O=200)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SILICA.saved("silica.xyz")


def measured(*arguments):
    return np.loadtxt(small_fit.mdopt("measure", *arguments).stdout.splitlines()).T


def options(keys):
    return [word for key, value in keys.items() for word in (f"--{key}", value)]


def counted(specimen, edges, pair=None):
    """Unordered pairs in each bin, and how many independent particles would have."""
    masks = [specimen.species == name for name in pair] if pair else [slice(None)] * 2
    a, b = (KDTree(specimen.positions[mask] % specimen.side, boxsize=specimen.side) for mask in masks)
    alike = pair is None or pair[0] == pair[1]
    shares = 4 / 3 * np.pi * np.diff(edges**3) / specimen.side**3
    return np.diff(a.count_neighbors(b, edges)) / (1 + alike), a.n * (b.n - alike) / (1 + alike) * shares


def saved_h5(positions, box, **more):
    with h5py.File("points.h5", "w") as file:
        file.update(positions=positions, box=box, **more)
    return "points.h5"


@pytest.mark.parametrize("pair", [None, ("Si", "O"), ("O", "Si"), ("O", "O")])
def test_counts_equal_scipys(pair):
    edges = np.linspace(0, 7, 141)
    r, g, low, high, pairs = measured("silica.xyz", "--bins", "0:7:140", *(("--pair", *pair) if pair else ()))
    counts, uniform = counted(SILICA, edges, pair)
    assert pairs.tolist() == counts.tolist()
    assert g == pytest.approx(counts / uniform, rel=1e-12)
    assert np.array([low, r, high]) == pytest.approx(np.array([edges[:-1], edges[:-1] + 0.025, edges[1:]]))


def test_logarithmic_bins_and_xi():
    edges = np.geomspace(0.3, 6, 13)
    r, xi, low, _, pairs = measured("silica.xyz", "--bins", "0.3:6:12", "--log", "--kind", "xi(r)")
    counts, uniform = counted(SILICA, edges)
    assert pairs.tolist() == counts.tolist()
    assert xi == pytest.approx(counts / uniform - 1)
    assert low == pytest.approx(edges[:-1]) and r == pytest.approx(np.sqrt(edges[:-1] * edges[1:]))


def test_a_pair_on_an_edge_belongs_to_the_bin_above():
    pairs = measured(saved_h5([[1.0, 1, 1], [3, 1, 1]], 10.0), "--bins", "0:4:4")[4]
    assert pairs.tolist() == [0, 0, 1, 0]


def test_two_dimensions():
    points, edges = np.random.default_rng(0).uniform(0, 20, (400, 2)), np.linspace(0, 5, 11)
    tree = KDTree(points, boxsize=20)
    counts = np.diff(tree.count_neighbors(tree, edges)) / 2
    _, g, _, _, pairs = measured(saved_h5(points, 20.0), "--bins", "0:5:10")
    assert pairs.tolist() == counts.tolist()
    assert g == pytest.approx(counts / (400 * 399 / 2 * np.pi * np.diff(edges**2) / 400))


def test_images_count_in_a_small_skewed_cell():
    box, edges = np.array([[4.0, 0, 0], [1.5, 3.5, 0], [-1, 1, 4.5]]), np.linspace(0, 9.7, 21)
    points = np.random.default_rng(0).uniform(size=(9, 3)) @ box
    images = (np.array(list(itertools.product(range(-4, 5), repeat=3))) @ box + points[:, None]).reshape(
        -1, 3
    )
    counts = np.diff(KDTree(points).count_neighbors(KDTree(images), edges)) / 2
    output = small_fit.mdopt("measure", saved_h5(points, box), "--bins", "0:9.7:20").stdout
    _, g, _, _, pairs = np.loadtxt(output.splitlines()).T
    assert pairs.tolist() == counts.tolist()
    assert g == pytest.approx(counts / (9**2 / 2 * 4 / 3 * np.pi * np.diff(edges**3) / np.linalg.det(box)))
    assert "own images" in output


@pytest.mark.parametrize(
    ("frames", "chosen"), [(None, [3]), (":", [0, 1, 2, 3]), ("1:3", [1, 2]), ("-2:", [2, 3]), ("0", [0])]
)
def test_frames_are_averaged_each_in_its_own_box(frames, chosen):
    film, edges = [gas(12.0 + k, k, Ar=80) for k in range(4)], np.linspace(0, 6, 13)
    ase.io.write("film.xyz", [frame.atoms() for frame in film])
    _, g, _, _, pairs = measured("film.xyz", "--bins", "0:6:12", *(["--frames", frames] if frames else []))
    counts, uniform = np.array([counted(film[k], edges) for k in chosen]).transpose(1, 0, 2)
    assert pairs.tolist() == counts.mean(axis=0).tolist()
    assert g == pytest.approx((counts / uniform).mean(axis=0))


@pytest.mark.parametrize(("settings", "r_max"), [([], 7), (["--set", "r_max=5"], 5)])
def test_a_curve_in_q_is_the_debye_sum_up_to_r_max(settings, r_max):
    keys = options(KINDS["F keen"] | {"radiation": "neutron"})
    q, f = measured("silica.xyz", "--bins", "0.5:50:99", *keys, *settings)
    assert q == pytest.approx(np.arange(0.75, 50, 0.5))
    assert rw(f, SILICA.debye(q, {name: length / 10 for name, length in LENGTHS.items()}, r_max)) < 1e-3


@pytest.mark.parametrize(
    ("name", "more"),
    [
        *((name, ["--radiation", "neutron", "--set", "isotopes.Cl={35 = 0.1, 37 = 0.9}"]) for name in KINDS),
        *((name, ["--pair", "Cl", "Na"]) for name in ("g", "G pdfgui", "S")),
        *((name, []) for name in ("g", "xi", "T", "S")),
        ("S", ["--radiation", "xray", "--set", "normalisation=<f^2>", "--set", "r_max=7"]),
        ("D", ["--radiation", "xray", *small_fit.settings(q_max=20, window="lorch", q_damp=0.1)]),
    ],
)
def test_its_output_is_a_target_that_the_structure_meets(tmp_path, caplog, name, more):
    """The header says all but the kind. In Q, the measurement ends sharply and the fit tapers it."""
    start, in_q = crystal("NaCl", 3, 0.45).saved(tmp_path / "salt.xyz"), "Q" in KINDS[name]["kind"]
    bins = "0.4:20:300" if in_q else "0:8:80"
    small_fit.mdopt("measure", start, "--bins", bins, *options(KINDS[name]), *more, "-o", "own.dat")
    found = compared(problem_of(start, KINDS[name] | {"file": tmp_path / "own.dat"}))
    assert found.rw < (0.007 if in_q else 1e-9)
    assert "declared" not in caplog.text and "density" not in caplog.text


def test_a_fit_without_a_config_takes_the_table():
    small_fit.mdopt("measure", "silica.xyz", "--bins", "0.5:12:100", "--kind", "S(Q)", "-o", "s.dat")
    command = "fit", "silica.xyz", "--target", "s.dat", "-o", "fit.h5md", "--set", "fit.max_evaluations=5"
    assert 'its header says kind = "S(Q)"' in small_fit.mdopt(*command, status=2).stderr
    assert "target s: Rw" in small_fit.mdopt(*command, "--kind", "S(Q)").stdout


@pytest.mark.parametrize("name", ["T", "F pdfgui"])
def test_a_structure_serves_as_a_target_without_a_table(tmp_path, name):
    start, keys = tmp_path / "silica.xyz", KINDS[name] | {"radiation": "neutron"}
    small_fit.mdopt("measure", start, "--bins", "0.5:7:65", *options(keys), "-o", "own.dat")
    direct, by_table = (
        compared(problem_of(start, keys | source)).reference
        for source in ({"file": start, "bins": "0.5:7:65"}, {"file": tmp_path / "own.dat"})
    )
    assert direct == pytest.approx(by_table, abs=1e-6)


def test_a_table_is_replaced_only_on_request(tmp_path):
    (tmp_path / "g.dat").write_text("mine")
    command = "measure", "silica.xyz", "--bins", "0:5:10"
    assert "--overwrite" in small_fit.mdopt(*command, "-o", "g.dat", status=2).stderr
    assert (tmp_path / "g.dat").read_text() == "mine"
    assert small_fit.mdopt(*command, "-o", "g.dat", "--overwrite").stdout == ""
    assert (tmp_path / "g.dat").read_text() == small_fit.mdopt(*command).stdout
    assert "# r g r_low r_high pairs\n" in (tmp_path / "g.dat").read_text()
    small_fit.mdopt(*command, "-o", "silica.xyz", "--overwrite", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--bins 0:5", "START:STOP:COUNT"),
        ("--bins 5:1:10", "START < STOP"),
        ("--bins 0:nan:10", "START < STOP"),
        ("--bins 0:5:0", "1 to 1,000,000 bins"),
        ("--bins 0:5:10 --log", "cannot start at 0"),
        ("--bins 0:1e9:10", "silica.xyz"),
        ("--bins 0:1e9:10 --kind S(Q)", "too fine a grid"),
        ("--bins 0:5:10 --kind sq", "S(Q)"),
        ("--bins 0:5:10 --kind G(r)", "convention"),
        ("--bins 0:5:10 --radiation electron", "xray"),
        ("--bins 0:5:10 --pair Si C", "no species 'C'"),
        ("--bins 0:5:10 --pair Si O --radiation xray", "partial"),
        ("--bins 0:5:10 --frames a:b", "Write A:B"),
        ("--bins 0:5:10 --frames 5:9", "1 frame"),
        ("--bins 0:5:10 --set weight=2", "no such key"),
        ("--bins 0:5:10 --set q_max=-1", "q_max"),
        ("--bins 0:5:10 -o nowhere/g.dat", "nowhere"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    result = small_fit.mdopt("measure", "silica.xyz", *arguments.split(), status=2)
    assert result.stdout == "" and result.stderr.count("error: ") == 1
    assert message in result.stderr.splitlines()[-1]


def test_a_lone_particle_and_a_missing_file():
    assert (
        "at least two"
        in small_fit.mdopt("measure", saved_h5([[1.0, 1, 1]], 9.0), "--bins", "0:4:4", status=2).stderr
    )
    assert "absent.xyz" in small_fit.mdopt("measure", "absent.xyz", "--bins", "0:4:4", status=2).stderr
