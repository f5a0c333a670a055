"""The closing summary of a fit, and the phrases that other summaries share."""

from __future__ import annotations

from collections.abc import Iterable

from mdopt.fitting import Result
from mdopt.problem import Problem
from mdopt.restraints.base import Verdict
from mdopt.targets.base import Comparison

_REASONS = {
    "tolerance": "every target is met",
    "converged": "no further progress",
    "max_evaluations": "the budget is used up",
}


def describe_comparison(comparison: Comparison) -> str:
    parts = [f"Rw {comparison.rw:.4g}"]
    if comparison.worst_bin is not None:
        parts.append(f"worst bin {comparison.worst_bin:.3g} √count")
    if comparison.chi_squared is not None:
        parts.append(f"χ²/n {comparison.chi_squared:.4g}")
    return ", ".join(parts + [f"{name} {value:.5g}" for name, value in comparison.fitted.items()])


def describe_verdict(verdict: Verdict) -> str:
    return f"restraint {verdict.name}: {'met' if verdict.met else 'NOT met'}; {verdict.text}"


def span(values: Iterable[float | None], form: str = ".3g") -> str:
    """One number, or the range of several."""
    known = [value for value in values if value is not None]
    return " to ".join(dict.fromkeys(format(end(known), form) for end in (min, max))) if known else ""


def summarise(problem: Problem, result: Result) -> str:
    goal, unit = problem.config.fit, problem.structure.length_unit
    lines = [
        f"target {name}: {describe_comparison(each)}" for name, each in result.assessment.comparisons.items()
    ]
    lines += map(describe_verdict, result.assessment.verdicts)
    lines.append(f"closest pair: {result.closest_pair:.6g}{'' if unit == 'none' else ' ' + unit}")
    cores = [core for target in problem.targets for core in target.cores if core > 0]
    if result.stop_reason and result.closest_pair < 0.5 * min(cores, default=0):
        lines[-1] += "; far inside the range where the data have no pairs, so add a `min_distance` restraint"
    asked = [f"tolerance {goal.tolerance:g}"] if goal.tolerance else []
    asked += [f"χ²/n {goal.chi_squared:g}"] if goal.chi_squared else []
    reached = "reached" if result.stop_reason == "tolerance" else "NOT reached"
    lines.append(f"{' and '.join(asked)}: {reached}" if asked else "tolerance: none was set")
    if result.stop_reason:
        lines.append(
            f"stopped after {result.evaluations:,} evaluations: {result.stop_reason} ({_REASONS[result.stop_reason]})"
        )
    return "\n".join(lines)
