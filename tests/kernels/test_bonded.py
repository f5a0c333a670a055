"""The terms on fixed lists of atoms: against the reference, ASE's geometry, all pairs, and finite differences."""

import ase
import numpy as np
import pytest

from backends import only
from mdopt_kernels.bonded import Links, Spans, Wells
from mdopt_kernels.bonded_cases import bonded_results, tangle
from mdopt_kernels.cases import Case
from mdopt_kernels.cpu import CpuBackend
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import System
from mdopt_kernels.reference import ReferenceBackend
from mdopt_kernels.selftest import bonded_disagreement


def strain_of(backend, positions, links, wells, species=None):
    species = np.zeros(len(positions), np.int32) if species is None else species
    return backend.bonded().framework(links)(backend.to_device(positions), backend.to_device(species), wells)


@only("cpu", "emulated", "cuda")
@pytest.mark.parametrize("count", [40, 5000])
def test_agreement_with_the_reference(backend, count):
    errors = bonded_disagreement(backend, count)
    assert max(errors.values()) < 1e-9, errors


def test_the_same_bits_on_any_number_of_threads():
    one, three = (bonded_results(CpuBackend(threads), 20_000) for threads in (1, 3))
    assert all(one[name].tobytes() == three[name].tobytes() for name in one)


def test_links_measure_what_ase_does(backend):
    atoms = ase.Atoms("H4", np.random.default_rng(1).standard_normal((4, 3)))
    links = Links.repeated([np.arange(size)[None] for size in (2, 3, 4)], np.arange(4)[None], 4)
    found = backend.to_host(strain_of(backend, atoms.positions, links, Wells.of(np.zeros(3), 1.0)).deviations)
    assert [found[0], *np.degrees(found[1:]) % 360] == pytest.approx(
        [atoms.get_distance(0, 1), atoms.get_angle(0, 1, 2), atoms.get_dihedral(0, 1, 2, 3)]
    )


def test_a_well_has_the_stated_energy(backend):
    """Three bonds with z = −3, 0.5 and 4. The last one ends on an absent atom."""
    positions = np.array([[0, 0, 0], [1.4, 0, 0], [0, 2.1, 0], [0, 0, 2.8]])
    links = Links([(np.array([[0, 1], [0, 2], [0, 3]]), np.zeros(3, int))], 4)
    wells = Wells.of(np.array([2.0]), 0.2, firmness=0.4, low=-1, high=0.25, wall=7, drift=5, absent=1)
    energy = strain_of(backend, positions, links, wells, np.array([0, 0, 0, 1], np.int32)).energy()
    assert energy == pytest.approx(0.4 * (9 + 0.25) / 2 + 7 * (2**2 + 0.25**2) + 3 * 5 * 0.5**2)


@pytest.mark.parametrize("drift", [0.0, 1.5])
def test_the_gradient_of_links_is_that_of_their_energy(backend, drift):
    positions, species, links, wells = tangle(30, drift)
    gradient = backend.to_host(strain_of(backend, positions, links, wells, species).gradient(2.0)) / 2
    for direction in np.random.default_rng(2).standard_normal((3, *positions.shape)):
        up, down = (
            strain_of(backend, positions + h * direction, links, wells, species) for h in (1e-6, -1e-6)
        )
        assert (up.energy() - down.energy()) / 2e-6 == pytest.approx((gradient * direction).sum(), rel=1e-6)


@pytest.mark.parametrize("spacing", [0.0, 1.0])
def test_atoms_that_coincide_or_lie_in_a_line_feel_no_bending(backend, spacing):
    links = Links.repeated([np.arange(size)[None] for size in (2, 3, 4)], np.arange(4)[None], 4)
    wells = Wells.of(np.ones(3), 1.0, firmness=1.0)
    strain = strain_of(backend, spacing * np.outer(np.arange(4.0), [0, 1, 0]), links, wells)
    assert np.isfinite(strain.energy()) and not backend.to_host(strain.gradient(1.0)).any()


def test_no_links_have_no_energy(backend):
    links, wells = Links([(np.empty((0, 2), int), np.empty(0, int))], 3), Wells.of(np.empty(0), 1.0)
    strain = strain_of(backend, np.eye(3), links, wells)
    assert strain.energy() == 0 and not backend.to_host(strain.gradient(1.0)).any()


def test_lists_that_do_not_fit_are_refused(backend):
    positions, species, links, wells = tangle(30, 0.0)
    with pytest.raises(IndexError, match=r"atoms in \[0, 3\)"):
        Links([(np.array([[0, 3]]), np.array([0]))], 3)
    with pytest.raises(ValueError, match="of 30 atoms"):
        strain_of(backend, positions[1:], links, wells)
    with pytest.raises(ValueError, match="there are 2 wells"):
        strain_of(backend, positions, links, Wells(wells.table[:2]), species)


@pytest.mark.parametrize("grid", [Grid(3.0, 50), Grid.logarithmic(3.0, 0.4, 0.05)])
def test_the_pairs_inside_molecules_that_are_far_apart_are_all_the_pairs(backend, grid):
    random, sizes = np.random.default_rng(3), np.array([7, 1, 1, 12, 2])
    positions = random.uniform(0, 3, (sizes.sum(), 3)) + 10 * np.repeat(np.arange(5), sizes)[:, None]
    species, weights = np.arange(len(positions), dtype=np.int32) % 2, random.standard_normal(len(positions))
    box, pairs = 99 * np.eye(3), backend.bonded().inner_pairs(Spans(sizes, weights))
    everything = ReferenceBackend().search(System(box, species, 2, weights), positions, grid.cutoff, "double")
    table, atoms = (
        Case(positions, box, grid, species).table(),
        [*map(backend.to_device, (positions, species))],
    )
    assert pairs.moments(*atoms, 3, grid)() == pytest.approx(everything.moments(grid), abs=1e-10)
    gradient = backend.to_host(pairs.pullback(*atoms, grid, backend.to_device(table)))
    assert gradient == pytest.approx(everything.pullback(grid, table), abs=1e-10)


@pytest.mark.parametrize("half", [300, 3001, 140_000])
def test_means_by_group(backend, half):
    left, *rights = np.random.default_rng(4).standard_normal((3, 2 * half, 2))
    groups, on_device = backend.bonded().groups(np.arange(2 * half) % 2 * 2, 3), backend.to_device
    means = groups.mean_products(on_device(left), [*map(on_device, rights)], on_device(np.ones((2, 3, 2, 2))))
    expected = [[left[::2].T @ each[::2], np.zeros((2, 2)), left[1::2].T @ each[1::2]] for each in rights]
    assert backend.to_host(means) == pytest.approx(1 + np.array(expected) / half, 1e-12)
