"""What every back end offers.

Pairs are unordered and include periodic images. A particle pairs with its own images too: the images
at +R and −R together make one pair. A pair counts with the product of its two weights, in the channel
of its two species. Every result has the same bits on every run, for any number of threads.
Sums are in fixed point: each pair is right to 2⁻²⁸ of the largest weight squared, or 2⁻²² if there are no weights.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from mdopt_kernels.bonded import Bonded, Later
from mdopt_kernels.grid import Grid
from mdopt_kernels.shells import Labels, Rule, ShellSums
from mdopt_kernels.sight import Sight

Array: TypeAlias = Any
"""An array on the back end's device: NumPy's or CuPy's. `np.ndarray` always means the host."""

Precision: TypeAlias = Literal["mixed", "double"]
Accuracy: TypeAlias = Literal["mixed", "double", "exact"]
"""Of sums over wave vectors. `exact` is limited only by the rounding of the positions."""


MOST_TERMS = 16


def entropy_of(seed: int, counter: int) -> list[int]:
    """What seeds a back end's random numbers. The 1 sets them apart from others that follow from the same two."""
    return [seed, counter, 1]


def common_shape(arrays: Sequence[Array], scales: Sequence[Array] = ()) -> tuple[int, ...]:
    """Raises ValueError unless the `arrays` have one, and the `scales` a number for each of its rows."""
    shape, *others = {each.shape for each in arrays}
    if others or any(each.shape != (shape[0], 1) for each in scales):
        raise ValueError(f"the shapes {[each.shape for each in (*arrays, *scales)]} do not match")
    return shape


class DeviceError(RuntimeError):
    """A device is missing, unusable or out of memory; the message gives the remedy."""


def channel_count(species_count: int) -> int:
    return species_count * (species_count + 1) // 2


def channel_of(first: Any, second: Any) -> Any:
    """The channel of two species numbers, or of two arrays of them: 00, 01, 11, 02, 12, 22, ..."""
    high, low = (first + second + abs(first - second)) // 2, (first + second - abs(first - second)) // 2
    return high * (high + 1) // 2 + low


@dataclass(frozen=True, eq=False)
class System:
    """All that a pair search or a sum over wave vectors needs apart from the positions.

    Its arrays are never changed in place, so a back end may remember what it found in them.
    """

    box: np.ndarray
    """(D, D) float64, edge vectors as rows, D = 2 or 3; any orientation and handedness."""
    species: Array | None = None
    """(N,) int32 in [0, species_count), or None when all particles are alike."""
    species_count: int = 1
    weights: Array | None = None
    """(N,) float64 of either sign, or None for ones."""
    heaviest: float | None = None
    """The largest |weight|, if it is known: a card would have to wait for it."""

    @property
    def channels(self) -> int:
        return channel_count(self.species_count)


class Part(NamedTuple):
    """One of `total` disjoint parts of the pairs, for processes that share a search."""

    number: int = 0
    total: int = 1


WHOLE = Part()


class Listing(NamedTuple):
    """Explicit pairs, each once, in a reproducible order."""

    first: Array
    """(M,) int64."""
    second: Array
    """(M,) int64."""
    vectors: Array
    """(M, D) float64, from `first` to the image of `second`."""


class PairSums(Protocol):
    """Sums over the pairs of a search. They cover its `Part` only, so that the parts add up."""

    def moments(self, grid: Grid) -> np.ndarray:
        """(channels, cells, 4) float64: Σ w tᵏ for k = 0..3 over each cell's pairs.

        `grid.cutoff` is the search's cutoff.
        """

    def pullback(self, grid: Grid, table: np.ndarray) -> Array:
        """(N, D) float64: the gradient of Σ table · moments, with t varying and the cell held.

        Coincident particles exert no force on each other.
        """

    def counts(self, edges: np.ndarray) -> np.ndarray:
        """(channels, bins) float64: Σ w over the pairs with low ≤ r < high.

        `edges` rise and end at or below the cutoff. Needs a search in `double` precision.
        """


class Pairs(PairSums, Protocol):
    """The pairs closer than a cutoff. Holds its own copy of the positions, and never changes.

    `nearest` and the listings cover every pair, whatever the `Part`.
    """

    def along(self, sight: Sight) -> PairSums:
        """The same sums over the distances that `sight` gives, with each weight times its factors.

        Every array has an axis of layers after that of the channels. The search's cutoff is the `sight.reach`
        of the grid's, or of the last edge.
        """

    def nearest(self) -> Array:
        """(N,) float64: each particle's distance to its nearest partner, or the cutoff if it has none."""

    def listing(self) -> Listing:
        """Every pair: for short cutoffs only, as memory grows with their number."""

    def listings(self) -> Iterator[Listing]:
        """The same in pieces, which on the CPU are of bounded size."""


WavePullback: TypeAlias = Callable[[Array], Array]
"""From the complex cotangent c of densities ρ to the (N, D) float64 gradient of Re Σ c* ρ."""


def periods_of(orders: np.ndarray) -> np.ndarray:
    """(D,): orders with a common factor, such as a supercell's reflections, need a mesh over one period only."""
    return np.maximum(np.gcd.reduce(orders, axis=0), 1)


