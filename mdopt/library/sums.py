"""The sum over pairs of any NumPy function of the distance."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.library.contract import describe
from mdopt.library.evaluation import Evaluation, Gradients, value_and_pullback
from mdopt.library.listed import MOST_LISTED, Listed, Pulls, joined, pieces, radial_gradients
from mdopt.library.particles import Particles, host_numbers
from mdopt.library.tabulation import PairFunction, Tabulation, evaluate, tabulate
from mdopt_kernels.interface import Array, Precision

log = logging.getLogger(__name__)

_GAP = 8
"""Empty cells between listed and tabulated pairs, so that rounding cannot put a pair among both."""


def checked_cutoff(cutoff: Any) -> float:
    reach = host_numbers(cutoff, "cutoff")
    if reach.ndim or not 0 < reach < np.inf:
        raise InputError(f"`cutoff` is {cutoff!r}. Give one finite distance above 0.")
    return float(reach)


class KnownFunction:
    """A function with its derivative, and their table in each precision that has been asked for."""

    def __init__(self, function: PairFunction, derivative: PairFunction, cutoff: float) -> None:
        for name, each in ("function", function), ("derivative", derivative):
            if not callable(each):
                raise InputError(f"`{name}` is {describe(each)}. Give a function of an array of distances.")
        self._function, self._derivative, self._cutoff = function, derivative, checked_cutoff(cutoff)
        self._tables: dict[Precision, Tabulation] = {}

    def table(self, precision: Precision) -> Tabulation:
        if precision not in self._tables:
            self._tables[precision] = tabulate(self._function, self._derivative, self._cutoff, precision)
        return self._tables[precision]

    def at(self, pairs: Listed) -> tuple[np.ndarray, np.ndarray]:
        """(M,) values and slopes, from the functions themselves."""
        distances = pairs.distances
        values = evaluate(self._function, distances, "function")
        slopes = np.where(distances > 0, evaluate(self._derivative, distances, "derivative"), 0)
        for name, numbers in ("function", values), ("derivative", slopes):
            if not np.isfinite(numbers).all():
                row = int(np.isfinite(numbers).argmin())
                raise InputError(
                    f"`{name}` is {numbers[row]} at r = {distances[row]:.6g}, the distance between particles "
                    f"{pairs.first[row]} and {pairs.second[row]}. Move them, or make it finite there."
                )
        return values, slopes

    def sum(self, particles: Particles) -> Evaluation:
        return _Sum(particles, self)


class _Sum:
    def __init__(self, particles: Particles, function: KnownFunction) -> None:
        table = function.table(particles.precision)
        self._particles, self._grid, self._pairs = particles, table.grid, particles.search(table.grid.cutoff)
        self._moments, self._pieces = self._pairs.moments(table.grid), table.pieces
        self._listed: tuple[Listed, np.ndarray, np.ndarray] | None = None
        if not table.is_tame:
            self._leave_out(function, table)

    def _leave_out(self, function: KnownFunction, table: Tabulation) -> None:
        """List the pairs in rough cells. Drop unused pieces, which may be infinite, or make the others underflow."""
        particles, counted = self._particles, self._moments
        if particles.system.weights is not None:  # they may be 0, or cancel
            counted = particles.unweighted().search(table.grid.cutoff).moments(table.grid)
        counts = counted[:, :, 0].sum(axis=0)
        used = counts > 0
        split = _split(used, table.rough) if (used & table.rough).any() else 0
        if split:
            close = _below(particles, table, split, counts[:split].sum())
            self._listed, used[:split] = (close, *function.at(close)), False
        # The gradients for box and weights look pairs up anew, and rounding may then choose the cell next door.
        used[1:] |= used[:-1] & ~table.rough[1:]
        used[:-1] |= used[1:] & ~table.rough[:-1]
        self._pieces = np.where(used[:, None], table.pieces, 0)

    def values(self) -> tuple[np.ndarray]:
        totals = (self._pieces * self._moments).reshape(len(self._moments), -1).sum(axis=1)
        if self._listed is not None:
            close, values, _ = self._listed
            totals += np.bincount(close.channels, close.products * values, len(totals))
        return (totals[self._particles.channels],)

    def gradients(self, cotangents: Sequence[np.ndarray], box: bool, weights: bool) -> Gradients:
        factors, pulls = self._particles.by_channel(cotangents[0]), None
        with np.errstate(invalid="ignore"):  # a cotangent that is not finite gives NaN
            if self._listed is not None:
                close, values, slopes = self._listed
                each = factors[close.channels]
                pulls = Pulls(close, each * close.products * slopes, each * values)
            table = factors[:, None, None] * self._pieces
        return radial_gradients(self._particles, self._pairs, self._grid, table, box or weights, pulls)


def _below(particles: Particles, table: Tabulation, split: int, count: float) -> Listed:
    """The `count` pairs in the cells below `split`."""
    grid = table.grid
    if count > MOST_LISTED:
        raise InputError(
            f"`function` is not smooth near r = {grid.distance(np.flatnonzero(table.rough)[-1]):.6g}, and "
            f"{count:,.0f} pairs are too many to add one by one. Write it as a sum of smooth functions, "
            "each with a cutoff where it ends."
        )
    log.debug("pair_sum: %d pairs are added one by one", count)
    reach = grid.cutoff if split == grid.cells else float(grid.distance(split))
    return joined([*pieces(particles, particles.search(reach, "double"))], particles.shape[1])


def _split(used: np.ndarray, rough: np.ndarray) -> int:
    """The middle of the first gap beyond the last pair in a rough cell; without one, the end."""
    occupied = np.flatnonzero(used)
    occupied = np.append(occupied[occupied >= np.flatnonzero(used & rough)[-1]], len(used))
    gaps = np.flatnonzero(np.diff(occupied) > _GAP)
    return int(occupied[gaps[0]] + occupied[gaps[0] + 1] + 1) // 2 if len(gaps) else len(used)


class PairSum:
    """`pair_sum` with the function tabulated once, for any number of particles, box, device and precision.

    The functions must keep giving the same values: for new parameters, make a new PairSum.
    """

    def __init__(self, function: PairFunction, derivative: PairFunction, cutoff: float) -> None:
        self._tabulated = KnownFunction(function, derivative, cutoff)

    def __call__(
        self, positions: Any, box: Any, *, weights: Any = None, species: Any = None
    ) -> tuple[Array, Callable[[Any], Array]]:
        return value_and_pullback(Particles(positions, box, weights, species), self._tabulated.sum)


def pair_sum(
    function: PairFunction,
    derivative: PairFunction,
    positions: Any,
    box: Any,
    cutoff: float,
    *,
    weights: Any = None,
    species: Any = None,
) -> tuple[Array, Callable[[Any], Array]]:
    """Σ wᵢ wⱼ function(r) over the unordered pairs with r < cutoff, periodic images included, and its pullback.

    function, derivative: take and return NumPy float64 arrays. They are tabulated, not compiled.
    positions: (N, 2) or (N, 3), NumPy or CuPy; float32 gives float32 results, anything else float64.
    box: one length, D lengths, or a matrix with the edge vectors as rows. None gives no images.
    weights, species: as for `pair_histogram`. With species the sums have shape (S, S).
    """
    return PairSum(function, derivative, cutoff)(positions, box, weights=weights, species=species)
