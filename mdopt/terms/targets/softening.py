"""How soft the edges of bins are, and a binned reference as a continuous curve that can be given such edges."""

import numpy as np

from mdopt.model.bins import Bins
from mdopt.statistics.smoothing import TAIL
from mdopt_kernels.brick import ball_volume

SOFTEST = 1 / 6  # of a bin: three widths from each edge then meet in its middle
_HARDEST = 1 / 50  # of a bin: harder edges would need a finer grid, and gain nothing
FINEST_BLUR = 1.5  # in widths of the final edges, which hide any less
_PIECES = 16  # for each bin of a smooth curve, which then errs by far less than the noise
_ROUNDS = 20  # to match its means as well as that
_EDGE_BIAS = 0.1  # a soft edge of this · r · count^−¼ biases the count by a hundredth of √count
_DEEPEST = 100  # a first bin from 0 is taken to begin this many times below its end
_LEAST_G = 1e-3  # stands for an empty bin, whose logarithm is needed


def edge_widths(wanted: float, bin_widths: np.ndarray) -> np.ndarray:
    """Of the final loss: as near to `wanted` as suits the bins beside each edge."""
    return np.clip(wanted, _HARDEST * bin_widths, SOFTEST * bin_widths)


def counting_widths(bins: Bins, counts: np.ndarray) -> np.ndarray:
    """Of the final loss, for bins that are to hold these numbers of pairs to well within their Poisson errors."""
    fuller = np.maximum(-bins.least_at_edges(-counts), 1)
    scale = np.where(bins.edges > 0, bins.edges, bins.edges[1])
    return np.minimum(SOFTEST * bins.least_at_edges(bins.high - bins.low), _EDGE_BIAS * scale * fuller**-0.25)


def _smooth_cumulative(
    bins: Bins, g: np.ndarray, beyond: float, dimensions: int
) -> tuple[np.ndarray, np.ndarray]:
    """Points (V, ∫ g dV) of a curve that is smooth in log g against log r and keeps every bin's mean."""
    fractions = np.linspace(0, 1, _PIECES + 1)[:-1]
    low, high = np.maximum(bins.edges[:-1], bins.edges[1:] / _DEEPEST), bins.edges[1:]
    radii = np.append((low[:, None] * (high / low)[:, None] ** fractions).ravel(), [high[-1], beyond])
    volumes = ball_volume(radii, dimensions)
    shells, middles, knots = np.diff(volumes), np.log(radii[:-1] * radii[1:]) / 2, np.log(bins.centres)
    wanted = np.log(np.maximum(g, _LEAST_G))
    heights = wanted.copy()
    for _ in range(_ROUNDS):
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
