"""A smooth curve through a binned reference."""

import numpy as np

from mdopt.model.bins import Bins
from mdopt_kernels.brick import ball_volume

PIECES = 64
"""Of each bin. Taking a piece's pairs to lie at its middle then errs by far less than their noise."""
PARTS = 4
"""Of each bin, in which exact counts show whether the pairs inside it are smooth."""
_ROUNDS = 30  # to match the bins' means; each leaves about a quarter of the miss
_WEAK = 0.02
"""A ξ below this is interpolated as it is, and one above by its logarithm, which suits power laws."""


def subdivided(bins: Bins) -> np.ndarray:
    """Edges that cut each interval between those of the bins into `PIECES`."""
    low, high, shares = bins.edges[:-1, None], bins.edges[1:, None], np.arange(PIECES) / PIECES
    geometric = low * (high / np.where(low > 0, low, high)) ** shares
    return np.append(np.where(bins.logarithmic & (low > 0), geometric, low + (high - low) * shares), high[-1])


def smooth_curve(bins: Bins, g: np.ndarray, uniform: float, dimensions: int) -> np.ndarray:
    """g on the pieces of `subdivided`, with every bin's mean kept. `uniform` is 1 for a monopole, and else 0.

    It is a cubic spline of asinh(ξ / 0.02) against log r.
    """
    from scipy.interpolate import make_interp_spline

    edges = subdivided(bins)
    volumes = np.diff(ball_volume(edges, dimensions)).reshape(-1, PIECES)
    knots, own = np.log(bins.centres), volumes[bins.intervals]
    places = np.log((edges[:-1] + edges[1:]) / 2).reshape(-1, PIECES)
    if not bins.edges[0]:  # a power law would not end there
        places = np.maximum(places, knots[0] - 1)

    def means(fine: np.ndarray) -> np.ndarray:
        return (fine[bins.intervals] * own).sum(axis=1) / own.sum(axis=1)

    least = 0 if uniform else -np.inf
    g, degree = np.maximum(g, least), 3 if len(knots) > 2 else len(knots) - 1
    heights = wanted = np.arcsinh((g - uniform) / _WEAK)
    limits = wanted.min() - 2, wanted.max() + 2  # a spline through noisy bins may swing wide
    for _ in range(_ROUNDS):
        spline = make_interp_spline(knots, heights, degree, bc_type="natural" if degree == 3 else None)
        fine = np.maximum(uniform + _WEAK * np.sinh(np.clip(spline(places), *limits)), least)
        heights = heights + np.clip(wanted - np.arcsinh((means(fine) - uniform) / _WEAK), -1, 1) * (
            (limits[0] < heights) & (heights < limits[1])
        )
    if uniform:
        fine[bins.intervals] += np.finfo(float).eps
        fine[bins.intervals] *= (g / means(fine))[:, None]
    else:
        fine[bins.intervals] += (g - means(fine))[:, None]
    return fine.ravel()
