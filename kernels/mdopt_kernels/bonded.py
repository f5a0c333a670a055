"""What every back end offers for terms on fixed lists of atoms, in three dimensions and in float64.

Positions are taken as they are, with no periodic images. Each atom gathers its own gradient in a fixed order, so
results have the same bits on every run, for any number of threads. Only `energy` and a `Later` wait for a device.
Arrays that are typed `Any` are on the device.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from mdopt_kernels.grid import Grid

Later = Callable[[], np.ndarray]
"""Gives a result on the host. It waits for the device, unless another wait has come since the work was begun."""
WIDEST = 4
"""The atoms of a torsion."""
REST, SPREAD, FIRMNESS, LOW, HIGH, WALL, DRIFT, ABSENT, AXIS = range(9)
"""The columns of `Wells.table`. The axis takes the last three."""
LEAST_SINE_SQUARED = 1e-14
"""Keeps a straight angle, which has no direction to bend in, from dividing by zero."""
TINY = 1e-30
"""The same for a torsion with three atoms in a line."""


class Wells:
    """The energies of K kinds of link, on the host. A link measures q, and so z = (q − rest) / spread.

    | atoms | q                                   | energy                                                 |
    | 1     | axis · x₀                           | firmness z²/2 + wall (z − clip(z, low, high))² + drift z̄² |
    | 2     | the length of axis + x₁ − x₀        | the same                                               |
    | 3     | the angle at x₁, in radians         | the same                                               |
    | 4     | the torsion, with IUPAC's sign      | firmness (1 − cos z)                                   |

    z̄ is the mean over the links of a kind. A pair that has an atom of the species `absent` has only that last term.
    """

    def __init__(self, table: np.ndarray) -> None:
        self.table = np.ascontiguousarray(table, np.float64)
        """(K, 11)."""
        self.drifts = bool(self.table[:, DRIFT].any())

    @classmethod
    def of(
        cls,
        rest: np.ndarray,
        spread: Any,
        *,
        firmness: Any = 0.0,
        low: Any = -np.inf,
        high: Any = np.inf,
        wall: Any = 0.0,
        drift: Any = 0.0,
        absent: Any = -1,
        axis: Any = (0.0, 0.0, 0.0),
    ) -> Wells:
        """`rest` is (K,). Each of the others is for all kinds, or for each."""
        columns = np.broadcast_arrays(rest, spread, firmness, low, high, wall, drift, absent)
        return cls(np.column_stack([*columns, np.broadcast_to(axis, (len(rest), 3))]))

    @classmethod
    def joined(cls, parts: Sequence[Wells]) -> Wells:
        return cls(np.concatenate([each.table for each in parts]))

    def drift_energy(self, means: np.ndarray, counts: np.ndarray) -> float:
        """From each kind's z̄ and number of links."""
        return float((self.table[: len(counts), DRIFT] * counts * means * means).sum())


class Links:
    """M links among `count` atoms, on the host."""

    def __init__(self, parts: Sequence[tuple[np.ndarray, np.ndarray]], count: int) -> None:
        """Each part has the (m, 1 to 4) atoms of its links, and their (m,) kinds."""
        self.count = count
        self.kinds = np.concatenate([kinds for _, kinds in parts], dtype=np.int32)
        self.atoms, row = np.full((len(self.kinds), WIDEST), -1, np.int32), 0
        """(M, 4), filled up with −1."""
        for atoms, kinds in parts:
            if len(atoms) != len(kinds) or not (
                ((atoms >= 0) & (atoms < count)).all() and (kinds >= 0).all()
            ):
                raise IndexError(f"each link needs a kind, and atoms in [0, {count})")
            self.atoms[row : row + len(atoms), : atoms.shape[1]] = atoms
            row += len(atoms)
        self.counts = np.bincount(self.kinds)
        """The links of each kind, up to the last that has any."""

    @classmethod
    def repeated(cls, motifs: Sequence[np.ndarray], copies: np.ndarray, count: int) -> Links:
        """Each row of each (k, 1 to 4) motif is a kind, in all of the (C, atoms) `copies`. Links go copy by copy."""
        firsts = np.cumsum([0, *map(len, motifs)])
        parts = [
            (
                copies[:, motif].reshape(-1, motif.shape[1]),
                np.tile(first + np.arange(len(motif)), len(copies)),
            )
            for motif, first in zip(motifs, firsts, strict=False)
        ]
        return cls(parts, count)

    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """As `grouped`: the places in the flattened `atoms` at which each atom stands."""
        places = np.flatnonzero(self.atoms >= 0)
        starts, order = grouped(self.atoms.ravel()[places], self.count)
        return starts, places[order]

    def check(self, positions: Any, species: Any, wells: Wells) -> None:
        if positions.shape != (self.count, 3) or species.shape != (self.count,):
            raise ValueError(f"the links need the positions and species of {self.count} atoms")
        if len(wells.table) < len(self.counts):
            raise ValueError(
                f"the links are of {len(self.counts)} kinds, but there are {len(wells.table)} wells"
            )


