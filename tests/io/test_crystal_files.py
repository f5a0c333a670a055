"""CIF: the files in cases/, every setting of every space group against spglib, and displacement parameters."""

import functools
import logging
from pathlib import Path

import ase.io
import gemmi
import numpy as np
import pytest
import spglib
from scipy.spatial import KDTree

from mdopt.errors import InputError
from mdopt.io.cif import read_unit_cell
from mdopt.io.structures import read_structure

# ASE warns if an earlier test has imported mpi4py.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Set OLD_ERROR", "ignore:MPI was initialized")

CASES = Path(__file__).parent / "cases"
PEROVSKITE = {"Ca": 4, "Ti": 4, "O": 12}


def cif(symmetry, atoms, cell=(5, 5, 5, 90, 90, 90), tags="label fract_x fract_y fract_z"):
    names = "length_a length_b length_c angle_alpha angle_beta angle_gamma"
    head = [f"_cell_{name} {value}" for name, value in zip(names.split(), cell, strict=True)]
    return "\n".join(
        ["data_a", *head, symmetry, "loop_", *(f"_atom_site_{tag}" for tag in tags.split()), atoms]
    )


def named(symbol):
    return f"_symmetry_space_group_name_H-M '{symbol}'"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "a.cif").write_text(text)
        return read_unit_cell(tmp_path / "a.cif")

    return read


@pytest.mark.parametrize(
    ("name", "composition", "warning"),
    [
        ("deuterium/lid", {"Li": 4, "D": 4}, None),
        ("capital-symbols/nacl", {"Na": 4, "Cl": 4}, None),
        ("capital-symbols/si", {"Si": 8}, "choice 1 is taken"),
        ("symmetry-dropped/hall", {"Cu": 4}, None),
        ("symmetry-dropped/ref", {"Cu": 4}, None),
        ("setting-ignored/ge", {"Ge": 8}, None),
        ("setting-ignored/bi", {"Bi": 2}, None),
        ("setting-ignored/pbnm", PEROVSKITE, None),
        ("extra-inversion/shifted", {"Na": 2, "Cl": 2}, None),
        ("three-decimals/mg", {"Mg": 2}, None),
        ("listed-operations/c2m", {"Mg": 2, "O": 4}, None),
        ("listed-operations/nosymbol", PEROVSKITE, None),
        ("listed-operations/pbnm", PEROVSKITE, None),
        ("dialects/water", {"O": 8}, "choice 1 is taken"),
        ("dialects/nodata", {"Cu": 4}, None),
        ("raw-warnings/cu", {"Cu": 4}, None),
        ("raw-warnings/shared", {"Cu": 4, "Au": 4}, "Cu1 and Au1 coincide"),
    ],
)
def test_cases(name, composition, warning, caplog):
    assert read_structure(CASES / f"cif-{name}.cif").composition == composition
    warnings = [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]
    assert [warning in each for each in warnings] == [True] * bool(warning)


@functools.cache
def setting(hall_number):
    """spglib's operations, a cell that suits them, and two atoms with all of their images."""
    found = spglib.get_symmetry_from_database(hall_number)
    rotations, shifts = found["rotations"], found["translations"]
    metric = np.mean(
        rotations.transpose(0, 2, 1) @ [[400, 30, 50], [30, 500, 70], [50, 70, 600]] @ rotations, 0
    )
    atoms = np.array([[0.0713, 0.1931, 0.3377], [0, 0, 0]])
    orbits = [np.unique(np.round(rotations @ atom + shifts, 9) % 1, axis=0) for atom in atoms]
    return rotations, shifts, ase.cell.Cell(np.linalg.cholesky(metric)).cellpar(), orbits


