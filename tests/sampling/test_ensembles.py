"""Sampling against ensembles that are known exactly."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from backends import only
from mdopt.analysis.ensemble import Ensemble
from mdopt.analysis.mixing import overlap
from mdopt.config.reading import validate
from mdopt.solve.phases import drawing
from mdopt.solve.potential import Potential
from mdopt.solve.problem import Problem
from mdopt.solve.sampling import Chain
from mdopt.terms.softness import THERMAL

EDGES = np.linspace(0, 4, 41)
R = EDGES[1:] - 0.05
DISKS = {"composition": {"A": 400}, "box": [25, 25], "length_unit": "none"}
SALT = {"composition": {"Na": 40, "Cl": 40}, "box": [[14, 0, 0], [2, 14, 0], [-1, 3, 13]]}


@pytest.fixture
def short_warm_up(monkeypatch):
    monkeypatch.setattr(drawing, "_GROWTH", 1.03)


def problem_of(folder, structure, *targets, backend=None, restraints=(), evaluations=40, precision="mixed"):
    """Each target is its table's columns, then its other keys."""
    for number, (*columns, _) in enumerate(targets):
        np.savetxt(folder / f"{number}.dat", np.column_stack(columns))
    document = {
        "structure": structure,
        "target": [{"file": f"{number}.dat"} | each[-1] for number, each in enumerate(targets)],
        "restraint": list(restraints),
        "fit": {"max_evaluations": evaluations},
        "compute": {"device": "cpu", "threads": 1, "precision": precision},
    }
    return Problem(validate(document, folder, "test"), backend)


def draw(problem, count):
    chain, ensemble = Chain(problem), Ensemble(problem.demands, {})
    while len(ensemble.frames) < count:
        if (frame := chain.advance().frame) is not None:
            ensemble.frames[chain.state.evaluations] = problem.backend.to_host(frame.positions)
    return chain, ensemble.frames, ensemble.assess()


def soft_disks(r):
    """A potential, in kT."""
    return 12 * np.exp(-((r / 0.7) ** 2)) - 0.8 * np.exp(-(((r - 1.3) / 0.3) ** 2))


def metropolis(replicas=10, count=100, side=12.5, sweeps=75):
    """Snapshots of `soft_disks`, by Monte Carlo."""
    random = np.random.default_rng(0)
    x = side * random.random((replicas, count, 2))
    for sweep in range(sweeps):
        for i in range(count):
            both = np.stack([x[:, i], x[:, i] + random.normal(0, 0.4, (replicas, 2))])
            gaps = both[:, :, None] - np.delete(x, i, axis=1)
            gaps -= side * np.round(gaps / side)
            old, new = soft_disks(np.hypot(gaps[..., 0], gaps[..., 1])).sum(axis=2)
            x[:, i] = np.where((np.log(random.random(replicas)) < old - new)[:, None], both[1], both[0])
        if sweep >= 30 and sweep % 3 == 0:
            yield from x.copy()


def g_and_angles(frames, side):
    """The mean g(r), and the distribution of the angle between each disk's two nearest neighbours."""
    pairs, angles, count = 0, [], len(frames[0])
    for frame in frames:
        tree = KDTree(frame % side, boxsize=side)
        pairs += np.diff(tree.count_neighbors(tree, EDGES))
        arms = (tree.data[tree.query(tree.data, [2, 3])[1]] - tree.data[:, None] + side / 2) % side - side / 2
        angles.append(np.abs(np.angle((arms[:, 0] @ [1, 1j]) / (arms[:, 1] @ [1, 1j]))))
    uniform = len(frames) * count * (count - 1) * np.pi * np.diff(EDGES**2) / side**2
    return pairs / uniform, np.histogram(angles, 9, (0, np.pi))[0] / np.size(angles)


def test_a_fluid_comes_back_with_its_angles_and_its_counting_noise(tmp_path):
    g, angles = g_and_angles(list(metropolis()), 12.5)
    problem = problem_of(tmp_path, DISKS, (R, g, {}))
    chain, frames, judged = draw(problem, 8)
    found_g, found_angles = g_and_angles(list(frames.values()), 25)
    noise = problem.targets[0].counting_noise
    np.testing.assert_allclose(judged.targets["0"].model, found_g, atol=1e-9)
    assert judged.targets["0"].rw < 0.6 * noise
    assert 0.6 * noise < np.mean(judged.targets["0"].rw_of_frames) < 1.2 * noise
    assert np.abs(found_angles - angles).sum() < 0.06
    assert max(judged.overlaps) <= 0.05 and chain.state.inner.starts == 1


