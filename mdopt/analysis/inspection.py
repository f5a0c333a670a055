"""Looking at a structure for the nonsense that a fine Rw can hide."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdopt.analysis.assessment import Inspection
from mdopt.analysis.findings import merged
from mdopt.analysis.lattice import starts_on_lattice
from mdopt.analysis.voids import unevenness
from mdopt.analysis.walls import pile_ups
from mdopt.model.configuration import Configuration
from mdopt.model.elements import covalent_radii, is_matter
from mdopt.model.molecules import BONDED, membership
from mdopt.model.structure import Structure
from mdopt.model.units import conversion
from mdopt.statistics.engine import Engine, lengths
from mdopt.terms.demands import Demands
from mdopt_kernels.interface import Listing

_SHORTEST_BOND = 0.65  # of the sum of the covalent radii: even triple bonds and uranyl are longer
_SHORTEST_CONTACT = 1.4  # the same between molecules, hydrogen aside: no hydrogen bond brings them so near
_TORN, _MOST_TORN = 1.4, 0.02  # a bond that is so much longer is gone; and the share that a hot crystal loses
_CONDENSED = 1.7  # in Å: in a liquid or solid the spacing is at most twice the covalent radius, and this
_WIDEST_VOID = (0.6, 0.8, 0.97), (2.1, 1.65, 1.3)
"""In spacings, against the median distance to the nearest neighbour: a network, a salt and a metal.

Simulations of them reach 1.5, 1.2 and 0.9.
"""
_STRONGEST_WAVES = (
    0.6  # of the variance of independent particles; simulated liquids and glasses stay below 0.25
)
_AS_THE_START = 1.15  # unevenness within this factor of that of the user's own model is the model's


def inspect(demands: Demands, at: Configuration, from_file: bool) -> Inspection:
    """`from_file` says that the start is the user's own model, and no random box."""
    engine = demands.engine
    found = merged(pile_ups(demands, at), of_structure(engine, at, engine.structure if from_file else None))
    if (
        from_file
        and is_matter(engine.structure)
        and not (engine.structure.molecules or engine.structure.is_cluster)
    ):
        found = merged(found, _torn_bonds(engine, at))
    return found


def of_structure(engine: Engine, at: Configuration, start: Structure | None = None) -> Inspection:
    """The checks that need no config."""
    structure, to_host = engine.structure, engine.backend.to_host
    if not is_matter(structure):
        return {}
    radii = covalent_radii(structure.names, structure.length_unit)
    found = {"overlap": list(_overlaps(engine, at, radii))}
    angstrom = conversion("Angstrom", structure.length_unit) or 0.0
    if (
        not structure.is_cluster
        and structure.space.spacing < 2 * radii[structure.types].mean() + _CONDENSED * angstrom
    ):
        nearest = float(np.median(to_host(engine.nearest_distances(at))))
        box = structure.box if structure.space.is_open else at.box
        found["voids"] = list(
            _voids(replace(structure, positions=to_host(at.positions), box=box), nearest, start)
        )
    return found


def _pairs(engine: Engine, at: Configuration, cutoff: float) -> tuple[Listing, np.ndarray]:
    """On the host, with their distances."""
    listing = Listing(*map(engine.backend.to_host, engine.neighbours(at, cutoff, "double").listing()))
    return listing, lengths(listing.vectors)


def _overlaps(engine: Engine, at: Configuration, radii: np.ndarray) -> Iterator[str]:
    structure, types = engine.structure, engine.backend.to_host(at.types)
    molecule, sizes = membership(structure), np.nan_to_num(radii)[types]
    keeps_off = (np.bincount(molecule)[molecule] > 1) & (sizes > covalent_radii("H", structure.length_unit))
    reach = 2 * max(_SHORTEST_BOND * sizes.max(), _SHORTEST_CONTACT * sizes[keeps_off].max(initial=0))
    (first, second, _), distances = _pairs(engine, at, reach or structure.space.spacing)
    between = keeps_off[first] & keeps_off[second] & (molecule[first] != molecule[second])
    limits = np.where(between, _SHORTEST_CONTACT, _SHORTEST_BOND) * (sizes[first] + sizes[second])
    if count := int((distances < limits).sum()):
        worst = int((distances - limits).argmin())
        pair = "–".join(structure.names[each] for each in sorted(types[[first[worst], second[worst]]]))
        yield (
            f"Overlap: {count:,} pair{'s of atoms are' if count > 1 else ' of atoms is'} closer than atoms can be. "
            f"The worst is {pair}{', in different molecules,' * bool(between[worst])} at {distances[worst]:.3g}, "
            f"where about {limits[worst]:.2g} is the least. Use a [prior], or a `min_distance` restraint."
        )


def _voids(structure: Structure, nearest: float, start: Structure | None) -> Iterator[str]:
    spacing, found = structure.space.spacing, unevenness(structure)
    widest, strongest = spacing * float(np.interp(nearest / spacing, *_WIDEST_VOID)), _STRONGEST_WAVES
    if start and (found.void > widest or found.waves > strongest):
        widest, strongest = np.maximum([widest, strongest], np.multiply(_AS_THE_START, unevenness(start)))
    remedy = "Check the density and the data at low Q, and use a [prior] with no tolerance."
    if found.void > widest:
        yield (
            f"There is a void of radius {found.void:.3g}, where matter packed like this has none beyond "
            f"about {widest:.2g}. {remedy}"
        )
    elif found.waves > strongest:
        yield (
            f"The density is uneven: over long distances it varies {found.waves:.2g} times as much as in an "
            f"ideal gas, where a liquid or glass has about 0.1. {remedy}"
        )


def _torn_bonds(engine: Engine, at: Configuration) -> Inspection:
    """Of a start that is a crystal."""
    structure, start = engine.structure, engine.start()
    if not starts_on_lattice(engine):
        return {}
    sizes = np.nan_to_num(covalent_radii(structure.names, structure.length_unit))[structure.types]
    nearest = engine.backend.to_host(engine.nearest_at_start)
    (first, second, vectors), before = _pairs(engine, start, BONDED * float(nearest.max()))
    shortest = np.minimum(np.maximum(nearest[first], nearest[second]), sizes[first] + sizes[second])
    if not (bonded := before < BONDED * shortest).any():
        return {}
    shift = engine.backend.to_host(at.positions) - structure.positions
    share = (lengths(vectors + shift[second] - shift[first]) > _TORN * before)[bonded].mean()
    text = (
        f"The start is a crystal, and {share:.0%} of its bonds came apart. Hold them with a `tether` or "
        "`coordination` restraint; for a liquid or a glass, start from a random box."
    )
    return {"broken": [text] if share > _MOST_TORN else []}
