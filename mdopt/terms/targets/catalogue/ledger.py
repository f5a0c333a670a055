"""A shape as exact counts in cells, to which single pairs can be added."""

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.statistics.engine import lengths
from mdopt.terms.targets.catalogue.curve import PARTS, PIECES, subdivided
from mdopt.terms.targets.catalogue.shape import Shape
from mdopt_kernels.interface import channel_of

_ANY_DISTANCE = 0.05  # of the largest want: every cell gets some offers, as a jump changes all of them


class Ledger:
    """Its cells are the parts of the bins and then the whole bins, for each pole. Its unit is their Poisson error."""

    def __init__(self, shape: Shape, weight: float) -> None:
        self._counting = counting = shape.counting
        self._intervals, pieces = shape.bins.intervals, subdivided(shape.bins)
        self._edges, self.reach = pieces[:: PIECES // PARTS], counting.reach(shape.last)
        wanted = (
            (shape.curve * counting.volumes(pieces)).reshape(len(shape.g), -1, PIECES // PARTS).sum(axis=2)
        )
        self._wanted = self._with_bins(wanted)
        monopole = self._with_bins(counting.volumes(self._edges)) if counting.poles[0] else self._wanted[0]
        variances = counting.variances * np.maximum(counting.density * monopole, 1)
        self._precision = counting.density * np.sqrt(weight / variances)

    def _with_bins(self, parts: np.ndarray) -> np.ndarray:
        bins = parts.reshape(*parts.shape[:-1], -1, PARTS).sum(axis=-1)[..., self._intervals]
        return np.concatenate([parts, bins], axis=-1)

    def residual(self, at: Configuration) -> np.ndarray:
        """(cells,)."""
        contents = self._counting.contents(self._counting.pairs(at, self._edges))
        return ((self._with_bins(contents) - self._wanted) * self._precision).ravel()

    def wants(self, residual: np.ndarray) -> np.ndarray:
        """(3, parts): the edges of each, and how much one more pair would gain there."""
        parts = len(self._edges) - 1
        gains = np.maximum(-residual[:parts] * self._precision[0, :parts], 0)
        return np.array([self._edges[:-1], self._edges[1:], gains + _ANY_DISTANCE * (gains.max() or 1)])

    def of_pairs(
        self,
        at: Configuration,
        rows: np.ndarray,
        count: int,
        pairs: tuple[np.ndarray, np.ndarray],
        vectors: np.ndarray,
    ) -> np.ndarray:
        """(count, cells): what the pairs of each row add to the residual. All arrays are on the host."""
        counting, engine, (first, second) = self._counting, self._counting.engine, pairs
        types = engine.backend.to_host(at.types) * (engine.species_count > 1)
        contents = counting.per_pair[channel_of(types[first], types[second])]
        if (weights := engine.structure.weights) is not None:
            contents = contents * weights[first] * weights[second]
        distances, layers = (
            counting.sight.resolve(vectors) if counting.sight else (lengths(vectors), np.ones((1, 1)))
        )
        slots = len(self._edges) + 1
        places = rows * slots + self._edges.searchsorted(distances, "right")
        poles = contents * np.einsum("pl,lm->pm", counting.factors, layers)
        parts = np.stack(
            [np.bincount(places, each, count * slots).reshape(count, slots) for each in poles], axis=1
        )
        return (self._with_bins(parts[..., 1:-1]) * self._precision).reshape(count, -1)
