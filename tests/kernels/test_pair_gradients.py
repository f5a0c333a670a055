"""The adjoint against finite differences, and the symmetries it must have."""

from dataclasses import replace

import numpy as np
import pytest
from searches import assert_close, both_precisions, random_case, value_and_gradient

from mdopt_kernels.selftest import TOLERANCE

seeds = pytest.mark.parametrize("seed", range(6))


@pytest.mark.parametrize("seed", range(12))
def test_central_differences(backend, seed):
    case = random_case(seed, most=60)
    gradient = value_and_gradient(backend, case, "double")[1]
    direction = np.random.default_rng(seed).standard_normal(gradient.shape)
    direction += gradient / gradient.std()  # keeps the slope well away from zero
    step = 1e-7 * case.grid.cutoff
    ahead, behind = (
        value_and_gradient(backend, replace(case, positions=case.positions + shift * direction), "double")[0]
        for shift in (step, -step)
    )
    assert (ahead - behind) / (2 * step) == pytest.approx((gradient * direction).sum(), rel=1e-6, abs=0)


@seeds
def test_mixed_follows_double(backend, seed):
    case = random_case(seed + 100)
    mixed, double = (value_and_gradient(backend, case, precision)[1] for precision in ("mixed", "double"))
    assert mixed.dtype == double.dtype == np.float64
    assert_close(mixed, double, 1e-4)


@seeds
@both_precisions
def test_gradients_sum_to_zero(backend, precision, seed):
    gradient = value_and_gradient(backend, random_case(seed), precision)[1]
    assert np.abs(gradient.sum(axis=0)).max() < 0.01 * TOLERANCE[precision] * np.abs(gradient).sum()


@seeds
@both_precisions
def test_translations_lattice_shifts_and_permutations(backend, precision, seed):
    case, random = random_case(seed), np.random.default_rng(seed)
    order = random.permutation(len(case.positions))
    shifts = (random.integers(-5, 6, case.positions.shape) + random.random(len(case.box))) @ case.box
    moved = replace(
        case,
        positions=(case.positions + shifts)[order],
        species=None if case.species is None else case.species[order],
        weights=None if case.weights is None else case.weights[order],
    )
    value, gradient = value_and_gradient(backend, case, precision)
    moved_value, moved_gradient = value_and_gradient(backend, moved, precision)
    assert moved_value == pytest.approx(value, rel=TOLERANCE[precision], abs=0)
    assert_close(moved_gradient, gradient[order], TOLERANCE[precision])


@seeds
@both_precisions
def test_a_supercell_scales_the_sums_and_repeats_the_gradient(backend, precision, seed):
    case = random_case(seed, most=40)
    repeats = np.array([2, 3, 1][: len(case.box)])
    offsets = np.indices(repeats).reshape(len(repeats), -1).T @ case.box
    large = replace(
        case,
        positions=np.concatenate([case.positions + offset for offset in offsets]),
        box=case.box * repeats[:, None],
        species=None if case.species is None else np.tile(case.species, 6),
        weights=None if case.weights is None else np.tile(case.weights, 6),
    )
    value, gradient = value_and_gradient(backend, case, precision)
    large_value, large_gradient = value_and_gradient(backend, large, precision)
    assert large_value == pytest.approx(6 * value, rel=TOLERANCE[precision], abs=0)
    assert_close(large_gradient, np.tile(gradient, (6, 1)), TOLERANCE[precision])


@both_precisions
def test_a_search_answers_for_its_own_inputs(backend, precision):
    case = random_case(4)
    positions, table = backend.to_device(case.positions.copy()), case.table()
    pairs = backend.search(case.system(backend), positions, case.grid.cutoff, precision)
    np.testing.assert_array_equal(backend.to_host(positions), case.positions)
    positions *= 0.5
    value_and_gradient(backend, random_case(5), precision)
    value, gradient = value_and_gradient(backend, case, precision)
    for _ in range(2):
        assert (table * pairs.moments(case.grid)).sum() == value
        found = pairs.pullback(case.grid, table)
        np.testing.assert_array_equal(backend.to_host(found), gradient)
        found *= 0
    np.testing.assert_array_equal(table, case.table())
