"""The gap below the first peak, where there are no pairs and u is level at minus the sum of the weights."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from mdopt.structure import Structure
from mdopt.targets.scattering.kinds import Form
from mdopt.targets.smoothing import gaussian_blur

_START, _STOP = 0.25, 2.0
"""In spacings. Measured curves are least reliable near r = 0, and no packing has a wider gap than 1.13."""
_BLUR = 0.04
"""In spacings: enough to calm termination ripples."""
_ROUGHEST = 0.25


class Valley(NamedTuple):
    """From the foot of the first peak to that of the second."""

    low: float
    high: float
    g: float = 0.0
    """The mean under the hump."""

    def hump(self, r: np.ndarray) -> np.ndarray:
        return np.sin(math.pi * np.clip((r - self.low) / (self.high - self.low), 0, 1)) ** 2


class Gap(NamedTuple):
    depth: float
    """−u in it."""
    end: float
    roughness: float
    """How far u strays from level, over the depth."""
    valley: Valley | None
    """The range just past the first peak, if it is all but empty too."""


def find_gap(
    x: np.ndarray, y: np.ndarray, form: Form, total: float, structure: Structure, dips: bool = False
) -> Gap | None:
    """The gap of the curve if it is of this form; None if it shows none clearly.

    `dips` says that some pairs have a negative weight, so that their peaks point down.
    """
    x, y, spacing = x[x > 0], y[x > 0], structure.spacing
    u = (y - form.baseline(x, structure.density, total)) / form.factor(x, structure.density)
    r = np.arange(_START, _STOP, 0.005) * spacing
    if len(x) < 10:
        return None
    if form.in_q:
        if x[0] * spacing > 4 or x[-1] * spacing < 15:
            return None
        u = _to_r(x, u, r, structure)
    else:
        r = r[(x[0] <= r) & (r <= x[-1])]
        if len(r) < 10 or np.diff(x[: x.searchsorted(spacing) + 2]).max(initial=0) > 0.1 * spacing:
            return None
        u = np.interp(r, x, u)
    calm = np.interp(r, *_blurred(r, u, _BLUR * spacing))
    peak = int((r * calm > 0.1 * (r * calm).max()).argmax())
    plateau = (0.5 * r[peak] < r) & (r < 0.8 * r[peak])
    if plateau.sum() < 8 or (depth := -float(calm[plateau].mean())) <= 0:
        return None
    roughness = float(np.abs(calm[plateau] / depth + 1).max())
    if roughness > _ROUGHEST:
        return None
    g, calm, first = 1 + u / depth, 1 + calm / depth, int(plateau.argmax())
    # The first rise, however slight, may be pairs.
    height = np.abs(calm) if dips else calm
    rise = first + int((height[first:] > _ROUGHEST).argmax())
    bottom = np.flatnonzero(g[: rise + 1] * np.sign(calm[rise]) < 0.05)
    bond = (height[:first] > 0.7) & (r[:first] > 0.35 * spacing)
    end = float(r[bottom[-1]]) if len(bottom) and not bond.any() else 0.0
    return Gap(depth, end, roughness, _valley(r[peak:], g[peak:], calm[peak:]))


def _valley(r: np.ndarray, g: np.ndarray, calm: np.ndarray) -> Valley | None:
    """`r` starts on the rise of the first peak."""
    fallen = int((calm < 1).argmax())
    risen = fallen + int((calm[fallen:] > 1).argmax())
    empty = fallen + np.flatnonzero(calm[fallen:risen] < _ROUGHEST)
    if not len(empty):
        return None
    peaks = np.flatnonzero(g > 2 * _ROUGHEST)
    before, after = peaks[peaks < empty[0]], peaks[peaks > empty[-1]]
    if not (len(before) and len(after)):
        return None
    valley = Valley(float(r[before[-1]]), float(r[after[0]]))
    return valley._replace(g=float(np.average(g, weights=valley.hump(r) * r**2)))


def _blurred(r: np.ndarray, u: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    blur = gaussian_blur(r, width)
    return blur.apply(r), blur.apply(u)


def _to_r(q: np.ndarray, u: np.ndarray, r: np.ndarray, structure: Structure) -> np.ndarray:
    """The Lorch-windowed transform, with the curve taken as level below its first row."""
    top = min(q[-1], 80 / structure.spacing)
    even = (np.arange(1000) + 0.5) * top / 1000
    terms = np.interp(even, q, u) * even * np.sinc(even / top) * top / 1000
    return np.einsum("rq,q->r", np.sin(np.outer(r, even)), terms) / (2 * math.pi**2 * structure.density * r)
