"""Time per pair and memory per particle against size: python benchmarks/scaling.py [PLOT.png]

Each size runs on one thread in a process of its own. Memory is the rise of the peak resident size over a
process that has loaded the kernels; it includes the caller's positions and the gradient.
"""

from __future__ import annotations

import dataclasses
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from workloads import LIQUID, SURVEY, Workload, best_times, hardware, peak_bytes

SIZES = {LIQUID.name: [10**4, 10**5, 10**6, 10**7], SURVEY.name: [10**4, 10**5, 600_000, 6_000_000, 10**7]}


def evaluate(work: Workload) -> tuple[float, int, int]:
    """Seconds, then the peak bytes before and after."""
    small = dataclasses.replace(work, count=1000).problem()
    small.value_and_grad(small.positions)
    before, problem, positions = peak_bytes(), work.problem(), work.positions(1)
    times = best_times(
        {"": lambda _: problem.value_and_grad(positions)}, max(1, min(30, 3_000_000 // work.count))
    )
    return times[""], before, peak_bytes()


def run(work: Workload) -> float:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        seconds, before, after = pool.submit(evaluate, work).result()
    print(
        f"{work.name:8}{work.count:12,}{work.edges[-1]:8g}{seconds:9.3f}{seconds / work.pairs * 1e9:9.1f}"
        f"{after / 1e6:9.0f}{(after - before) / work.count:16.0f}"
    )
    return seconds / work.pairs * 1e9


def plot(results: dict[str, list[float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure((5.5, 3), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="particles", ylabel="ns per pair, loss and gradient")
    for name, times in results.items():
        axes.plot(SIZES[name], times, "o-", label=name)
    axes.set_ylim(0, 1.25 * max(map(max, results.values())))
    axes.legend(frameon=False, ncols=2, loc="upper left")
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    print(hardware())
    print(f"{'':8}{'particles':>12}{'cutoff':>8}{'s':>9}{'ns/pair':>9}{'peak MB':>9}{'bytes/particle':>16}")
    found = {
        w.name: [run(dataclasses.replace(w, count=count)) for count in SIZES[w.name]]
        for w in (LIQUID, SURVEY)
    }
    run(dataclasses.replace(LIQUID, count=10**6, edges=np.linspace(0, 30, 301)))
    if len(sys.argv) > 1:
        plot(found, sys.argv[1])
