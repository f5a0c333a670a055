"""Radial bins [low, high), and the ways users state them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdopt.errors import InputError
from mdopt.model.space import Space
from mdopt.model.units import MOST_SIZE
from mdopt_kernels.brick import ball_volume

_MOST_BINS = 10**6
_CLEARLY_LARGER = 1.5  # logarithmic bins grow by more than this, while their ratios differ by less
_UNEVEN_RATIOS = 0.3  # the share by which printing with two digits can make the ratios of centres differ


@dataclass(frozen=True, eq=False)
class Bins:
    """Rising and not overlapping, though there may be gaps."""

    low: np.ndarray
    high: np.ndarray
    logarithmic: bool

    @classmethod
    def between(cls, low: np.ndarray, high: np.ndarray) -> Bins:
        positive = low > 0
        ratios, widths = np.log(high[positive] / low[positive]), (high - low)[positive]
        geometric = (
            len(ratios) > 1
            and ratios.max() < _CLEARLY_LARGER * ratios.min()
            and widths[-1] > _CLEARLY_LARGER * widths[0]
        )
        return cls(low, high, bool(geometric))

    @classmethod
    def around(cls, centres: np.ndarray) -> Bins:
        """Edges midway between the centres, geometrically if they are spaced so, and never below 0."""
        steps, ratios = np.diff(centres), np.diff(np.log(centres)) if centres[0] > 0 else None
        geometric = ratios is not None and len(ratios) > 1 and (
            np.ptp(ratios) / ratios.mean() < min(_UNEVEN_RATIOS, 0.5 * np.ptp(steps) / steps.mean())
        )  # fmt: skip
        x = np.log(centres) if geometric else centres
        edges = np.concatenate([[1.5 * x[0] - 0.5 * x[1]], (x[:-1] + x[1:]) / 2, [1.5 * x[-1] - 0.5 * x[-2]]])
        edges = np.exp(edges) if geometric else np.where(edges < 1e-9 * steps[0], 0, edges)
        return cls.between(edges[:-1], edges[1:])

    @classmethod
    def parse(cls, bins: str | Sequence[float], log: bool, source: str) -> Bins:
        """From "START:STOP:COUNT", or from a list of edges."""
        if isinstance(bins, str):
            try:
                first, last, number = bins.split(":")
                start, stop, count = float(first), float(last), int(number)
            except ValueError:
                raise InputError(f"{source} is {bins!r}. Write START:STOP:COUNT, such as 0:15:300.") from None
            if not (0 <= start < stop < math.inf and 1 <= count <= _MOST_BINS):
                raise InputError(f"{source} is {bins}. Use 0 ≤ START < STOP, and 1 to {_MOST_BINS:,} bins.")
            if not 1 / MOST_SIZE <= (start or stop) <= stop <= MOST_SIZE:
                raise InputError(
                    f"{source} is {bins}. Use edges between {1 / MOST_SIZE:g} and {MOST_SIZE:g}, or 0."
                )
            if log and start == 0:
                raise InputError(f"{source}: logarithmic bins cannot start at 0. Give a START above it.")
            edges = (np.geomspace if log else np.linspace)(start, stop, count + 1)
        else:
            edges = np.array(bins, float)
        if len(edges) < 2 or (np.diff(edges) <= 0).any():
            raise InputError(f"{source}: give two or more edges, each above the one before.")
        found = cls.between(edges[:-1], edges[1:])
        return cls(found.low, found.high, found.logarithmic or log)

    def __getitem__(self, rows: np.ndarray) -> Bins:
        return Bins(self.low[rows], self.high[rows], self.logarithmic)

    @property
    def centres(self) -> np.ndarray:
        middle = (self.low + self.high) / 2
        return np.where(self.low > 0, np.sqrt(self.low * self.high), middle) if self.logarithmic else middle

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """Every distinct edge."""
        return np.union1d(self.low, self.high)

    @functools.cached_property
    def intervals(self) -> np.ndarray:
        """Which of the intervals between the edges are the bins; the others are gaps."""
        return self.edges.searchsorted(self.low)

    def least_at_edges(self, values: np.ndarray) -> np.ndarray:
        """For each edge, the lesser of the values of the bins beside it."""
        least = np.full(len(self.edges), np.inf)
        for side in self.intervals, self.intervals + 1:
            least[side] = np.minimum(least[side], values)
        return least

    def volumes(self, dimensions: int) -> np.ndarray:
        return ball_volume(self.high, dimensions) - ball_volume(self.low, dimensions)

    def seen_volumes(self, space: Space) -> np.ndarray:
        """Without what lies outside a window."""
        return self.volumes(len(space.box)) * space.mean_coverage(self.low, self.high)
