"""Geometries with known answers, each of which has broken some pair-counting program."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from searches import assert_agrees, both_precisions, distances, small_case, value_and_gradient

from mdopt_kernels.cases import SKEWED
from mdopt_kernels.interface import System

ROOT_2 = 2**0.5


def assert_distances(backend, case, precision, expected):
    """The listing, the moments and the counts must all see just these pairs."""
    np.testing.assert_allclose(distances(backend, case, precision), expected, rtol=2e-6)
    pairs = case.search(backend, precision)
    moments = pairs.moments(case.grid).sum(axis=0)
    assert moments[:, 0].sum() == len(expected)
    total = case.grid.distance(np.arange(case.grid.cells) @ moments[:, 0] + moments[:, 1].sum())
    assert total == pytest.approx(np.sum(expected), rel=1e-5)
    if precision == "double":
        assert pairs.counts(np.array([0, case.grid.cutoff])).sum() == len(expected)


def test_uniform_points_give_n_choose_two_times_the_volume_share(backend):
    random = np.random.default_rng(0)
    cases = [small_case(50 * random.random((20, 3)), [50] * 3, 24.0) for _ in range(150)]
    pairs = np.mean([case.search(backend, "double").counts(np.array([0, 24.0])) for case in cases])
    assert pairs / (20 * 19 / 2 * 4 / 3 * np.pi * 24**3 / 50**3) == pytest.approx(1, abs=0.02)


def test_partials_of_a_lopsided_mixture(backend):
    species = (np.arange(1000) >= 100).astype(int)
    case = small_case(np.random.default_rng(0).random((1000, 3)), [1] * 3, 0.45, species=species)
    counts = case.search(backend, "double").counts(np.array([0, 0.45]))[:, 0]
    ideal = np.array([100 * 99 / 2, 100 * 900, 900 * 899 / 2]) * 4 / 3 * np.pi * 0.45**3
    np.testing.assert_allclose(counts / ideal, 1, atol=0.06)


@both_precisions
def test_skewed_cell(backend, precision):
    case = small_case([[8.029, 5.236, 5.067], [13.771, 5.666, 14.130]], SKEWED, 7.1)
    assert_distances(backend, case, precision, [6.09248, 6.09248, 7.00242])


@both_precisions
def test_one_particle_meets_its_own_images(backend, precision):
    case = small_case([[0.3, 0.9, -4.2]], [1] * 3, 1.5)
    assert_distances(backend, case, precision, [1] * 3 + [ROOT_2] * 6)
    assert backend.to_host(case.search(backend, precision).nearest()) == pytest.approx([1])
    np.testing.assert_allclose(value_and_gradient(backend, case, precision)[1], 0, atol=1e-4)


@both_precisions
@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("count", [1, 2])
def test_no_pairs_at_all(backend, precision, dimensions, count):
    case = small_case(5.0 * np.arange(count)[:, None] * np.ones(dimensions), [10] * dimensions, 2.0)
    pairs = case.search(backend, precision)
    assert not pairs.moments(case.grid).any()
    np.testing.assert_array_equal(
        value_and_gradient(backend, case, precision)[1], np.zeros((count, dimensions))
    )
    np.testing.assert_array_equal(backend.to_host(pairs.nearest()), np.full(count, 2.0))
    assert [column.shape for column in pairs.listing()] == [(0,), (0,), (0, dimensions)]


@both_precisions
def test_on_a_cell_edge(backend, precision):
    assert_distances(backend, small_case([[0, 0], [-1, 0]], [14.01, 14.02], 5.0), precision, [1])


@both_precisions
def test_just_outside_the_box(backend, precision):
    assert_distances(backend, small_case([[31.496, 3, 3], [1.198, 3, 3]], [31.298] * 3, 5.0), precision, [1])


@both_precisions
@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize(
    "start", [-1e-300, -1e-17, -1e-9, -0.0, 10.0, np.nextafter(10, 0), -10.0, 30 - 1e-15]
)
def test_coordinates_that_wrap_onto_a_face(backend, precision, axis, start):
    positions = np.full((3, 3), start)
    positions[1:, axis] = 1, 8.5
    assert_distances(backend, small_case(positions, [10] * 3, 2.0), precision, [1, 1.5])


@both_precisions
def test_all_particles_in_one_cell(backend, precision):
    case = small_case(50 + 0.5 * np.random.default_rng(0).random((400, 3)), [100] * 3, 5.0)
    assert case.search(backend, precision).moments(case.grid)[..., 0].sum() == 400 * 399 / 2
    assert_agrees(backend, case, precision)


@both_precisions
def test_coincident_particles_count_but_exert_no_force(backend, precision):
    case = small_case([[1, 1, 1], [1, 1, 1]], [10] * 3, 3.0)
    assert_distances(backend, case, precision, [0])
    value, gradient = value_and_gradient(backend, case, precision)
    assert value == pytest.approx(case.table()[0, 0, 0])
    assert not gradient.any()
    assert not backend.to_host(case.search(backend, precision).nearest()).any()


@both_precisions
def test_square_lattice(backend, precision):
    case = small_case(np.indices((10, 10)).reshape(2, -1).T, [10, 10], 1.6)
    assert_distances(backend, case, precision, [1] * 200 + [ROOT_2] * 200)


@both_precisions
def test_pairs_at_the_cutoff_are_left_out(backend, precision):
    case = small_case(np.indices((5, 5, 5)).reshape(3, -1).T, [5] * 3, 2.0)
    assert_distances(backend, case, precision, [1] * 375 + [ROOT_2] * 750 + [3**0.5] * 500)


@both_precisions
@pytest.mark.parametrize("gap", [1e-6, 1e-7, 3e-8, 1e-12, 3e-16])
def test_a_pair_just_inside_the_cutoff_stays_in_the_last_cell(backend, precision, gap):
    case = small_case([[0, 0, 0], [3 * (1 - gap), 0, 0]], [10] * 3, 3.0, species=np.array([1, 0]))
    moments = case.search(backend, precision).moments(case.grid)
    if precision == "double" or moments.any():
        np.testing.assert_allclose(moments[1, -1], 1, atol=2e-3)
    moments[1, -1] = 0
    assert not moments.any()


def test_bins_hold_their_low_edge_and_not_their_high_one(backend):
    starts = 10.0 * np.arange(6)[:, None] * [0, 1, 0]
    ends = starts + np.array([0.5, 1, 2, 2.5, 3, 3.5])[:, None] * [1, 0, 0]
    pairs = small_case(np.concatenate([starts, ends]), [60] * 3, 4.0).search(backend, "double")
    assert pairs.counts(np.array([1.0, 2, 3])).tolist() == [[1, 2]]


@both_precisions
def test_a_cutoff_a_billionth_of_the_box(backend, precision):
    centres = np.random.default_rng(0).integers(0, 2**20, (30, 3)).astype(float)
    case = small_case(np.concatenate([centres, centres - [0, 2.0**-11, 0]]), [2**20] * 3, 2.0**-10)
    assert_distances(backend, case, precision, [2.0**-11] * 30)


@both_precisions
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_coordinate_that_is_not_finite_is_refused(backend, precision, bad):
    case = small_case([[1, 1, 1], [2, bad, 2]], [10] * 3, 3.0)
    with pytest.raises(FloatingPointError):
        case.search(backend, precision).moments(case.grid)


@both_precisions
@pytest.mark.parametrize("huge", [1e18, -1e150])
def test_a_runaway_particle_corrupts_nothing(backend, precision, huge):
    case = small_case([[1, 1, 1], [2, 1, 1], [huge, huge / 3, 5]], [10.3] * 3, 3.0)
    assert case.search(backend, precision).moments(case.grid)[0, 66, 0] == 1
    assert np.isfinite(value_and_gradient(backend, case, precision)[1]).all()


@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_a_droplet_in_a_void_gets_narrower_columns_and_the_same_pairs(precision):
    from mdopt_kernels.cpu import CpuBackend
    from mdopt_kernels.cpu.layout import plan

    positions, box = 500 + 30 * np.random.default_rng(0).random((1500, 3)), 2000 * np.eye(3)
    pairs = CpuBackend(1).search(System(box), positions, 4.0, precision)
    assert pairs._layout.rows > 4 * plan(box, 1500, 4.0, precision)[0].rows
    first, second, _ = pairs.listing()
    assert sorted(zip(np.minimum(first, second), np.maximum(first, second), strict=True)) == sorted(
        KDTree(positions).query_pairs(4.0)
    )
