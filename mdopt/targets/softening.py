"""A binned reference as a continuous curve, so that it can be given soft edges as the model is."""

from __future__ import annotations

import numpy as np

from mdopt.bins import Bins
from mdopt.normalisation import ball_volume
from mdopt.targets.smoothing import TAIL

_PIECES = 16


def _smooth_cumulative(
    bins: Bins, g: np.ndarray, beyond: float, dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points (V, ∫ g dV) of a curve that is smooth in log g against log r and keeps every bin's mean."""
    fractions = np.linspace(0, 1, _PIECES + 1)[:-1]
    low, high = np.maximum(bins.edges[:-1], bins.edges[1:] / 100), bins.edges[1:]
    radii = np.append((low[:, None] * (high / low)[:, None] ** fractions).ravel(), [high[-1], beyond])
    volumes = ball_volume(radii, dimensions)
    shells, middles, knots = np.diff(volumes), np.log(radii[:-1] * radii[1:]) / 2, np.log(bins.centres)
    wanted = np.log(np.maximum(g, 1e-3))
    heights = wanted.copy()
    for _ in range(20):
        fine = np.exp(np.interp(middles, knots, heights))
        sums = (fine * shells)[:-1].reshape(-1, _PIECES).sum(axis=1)[bins.intervals]
        heights += wanted - np.log(sums / bins.volumes(dimensions))
    return np.append(0, volumes), np.cumsum([0, fine[0] * volumes[0], *(fine * shells)])


def _stepped_cumulative(
    bins: Bins, g: np.ndarray, beyond: float, dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points (V, ∫ g dV) of a curve that is constant in each bin, and goes on so past both ends."""
    radii = np.union1d([0, beyond], bins.edges)
    volumes = ball_volume(radii, dimensions)
    heights = np.interp((radii[:-1] + radii[1:]) / 2, (bins.low + bins.high) / 2, g)
    return volumes, np.cumsum([0, *(heights * np.diff(volumes))])


def soft_integral(
    bins: Bins, g: np.ndarray, edges: np.ndarray, widths: np.ndarray, dimensions: int, end: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """∫ g Φ((e − r) / width) dV over r < `end` at each edge e, and its derivative with respect to e."""
    z = np.linspace(-TAIL, TAIL, 201)
    bell = np.exp(-0.5 * z**2) / np.exp(-0.5 * z**2).sum()
    radii = np.clip(edges[:, None] + widths[:, None] * z, 0, end) * (edges > 0)[:, None]
    curve = _smooth_cumulative if bins.logarithmic else _stepped_cumulative
    below = np.interp(
        ball_volume(radii, dimensions), *curve(bins, g, 2 * max(radii.max(), bins.edges[-1]), dimensions)
    )
    return (below * bell).sum(axis=1), (below * z * bell).sum(axis=1) / widths


def softened_reference(bins: Bins, g: np.ndarray, widths: np.ndarray, dimensions: int) -> np.ndarray:
    """The mean of g in each bin once its edges have these widths."""
    curve, uniform = (
        np.diff(soft_integral(bins, y, bins.edges, widths, dimensions)[0]) for y in (g, np.ones(len(g)))
    )
    return (curve / uniform)[bins.intervals]
