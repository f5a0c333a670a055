"""The CUDA back end's host code: launches, layouts, memory, traffic and several cards."""

import math
from dataclasses import replace

import numpy as np
import pytest

from backends import only
from mdopt_kernels.cases import Case, hard_cases, wave_cases
from mdopt_kernels.cuda import CudaBackend
from mdopt_kernels.cuda.card import Card
from mdopt_kernels.cuda.layout import BUCKETS_PER_PARTICLE, layout_of
from mdopt_kernels.cuda.program import Program
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import DeviceError
from mdopt_kernels.mesh import Mesh
from mdopt_kernels.reference import ReferenceBackend
from mdopt_kernels.selftest import WAVE_TOLERANCE, evaluator, liquid, wave_disagreement
from mdopt_kernels.shells import Labels, Wall

pytestmark = pytest.mark.cuda
both_cupys = only("emulated", "cuda")


def cube(side):
    return tuple(map(tuple, side * np.eye(3)))


@both_cupys
def test_the_launcher_refuses_wrong_arguments(backend):
    program, good = Program(Card(), "mixed"), backend.xp.ones(8)
    for arguments, message in [
        ((1, 2, 8), "takes 4 arguments"),
        ((1, 2, 8, good.astype(np.float32)), "`numbers`.*float64"),
        ((1, 2, 4, good[::2]), "`numbers`.*contiguous"),
        ((1, 2, 8, np.ones(8)), "`numbers`.*array on GPU"),
        ((1, 2, 8.0, good), "`count`"),
    ]:
        with pytest.raises(TypeError, match=message):
            program.launch("draw_normal", 1, *arguments)
    with pytest.raises(OverflowError):
        program.launch("fill_buckets", 1, 2**31, *[None] * 5, 0, None, None)
    totals = backend.xp.ones((8, 2), np.uint64) * backend.to_device(np.array([1, 0], np.uint64))
    program.launch("finish_sums", 1, totals, 1, 8, 1, 3, good)  # an integer for a double is converted
    assert good.get().tolist() == [3] * 8
    for wrong in (good[::2], good.astype(np.int64)):  # addresses inside a struct
        with pytest.raises(TypeError, match="contiguous array of float64"):
            backend.dot(wrong, wrong)


@both_cupys
def test_arrays_of_the_wrong_shape_never_reach_a_kernel(backend):
    xp, case = backend.xp, hard_cases()["signed weights"]
    with pytest.raises(ValueError, match="shapes"):
        replace(case, weights=case.weights[:-1]).search(backend, "mixed")
    with pytest.raises(ValueError, match="table"):
        case.search(backend, "mixed").pullback(case.grid, case.table()[:1])
    with pytest.raises(ValueError, match="shapes"):
        backend.dot(xp.ones(3), xp.ones(4))
    with pytest.raises(ValueError, match="shapes"):
        backend.combine([(1.0, xp.ones((4, 3)))], xp.ones((3, 1)))
    for row in (-1, 3):
        assert np.isnan(backend.scatter_add(xp.full(1, row), xp.ones(1), 3).get()).all()


@both_cupys
@pytest.mark.parametrize("count", [0, 1, 127, 128, 129, 1025, 70_001, 600_000])
def test_scan(backend, count):
    values = np.random.default_rng(count).integers(0, 9, count, np.int32)
    on_card = backend.to_device(values)
    assert Program(Card(), "mixed").scan(on_card) == values.sum()
    np.testing.assert_array_equal(on_card.get(), values.cumsum() - values)


@both_cupys
def test_normal_numbers_come_from_numpys_philox(backend):
    key = np.random.SeedSequence([5, 6, 1]).generate_state(2, np.uint64)
    first, second = np.random.Generator(np.random.Philox(key=key)).random((500, 2)).T
    expected = np.sqrt(-2 * np.log1p(-first)) * np.exp(2j * np.pi * second)
    np.testing.assert_allclose(backend.normal(5, 6, (1000,)).get(), expected.view(float), atol=1e-12)


@both_cupys
@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_no_particles(backend, precision):
    case = Case(np.zeros((0, 3)), np.eye(3), Grid(0.3, 10), weights=np.zeros(0))
    pairs = case.search(backend, precision)
    assert not pairs.moments(case.grid).any()
    assert pairs.pullback(case.grid, case.table()).shape == pairs.listing().vectors.shape == (0, 3)


@both_cupys
def test_a_box_too_long_for_float32_places(backend):
    positions = np.random.default_rng(0).random((60, 3)) * [1, 1, 20] + [0, 0, 3e6 - 10]
    for count in (60, 1_000_000):
        assert layout_of(((1, 0, 0), (0, 1, 0), (0, 0, 3e6)), count, 1.2, "mixed").precision == "double"
    case = Case(positions, np.diag([1, 1, 3e6]), Grid(1.2, 50))
    found, expected = (
        case.search(each, "mixed").moments(case.grid) for each in (backend, ReferenceBackend())
    )
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("count", "side", "cutoff"),
    [(10**6, 360.7, 15.0), (24_000, 71.3, 20.0), (6 * 10**6, 4309.0, 50.0), (3000, 35.6, 2.0)],
)
def test_usual_systems_get_the_float32_kernels(count, side, cutoff):
    assert layout_of(cube(side), count, cutoff, "mixed").precision == "mixed"


