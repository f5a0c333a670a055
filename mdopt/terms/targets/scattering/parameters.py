"""Solving for the few parameters that enter a curve non-linearly, at every evaluation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.terms.targets.losses import Map

_SHARES = 1, 0.3, 0.1  # of a Gauss–Newton step, which are tried in turn


class Seen(NamedTuple):
    """A curve with its parameters solved for."""

    u: np.ndarray
    fitted: dict[str, float]
    adjoint: Map
    """From a cotangent of u to that of the node weights. At their best the parameters add nothing to it."""


Response = Callable[[np.ndarray, Configuration | None, Map], Seen]
"""Of node weights, their configuration, and the map from u to the residuals that the parameters minimise."""
Trial = tuple[np.ndarray, Callable[[], np.ndarray]]
"""Residuals, and a function that gives their (parameters, rows) slopes."""


def least_squares(
    attempt: Callable[[np.ndarray], Trial],
    values: np.ndarray,
    largest: np.ndarray,
    rounds: int,
    settled: float,
) -> np.ndarray:
    """Gauss–Newton steps from `values`, between 0 and `largest`, until the sum gains less than the share `settled`.

    Not SciPy's, whose sums over the rows would depend on the threads.
    """
    now, slopes_at = attempt(values)
    for _ in range(rounds):
        slopes = slopes_at()
        pull = -np.einsum("an,n->a", slopes, now)
        free = ~(((values <= 0) & (pull < 0)) | ((values >= largest) & (pull > 0)))
        step = np.linalg.lstsq(np.einsum("an,bn->ab", slopes, slopes) * np.outer(free, free), pull * free)[0]
        for share in _SHARES:
            then, slopes_then = attempt(trial := np.clip(values + share * step, 0, largest))
            if (gain := np.square(now).sum() - np.square(then).sum()) > 0:
                values, now, slopes_at = trial, then, slopes_then
                break
        if gain <= settled * np.square(now).sum():
            break
    return values
