"""What the coarse stages ask of a catalogue: a density of pairs that is smooth at every distance.

A loss on the bins pulls only on the pairs at their edges. It meets the bins, and leaves ripples inside them and a
trench beyond the last. Here the pairs follow a smooth curve through the reference instead. Beyond it they stay as
they start, apart from one smooth dip that pays for what the bins gain: short moves neither make nor destroy pairs.

The loss is Σ (C − C*)² / n over a ladder of soft edges. C counts the pairs below an edge, C* is the count that is
wanted, and n is its rise to the next edge. Such running counts fill empty bins from afar.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdopt.model.bins import Bins
from mdopt.statistics.smoothing import TAIL, SoftEdges
from mdopt.terms.softness import BLURS, Softness
from mdopt.terms.targets.catalogue.counting import Counting
from mdopt.terms.targets.catalogue.curve import PIECES, smooth_curve, subdivided
from mdopt.terms.targets.losses import Loss, balancing_unit
from mdopt_kernels.brick import ball_volume

_WIDEST = 0.2  # of a rung in the first stage, over its distance: wide enough to feel pairs a bin away
_OF_BIN = np.array([1 / 8, 1 / 4])
"""Later widths lie between these. The first leaves no ripples on finer bins, and the second tells bins apart."""
_CLOSE_OF_BIN = 1 / 12  # their width for close pairs, which the first stage leaves in bunches
_SPACING = 1.5  # of rungs, in widths: they overlap, or moving the pairs at each alone would meet them
_SHORTEST_DIP = 1 / 3  # of the last edge. Its pairs cost time, which grows as the cube.
_DEEPEST_DIP = 0.1  # its mean depth in g, which a strong clustering keeps to by a longer one
_LAST_WIDTH = 1 / 6  # of the last rung, over the dip's length: a narrower would dig a trench of its own
_OVERHANG = 3  # in widths: rungs go this far past a kept range, or they would press pairs against its end
_LAST_WIDTH_INSIDE = 0.02  # the same over the last edge, where there is no dip
_BAND = 0.1  # of an outer edge: the start's g there is its mean over this much on either side
_LEFT = 0.1  # of the start's pairs: no dip asks for fewer
_STIFFEST = 0.1  # in spacings: the width of the rung at the distance below which steps are shortened
_WELL_MET = 1.0, 0.3, 0.05  # in √n, as an rms over the rungs of each stage. The last evens out close pairs.


def is_shaped(softness: Softness) -> bool:
    """The finest coarse stage goes back to the bins: smooth counts leave them off by up to their noise."""
    return softness.blur > BLURS[-1] and not softness.thermal


class Profile(NamedTuple):
    edges: np.ndarray
    """Of thin pieces, from 0."""
    contents: np.ndarray
    """(poles, pieces)."""
    counts: np.ndarray
    """(pieces,) the pairs whose number sets the noise."""


@dataclass(frozen=True, eq=False)
class Shape:
    counting: Counting
    bins: Bins
    g: np.ndarray
    """(poles, bins)."""
    end: float = 0.0
    """Of the dip; 0 for none."""
    held_to: float = 0.0
    """The end of a range that a penalty keeps, whose narrow edges should find nothing left to do."""
    alone: bool = False
    """Whether no other target counts the same pairs, so that those just below the first bin may be held too."""

    @property
    def last(self) -> float:
        return float(self.bins.edges[-1])

    @property
    def half_box(self) -> float:
        return float(self.counting.engine.space.widths.min()) / 2

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """(bins,) the pairs that each should have."""
        monopole = np.maximum(self.g[0], 0) if self.counting.poles[0] == 0 else 1
        return monopole * self.counting.density * self.bins.volumes(self.counting.dimensions)

    @functools.cached_property
    def curve(self) -> np.ndarray:
        """(poles, pieces) g on the `subdivided` bins."""
        rows = zip(self.g, self.counting.uniform[:, 0], strict=True)
        return np.array([smooth_curve(self.bins, *row, self.counting.dimensions) for row in rows])

    def with_dip(self, longest: float, kept: tuple[float, float] | None) -> Shape:
        """It is as short as its depth allows and at most `longest`, or ends where a `kept` range begins."""
        counting, dimensions = self.counting, self.counting.dimensions
        most = min(self.last + longest, self.half_box)
        excess = float(((self.g[0] - 1) * self.bins.volumes(dimensions)).sum()) * (counting.poles[0] == 0)
        volumes = 1 + max(excess, 0) / _DEEPEST_DIP / float(ball_volume(self.last, dimensions))
        end = self.last * max(volumes ** (1 / dimensions), 1 + _SHORTEST_DIP)
        end, held_to = (
            (min(kept[0], most), kept[1]) if kept and not counting.in_cylinder else (min(end, most), 0.0)
        )
        return replace(self, end=end if end > (1 + _BAND) * self.last else 0.0, held_to=held_to)

    @property
    def _last_rung(self) -> tuple[float, float]:
        if self.end:
            width = _LAST_WIDTH * (self.end - self.last)
            return max(self.end - width, self.held_to + _OVERHANG * width), width
        return self.last, _LAST_WIDTH_INSIDE * self.last

    def ladder(self, softness: Softness) -> tuple[np.ndarray, np.ndarray]:
        """Edges and their widths, which narrow towards the last so that the search stays short."""
        bins, (last, last_width) = self.bins, self._last_rung
        first = float(bins.edges[0] / (1 + self.alone) or bins.edges[1] / 2)
        edges, widths = [last], [last_width]
        while (edge := edges[-1] - _SPACING * widths[-1]) > first or len(edges) < 2:
            own, wide = np.interp(edge, bins.centres, bins.high - bins.low), _WIDEST * edge
            if softness.is_coarsest:
                width = wide
            elif wide < _STIFFEST * self.counting.engine.space.spacing:
                width = _CLOSE_OF_BIN * own
            else:
                width = np.clip(wide * softness.blur / BLURS[0], *own * _OF_BIN)
            width = min(max(width, min(last_width, 2 * (edge - self.last) / TAIL)), wide)
            edges.append(edge)
            widths.append(min(width, last_width + (last - edge) / TAIL))
        return np.array(edges[::-1]), np.array(widths[::-1])

    @functools.cached_property
    def profile(self) -> Profile:
        """What is wanted, from 0 to the tail of the last rung."""
        counting, first, last = self.counting, float(self.bins.edges[0]), self.last
        below = np.linspace(0, first, PIECES, endpoint=False)[: PIECES * (first > 0)]
        beyond = np.linspace(last, self._last_rung[0] + TAIL * self._last_rung[1], 4 * PIECES)[1:]
        edges = np.concatenate([below, subdivided(self.bins), beyond])
        r, volumes = (edges[:-1] + edges[1:]) / 2, counting.volumes(edges)
        start = counting.contents(counting.pairs(counting.engine.start(), edges))

        def step_at(edge: float, piece: int) -> np.ndarray:
            """From the start's g to the curve's."""
            near = np.abs(r - edge) <= max(_BAND * edge, np.abs(r - edge).min())
            return self.curve[:, [piece]] - start[:, near].sum(axis=1, keepdims=True) / volumes[near].sum()

        fade = np.clip((r - last) / min(_SHORTEST_DIP * last, (self.end or np.inf) - last), 0, 1)
        steps = np.where(r < first, step_at(first, 0), step_at(last, -1) * (1 - fade) ** 2 * (1 + 2 * fade))
        contents, inside = start + steps * volumes, (first < r) & (r < last)
        contents[:, inside] = self.curve * volumes[inside]
        if counting.poles[0]:
            return Profile(edges, contents, counting.density * volumes)
        if self.end:
            x = np.clip((r - last) / (self.end - last), 0, 1)
            dip = (x * (1 - x)) ** 2 * volumes
            depth = (contents[0] - start[0]).sum() / dip.sum()
            deepest = 16 * (1 - _LEFT) * start[0, dip > 0].sum() / volumes[dip > 0].sum()
            contents[0] -= min(depth, deepest) * dip
        return Profile(edges, contents, counting.density * np.maximum(contents[0], volumes))

    @functools.cached_property
    def unit(self) -> float:
        """The bins' χ² for an unclustered catalogue, by Poisson errors."""
        counting = self.counting
        expected = counting.density * self.bins.volumes(counting.dimensions)
        misses = ((self.g - counting.uniform) * expected) ** 2 / counting.variances
        return balancing_unit(
            float((misses / np.maximum(np.maximum(self.counts, expected), 1)).sum()), self.g.size
        )

    def _emphasis(self, widths: np.ndarray) -> np.ndarray:
        """A rung is as stiff as 1 / width². Shortened steps suit the narrow ones, and this evens out the rest."""
        return np.maximum(widths / (_STIFFEST * self.counting.engine.space.spacing), 1) ** 2

    def enough(self, softness: Softness) -> float:
        rungs = float(self._emphasis(self.ladder(softness)[1]).sum()) * len(self.g)
        return np.interp(-softness.blur, np.negative(BLURS[:3]), _WELL_MET).item() ** 2 * rungs / self.unit

    def loss(self, nodes: np.ndarray, softness: Softness) -> Loss:
        """A function of the (poles, nodes) contents."""
        (edges, widths), profile, density = self.ladder(softness), self.profile, self.counting.density
        pieces = SoftEdges((profile.edges[:-1] + profile.edges[1:]) / 2, edges, widths)
        rungs, wanted = SoftEdges(nodes, edges, widths), np.array([*map(pieces.apply, profile.contents)])
        weights = 1 / (np.maximum(np.gradient(pieces.apply(profile.counts)), 0) + 1)
        weights *= self._emphasis(widths)
        # Pairs below the first edge are free, so a constant offset costs nothing.
        shares = weights / weights.sum() * (self.bins.edges[0] > 0)
        weights = weights * density**2 / (self.counting.variances * self.unit)

        def loss(contents: np.ndarray) -> tuple[float, np.ndarray]:
            residual = np.array([*map(rungs.apply, contents)]) - wanted
            residual -= (shares * residual).sum(axis=1, keepdims=True)
            return float((weights * residual**2).sum()), np.array(
                [*map(rungs.adjoint, 2 * weights * residual)]
            )

        return loss
