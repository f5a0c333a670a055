"""A Newton step for the pair potential, by the hypernetted-chain relation (Delbary, Hanke and Ivanizki, 2020).

The springs teach a feature at a rate that goes with its square in the curves, and with how readily the structure
yields to it. A dense liquid hardly yields to long waves. This step undoes both factors:

    δφ = −δg / g + δh − δc,        δĈ = S⁻¹ δĤ S⁻¹

where δg = δh is the change of the partials that would remove the misfit, and S the matrix of structure factors.
"""

from collections.abc import Callable

import numpy as np

from mdopt.statistics.engine import Engine
from mdopt.statistics.radial import Histogram
from mdopt_kernels.interface import channel_of

_ITERATIONS = 20  # of conjugate gradients: what they have not found by then is mostly noise
_LEAST_S = 0.15  # bounds the gain on long waves, whose S a short g(r) gives only roughly
_SPARSE = 0.2  # a g below which few pairs were counted, so that the step fades out
_LONGEST_STEP = 0.5  # in kT: further, the response is not linear
_WAVES = 200  # π / 2 over the cutoff apart: they reach several times the first peak


def newton_step(
    engine: Engine, histogram: Histogram, weights: np.ndarray, slope_at: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """The change of the potential, from the mean node `weights` and the misfit's slope as a function of them.

    It is 0 where the relation does not apply: to molecules, weights, a cluster, a plane, or a logarithmic grid.
    """
    structure, r, grid = engine.structure, histogram.nodes, histogram.quadrature.grid
    is_plain = structure.weights is None and not (structure.molecules or structure.is_cluster)
    if not is_plain or structure.dimensions != 3 or grid.per_octave:
        return np.zeros(histogram.shape)
    shells = (
        4 * np.pi * r**2 * (r[1] - r[0]) * (r > 0) * (np.arange(len(r)) < len(r) - 7)
    )  # the last are not full
    uniform = np.outer(engine.pair_densities(0.0), shells * histogram.coverage)
    g = np.where(uniform > 0, np.maximum(weights[0], 0) / np.where(uniform > 0, uniform, 1), 1)
    change = _wanted_change(weights, uniform, g, slope_at)

    k = np.arange(1, _WAVES + 1) * np.pi / grid.cutoff / 2
    waves, species = np.sinc(np.outer(r, k) / np.pi), np.arange(engine.species_count)
    counts = np.bincount(structure.types) if engine.species_count > 1 else np.array([structure.count])
    roots, channels = (
        np.sqrt(np.outer(counts, counts)) / structure.space.volume,
        channel_of(species[:, None], species),
    )

    def matrices(h: np.ndarray) -> np.ndarray:
        return roots * np.moveaxis(np.einsum("cn,nk->ck", h * shells, waves)[channels], -1, 0)

    values, vectors = np.linalg.eigh(np.eye(len(species)) + matrices((g - 1) * np.sinc(r / grid.cutoff)))
    inverse = (vectors / np.maximum(values, _LEAST_S)[:, None]) @ vectors.swapaxes(1, 2)
    indirect = ((wanted := matrices(change)) - inverse @ wanted @ inverse) / roots
    back = (
        np.einsum("kc,nk->cn", indirect[:, *np.tril_indices(len(species))] * k[:, None] ** 2, waves)
        * k[0]
        / (2 * np.pi**2)
    )
    step = (back - change / (g + _SPARSE)) * np.clip((grid.cutoff - r) / (0.2 * grid.cutoff), 0, 1)
    return step[None] / max(float(np.abs(step * (g > _SPARSE)).max()) / _LONGEST_STEP, 1)


def _wanted_change(
    weights: np.ndarray, uniform: np.ndarray, g: np.ndarray, slope_at: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """(channels, nodes) δg that minimises the misfit, which is quadratic. Where there are no pairs it is 0."""
    slope, scale = slope_at(weights)[0], g / (g + _SPARSE) * (uniform > 0)
    change, residual = np.zeros(g.shape), -slope * uniform
    direction, size = np.zeros(g.shape), 1.0
    for _ in range(_ITERATIONS):
        scaled = residual * scale
        size, before = float((residual * scaled).sum()), size
        direction = scaled + size / before * direction
        if not size > 0:
            break
        nudge = 0.01 / float(np.abs(direction).max())
        response = (slope_at(weights + nudge * uniform * direction)[0] - slope) * uniform / nudge
        if not (curvature := float((direction * response).sum())) > 0:
            break
        change, residual = change + size / curvature * direction, residual - size / curvature * response
    return change
