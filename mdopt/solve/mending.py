"""Leading a network's defects towards each other, so that they cancel.

If an atom that lacks a bond takes one from another atom, the defect has hopped. A path of bonds that are made and
broken in turn, from one defect to another, therefore mends both. Such paths are found by Dijkstra's method on a
graph in which each atom stands twice: as one that must gain a bond, and as one that must lose one. Springs then
urge the first switches at both ends. They are gentle, so that the network takes those that strain it little.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.stored import stored
from mdopt.statistics.engine import Engine
from mdopt.terms.restraints.coordination import Network
from mdopt_kernels.bonded import Links, Wells
from mdopt_kernels.interface import Array, Listing

# Lengths are in the cutoffs of the coordination.
_REACH = 1.9
"""Partners are sought this far out, which takes in the second shell of them."""
_BONDED = 1.05  # a warm bond seldom stretches further
_MADE, _BROKEN = 0.85, 1.3  # where the springs come to rest
_LEAST_STRETCH = 0.2  # keeps a spring that starts near its rest from being stiff
# The pairs are for the least effort and the most. The switches that come easily go first, as they strain least.
_URGES = 15.0, 250.0  # in kT per cutoff: the force with which a spring starts
_SWITCHES = 2, 3  # urged at each end of a path: whole paths at once strain the network more
_JITTERS = 0.04, 0.3  # as a share of each cost, so that a switch that fails is not tried for ever
# The costs of a switch, as a guess at the strain that it leaves.
_PER_GAP = 2.0  # of a new bond, for each cutoff that it has to close
_PER_BREAK, _PER_SHORTNESS = 0.5, 3.0  # of a lost bond: a stretched one is given up more readily
_OF_TRIANGLE = 10.0  # of closing a ring of three atoms; opening one is as much cheaper
_OF_SQUARE = 12.0, 2.0  # the same for four, by effort: a tight network's last defects may have no other way


@stored("switches")
@dataclass(frozen=True, eq=False)
class Switches:
    """Springs on M pairs of atoms."""

    atoms: np.ndarray
    """(M, 2)."""
    shifts: np.ndarray
    """(M, D) from the second atom to the image of it that is meant."""
    rests: np.ndarray
    """(M,) their lengths at rest."""
    stiffnesses: np.ndarray
    """(M,) in kT per length squared: positive for those that only pull, and negative for those that only push."""


class _Graph(NamedTuple):
    """The pairs that are bonds, or could be."""

    pairs: Listing
    lengths: np.ndarray
    is_bond: np.ndarray
    lacking: np.ndarray
    """(N,) the bonds that each atom has too few."""


def plan_switches(
    engine: Engine, networks: Sequence[Network], at: Configuration, effort: float, random: np.random.Generator
) -> Switches | None:
    """None if no two defects can cancel. `effort` goes from 0 to 1."""
    urge, count, jitter, of_square = (
        least * (most / least) ** effort for least, most in (_URGES, _SWITCHES, _JITTERS, _OF_SQUARE)
    )
    to_host, found = engine.backend.to_host, []
    listing = engine.neighbours(at, _REACH * max(each.cutoff for each in networks)).listing()
    listing, positions, types = Listing(*map(to_host, listing)), to_host(at.positions), to_host(at.types)
    for network in networks:
        graph = _graph_of(network, listing, types)
        if np.count_nonzero(graph.lacking) < 2 or not len(graph.lengths):
            continue
        paths = _paths(graph, _costs(graph, of_square) * random.lognormal(0, jitter, len(graph.lengths)))
        rows = np.array([row for path in paths for row in _ends(path, round(count))], np.int64)
        (first, second, vectors), is_bond = (column[rows] for column in graph.pairs), graph.is_bond[rows]
        rests = np.where(is_bond, _BROKEN, _MADE)
        stretches = np.maximum(abs(graph.lengths[rows] - rests), _LEAST_STRETCH)
        stiffnesses = np.where(is_bond, -urge, urge) / (2 * stretches * network.cutoff**2)
        images = np.rint((vectors - positions[second] + positions[first]) @ np.linalg.inv(at.box))
        shifts = np.einsum("mk,kd->md", images, at.box)
        found.append((np.column_stack([first, second]), shifts, rests * network.cutoff, stiffnesses))
    if not any(len(atoms) for atoms, *_ in found):
        return None
    return Switches(*map(np.concatenate, zip(*found, strict=True)))


def _graph_of(network: Network, listing: Listing, types: np.ndarray) -> _Graph:
    lengths = np.sqrt(np.einsum("md,md->m", listing.vectors, listing.vectors)) / network.cutoff
    joined = network.joins[types[listing.first], types[listing.second]]
    rows = np.flatnonzero(joined & (lengths < _REACH))
    rows = rows[np.argsort(lengths[rows], kind="stable")]
    pairs, is_bond = Listing(*(column[rows] for column in listing)), lengths[rows] < _BONDED
    bonds = sum(np.bincount(ends[is_bond], minlength=len(types)) for ends in pairs[:2])
    # In a small box two atoms meet in several images. A path can use only one, which is the nearest.
    low, high = np.minimum(*pairs[:2]), np.maximum(*pairs[:2])
    kept = np.unique(low * len(types) + high, return_index=True)[1]
    kept = kept[low[kept] != high[kept]]
    pairs = Listing(*(column[kept] for column in pairs))
    return _Graph(pairs, lengths[rows[kept]], is_bond[kept], network.counts[types] - bonds)


def _costs(graph: _Graph, of_square: float) -> np.ndarray:
    """(M,) of making or breaking each pair's bond."""
    from scipy import sparse  # slow to import

    (first, second, _), lengths, is_bond, lacking = graph
    bonds = sparse.csr_array((np.ones(is_bond.sum()), (first[is_bond], second[is_bond])), (len(lacking),) * 2)
    bonds = bonds + bonds.T
    in_two_steps, degrees = bonds @ bonds, bonds.sum(axis=1)
    triangles, squares = (
        each.sorted_indices()[first, second] for each in (in_two_steps, in_two_steps @ bonds)
    )
    squares -= is_bond * (degrees[first] + degrees[second] - 1)  # walks that go back on themselves
    rings = _OF_TRIANGLE * (triangles > 0) + of_square * (squares > 0)
    making = _PER_GAP * (lengths - 1) + rings
    breaking = (_PER_BREAK + _PER_SHORTNESS * np.maximum(1 - lengths, 0)) / (1 + rings)
    return np.where(is_bond, breaking, making)


