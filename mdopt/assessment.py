"""Judging a structure by exact counts."""

from __future__ import annotations

from dataclasses import dataclass

from mdopt.config.schema import FitConfig
from mdopt.pairs import Recount
from mdopt.problem import Problem
from mdopt.restraints.base import Surroundings, Verdict, longest_reach
from mdopt.restraints.min_distance import MinDistance, push_apart
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array


@dataclass(frozen=True, eq=False)
class Assessment:
    comparisons: dict[str, Comparison]
    verdicts: list[Verdict]

    def meets(self, goal: FitConfig) -> bool:
        hard_ones_hold = all(verdict.met for verdict in self.verdicts if verdict.hard)
        return hard_ones_hold and shortfall(list(self.comparisons.values()), goal) < 1


def shortfall(comparisons: list[Comparison], goal: FitConfig) -> float:
    """The worst target's misfit over what the config asks for; below 1 all are met."""

    def ratio(each: Comparison) -> float:
        if goal.chi_squared and each.chi_squared is not None:
            return (each.chi_squared / goal.chi_squared) ** 0.5
        if not goal.tolerance:
            return 0.0 if goal.chi_squared else float("inf")
        return each.rw / goal.tolerance if each.worst_bin is None else each.worst_bin

    return max(map(ratio, comparisons))


def repaired(problem: Problem, positions: Array) -> Array:
    """The positions with every `min_distance` met exactly, where that can be done."""
    limits = [each for each in problem.restraints if isinstance(each, MinDistance)]
    return push_apart(positions, limits, problem.engine, problem.freedom)


def assess(problem: Problem, positions: Array) -> Assessment:
    recount = Recount(problem.engine, positions, max(target.reach for target in problem.targets))
    near = Surroundings(problem.engine, positions, longest_reach(problem.restraints), "double")
    verdicts = [each.verdict(near) for each in problem.restraints] + problem.freedom.verdicts(positions)
    if problem.large_scales:
        verdicts.append(problem.large_scales.verdict(positions))
    return Assessment({target.name: target.compare(recount) for target in problem.targets}, verdicts)


def closest_pair(problem: Problem, positions: Array) -> float:
    # No packing keeps every pair further apart than 1.13 spacings; most sets have a far closer one.
    for cutoff in problem.structure.spacing * 0.05, problem.structure.spacing * 1.2:
        closest = float(problem.engine.neighbours(positions, cutoff, "double").nearest().min())
        if closest < cutoff:
            break
    return closest
