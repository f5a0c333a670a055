"""The closing summaries of a fit and of a sample."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from mdopt.analysis.assessment import Assessment, shortfall
from mdopt.analysis.findings import listed, scope
from mdopt.analysis.mixing import CORRELATED, RADIUS
from mdopt.config.schema import FitConfig
from mdopt.model.structure import Structure
from mdopt.terms.judgement import Comparison

_REASONS = {
    "tolerance": "tolerance (every target is met)",
    "callback": "the callback asked for it",
    "converged": "converged (no further progress)",
    "bounded": "converged (a closer fit would distort the structure, so the rest is probably "
    "noise or error in the data; a tolerance would go on)",
    "max_evaluations": "max_evaluations (the budget is used up)",
}


def describe_comparison(comparison: Comparison) -> str:
    parts = [f"Rw {comparison.rw:.4g}"]
    if comparison.rw_measured != comparison.rw:
        parts[0] += f" (as measured, before the taper at r_max: {comparison.rw_measured:.4g})"
    if comparison.worst_bin is not None:
        parts.append(f"worst bin {comparison.worst_bin:.3g} √count")
    if comparison.chi_squared is not None:
        parts.append(f"χ²/n {comparison.chi_squared:.4g}")
    return ", ".join(parts + [f"{name} {value:.5g}" for name, value in comparison.fitted.items()])


def span(values: Iterable[float | None], form: str = ".3g") -> str:
    """One number, or the range of several."""
    known = [value for value in values if value is not None]
    return " to ".join(dict.fromkeys(format(end(known), form) for end in (min, max))) if known else ""


def _length(value: float | None, structure: Structure, form: str = ".6g") -> str:
    return span([value], form) + f" {structure.length_unit}" * (structure.length_unit != "none")


def _restraints_and_closest_pair(assessment: Assessment, structure: Structure) -> list[str]:
    lines = [
        f"restraint {each.name}: {'' if each.is_value else 'met; ' if each.met else 'NOT met; '}{each.text}"
        for each in assessment.verdicts
    ]
    bonds = ", counting those inside molecules" * bool(structure.molecules)
    return [*lines, f"closest pair: {_length(assessment.closest_pair, structure)}{bonds}"]


def _warnings(assessment: Assessment) -> list[str]:
    if (inspection := assessment.inspection) is None:
        return []
    lines = [f"warning ({code}): {text}" for code, text in listed(inspection)]
    return lines or [f"No warnings. {scope(inspection)}"]


def summarise_fit(
    assessment: Assessment,
    structure: Structure,
    goal: FitConfig,
    reason: str | None,
    evaluations: int,
    notes: Sequence[str],
) -> str:
    lines = [f"target {name}: {describe_comparison(each)}" for name, each in assessment.targets.items()]
    for name, change in assessment.changes.items():
        lines += (
            [f"target {name}: {text}"] if (text := change.describe(assessment.targets[name].kind)) else []
        )
    lines += [*notes, *_restraints_and_closest_pair(assessment, structure)]
    asked = [f"tolerance {goal.tolerance:g}"] if goal.tolerance else []
    asked += [f"χ²/n {goal.chi_squared:g}"] if goal.chi_squared else []
    reached = "reached" if reason == "tolerance" else "NOT reached"
    unmet = [each.name for each in assessment.verdicts if each.hard and not each.met]
    if unmet and shortfall(assessment.targets.values(), goal) < 1:
        reached += f": the targets meet it, but restraint {unmet[0]} does not hold"
    unset = "tolerance 0: it asks for the whole budget" if goal.tolerance == 0 else "tolerance: none was set"
    lines.append(f"{' and '.join(asked)}: {reached}" if asked else unset)
    if reason:
        lines.append(
            f"stopped after {evaluations:,} evaluation{'s' * (evaluations != 1)}: {_REASONS[reason]}"
        )
    return "\n".join(lines + _warnings(assessment))


def summarise_sample(
    assessment: Assessment,
    structure: Structure,
    drawn_at: Sequence[int],
    evaluations: int,
    starts: int,
    solid: bool,
    notes: Sequence[str],
) -> str:
    """`drawn_at` has each frame's evaluation. `solid` says that the last was drawn without the particles mixing."""
    count, lines = len(drawn_at), []
    for name, each in assessment.targets.items():
        noise = each.counting_noise or 0.0
        lines.append(
            f"target {name}: mean curve {describe_comparison(each)} (counting noise {noise / math.sqrt(count):.3g}); "
            f"single frames Rw {span(each.rw_of_frames)} (counting noise {noise:.3g})"
        )
    lines += [*notes, *_restraints_and_closest_pair(assessment, structure)]
    if overlaps := assessment.overlaps:
        lines.append(
            f"frames: {'NOT ' * (max(overlaps) > CORRELATED)}independent; {span(np.diff(drawn_at), ',d')} "
            f"evaluations apart, with {span((100 * each for each in overlaps), '.1f')}% of the particles "
            f"still within {_length(RADIUS * structure.space.spacing, structure, '.3g')} of where they were"
        )
    if starts > 1:
        lines.append(
            "the particles do not mix, so frames come from fits of different random starts, "
            "and each is in equilibrium only around its own fit"
        )
    elif solid:
        lines.append("the particles do not mix, so the frames are vibrations around one fit")
    lines.append(f"drew {count:,} frame{'s' * (count > 1)} in {evaluations:,} evaluations")
    return "\n".join(lines + _warnings(assessment))