@pytest.mark.parametrize("form", ["operations", "symbol", "full symbol", "Hall symbol"])
def test_every_setting_expands_as_in_spglib(read, form, caplog):
    for hall_number in range(1, 531, 1 if form in ("operations", "symbol") else 5):
        group = spglib.get_spacegroup_type(hall_number)
        rotations, shifts, cell, orbits = setting(hall_number)
        origin = f" :{group.choice[0]}" if group.choice[:1] in tuple("12HR") else ""
        if form == "operations":
            rows = [
                ",".join(
                    "".join(f"{n:+d}*{x}" for n, x in zip(row, "xyz", strict=True) if n)
                    + f"+{round(12 * t)}/12"
                    for row, t in zip(*each, strict=True)
                )
                for each in zip(rotations, shifts, strict=True)
            ]
            symmetry = "\n".join(["loop_", "_space_group_symop_operation_xyz", *rows]).replace("1*", "")
        elif form == "Hall symbol":
            symmetry = f"_space_group_name_Hall '{group.hall_symbol}'"
        elif (
            group.number in (39, 41, 64, 67, 68)
            and "e" in group.international_full
            and group.choice.strip("12")
        ):
            # One symbol with the glide e stands for two settings, so these go by their older ones.
            symmetry = named(gemmi.find_spacegroup_by_ops(gemmi.symops_from_hall(group.hall_symbol)).xhm())
        else:
            short = group.international_full if group.number < 16 else group.international
            symmetry = named((group.international_full if form == "full symbol" else short) + origin)
        found = read(cif(symmetry, "O 0.0713 0.1931 0.3377\nSi 0 0 0", cell))
        for name, orbit in zip(("O", "Si"), orbits, strict=True):
            ours = found.fractions[found.species == name]
            assert len(ours) == len(orbit), symmetry
            assert KDTree(ours, boxsize=1).query(orbit)[0].max() < 1e-8, symmetry
    assert all("O and O coincide" in message for message in caplog.messages)  # by chance, in one group


@pytest.mark.parametrize("symbol", ["F m -3 m", "P 63/m m c", "I 41/a m d", "R -3 c", "C m c m"])
def test_atoms_come_in_the_order_of_ase(tmp_path, read, symbol):
    cell = (25, 25, 25, 90, 90, 120 if "3" in symbol[:5] else 90)
    ours = read(cif(named(symbol), "O 0.0713 0.1931 0.3377\nSi 0 0 0", cell))
    np.testing.assert_allclose(ours.positions, ase.io.read(tmp_path / "a.cif").positions, atol=1e-9)


@pytest.mark.parametrize(
    ("symmetry", "cell", "count"),
    [
        (named("F d -3 m Z"), (9, 9, 9, 90, 90, 90), 16),
        (named("Fd3m S"), (9, 9, 9, 90, 90, 90), 8),
        (named("F d -3 m") + "\n_space_group.IT_coordinate_system_code 2", (9, 9, 9, 90, 90, 90), 16),
        ("_symmetry_space_group_name_H-M F m -3 m", (9, 9, 9, 90, 90, 90), 4),
        ("_space_group_IT_number 166", (9, 9, 9, 70, 70, 70), 1),
        (named("R-3m"), (9, 9, 12, 90, 90, 120), 3),
        (named("P2(1)/n"), (7, 8, 9, 90, 90, 105), 2),
        ("loop_\n_symmetry_equiv_pos_as_xyz\nx, y, z\n0.2-X, -Y, -Z", (7, 8, 9, 90, 90, 105), 2),
    ],
)
def test_other_ways_to_state_the_symmetry(read, symmetry, cell, count, caplog):
    assert read(cif(symmetry, "C 0 0 0", cell)).composition == {"C": count}
    assert "WARNING" not in caplog.text


@pytest.mark.parametrize(
    ("labels", "more", "species"),
    [
        ("CA1 CO2 O3", "", "Ca Co O"),
        ("CA1 CO2 HO3", "_chemical_formula_sum 'C2 H'", "C C H"),
        ("CA1 Cl2 Ow3", "", "C Cl O"),
        ("D1 T1 Fe3+", "", "D T1 Fe"),
    ],
)
def test_labels_are_read_in_their_company(read, labels, more, species):
    atoms = "\n".join(f"{label} 0 0 {k / 3}" for k, label in enumerate(labels.split()))
    assert " ".join(read(cif(more, atoms)).species) == species


def test_the_formula_may_be_that_of_the_whole_cell(read, caplog):
    read(cif(named("F m -3 m") + "\n_chemical_formula_sum Cu4\n_cell_formula_units_Z 4", "Cu 0 0 0"))
    assert not caplog.text


