"""The closing summary of a sample."""

from __future__ import annotations

import math

import numpy as np

from mdopt.problem import Problem
from mdopt.sampling.chain import Chain
from mdopt.sampling.ensemble import Ensemble
from mdopt.sampling.mixing import CORRELATED, RADIUS
from mdopt.summary import describe_comparison, describe_verdict, span
from mdopt.targets.base import Target


def summarise(problem: Problem, ensemble: Ensemble, chain: Chain) -> str:
    if not (count := len(ensemble.frames)):
        return "no frame has been drawn yet"
    unit = "" if problem.structure.length_unit == "none" else f" {problem.structure.length_unit}"
    lines = [_describe_target(target, ensemble) for target in problem.targets]
    lines += map(describe_verdict, ensemble.verdicts())
    lines.append(f"closest pair: {ensemble.closest_pair:.6g}{unit}")
    if overlaps := ensemble.overlaps:
        lines.append(
            f"frames: {'NOT ' * (max(overlaps) > CORRELATED)}independent; "
            f"{span(np.diff(list(ensemble.frames)), ',d')} evaluations apart, "
            f"with {span((100 * each for each in overlaps), '.1f')}% of the particles "
            f"still within {RADIUS * problem.structure.spacing:.3g}{unit} of where they were"
        )
    if chain.starts > 1:
        lines.append(
            "the particles do not mix, so frames come from fits of different random starts, "
            "and each is in equilibrium only around its own fit"
        )
    elif chain.is_solid:
        lines.append("the particles do not mix, so the frames are vibrations around one fit")
    lines.append(f"drew {count:,} frame{'s' * (count > 1)} in {chain.state.evaluations:,} evaluations")
    return "\n".join(lines)


def _describe_target(target: Target, ensemble: Ensemble) -> str:
    curves, noise = ensemble.curves(target.name), target.counting_noise
    return (
        f"target {target.name}: mean curve {describe_comparison(ensemble.mean(target.name))} "
        f"(counting noise {noise / math.sqrt(len(curves)):.3g}); "
        f"single frames Rw {span(each.rw for each in curves)} (counting noise {noise:.3g})"
    )
