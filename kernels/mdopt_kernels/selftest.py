"""How far a back end is from the reference on the hard cases, and how fast it is."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from mdopt_kernels import motion
from mdopt_kernels.bonded_cases import bonded_results
from mdopt_kernels.cases import Case, spline_sums
from mdopt_kernels.grid import Grid
from mdopt_kernels.interface import Accuracy, Backend, Bath, Limits, Precision
from mdopt_kernels.reference import ReferenceBackend
from mdopt_kernels.shells import SUMS, Bending, Labels, Ranking, Rule, Wall
from mdopt_kernels.sight import Sight

TOLERANCE: dict[Precision, float] = {"mixed": 1e-4, "double": 1e-8}
WAVE_TOLERANCE: dict[Accuracy, float] = {"mixed": 1e-5, "double": 1e-9, "exact": 1e-11}


def _relative(found: Any, expected: Any) -> float:
    """The largest error over the largest value; infinite for a wrong shape or a NaN."""
    if np.shape(found) != np.shape(expected) or not np.isfinite(found).all():
        return np.inf
    return float(np.max(np.abs(found - expected)) / (np.max(np.abs(expected)) or 1))


def disagreement(backend: Backend, case: Case, precision: Precision) -> dict[str, float]:
    """The relative error of each result, to be held against `TOLERANCE`."""
    grid, table = case.grid, case.table()
    edges = np.linspace(0, grid.cutoff, 38)[1:]

    def results(backend: Backend) -> dict[str, Any]:
        pairs = case.search(backend, precision)
        first, second, vectors = (backend.to_host(column) for column in pairs.listing())
        bonds = np.zeros(case.positions.shape)
        np.add.at(bonds, first, vectors)
        np.add.at(bonds, second, -vectors)
        found = {
            # Cumulative, so that the measure does not grow stricter as the cells get finer.
            "moments": spline_sums(pairs.moments(grid)).cumsum(axis=1),
            "gradient": backend.to_host(pairs.pullback(grid, table)),
            "nearest": backend.to_host(pairs.nearest()),
            "listing": np.append(bonds, grid.cutoff),
            "pairs listed": len(first),
        }
        if precision == "double":
            found["counts"] = pairs.counts(edges)
        return found

    found, expected = results(backend), results(ReferenceBackend())
    return {name: _relative(found[name], expected[name]) for name in expected}


def sighted_disagreement(
    backend: Backend, case: Case, sight: Sight, precision: Precision
) -> dict[str, float]:
    """The same along a line of sight, for a case in three dimensions."""
    grid, edges = case.grid, np.linspace(0, case.grid.cutoff, 38)[1:]
    table = case.table()[:, None] * np.array([1, -2, 1.5])[: sight.layers, None, None]

    def results(backend: Backend) -> dict[str, Any]:
        positions = backend.to_device(case.positions)
        pairs = backend.search(case.system(backend), positions, sight.reach(grid.cutoff), precision).along(
            sight
        )
        found = {
            "moments": spline_sums(np.concatenate(pairs.moments(grid))).cumsum(axis=1),
            "gradient": backend.to_host(pairs.pullback(grid, table)),
        }
        return found | ({"counts": pairs.counts(edges)} if precision == "double" else {})

    found, expected = results(backend), results(ReferenceBackend())
    return {name: _relative(found[name], expected[name]) for name in expected}


def shell_disagreement(backend: Backend, case: Case, precision: Precision) -> dict[str, float]:
    """The relative errors of rules of every kind, with the particles in seven molecules."""
    reach, every = case.grid.cutoff, (0, 1, 2)
    rules: list[Rule] = [
        Wall(every, every, 0.6 * reach),
        Wall((0,), (1, 2), reach),
        Ranking((0, 1), (1,), reach, 2, 0.5 * reach, 0.8 * reach, 0.2, 0.3),
        Ranking((2,), (0,), 0.9 * reach, 0, 0.5 * reach, 0.7 * reach, 0.1, 1.0),
        Bending((0,), (1,), (1,), reach, 0.3 * reach, 1.9, 0.2, 4.0, 1.0),
        Bending((1, 2), (0, 1), (1, 2), 0.8 * reach, 0.1 * reach, 2.1, 0.3, 1.6, 0.0),
    ]
    slopes = np.random.default_rng(7).standard_normal((len(rules), SUMS))

    def results(backend: Backend) -> list[np.ndarray]:
        molecules, positions = map(backend.to_device, (np.arange(len(case.positions)) % 7, case.positions))
        labels = Labels(case.system(backend).species, len(every), molecules)
        shells = backend.shells(case.box, positions, labels, rules, precision)
        return [*shells.sums()(), backend.to_host(shells.pullback(slopes))]

    *of_sums, of_gradient = map(_relative, results(backend), results(ReferenceBackend()))
    return {"sums": max(of_sums), "gradient": of_gradient}


def bonded_disagreement(backend: Backend, count: int = 300) -> dict[str, float]:
    """The same for the terms on fixed lists of `count` atoms, which are in double precision."""
    found, expected = bonded_results(backend, count), bonded_results(ReferenceBackend(), count)
    return {name: _relative(found[name], expected[name]) for name in expected}


def wave_disagreement(
    backend: Backend, case: Case, orders: np.ndarray, accuracy: Accuracy
) -> dict[str, float]:
    """The relative errors against the direct sum, to be held against `WAVE_TOLERANCE`."""

    def results(backend: Backend) -> list[np.ndarray]:
        waves = backend.waves(orders, len(case.positions), accuracy)
        densities, pullback = waves(case.system(backend), backend.to_device(case.positions))
        cotangent = np.random.default_rng(5).standard_normal((*densities.shape, 2)) @ [1, 1j]
        return [backend.to_host(each) for each in (densities, pullback(backend.to_device(cotangent)))]

    errors = map(_relative, results(backend), results(ReferenceBackend()))
    return dict(zip(("densities", "gradient"), errors, strict=True))


def vector_disagreement(backend: Backend) -> dict[str, float]:
    """The relative errors of the optimisers' vector work, which is in double precision."""
    random = np.random.default_rng(2)
    left, right = random.random((2, 5003, 3))
    rows, single = random.integers(0, 700, 5003), right.astype(np.float32)
    scales = random.random((5003, 1))

    def algebra(backend: Backend) -> tuple[list[float], np.ndarray]:
        first, second, own = map(backend.to_device, (left, single, scales))
        total = backend.combine([(1.0, first), (-0.3, second)], own, 0.2)
        return backend.dots([(first, second), (second, first, own)]), backend.to_host(total)

    errors = map(_relative, map(np.array, algebra(backend)), map(np.array, algebra(ReferenceBackend())))
    sums = backend.scatter_add(backend.to_device(rows), backend.to_device(left), 701)
    return {
        **dict(zip(("dots", "combine"), errors, strict=True)),
        "scatter_add": _relative(backend.to_host(sums), ReferenceBackend().scatter_add(rows, left, 701)),
    }


