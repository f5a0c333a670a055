"""The plots of both page and figure. Several structures show as their mean, with their range shaded."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from mdopt.analysis.geometry import Geometry
from mdopt.analysis.molecular import TORSIONS
from mdopt.analysis.shells import ANGLES, Corner, Shell
from mdopt.config.fields import Pair
from mdopt.config.kinds import KINDS
from mdopt.report import maps
from mdopt.report.study import Fitted, Study
from mdopt.report.style import ACCENT, FAINT, INK, MODEL, PALETTE, axis_label, joined, plain
from mdopt.terms.judgement import Comparison
from mdopt.terms.targets.catalogue.change import Change

_MOST_HISTORIES = 20


def _spread(axes: Axes, x: np.ndarray, rows: Any, colour: str, **keywords: Any) -> None:
    rows = np.array(rows)
    if len(rows) > 1:
        step: Any = "mid" if "drawstyle" in keywords else None
        axes.fill_between(x, rows.min(axis=0), rows.max(axis=0), color=colour, alpha=0.25, lw=0, step=step)
    axes.plot(x, rows.mean(axis=0), color=colour, **keywords)


def legend(axes: Axes, columns: int = 2, handles: Sequence[Artist] = ()) -> None:
    """Above the axes, where no curve can be."""
    if len(handles := handles or axes.get_legend_handles_labels()[0]) > 1:
        axes.legend(
            handles=handles, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0,
            borderpad=0.1, columnspacing=1, labelspacing=0.2,
        )  # fmt: skip


def counting_noise(curve: Comparison, dimensions: int) -> np.ndarray:
    """Row by row, with the saved Rw: as √count for a histogram, and level for any other curve."""
    if curve.noise is not None:
        return curve.noise
    shape = np.ones(len(curve.x))
    if curve.kind in ("g(r)", "xi(r)") and len(curve.x) > 1 and curve.x[0] >= 0:
        volumes = np.maximum(curve.x, curve.x[1] / 4) ** (dimensions - 1) * np.gradient(curve.x, edge_order=1)
        volumes = curve.x**dimensions if curve.logarithmic and curve.x[0] > 0 else volumes
        shape = np.sqrt(np.maximum(curve.reference + 1 - curve.baseline, 0) / volumes)
    signal = np.linalg.norm(curve.reference - curve.baseline) or np.sqrt(len(curve.x))
    return shape * ((curve.counting_noise or 0) * signal / (np.linalg.norm(shape) or 1))


def target(top: Axes, bottom: Axes, fitted: Fitted, geometry: Geometry) -> None:
    """Data and model above, and their difference below."""
    curve, structure = fitted.first, geometry.structure
    if curve.orders is not None:
        maps.draw(top, bottom, fitted, structure.length_unit)
        return
    x, models, few = curve.x, fitted.models, len(curve.x) <= 60 or curve.kind == "bragg"
    noise, scale = counting_noise(curve, structure.dimensions), np.ones(len(curve.x))
    if fitted.logarithmic:
        scale = np.where(noise > 0, noise, np.nan)
        top.set_xscale("log")
        top.margins(x=0.04)
        bottom.margins(x=0.04)
        values = np.append(models, curve.reference)
        if values.min() > 0:
            top.set_yscale("log")
        else:
            top.set_yscale(
                "symlog", linthresh=max(10 ** np.floor(np.log10(np.abs(values).min() + 1e-9)), 0.01)
            )
    tapered = curve.rw_measured != curve.rw
    data = curve.reference if curve.measured is None else curve.measured
    label = "data" if fitted.is_as_measured else "data, tapered"
    if few:
        top.errorbar(x, data, curve.error, fmt="o", color=INK, mfc="none", ms=5.5, lw=0.8, label=label)
    elif tapered:
        top.plot(x, data, ".", color=INK, markersize=1.8, label=label, zorder=2.5)
    if tapered or not few:
        top.plot(x, curve.reference, color="#9aa3ad", linewidth=2.8, label="tapered" if tapered else label)
    marks = {"marker": "o", "markersize": 2.5} if few else {}
    _spread(top, x, models, MODEL, label="model", linewidth=0.9, zorder=3, **marks)
    pole = "₀ ₂ ₄"[curve.poles[0]] if curve.poles else ""
    top.set_ylabel(plain(curve.kind).replace("xi", "ξ").replace("bragg", "F²").replace("(", f"{pole}(", 1))
    top.tick_params(labelbottom=False)

    bottom.fill_between(
        x,
        -noise / scale,
        noise / scale,
        color=FAINT,
        linewidth=0,
        label="counting noise" if noise.any() else None,
    )
    if curve.error is not None:
        for sign, name in (1, "error bars"), (-1, None):
            bottom.plot(x, sign * curve.error / scale, color=INK, linewidth=0.6, linestyle="--", label=name)
    differences = (models - curve.reference) / scale
    # The frames of a sample scatter by the counting noise, whose band their range would only hide.
    differences = differences if curve.models is None else differences.mean(axis=0, keepdims=True)
    _spread(
        bottom,
        x,
        differences,
        ACCENT,
        label=f"model − {'tapered' if tapered else 'data'}",
        linewidth=0.8,
        **marks,
    )
    if tapered:
        left = models.mean(axis=0) - data
        bottom.plot(x, left, color=INK, linewidth=0.5, label="model − data", zorder=1.5)
        differences = np.vstack([differences, left])
    band = np.nan_to_num(noise / scale)
    # The noise of the innermost bins of a histogram can dwarf all else.
    sizes = np.nan_to_num(np.abs(differences)).max(), min(band.max(), 2 * np.quantile(band, 0.9))
    height = 1.25 * float(max(sizes)) or 1.0
    bottom.set(
        xlabel=axis_label(KINDS[curve.kind].axis.replace("hkl", "Q"), structure.length_unit),
        ylim=(-height, height),
    )
    bottom.set_ylabel("Δ / noise" if fitted.logarithmic else "Δ")
    handles = [*top.get_legend_handles_labels()[0], *bottom.get_legend_handles_labels()[0]]
    legend(top, 3, sorted(handles, key=lambda each: each.get_label() != label))


def _distances(axes: Axes, change: Change, curve: Comparison, geometry: Geometry, low: float) -> np.ndarray:
    """Sets up the x axis from `low` on, and gives the middles of the bins."""
    axes.axvspan(change.edges[0], change.last, color=FAINT, alpha=0.5, linewidth=0, zorder=0)
    axes.set(
        xlabel=axis_label(KINDS[curve.kind].axis, geometry.structure.length_unit),
        xlim=(low, change.edges[-1]),
    )
    return (change.edges[:-1] + change.edges[1:]) / 2


def before_and_after(axes: Axes, change: Change, curve: Comparison, geometry: Geometry) -> None:
    x = _distances(axes, change, curve, geometry, change.edges[0] or change.edges[1] / 2)
    axes.plot(x, change.before, color=INK, linewidth=0.9, label="before")
    axes.plot(x, change.after, color=MODEL, linewidth=0.9, label="after")
    axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(30 * change.error.min())))
    axes.set(xscale="log", ylabel="wp" if curve.kind == "wp(rp)" else "ξ")
    legend(axes)


def change(axes: Axes, change: Change, curve: Comparison, geometry: Geometry) -> None:
    """Around the last edge and beyond it, in Poisson errors."""
    x = _distances(axes, change, curve, geometry, change.last / 2)
    shown = change.edges[1:] > change.last / 2
    axes.axhline(0, color=INK, linewidth=0.5)
    axes.plot(
        x[shown], ((change.after - change.before) / change.error)[shown], ".-", color=ACCENT, linewidth=0.9
    )
    axes.set_ylabel("Δ / noise")


def convergence(axes: Axes, study: Study, of_loss: bool) -> None:
    """The loss, or each target's smoothed Rw. Upright lines divide a single run's stages."""
    names, several = list(study.record.targets), len(study.runs) > 1
    for number, run in enumerate(study.runs[:_MOST_HISTORIES]):
        history = run.record.history
        for column, values in enumerate(history.T[2:3] if of_loss else history.T[3 : 3 + len(PALETTE)]):
            label = plain(names[column], 24) if column < len(names) and not (of_loss or number) else None
            axes.plot(
                history[:, 0], values, color=PALETTE[column], label=label,
                alpha=0.6 if several else 1, marker="o" * (len(history) == 1),
            )  # fmt: skip
    history = study.record.history
    values = np.concatenate([np.ones(0), *(line.get_ydata() for line in axes.lines)])
    if len(values) and values.min() > 0:
        axes.set_yscale("log")
        if values.max() < 300 * values.min():
            axes.yaxis.set_major_locator(
                LogLocator(subs=(1, 2, 5)) if values.max() > 3 * values.min() else MaxNLocator(4)
            )
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
    if not several:
        for row in np.flatnonzero(np.diff(history[:, 1]))[:40]:
            axes.axvline(history[row : row + 2, 0].mean(), color=FAINT, linewidth=1, zorder=0)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.set(xlabel="evaluation", ylabel="loss" if of_loss else "Rw, smoothed", xlim=(0, None))
    legend(axes, 1 if max(map(len, names), default=0) > 10 else 2)


def partial(axes: Axes, geometry: Geometry, pair: Pair) -> None:
    bins, rows = geometry.bins, np.array(geometry.partials[pair])
    if bins.logarithmic:
        rows = np.where(rows > 0, rows, np.nan)
    inside = geometry.within.get(pair) if len(geometry.within.get(pair, ())) == len(rows) else None
    rows = rows if inside is None else rows - np.array(inside)
    _spread(
        axes,
        bins.centres,
        rows,
        ACCENT,
        linewidth=1,
        marker="." * bins.logarithmic,
        label="between molecules",
    )
    if inside is not None and np.any(inside):
        axes.set_ylim(axes.get_ylim())  # a bond's peak would dwarf the rest
        axes.plot(
            bins.centres, np.mean(inside, axis=0), color="#9aa3ad", linewidth=0.8, label="within", zorder=1
        )
        legend(axes)
    axes.axhline(1, color=FAINT, linewidth=1, zorder=0)
    if bins.logarithmic:
        axes.set(xscale="log", yscale="log", xlim=bins.edges[[0, -1]])
    else:
        axes.set(xlim=(0, None), ylim=(0, None))
    axes.set(xlabel=axis_label("r", geometry.structure.length_unit), ylabel="g(r)")


def coordination(axes: Axes, geometry: Geometry, shells: Sequence[Shell]) -> None:
    width, seen = 0.8 / len(shells), [int(shell.wanted) for shell in shells if shell.wanted is not None]
    for number, (shell, colour) in enumerate(zip(shells, PALETTE, strict=False)):
        rows = 100 * geometry.shares(shell)
        counts = np.flatnonzero(rows.any(axis=0))
        rows, mean = rows[:, counts], rows[:, counts].mean(axis=0)
        errors = np.abs([rows.min(axis=0), rows.max(axis=0)] - mean) if len(rows) > 1 else None
        bars = axes.bar(
            counts + (number - (len(shells) - 1) / 2) * width, mean, width, color=colour, yerr=errors,
            error_kw={"linewidth": 0.8}, label=f"{joined(shell.partner)} around {joined(shell.centre)}",
        )  # fmt: skip
        if len(shells) == 1 and np.ptp(counts) < 12:
            form = "{:.1f}" if np.ptp(counts) < 4 else "{:.0f}"  # as there is room
            labels = [form.format(share) * (float(form.format(share)) > 0) for share in mean]
            axes.bar_label(bars, labels, fontsize=7, padding=1)
        seen += counts.tolist()
    axes.xaxis.set_major_locator(MaxNLocator(9, integer=True))
    axes.margins(y=0.12)
    axes.set(xlabel="neighbours", ylabel="centres (%)", xlim=(max(min(seen) - 1.6, -0.6), max(seen) + 1.6))
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(100, axes.get_ylim()[1])])
    legend(axes)


def angles(axes: Axes, geometry: Geometry, corners: Sequence[Corner]) -> None:
    for corner, colour in zip(corners, PALETTE, strict=False):
        _spread(axes, ANGLES, 100 * geometry.angle_density(corner), colour, label=joined(*corner.name))
        if corner.wanted is not None:
            axes.axvline(corner.wanted, color=colour, linewidth=0.7, linestyle=":")
    axes.set(
        xlabel="angle (°)", ylabel="angles (% per °)", xticks=range(0, 181, 30), xlim=(0, 180), ylim=(0, None)
    )
    legend(axes)


def torsions(axes: Axes, geometry: Geometry, names: Sequence[str]) -> None:
    for name, colour in zip(names, PALETTE, strict=False):
        _spread(axes, TORSIONS, 100 * np.array(geometry.torsions[name]), colour, label=plain(name, 28))
    axes.set(
        xlabel="torsion (°)",
        ylabel="molecules (% per °)",
        xticks=range(-180, 181, 90),
        xlim=(-180, 180),
        ylim=(0, None),
    )
    legend(axes, 1)


def nearest(axes: Axes, geometry: Geometry) -> None:
    edges = geometry.nearest_edges
    x, used = (edges[1:] + edges[:-1]) / 2, np.zeros(len(edges) - 1, bool)
    for (name, rows), colour in zip(geometry.nearest.items(), PALETTE, strict=False):
        _spread(axes, x, 100 * np.array(rows), colour, label=joined(name), drawstyle="steps-mid")
        used |= np.any(rows, axis=0)
    if geometry.bins.logarithmic:
        axes.set_xscale("log")
    elif used.any():
        axes.set_xlim(max(x[used][0] - 6 * edges[1], 0), x[used][-1] + 6 * edges[1])
    axes.set(
        xlabel=axis_label("distance", geometry.structure.length_unit), ylabel="particles (%)", ylim=(0, None)
    )
    legend(axes, 4)
