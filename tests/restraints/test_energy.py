import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones

import mdopt
from mdopt.errors import InputError, RunError
from restraints.systems import assert_gradient, problem_of, term_of, verdict_of

COPPER = {"kind": "energy", "use": "ase.calculators.emt:EMT", "temperature": 300}
ARGON = {"sigma": 3.4, "epsilon": 0.0104, "rc": 7.0, "smooth": True}
FACTORIES = """
from ase.calculators.emt import EMT

def nothing():
    return 3

class Lacking(EMT):
    def calculate(self, *arguments):
        import no_such_engine

class Tiring(EMT):
    calls = 0

    def calculate(self, *arguments):
        self.calls += 1
        if self.calls > 3:
            raise ValueError("too tired")
        super().calculate(*arguments)
"""


@pytest.fixture
def copper(tmp_path):
    atoms = bulk("Cu", a=3.6) * (2, 2, 2)  # a skewed box
    atoms.rattle(0.1)
    atoms.write(tmp_path / "copper.xyz")
    (tmp_path / "model.py").write_text(FACTORIES)
    atoms.calc = EMT()
    return atoms


def test_value_and_gradient(backend, copper, tmp_path):
    problem = problem_of(tmp_path, {"file": "copper.xyz"}, COPPER, backend=backend)
    (energy,), per_atom = problem.restraints, copper.get_potential_energy() / 8
    assert term_of(problem, energy)(problem.positions)[0] == pytest.approx(
        0.003 * per_atom / (units.kB * 300)
    )
    assert float(verdict_of(problem, energy, problem.positions).text.split()[0]) == pytest.approx(
        per_atom, 1e-5
    )
    assert_gradient(term_of(problem, energy), problem.positions)


def test_nanometres_reach_the_calculator_as_angstroms(copper, tmp_path):
    box = (copper.cell[:] / 10).tolist()
    problem = problem_of(tmp_path, {"composition": {"Cu": 8}, "box": box, "length_unit": "nm"}, COPPER)
    term = term_of(problem, problem.restraints[0])
    expected = 0.003 * copper.get_potential_energy() / (8 * units.kB * 300)
    assert term(copper.positions / 10)[0] == pytest.approx(expected)
    assert_gradient(term, copper.positions / 10)


def test_a_hybrid_fit_from_a_random_start_has_the_lower_energy(tmp_path):
    r = np.arange(0.1, 6, 0.2)
    g = (r > 3.1) * (0.75 + 2 * np.exp(-(((r - 3.75) / 0.35) ** 2)))
    np.savetxt(tmp_path / "g.dat", np.column_stack([r, g]))
    term = {
        "kind": "energy",
        "use": "ase.calculators.lj:LennardJones",
        "temperature": 85,
        "weight": 5,
    } | ARGON
    energies, rws = [], []
    for restraints in [], [term]:
        problem = problem_of(
            tmp_path,
            {"composition": {"Ar": 40}, "number_density": 0.021},
            *restraints,
            target=[{"file": "g.dat"}],
            fit={"max_evaluations": 120},
        )
        result = mdopt.fit(problem)
        atoms = Atoms("Ar40", result.positions, cell=problem.box, pbc=True, calculator=LennardJones(**ARGON))
        energies.append(atoms.get_potential_energy() / (40 * units.kB * 85))
        rws.append(result.rw["g"])
    assert energies[1] < energies[0] - 0.1
    assert rws[1] < 0.25


@pytest.mark.parametrize(
    ("structure", "change", "message"),
    [
        ({}, {"use": "model.py:nothing"}, "returned a int. Return an ASE calculator"),
        ({}, {"use": "model.py:nothing", "colour": 1}, "raised TypeError.*keys other than"),
        ({}, {"use": "model.py:absent"}, "absent"),
        ({}, {"use": "model.py:Lacking"}, "no_such_engine.*Install the package"),
        ({}, {"temperature": 0}, "temperature"),
        ({"composition": {"U": 4}}, {}, "Check that it handles these elements"),
        ({"composition": {"A": 4}}, {}, "needs elements, and 'A' is none"),
        ({"length_unit": "none"}, {}, "physical unit"),
        ({"box": [9, 9]}, {}, "three dimensions"),
    ],
)
def test_bad_input(structure, change, message, copper, tmp_path):
    with pytest.raises(InputError, match=message):
        problem_of(tmp_path, {"composition": {"Cu": 4}, "box": 6} | structure, COPPER | change)


def test_a_calculator_that_fails_later_is_named(copper, tmp_path):
    problem = problem_of(tmp_path, {"file": "copper.xyz"}, COPPER | {"use": "model.py:Tiring"})
    with pytest.raises(RunError, match=r"`Tiring` \(restraint\.0\) raised ValueError.*too tired"):
        mdopt.fit(problem)
