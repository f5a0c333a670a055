import numpy as np
import pytest
from all_pairs import LENNARD_JONES, SKEWED, SQUARE, points

import mdopt

START = points(120)


def hinge(positions):
    excess = np.maximum(positions - START.astype(positions.dtype), 0)
    return excess.sum(), lambda cotangent: cotangent * (excess > 0).astype(positions.dtype)


def anchor(positions):
    shift = positions - START.astype(positions.dtype)
    return (shift**2).sum(), lambda cotangent: 2 * cotangent * shift


def single_inside(positions):
    single = positions.astype(np.float32)
    return 1.1 * float(np.sin(9 * single).sum()), lambda cotangent: 9.9 * cotangent * np.cos(9.0 * positions)


def only_single(positions):
    if positions.dtype != np.float32:
        raise TypeError("float32 only")
    return np.sin(9 * positions).sum(), lambda cotangent: 9 * cotangent * np.cos(9 * positions)


RIGHT = {
    "scalar": lambda x: (np.sin(x).sum(), lambda c: c * np.cos(x)),
    "array": lambda x: (x.T @ x, lambda c: x @ (c + c.T)),
    "large constant": lambda x: (1e5 + (x**3).sum(), lambda c: 3 * c * x**2),
    "tiny": lambda x: (1e-20 * (x**3).sum(), lambda c: 3e-20 * c * x**2),
    "rapid": lambda x: (np.sin(3000 * x).sum(), lambda c: 3000 * c * np.cos(3000 * x)),
    "level at the start": anchor,
    "kink at the start": hinge,
    "float32 inside": single_inside,
    "histogram": lambda x: mdopt.pair_histogram(x, SKEWED, np.linspace(0, 0.3, 11)),
    "jump at the cutoff": lambda x: mdopt.pair_sum(*SQUARE, x, 1, 0.3),
    "singular": lambda x, potential=mdopt.PairSum(*LENNARD_JONES, 0.3): potential(x, 1),  # noqa: B008
}
MISTAKES = {
    "sign": lambda pullback, c: -pullback(c),
    "1% high": lambda pullback, c: 1.01 * pullback(c),
    "1% low": lambda pullback, c: 0.99 * pullback(c),
    "ignored cotangent": lambda pullback, c: pullback(np.ones_like(c)),
    "transposed": lambda pullback, c: pullback(c).T,
    "zeros": lambda pullback, c: 0 * pullback(c),
    "missing axis": lambda pullback, c: pullback(c) * [1, 1, 0],
}


def spoiled(term, mistake):
    def wrong(positions):
        value, pullback = term(positions)
        return value, lambda cotangent: mistake(pullback, cotangent)

    return wrong


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", RIGHT)
def test_passes_the_right_rule_and_fails_every_wrong_one(name, dtype):
    positions = START.astype(dtype)
    mdopt.check_gradient(RIGHT[name], positions)
    for mistake in MISTAKES.values():
        with pytest.raises(mdopt.GradientError):
            mdopt.check_gradient(spoiled(RIGHT[name], mistake), positions)
    np.testing.assert_array_equal(positions, START.astype(dtype))


@pytest.mark.parametrize("seed", range(8))
def test_float32_alone_shows_an_error_of_one_percent(seed):
    positions = points(10 * 2**seed, seed=seed).astype(np.float32)
    mdopt.check_gradient(only_single, positions)
    with pytest.raises(mdopt.GradientError, match="is wrong"):
        mdopt.check_gradient(spoiled(only_single, MISTAKES["1% high"]), positions)


def test_one_wrong_particle_among_many_shows():
    mask = (np.arange(20_000) != 77)[:, None]
    with pytest.raises(mdopt.GradientError, match="is wrong"):
        mdopt.check_gradient(spoiled(RIGHT["scalar"], lambda pullback, c: mask * pullback(c)), points(20_000))


def test_a_constant_passes_and_noise_does_not():
    mdopt.check_gradient(lambda x: (3.0, lambda c: np.zeros_like(x)), START)
    random = np.random.default_rng(0)
    with pytest.raises(mdopt.GradientError, match="could not be confirmed"):
        mdopt.check_gradient(lambda x: (x.sum() + 9 * random.normal(), lambda c: c + 0 * x), START)


def test_a_shared_buffer_shows():
    saved = np.empty_like(START)

    def buffered(positions):
        saved[:] = positions
        return (saved**2).sum(), lambda cotangent: 2 * cotangent * saved

    with pytest.raises(mdopt.GradientError, match=r"`buffered` changes its answer"):
        mdopt.check_gradient(buffered, START)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        (None, "expected a function"),
        (lambda x: 1.0, r"returned a float. Return \(value, pullback\)"),
        (lambda x: (1.0, x), r"returned \(a float, an array of float64 with shape \(120, 3\)\)"),
        (lambda x: ("one", lambda c: x), "is a str; expected a real number"),
        (lambda x: (1j, lambda c: x), "expected a real number"),
        (lambda x: (1.0, lambda c: None), "is None; expected"),
        (lambda x: (1.0, lambda: x), "pullback of term `<lambda>` raised TypeError"),
        (lambda x: (1.0, lambda c: x.ravel()), r"shape \(360,\); expected that of the positions, \(120, 3\)"),
        (lambda x: (np.nan, lambda c: x), "value of term `<lambda>` is not finite"),
        (lambda x: 1 / 0, r"raised ZeroDivisionError.*test_checker.py, line"),
    ],
)
def test_broken_contracts_say_what_was_expected(term, message):
    with pytest.raises(mdopt.GradientError, match=message):
        mdopt.check_gradient(term, START)
