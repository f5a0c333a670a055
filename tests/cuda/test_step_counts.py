"""The launches and waits of whole steps of the examples, shrunk. Neither grows with the particles."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from emulation.cupy import asnumpy
from steps import counted

import mdopt
from mdopt.config.reading import read_config
from mdopt.runs.codec import decode, encode
from mdopt.solve.fitting import Fit
from mdopt.solve.phases.networking import _MENDING, _PLAN_EVERY
from mdopt.solve.phases.vibration import _LESSON, _SWAP_EVERY
from mdopt.solve.problem import Problem
from mdopt.solve.sampling import Chain

pytestmark = [pytest.mark.cuda, pytest.mark.usefixtures("emulated_cupy")]
DESCENT, RESTRAINED, THERMAL = (25, 4), (40, 5), (25, 2)
SMALL = {
    "argon": ["structure.composition.Ar=150", "target.0.range=[0,9]"],
    "survey": ["structure.composition.galaxy=600", "structure.box=200"],
    "molten_salt": ["structure.composition={Na=60,Cl=60}"],
    "boron_oxide": ["structure.composition={B=60,O=90}"],
    "stealthy": ["structure.composition.A=400", "structure.box=[20,20]"],
    "nickel": ["structure.repeat=[3,3,3]", "target.0.range=[1.5,5]"],
    "dry_ice": ["structure.repeat=[2,2,2]", "target.0.range=[1,5]"],
    "alloy": ["structure.repeat=[3,3,3]", "target.0.range=[1.5,5]"],
    "colloids": ["structure.composition={A=100}", "structure.box=[28,21]"],
    "nanoparticle": ["structure.refine_box=false", "target.0.b_iso=0.8", "target.0.delta2=0"],
    "methanol": ['structure.molecules={"../data/methanol.xyz"=20}'],
}
HELD = 'restraint=[{kind="tether",max_displacement=2},{kind="fixed",indices=[0]},{kind="min_distance",distance=3}]'


@pytest.fixture(autouse=True)
def never_at_the_bound(monkeypatch):
    monkeypatch.setattr("mdopt.solve.steering.Steering.furthest", np.inf)


def load(example, *overrides):
    path = Path(__file__).parents[2] / "configs" / f"{example}.toml"
    config = read_config(path, ["compute.device=cuda", *SMALL[example], *overrides])
    # With no goal the last descent is bounded, which costs two launches and a wait more.
    fit = config.fit.model_copy(update={"tolerance": None, "chi_squared": None})
    return Problem(config.model_copy(update={"fit": fit}))


def steps_of(loop, phase, count):
    """The `Counts` of the steps after the phase's first, which fills the caches."""
    loop.enter(loop.phases[phase])
    found = counted(loop, count + 1)[phase][1:]
    assert len(found) == count
    return found


def assert_within(limits, counts):
    for each in counts:
        assert each.totals[0] <= limits[0] and 1 <= each.totals[1] <= limits[1], f"{each.totals}\n{each}"


@pytest.mark.parametrize(
    ("example", "overrides", "limits"),
    [
        ("argon", [], DESCENT),
        ("molten_salt", [], DESCENT),
        ("survey", [], DESCENT),
        ("argon", [HELD], RESTRAINED),
        ("boron_oxide", [], RESTRAINED),
        ("methanol", [], RESTRAINED),
    ],
)
def test_a_step_of_lbfgs(example, overrides, limits):
    """Up to a full history, and short of the twentieth step, which also recounts the pairs exactly."""
    run = Fit(load(example, *overrides))
    assert_within(limits, steps_of(run, "final", 18))
    assert len(run.state.inner.memory.history) > 6


def test_the_exact_recounts_keep_the_mean_within_the_limits():
    counts = steps_of(Fit(load("boron_oxide")), "final", 20)
    assert any(
        label.startswith("deposit_moments") and n > 1 for each in counts for label, n in each.launches.items()
    )
    assert (np.mean([each.totals for each in counts], axis=0) <= RESTRAINED).all()


@pytest.mark.parametrize(
    ("example", "phase"), [("boron_oxide", "anneal"), ("molten_salt", "temper"), ("methanol", "temper")]
)
def test_a_step_of_annealing_or_tempering(example, phase, monkeypatch):
    """With a recount of the far pairs among them."""
    monkeypatch.setattr("mdopt.solve.near_field._RECOUNT_EVERY", 5)
    assert_within(THERMAL, steps_of(Fit(load(example)), phase, 22))