def motion_disagreement(backend: Backend) -> dict[str, float]:
    """The relative errors of the limits and the Langevin step, which are in double precision."""
    random, errors = np.random.default_rng(6), dict[str, float]()

    def there(array: np.ndarray | None) -> Any:
        return None if array is None else backend.to_device(array)

    for dimensions, tether, some_fixed, uneven in itertools.product((2, 3), (0, 0.3), (0, 1), (0, 1)):
        home, shifts, velocities, force = random.standard_normal((4, 301, dimensions))
        fixed = (random.random(301) < 0.2).astype(np.int32) if some_fixed else None
        limits = Limits(home if tether or some_fixed else None, tether, fixed)
        bath = Bath(0.1, -2.5, 0.9, 0.4, random.uniform(0.3, 4, 301) if uneven else None)
        on_device = (
            Limits(there(limits.home), tether, there(fixed)),
            bath._replace(temperatures=there(bath[-1])),
        )
        positions = motion.confine(limits, loose := home + 0.2 * shifts)
        # With neither force nor past, the velocities are the back end's own noise.
        noise = backend.langevin(Limits(), Bath(0, 0, 1, 0), there(home), None, there(force), 7, 8).velocities
        results: list[tuple[str, Any, Any]] = [
            ("confine", backend.confine(on_device[0], there(loose)), positions),
            (
                "usable",
                backend.usable(on_device[0], there(force), there(positions)),
                motion.usable(limits, force, positions),
            ),
        ]
        for past in (None, velocities):
            found = backend.langevin(*on_device, there(positions), there(past), there(force), 7, 8)
            expected = motion.langevin(limits, bath, positions, past, force, backend.to_host(noise))
            results += zip(["langevin"] * len(found), found, expected, strict=True)
        for name, result, truth in results:
            result = backend.to_host(result) if np.ndim(truth) else float(result)
            errors[name] = max(errors.get(name, 0), _relative(result, truth))
    return errors


def liquid(count: int) -> Case:
    """Random atoms at liquid argon's density, with 151 pairs each."""
    side = (count / 0.0213) ** (1 / 3)
    return Case(side * np.random.default_rng(3).random((count, 3)), side * np.eye(3), Grid(15.0, 1200))


def evaluator(backend: Backend, case: Case, precision: Precision) -> Callable[[], tuple[np.ndarray, Any]]:
    """A call that builds the cell list, makes both passes, waits, and gives moments and gradient."""
    system, positions, table = case.system(backend), backend.to_device(case.positions), case.table()

    def evaluate() -> tuple[np.ndarray, Any]:
        pairs = backend.search(system, positions, case.grid.cutoff, precision)
        moments, gradient = pairs.moments(case.grid), pairs.pullback(case.grid, table)
        backend.to_host(gradient[:1])
        return moments, gradient

    return evaluate


def median_seconds(call: Callable[[], object], repeats: int) -> float:
    """The median wall time of `call`, after one call that is not timed."""
    call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return float(np.median(times))
