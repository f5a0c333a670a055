"""A catalogue's other columns, from any format to any other. NumPy, h5py, astropy and ASE are the witnesses."""

import csv
import logging
from pathlib import Path

import ase.build
import ase.io
import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table

from mdopt import load as load_problem
from mdopt.errors import InputError
from mdopt.io.structures import read_structure
from runs.small_fit import mdopt

# ASE warns if an earlier test has imported mpi4py.
pytestmark = pytest.mark.filterwarnings("error", "ignore:MPI was initialized")

COUNT, SIDE = 300, 100.0
_RANDOM = np.random.default_rng(0)
POINTS = _RANDOM.uniform(0, SIDE, (COUNT, 3))
OTHERS = {
    "id": 2**62 + _RANDOM.permutation(COUNT),
    "halo": np.uint64(2**63) + np.arange(COUNT, dtype=np.uint64),
    "mass": np.append(np.nan, _RANDOM.lognormal(30, 2, COUNT - 1)).astype(np.float32),
    "is_central": np.arange(COUNT) % 3 == 0,
    "code": np.array([f"{k:03}" for k in range(COUNT)], "U8"),
    "name": np.array([f'NGC {k}, "b" #2' * (k % 5 > 0) for k in range(COUNT)]),
    "vel": _RANDOM.normal(0, 300, (COUNT, 3)),
    "m/h": np.arange(COUNT, dtype=np.int16),
}
TABLE = Table({"id": OTHERS["id"]} | dict(zip("xyz", POINTS.T, strict=True)) | OTHERS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "mdopt")


def store(name):
    if name.endswith("npy"):
        np.save(name, TABLE.as_array())
    elif name.endswith("npz"):
        np.savez_compressed(name, **TABLE.columns)
    elif name.endswith("h5"):
        TABLE.write(name, path="halos")
    else:
        TABLE.write(name)
    return name


def load(name):
    if name.endswith("fits"):
        rows = fits.getdata(name, memmap=False)
        return {key: np.asarray(rows[key]) for key in rows.names}
    if name.endswith("npy"):
        return {key: np.load(name)[key] for key in np.load(name).dtype.names}
    with np.load(name) as file:
        return {key: file[key] for key in file if key != "box"}


def assert_others(found, rows=slice(None)):
    assert list(found) == ["x", "y", "z", *OTHERS]
    for name, values in OTHERS.items():
        if values.dtype.kind == "U":
            assert found[name].astype(str).tolist() == values[rows].tolist()
            assert found[name].dtype.str[2:] == values.dtype.str[2:]  # its width
        else:
            assert found[name].dtype.newbyteorder("=") == values.dtype, name
            assert found[name].astype(values.dtype).tobytes() == values[rows].tobytes(), name


@pytest.mark.parametrize("source", ["in.fits", "in.fits.gz", "in.npy", "in.npz", "in.h5"])
@pytest.mark.parametrize(("between", "output"), [("h5md", "fits"), ("h5", "npy"), ("fits", "npz")])
def test_every_column_keeps_its_bits(source, between, output):
    mdopt("convert", store(source), f"between.{between}", "--box", SIDE)
    mdopt("convert", f"between.{between}", f"out.{output}")
    found = load(f"out.{output}")
    assert_others(found)
    np.testing.assert_array_equal([found[axis] for axis in "xyz"], POINTS.T)


def test_csv_has_one_header_row_and_reads_back():
    assert "no place for the box" in mdopt("convert", store("in.fits"), "a.csv", "--box", SIDE).stderr
    header, *rows = csv.reader(Path("a.csv").read_text().splitlines())
    assert ",".join(header) == "x,y,z,id,halo,mass,is_central,code,name,vel_1,vel_2,vel_3,m/h"
    assert [row[8] for row in rows] == OTHERS["name"].tolist()
    back = read_structure("a.csv", box=SIDE, carry=True)
    np.testing.assert_array_equal(back.positions, POINTS)
    np.testing.assert_array_equal(back.columns["vel_2"].values, OTHERS["vel"][:, 1])
    for name in set(OTHERS) - {"vel"}:
        assert back.columns[name].values.dtype.kind == OTHERS[name].dtype.kind
        np.testing.assert_array_equal(back.columns[name].values, OTHERS[name])


