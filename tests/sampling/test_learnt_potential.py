import numpy as np
import pytest

from mdopt import fit
from mdopt.io.pair_tables import read_pair_tables
from mdopt.solve.potential import Potential
from restraints.systems import problem_of
from runs.small_fit import mdopt

R = np.arange(0.1, 8, 0.2)


def bump(r):
    return 2 * np.exp(-(r**2) / 8) - 0.7 * np.exp(-((r - 4) ** 2))


def test_a_thin_gas_gives_back_its_potential_in_both_tables(tmp_path):
    """There g = exp(−φ), but for terms in the density."""
    np.savetxt(tmp_path / "g.dat", np.c_[R, np.exp(-bump(R))])
    (tmp_path / "gas.toml").write_text(
        "[structure]\ncomposition = {Ar = 1500}\nnumber_density = 0.001\n[[target]]\nfile = 'g.dat'\n"
        "[prior]\ntemperature = 300\n[fit]\nmax_evaluations = 60\n[compute]\ndevice = 'cpu'\nthreads = 1\n"
    )
    mdopt("sample", tmp_path / "gas.toml", "--count", 4, "-o", tmp_path / "gas.h5md")
    mdopt("export", tmp_path / "gas.h5md", "-o", tmp_path / "tables")
    r, energy = np.loadtxt(tmp_path / "tables/potential.csv", delimiter=",", skiprows=1).T
    assert np.abs(energy - bump(r))[r > 3.2].max() < 0.25 and energy[-1] == 0
    table = read_pair_tables(tmp_path / "tables/potential.table")["Ar-Ar"]
    assert table.r == pytest.approx(r) and table.energy == pytest.approx(energy * 300 * 8.617333e-5)
    force = np.loadtxt(tmp_path / "tables/potential.table", skiprows=5)[:, 3]
    assert (
        force[1:-1] == pytest.approx(-np.gradient(table.energy, r)[1:-1], abs=0.01)
        and np.abs(energy).max() < 3
    )
    mdopt("report", tmp_path / "gas.h5md")
    assert "Pair potential" in (tmp_path / "gas.html").read_text()


def test_a_newton_step_inverts_the_random_phase_relation(tmp_path):
    """For a weak, smooth φ_AA = φ_BB = −φ_AB = φ / 2, it gives ρ ĥ_AA = 1 / (1 + ρ φ̂ / 2) − 1."""
    r, k, density = np.arange(0.05, 12, 0.1), np.arange(0.005, 6, 0.01), 0.05

    def h_of(strength):
        phi = strength * (2 * np.pi) ** 1.5 * np.exp(-0.5 * k**2)
        transform = (1 / (1 + density * phi / 2) - 1) / density
        return np.sinc(np.outer(r, k) / np.pi) @ (k**2 * transform) * 0.01 / (2 * np.pi**2)

    signs = {("A", "A"): 1, ("A", "B"): -1, ("B", "B"): 1}
    for pair, sign in signs.items():
        np.savetxt(tmp_path / f"{''.join(pair)}.dat", np.c_[r, 1 + sign * h_of(0.55)])
    targets = [{"file": f"{''.join(pair)}.dat", "pair": list(pair)} for pair in signs]
    problem = problem_of(
        tmp_path, {"composition": {"A": 500, "B": 500}, "number_density": density}, target=targets
    )
    potential = Potential(problem)
    nodes = potential.histogram.nodes
    g = 1 + np.outer([*signs.values()], np.interp(nodes, r, h_of(0.5)))
    weights = (
        problem.engine.pair_densities(0.0)[:, None]
        * 4
        * np.pi
        * nodes**2
        * (nodes[1] - nodes[0])
        * (nodes > 0)
        * g
    )
    step, shown = potential.newton_step(weights[None], [1, 1, 1], None)[0], (nodes > 1) & (nodes < 8)
    expected = np.outer([*signs.values()], 0.025 * np.exp(-0.5 * nodes**2))
    assert step[:, shown] == pytest.approx(expected[:, shown], abs=0.004)


def test_a_table_that_begins_at_its_first_pairs_has_none_before(tmp_path):
    r = np.arange(2.5, 7, 0.2)
    np.savetxt(tmp_path / "late.dat", np.c_[r, 1 - np.exp(-3 * (r - 2.49)) * np.cos(3 * (r - 2.5))])
    structure, sections = (
        {"composition": {"bead": 200}, "number_density": 0.03},
        {"target": [{"file": "late.dat"}], "fit": {"max_evaluations": 100}},
    )
    steered, plain = (
        problem_of(tmp_path, structure, prior={"use": use}, **sections) for use in ("auto", "none")
    )
    assert fit(steered).closest_pair > 2.1 > 1.5 > fit(plain).closest_pair
