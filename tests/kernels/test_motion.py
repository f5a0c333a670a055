"""The limits and the Langevin step of every back end."""

import numpy as np
import pytest
from scipy import stats

from backends import only
from mdopt_kernels.interface import Bath, Limits
from mdopt_kernels.selftest import motion_disagreement

NOISE_ALONE = Bath(0, 0, 1, 0)


def noise_of(backend, shape, *key):
    zeros = backend.xp.zeros(shape)
    return backend.to_host(backend.langevin(Limits(), NOISE_ALONE, zeros, None, zeros, *key).velocities)


def test_the_kernels_agree_with_the_array_code(backend):
    assert max(motion_disagreement(backend).values()) < 1e-12


@only("cpu")
@pytest.mark.parametrize("key", [(1, 0), (2**70, 2**40)])
def test_the_noise_on_the_cpu_is_numpys_down_to_the_tails(backend, key):
    expected = np.random.default_rng([*key, 1]).standard_normal((100_000, 3))
    assert abs(expected).max() > 4
    np.testing.assert_allclose(noise_of(backend, expected.shape, *key), expected, rtol=1e-10)


def test_the_noise_is_normal_and_independent(backend):
    draws = [noise_of(backend, (10_000, 3), *key) for key in [(1, 0), (1, 1), (2, 0)]]
    series = np.concatenate([*draws, np.roll(draws[0], 1, axis=0)], axis=1).T
    assert stats.kstest(np.ravel(draws), "norm").pvalue > 1e-3
    for power in (1, 2):
        np.testing.assert_allclose(np.corrcoef(series**power), np.eye(12), atol=0.04)


def test_a_particle_bounces_off_its_tether_and_a_fixed_one_has_no_heat(backend):
    home, velocities = backend.xp.zeros((3, 2)), backend.to_device(np.array([[3.0, 4], [1, 0], [2, 2]]))
    limits = Limits(home, 2.0, backend.to_device(np.array([0, 0, 1], np.int32)))
    moved = backend.langevin(limits, Bath(1, 0, 1, 0), home, velocities, home, 0, 0)
    np.testing.assert_allclose(backend.to_host(moved.positions), [[1.2, 1.6], [1, 0], [0, 0]])
    np.testing.assert_allclose(backend.to_host(moved.velocities)[:2], [[-3, -4], [1, 0]])
    assert moved.heat == pytest.approx(1)  # the first one's motion is all along its taut tether


@pytest.mark.parametrize("wrong", [np.nan, np.inf])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_force_that_is_not_finite_is_reported(backend, wrong):
    zeros, force = backend.xp.zeros((600, 3)), np.zeros((600, 3))
    force[599, 2] = wrong
    assert not backend.langevin(Limits(), NOISE_ALONE, zeros, zeros, backend.to_device(force), 0, 0).finite


@only("cpu", "emulated", "cuda")
def test_arrays_of_the_wrong_shape_never_reach_a_kernel(backend):
    right, short = backend.xp.zeros((5, 3)), backend.xp.zeros((4, 3))
    for limits, bath, force in [
        (Limits(), NOISE_ALONE, short),
        (Limits(short, 1.0), NOISE_ALONE, right),
        (Limits(), Bath(0, 0, 1, 0, backend.xp.ones(4)), right),
    ]:
        with pytest.raises(ValueError, match="shapes"):
            backend.langevin(limits, bath, right, None, force, 0, 0)