class Waves(Protocol):
    """Sums over a fixed set of M wave vectors k = 2π · box⁻¹ · order, for any box."""

    def __call__(self, system: System, positions: Array) -> tuple[Array, WavePullback]:
        """(species, M) complex128 densities Σ w exp(−i k·x), and a pullback with its own copy of the positions.

        If a coordinate is not finite, it raises FloatingPointError, or on a card gives NaN.
        """


class Limits(NamedTuple):
    """Where particles may go."""

    home: Array | None = None
    """(N, D) float64, or None if there is no limit."""
    tether: float = 0.0
    """How far from home, or 0 for any distance."""
    fixed: Array | None = None
    """(N,) int32: not 0 for those that stay at home."""


class Bath(NamedTuple):
    """The numbers of one Langevin step. Velocities are in units of the thermal speed."""

    step: float
    """The distance that a velocity of 1 covers."""
    impulse: float
    """The velocity that a force of 1 adds."""
    kept: float
    """The share of the velocity that friction leaves."""
    fresh: float
    """The factor on the noise that is then added."""
    temperatures: Array | None = None
    """(N,) float64 above 0: each particle's own, as a factor. None for ones."""


class Moved(NamedTuple):
    """The sums are over all coordinates, each divided by its particle's temperature."""

    positions: Array
    velocities: Array
    heat: float
    """Σ velocity², without the parts that the limits block."""
    kick: float
    """Σ (the velocity that the force added)²."""
    finite: bool
    """Whether the force was. If not, the rest means nothing."""


class Backend(Protocol):
    name: str
    """ "cpu", "cuda" or "reference"."""
    description: str
    """For people: the card, or the number of threads."""
    xp: Any
    """The array module: numpy or cupy."""

    def to_device(self, array: np.ndarray) -> Array:
        """A C-contiguous array on the device, which may share memory with `array`."""

    def to_host(self, array: Array) -> np.ndarray:
        """A NumPy array, which may share memory with `array`."""

    def to_host_later(self, array: Array) -> Later:
        """The same for a float64 array, without a wait of its own if another comes first."""

    def search(
        self, system: System, positions: Array, cutoff: float, precision: Precision, part: Part = WHOLE
    ) -> Pairs:
        """Build the cell list of (N, D) float64 `positions`, which need not lie in the box.

        If a coordinate is not finite, FloatingPointError is raised: on a card, which does not wait to find out,
        by all that comes to the host or is listed. There `nearest` and the gradients are NaN.
        """

    def shells(
        self, box: np.ndarray, positions: Array, labels: Labels, rules: Sequence[Rule], precision: Precision
    ) -> ShellSums:
        """Search as far as the `rules` reach. Raises FloatingPointError as `search` does."""

    def sharing(self, positions: Array) -> AbstractContextManager[None]:
        """A block in which this array does not change, so that a search of it may reuse a longer one's cell list.

        That changes the rounding, so make the same searches in it whether or not a run was resumed.
        """

    def waves(self, orders: np.ndarray, count: int, accuracy: Accuracy) -> Waves:
        """For `count` particles and (M, D) int64 `orders`, which may have either sign and may repeat."""

    def bonded(self) -> Bonded:
        """The terms on fixed lists of atoms."""

    def dot(self, left: Array, right: Array) -> float:
        """Σ left · right, summed in float64, for contiguous float32 or float64 arrays of one shape."""

    def dots(self, products: Sequence[tuple[Array, ...]]) -> list[float]:
        """The `dot` of each (left, right), all of one shape, for a single wait.

        One that is (left, right, scales), with (N, 1) float64 scales, has each row weighted by its scale squared.
        """

    def combine(
        self, terms: Sequence[tuple[float, Array]], scales: Array | None = None, limit: float = math.inf
    ) -> Array:
        """float64 Σ factor · array, clipped to ± `limit`, of at most MOST_TERMS arrays as for `dot`.

        With (N, 1) `scales`, each row of the first term is multiplied by its scale squared, and its limit by its scale.
        """

    def scatter_add(self, rows: Array, values: Array, count: int) -> Array:
        """(count, ...) float64 sums of the (M,) or (M, K) float64 `values` by their (M,) int64 `rows`.

        A row out of range raises an error, or on a card makes every sum NaN.
        """

    def normal(self, seed: int, counter: int, shape: tuple[int, ...]) -> Array:
        """Standard normal float64 numbers that depend on the seed, counter and back end alone."""

    def confine(self, limits: Limits, positions: Array) -> Array:
        """The nearest allowed (N, D) positions."""

    def usable(self, limits: Limits, gradient: Array, positions: Array) -> Array:
        """The (N, D) gradient without the parts that no allowed move can follow."""

    def langevin(
        self,
        limits: Limits,
        bath: Bath,
        positions: Array,
        velocities: Array | None,
        force: Array,
        seed: int,
        counter: int,
    ) -> Moved:
        """One step of BAOAB, in which particles bounce off their limits. All arrays are (N, D) float64.

        Without `velocities`, thermal ones are drawn. The noise depends on the seed, counter and back end alone.
        """