def test_restraints_get_their_boltzmann_weight(tmp_path, short_warm_up):
    """With no pull from the target, a harmonic well of k kT gives each coordinate a variance of 1 / k."""
    (tmp_path / "well.py").write_text(
        "def well(structure, k):\n"
        "    home = structure.positions.copy()\n"
        "    return lambda x: (0.5 * k * ((x - home) ** 2).sum(), lambda c: c * k * (x - home))\n"
    )
    well = {"kind": "python", "use": "well.py:well", "k": 100 * THERMAL / 400}
    problem = problem_of(tmp_path, DISKS, (R, 1 + 0 * R, {"weight": 0}), restraints=[well])
    chain, variances = Chain(problem), []
    for _ in range(400):
        chain.advance()
    for _ in range(300):
        chain.advance()
        variances.append(np.square(chain.state.at.positions - problem.positions).mean())
    assert np.mean(variances) == pytest.approx(1 / 100, rel=0.05)


def every_kind():
    r, q, edges = np.arange(0.1, 6, 0.2), np.arange(0.8, 8, 0.2), np.geomspace(1, 6, 7)
    g = 1 + 0.5 * np.exp(-4 * (r - 3) ** 2) - np.exp(-((r / 2) ** 4))
    return [
        (r, g, {"pair": ["Na", "Cl"]}),
        (edges[:-1], edges[1:], -1 / edges[1:], {"kind": "xi(r)", "columns": {"low": 1, "high": 2, "y": 3}}),
        (r, 4 * np.pi * 0.0314 * r * (g - 1), {"kind": "G(r)", "convention": "pdfgui", "radiation": "xray"}),
        (q, 1 - 0.5 * np.exp(-(q**2) / 2), {"kind": "S(Q)", "radiation": "neutron", "scale": "fit"}),
    ]


def test_the_force_is_the_gradient_of_the_energy(tmp_path, backend):
    closest = {"kind": "min_distance", "distance": 2}
    problem = problem_of(
        tmp_path, SALT, *every_kind(), backend=backend, restraints=[closest], precision="double"
    )
    potential, random = Potential(problem), np.random.default_rng(0)
    multipliers = np.broadcast_to(30 * np.exp(-(potential.histogram.nodes**2) / 2), potential.histogram.shape)
    springs, direction = [5, 3, 2, 1], random.normal(size=(80, 3))

    def energy(positions):
        at = problem.engine.placed(backend.to_device(positions))
        gradient, weights, misfit = potential.gradient(at, multipliers, springs, 100)
        stiff = potential.objective(at, dict.fromkeys([*problem.demands.cores, *problem.restraints], 1)).loss
        return (multipliers * weights).sum() + 100 * misfit.loss + 80 / THERMAL * stiff, backend.to_host(
            -gradient
        )

    ahead, behind = (energy(problem.positions + step * direction)[0] for step in (1e-6, -1e-6))
    assert (behind - ahead) / 2e-6 == pytest.approx(
        (energy(problem.positions)[1] * direction).sum(), rel=1e-5
    )


@pytest.mark.parametrize("number", [1, 2, 3], ids=["logarithmic", "G(r)", "S(Q)"])
def test_other_kinds_of_target_are_matched_on_average(tmp_path, short_warm_up, number):
    problem = problem_of(tmp_path, SALT, every_kind()[number])
    *_, judged = draw(problem, 3)
    assert judged.targets["0"].rw < problem.targets[0].counting_noise
    assert max(judged.overlaps) < 0.1


@only("emulated", "cuda")
def test_a_card_follows_the_processor(tmp_path, backend):
    chain = Chain(problem_of(tmp_path, SALT, *every_kind(), backend=backend, evaluations=2))
    other = Chain(problem_of(tmp_path, SALT, *every_kind(), evaluations=2))
    while not chain.state.ending:
        chain.advance(), other.advance()
    np.testing.assert_allclose(backend.to_host(chain.state.at.positions), other.state.at.positions, atol=1e-3)
    chain.advance(), other.advance()
    assert chain.state.inner.springs == pytest.approx(other.state.inner.springs, rel=0.5)


def test_overlap_ignores_drift_and_fixed_particles(tmp_path):
    problem = problem_of(tmp_path, DISKS, (R, 1 + 0 * R, {}))
    start, moves = problem.positions, np.zeros((400, 2))
    moves[:50], moves[50:100] = 1, -1
    assert overlap(problem.demands, start, start + moves + 7) == 0.75
    held = problem_of(tmp_path, DISKS, (R, 1 + 0 * R, {}), restraints=[{"kind": "fixed", "indices": [399]}])
    moves[100:200] = 0.01
    assert overlap(held.demands, start, start + moves) == 0.5