def write_config(structure="", restraint='where = "is_central"'):
    r = np.linspace(2, 20, 10)
    np.savetxt("xi.txt", np.column_stack([r, (r / 6) ** -1.5]))
    Path("fit.toml").write_text(
        f'structure = {{ file = "in.fits", box = {SIDE}{structure} }}\ncompute.threads = 1\n'
        'target = [{ file = "xi.txt", kind = "xi(r)" }]\nfit.max_evaluations = 12\n'
        f'restraint = [{{ kind = "fixed", {restraint} }}]\n'
    )


def test_columns_pass_through_a_fit_that_resumes_and_one_of_them_fixes():
    store("in.fits"), write_config()
    mdopt("fit", "fit.toml", "--set", "fit.max_time=0.000001s", status=75)
    mdopt("fit", "fit.toml", "--resume")
    mdopt("convert", "fit.h5md", "out.fits", "--wrap")
    assert_others(found := load("out.fits"))
    positions = np.column_stack([found[axis] for axis in "xyz"])
    moved = (positions != POINTS).any(axis=1)
    assert not moved[OTHERS["is_central"]].any() and moved[~OTHERS["is_central"]].mean() > 0.9
    assert positions.min() >= 0 and positions.max() < SIDE


def test_a_supercell_repeats_the_columns():
    store("in.fits"), write_config(", repeat = [1, 2, 1]")
    mdopt("fit", "fit.toml", "--set", "fit.max_evaluations=1")
    mdopt("convert", "fit.h5md", "out.npz")
    assert_others(load("out.npz"), np.arange(2 * COUNT) % COUNT)


@pytest.mark.parametrize(
    ("name", "message"), [("central", "it has: id, halo"), ("mass", "one number"), ("vel", "one number")]
)
def test_fixed_needs_a_column_of_numbers(name, message):
    store("in.fits"), write_config(restraint=f'where = "{name}"')
    assert message in mdopt("check", "fit.toml", status=2).stderr


def test_wrapping_keeps_the_lattice():
    box = np.array([[9.0, 0, 0], [2, 8, 0], [1, -3, 10]])
    for edges in box, np.diag(box.diagonal()):
        np.savez("in.npz", pos=np.vstack([POINTS - 50, [-1e-20, 1, 1]]), box=edges)
        mdopt("convert", "in.npz", "out.npy", "--wrap", "--overwrite")
        fractions = np.load("out.npy") @ np.linalg.inv(edges)
        shifts = fractions[:-1] - (POINTS - 50) @ np.linalg.inv(edges)
        assert fractions.min() >= 0 and fractions.max() < 1
        np.testing.assert_allclose(shifts, shifts.round(), atol=1e-12)


def test_fits_keeps_units_nulls_and_a_redshift(caplog):
    table = Table(
        {
            "POS": POINTS,
            "z": POINTS[:, 0] / 100,
            "n": MaskedColumn(np.arange(COUNT), mask=OTHERS["is_central"]),
        }
    )
    table["POS"].unit, table["n"].unit, table.meta["BOXSIZE"] = "Mpc", "count", SIDE
    table.write("in.fits")
    mdopt("convert", "in.fits", "a.h5md")
    mdopt("convert", "a.h5md", "out.fits")
    back = Table.read("out.fits")
    assert (back["x"].unit, back["n"].unit, back.meta["BOXSIZE"]) == ("Mpc", "count", SIDE)
    np.testing.assert_array_equal(
        [back["z"], back["z_input"], back["n"].mask], [POINTS[:, 2], table["z"], table["n"].mask]
    )
    assert "z is no coordinate, and is carried as z_input" in caplog.text


def test_one_of_several_tables_is_chosen():
    tables = [fits.BinTableHDU(TABLE[:count], name=name) for name, count in (("HALOS", 5), ("GALAXIES", 7))]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto("in.fits")
    with pytest.raises(InputError, match="one of: HALOS, GALAXIES"):
        read_structure("in.fits", box=9)
    assert [read_structure("in.fits", box=9, group=group).count for group in ("GALAXIES", "1")] == [7, 5]


