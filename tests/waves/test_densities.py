"""The sums over wave vectors, on every back end and through `mdopt.structure_factor`."""

import numpy as np
import pytest

import mdopt
from backends import only
from mdopt.errors import InputError
from mdopt_kernels.cases import wave_cases
from mdopt_kernels.cpu import CpuBackend
from mdopt_kernels.interface import System
from mdopt_kernels.selftest import WAVE_TOLERANCE, wave_disagreement
from waves.truth import SKEWED, density, every_order, vectors

CASES = wave_cases()


def relative(found, expected):
    return np.abs(found - expected).max() / np.abs(expected).max()


def s_and_gradient(positions, box, orders, weights, cotangent):
    k = vectors(box, orders)
    terms = weights * np.exp(-1j * k @ positions.T)
    rho, norm = terms.sum(axis=1), np.square(weights).sum()
    return np.abs(rho) ** 2 / norm, 2 / norm * ((cotangent * rho.conj())[:, None] * terms).imag.T @ k


def test_the_reference_is_the_definition(backend):
    random, orders = np.random.default_rng(0), every_order(2, 3)
    positions, weights, species = random.random((60, 3)) @ SKEWED, random.random(60), np.arange(60) % 2
    system = System(SKEWED, backend.to_device(species.astype(np.int32)), 2, backend.to_device(weights))
    found, pullback = backend.waves(orders, 60, "exact")(system, backend.to_device(positions))

    def both(positions):
        return np.array([density(positions, SKEWED, orders, weights * (species == each)) for each in (0, 1)])

    assert relative(backend.to_host(found), both(positions)) < 1e-13
    cotangent, shift = random.normal(size=(2, len(orders), 2)) @ [1, 1j], 1e-6 * random.normal(size=(60, 3))
    change = np.vdot(cotangent, both(positions + shift) - both(positions - shift)).real / 2
    assert np.vdot(backend.to_host(pullback(backend.to_device(cotangent))), shift) == pytest.approx(
        change, 1e-7
    )


@only("cpu", "emulated", "cuda")
@pytest.mark.parametrize("accuracy", WAVE_TOLERANCE)
@pytest.mark.parametrize("name", CASES)
def test_agreement_with_the_direct_sum(backend, name, accuracy):
    assert max(wave_disagreement(backend, *CASES[name], accuracy).values()) < WAVE_TOLERANCE[accuracy]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_coordinate_that_is_not_finite_is_refused(backend, value):
    positions = np.ones((5, 3))
    positions[3, 2] = value
    waves, arguments = (
        backend.waves(every_order(1, 3), 5, "mixed"),
        (System(SKEWED), backend.to_device(positions)),
    )
    if backend.name == "cuda":  # which does not wait to find out
        assert np.isnan(waves(*arguments)[0].get()).all()
    else:
        with pytest.raises(FloatingPointError):
            waves(*arguments)


@pytest.mark.parametrize(("dimensions", "highest"), [(2, 150), (3, 18)])
def test_the_same_bits_on_any_number_of_threads(dimensions, highest):
    random, orders, count = np.random.default_rng(0), every_order(highest, dimensions), 40_000
    positions = random.random((count, dimensions))
    system = System(np.eye(dimensions), random.integers(0, 2, count, np.int32), 2, random.normal(size=count))

    def results(threads):
        densities, pullback = CpuBackend(threads).waves(orders, count, "mixed")(system, positions)
        return densities.tobytes(), pullback(densities).tobytes()

    assert len({results(threads) for threads in (1, 2, 3, 7)}) == 1


@pytest.mark.parametrize(("real", "allowed"), [(np.float32, 1e-5), (np.float64, 1e-9)])
@pytest.mark.parametrize(
    ("box", "orders"),
    [
        (SKEWED, every_order(4, 3)),
        (SKEWED[:2, :2], every_order(9, 2)),
        (SKEWED, 40 * every_order(2, 3)),
        (SKEWED, np.array([[1, 0, 0], [5000, -3, 7001]])),
    ],
    ids=["3D", "2D", "reflections of a supercell", "few and high"],
)
def test_the_structure_factor_and_its_pullback(box, orders, real, allowed):
    random = np.random.default_rng(1)
    positions = (random.uniform(-1, 2, (400, len(box))) @ box).astype(real)
    weights, cotangent = random.normal(size=400), random.normal(size=len(orders))
    s, pullback = mdopt.structure_factor(positions, box, orders, weights=weights)
    expected = s_and_gradient(positions.astype(float), box, orders, weights, cotangent)
    positions[:] = 0  # the pullback has its own
    for found, truth in zip((s, pullback(cotangent)), expected, strict=True):
        assert found.dtype == real and relative(found, truth) < allowed


def test_long_waves_of_many_particles_in_single_precision():
    """The mean density is then far above the waves, and must not drown them."""
    positions, orders = np.random.default_rng(2).random((200_000, 2), np.float32), every_order(1, 2)[:4]
    s, pullback = mdopt.structure_factor(positions, 1.0, orders)
    expected = s_and_gradient(positions.astype(float), np.eye(2), orders, np.ones(200_000), np.ones(4))
    assert max(map(relative, (s, pullback(np.ones(4))), expected)) < 1e-5


def test_a_lattice_has_only_its_bragg_peaks():
    orders = every_order(7, 2)
    s, _ = mdopt.structure_factor(np.indices((6, 6)).reshape(2, -1).T + 0.3, 6, orders)
    np.testing.assert_allclose(s, 36 * (orders % 6 == 0).all(axis=1), 1e-9, 1e-18)


def test_no_orders_give_nothing():
    s, pullback = mdopt.structure_factor(np.ones((4, 2)), 3, np.empty((0, 2), int))
    assert s.shape == (0,) and not pullback(s).any()


@only("emulated", "cuda")
def test_arrays_on_a_card_stay_there(backend):
    positions, orders = np.random.default_rng(3).random((200, 3)) @ SKEWED, every_order(2, 3)
    s, pullback = mdopt.structure_factor(backend.to_device(positions), SKEWED, orders)
    expected = s_and_gradient(positions, SKEWED, orders, np.ones(200), s.get())
    assert max(map(relative, (s.get(), pullback(s).get()), expected)) < 1e-9


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"orders": [[0.5, 1]]}, "whole numbers"),
        ({"orders": [[np.nan, 1]]}, "whole numbers"),
        ({"orders": [1, 2]}, r"Give \(M, 2\)"),
        ({"weights": [0, 0, 0]}, "S is undefined"),
        ({"positions": [[0, 0], [1, np.nan], [2, 2]]}, "not finite"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(InputError, match=message):
        mdopt.structure_factor(**{"positions": np.ones((3, 2)), "box": 3, "orders": [[1, 0]]} | change)
