import sys
from pathlib import Path

import numpy as np
import pytest

from mdopt.errors import InputError
from mdopt.io.pair_tables import read_pair_tables
from mdopt.solve.potential import SAMPLED
from mdopt.statistics.radial import Histogram
from mdopt.terms.priors.base import Tuning
from priors.salt import salt

HEIGHTS = {"Na-Na": 0.3, "Cl-Na": -0.2, "Cl-Cl": 0.5}
KT = 8.617333e-5 * 1000


def bump(r, height):
    return height * np.clip(1 - (r / 6) ** 2, 0, None) ** 3


def table_text(pairs=HEIGHTS):
    r = np.linspace(0.01, 6, 200)
    return "# a comment\n" + "".join(
        f"\n{pair}\nN 200\n\n" + "".join(f"{k} {x} {bump(x, HEIGHTS[pair])} 0\n" for k, x in enumerate(r, 1))
        for pair in pairs
    )


def test_the_energy_of_a_table_is_the_sum_over_all_pairs(tmp_path):
    # Inside its steepest point a prior goes on straight, so the atoms keep further apart than that.
    (tmp_path / "pairs.table").write_text(table_text())
    problem = salt(tmp_path, prior={"table": "pairs.table", "temperature": 1000})
    side, is_chlorine = problem.box[0, 0], (problem.structure.species == "Cl").astype(int)
    rng = np.random.default_rng(0)
    x = (rng.permutation(np.indices((6, 6, 6)).reshape(3, -1).T) + rng.uniform(0, 0.1, (216, 3))) * side / 6
    r = np.linalg.norm((x[:, None] - x + side / 2) % side - side / 2, axis=2)
    expected = (
        np.triu(bump(r, np.array([*HEIGHTS.values()])[is_chlorine[:, None] + is_chlorine]), 1).sum() / KT
    )
    histogram = problem.objective(SAMPLED).statistics[Histogram]
    weights = histogram(problem.engine.placed(x)).value
    assert (problem.steering.prior.table(histogram, Tuning()) * weights).sum() == pytest.approx(
        expected, rel=1e-3
    )


@pytest.mark.parametrize("style", ["r", "rsq"])
def test_tables_that_lammps_writes_are_read(tmp_path, style):
    pytest.importorskip("lammps")
    sys.path.append(str(Path(__file__).parents[2] / "data"))
    from simulation import quiet_lammps

    with quiet_lammps() as engine:
        engine.commands_string(f"""
            units metal
            region box block 0 20 0 20 0 20
            create_box 1 box
            mass 1 40
            pair_style lj/cut 9
            pair_coeff 1 1 0.0104 3.4
            pair_write 1 1 50 {style} 2.5 8 {tmp_path / "pairs.table"} Ar-Ar
        """)
    r, energy = read_pair_tables(tmp_path / "pairs.table")["Ar-Ar"]
    assert (r[0], r[-1]) == pytest.approx((2.5, 8))
    assert energy == pytest.approx(4 * 0.0104 * ((3.4 / r) ** 12 - (3.4 / r) ** 6))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (table_text(["Na-Na", "Cl-Cl"]), "has no table (Na-Cl|Cl-Na)"),
        (table_text()[:-600], "rows, where N is 200|is no row"),
        (table_text().replace("N 200", "200"), "such as `N 500"),
        ("# DATE: 2026-01-01 UNITS: real\n" + table_text(), "units 'real'"),
        (table_text().replace("1 0.01 ", "1 nan "), "must rise"),
        ("# nothing\n", "holds no table"),
    ],
    ids=["missing pair", "cut off", "no count", "other units", "nan", "empty"],
)
def test_a_faulty_table_is_refused(tmp_path, text, message):
    (tmp_path / "pairs.table").write_text(text)
    with pytest.raises(InputError, match=message):
        salt(tmp_path, prior={"table": "pairs.table", "temperature": 1000})


def test_a_keyword_given_twice_is_refused(tmp_path):
    """LAMMPS would take the first, which after a second `pair_write` is the outdated one."""
    section = "Ar-Ar\nN 4\n\n" + "".join(f"{k} {k}.0 {1 / k} 0\n" for k in range(1, 5))
    (tmp_path / "pairs.table").write_text(2 * section)
    with pytest.raises(InputError, match=r"'Ar-Ar' from line 8: an earlier table"):
        read_pair_tables(tmp_path / "pairs.table")
