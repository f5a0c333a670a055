"""The structure that a fit starts from: read from files, or drawn at random."""

import logging
import math
from dataclasses import replace

import numpy as np

from mdopt.config.structure import StructureConfig
from mdopt.errors import InputError
from mdopt.io import formats, templates
from mdopt.io.boundaries import NO_BOX, opened
from mdopt.io.frame import Request
from mdopt.io.geometry import box_matrix, wrapped
from mdopt.io.structures import read_sets
from mdopt.io.validity import checked
from mdopt.model import molecules
from mdopt.model.crystal import FULL
from mdopt.model.elements import nuclide_of
from mdopt.model.structure import Structure
from mdopt.model.supercell import VACANCY, Supercell
from mdopt.model.units import conversion, normalise
from mdopt.solve.footprint import Footprint
from mdopt_kernels.brick import ball_volume

log = logging.getLogger(__name__)

_GRAMS_PER_DALTON = 1.66053906660e-24
_LEAST = Footprint()


def build_structure(config: StructureConfig, seed: int, footprint: Footprint = _LEAST) -> Structure:
    if config.is_open and (config.repeat or not config.file):
        return checked(_cut_out(config, seed, footprint), "[structure]")
    structure = _read(config) if config.file else _draw(config, np.random.default_rng([seed, 0]), footprint)
    if structure.is_cluster and (config.number_density or config.mass_density):
        raise InputError(
            "[structure]: a cluster from a file keeps its own density. Leave the density out; "
            "`refine_box = true` fits a uniform expansion."
        )
    if config.file and config.molecules:
        structure = templates.identify(structure, config.molecules, str(config.files[0]))
    if config.repeat:
        if structure.space.is_open:
            raise InputError(f"structure.repeat: {config.files[0]} has open boundaries. Leave out `repeat`.")
        structure = supercell(structure, config.repeat, footprint)
    if structure.crystal and _is_average(config) and structure.crystal.cell.occupancies.min() < FULL:
        structure = _filled(structure, structure.crystal, np.random.default_rng([seed, 0]))
    if config.number_density or config.mass_density:
        factor = (structure.space.density / _density(config, structure)) ** (1 / structure.dimensions)
        structure = replace(
            structure, positions=molecules.spread(structure, factor), box=structure.box * factor
        )
    return checked(structure, "[structure]")


def _cut_out(config: StructureConfig, seed: int, footprint: Footprint) -> Structure:
    """An open structure that begins as a periodic one: repeated cells, or a random box."""
    box = None if config.box == NO_BOX else config.box
    whole = build_structure(config.model_copy(update={"periodic": True, "box": box}), seed, footprint)
    if box is not None or (config.file and config.box is None):
        return opened(wrapped(whole), "window", "[structure]")
    if config.file:
        return opened(whole, "cluster", "[structure]")
    # Each particle or molecule goes from its cube around the middle to a sphere that holds the same volume.
    body = molecules.molecule_ids(whole) - 1
    centres = (
        np.stack([np.bincount(body, each) for each in whole.positions.T], axis=1) / np.bincount(body)[:, None]
    )
    radii = (
        np.abs(centres - whole.box.diagonal() / 2).max(axis=1, keepdims=True)
        * 2
        / ball_volume(1.0, 3) ** (1 / 3)
    )
    directions = np.random.default_rng([seed, 1]).normal(size=centres.shape)
    places = radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    return replace(whole, positions=whole.positions + (places - centres)[body], boundary="cluster")


def _is_average(config: StructureConfig) -> bool:
    """Whether the file is a crystal's average structure, and no set of particles."""
    return len(config.files) == 1 and not config.molecules and formats.identify(config.files[0]) == "cif"


def _filled(structure: Structure, crystal: Supercell, random: np.random.Generator) -> Structure:
    species = crystal.filled(random)
    listed = dict.fromkeys([*crystal.cell.species.tolist(), VACANCY])
    names = tuple(name for name in listed if name in species)
    if missing := [name for name in listed if name not in (*names, VACANCY)]:
        raise InputError(
            f"structure.repeat: {crystal.copies:,} cells are too few to hold one {missing[0]}, "
            "at the file's occupancy. Repeat the cell more often."
        )
    types = sum(number * (species == name) for number, name in enumerate(names))
    return replace(structure, names=names, types=np.asarray(types, np.int32))


