"""What lies beyond pairs and angles: voids, rings and Voronoi cells."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mdopt.analysis.rings import ring_counts
from mdopt.analysis.shells import Shell
from mdopt.analysis.voids import unevenness
from mdopt.analysis.voronoi import VoronoiIndex, voronoi_indices
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Neighbourhood
from mdopt_kernels.interface import Backend

_WIDEST_VOID = 4.0  # in spacings: beside a wider one, cells are bounded by atoms too far away to gather


@dataclass(eq=False)
class Topology:
    """Counts are sums over the structures."""

    bonds: list[Shell]
    """Those that the rings follow."""
    structures: int = 0
    voids: list[float] = field(default_factory=list)
    """The radius of each structure's largest."""
    rings: Counter[int] = field(default_factory=Counter)
    cells: Counter[VoronoiIndex] = field(default_factory=Counter)


def measure_topology(structures: Iterable[Structure], shells: Sequence[Shell], backend: Backend) -> Topology:
    """Rings follow the `shells` that restraints name, or without any, all of them."""
    named = [each for each in shells if each.wanted]
    found = Topology(list({frozenset(each[:2]): each for each in reversed(named or shells)}.values())[::-1])
    for structure in structures:
        found.structures += 1
        if not structure.is_cluster:
            found.voids.append(unevenness(structure).void)
        if found.bonds:
            engine = Engine(structure, backend, "double", by_species=False)
            near = Neighbourhood.exact(engine, engine.start(), max(each.cutoff for each in found.bonds))
            number = structure.names.index
            bonds = [
                near.within(each.cutoff, ((number(each.centre),), (number(each.partner),)))[0]
                for each in found.bonds
            ]
            found.rings.update(ring_counts(structure, bonds))
        has_cells = structure.dimensions == 3 and not structure.space.is_open
        if has_cells and found.voids[-1] < _WIDEST_VOID * structure.space.spacing:
            found.cells.update(voronoi_indices(structure, found.voids[-1]))
    return found