@pytest.mark.parametrize("name", ["in.fits", "in.npy", "in.npz", "in.h5"])
def test_a_file_cut_short_is_refused_in_our_words(name):
    Path(name).write_bytes(Path(store(name)).read_bytes()[:-6000])
    message = mdopt("convert", name, "out.h5", "--box", SIDE, status=2).stderr
    assert message.startswith(f"error: {name} ") and message.count("\n") == 1 and "Error" not in message


@pytest.mark.parametrize("name", ["wide.npy", "wide.txt"])
def test_unnamed_columns_are_chosen_by_number(name):
    (np.save if name.endswith("npy") else np.savetxt)(
        name, np.column_stack([OTHERS["vel"][:, 0], POINTS, OTHERS["vel"]])
    )
    assert "`columns = {" in mdopt("convert", name, "out.npz", "--box", SIDE, status=2).stderr
    mdopt("convert", name, "out.npz", "--box", SIDE, "--columns", "x=2,y=3,z=4")
    found = load("out.npz")
    assert list(found) == ["x", "y", "z", "col1", "col5", "col6", "col7"]
    np.testing.assert_array_equal([found["z"], found["col7"]], [POINTS[:, 2], OTHERS["vel"][:, 2]])


@pytest.mark.parametrize(
    ("header", "columns", "place", "weight"),
    [
        ("vx vy vz X Y Z", None, [4, 5, 6], None),
        ("x y z u v w", None, [1, 2, 3], None),
        ("w pos_x pos_y pos_z vel_x vel_y", None, [2, 3, 4], 1),
        ("ra dec z X Y Z", None, [4, 5, 6], None),
        ("x(0) y(1) z(2) a b weight", {"weight": "none"}, [1, 2, 3], None),
        ("x y z a b c", {"z": "none", "weight": "B"}, [1, 2], 5),
        ("ra dec z a b c", {"x": "a", "y": "b", "z": 6}, [4, 5, 6], None),
        ("x y ra dec z mass", None, "may be a redshift", None),
        ("gal_x gal_y gal_z halo_x halo_y halo_z", None, "unclear which", None),
        ("x y z a b c", {"x": "a", "y": "b"}, "Give z too", None),
        ("x y z a b c", {"weight": "x"}, "unclear which", None),
        ("x y z a b c", {"weight": "d"}, "no single column 'd'", None),
        ("x y z a b c", {"radius": 4}, "no key 'radius'", None),
    ],
)
def test_names_decide_or_the_user_must(header, columns, place, weight):
    Path("a.txt").write_text(f"#{header}\n" + "#Om = 0.3; h = 0.7\n" * 4 + "1.0 2 3 4 5 6\n" * 5)
    if isinstance(place, str):
        with pytest.raises(InputError, match=place):
            read_structure("a.txt", box=9, columns=columns)
    else:
        found = read_structure("a.txt", box=9, columns=columns)
        assert (found.positions[0].tolist(), found.weights is not None and found.weights[0]) == (
            place,
            weight or False,
        )


def test_what_a_format_cannot_hold_is_announced():
    assert "the columns id, halo, mass," in mdopt("convert", store("in.npz"), "a.data", "--box", SIDE).stderr
    assert "the columns name, m/h;" in mdopt("convert", "in.npz", "a.xyz", "--box", SIDE).stderr
    atoms = read_structure("a.xyz", carry=True)
    for name in "id", "is_central", "vel":
        np.testing.assert_array_equal(atoms.columns[name].values, OTHERS[name])
    np.savez("b.npz", pos=POINTS, name=np.full(COUNT, "Å"), seed=1, flag=np.full(COUNT, -3, np.int8))
    said = mdopt("convert", "b.npz", "b.fits", "--box", SIDE).stderr
    assert "each particle: seed" in said and "the column name;" in said
    assert set(load("b.fits")["flag"]) == {-3}


