"""The pieces of a cluster, and the shortest links that would join them."""

import numpy as np

MOST_JOINED = 200_000
"""Particles. A larger cluster's neighbours are too many to list at every step."""
_SMALL = 32  # particles in a piece, whose nearest outsider is then found among their nearest neighbours


def bridges(positions: np.ndarray, reach: float) -> np.ndarray:
    """(2, pieces − 1) particles: the links of `reach` or more in the shortest tree that joins all (Borůvka's)."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.spatial import KDTree

    def labelled(ends: np.ndarray, count: int) -> tuple[int, np.ndarray]:
        return connected_components(
            coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count)), False
        )

    def shortest_way_out(members: np.ndarray) -> tuple[int, int]:
        if len(members) <= _SMALL:
            distances, others = tree.query(positions[members], len(members) + 1)
            distances[pieces[others] == pieces[members[0]]] = np.inf
            row, column = np.unravel_index(distances.argmin(), distances.shape)
            return members[row], others[row, column]
        outside = np.flatnonzero(pieces != pieces[members[0]])
        distances, others = KDTree(positions[outside]).query(positions[members])
        return members[row := distances.argmin()], outside[others[row]]

    tree, found = KDTree(positions), [np.empty((2, 0), np.int64)]
    count, pieces = labelled(tree.query_pairs(reach, output_type="ndarray").T, len(positions))
    while count > 1:
        sizes = np.bincount(pieces)
        groups = np.split(pieces.argsort(kind="stable"), sizes.cumsum()[:-1])
        links = np.array([shortest_way_out(each) for k, each in enumerate(groups) if k != sizes.argmax()]).T
        found.append(links[:, np.unique(np.sort(pieces[links], axis=0), axis=1, return_index=True)[1]])
        count, joined = labelled(pieces[links], count)
        pieces = joined[pieces]
    return np.concatenate(found, axis=1)


def longest_link(positions: np.ndarray) -> float:
    """The least distance at which neighbours join all the particles into one piece."""
    from scipy.spatial import KDTree

    loneliest = float(KDTree(positions).query(positions, 2)[0][:, 1].max())
    first, second = bridges(positions, 1.01 * loneliest)  # so that rounding parts no equal bonds
    return float(np.linalg.norm(positions[second] - positions[first], axis=1).max(initial=loneliest))