@pytest.mark.parametrize("cutoff", [1e-3, 0.1, 1.0, 8.0])
def test_cells_stay_as_narrow_as_the_cutoff_in_linear_memory(cutoff):
    layout = layout_of(cube(2000.0), 600_000, cutoff, "mixed")
    assert 600_000 < layout.buckets <= BUCKETS_PER_PARTICLE * 601_000
    assert layout.mesh["width"].max() * layout.quantum < 1.01 * cutoff


@pytest.mark.parametrize("precision", ["mixed", "double"])
def test_memory_and_traffic_of_an_evaluation(emulated_cupy, precision):
    machine, backend, count = emulated_cupy.machine, CudaBackend(), 5000
    case = replace(liquid(count), grid=Grid(9.0, 100), weights=np.ones(count))
    before = machine.bytes_held
    evaluate = evaluator(backend, case, precision)
    machine.bytes_to_device = machine.bytes_to_host = 0
    evaluate()
    assert 100 < (machine.peak_bytes - before) / count < 200
    assert machine.bytes_to_device <= 100 * 4 * 8  # the table
    assert machine.bytes_to_host <= 100 * 4 * 8 + 40  # the moments and a few scalars


def test_work_stays_on_its_own_card(emulated_cupy):
    backend, case = CudaBackend(1), hard_cases()["signed weights"]
    pairs = case.search(backend, "double")
    gradient = pairs.pullback(case.grid, case.table())
    assert {array.device.id for array in (gradient, pairs.nearest(), *pairs.listing())} == {1}
    assert backend.dot(gradient, gradient) > 0
    assert emulated_cupy.cuda.runtime.getDevice() == 0
    with pytest.raises(TypeError, match="GPU 0"):
        CudaBackend().dot(gradient, gradient)


@both_cupys
def test_coordinates_that_are_not_finite_spoil_no_other_search_and_make_no_clump(backend):
    good = liquid(600)
    bad = replace(good, positions=np.full((600, 3), np.nan))
    spoilt, sound = bad.search(backend, "double"), good.search(backend, "double")
    assert sound.moments(good.grid).any() and np.isnan(spoilt.nearest().get()).all()
    assert np.diff(spoilt._cells.starts.get()).max() < 10  # or a million would take hours to be refused
    assert np.isnan(spoilt.pullback(good.grid, good.table()).get()).all()
    labels, rules = Labels(backend.xp.zeros(600, np.int32), 1), [Wall((0,), (0,), 3.0)]
    shells = backend.shells(bad.box, backend.to_device(bad.positions), labels, rules, "double")
    assert np.isnan(shells.pullback(np.ones((1, 4))).get()).all()
    for use in (lambda: spoilt.counts(np.array([0.0, 1])), spoilt.listing):
        with pytest.raises(FloatingPointError):
            use()


@both_cupys
def test_a_cell_list_is_shared_only_inside_the_block_and_where_it_fits(backend):
    case = liquid(600)
    positions, system = backend.to_device(case.positions), case.system(backend)

    def starts(system=system, positions=positions, cutoff=8.0, precision="mixed"):
        return backend.search(system, positions, cutoff, precision)._cells.starts

    for change in (
        {"positions": positions + 1},
        {"system": replace(system, box=1.1 * case.box)},
        {"cutoff": 8.1},
        {"cutoff": 0.1},
        {"precision": "double"},
    ):
        with backend.sharing(positions):
            assert (first := starts()) is starts(cutoff=3.0) and first is not starts(**change)
    with backend.sharing(positions):
        first = starts()
    assert first is not starts()


@both_cupys
def test_rules_on_a_shared_cell_list(backend):
    case, rules = hard_cases()["signed weights"], [Wall((0,), (0, 1), 2.0), Wall((1,), (1,), 1.5)]
    results = []
    for own in backend, ReferenceBackend():
        positions, system = own.to_device(case.positions), case.system(own)
        with own.sharing(positions):
            own.search(replace(system, species=None, species_count=1), positions, 7.0, "mixed")
            shells = own.shells(
                case.box, positions, Labels(system.species, system.species_count), rules, "mixed"
            )
        results.append([shells.sums()(), own.to_host(shells.pullback(np.ones((2, 4))))])
    for found, expected in zip(*results, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5 * abs(expected).max())
        assert expected.any()


def test_the_slate_is_not_trusted_after_an_error_nor_on_another_stream(emulated_cupy):
    slate = Card().slate
    with pytest.raises(KeyboardInterrupt), slate.lent(5) as words:
        words.fill(1)
        raise KeyboardInterrupt
    for emulated_cupy.machine.stream, count, fills in (0, 5, 1), (0, 3, 0), (0, 6, 1), (7, 6, 1):
        with emulated_cupy.machine.counting() as counts, slate.lent(count) as words:
            assert words.get().tolist() == [0] * count
        assert counts.totals[0] == fills


@both_cupys
def test_species_whose_meshes_are_too_large_for_one_batch(backend, monkeypatch):
    case, orders = wave_cases()["waves, signed weights"]
    case = replace(case, species=np.arange(len(case.positions), dtype=np.int32) % 3)
    points = math.prod(Mesh(orders, len(case.positions), "mixed").shape)
    monkeypatch.setattr("mdopt_kernels.cuda.waves._BATCH", 2 * points)
    assert case.system(backend).species_count == 3
    assert max(wave_disagreement(backend, case, orders, "mixed").values()) < WAVE_TOLERANCE["mixed"]


@both_cupys
def test_a_mesh_beyond_the_sizes_of_cufft_is_refused(backend):
    with pytest.raises(DeviceError, match="shortest waves"):
        backend.waves(np.array([[1, 1, 1], [500, 500, 500]]), 10, "mixed")
