"""Pairs along a line of sight: every back end against all pairs, and that against differences."""

import numpy as np
import pytest

from backends import only
from kernels.searches import assert_close, both_precisions, fast_backends, random_case
from mdopt_kernels.cases import hard_cases
from mdopt_kernels.interface import Part
from mdopt_kernels.selftest import TOLERANCE, sighted_disagreement
from mdopt_kernels.sight import Sight

HARD = (
    "skewed box",
    "on cell faces",
    "coincident",
    "signed weights",
    "close pairs far out",
    "cutoff past the box",
)


def sights(case, axis):
    return Sight(axis), Sight(axis, 0.83 * case.grid.cutoff, 0.1 * case.grid.cutoff)


def seen(backend, case, sight, positions, part=Part()):  # noqa: B008
    reach = sight.reach(case.grid.cutoff)
    return backend.search(case.system(backend), backend.to_device(positions), reach, "double", part).along(
        sight
    )


@fast_backends
@both_precisions
def test_back_ends_agree(backend, precision):
    cases = [*map(hard_cases().get, HARD), *map(random_case, (1, 2, 5, 7))]
    for number, case in enumerate(cases):
        for sight in sights(case, number % 3):
            errors = sighted_disagreement(backend, case, sight, precision)
            assert max(errors.values()) < TOLERANCE[precision], (number, sight, errors)


@pytest.mark.parametrize("cylinder", [False, True])
def test_the_pullback_is_the_gradient(backend, cylinder):
    case = hard_cases()["skewed box"]
    sight, step = sights(case, 1)[cylinder], 1e-5 * np.random.default_rng(0).normal(size=case.positions.shape)
    table = case.table()[:, None] * np.array([0.3, 2, -3])[: sight.layers, None, None]
    up, down = (
        (table * seen(backend, case, sight, case.positions + each).moments(case.grid)).sum()
        for each in (step, -step)
    )
    gradient = backend.to_host(seen(backend, case, sight, case.positions).pullback(case.grid, table))
    assert (gradient * step).sum() == pytest.approx((up - down) / 2, rel=1e-5)


@only("cpu", "emulated", "cuda")
def test_parts_add_up(backend):
    case = hard_cases()["three species"]
    whole, *parts = (
        seen(backend, case, Sight(2), case.positions, part).moments(case.grid)
        for part in (Part(), Part(0, 2), Part(1, 2))
    )
    assert_close(sum(parts), whole, 1e-12)
