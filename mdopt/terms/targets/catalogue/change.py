"""What a fit did to a catalogue's clustering, on finer bins than it was given and beyond them."""

from typing import NamedTuple

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.terms.targets.catalogue.curve import PARTS, PIECES, subdivided
from mdopt.terms.targets.catalogue.shape import Shape

FURTHEST = 2.2
"""In last edges: two points drawn to a third are at most two apart."""
_PAST_DIP = 1.4  # of the end of a long dip: the change is measured this far
_BINS_BEYOND = 24  # each a twentieth of the last edge, in which a trench would show


class Change(NamedTuple):
    """ξ₀, or wp for a target of that kind."""

    last: float
    """The last fitted edge."""
    edges: np.ndarray
    before: np.ndarray
    after: np.ndarray
    error: np.ndarray
    """Poisson's, of the start."""

    def describe(self, kind: str) -> str | None:
        """None if the box has no room beyond the bins."""
        if not len(beyond := np.flatnonzero(self.edges[:-1] >= self.last)):
            return None
        change, quantity = self.after - self.before, "wp" if kind == "wp(rp)" else "ξ"
        worst = beyond[np.abs(change / self.error)[beyond].argmax()]
        low, high = self.edges[worst : worst + 2]
        return (
            f"beyond the bins, up to {self.edges[-1]:.4g}, {quantity} changed most between {low:.4g} and {high:.4g}: "
            f"by {change[worst]:.2g}, or {abs(change / self.error)[worst]:.1f} Poisson errors"
        )


def measure_change(shape: Shape, at: Configuration) -> Change:
    """From the start, by exact counts."""
    counting, edges = shape.counting, subdivided(shape.bins)[:: PIECES // PARTS]
    furthest = min(max(FURTHEST * shape.last, _PAST_DIP * shape.end), shape.half_box)
    if furthest > shape.last * (1 + 1 / _BINS_BEYOND):
        edges = np.append(edges, np.linspace(shape.last, furthest, _BINS_BEYOND + 1)[1:])
    volumes = counting.volumes(edges)
    before, after = (
        np.einsum("c,cb->b", counting.per_pair, counting.pairs(each, edges)[:, 0]) / volumes
        for each in (counting.engine.start(), at)
    )
    expected = counting.density * volumes
    error = np.sqrt(np.maximum(before * expected, 1)) / expected
    return Change(shape.last, edges, *(counting.unit * each for each in (before - 1, after - 1, error)))
