"""An independent judge of fits in Q, "Rw through r". It uses NumPy and SciPy, and nothing of mdopt.

The structure's curve comes from its exact distances. It and the data go through the same Lorch-windowed sine
transform over the fitted range of Q, and Rw is taken between 1 and 12 Å.
"""

import itertools

import numpy as np
from scipy.spatial import cKDTree

STEP = 0.001
"""Of the histogram of distances, in Å. It damps a wave at Q = 50 /Å by one part in 10⁴."""


def partials(positions, box, species, edges):
    """{(A, B): g_AB} on the bins, for A ≤ B. `box` is rectangular and at least twice the last edge wide."""
    sides, species = np.diag(box), np.asarray(species)
    assert np.allclose(box, np.diag(sides)) and edges[-1] <= sides.min() / 2 * (1 + 1e-9)
    wrapped = positions % sides % sides  # twice, as a tiny negative coordinate wraps to the side itself
    trees = {str(name): cKDTree(wrapped[species == name], boxsize=sides) for name in np.unique(species)}
    shares = 4 / 3 * np.pi * np.diff(edges**3) / sides.prod()
    found = {}
    for a, b in itertools.combinations_with_replacement(trees, 2):
        ordered = trees[a].count_neighbors(trees[b], edges, cumulative=False)[1:]
        found[a, b] = ordered / (trees[a].n * (trees[b].n - (a == b)) * shares)
    return found


def structure_factor(positions, box, species, q, lengths=None, r_max=None):
    """Σ cᵢcⱼ bᵢbⱼ (Sᵢⱼ − 1), cut off sharply at `r_max`, by default half the box.

    `lengths` maps species to b, a number or an array over `q`. In √barn (fm / 10) it gives Keen's F(Q);
    without it, S(Q) − 1.
    """
    r_max = r_max or np.diag(box).min() / 2
    edges = np.linspace(0, r_max, round(r_max / STEP) + 1)
    r, shells = (edges[1:] + edges[:-1]) / 2, 4 / 3 * np.pi * np.diff(edges**3)
    species, density = np.asarray(species), len(positions) / np.diag(box).prod()
    found = partials(positions, box, species, edges)
    excess = density * shells[:, None] * (np.column_stack(list(found.values())) - 1)
    blocks = np.array_split(q, len(q) // 100 + 1)
    transforms = np.concatenate([np.sinc(np.outer(block, r) / np.pi) @ excess for block in blocks])
    amplitude = {name: np.mean(species == name) * (lengths[name] if lengths else 1) for name in set(species)}
    return sum(
        (2 - (a == b)) * amplitude[a] * amplitude[b] * transforms[:, k] for k, (a, b) in enumerate(found)
    )


def through_r(q, curve, r, lorch=True):
    """(2/π) ∫ Q curve(Q) sinc(πQ/Qmax) sin(Qr) dQ over the rows."""
    window = np.sinc(q / q[-1]) if lorch else 1
    return 2 / np.pi * np.trapezoid(q * curve * window * np.sin(np.outer(r, q)), q)


def rw_through_r(q, model, data, low=1.0, high=12.0):
    """For curves that tend to 0 at high Q: Keen's F(Q), or S(Q) − 1."""
    r = np.arange(low, high + 0.005, 0.01)
    return float(np.linalg.norm(through_r(q, model - data, r)) / np.linalg.norm(through_r(q, data, r)))
