"""Independent truth for open boundaries, in NumPy and SciPy alone."""

import numpy as np
import periodictable
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist, squareform


def particle(radius, names=("Ni",), shake=0.05, seed=0):
    """The positions and species of a ball cut from an fcc crystal, with the species at random."""
    random, cells = np.random.default_rng(seed), int(radius / 1.762) + 1
    points = np.indices([2 * cells + 1] * 3, np.int16).reshape(3, -1).T - np.int16(cells)
    points = points[points.sum(axis=1) % 2 == 0] * 1.762
    points = points[np.linalg.norm(points - 0.3, axis=1) < radius]
    return points + random.normal(0, shake, points.shape), random.choice(names, len(points))


def amplitudes(species, q, radiation):
    elements = [periodictable.elements.symbol(str(name)) for name in species]
    return np.array(
        [each.xray.f0(q) if radiation == "xray" else each.neutron.b_c + 0 * q for each in elements]
    )


def debye(positions, species, q, radiation, b_iso=None, delta2=0.0, q_broad=0.0):
    """S(Q) − 1, pair by pair."""
    f, r, (first, second) = (
        amplitudes(species, q, radiation),
        pdist(positions),
        np.triu_indices(len(species), 1),
    )
    u = np.array([(b_iso or {}).get(name, 0) for name in species]) / (8 * np.pi**2)
    variances = (u[first] + u[second]) * np.maximum(1 - delta2 / r**2 + (q_broad * r) ** 2, 0)
    sums = [
        (f[first, k] * f[second, k] * np.sinc(each * r / np.pi) * np.exp(-variances * each**2 / 2)).sum()
        for k, each in enumerate(q)
    ]
    return 2 * np.array(sums) / (len(species) * f.mean(axis=0) ** 2)


def pdf(positions, species, r, radiation, q_min, q_max, q_damp=0.0, **widths):
    """PDFgui's G(r), by Gauss's rule over the Debye sum."""
    count = int((q_max - q_min) * (r[-1] + pdist(positions).max()) / 3) + 20
    points, weights = np.polynomial.legendre.leggauss(count)
    q, steps = q_min + (q_max - q_min) * (points + 1) / 2, (q_max - q_min) * weights / 2
    reduced = q * debye(positions, species, q, radiation, **widths)
    return 2 / np.pi * np.sin(np.outer(r, q)) @ (reduced * steps) * np.exp(-0.5 * (q_damp * r) ** 2)


def sharp_pdf(positions, r, q_min, q_max, step=0.0005):
    """The same for one species without widths, from each pair's closed form. It serves large clusters."""
    counts = np.zeros(int(2 * np.linalg.norm(positions - positions.mean(axis=0), axis=1).max() / step) + 2)
    for k in range(1, len(positions)):
        places = np.sqrt(np.square(positions[k:] - positions[:-k]) @ np.ones(3)) / step
        counts += np.bincount(places.astype(int), minlength=len(counts))
    apart = (np.flatnonzero(counts) + 0.5) * step
    weights = 2 * counts[counts > 0] / (np.pi * len(positions) * apart)

    def band(gap):
        return q_max * np.sinc(q_max * gap / np.pi) - q_min * np.sinc(q_min * gap / np.pi)

    return np.array([weights @ (band(each - apart) - band(each + apart)) for each in r])


def error(found, wanted):
    return float(np.linalg.norm(found - wanted) / np.linalg.norm(wanted))


def pieces(positions, bond):
    return connected_components(squareform(pdist(positions) < bond))[0]


def periodic_g(positions, side, edges):
    tree, dimensions = KDTree(positions % side, boxsize=side), positions.shape[1]
    shells = np.diff(edges**dimensions) * (np.pi if dimensions == 2 else 4 / 3 * np.pi)
    return (
        tree.count_neighbors(tree, edges, cumulative=False)[1:]
        * side**dimensions
        / (tree.n * (tree.n - 1) * shells)
    )


def layers(positions, sides, depths):
    """The density between these distances from the walls, over the mean; and its counting noise."""
    counts = np.histogram(np.minimum(positions, sides - positions), depths)[0]
    even = len(positions) * np.diff(depths) * (2 / np.asarray(sides)).sum()
    return counts / even, even**-0.5