def grouped(groups: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Two int64 arrays: the rows in group g of `count` are members[starts[g] : starts[g + 1]], rising."""
    return np.append(0, np.bincount(groups, minlength=count).cumsum()), np.argsort(groups, kind="stable")


class Spans:
    """Molecules, as runs of consecutive atoms, on the host."""

    def __init__(self, sizes: np.ndarray, weights: np.ndarray | None) -> None:
        """`sizes` has the atoms of each in turn, with 1 for a free atom. `weights` are (N,), or None for ones."""
        ends = np.cumsum(sizes)
        self.bounds = np.repeat(np.column_stack([ends - sizes, ends]), sizes, axis=0).astype(np.int32)
        """(N, 2) the first atom of each atom's molecule, and the one after its last."""
        self.weights = np.ones(len(self.bounds)) if weights is None else np.array(weights, np.float64)
        self.pair_count = int((sizes * (sizes - 1) // 2).sum())

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The first and the second atom of each pair inside a molecule."""
        later = self.bounds[:, 1] - 1 - np.arange(len(self.bounds))
        first = np.repeat(np.arange(len(later)), later)
        return first, first + 1 + np.arange(len(first)) - (later.cumsum() - later)[first]

    def check(self, positions: Any, species: Any) -> None:
        if positions.shape != (len(self.bounds), 3) or (
            species is not None and len(species) != len(positions)
        ):
            raise ValueError(f"the molecules need the positions and species of {len(self.bounds)} atoms")


def grid_map(grid: Grid) -> tuple[float, float, float]:
    """For kernels: the cutoff, s and p, where u = p ln(1 + s r), or s r if p is 0."""
    scale = 1 / grid.knee if grid.per_octave else grid.cells / grid.cutoff
    return float(grid.cutoff), float(scale), grid.per_octave / math.log(2)


class Strain(Protocol):
    """Links at some positions, which must not change while it is in use."""

    deviations: Any
    """(M,) z."""

    def energy(self) -> float: ...

    def gradient(self, factor: float, onto: Any = None) -> Any:
        """(N, 3) `onto` + that of `factor` times the energy. Coincident atoms exert no force on each other."""


class Framework(Protocol):
    def __call__(self, positions: Any, species: Any, wells: Wells) -> Strain:
        """For (N, 3) positions and (N,) int32 species. A device keeps the latest wells, so reuse them."""


class InnerPairs(Protocol):
    """`interface.PairSums` for the pairs inside molecules. `species` is (N,) int32, or None for one channel."""

    def moments(self, positions: Any, species: Any, channels: int, grid: Grid) -> Later: ...

    def pullback(self, positions: Any, species: Any, grid: Grid, table: Any) -> Any: ...


class Groups(Protocol):
    def mean_products(self, left: Any, rights: Sequence[Any], onto: Any = None) -> Any:
        """(R, G, A, B) `onto` + ⟨left rightᵀ⟩ over each group's rows, for an (N, A) array and R ≤ 16 of (N, B)."""


def means_shape(rows: int, groups: int, left: Any, rights: Sequence[Any], onto: Any) -> tuple[int, ...]:
    """That of `mean_products`. Raises ValueError if its arguments do not fit."""
    shape = len(rights), groups, left.shape[1], rights[0].shape[1]
    if len(left) != rows or any(each.shape != (rows, shape[3]) for each in rights):
        raise ValueError(f"the groups are of {rows} rows")
    if onto is not None and onto.shape != shape:
        raise ValueError(f"the means are of shape {shape}")
    return shape


class Bonded(Protocol):
    """Each of these is made once, and used at every step."""

    def framework(self, links: Links) -> Framework: ...

    def inner_pairs(self, spans: Spans) -> InnerPairs: ...

    def groups(self, groups: np.ndarray, count: int) -> Groups:
        """From each row's group, of `count`."""
