"""The back ends' array routines."""

import math

import numpy as np
import pytest
from scipy import stats

from mdopt_kernels.interface import MOST_TERMS

SHAPES = [(0,), (1,), (255,), (1001, 3), (70_001, 2)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("types", ["dd", "df", "fd", "ff"])
def test_dot(backend, shape, types):
    left, right = (np.random.default_rng(n).random(shape).astype(kind) for n, kind in enumerate(types))
    found = backend.dot(backend.to_device(left), backend.to_device(right))
    assert isinstance(found, float)
    assert found == pytest.approx(math.fsum((left.astype(float) * right).ravel()), rel=1e-12)


@pytest.mark.parametrize("shape", [(1001, 3), (70_001, 2)])
def test_many_dots_with_and_without_scales(backend, shape):
    random = np.random.default_rng(0)
    arrays = [random.random(shape).astype(kind) for kind in "dfdf"]
    scales = random.random((shape[0], 1))
    chosen = [(left, right, weighted) for left in range(3) for right in range(1, 4) for weighted in (0, 1)]
    there, own = [*map(backend.to_device, arrays)], backend.to_device(scales)
    found = backend.dots([(there[left], there[right], *[own] * weighted) for left, right, weighted in chosen])
    expected = [
        (scales ** (2 * weighted) * arrays[left] * arrays[right]).sum() for left, right, weighted in chosen
    ]
    assert found == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kinds", ["d", "fd", "d" + "f" * (MOST_TERMS - 1)])
def test_combine(backend, shape, kinds):
    terms = [
        (0.1 * n + 1, np.random.default_rng(n).random(shape).astype(kind)) for n, kind in enumerate(kinds)
    ]
    found = backend.combine([(factor, backend.to_device(array)) for factor, array in terms])
    expected = sum(factor * array.astype(float) for factor, array in terms)
    np.testing.assert_allclose(backend.to_host(found), expected, rtol=1e-14, strict=True)


def test_scales_weight_the_first_term_and_the_limit(backend):
    rows = [[[1.0, 100], [1, -100], [np.nan, 0]], [[0.25, 0], [0.25, 0], [0, 0]], [[1.0], [0.5], [1]]]
    first, second, scales = (backend.to_device(np.tile(each, (11_000, 1))) for each in rows)
    found = backend.to_host(backend.combine([(2.0, first), (1.0, second)], scales, 3.0))
    np.testing.assert_array_equal(found, np.tile([[2.25, 3], [0.75, -1.5], [np.nan, 0]], (11_000, 1)))


def test_rows_of_a_larger_array_are_vectors_too(backend):
    history = backend.to_device(np.arange(30.0).reshape(2, 5, 3))
    change = backend.combine([(1.0, history[1]), (-1.0, history[0])])
    assert backend.dots([(change, change), (history[0], change)]) == [15**3, 15 * sum(range(15))]


@pytest.mark.parametrize("shape", [(0,), (0, 3), (1,), (3000,), (3000, 3)])
@pytest.mark.parametrize("count", [1, 50, 5000])
def test_scatter_add(backend, shape, count):
    random = np.random.default_rng(0)
    rows = random.integers(0, count, shape[0])
    sizes = 10 ** random.uniform(-100, 100, count)  # a large row must not cost a small one its digits
    values = (random.standard_normal(shape).T * sizes[rows]).T
    expected = np.zeros((count, *shape[1:]))
    np.add.at(expected, rows, values)
    found = backend.to_host(backend.scatter_add(backend.to_device(rows), backend.to_device(values), count))
    assert found.dtype == np.float64
    np.testing.assert_allclose(found.T / sizes, expected.T / sizes, rtol=0, atol=1e-11, strict=True)


def test_scatter_add_passes_on_values_that_are_not_finite(backend):
    rows, values = np.array([0, 0, 1, 1, 2]), np.array([1, np.nan, np.inf, 1, 3])
    found = backend.to_host(backend.scatter_add(backend.to_device(rows), backend.to_device(values), 4))
    assert not np.isfinite(found[:2]).any()
    assert found[2:].tolist() == [3, 0]


def test_normal_numbers_are_normal_and_independent(backend):
    draws = [
        backend.to_host(backend.normal(*key, (6667, 3))) for key in [(1, 0), (1, 1), (2, 0), (2**70, 2**40)]
    ]
    for draw in draws:
        assert (draw.shape, draw.dtype) == ((6667, 3), np.float64)
        assert stats.kstest(draw.ravel(), "norm").pvalue > 1e-3
    series = [draw.ravel() for draw in draws] + [np.roll(draws[0], lag).ravel() for lag in (1, 2, 3, 4)]
    for power in (1, 2):
        np.testing.assert_allclose(np.corrcoef(np.array(series) ** power), np.eye(8), atol=0.03)
    np.testing.assert_array_equal(backend.to_host(backend.normal(1, 0, (6667, 3))), draws[0])


def test_arrays_survive_the_round_trip(backend):
    for array in (
        np.arange(12.0).reshape(3, 4).T,
        np.arange(5, dtype=np.int32)[::2],
        np.array([True, False]),
    ):
        there = backend.to_device(array)
        assert there.flags.c_contiguous
        np.testing.assert_array_equal(backend.to_host(there), array, strict=True)
