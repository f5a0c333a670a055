"""Small problems with restraints, and all-pairs geometry that owes nothing to mdopt."""

import itertools

import numpy as np

from mdopt.config.reading import validate
from mdopt.solve.objective import Objective
from mdopt.solve.problem import Problem
from mdopt.statistics.neighbours import Surroundings
from mdopt.terms.softness import SHARP

BOXES = {
    "cube": np.eye(3) * 8.5,
    "skewed": np.array([[8.0, 1.0, -0.5], [5.5, 8.0, 0.7], [-3.5, 4.0, 9.0]]),
    "narrower than the reach": np.array([[2.9, 0.0, 0.0], [1.2, 7.0, 0.0], [-1.0, 3.0, 9.0]]),
    "flat": np.array([[14.0, 0.0], [8.0, 11.0]]),
}
KINDS = {
    "min_distance": {"kind": "min_distance", "distance": 2.0},
    "min_distance of a pair": {"kind": "min_distance", "pair": ["O", "Si"], "distance": 2.1},
    "coordination": {"kind": "coordination", "pair": ["Si", "O"], "count": 2, "cutoff": 2.2},
    "coordination by its like": {"kind": "coordination", "pair": ["O", "O"], "count": 1, "cutoff": 2.2},
    "coordination of none": {"kind": "coordination", "pair": ["O", "Si"], "count": 0, "cutoff": 2.2},
    "angle": {"kind": "angle", "triplet": ["O", "Si", "O"], "degrees": 109.5, "spread": 6, "cutoff": 2.8},
    "unlike angle": {
        "kind": "angle",
        "triplet": ["Si", "O", "O"],
        "degrees": 120,
        "spread": 9,
        "cutoff": 2.8,
    },
    "straight angle": {
        "kind": "angle",
        "triplet": ["O", "O", "O"],
        "degrees": 180,
        "spread": 9,
        "cutoff": 2.8,
    },
}
WATER = "3\n\nO 0 0 0\nH 0.7572 0.5865 0\nH -0.7572 0.5865 0\n"
METHANOL = (
    "6\n\nC -0.047 0.665 0\nO -0.047 -0.758 0\nH -1.093 0.977 0\n"
    "H 0.437 1.073 0.891\nH 0.437 1.073 -0.891\nH 0.861 -1.057 0\n"
)


def problem_of(folder, structure, *restraints, backend=None, **sections):
    """In double precision on the CPU, and against g = 1, unless `sections` say otherwise."""
    np.savetxt(folder / "flat.dat", np.column_stack([np.arange(0.1, 3, 0.2), np.ones(15)]))
    (folder / "water.xyz").write_text(WATER)
    (folder / "methanol.xyz").write_text(METHANOL)
    config = {
        "seed": 1,
        "structure": structure,
        "target": [{"file": "flat.dat"}],
        "restraint": list(restraints),
        "compute": {"device": "cpu", "precision": "double", "threads": 1},
    }
    return Problem(validate(config | sections, folder, "test"), backend)


def mixture(box):
    return {"composition": {"Si": 12, "O": 24}, "box": box.tolist()}


def term_of(problem, restraint, softness=SHARP):
    """A restraint as a function of host positions."""
    backend = problem.backend

    def term(positions):
        at = problem.engine.placed(backend.to_device(positions))
        loss, gradient, _ = Objective(problem.engine, [restraint], softness)(at, {restraint: 1.0})
        return loss, lambda cotangent: float(cotangent) * backend.to_host(gradient)

    return term


def verdict_of(problem, restraint, positions):
    at = problem.engine.placed(problem.backend.to_device(positions))
    (verdict,) = restraint.verdicts(Surroundings(problem.engine, at, restraint.reach))
    return verdict


def assert_gradient(term, positions, tolerance=2e-5):
    gradient, random = term(positions)[1](1.7) / 1.7, np.random.default_rng(0)
    assert np.abs(gradient).max() > 0
    for direction in random.standard_normal((2, *positions.shape)):
        slope = (term(positions + 1e-6 * direction)[0] - term(positions - 1e-6 * direction)[0]) / 2e-6
        assert abs(slope - (gradient * direction).sum()) < tolerance * np.linalg.norm(gradient)


def arms(positions, box, centre, others, cutoff):
    """The vectors from a particle to all images of `others` within `cutoff`, shortest first."""
    vectors = positions[others] - positions[centre]
    vectors -= np.rint(vectors @ np.linalg.inv(box)) @ box
    shifts = np.array(list(itertools.product(range(-2, 3), repeat=len(box)))) @ box
    vectors = (vectors[:, None] + shifts).reshape(-1, len(box))
    sizes = np.linalg.norm(vectors, axis=1)
    return vectors[np.argsort(sizes)[(sizes == 0).sum() : (sizes < cutoff).sum()]]


def shells(positions, problem, centre, neighbour, cutoff):
    species = problem.structure.species
    centres = np.flatnonzero(species == centre)
    return [arms(positions, problem.box, each, species == neighbour, cutoff) for each in centres]


def corners(positions, problem, triplet, cutoff):
    """Rows of an angle in degrees and the lengths of its two bonds."""
    first, centre, last = triplet
    rows = []
    for left, right in zip(
        *(shells(positions, problem, centre, end, cutoff) for end in (first, last)), strict=True
    ):
        for u, v in itertools.combinations(left, 2) if first == last else itertools.product(left, right):
            a, b = np.linalg.norm(u), np.linalg.norm(v)
            rows.append([np.degrees(np.arccos(np.clip(u @ v / (a * b), -1, 1))), a, b])
    return np.array(rows)
