"""What the structures look like, by exact count: the evidence that no target asked for."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mdopt.analysis import molecular
from mdopt.analysis.shells import (
    ANGLE_EDGES,
    MOST_CENTRES,
    Asked,
    Corner,
    Neighbours,
    Shell,
    choose,
    first_shell,
)
from mdopt.config.fields import Pair
from mdopt.model.bins import Bins
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.intramolecular import MolecularPairs
from mdopt.terms.judgement import Comparison
from mdopt_kernels.interface import Backend, Listing, channel_of

_MOST_SPECIES, _MOST_NAMED = (
    5,
    8,
)  # that are shown, and that restraints can raise this to: more would crowd the page
_MOST_INFERRED = 8  # shells, and corners, beside those that restraints name
_MOST_LISTED = 10**7  # pairs: about a gigabyte
_REACH = 2, 4.5  # in spacings: g(r) goes to half the box, but shows two shells at least and five at most
_LONELIEST = 1.6  # in spacings: hardly any nearest neighbour is further away
_OPEN = {
    "cluster": "The partial g(r) are taken against the cluster's own density, so they fall to 0 across it.",
    "window": "The partial g(r) are corrected for the window's edges. Coordination and angles are those of the "
    "particles whose whole shell lies inside it.",
}


def _lists() -> dict:
    return defaultdict(list)


@dataclass(eq=False)
class Geometry:
    """Each list has one entry for each structure that was analysed."""

    structure: Structure
    """The first of them, which is the one pictured."""
    names: list[str]
    """The species that are shown."""
    bins: Bins
    nearest_edges: np.ndarray
    count: int = 0
    shells: list[Shell] = field(default_factory=list)
    corners: list[Corner] = field(default_factory=list)
    partials: dict[Pair, list[np.ndarray]] = field(default_factory=_lists)
    within: dict[Pair, list[np.ndarray]] = field(default_factory=_lists)
    """With molecules: the part of each partial that lies inside them."""
    hydrogen_bonds: dict[tuple[str, str], list[float]] = field(default_factory=_lists)
    torsions: dict[str, list[np.ndarray]] = field(default_factory=_lists)
    closest: dict[Pair, list[float]] = field(default_factory=_lists)
    """Infinite where the two species have no pair among the near ones."""
    nearest: dict[str, list[np.ndarray]] = field(default_factory=_lists)
    """The share of a species whose nearest neighbour lies in each bin."""
    coordination: dict[Shell, list[np.ndarray]] = field(default_factory=_lists)
    angles: dict[Corner, list[np.ndarray]] = field(default_factory=_lists)
    bonds: list[Listing] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def shares(self, shell: Shell) -> np.ndarray:
        """(structures, numbers of neighbours)"""
        rows = self.coordination[shell]
        return np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])

    def angle_density(self, corner: Corner) -> np.ndarray:
        """(structures, ANGLES) in shares per degree."""
        counts = np.array(self.angles[corner])
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) / np.diff(ANGLE_EDGES)


def measure_geometry(
    structures: Iterator[Structure],
    asked: Sequence[Asked],
    curves: Iterable[Comparison],
    source: str,
    backend: Backend,
    most: int | None = None,
) -> Geometry:
    """Of those structures that are like the first. Logarithmic bins among the `curves` give logarithmic ones here.

    With `most`, that many species are shown, with all their shells; without, what fits on a page.
    """
    first = next(structures)
    geometry = Geometry(first, _shown_species(asked, first, most or _MOST_SPECIES), *_bins(curves, first))
    for structure in itertools.chain([first], structures):
        if (set(structure.names), structure.dimensions, structure.length_unit) == (
            set(first.names), first.dimensions, first.length_unit,
        ):  # fmt: skip
            _add(geometry, structure, asked, source, backend, None if most else _MOST_INFERRED)
    if len(geometry.names) < len(first.names):
        geometry.notes.append(f"{len(geometry.names)} of the {len(first.names):,} species are shown.")
    if not geometry.shells:
        geometry.notes.append("g(r) shows no first shell, so coordination and angles are not defined.")
    if any(first.composition[corner.left.centre] > MOST_CENTRES for corner in geometry.corners):
        geometry.notes.append(f"Angles are taken around {MOST_CENTRES:,} centres chosen at random.")
    if first.space.is_open:
        geometry.notes.append(_OPEN[first.boundary])
    return geometry


def _depths(structure: Structure) -> np.ndarray:
    """(N,) distances to the nearest wall of a window."""
    if structure.boundary != "window":
        return np.full(structure.count, np.inf)
    return np.minimum(structure.positions, structure.box.diagonal() - structure.positions).min(axis=1)


def _shown_species(asked: Sequence[Asked], structure: Structure, most: int) -> list[str]:
    """Those that restraints name, and then the most common."""
    named, counts = {name for each in asked for name in each.species}, structure.composition
    ranked = sorted(counts, key=lambda name: (name not in named, -counts[name]))
    return sorted(ranked[: max(most, min(len(named), _MOST_NAMED))], key=structure.names.index)


def _bins(curves: Iterable[Comparison], structure: Structure) -> tuple[Bins, np.ndarray]:
    """For g(r), and for the distances to nearest neighbours."""
    spacing = structure.space.spacing
    scales = [Bins.around(each.x) for each in curves if each.logarithmic and len(each.x) > 1]
    if scales and (edges := scales[0].edges[scales[0].edges > 0])[-1] > edges[0]:
        nearest = np.geomspace(min(edges[0], spacing) / 3, 2 * spacing, 51)
        edges = np.geomspace(edges[0], edges[-1], 31)
        return Bins(edges[:-1], edges[1:], True), nearest
    spacing = structure.space.local_spacing(structure.positions)  # less, for a droplet in a void
    reach = float(np.clip(structure.space.widths.min() / 2, *np.multiply(_REACH, spacing)))
    # Few particles need wider bins, or counting noise hides the curve.
    edges = np.linspace(0, reach, 1 + round(reach / spacing * (60 if structure.count > 500 else 30)))
    nearest = np.linspace(0, _LONELIEST * spacing, 257 if structure.count > 2000 else 97)
    return Bins(edges[:-1], edges[1:], False), nearest


def _add(
    geometry: Geometry,
    structure: Structure,
    asked: Sequence[Asked],
    source: str,
    backend: Backend,
    most_inferred: int | None,
) -> None:
    names, bins = geometry.names, geometry.bins
    for key, number in molecular.hydrogen_bonds(structure, backend).items():
        geometry.hydrogen_bonds[key].append(number)
    for name, shares in molecular.torsions(structure):
        geometry.torsions[name].append(shares)
    # All the species that are not shown become one more.
    types = np.array(
        [names.index(each) if each in names else len(names) for each in structure.names], np.int32
    )
    structure = replace(
        structure, types=types[structure.types], names=tuple(map(str, range(types.max() + 1)))
    )
    reach, edges = float(bins.edges[-1]), np.union1d([0], bins.edges)
    structure.space.check_cutoff(reach, source)
    engine = Engine(replace(structure, weights=None), backend, "double", by_species=True)
    at, with_weights = engine.start(), Engine(structure, engine.backend, "double", by_species=True)
    counts = engine.search(at, reach).counts(edges)
    weighted = counts if structure.weights is None else with_weights.search(at, reach).counts(edges)
    densities, sizes = with_weights.pair_densities(reach), np.bincount(structure.types)
    channels = {
        (names[a], names[b]): int(channel_of(a, b))
        for a, b in itertools.combinations_with_replacement(range(len(names)), 2)
    }
    first_shells, inside = {}, MolecularPairs(with_weights, at).counts(edges) if structure.molecules else None
    for pair, channel in channels.items():
        if densities[channel] > 0:
            uniform = densities[channel] * bins.seen_volumes(structure.space)
            geometry.partials[pair].append(g := weighted[channel, -len(bins.low) :] / uniform)
            if inside is not None:
                geometry.within[pair].append(inside[channel, -len(bins.low) :] / uniform)
            centres = min(sizes[names.index(name)] for name in pair) / (2 if pair[0] == pair[1] else 1)
            if not bins.logarithmic and (
                found := first_shell(bins.centres, g, counts[channel].cumsum() / centres)
            ):
                first_shells[pair] = found
    if geometry.count == 0:
        asked = [each for each in asked if set(each.species) <= set(names)]
        for each in asked:
            structure.space.check_cutoff(each.cutoff, source)
        geometry.shells, geometry.corners = choose(
            first_shells, asked, geometry.structure.composition, most_inferred
        )

    # Far enough for the closest pair of every two species, unless that makes too many pairs.
    firsts = edges[1:][(counts > 0).argmax(axis=1)]
    cheap = firsts[firsts <= edges[1:][counts.sum(axis=0).cumsum() < _MOST_LISTED].max(initial=0)]
    arms = [*geometry.shells, *(arm for corner in geometry.corners for arm in (corner.left, corner.right))]
    cutoff = max([1e-6 * structure.space.spacing, *cheap, *(arm.cutoff for arm in arms)])
    near = Neighbours(engine.neighbours(at, cutoff).listing(), structure.types, names, _depths(structure))
    closest = np.full(engine.channels, np.inf)
    np.minimum.at(closest, channel_of(*near.ends), near.distances)
    for pair, channel in channels.items():
        geometry.closest[pair].append(float(closest[channel]))
    for shell in dict.fromkeys(geometry.shells):
        geometry.coordination[shell].append(near.coordination(shell))
    for corner in dict.fromkeys(geometry.corners):
        geometry.angles[corner].append(near.angles(corner))
    if geometry.count == 0:
        geometry.bonds = [near.bonds(shell) for shell in geometry.shells]

    furthest = float(geometry.nearest_edges[-1])
    nearest = engine.neighbours(at, furthest).nearest()
    for number, name in enumerate(names):
        distances = nearest[(structure.types == number) & (nearest < furthest)]
        geometry.nearest[name].append(np.histogram(distances, geometry.nearest_edges)[0] / sizes[number])
    geometry.count += 1
