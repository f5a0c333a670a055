"""The report as one HTML page, with no script and nothing to fetch."""

import base64
import math
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from mdopt.analysis.assessment import Inspection
from mdopt.analysis.average import Average
from mdopt.analysis.findings import listed, scope
from mdopt.analysis.geometry import Geometry
from mdopt.analysis.molecular import LEAST_ANGLE, LONGEST
from mdopt.analysis.shells import ANGLES
from mdopt.analysis.summary import span
from mdopt.analysis.voids import unevenness
from mdopt.model.elements import is_matter
from mdopt.report import cloud, panels, picture, potential, tables
from mdopt.report.markup import Markup, table, tag
from mdopt.report.study import Fitted, Study
from mdopt.report.style import encode, unit_symbol

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
)
_TAPERED = (
    " A box holds no pairs beyond r_max, so the fit is to the data without them, the tapered curve. "
    "The Rw as measured counts that part too, and the noise."
)
_MOST_TARGETS, _MOST_ROWS = 24, 60
_THIRD, _HALF, _WHOLE = (3.5, 2.3), (5.3, 2.7), (10.8, 4.2)
"""In inches, such that all print comes out at one size."""


def render(study: Study, geometry: Geometry, inspection: Inspection, average: Average | None = None) -> bytes:
    verdict = tag("section", f"No warnings. {scope(inspection)}", class_="clear")
    if warnings := listed(inspection):
        items = (tag("li", warning.text) for warning in warnings)
        verdict = tag("section", tag("h2", "Warnings"), tag("ul", *items), class_="warnings")
    body = tag(
        "main",
        tag("div", f"mdopt {study.kind}", class_="soft"),
        tag("h1", study.name),
        tables.headline(study, geometry),
        verdict,
        _section("Runs", tables.runs(study)),
        _section("Targets", *_targets(study, geometry)),
        _section("Before and after", *_changes(study, geometry)),
        _section("Restraints", tables.restraints(study)),
        _section("Convergence", *_convergence(study)),
        _section("Structure", *_structure(study, geometry)),
        _section("Crystal", *(_crystal(average, study) if average else ())),
        _section("Partial g(r), coordination and angles", _grid([*_partials(geometry), *_shells(geometry)])),
        _section("Hydrogen bonds and torsions", *_molecular(geometry)),
        _section("Pair potential", *_potential(study, geometry)),
        _section("Provenance", *tables.provenance(study)),
    )
    sheet = Markup(files("mdopt.report").joinpath("page.css").read_text())
    head = tag("head", _HEAD, tag("title", f"{study.name} – mdopt report"), tag("style", sheet))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', body), lang='en')}\n".encode(errors="replace")


def _section(title: str, *parts: Markup) -> Markup:
    return tag("section", tag("h2", title), *parts) if any(parts) else Markup()


def _grid(parts: Iterable[Markup], layout: str = "grid") -> Markup:
    parts = list(parts)
    return tag("div", *parts, class_=layout) if parts else Markup()


def _note(text: str) -> Markup:
    return tag("p", text, class_="soft")


def _captioned(figure: Figure, title: str, detail: str, kind: str = "svg") -> Markup:
    data = base64.b64encode(encode(figure, kind, 200)).decode()
    image = tag(
        "img", src=f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{data}", alt=f"Plot: {title}"
    )
    return tag("figure", tag("figcaption", title, " ", tag("span", detail)), image)


def _plot(
    title: str, detail: str, size: tuple[float, float], draw: Callable[..., Any], *arguments: Any
) -> Markup:
    figure = Figure(size)
    draw(figure.subplots(), *arguments)
    return _captioned(figure, title, detail)


def _targets(study: Study, geometry: Geometry) -> Iterable[Markup]:
    if not (targets := study.targets):
        return [_note("This checkpoint holds no fitted curves.")]

    plotted = study.plotted

    def plot(fitted: Fitted) -> Markup:
        figure = Figure(_WHOLE if len(plotted) == 1 else (_HALF[0], 3.8))
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        panels.target(top, bottom, fitted, geometry)
        return _captioned(figure, fitted.name, "")

    several = {
        "fit": "",
        "sample": " Lines are means over the frames, and their range is shaded.",
        "batch": " Lines are means over the runs, and their range is shaded.",
    }
    return [
        tables.targets(targets),
        _grid(map(plot, plotted[:_MOST_TARGETS]), "halves"),
        _note(
            "Models come from exact distances. Counting noise is how far one true snapshot of this size "
            "lies from its own ensemble's mean: an Rw below it does not show a truer structure."
            + several[study.kind]
            + _TAPERED * any(each.first.rw_measured != each.first.rw for each in targets)
            + f" The first {_MOST_TARGETS} targets are plotted." * (len(plotted) > _MOST_TARGETS)
        ),
    ]


def _changes(study: Study, geometry: Geometry) -> Iterable[Markup]:
    plots, notes = [], []
    for name, change in list(study.record.changes.items())[:_MOST_TARGETS]:
        curve = study.record.targets[name]
        plots += [
            _plot(name, detail, _HALF, draw, change, curve, geometry)
            for detail, draw in (("on fine bins", panels.before_and_after), ("the change", panels.change))
        ]
        notes += [f"Target {name}: {text}."] if (text := change.describe(curve.kind)) else []
    if plots:
        notes.append(
            "The fitted range is shaded. Short moves take the pairs that it gains from just beyond it."
        )
        notes += ["These are of the first run."] * (study.kind == "batch")
    return [_grid(plots, "halves"), *map(_note, notes)]


