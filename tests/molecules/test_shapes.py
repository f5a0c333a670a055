import ase.build
import numpy as np
import pytest
from ase.neighborlist import neighbor_list
from scipy.interpolate import CubicSpline

import mdopt
from backends import lend_noise, only
from mdopt.model.flexibility import flexibility
from mdopt.solve.fitting import Fit
from mdopt.solve.objective import Objective
from mdopt.solve.phases.packing import packed_start
from mdopt.solve.potential import SAMPLED
from mdopt.statistics.quadrature import Quadrature
from mdopt.terms.priors.base import Tuning
from mdopt.terms.softness import SHARP, THERMAL
from mdopt_kernels.interface import channel_of
from molecules.liquids import box_of, dihedrals
from restraints.systems import assert_gradient, term_of

HARDLY_ANY = [{"file": "flat.dat", "weight": 1e-6, "intramolecular": False}]


@pytest.mark.parametrize(
    ("name", "turning"),
    [
        ("C6H6", 0),
        ("C2H4", 0),
        ("trans-butane", 3),
        ("butadiene", 1),
        ("CH3CONH2", 1),
        ("cyclobutane", 0),
        ("CH3CN", 0),
    ],
)
def test_only_single_bonds_outside_rings_turn(tmp_path, name, turning):
    structure = box_of(tmp_path, name, 4).structure
    assert len({path[1:3] for path in flexibility(structure.molecules[0], structure).turning}) == turning


def test_the_shape_and_the_prior_have_their_gradients(tmp_path, backend):
    problem = box_of(tmp_path, "CH3CH2OH", 6, 0.7, backend=backend, prior={"temperature": 300})
    packed = backend.to_host(packed_start(problem, problem.engine.start()).positions)
    positions = packed + np.random.default_rng(0).normal(0, 0.1, packed.shape)
    (shape,), prior = problem.demands.guides, problem.steering.prior
    assert_gradient(term_of(problem, shape), positions)

    (term,), side, types = prior.terms(problem.engine), problem.box[0, 0], prior.sites.types
    nodes = Quadrature([prior.need.resolution], 1).nodes
    potentials = [CubicSpline(nodes, row) for row in prior.potential(nodes, Tuning())]
    atoms = ase.Atoms(positions=positions, cell=[side] * 3, pbc=True)
    i, j, r, vectors, images = neighbor_list("ijdDS", atoms, prior.reach)
    slopes = np.array(
        [potentials[c](each, 1) for c, each in zip(channel_of(types[i], types[j]), r, strict=True)]
    )
    expected = np.zeros(positions.shape)
    np.add.at(expected, j, vectors * (slopes / r * ((i // 9 != j // 9) | images.any(axis=1)))[:, None])
    found = term_of(problem, term, SAMPLED)(positions)[1](len(positions) / THERMAL)
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


def test_the_loss_knows_nothing_of_the_shape(tmp_path):
    steered, plain = (box_of(tmp_path, "C6H6", 5, prior={"use": use}) for use in ("auto", "none"))
    positions = steered.positions + np.random.default_rng(0).normal(0, 0.1, (60, 3))
    assert steered.demands.guides and steered.value_and_grad(positions)[0] == pytest.approx(
        plain.value_and_grad(positions)[0], rel=1e-12
    )


def test_a_centre_of_the_other_hand_is_not_whole(tmp_path):
    problem = box_of(tmp_path, "CH3CH2OH", 3, 0.1)
    positions = problem.positions
    positions[:9, 0] *= -1
    verdict = problem.assess(problem.engine.placed(positions)).verdicts[0]
    assert not verdict.met and verdict.text.startswith("2 of 3 are whole; bonds are off by 0.0%")


def test_benzene_stays_flat_and_apart(tmp_path):
    problem = box_of(tmp_path, "C6H6", 20, 0.876, target=HARDLY_ANY, fit={"max_evaluations": 300})
    result, side = mdopt.fit(problem), problem.box[0, 0]
    assert (
        np.sqrt(np.mean([dihedrals(result.positions, 20, *np.arange(k, k + 4) % 6) ** 2 for k in range(6)]))
        < 8
    )
    carbons = result.positions.reshape(20, 12, 3)[:, :6]
    distances = np.linalg.norm(
        (carbons[:, None, :, None] - carbons[:, None] + side / 2) % side - side / 2, axis=-1
    )
    assert distances[~np.eye(20, dtype=bool)].min() > 2.9 and "broken" not in [
        each.code for each in result.warnings
    ]


def test_methanol_gets_its_charges_and_hydrogen_bonds_from_the_template_alone(tmp_path):
    problem = box_of(tmp_path, "CH3OH", 40, target=HARDLY_ANY, fit={"max_evaluations": 500})
    assert "O -0.68" in problem.steering.prior.description  # MMFF94's
    x, side = mdopt.fit(problem).positions.reshape(40, 6, 3), problem.box[0, 0]
    hydroxyl = ase.build.molecule("CH3OH").get_distances(1, range(2, 6)).argmin() + 2
    distances = np.linalg.norm((x[:, None, hydroxyl] - x[:, 1] + side / 2) % side - side / 2, axis=2)
    assert (distances[~np.eye(40, dtype=bool)] < 2.4).sum() / 40 > 0.7


def test_molecules_get_more_evaluations_unless_the_config_says(tmp_path):
    assert box_of(tmp_path, "H2O", 8).config.fit.max_evaluations == 3000
    assert box_of(tmp_path, "H2O", 8, fit={"max_evaluations": 2000}).config.fit.max_evaluations == 2000
    assert box_of(tmp_path, "H2O", 8, prior={"use": "none"}).config.fit.max_evaluations == 2000


@only("emulated", "cuda")
def test_a_card_moves_molecules_as_the_cpu_does(tmp_path, backend):
    on_cpu, ends = box_of(tmp_path, "C6H6", 4, 0.5), []
    lend_noise(backend, on_cpu.backend)
    for problem in on_cpu, box_of(tmp_path, "C6H6", 4, 0.5, backend=backend):
        fit = Fit(problem)
        for _ in range(3):
            fit.step()
        ends.append((problem.backend.to_host(fit.state.at.positions), fit.assess().verdicts[0].text))
    assert ends[0][0] == pytest.approx(ends[1][0], abs=1e-6) and ends[0][1] == ends[1][1]


@only("emulated")
@pytest.mark.parametrize(("softness", "waits"), [(SAMPLED, 0), (SHARP, 1)])
def test_a_template_and_its_shape_take_six_launches_and_wait_only_for_a_loss(
    tmp_path, backend, softness, waits
):
    problem = box_of(tmp_path, "CH3CH2OH", 6, 0.7, backend=backend)
    objective = Objective(problem.engine, [problem.restraints[0], *problem.demands.guides], softness)
    objective(at := problem.engine.start())
    with backend.xp.machine.counting() as counts:
        objective(at)
    assert counts.totals == (6, waits), counts
