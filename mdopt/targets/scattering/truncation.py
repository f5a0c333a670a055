"""What a finite r_max does to a model in Q, done to the data too.

The taper in r is a convolution in Q, which needs the data beyond their ends and between their rows. So the
data are first written as Σ aⱼ sinc(Q rⱼ), by least squares with a prior that falls as r⁻⁴: of the curves
through the rows, much the smoothest one. Each aⱼ is then tapered.
"""

from __future__ import annotations

import math

import numpy as np

from mdopt.errors import InputError
from mdopt.targets.scattering.fourier import taper
from mdopt.targets.scattering.models import TAPER

_CONFIDENCE = 1e3
"""The ratio of signal to noise that the prior assumes at r_max."""
_MOST_TERMS = 8000
_CHUNK = 4096


def truncated(
    q: np.ndarray, u: np.ndarray, error: np.ndarray | None, r_max: float, source: str
) -> tuple[np.ndarray, np.ndarray | None]:
    """u without what lies beyond r_max, and its errors, which shrink as neighbouring rows are mixed."""
    from scipy.linalg import cho_factor, cho_solve

    # The sum repeats in Q; the room above the last row lets it turn round smoothly.
    period = 1.2 * q[-1] + 40 / r_max
    if (terms := 2 * r_max * period / math.pi) > _MOST_TERMS:
        raise InputError(
            f"{source}: Q up to {q[-1]:.6g} with r_max = {r_max:.6g} holds too much detail. "
            "Lower `r_max` or `range`."
        )
    r = np.arange(math.ceil(terms)) * math.pi / period
    steps = np.gradient(q)
    weights = np.maximum(q, 1 / r_max) ** 2 * np.minimum(steps, math.pi / r_max) * 2 / period
    if error is not None:  # a row far worse than the rest must not spoil its neighbours
        weights = weights * np.minimum(1, (3 * np.median(error) / error) ** 2)
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(q), _CHUNK)]

    def waves(rows: slice) -> np.ndarray:
        """sin(Qr) / Q, which is orthonormal under `weights`; a constant stands in at r = 0."""
        return np.sinc(np.outer(q[rows], r) / math.pi) * np.maximum(r, r[1])

    normal, moment = np.diag(np.maximum(r / r_max, 0.1) ** 4 / _CONFIDENCE), np.zeros(len(r))
    spread = np.zeros_like(normal)
    for rows in chunks:
        basis = waves(rows)
        weighted = basis.T * weights[rows]
        normal += weighted @ basis
        moment += weighted @ u[rows]
        if error is not None:
            spread += (weighted * error[rows] ** 2) @ weighted.T
    inside = r < r_max
    kept = cho_solve(cho_factor(normal), np.diag(taper(r, (1 - TAPER) * r_max, r_max))[:, inside]).T
    values = np.concatenate([waves(rows)[:, inside] @ (kept @ moment) for rows in chunks])
    if error is None:
        return values, None
    covariance = kept @ spread @ kept.T
    bases = (waves(rows)[:, inside] for rows in chunks)
    return values, np.sqrt(np.concatenate([((basis @ covariance) * basis).sum(axis=1) for basis in bases]))