def test_the_steps_that_mend_a_network():
    """All but the one that plans on the host, and the mean with it."""
    run = Fit(load("boron_oxide"))
    steps_of(run, "anneal", _PLAN_EVERY - 1)
    run.state.inner = replace(run.state.inner, progress=_MENDING[0])
    planning, *others = counted(run, _PLAN_EVERY)["anneal"]
    assert planning.totals[1] > THERMAL[1] and len(others) == _PLAN_EVERY - 1
    assert all(any(label.startswith("gather_links") for label in each.launches) for each in others)
    assert_within(THERMAL, others)
    assert (np.mean([each.totals for each in (planning, *others)], axis=0) <= THERMAL).all()


@pytest.mark.parametrize(("example", "overrides"), [("argon", []), ("argon", [HELD]), ("methanol", [])])
def test_a_step_of_sampling(example, overrides):
    chain = Chain(load(example, *overrides))
    chain.advance()
    for phase in "warm up", "equilibrate", "draw":
        assert_within(THERMAL, steps_of(chain, phase, 3))


@pytest.mark.parametrize(
    ("example", "overrides", "limits"),
    [
        ("nickel", [], DESCENT),
        ("nickel", ['restraint=[{kind="min_distance",distance=2}]'], RESTRAINED),
        ("dry_ice", [], (32, 4)),  # its descent, on pairs and waves at once, does not meet DESCENT
    ],
)
def test_a_step_of_a_crystal(example, overrides, limits):
    """Its springs are tuned between lessons, which is no step of motion."""
    run = Fit(load(example, *overrides))
    assert_within(THERMAL, steps_of(run, "vibrate", _LESSON - 1))
    assert_within(limits, steps_of(run, "final", 2))


@pytest.mark.parametrize(
    ("example", "overrides", "phase", "limits"),
    [
        ("nanoparticle", ["prior.use=none"], "final", DESCENT),
        ("nanoparticle", [], "refine", (115, 8)),
        ("colloids", [], "final", (42, 5)),
    ],
)
def test_a_step_with_open_boundaries(example, overrides, phase, limits):
    """Their priors and walls are array operations, so the last two are the manual's figures."""
    assert_within(limits, steps_of(Fit(load(example, *overrides)), phase, 3))


def test_the_steps_that_swap_species_or_change_the_box():
    """Each is several evaluations, so these are the manual's figures and not the limits of a step."""
    run = Fit(load("alloy"))
    steps_of(run, "vibrate", 2 * _LESSON + _SWAP_EVERY)
    *motion, swap = sorted(counted(run, _SWAP_EVERY)["vibrate"], key=lambda each: each.totals[1])
    assert_within(THERMAL, motion)
    assert_within((13, 3), [swap])
    assert_within((448, 10), steps_of(Fit(load("nickel", "structure.refine_box=true")), "vibrate", 3))


@pytest.mark.parametrize(("example", "phase"), [("methanol", "temper"), ("dry_ice", "vibrate")])
def test_what_is_shared_between_launches_leaves_a_resumed_run_the_same_bits(example, phase):
    run, arrays = Fit(load(example)), {}
    steps_of(run, phase, 2)
    saved = encode(run.state, "state", lambda name, array: arrays.update({name: asnumpy(array).copy()}))
    problem = load(example)
    resumed = Fit(problem, decode(saved, arrays, problem.backend))
    for each in run, resumed:
        counted(each, 3)
    assert run.state.at.positions.get().tobytes() == resumed.state.at.positions.get().tobytes()


@pytest.mark.parametrize(("overrides", "limits"), [(["restraint=[]"], DESCENT), ([], RESTRAINED)])
def test_a_step_of_lbfgs_on_wave_vectors(overrides, limits):
    run = Fit(load("stealthy", *overrides))
    for phase in "coarse 1", "final":
        assert_within(limits, steps_of(run, phase, 10))


@pytest.mark.parametrize(("pair", "limits"), [(["A", "A"], DESCENT), (["A", "B"], (26, 4))])
def test_a_step_on_a_spectrum_with_poles_species_and_weights(pair, limits):
    """The poles of a cross-spectrum take one launch too many."""
    random, edges = np.random.default_rng(0), np.linspace(0.5, 2, 4)
    particles = {"positions": 9 * random.random((300, 3)), "weights": random.uniform(1, 2, 300)}
    shells = {"low": edges[:-1], "high": edges[1:], "y": np.ones((3, 3))}
    config = {
        "structure": particles | {"box": 9, "species": ["A", "B"] * 150, "length_unit": "none"},
        "target": [shells | {"name": "p", "kind": "P(k)", "poles": [0, 2, 4], "pair": pair}],
        "compute": {"device": "cuda"},
    }
    assert_within(limits, steps_of(Fit(mdopt.load(config)), "coarse 1", 3))
