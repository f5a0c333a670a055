"""The launches and waits of whole steps of the examples, shrunk. Neither grows with the particles."""

from pathlib import Path

import numpy as np
import pytest
from steps import counted

import mdopt
from mdopt.config.reading import read_config
from mdopt.solve.fitting import Fit
from mdopt.solve.phases.vibration import _LESSON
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


@pytest.mark.parametrize(("example", "phase"), [("boron_oxide", "anneal"), ("molten_salt", "temper")])
def test_a_step_of_annealing_or_tempering(example, phase, monkeypatch):
    """With a recount of the far pairs among them."""
    monkeypatch.setattr("mdopt.solve.near_field._RECOUNT_EVERY", 5)
    assert_within(THERMAL, steps_of(Fit(load(example)), phase, 22))


@pytest.mark.parametrize("overrides", [[], [HELD]])
def test_a_step_of_sampling(overrides):
    chain = Chain(load("argon", *overrides))
    chain.advance()
    for phase in "warm up", "equilibrate", "draw":
        assert_within(THERMAL, steps_of(chain, phase, 3))


def test_a_step_of_a_crystal():
    """Its springs are tuned between lessons, which is no step of motion."""
    run = Fit(load("nickel"))
    assert_within(THERMAL, steps_of(run, "vibrate", _LESSON - 1))
    assert_within(DESCENT, steps_of(run, "final", 2))


@pytest.mark.parametrize(
    ("example", "overrides", "phase", "waits"),
    [
        ("methanol", [], "temper", THERMAL[1]),
        ("nickel", ['restraint=[{kind="min_distance",distance=2}]'], "vibrate", THERMAL[1]),
        ("stealthy", [], "coarse 1", DESCENT[1]),
    ],
)
def test_the_waits_of_steps_that_need_more_launches(example, overrides, phase, waits):
    assert_within((np.inf, waits), steps_of(Fit(load(example, *overrides)), phase, 3))


def test_the_waits_of_a_spectrum_do_not_grow_with_poles_species_or_weights():
    random, edges = np.random.default_rng(0), np.linspace(0.5, 2, 4)
    particles = {"positions": 9 * random.random((300, 3)), "weights": random.uniform(1, 2, 300)}
    shells = {"low": edges[:-1], "high": edges[1:], "y": np.ones((3, 3))}
    config = {
        "structure": particles | {"box": 9, "species": ["A", "B"] * 150, "length_unit": "none"},
        "target": [shells | {"name": "p", "kind": "P(k)", "poles": [0, 2, 4], "pair": ["A", "A"]}],
        "compute": {"device": "cuda"},
    }
    assert_within((np.inf, DESCENT[1]), steps_of(Fit(mdopt.load(config)), "coarse 1", 3))
