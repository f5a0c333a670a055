"""The memory that a fit will need at its peak. `benchmarks/library.py` holds the estimate against real fits."""

import math

from mdopt.errors import InputError
from mdopt.machine.allowance import available_memory, size_of
from mdopt.runs import trajectory
from mdopt.solve.footprint import SURE, Footprint
from mdopt.solve.problem import Problem
from mdopt.statistics.neighbours import listing_bytes
from mdopt.statistics.radial import Histogram
from mdopt_kernels.interface import Precision

_PROGRAM = 200e6
_PER_CELL = 200  # bytes, measured
_FRAME_COPIES = 2  # kept, and once more in the file's image


def estimate(problem: Problem, precision: Precision) -> tuple[float, float]:
    """Bytes for the program and its tables, and for the arrays that live on the device."""
    structure, config = problem.structure, problem.config
    vector = structure.positions.nbytes
    arrays = Footprint(config.fit.method, precision).bytes(structure.count, structure.dimensions)
    reach = max((each.reach for each in problem.restraints), default=0.0)
    arrays += listing_bytes(structure, reach) + max(term.working_bytes for term in problem.demands.terms)
    arrays += crystal.prior.working_bytes if (crystal := problem.steering.crystal) else 0

    carried = 2 * sum(each.values.nbytes for each in structure.columns.values())  # and in the file's image
    histogram = problem.final_objective.statistics.get(Histogram)
    host = _PROGRAM + carried + (_PER_CELL * math.prod(histogram.shape) if histogram else 0)
    if config.output.frame_every:
        frames = min(config.fit.max_evaluations // config.output.frame_every, trajectory.MOST_FRAMES)
        host += _FRAME_COPIES * min(frames * vector, trajectory.MOST_BYTES)
    return host, arrays


def describe_memory(problem: Problem, precision: Precision) -> str:
    host, arrays = estimate(problem, precision)
    if problem.backend.name == "cuda":
        return (
            f"about {size_of(arrays)} on the GPU and {size_of(host + arrays)} on the host, besides CUDA's own"
        )
    return f"about {size_of(host + arrays)} at the peak; {size_of(available_memory())} are free"


def check_memory(problem: Problem, frames: int = 0) -> None:
    """Refuse a run that the system would kill part of the way through. A sample is to hold `frames`."""
    vector, free = problem.structure.positions.nbytes, available_memory()
    needed = sum(estimate(problem, problem.config.compute.precision))
    room = free + _PROGRAM + vector - SURE * needed
    if room < 0:
        raise InputError(
            f"this fit needs about {size_of(needed)} of memory, and {size_of(free)} are free. "
            'Use fewer particles, method = "gd", or a larger machine.'
        )
    if _FRAME_COPIES * frames * vector > room:
        raise InputError(
            f"{frames:,} frames of {problem.structure.count:,} particles make a file of {size_of(frames * vector)} "
            f"and need twice that in memory, where {size_of(free)} are free. Lower --count to "
            f"{int(room / (_FRAME_COPIES * vector)):,} at most, or draw several samples with different seeds."
        )