def _read(config: StructureConfig) -> Structure:
    groups = config.group if isinstance(config.group, list) else [config.group]
    if len(config.files) > 1 and len(groups) not in (1, len(config.files)):
        raise InputError(
            "[structure]: `file` and `group` differ in length. Give one group, or one for each file."
        )
    count = max(len(config.files), len(groups))
    sets = zip((config.files * count)[:count], (groups * count)[:count], strict=True)
    partial = _is_average(config)
    requests = [
        Request(file, config.frame, group, config.columns, True, partial, config.periodic)
        for file, group in sets
    ]
    (structure,) = read_sets(requests, config.types, config.box, config.length_unit, "[structure]")
    if structure.molecules and not config.molecules:
        log.warning(
            "%s has molecules, but they are fitted as free atoms. Give structure.molecules.", config.files[0]
        )
    return replace(structure, molecules=())


def _draw(config: StructureConfig, random: np.random.Generator, footprint: Footprint) -> Structure:
    """Uniform molecules, then uniform particles; in a unit cube if a density is to set the size."""
    composition, unit = config.composition or {}, normalise(config.length_unit or "Angstrom")
    dimensions = len(config.box) if isinstance(config.box, list) and len(config.box) == 2 else 3
    box = box_matrix(1.0 if config.box is None else config.box, dimensions, "[structure]")
    kinds = templates.read_templates(config.molecules or {}, unit, dimensions)
    runs = [(species, kind.count) for species, kind in kinds] + [([n], c) for n, c in composition.items()]
    total = sum(len(species) * count for species, count in runs) * math.prod(config.repeat or ())
    source = "repeat" if config.repeat else "molecules" if kinds else "composition"
    footprint.check(total, dimensions, f"structure.{source}")
    names = tuple(dict.fromkeys(name for species, _ in runs for name in species))
    types = [
        np.tile(np.array([names.index(name) for name in species], np.int32), count) for species, count in runs
    ]

    def uniform(count: int) -> np.ndarray:
        return np.einsum("nk,kd->nd", random.random((count, dimensions)), box)

    parts = [molecules.place(kind.template, uniform(kind.count), random) for _, kind in kinds]
    positions = np.concatenate([*parts, uniform(sum(composition.values()))])
    return Structure(
        positions, box, names, np.concatenate(types), None, unit, tuple(kind for _, kind in kinds)
    )


def _density(config: StructureConfig, structure: Structure) -> float:
    """Particles per volume."""
    if config.mass_density is None:
        return config.number_density or structure.space.density
    import periodictable

    centimetres = conversion(structure.length_unit, "cm")
    if centimetres is None or structure.dimensions != 3:
        raise InputError(
            "structure.mass_density needs three dimensions and a physical unit. Use number_density."
        )
    mass = 0.0
    for name, count in structure.without_vacancies().composition.items():
        try:
            mass += count * periodictable.elements.symbol(nuclide_of(name)).mass * _GRAMS_PER_DALTON
        except ValueError:
            raise InputError(
                f"structure.mass_density: {name!r} is not an element. Use number_density."
            ) from None
    return config.mass_density * centimetres**3 * structure.space.count / mass


def supercell(structure: Structure, repeat: list[int], footprint: Footprint = _LEAST) -> Structure:
    if len(repeat) != structure.dimensions:
        raise InputError(
            f"structure.repeat is {repeat}. Give {structure.dimensions} numbers, one for each edge."
        )
    copies = math.prod(repeat)
    footprint.check(copies * structure.count, structure.dimensions, "structure.repeat")
    shifts = np.einsum("kn,kd->nd", np.indices(repeat).reshape(len(repeat), -1), structure.box)
    return replace(
        structure,
        positions=(shifts[:, None] + structure.positions).reshape(-1, structure.dimensions),
        box=structure.box * np.array(repeat)[:, None],
        types=np.tile(structure.types, copies),
        crystal=structure.crystal and structure.crystal.repeated(repeat),
        weights=None if structure.weights is None else np.tile(structure.weights, copies),
        columns={
            name: column._replace(values=np.concatenate([column.values] * copies))
            for name, column in structure.columns.items()
        },
        molecules=tuple(
            replace(kind, start=kind.start + copy * structure.count)
            for copy in range(copies)
            for kind in structure.molecules
        ),
    )
