"""Whole fits to g(r): python benchmarks/fits.py [shell] [passes] [published]

shell: the `argon` example with an empty and a warm kernel cache; the kernels that it compiles; and --help.
passes: the share of a 100,000-atom fit that is spent in the pair passes.
published: measured argon and water, recounted by SciPy. Needs the folder named by MDOPT_TEST_DATA.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

import mdopt
from judge import partials
from mdopt.io import examples
from mdopt_kernels.cpu.search import CpuPairs
from workloads import peak_bytes, run_parts


def shell(folder: Path) -> None:
    def seconds(*arguments: object) -> np.ndarray:
        """By the clock, and of CPU time."""
        start, command = os.times(), [Path(sys.executable).with_name("mdopt"), *arguments]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | cache)
        *_, user, system, elapsed = np.subtract(os.times(), start)
        return np.array([elapsed, user + system])

    cache = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    fit = "fit", examples.copy("argon", folder), "-o", folder / "argon.h5md", "--overwrite", "--device", "cpu"
    cold, warm = seconds(*fit), np.median([seconds(*fit) for _ in range(5)], axis=0)
    print(f"argon example: {warm[0]:.2f} s, {warm[1]:.2f} s of CPU time")
    print(
        f"the first run compiles for {cold[0] - warm[0]:.1f} s more, {cold[1] - warm[1]:.1f} s of CPU time:"
    )
    print(" ", *sorted(path.name.rsplit("_", 1)[0] for path in (folder / "cache").rglob("*.nbi")))
    print(f"--help: {statistics.median(seconds('--help')[0] for _ in range(9)):.2f} s")


def passes(folder: Path) -> None:
    config, spent = (
        examples.copy("argon", folder),
        dict.fromkeys(["__init__", "moments", "pullback", "counts"], 0.0),
    )
    mdopt.fit(mdopt.load(config, ["compute.device=cpu"]))  # loads the kernels

    def timed(name: str, method):
        def call(*arguments):
            start = time.process_time()
            result = method(*arguments)
            spent[name] += time.process_time() - start
            return result

        return call

    for name in spent:
        setattr(CpuPairs, name, timed(name, getattr(CpuPairs, name)))
    start = time.process_time()
    result = mdopt.fit(mdopt.load(config, ["structure.composition.Ar=100000", "compute.device=cpu"]))
    total = time.process_time() - start
    cells, forward, backward, recounts = (each / total for each in spent.values())
    print(
        f"100,000 atoms to Rw {result.rw['argon_gr']:.4f}: {result.evaluations} evaluations in {total:.1f} s "
        f"of CPU time and {peak_bytes() / 1e6:.0f} MB; forward {forward:.0%}, backward {backward:.0%}, "
        f"cell lists {cells:.0%}, exact recounts {recounts:.0%}"
    )


def recount(config: Path, overrides: list[str], x: np.ndarray, references: dict) -> None:
    problem = mdopt.load(config, overrides)
    result, side = mdopt.fit(problem), problem.box[0, 0]
    edges = np.concatenate([[0], (x[:-1] + x[1:]) / 2, [1.5 * x[-1] - 0.5 * x[-2]]])
    found = partials(result.positions, problem.box, problem.structure.species, edges)
    tree = KDTree(result.positions % side, boxsize=side)
    rws = (
        f"{'–'.join(k)} {np.linalg.norm(found[k] - g) / np.linalg.norm(g - 1):.4f}"
        for k, g in references.items()
    )
    print(
        f"{config.stem} {' '.join(overrides)}: Rw {', '.join(rws)} after {result.evaluations} evaluations "
        f"({result.stop_reason}); closest pair {tree.query(tree.data, 2)[0][:, 1].min():.2f} Å"
    )


def published(folder: Path) -> None:
    data = Path(os.environ["MDOPT_TEST_DATA"]).absolute()
    table, config = data / "argon" / "argon_gr.dat", folder / "argon.toml"
    config.write_text(
        "structure = { composition = { Ar = 4000 }, number_density = 0.02125 }\n"
        f"target = [{{ file = '{table}' }}]\nfit.tolerance = 0.015\n"
    )
    x, g = np.loadtxt(table).T
    for override in [*(f"seed={seed}" for seed in range(5)), "fit.method=gd", "fit.method=adam"]:
        recount(config, [override], x, {("Ar", "Ar"): g})

    table, config = data / "water" / "soper2013_dist_funcs", folder / "water.toml"
    columns, rows = {("O", "O"): 2, ("H", "O"): 4, ("H", "H"): 6}, np.loadtxt(table)
    rows = rows[rows[:, 0] <= 15]
    config.write_text(
        "structure = { composition = { O = 1000, H = 2000 }, number_density = 0.1002 }\n"
        + "".join(
            f"[[target]]\nfile = '{table}'\npair = {list(pair)}\ncolumns.y = {column}\nrange = [0, 15]\n"
            for pair, column in columns.items()
        )
    )
    recount(config, [], rows[:, 0], {pair: rows[:, column - 1] for pair, column in columns.items()})


if __name__ == "__main__":
    run_parts(shell, passes, published)
