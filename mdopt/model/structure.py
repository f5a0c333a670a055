"""Particles as a file or a config gives them, on the host."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from mdopt.errors import InputError
from mdopt.model.space import Boundary, Space
from mdopt.model.supercell import VACANCY, Supercell

UNNAMED = "X"
"""The species of particles whose file names none."""


@dataclass(frozen=True, eq=False)
class Molecules:
    """`count` copies of a template, as consecutive particles from `start` on."""

    name: str
    template: np.ndarray
    """(atoms, 3) positions of one molecule."""
    start: int
    count: int
    charges: np.ndarray | None = None
    """(atoms,) in e, if the template's file has them."""
    net_charge: int | None = None


class Column(NamedTuple):
    """What a catalogue says of each particle besides its place, such as an id or a velocity."""

    values: np.ndarray
    """(N, ...) numbers, flags or text, of the type that the file has."""
    attributes: Mapping[str, Any] = {}
    """Its `unit`, and the `null` that marks a missing whole number, where the file states them."""


@dataclass(frozen=True, eq=False)
class Structure:
    positions: np.ndarray
    """(N, D) float64, in input order and not wrapped; D is 2 or 3."""
    box: np.ndarray
    """(D, D) float64, edge vectors as rows. For a cluster, a cube that it would fill at its own density."""
    names: tuple[str, ...]
    """The distinct species."""
    types: np.ndarray
    """(N,) int32 indices into `names`."""
    weights: np.ndarray | None = None
    """(N,) float64, or None when all particles count alike."""
    length_unit: str = "Angstrom"
    molecules: tuple[Molecules, ...] = ()
    unit_assumed: bool = False
    """Whether `length_unit` is only the default, which no output may then state as a fact."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """Carried from the input to the output by name, in the file's order, and never changed."""
    crystal: Supercell | None = None
    """Each row's site and cell, if the file tells them."""
    boundary: Boundary = "periodic"

    @property
    def stated_unit(self) -> str | None:
        """The unit that an output may write down."""
        return None if self.unit_assumed else self.length_unit

    @property
    def species(self) -> np.ndarray:
        """(N,) species names."""
        return np.array(self.names)[self.types]

    @property
    def count(self) -> int:
        return len(self.positions)

    @property
    def dimensions(self) -> int:
        return len(self.box)

    @functools.cached_property
    def space(self) -> Space:
        vacancies = self.composition[VACANCY] if VACANCY in self.names else 0
        return Space(self.box, self.count - vacancies, self.boundary)

    @property
    def is_cluster(self) -> bool:
        return self.boundary == "cluster"

    @property
    def stated_box(self) -> np.ndarray | None:
        """The box that an output may write down."""
        return None if self.is_cluster else self.box

    @functools.cached_property
    def diameter(self) -> float:
        """Of a ball around the centroid that holds every particle."""
        return 2 * float(np.linalg.norm(self.positions - self.positions.mean(axis=0), axis=1).max())

    @property
    def atoms(self) -> tuple[str, ...]:
        """The species, vacancies aside."""
        return tuple(name for name in self.names if name != VACANCY)

    @property
    def composition(self) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(self.types, minlength=len(self.names)).tolist(), strict=True))

    def without_vacancies(self) -> "Structure":
        if VACANCY not in self.names:
            return self
        number = self.names.index(VACANCY)
        kept = self.types != number
        return replace(
            self,
            positions=self.positions[kept],
            names=self.atoms,
            types=self.types[kept] - (self.types[kept] > number),
            weights=None if self.weights is None else self.weights[kept],
            columns={name: each._replace(values=each.values[kept]) for name, each in self.columns.items()},
            crystal=None,
        )

    def number_of(self, species: str, source: str) -> int:
        if species not in self.names:
            raise InputError(
                f"{source}: the structure has no species {species!r}, only {', '.join(self.names)}. "
                "Use one of those, or rename them with `types` under [structure]."
            )
        return self.names.index(species)

    def numbers_of(self, species: str, source: str) -> tuple[int, ...]:
        """An element's name covers its sites, such as H_O, unless a species has that very name."""
        sites = tuple(number for number, name in enumerate(self.names) if name.startswith(f"{species}_"))
        return sites if sites and species not in self.names else (self.number_of(species, source),)

    def marked_by(self, column: str, source: str) -> np.ndarray:
        """(N,) whether a carried column is not zero."""
        if column not in self.columns:
            raise InputError(
                f"{source}: the structure has no column {column!r}. "
                f"Besides the coordinates it has: {', '.join(self.columns) or 'none'}."
            )
        values, attributes = self.columns[column]
        if (
            values.ndim > 1
            or values.dtype.kind not in "biuf"
            or (np.isnan(values) | (values == attributes.get("null"))).any()
        ):
            raise InputError(
                f"{source}: the column {column!r} does not hold one number for each particle. "
                "Fill it with 0 and 1."
            )
        return values != 0


def not_finite(positions: np.ndarray) -> InputError:
    """For a caller's positions that a search has refused."""
    particle = int(np.isfinite(positions).all(axis=1).argmin())
    return InputError(f"particle {particle} has a coordinate that is not finite. Give numbers.")