def test_snapshots_and_atoms_have_columns_too():
    with h5py.File("snap.hdf5", "w") as file:
        file.create_group("Header").attrs["BoxSize"] = SIDE
        for kind in "PartType0", "PartType1":
            file[f"{kind}/Coordinates"], file[f"{kind}/ParticleIDs"] = POINTS, OTHERS["halo"]
        file["PartType0/Masses"] = POINTS[:, 0]
    gas = read_structure("snap.hdf5", group="PartType0", columns={"weight": "Masses"})
    np.testing.assert_array_equal(gas.weights, POINTS[:, 0])
    assert (
        "one type and unit: Masses"
        in mdopt("convert", "snap.hdf5", "a.npz", "--group=PartType0", "--group=PartType1").stderr
    )
    np.testing.assert_array_equal(load("a.npz")["ParticleIDs"], np.tile(OTHERS["halo"], 2))
    assert read_structure("a.npz").composition == {"PartType0": COUNT, "PartType1": COUNT}

    atoms = ase.build.bulk("NaCl", "rocksalt", 5.64, cubic=True)
    atoms.arrays.update(momenta=np.arange(24.0).reshape(8, 3), held=np.arange(8) > 5)
    atoms.write("in.xyz")
    mdopt("convert", "in.xyz", "out.xyz")
    for name, values in ase.io.read("out.xyz").arrays.items():
        np.testing.assert_array_equal(values, atoms.arrays.pop(name))
    assert not atoms.arrays

    head = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS pp pp pp\n" + "0 9\n" * 3
    Path("a.dump").write_text(head + "ITEM: ATOMS id type x y z vx\n7 1 1 1 1 0.5\n3 2 2 2 2 -1.5\n")
    mdopt("convert", "a.dump", "a.csv")
    assert Path("a.csv").read_text() == "x,y,z,id,vx,species\n2.0,2.0,2.0,3,-1.5,2\n1.0,1.0,1.0,7,0.5,1\n"


def test_a_row_of_totals_is_pointed_out(caplog):
    Path("a.csv").write_text("id,x,y\n1,1.5,2\n2,3,1\n3,2,4\nTotal,6.5,7\n")
    assert read_structure("a.csv", box=9).count == 4 and "the sum of the others" in caplog.text


def two_weights():
    Path("in.csv").write_text("x,y,z,weight,w_fkp,element\n1,2,3,1.5,0.25,OW\n4,5,6,2.5,0.75,HW\n")
    return "convert", "in.csv", "--box", "10"


def test_several_roles_may_be_none():
    two_weights()
    found = read_structure("in.csv", box=10, columns={"weight": "none", "species": "none"})
    assert found.weights is None and found.names == ("X",) and found.positions[1].tolist() == [4, 5, 6]


def test_a_column_named_weight_survives_other_weights_in_xyz():
    mdopt(*two_weights(), "out.xyz", "--columns", "weight=w_fkp", "--types", "OW=O,HW=H")
    arrays = ase.io.read("out.xyz").arrays
    assert arrays["weight"].tolist() == [0.25, 0.75] and arrays["weight_input"].tolist() == [1.5, 2.5]


def test_a_catalogue_that_would_be_read_back_otherwise_says_how_to_read_it():
    assert "read it back" not in mdopt(*two_weights(), "plain.csv").stderr
    said = mdopt(*two_weights(), "out.csv", "--columns", "weight=w_fkp", "--types", "OW=O,HW=H").stderr
    assert '{ weight = "w_fkp" }' in said and '{ species = "species" }' in said
    found = read_structure("out.csv", box=10, columns={"weight": "w_fkp", "species": "species"})
    assert found.weights.tolist() == [0.25, 0.75] and found.names == ("O", "H")


def test_a_crystal_joined_with_other_atoms_can_be_repeated():
    ase.io.write("host.cif", host := ase.build.bulk("Ni", cubic=True))
    ase.io.write("guest.xyz", ase.Atoms("H", [host.cell.sum(axis=0) / 2], cell=host.cell, pbc=True))
    structure = {"file": ["host.cif", "guest.xyz"], "repeat": [3, 3, 3]}
    problem = load_problem({"structure": structure, "target": [{"x": [1, 2, 3], "y": [0, 2, 1]}]})
    assert problem.structure.composition == {"Ni": 108, "H": 27}