def test_shared_and_partly_occupied_sites(read, caplog):
    atoms = "Cu1 0 0 0 0.75(1) 0.79\nAu1 0 0 0 0.25 ?\nO1 0.5 0.5 0.48 0.1 1.58\nQ1 0.1 0.1 0.1 0 0"
    cell = read(cif(named("P m -3 m"), atoms, tags="label fract_x fract_y fract_z occupancy B_iso_or_equiv"))
    assert cell.composition == pytest.approx({"Cu": 0.75, "Au": 0.25, "O": 0.6})
    assert cell.sites.tolist() == [0, 0, 1, 2, 3, 4, 5, 6]
    np.testing.assert_allclose(cell.displacements[:3, 1, 1], [0.01, np.nan, 0.02], rtol=1e-3)
    assert "left out: Q1" in caplog.text and "coincide" not in caplog.text


@pytest.mark.parametrize("kind", ["U", "B", "beta"])
def test_displacements_give_the_structure_factors_of_gemmi(tmp_path, read, kind):
    u, parameters = np.array([0.03, 0.02, 0.05, 0.012, -0.006, 0.004]), (4.9, 4.9, 11.05, 90, 90, 120)

    def text(kind, values):
        tags = "".join(f"_atom_site_aniso_{kind}_{ij}\n" for ij in (11, 22, 33, 12, 13, 23))
        loop = f"\nloop_\n_atom_site_aniso_label\n{tags}O1 {' '.join(map(str, values))}"
        return cif(named("P 31 2 1"), "O1 0.416 0.312 0.391", parameters) + loop

    read(text("U", u))
    small = gemmi.read_small_structure(str(tmp_path / "a.cif"))
    stars = np.array(small.cell.reciprocal().parameters[:3])
    factor = {
        "U": 1,
        "B": 8 * np.pi**2,
        "beta": 2 * np.pi**2 * stars[[0, 1, 2, 0, 0, 1]] * stars[[0, 1, 2, 1, 2, 2]],
    }
    cell = read(text(kind, u * factor[kind]))
    for hkl in (1, 0, 1), (2, -1, 3), (3, 2, -5):
        q = 2 * np.pi * np.linalg.inv(cell.box) @ hkl
        ours = np.exp(1j * cell.positions @ q - q @ cell.displacements @ q / 2).sum()
        theirs = gemmi.StructureFactorCalculatorN(small.cell).calculate_sf_from_small_structure(small, hkl)
        assert ours * gemmi.Element("O").neutron92.get_coefs()[0] == pytest.approx(theirs, rel=1e-4)


@pytest.mark.parametrize(
    ("symmetry", "atoms", "warning"),
    [
        (
            named("F d -3 m :2") + "\n_chemical_formula_sum Si\n_cell_formula_units_Z 8",
            "Si 0 0 0",
            "holds Si16",
        ),
        (named("P 1") + "\n_chemical_formula_sum 'H2 O'", "O 0 0 0", "formula is H2 O"),
        (named("I m -3 m"), "Fe1 0 0 0\nFe2 0.5 0.5 0.5", "Fe2 coincide with like atoms"),
        (named("P 1"), "Fe1 0 0 0\nFe2 0.99 0 0", "Fe1 and Fe2 coincide"),
        (named("P 6"), "Fe 0 0 0", "lack the symmetry"),
        (named("I m -3 m") + "\n_symmetry_equiv_pos_as_xyz x,y,z", "Fe 0 0 0", "only the 1 listed"),
    ],
)
def test_a_doubtful_cell_is_warned_of(read, symmetry, atoms, warning, caplog):
    read(cif(symmetry, atoms))
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (cif(named("Q 7"), "Fe 0 0 0"), "'Q 7' is not known"),
        (cif("_symmetry_equiv_pos_as_xyz x,x,z", "Fe 0 0 0"), "no symmetry operation"),
        (cif("", "Fe 0 0 0\nO 0 ? 0"), "_atom_site_fract_y is missing in row 2"),
        (cif("", "Fe 0 0"), "line 9: this is not valid CIF"),
        (cif("", "Fe 0 0 0").replace("length_b", "b"), "_cell_length_b is missing"),
        ("data_a\n_cell_length_a 5", "lists no atoms"),
    ],
)
def test_a_faulty_file_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
