"""Inputs and checks that the back-end suite shares."""

import numpy as np
import pytest

from backends import only
from mdopt_kernels.cases import Case
from mdopt_kernels.grid import Grid
from mdopt_kernels.selftest import TOLERANCE, disagreement

both_precisions = pytest.mark.parametrize("precision", ["mixed", "double"])
fast_backends = only("cpu", "emulated", "cuda")


def small_case(positions, box, cutoff, **more):
    box = np.array(box, float)
    return Case(np.array(positions, float), np.diag(box) if box.ndim == 1 else box, Grid(cutoff, 200), **more)


def random_case(seed, most=150):
    """Any dimension, box shape, length unit, cutoff, grid, clustering, species and weights."""
    random = np.random.default_rng(seed)
    dimensions = 2 if seed % 3 == 0 else 3
    box = np.diag(random.uniform(0.4, 1.6, dimensions))
    if seed % 2:
        box += np.tril(random.uniform(-1, 1, box.shape), -1)
        box = box @ np.linalg.qr(random.standard_normal(box.shape))[0] * random.choice([-1, 1])
    unit = 10 ** random.uniform(-3, 3)
    box *= unit
    reach = 10 ** random.uniform(-1.1, 0.15)
    count = int(random.integers(most // 2, most)) if reach < 0.5 else int(random.integers(2, 25))
    fractions = random.random((count, dimensions))
    if random.random() < 0.4:
        fractions[::2] = random.integers(0, 2, dimensions) + 0.2 * reach * (fractions[::2] - 0.5)
    fractions += random.integers(-3, 4, fractions.shape) * (random.random() < 0.5)
    cutoff = reach * unit
    logarithmic = random.random() < 0.4
    return Case(
        fractions @ box,
        box,
        Grid.logarithmic(cutoff, cutoff / 300, 0.03)
        if logarithmic
        else Grid(cutoff, int(random.integers(50, 900))),
        random.integers(0, random.integers(2, 5), count) if random.random() < 0.5 else None,
        random.normal(0.5, 1, count) * 10 ** random.uniform(-4, 4) if random.random() < 0.5 else None,
    )


def assert_agrees(backend, case, precision):
    errors = disagreement(backend, case, precision)
    assert max(errors.values()) < TOLERANCE[precision], errors


def assert_close(found, expected, tolerance):
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def distances(backend, case, precision):
    return np.sort(np.linalg.norm(backend.to_host(case.search(backend, precision).listing().vectors), axis=1))


def value_and_gradient(backend, case, precision):
    pairs, table = case.search(backend, precision), case.table()
    return (table * pairs.moments(case.grid)).sum(), backend.to_host(pairs.pullback(case.grid, table))


def every_result(backend, case, precision):
    pairs = case.search(backend, precision)
    on_device = [pairs.pullback(case.grid, case.table()), pairs.nearest(), *pairs.listing()]
    counts = pairs.counts(np.linspace(0, case.grid.cutoff, 30)) if precision == "double" else None
    return [pairs.moments(case.grid), counts, *map(backend.to_host, on_device)]
