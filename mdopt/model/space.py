"""The space that particles live in: a periodic box, a window on a larger sample, or the void around a cluster."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from mdopt.errors import InputError
from mdopt.model.overlap import mean_overlap, overlap
from mdopt_kernels.brick import ball_volume, brick_of, shortest_edges

Boundary = Literal["periodic", "window", "cluster"]

_MOST_IMAGES, _MOST_PAIRS = 10**6, 10**14  # a search beyond either would take days
_SAMPLED = 5000  # particles, whose 10⁷ pairs show any clumping that matters
_CROWDED = 4  # neighbours within a spacing in a clump, over those of uniform particles
_FINEST = 2**20  # cells along an edge, so that a cell's number fits in 64 bits
_LEAST_OVERLAP = 1e-4  # of a window: pairs that so few directions allow cannot be told from none
_CLEARANCE = 1.01  # in cutoffs: the gap to the nearest image, which rounding cannot bridge
_SIZES = 16  # of enclosing boxes for each doubling, so that the kernels' plans for one serve many steps


def enclosing_box(positions: Any, cutoff: float) -> np.ndarray:
    """A periodic box in which no image of the (N, D) `positions`, on any device, comes within `cutoff` of them.

    The kernels know only periodic boxes, so this is how they search open ones.
    """
    spans = np.zeros(positions.shape[1])
    if len(positions):
        axes = positions.T.copy()  # both devices reduce far faster along a row
        spans[:] = (axes.max(axis=1) - axes.min(axis=1)).tolist()
    if not np.isfinite(spans).all():
        raise FloatingPointError("a coordinate is not finite")
    return np.diag(2 ** (np.ceil(_SIZES * np.log2(spans + _CLEARANCE * cutoff)) / _SIZES))


@dataclass(frozen=True, eq=False)
class Space:
    """A box that `count` particles fill. A cluster has none: its `box` is a cube that only gives its density."""

    box: np.ndarray
    count: int
    boundary: Boundary = "periodic"

    @property
    def is_open(self) -> bool:
        return self.boundary != "periodic"

    @functools.cached_property
    def volume(self) -> float:
        return abs(float(np.linalg.det(self.box)))

    @property
    def density(self) -> float:
        return self.count / self.volume

    @property
    def spacing(self) -> float:
        """density^(−1/D): the length that scales every default, whatever the unit."""
        return float(self.density ** (-1 / len(self.box)))

    @property
    def widths(self) -> np.ndarray:
        """(D,) distances between opposite faces of the box."""
        return 1 / np.linalg.norm(np.linalg.inv(self.box), axis=0)

    def coverage(self, r: np.ndarray) -> np.ndarray:
        """The share of a uniform sample's pairs at these distances that lie inside: 1, but for a window."""
        if self.boundary != "window":
            return np.ones(len(r))
        return np.maximum(overlap(self.widths, r), _LEAST_OVERLAP)

    def mean_coverage(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """The same over the volume of each shell."""
        if self.boundary != "window":
            return np.ones(len(low))
        return np.maximum(mean_overlap(self.widths, low, high), _LEAST_OVERLAP)

    def check_coverage(self, reach: float, source: str) -> None:
        """Refuse a curve that needs pairs further apart than a window can hold."""
        if self.coverage(np.array([reach]))[0] <= _LEAST_OVERLAP:
            raise InputError(
                f"{source}: a window of {' × '.join(f'{side:.6g}' for side in self.widths)} holds next to no pairs "
                f"as far apart as {reach:.6g}. Use a shorter range, such as up to {self.widths.max() / 2:.3g}."
            )

    def reaches_own_images(self, cutoff: float) -> bool:
        if self.is_open:
            return False
        steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=len(self.box)) if any(step)])
        return bool(cutoff >= np.linalg.norm(steps @ shortest_edges(self.box), axis=1).min())

    def pair_densities(self, types: np.ndarray, weights: np.ndarray, cutoff: float) -> np.ndarray:
        """(channels,) pairs of independent uniform particles per volume of shell, each counting wᵢwⱼ.

        W_A W_B / V between two species and (W² − Σw²) / 2V within one, where W = Σw. Once the cutoff reaches
        a whole lattice vector, particles pair with their own images too, and Σw² is not subtracted.
        Nor is it for a cluster, so that its curves are those of the Debye equation.
        """
        sums, squares = np.bincount(types, weights), np.bincount(types, weights**2)
        pairs = np.outer(sums, sums)
        is_whole = self.boundary == "cluster" or self.reaches_own_images(cutoff)
        np.fill_diagonal(pairs, (sums**2 - (0 if is_whole else squares)) / 2)
        return pairs[np.tril_indices(len(sums))] / self.volume

    def neighbours(self, positions: np.ndarray, reach: float) -> float:
        """Roughly how many others a particle has within `reach`, however clumped the (N, D) `positions` are."""
        dimensions, sample = len(self.box), positions
        if self.boundary == "cluster":  # whose density is its own
            return min(self.density * ball_volume(reach, dimensions), self.count)
        if self.count > _SAMPLED:
            sample = positions[np.random.default_rng(0).choice(self.count, _SAMPLED, replace=False)]
        cells = np.clip(self.widths / reach, 1, _FINEST).astype(np.int64)
        places = np.floor(np.einsum("nk,kd->nd", sample, np.linalg.inv(self.box)) % 1 * cells).astype(
            np.int64
        )
        together = np.unique(np.ravel_multi_index(tuple(places.T), cells, "clip"), return_counts=True)[1]
        # A few chance meetings in a small sample prove no clump.
        meetings = max(float(together @ (together - 1)) / 2 - _CROWDED, 0)
        crowding = max(1, meetings / max(math.comb(len(sample), 2), 1) * float(cells.prod()))
        uniform = self.density * ball_volume(reach, dimensions)
        return min(crowding * uniform, max(uniform, self.count))

    def local_spacing(self, positions: np.ndarray) -> float:
        """The spacing that a typical particle sees, within a factor of two."""
        spacing, limit = self.spacing, min(_CROWDED * ball_volume(1.0, len(self.box)), self.count)
        while spacing > self.widths.min() / _FINEST and self.neighbours(positions, spacing) > limit:
            spacing /= 2
        return spacing

    def check_cutoff(self, cutoff: float, source: str) -> None:
        """Refuse, before any work is done, a search that could never finish."""
        if self.is_open:
            return
        sides = np.diag(brick_of(self.box).edges)[3 - len(self.box) :]
        reaches = np.minimum(2 * cutoff / sides, 1e30)  # so that their product cannot overflow
        images, pairs = np.prod(reaches + 1), np.prod(reaches) * self.count**2 / 4
        if images > _MOST_IMAGES or pairs > _MOST_PAIRS:
            raise InputError(
                f"{source}: distances up to {cutoff:.6g} in a box {sides.min():.6g} wide with {self.count:,} "
                f"particles make too many pairs to count: about {pairs:.0e} in {images:.0e} periodic images, and "
                f"the limits are {_MOST_PAIRS:.0e} and {_MOST_IMAGES:.0e}. Check that both are in the same unit, "
                "or use a shorter range."
            )