def _convergence(study: Study) -> Iterable[Markup]:
    if not any(len(run.record.history) for run in study.runs):
        return []
    plots = [
        _plot(title, "", _HALF, panels.convergence, study, of_loss)
        for title, of_loss in (("Loss", True), ("Agreement with each target", False))
    ]
    stages = f"Grey lines divide the stages ({', '.join(map(str, study.record.stages))}). " * (
        len(study.runs) == 1
    )
    return [
        _grid(plots, "halves"),
        _note(f"{stages}Each stage has a loss of its own, so the curve may jump."),
    ]


def _structure(study: Study, geometry: Geometry) -> Iterable[Markup]:
    figure = Figure((_HALF[0], 5.1))
    caption = picture.draw(figure.subplots(), geometry)
    structure, unit = geometry.structure, unit_symbol(geometry.structure.length_unit)
    rows = [
        ["–".join(pair), span([each for each in distances if each < math.inf], ".4g")]
        for pair, distances in geometry.closest.items()
        if min(distances) < math.inf
    ]
    nearest = _plot("Nearest neighbour", "of each particle", _HALF, panels.nearest, geometry)
    beside = tag("div", nearest, table(["Pair", f"Closest distance{f' ({unit})' if unit else ''}"], rows))
    voids = (
        [f"The largest void has a radius of {unevenness(structure).void:.3g} {unit}."]
        if is_matter(structure) and not structure.is_cluster
        else []
    )
    notes = (
        voids
        + geometry.notes
        + [
            "The picture is of the first structure. From here on, lines and bars are means over "
            f"{geometry.count} structures, and shading and whiskers give their range."
        ]
        * (geometry.count > 1)
    )
    pictured = _captioned(figure, "From above:", caption, "png")
    return [_grid([pictured, beside], "halves"), *map(_note, notes)]


def _crystal(average: Average, study: Study) -> Iterable[Markup]:
    figure, cell = Figure((_WHOLE[0], 3.6)), average.cell
    cloud.draw(figure, average)
    sites = [
        [
            label,
            *(f"{each:z.4f}" for each in (*place, share, np.trace(u) / 3)),
            ", ".join(f"{each:.4f}" for each in np.linalg.eigvalsh(u)),
        ]
        for label, place, share, u in zip(
            cell.labels, cell.fractions, cell.occupancies, cell.displacements, strict=True
        )
    ]
    bonds = [
        [pair, *(f"{each:.4f}" for each in lengths), f"{count:.3g}"]
        for pair, *lengths, count in average.bonds
    ]
    order = [[each.pair, str(each.shell), f"{each.r:.3f}", f"{each.alpha:+.3f}"] for each in average.order]
    parts = [
        (["Site", "x", "y", "z", "Occupancy", "U (Å²)", "U along its axes"], sites),
        (["Bond", "Between the mean positions", "Mean length", "Spread", "In a cell"], bonds),
        (["Pair", "Shell", "Distance", "Warren–Cowley α"], order),
    ]
    edges = ", ".join(f"{each:.6g}" for each in np.linalg.norm(cell.box, axis=1))
    return [
        _captioned(figure, "Folded into one cell,", f"with edges of {edges} Å", "png"),
        *(table(header, rows[:_MOST_ROWS]) for header, rows in parts if rows),
        _note(
            "Motion across a bond makes it longer than the distance between the mean positions."
            + " α is below 0 where unlike neighbours are preferred, and above 0 where like ones cluster."
            * bool(order)
            + " `mdopt export` gives all the rows." * any(len(rows) > _MOST_ROWS for _, rows in parts)
            + " This section is of the first run." * (study.kind == "batch")
        ),
    ]


def _partials(geometry: Geometry) -> Iterable[Markup]:
    return (
        _plot("–".join(pair), "pairs", _THIRD, panels.partial, geometry, pair) for pair in geometry.partials
    )


def _shells(geometry: Geometry) -> Iterable[Markup]:
    unit = f" {unit_symbol(geometry.structure.length_unit)}".rstrip()
    for shell in geometry.coordination:
        shares = geometry.shares(shell).mean(axis=0)
        detail = f"within {shell.cutoff:g}{unit}, mean {shares @ np.arange(len(shares)):.2f}"
        yield _plot(
            f"{shell.partner} around {shell.centre}", detail, _THIRD, panels.coordination, geometry, [shell]
        )
    for corner, rows in geometry.angles.items():
        if (counts := np.sum(rows, axis=0)).any():
            mean = np.average(ANGLES, weights=counts)
            spread = np.sqrt(np.average((ANGLES - mean) ** 2, weights=counts))
            title = "–".join(corner.name)
            yield _plot(title, f"{mean:.0f}° ± {spread:.0f}°", _THIRD, panels.angles, geometry, [corner])


def _potential(study: Study, geometry: Geometry) -> Iterable[Markup]:
    if (learnt := study.record.potential) is None:
        return []
    plot = _plot(
        "Effective",
        "with the prior and the core",
        _HALF,
        potential.draw,
        learnt,
        geometry.structure.length_unit,
    )
    return [_grid([plot], "halves"), _note("It gives this structure at this density and temperature only.")]


def _molecular(geometry: Geometry) -> Iterable[Markup]:
    if rows := [[*key, span(numbers, ".3f")] for key, numbers in geometry.hydrogen_bonds.items()]:
        yield table(["Donor", "Acceptor", "Bonds per hydrogen"], rows)
        yield _note(f"A bond has H···A below {LONGEST:g} Å, at an angle D–H···A above {LEAST_ANGLE:g}°.")
    yield _grid(_plot(name, "", _THIRD, panels.torsions, geometry, [name]) for name in geometry.torsions)
