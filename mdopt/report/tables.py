"""The page's figures in words and tables."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import tomli_w

from mdopt.analysis.geometry import Geometry
from mdopt.analysis.summary import span
from mdopt.report.markup import Markup, table, tag
from mdopt.report.study import Fitted, Study
from mdopt.report.style import unit_symbol
from mdopt.runs.record import Record
from mdopt.terms.judgement import Comparison, Verdict

_MOST_ROWS = 500
_SIZES = {"periodic": "Box", "window": "Window", "cluster": "Isolated cluster, across"}


def _ending(record: Record) -> str:
    return (
        f"{record.status} ({record.stop_reason})"
        if record.stop_reason not in ("", "count")
        else str(record.status)
    )


def headline(study: Study, geometry: Geometry) -> Markup:
    structure, records = geometry.structure, [run.record for run in study.runs]
    unit, composition = unit_symbol(structure.length_unit), structure.composition
    statuses = Counter(str(record.status) for record in records)
    overlaps = [100 * each for record in records for each in record.overlaps]
    sizes = [structure.diameter] if structure.is_cluster else np.linalg.norm(structure.box, axis=1).tolist()
    facts = {
        "Status": ", ".join(f"{n:,} {each}" for each, n in statuses.items())
        if study.kind == "batch"
        else _ending(records[0]),
        "Structures": f"{len(study.results):,}" * (study.kind == "sample"),
        "In place from frame to frame": f"{span(overlaps, '.1f')}%" * bool(overlaps),
        "Particles": ", ".join(f"{composition[name]:,} {name}" for name in geometry.names)
        + f" of {structure.count:,}" * (len(geometry.names) < len(composition)),
        _SIZES[structure.boundary]: f"{' × '.join(f'{size:.4g}' for size in sizes)} {unit}",
        "Number density": f"{structure.space.density:.4g}",
        "Evaluations": span((record.evaluations for record in records), ",d"),
        "Time": span((record.seconds for record in records), ",.1f") + " s",
    }
    return tag("dl", *(tag("div", tag("dt", name), tag("dd", text)) for name, text in facts.items() if text))


def _both_rw(curve: Comparison) -> str:
    return f"{curve.rw:.3g}" + f" ({curve.rw_measured:.3g} as measured)" * (curve.rw_measured != curve.rw)


def runs(study: Study) -> Markup:
    if study.kind != "batch":
        return Markup()
    names = list(dict.fromkeys(name for run in study.runs for name in run.record.targets))[:6]
    rows = []
    for run in study.runs[:_MOST_ROWS]:
        record, unmet = run.record, sum(not each.met for each in run.record.verdicts)
        rws = [_both_rw(record.targets[name]) if name in record.targets else "" for name in names]
        restrained = _met(not unmet, f"{unmet} not met") if record.verdicts else ""
        rows.append(
            [
                run.path.stem,
                _ending(record),
                f"{record.evaluations:,}",
                *rws,
                span([record.closest_pair], ".4g"),
                restrained,
            ]
        )
    if len(study.runs) > _MOST_ROWS:
        rows.append([f"and {len(study.runs) - _MOST_ROWS:,} more", *[""] * (4 + len(names))])
    return table(
        ["Run", "Status", "Evaluations", *(f"Rw {name}" for name in names), "Closest pair", "Restraints"],
        rows,
    )


def targets(fitted: Sequence[Fitted]) -> Markup:
    rows = [
        [
            each.name,
            each.first.kind,
            span(curve.rw for curve in each.curves),
            span(curve.rw_measured for curve in each.curves if curve.rw_measured != curve.rw),
            span(rw for curve in each.curves for rw in curve.rw_of_frames),
            *(
                span(getattr(curve, key) for curve in each.curves)
                for key in ("counting_noise", "chi_squared", "worst_bin")
            ),
            ", ".join(
                f"{key} {span((curve.fitted.get(key) for curve in each.curves), '.4g')}"
                for key in each.first.fitted
            ),
        ]
        for each in fitted[:_MOST_ROWS]
    ]
    sampled = any(curve.models is not None for each in fitted for curve in each.curves)
    rws = [
        "Rw of the mean" if sampled else "Rw",
        "Rw as measured",
        "Rw of single frames",
        "Counting noise, as Rw",
    ]
    return table(["Target", "Kind", *rws, "χ²/n", "Worst bin, in √count", "Fitted"], rows)


def _met(met: bool, otherwise: str = "not met") -> Markup:
    return tag("span", "met" if met else otherwise, class_="met" if met else "unmet")


def restraints(study: Study) -> Markup:
    """For a batch: in how many runs each fails, with the first of those as the example."""
    by_name: dict[str, list[Verdict]] = {}
    for run in study.runs:
        for verdict in run.record.verdicts:
            by_name.setdefault(verdict.name, []).append(verdict)
    rows = []
    for name, verdicts in by_name.items():
        unmet = [each for each in verdicts if not each.met]
        failure = f"not met in {len(unmet)} of {len(verdicts)}" if len(verdicts) > 1 else "not met"
        judged = "" if all(each.is_value for each in verdicts) else _met(not unmet, failure)
        rows.append([name, judged, (unmet or verdicts)[0].text])
    return table(
        ["Restraint", "Verdict", "In one of the runs" if study.kind == "batch" else "By exact count"], rows
    )


def provenance(study: Study) -> list[Markup]:
    record, whose = study.record, f" of {study.runs[0].path.stem}" * (study.kind == "batch")
    try:
        config = tomli_w.dumps(record.provenance.config)
    except TypeError:  # JSON can hold a null, and TOML cannot
        config = json.dumps(record.provenance.config, indent=1)
    hashes = dict.fromkeys(
        (path, str(digest)) for run in study.runs for path, digest in run.record.provenance.hashes.items()
    )
    return [
        table(
            ["Input", "SHA-256"],
            ([tag("code", path), tag("code", digest)] for path, digest in list(hashes)[:_MOST_ROWS]),
        ),
        tag("details", tag("summary", f"Summary{whose}"), tag("pre", record.summary), open=""),
        tag("details", tag("summary", f"Config{whose}, with defaults filled in"), tag("pre", config)),
        tag(
            "p",
            ", ".join(f"{name} {version}" for name, version in dict(record.versions).items()),
            class_="soft",
        ),
    ]
