"""A picture of a structure: a slice through the box, seen from above."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from mdopt.analysis.geometry import Geometry
from mdopt.io.boundaries import in_vacuum
from mdopt.report.style import INK, PALETTE, axis_label, joined, unit_symbol

_MOST_DOTS = 40_000
_MOST_WHOLE = 2000  # particles of a cluster that is shown whole, and not as a slice
_WIDEST = {2: 40, 3: 16}
"""In spacings: balls in a wider view would be too small to see."""
_MOST_BONDS = 3.3
"""Per particle. More would hide the picture."""


def draw(axes: Axes, geometry: Geometry) -> str:
    """Balls where there are shells of neighbours, and dots otherwise. Returns a caption."""
    structure = in_vacuum(geometry.structure, 1) if geometry.structure.is_cluster else geometry.structure
    box, spacing, flat = structure.box, geometry.structure.space.spacing, structure.dimensions == 2
    as_balls = bool(geometry.shells) or structure.count <= 2000
    # Saved boxes are upright: the first two edges span the xy plane.
    layers = np.zeros(structure.count) if flat else np.floor(structure.positions[:, 2] / box[2, 2])
    positions = structure.positions - layers[:, None] * box[-1]
    fractions = (positions[:, :2] @ np.linalg.inv(box[:2, :2])) % 1
    points, depths = fractions @ box[:2, :2], np.zeros(structure.count)
    window, is_small = np.ones(2), structure.is_cluster and structure.count <= _MOST_WHOLE
    if as_balls and not structure.is_cluster:
        window = np.minimum(1, _WIDEST[len(box)] * spacing / np.linalg.norm(box[:2], axis=1))
    shown, unit = (fractions < window).all(axis=1), unit_symbol(structure.length_unit)
    parts = [] if window.min() == 1 else ["a corner of the box"]
    if not flat:
        thickness = min(
            box[2, 2], 2.4 * spacing if as_balls else box[2, 2] * min(0.2, _MOST_DOTS / structure.count)
        )
        thickness = box[2, 2] if is_small else thickness
        depths = (positions[:, 2] - box[2, 2] / 2) / thickness + 0.5
        shown &= (depths >= 0) & (depths <= 1)
        parts += [f"a slice {thickness:.3g} {unit}".rstrip() + " thick"] if thickness < box[2, 2] else []
    rows = np.flatnonzero(shown)
    if len(rows) > _MOST_DOTS:
        parts.append(f"{_MOST_DOTS:,} of {len(rows):,} particles")
        rows = np.random.default_rng(0).choice(rows, _MOST_DOTS, replace=False)
    rows = rows[depths[rows].argsort(kind="stable")]

    colours, radii = _appearance(geometry)
    types = structure.types[rows]
    if as_balls:
        bonded = 0 < sum(len(each.first) for each in geometry.bonds) <= _MOST_BONDS * structure.count
        haze = np.zeros(structure.count) if flat else 0.65 * (1 - depths.clip(0, 1))
        if bonded:
            _sticks(axes, geometry, points, shown, haze)
        sizes = radii[types] * spacing * (0.17 if bonded else 0.36)
        _balls(axes, points[rows], sizes, colours[types], haze[rows, None])
    else:
        size = float(np.clip(8000 / max(len(rows), 1), 0.25, 5))
        axes.scatter(
            points[rows, 0], points[rows, 1], s=size, c=colours[types], linewidths=0, rasterized=True
        )

    corners = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * window) @ box[:2, :2]
    if not structure.is_cluster:
        axes.add_patch(Polygon(corners, fill=False, edgecolor="#8b939c", linewidth=0.6, zorder=0))
    low, high = corners.min(axis=0) - 0.5 * spacing, corners.max(axis=0) + 0.5 * spacing
    axes.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal", yticks=[])
    axes.set_xlabel(axis_label("x", structure.length_unit))
    axes.spines[:].set_visible(False)
    if len(structure.names) > 1:
        dot = partial(Line2D, [], [], ls="", marker="o", mew=0.4, mec=INK)
        marks = [dot(mfc=colours[structure.names.index(name)], label=joined(name)) for name in geometry.names]
        axes.legend(
            handles=marks, loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0.1
        )
    return ", ".join(parts) or f"the whole {structure.boundary.replace('periodic', 'box')}"


def _appearance(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """Each species' colour and relative radius: the usual ones for a compound of elements."""
    from ase.data import atomic_numbers, covalent_radii
    from ase.data.colors import jmol_colors

    names = geometry.structure.names
    numbers = np.array([atomic_numbers.get(name, 0) for name in names])
    if len(names) > 1 and numbers.all() and numbers.max() < len(jmol_colors):
        radii = np.sqrt(covalent_radii[numbers])
        return 0.92 * jmol_colors[numbers], radii / radii[geometry.structure.types].mean()
    colours = [PALETTE[geometry.names.index(name)] if name in geometry.names else "#b8bec5" for name in names]
    return np.array([to_rgb(colour) for colour in colours]), np.ones(len(names))


def _sticks(axes: Axes, geometry: Geometry, points: np.ndarray, shown: np.ndarray, haze: np.ndarray) -> None:
    first, second, vectors = (np.concatenate(column) for column in zip(*geometry.bonds, strict=True))
    direct = (
        np.abs(points[second] - points[first] - vectors[:, :2]).max(axis=1)
        < 1e-6 * geometry.structure.space.spacing
    )
    rows = np.flatnonzero(shown[first] & shown[second] & direct)
    greys = 0.3 + 0.7 * (haze[first[rows]] + haze[second[rows]]) / 2
    rows, greys = rows[(-greys).argsort()], -np.sort(-greys)
    segments = list(np.stack([points[first[rows]], points[second[rows]]], axis=1))
    axes.add_collection(LineCollection(segments, colors=np.outer(greys, np.ones(3)), linewidths=1, zorder=1))


def _balls(axes: Axes, centres: np.ndarray, radii: np.ndarray, colours: np.ndarray, haze: np.ndarray) -> None:
    """From back to front, each as a few discs that grow lighter towards a highlight."""
    steps = np.array([0, 0.08, 0.3, 0.52, 0.76])
    light = np.array([-0.45, -0.1, 0.05, 0.22, 0.5])[:, None]
    shades = colours[:, None] + light * np.where(light < 0, colours[:, None], 1 - colours[:, None])
    shades += haze[:, None] * (1 - shades)
    offsets = centres[:, None] + (radii[:, None] * np.maximum(steps - 0.08, 0))[..., None] * [-0.4, 0.45]
    widths = (2 * radii[:, None] * (1 - steps)).ravel()
    discs = EllipseCollection(
        widths, widths, 0, units="xy", offsets=offsets.reshape(-1, 2), offset_transform=axes.transData,
        facecolors=shades.reshape(-1, 3).clip(0, 1), linewidths=0, zorder=2, rasterized=True,
    )  # fmt: skip
    axes.add_collection(discs)