def _paths(graph: _Graph, costs: np.ndarray) -> Iterator[list[int]]:
    """The rows of the pairs along cheap paths between two defects. No two paths share an atom.

    Node 2n is atom n when it must gain a bond, and 2n + 1 when it must lose one. Trees of paths grow from all
    defects at once. Read backwards a path is one too, so a pair that two trees both wish to switch joins them.
    """
    from scipy.sparse import csgraph, csr_array

    (first, second, _), defects = graph.pairs, np.flatnonzero(graph.lacking)
    one, other = 2 * first + graph.is_bond, 2 * second + graph.is_bond
    edges = np.append(one, other).astype(np.int32), (np.append(other, one) ^ 1).astype(np.int32)
    steps = csr_array((np.tile(costs, 2), edges), (2 * len(graph.lacking),) * 2)
    sources = 2 * defects + (graph.lacking[defects] < 0)
    totals, previous, roots = csgraph.dijkstra(
        steps, indices=sources, min_only=True, return_predecessors=True
    )

    row_into = np.zeros(len(previous), np.int64)
    for start, end in (one, other ^ 1), (other, one ^ 1):
        taken = np.flatnonzero(previous[end] == start)
        row_into[end[taken]] = taken
    totals = totals[one] + costs + totals[other]
    meetings = np.flatnonzero(np.isfinite(totals) & (roots[one] != roots[other]))
    meetings = meetings[np.argsort(totals[meetings], kind="stable")]
    low, high = np.sort([roots[one[meetings]], roots[other[meetings]]], axis=0).astype(np.int64)
    meetings = meetings[np.sort(np.unique(low * len(roots) + high, return_index=True)[1])]

    def back(node: int) -> list[int]:
        nodes = [node]
        while (node := int(previous[node])) >= 0:
            nodes.append(node)
        return nodes

    used: set[int] = set()
    for row, left, right in zip(
        meetings.tolist(), one[meetings].tolist(), other[meetings].tolist(), strict=True
    ):
        if roots[left] // 2 in used or roots[right] // 2 in used:
            continue
        before, after = back(left), back(right)
        atoms = {node // 2 for node in before + after}
        if len(atoms) == len(before + after) and used.isdisjoint(atoms):
            used |= atoms
            yield [*row_into[before[:-1]][::-1], row, *row_into[after[:-1]]]


def _ends(path: list[int], count: int) -> list[int]:
    return path if len(path) <= 2 * count else path[:count] + path[-count:]


class Urging:
    """The springs of some switches, on the device."""

    def __init__(self, engine: Engine, switches: Switches) -> None:
        self._xp, pulls, axes = engine.backend.xp, switches.stiffnesses > 0, switches.shifts
        links = Links([(switches.atoms, np.arange(len(pulls)))], engine.structure.count)
        self._framework = engine.backend.bonded().framework(links)
        self._wells = Wells.of(
            switches.rests, 1.0, low=np.where(pulls, -np.inf, 0), high=np.where(pulls, 0, np.inf),
            wall=abs(switches.stiffnesses), axis=np.pad(axes, ((0, 0), (0, 3 - axes.shape[1]))),
        )  # fmt: skip

    def gradient(self, at: Configuration, per_kt: float) -> Array:
        """(N, D) of their energy times `per_kt`."""
        positions = at.positions
        if is_flat := len(at.box) == 2:  # links have three dimensions
            positions = self._xp.concatenate([positions, 0 * positions[:, :1]], axis=1)
        gradient = self._framework(positions, at.types, self._wells).gradient(per_kt)
        return gradient[:, :2] if is_flat else gradient
