"""Rules on nearest neighbours: every back end against plain NumPy, and that against differences."""

import numpy as np
import pytest

from backends import only
from kernels.searches import both_precisions, fast_backends
from mdopt_kernels.cases import shell_cases
from mdopt_kernels.cpu import CpuBackend
from mdopt_kernels.reference import ReferenceBackend
from mdopt_kernels.selftest import TOLERANCE, liquid, shell_disagreement
from mdopt_kernels.shells import SUMS, Bending, Labels, Ranking, Wall

RULES = [
    Wall((0,), (0, 1), 3.0),
    Ranking((0,), (1,), 5.0, 3, 3.0, 4.0, 0.2, 0.3),
    Bending((1,), (0,), (0, 1), 4.5, 1.0, 1.9, 0.2, 1.6, 1.2),
]
SLOPES = np.random.default_rng(0).standard_normal((len(RULES), SUMS))


def results(backend, positions, box, precision="double"):
    labels = Labels(backend.to_device(np.arange(len(positions), dtype=np.int32) % 2), 2)
    shells = backend.shells(box, backend.to_device(positions), labels, RULES, precision)
    return shells.sums()(), backend.to_host(shells.pullback(SLOPES))


@fast_backends
@both_precisions
@pytest.mark.parametrize("name", shell_cases())
def test_agree_with_the_reference(backend, precision, name):
    assert max(shell_disagreement(backend, shell_cases()[name], precision).values()) < TOLERANCE[precision]


@pytest.mark.parametrize("count", [3, 60], ids=["own images", "liquid"])
def test_the_gradient_is_that_of_the_sums(backend, count):
    case, box = liquid(count), liquid(count).box * [0.8, 1, 1.2]
    direction = np.random.default_rng(1).standard_normal(case.positions.shape)
    ahead, behind = (results(backend, case.positions + step * direction, box)[0] for step in (1e-6, -1e-6))
    slope = (results(backend, case.positions, box)[1] * direction).sum()
    assert slope == pytest.approx(((ahead - behind) * SLOPES).sum() / 2e-6, rel=1e-6)


@fast_backends
def test_coincident_particles_give_finite_numbers(backend):
    case = liquid(40)
    positions = np.repeat(case.positions, 3, axis=0)
    (sums, gradient), (expected, _) = (
        results(each, positions, case.box) for each in (backend, ReferenceBackend())
    )
    np.testing.assert_allclose(sums, expected, rtol=1e-6)
    assert np.isfinite(gradient).all()


def test_any_number_of_cpu_threads():
    case = liquid(20_000)
    first, *others = (
        results(CpuBackend(threads), case.positions, case.box, "mixed") for threads in (1, 2, 5)
    )
    for other in others:
        np.testing.assert_equal(other, first)


@only("emulated")
def test_the_order_of_the_cards_threads_changes_nothing(backend, emulated_cupy):
    case = liquid(300)
    forwards = results(backend, case.positions, case.box, "mixed")
    emulated_cupy.machine.backwards = True
    np.testing.assert_equal(results(backend, case.positions, case.box, "mixed"), forwards)
