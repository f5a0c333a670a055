"""The report as one figure, two journal columns wide."""

from __future__ import annotations

import itertools
import logging
import string

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mdopt.report import panels, picture
from mdopt.report.geometry import Geometry
from mdopt.report.study import Study
from mdopt.report.style import encode, joined, plain

log = logging.getLogger(__name__)

_MOST_TARGETS = 8
_SMALL_PRINT = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "legend.fontsize": 7,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
}


@matplotlib.rc_context(_SMALL_PRINT)
def render(study: Study, geometry: Geometry, kind: str) -> bytes:
    targets = study.targets[:_MOST_TARGETS]
    if len(targets) < len(study.targets):
        log.warning("the figure shows the first %d targets; a page shows more", _MOST_TARGETS)
    shells = list(geometry.coordination)[:3]
    corners = [corner for corner, counts in geometry.angles.items() if np.any(counts)][:4]
    pairs = sorted(
        geometry.partials, key=lambda pair: -np.prod([geometry.structure.composition[n] for n in pair])
    )[:6]
    small = [
        (bool(pairs), _title("Pair correlation", pairs), lambda axes: panels.partials(axes, geometry, pairs)),
        (bool(shells), _title("Coordination", [each[:2] for each in shells]), lambda axes: panels.coordination(axes, geometry, shells)),
        (bool(corners), _title("Angles", list(map(panels.corner_name, corners))), lambda axes: panels.angles(axes, geometry, corners)),
        (True, "Nearest neighbour", lambda axes: panels.nearest(axes, geometry)),
        (len(study.record.history) > 0, "Convergence", lambda axes: panels.convergence(axes, study, False)),
    ]  # fmt: skip
    small = [each for each in small if each[0]]

    # The picture takes the place after the last target.
    upper_rows, columns = len(targets) // 2 + 1, 2 if len(small) == 4 else 3
    lower_rows = -(-len(small) // columns)
    figure = Figure((7.2, 2.9 * upper_rows + 1.95 * lower_rows))
    upper, lower = figure.subfigures(2, height_ratios=[2.9 * upper_rows, 1.95 * lower_rows])
    letters = iter(string.ascii_lowercase)

    def entitle(axes: Axes, title: str) -> None:
        axes.set_title(f"{next(letters)}   {title}")

    grid = upper.add_gridspec(
        2 * upper_rows,
        2,
        height_ratios=[3, 1] * upper_rows,
        width_ratios=[1.45 if len(targets) == 1 else 1, 1],
    )
    places = itertools.product(range(0, 2 * upper_rows, 2), range(2))
    for fitted, (row, column) in zip(targets, places, strict=False):
        top = upper.add_subplot(grid[row, column])
        panels.target(top, upper.add_subplot(grid[row + 1, column], sharex=top), fitted, geometry)
        entitle(top, f"{plain(fitted.name, 26)}, Rw {np.mean([each.rw for each in fitted.curves]):.3g}")
    row, column = next(places)
    axes = upper.add_subplot(grid[row : row + 2, column] if column else grid[row : row + 2, :])
    picture.draw(axes, geometry)
    entitle(axes, "Structure")

    grid = lower.add_gridspec(lower_rows, columns)
    for number, (_, title, draw) in enumerate(small):
        row, column = divmod(number, columns)
        axes = lower.add_subplot(grid[row, column:] if number == len(small) - 1 else grid[row, column])
        draw(axes)
        entitle(axes, title)
    return encode(figure, kind)


def _title(subject: str, species: list) -> str:
    """With the species, where there is only one curve and so no legend."""
    return (
        f"{subject}, {joined(*species[0])}" if len(species) == 1 and len("".join(species[0])) < 9 else subject
    )
