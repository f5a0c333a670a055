"""What a reader should be warned of."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from mdopt.io.species import covalent_radii
from mdopt.report.geometry import Geometry
from mdopt.report.study import Run, Study
from mdopt.runs.record import Curve
from mdopt.sampling.mixing import CORRELATED

_SHORTEST_BOND = 0.65
"""Of the sum of the covalent radii. Even triple bonds and uranyl are longer."""


def findings(study: Study, geometry: Geometry) -> list[str]:
    """One sentence for each kind of trouble; in a batch, for the first run that has it."""
    by_topic: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, reason in study.absent.items():
        by_topic["absent"].append((name, f"It is left out: {reason.rstrip('.')}."))
    for run in study.runs:
        for topic, text in _of_run(run):
            by_topic[topic].append((run.path.stem, text))
    found = []
    for (name, text), *others in by_topic.values():
        more = f" (and {len(others):,} more)" if others else ""
        found.append(f"Run {name}{more}: {text}" if study.kind == "batch" else text)
    return found + list(_overlaps(geometry))


def _of_run(run: Run) -> Iterator[tuple[str, str]]:
    record = run.record
    if record.status != "finished":
        state = "failed" if record.stop_reason == "error" else f"is not finished ({record.status})"
        yield "status", f"The run {state}. This is its checkpoint after {record.evaluations:,} evaluations."
    elif run.tolerance and record.stop_reason != "tolerance" and not run.is_sample:
        yield "tolerance", f"The tolerance of {run.tolerance:g} was not reached."
    if record.closest_pair == 0:
        yield "coincident", "Overlap: two particles are at the same place."
    if (overlap := max(record.overlaps, default=0)) > CORRELATED:
        yield "correlated", f"The frames are not independent: {overlap:.0%} of the particles stay in place."
    for verdict in record.verdicts:
        if not verdict["met"]:
            name = verdict["name"]
            yield f"restraint {name}", f"Restraint {name} is not met: {verdict['text']}."
    for name, curve in record.targets.items():
        yield from _of_target(name, curve)


def _of_target(name: str, curve: Curve) -> Iterator[tuple[str, str]]:
    # χ²/n of a right model scatters around 1 by √(2/n).
    if curve.chi_squared is not None and curve.chi_squared < max(0.5, 1 - 2 * math.sqrt(2 / len(curve.x))):
        text = (
            f"Target {name} is fitted more tightly than its error bars allow "
            f"(χ²/n = {curve.chi_squared:.2g}): the model follows the noise, or the errors are overstated."
        )
        yield f"tight {name}", text
    if inside := _inside_core(curve):
        r, core = inside
        text = f"Overlap: the model has pairs at r = {r:.3g}, but target {name} has none up to {core:.3g}."
        yield f"core {name}", text


def _inside_core(curve: Curve) -> tuple[float, float] | None:
    """The model's closest pairs, if well inside the reference's leading zeros, and where those end."""
    if curve.kind not in ("g(r)", "xi(r)") or curve.worst_bin is not None:
        return None
    wanted, found = (each + 1 - curve.baseline for each in (curve.reference, curve.model))
    empty = np.cumsum(np.abs(wanted) > 1e-4) == 0
    core = float(curve.x[empty].max(initial=0))
    inside = curve.x[(curve.x < 0.95 * core) & (found > 1e-4)]
    return (float(inside[0]), core) if len(inside) else None


def _overlaps(geometry: Geometry) -> Iterator[str]:
    for pair, distances in geometry.closest.items():
        limit = _SHORTEST_BOND * covalent_radii(pair, geometry.structure.length_unit).sum()
        if min(distances) < limit:
            yield (
                f"Overlap: the closest {'–'.join(pair)} pair is {min(distances):.3g} apart, "
                f"and no bond between them is shorter than about {limit:.2g}."
            )
