"""The memory that a fit will need at its peak. `benchmarks/library.py` holds the estimate against real fits."""

from __future__ import annotations

from mdopt.config.restraints import AngleConfig
from mdopt.errors import InputError
from mdopt.io.limits import available_memory
from mdopt.normalisation import ball_volume
from mdopt.optimizers.lbfgs import HISTORY
from mdopt.problem import Problem
from mdopt.restraints.base import longest_reach
from mdopt.runs import trajectory
from mdopt_kernels.interface import Precision

_PROGRAM = 200e6
_WORKING_VECTORS = 12
"""Arrays the size of the positions: start, trial, gradients, cell list, and the checkpoint being written."""
_SURE = 0.8
"""The estimate is rough, so only this share of it is held against the free memory."""
_PER_CELL, _PER_LISTED_PAIR, _PER_ANGLE = 200, 120, 180


def estimate(problem: Problem, precision: Precision) -> tuple[float, float]:
    """Bytes for the program and its tables, and for the arrays that live on the device."""
    structure, config = problem.structure, problem.config
    vector = structure.positions.nbytes
    optimiser = {"gd": 2, "adam": 4}.get(config.fit.method, HISTORY * (1 if precision == "mixed" else 2))
    arrays = float(vector * (_WORKING_VECTORS + optimiser))

    def within(distance: float, count: int) -> float:
        return count / structure.volume * ball_volume(distance, structure.dimensions)

    reach = longest_reach(problem.restraints)
    arrays += _PER_LISTED_PAIR * structure.count * within(reach, structure.count) / 2
    composition = structure.composition
    arrays += _PER_ANGLE * max(
        (
            composition[each.triplet[1]]
            * within(1.1 * each.cutoff, sum(composition[name] for name in set(each.triplet[::2]))) ** 2
            / 2
            for each in config.restraint
            if isinstance(each, AngleConfig)
        ),
        default=0,
    )

    host = _PROGRAM + _PER_CELL * problem.final_objective.core.size
    if config.output.frame_every:
        frames = min(config.fit.max_evaluations // config.output.frame_every, trajectory.MOST_FRAMES)
        host += 2 * min(frames * vector, trajectory.MOST_BYTES)  # kept, and once more in the file's image
    return host, arrays


def describe_memory(problem: Problem, precision: Precision) -> str:
    host, arrays = estimate(problem, precision)
    if problem.backend.name == "cuda":
        return f"about {_size(arrays)} on the GPU and {_size(host + arrays)} on the host, besides CUDA's own"
    return f"about {_size(host + arrays)} at the peak; {_size(available_memory())} are free"


def check_memory(problem: Problem) -> None:
    """Refuse a fit that the system would kill part of the way through."""
    needed, free = sum(estimate(problem, problem.config.compute.precision)), available_memory()
    if _SURE * needed > free + _PROGRAM + problem.structure.positions.nbytes:
        raise InputError(
            f"this fit needs about {_size(needed)} of memory, and {_size(free)} are free. "
            'Use fewer particles, method = "gd", or a larger machine.'
        )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{max(float(f'{count / 1e6:.2g}'), 1):.0f} MB"
