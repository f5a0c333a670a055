"""The Gram-matrix form of L-BFGS against the dense BFGS update."""

import math
from dataclasses import replace

import numpy as np
import pytest

from mdopt.solve.optimizers import lbfgs
from mdopt.solve.optimizers.base import Landscape

SHAPE = 12, 2
RANDOM = np.random.default_rng(0)
ROOT = RANDOM.standard_normal((24, 24))


def landscape_on(backend, scaled, storage=np.float64):
    def evaluate(positions):  # rippled, so that some trials fail and some secants are not kept
        x = backend.to_host(positions).ravel()
        loss, gradient = (
            0.5 * x @ ROOT @ ROOT.T @ x + 9 * np.cos(3 * x).sum(),
            ROOT @ ROOT.T @ x - 27 * np.sin(3 * x),
        )
        return float(loss), backend.to_device(gradient.reshape(SHAPE))

    def scales(positions):
        return backend.to_device(0.7 + 0.3 * np.cos(backend.to_host(positions)[:, :1]))

    return Landscape(backend, evaluate, lambda x: x, 0.5, scales if scaled else None, storage)


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("storage", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
def test_the_direction_is_that_of_the_dense_update(backend, scaled, storage, tolerance):
    landscape, host, lengths, skipped = landscape_on(backend, scaled, storage), backend.to_host, set(), 0
    positions, memory = backend.to_device(0.01 * ROOT[0].reshape(SHAPE)), None
    for _ in range(35):
        newest = memory and memory.history[-1:]
        positions, memory = lbfgs.step(positions, memory, landscape)
        if memory.failures:
            continue
        scales = host(landscape.scales(positions)).repeat(2) if scaled else np.ones(24)
        inverse = np.diag(memory.rate * scales**2)
        for secant in memory.history:
            s, y = (host(each).ravel().astype(float) for each in (secant.shift, secant.change))
            turn = np.eye(24) - np.outer(s, y) / (s @ y)
            inverse = turn @ inverse @ turn.T + np.outer(s, s) / (s @ y)
        if newest is not None and memory.history and not (newest and newest[0] is memory.history[-1]):
            assert memory.rate == pytest.approx(s @ y / (y @ (scales**2 * y)), rel=tolerance)
        else:
            skipped += 1
        expected = np.clip(-inverse @ host(memory.gradient).ravel(), -0.5 * scales, 0.5 * scales)
        assert np.abs(host(memory.direction).ravel() - expected).max() < tolerance * np.abs(expected).max()
        lengths.add(len(memory.history))
    assert lengths == set(range(lbfgs.HISTORY + 1)) and skipped > 1


def test_a_history_without_its_gram_matrix_goes_on_alike(backend):
    landscape, positions, memory = (
        landscape_on(backend, False),
        backend.to_device(ROOT[1].reshape(SHAPE)),
        None,
    )
    for _ in range(14):
        positions, memory = lbfgs.step(positions, memory, landscape)
    bare = replace(memory, history=[replace(each, slope=math.nan, later=[]) for each in memory.history])
    assert len(bare.history) == lbfgs.HISTORY
    found, expected = (
        backend.to_host(lbfgs.step(positions, each, landscape)[1].direction) for each in (bare, memory)
    )
    np.testing.assert_allclose(found, expected, rtol=1e-9)
