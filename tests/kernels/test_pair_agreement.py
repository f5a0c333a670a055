"""Every result of every back end against the all-pairs reference and SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree
from searches import assert_agrees, assert_close, both_precisions, fast_backends, random_case, small_case

from backends import only
from mdopt_kernels.cases import Case, hard_cases, spline_sums
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import Part, channel_of
from mdopt_kernels.reference import ReferenceBackend
from mdopt_kernels.selftest import liquid

HARD = hard_cases()


@fast_backends
@both_precisions
@pytest.mark.parametrize("name", HARD)
def test_hard_cases(backend, precision, name):
    assert_agrees(backend, HARD[name], precision)


@fast_backends
@both_precisions
@pytest.mark.parametrize("seed", range(36))
def test_random_cases(backend, precision, seed):
    assert_agrees(backend, random_case(seed), precision)


@fast_backends
@pytest.mark.parametrize("seed", range(6))
def test_each_moment_of_each_cell(backend, seed):
    case = random_case(seed)
    expected = case.search(ReferenceBackend(), "double").moments(case.grid)
    found = case.search(backend, "double").moments(case.grid)
    assert found.dtype == np.float64
    assert_close(found, expected, 1e-9)
    assert_close(spline_sums(case.search(backend, "mixed").moments(case.grid)), spline_sums(expected), 1e-3)


@fast_backends
@both_precisions
@pytest.mark.parametrize("grid", [Grid(7.0, 1200), Grid.logarithmic(7.0, 0.005, 0.002)], ids=["even", "log"])
def test_cells_without_pairs_hold_exactly_zero(backend, precision, grid):
    lattice = 2.0 * np.indices((7, 7, 7)).reshape(3, -1).T
    positions = lattice + 0.3 * np.random.default_rng(0).random(lattice.shape)
    moments = Case(positions, 14 * np.eye(3), grid).search(backend, precision).moments(grid)
    assert not moments[:, : int(grid.coordinate(1.69))].any()


@fast_backends
@pytest.mark.parametrize("seed", range(6))
def test_pullback_of_a_rough_table(backend, seed):
    case = random_case(seed)
    table = np.random.default_rng(seed).standard_normal(case.table().shape)
    found = backend.to_host(case.search(backend, "double").pullback(case.grid, table))
    assert_close(found, case.search(ReferenceBackend(), "double").pullback(case.grid, table), 1e-8)


@fast_backends
@both_precisions
@pytest.mark.parametrize("seed", range(6))
def test_listing_holds_each_pair_once(backend, precision, seed):
    case = random_case(seed)

    def canonical(backend):
        first, second, vectors = (backend.to_host(x) for x in case.search(backend, precision).listing())
        assert (first.dtype, second.dtype, vectors.dtype) == (np.int64, np.int64, np.float64)
        images = (vectors - case.positions[second] + case.positions[first]) @ np.linalg.inv(case.box)
        np.testing.assert_allclose(images, np.rint(images), atol=1e-6)
        images = np.rint(images).astype(int)
        return sorted(max((i, j, *n), (j, i, *-n)) for i, j, n in zip(first, second, images, strict=True))

    assert canonical(backend) == canonical(ReferenceBackend())


@pytest.mark.parametrize("sides", [(31.0, 27.0, 40.0), (50.0, 33.0)])
@pytest.mark.parametrize("edges", [np.linspace(0.7, 9, 84), np.geomspace(0.01, 9, 11)], ids=["even", "log"])
def test_counts_equal_scipy(backend, sides, edges):
    random = np.random.default_rng(4)
    count = 400 if backend.name == "reference" else 3000
    positions, species = random.random((count, len(sides))) * sides, random.integers(0, 2, count)
    found = small_case(positions, sides, 9.0, species=species).search(backend, "double").counts(edges)
    trees = [cKDTree(positions[species == kind], boxsize=sides) for kind in (0, 1)]
    for a, b in [(0, 0), (0, 1), (1, 1)]:
        expected = np.diff(trees[a].count_neighbors(trees[b], edges)) / (2 if a == b else 1)
        np.testing.assert_array_equal(found[channel_of(a, b)], expected)


@fast_backends
@both_precisions
def test_many_cells_against_scipy(backend, precision):
    case = liquid(300_000 if backend.name == "cuda" and backend.xp.__name__ == "cupy" else 6000)
    case = replace(case, grid=Grid(6.0, 300))
    tree = cKDTree(case.positions, boxsize=np.diag(case.box))
    pairs = case.search(backend, precision)
    expected = (tree.count_neighbors(tree, 6.0) - len(case.positions)) / 2
    assert pairs.moments(case.grid)[..., 0].sum() == pytest.approx(expected, rel=2e-6)
    nearest = np.minimum(tree.query(case.positions, 2)[0][:, 1], 6.0)
    np.testing.assert_allclose(backend.to_host(pairs.nearest()), nearest, rtol=1e-5)


@both_precisions
@pytest.mark.parametrize("total", [2, 3, 7])
@pytest.mark.parametrize("name", ["signed weights", "cutoff past the box", "clump in a void"])
def test_parts_add_up(backend, precision, total, name):
    case = HARD[name]
    case = replace(case, positions=case.positions[-120:])
    if case.species is not None:
        case = replace(case, species=case.species[-120:], weights=case.weights[-120:])
    grid, table, edges = case.grid, case.table(), np.linspace(0, case.grid.cutoff, 9)
    whole = case.search(backend, precision)
    parts = [case.search(backend, precision, Part(number, total)) for number in range(total)]
    assert_close(sum(part.moments(grid) for part in parts), whole.moments(grid), 1e-12)
    gradient = sum(backend.to_host(part.pullback(grid, table)) for part in parts)
    assert_close(
        gradient, backend.to_host(whole.pullback(grid, table)), 1e-5 if precision == "mixed" else 1e-12
    )
    if precision == "double":
        assert_close(sum(part.counts(edges) for part in parts), whole.counts(edges), 1e-12)
    np.testing.assert_array_equal(backend.to_host(parts[-1].nearest()), backend.to_host(whole.nearest()))
    assert len(parts[-1].listing().first) == len(whole.listing().first)


@fast_backends
def test_parts_share_the_work(backend):
    case = liquid(4000)
    shares = [case.search(backend, "mixed", Part(n, 3)).moments(case.grid)[..., 0].sum() for n in range(3)]
    assert max(shares) < 2 * min(shares)


@fast_backends
def test_each_close_pair_is_accurate_in_mixed_precision(backend):
    random = np.random.default_rng(5)
    centres = 1999.99 - 110.0 * np.indices((4, 4, 4)).reshape(3, -1).T
    steps = random.standard_normal(centres.shape)
    steps *= 0.01 / np.linalg.norm(steps, axis=1)[:, None]
    case = Case(
        np.concatenate([centres, centres + steps]), 2000 * np.eye(3), Grid.logarithmic(50, 0.005, 0.02)
    )
    pairs, table = case.search(backend, "mixed"), case.table()
    np.testing.assert_allclose(backend.to_host(pairs.nearest()), 0.01, rtol=1e-4)
    moments = pairs.moments(case.grid)[0]
    mean = (np.arange(case.grid.cells) @ moments[:, 0] + moments[:, 1].sum()) / len(centres)
    assert case.grid.distance(mean) == pytest.approx(0.01, rel=2e-5)
    expected = case.search(ReferenceBackend(), "double").pullback(case.grid, table)
    assert_close(backend.to_host(pairs.pullback(case.grid, table)), expected, 1e-4)


@fast_backends
@both_precisions
@pytest.mark.parametrize("size", [1e-30, 1e30])
def test_tables_and_weights_of_any_size(backend, precision, size):
    case = HARD["signed weights"]
    assert_agrees(backend, replace(case, weights=case.weights * size), precision)
    pairs, table = case.search(backend, precision), case.table()
    scaled = backend.to_host(pairs.pullback(case.grid, table * size**2))
    assert_close(scaled / size**2, backend.to_host(pairs.pullback(case.grid, table)), 1e-5)


@both_precisions
def test_zero_weights_and_a_zero_table_give_zeros(backend, precision):
    case = random_case(1)
    assert not backend.to_host(case.search(backend, precision).pullback(case.grid, 0 * case.table())).any()
    pairs = replace(case, weights=np.zeros(len(case.positions))).search(backend, precision)
    assert not pairs.moments(case.grid).any()
    assert not backend.to_host(pairs.pullback(case.grid, case.table())).any()


@only("cpu", "cuda")
def test_more_than_four_billion_pairs_in_one_cell(backend):
    count = 93_000
    positions = 1 + 1e-4 * np.random.default_rng(6).random((count, 3))
    positions[::2, 0] += 0.9
    case = Case(positions, 10 * np.eye(3), Grid(1.0, 1))
    moments = case.search(backend, "mixed").moments(case.grid)[0, 0]
    assert moments[0] == count * (count - 1) // 2 > 2**32
    np.testing.assert_allclose(moments[1:], (count // 2) ** 2 * 0.9 ** np.arange(1, 4), rtol=1e-3)


@fast_backends
@both_precisions
@pytest.mark.parametrize("weight", [None, -1.0])
def test_one_cell_holding_a_million_pairs(backend, precision, weight):
    half = 1100
    positions = np.ones((2 * half, 3))
    positions[half:, 0] += 0.96875
    weights = None if weight is None else np.repeat([1.0, weight], half)
    case = Case(positions, 10 * np.eye(3), Grid(1.0, 2), weights=weights)
    pairs = case.search(backend, precision)
    across = (weight or 1) * half**2
    expected = [[half * (half - 1), 0, 0, 0], across * 0.9375 ** np.arange(4)]
    assert_close(pairs.moments(case.grid)[0], expected, 1e-5)
    table = np.zeros((1, 2, 4))
    table[..., 1] = 0.3
    gradient = backend.to_host(pairs.pullback(case.grid, table))
    np.testing.assert_allclose(gradient[half:, 0], 0.6 * across / half, rtol=2e-5)
    if precision == "double":
        assert pairs.counts(np.array([0, 0.5, 1])).tolist() == [[half * (half - 1), across]]
