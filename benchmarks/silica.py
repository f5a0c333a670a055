"""Silica glass from a random box, against neutron data, judged with SciPy alone.

    MDOPT_TEST_DATA=FOLDER python benchmarks/silica.py [--seeds N ...] [--threads N] [--evaluations N] [--against DIR]

Figures are medians over the seeds. DIR is another checkout, whose own silica.py is timed in turn with each fit.
Exits with 1 if a figure misses its limit.
"""

import argparse
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

import judge
import mdopt
from mdopt.config.reading import validate
from mdopt.solve.problem import Problem

DATA = Path(os.environ.get("MDOPT_TEST_DATA", ".")).absolute()
CLOSEST = {("Si", "Si"): 2.8, ("Si", "O"): 1.45, ("O", "O"): 2.3}
BOND = 2.0
CONFIG = {
    "seed": 1,
    "structure": {"composition": {"Si": 1000, "O": 2000}, "number_density": 0.0664},
    "target": [
        {
            "file": "silica/F_of_Q_big.csv",
            "kind": "F(Q)",
            "convention": "keen",
            "radiation": "neutron",
            "range": [0.6, 30],
        }
    ],
    "restraint": [
        *({"kind": "min_distance", "pair": list(pair), "distance": d} for pair, d in CLOSEST.items()),
        {"kind": "coordination", "pair": ["Si", "O"], "count": 4, "cutoff": BOND},
        {"kind": "coordination", "pair": ["O", "Si"], "count": 2, "cutoff": BOND},
        {"kind": "angle", "triplet": ["O", "Si", "O"], "degrees": 109.5, "spread": 6, "cutoff": BOND},
    ],
    "fit": {"max_evaluations": 20_000},
}


def problem_of(**sections):
    """CONFIG with whole sections replaced. Paths are relative to the published data."""
    return Problem(validate(CONFIG | sections, DATA, "benchmark"))


def tree_of(positions, box, species, name):
    sides = np.diag(box)
    return cKDTree(positions[species == name] % sides % sides, boxsize=sides)


def shell(positions, box, species, centre, end, cutoff=BOND):
    """The number of `end` around each `centre`, and all the end–centre–end angles in degrees."""
    centres, ends = (tree_of(positions, box, species, name) for name in (centre, end))
    sides, counts, cosines = np.diag(box), [], []
    for point, found in zip(centres.data, ends.query_ball_point(centres.data, cutoff), strict=True):
        arms = (ends.data[found] - point + sides / 2) % sides - sides / 2
        arms = arms[arms.any(axis=1)]  # not the centre itself
        arms /= np.linalg.norm(arms, axis=1, keepdims=True)
        counts.append(len(arms))
        cosines += [u @ v for u, v in itertools.combinations(arms, 2)]
    return np.array(counts), np.degrees(np.arccos(np.clip(cosines, -1, 1)))


def small_rings(positions, box, cutoff):
    """The numbers of rings of three atoms and of four, of any species."""
    tree = tree_of(positions, box, np.zeros(len(positions)), 0)
    bonds = tree.sparse_distance_matrix(tree, cutoff, output_type="coo_matrix").tocsr().sign()
    shared = bonds @ bonds
    diagonals = sparse.triu(shared, 1).data
    return round(bonds.multiply(shared).sum() / 6), round((diagonals * (diagonals - 1)).sum() / 4)


def figures(positions, box, species):
    """Rows of label, value and the most it may be."""
    atoms = positions, box, species
    q, f = np.loadtxt(DATA / "silica/F_of_Q_big.csv", delimiter=",", skiprows=1, usecols=(1, 2)).T
    inside = (q >= 0.6) & (q <= 30)
    model = judge.structure_factor(*atoms, q[inside], {"Si": 0.41491, "O": 0.5803})
    (on_si, tetrahedral), (on_o, bridging) = shell(*atoms, "Si", "O"), shell(*atoms, "O", "Si")
    trees = {name: tree_of(*atoms, name) for name in ("Si", "O")}
    too_close = sum(
        trees[a].count_neighbors(trees[b], d) - (a == b) * trees[a].n for (a, b), d in CLOSEST.items()
    )
    return [
        ("% of Si not four-fold", 100 * np.mean(on_si != 4), 0.5),
        ("% of O not two-fold", 100 * np.mean(on_o != 2), 0.5),
        ("O–Si–O mean", tetrahedral.mean(), None),
        ("O–Si–O spread", tetrahedral.std(), 7),
        ("Si–O–Si mean", bridging.mean(), None),
        ("Si–O–Si spread", bridging.std(), None),
        ("rings of four atoms", small_rings(positions, box, BOND)[1], None),
        ("Rw through r", judge.rw_through_r(q[inside], model, f[inside]), 0.04),
        ("pairs too close", too_close, 0),
    ]


def conclude(rows):
    missed = False
    for label, value, limit in rows:
        verdict = "" if limit is None else f"{'within' if value <= limit else 'MISSES'} {limit}"
        missed |= verdict.startswith("MISSES")
        print(f"{label:40} {value:<10.5g} {verdict}")
    sys.exit(int(missed))


def seconds_of(checkout, *arguments):
    """Of another checkout's fit, by the clock and of CPU time."""
    command, paths = (
        [sys.executable, "benchmarks/silica.py", *map(str, arguments)],
        [checkout, checkout / "kernels"],
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths)), "MDOPT_TEST_DATA": str(DATA)}
    lines = subprocess.run(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True).stdout
    return np.array(
        [float(line[40:].split()[0]) for line in lines.splitlines() if line.startswith("seconds")]
    )


def fitted(seed, threads, evaluations):
    start = np.array([time.perf_counter(), time.process_time()])
    problem = problem_of(
        seed=seed, fit={"max_evaluations": evaluations}, compute={"device": "cpu", "threads": threads}
    )
    result = mdopt.fit(problem)
    seconds = [time.perf_counter(), time.process_time()] - start
    rows = figures(result.positions, problem.box, problem.structure.species)
    return [*rows, ("evaluations", result.evaluations, None)], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--evaluations", type=int, default=20_000)
    parser.add_argument("--against", type=lambda name: Path(name).absolute(), metavar="DIR")
    options, runs = parser.parse_args(), []
    if "MDOPT_TEST_DATA" not in os.environ:
        sys.exit(__doc__)
    fitted(1, options.threads, 300)  # compiles the kernels
    if options.against:
        seconds_of(options.against, "--evaluations", 300)
    for seed in options.seeds:
        rows, seconds = fitted(seed, options.threads, options.evaluations)
        rows += [("seconds", seconds[0], None), ("seconds of CPU", seconds[1], None)]
        if options.against:
            same = "--seed", seed, "--threads", options.threads, "--evaluations", options.evaluations
            shares = seconds / seconds_of(options.against, *same)
            rows += [
                ("share of the other's seconds", shares[0], None),
                ("share of its CPU", shares[1], 0.333),
            ]
        print(f"seed {seed}:", *(f"{value:.4g}" for _, value, _ in rows), flush=True)
        runs.append(rows)
    conclude(
        (label, np.median([run[k][1] for run in runs]), limit) for k, (label, _, limit) in enumerate(runs[0])
    )


if __name__ == "__main__":
    main()
