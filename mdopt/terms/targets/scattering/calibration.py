"""The scale and offset between a model and its data: fixed, or solved for at every evaluation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdopt.config.targets import TargetConfig

SCALES = 0.1, 10.0  # beyond these, a fit is explaining the data away
_ANY_SCALE = 1e-15, 1e15  # for a cluster, whose data come in any unit: a sample holds much besides it


class Solution(NamedTuple):
    values: np.ndarray
    """Scale and offset."""
    free: np.ndarray
    """Which of them were solved for and are inside their bounds."""


class Calibration:
    """Least squares of scale · signal + offset · ones − data, within bounds."""

    def __init__(self, config: TargetConfig, largest_offset: float, any_scale: bool = False) -> None:
        largest_offset = largest_offset or 1.0  # bounds have to differ
        self._bounds = np.array(
            [
                (_ANY_SCALE if any_scale else SCALES)
                if config.scale == "fit"
                else (config.scale or 1.0,) * 2,
                (-largest_offset, largest_offset) if config.offset == "fit" else (config.offset or 0.0,) * 2,
            ]
        )
        self._fitted = np.array([config.scale == "fit", config.offset == "fit"])

    def solve(self, columns: np.ndarray, data: np.ndarray) -> Solution:
        """`columns` is (2, rows): the signal, and what an offset of 1 adds."""
        if not self._fitted.any():
            return Solution(self._bounds[:, 0], self._fitted)
        from scipy.optimize import lsq_linear

        fitted, values, free = self._fitted, self._bounds[:, 0] * ~self._fitted, self._fitted.copy()
        # SciPy gets the root of the normal equations, as its sums over many rows would depend on the threads.
        sizes, axes = np.linalg.eigh(np.einsum("an,bn->ab", columns[fitted], columns[fitted]))
        root = np.sqrt(np.maximum(sizes, 0))[:, None] * axes.T
        moment = np.einsum("an,n->a", columns[fitted], data - np.einsum("a,an->n", values, columns))
        found = lsq_linear(root, np.linalg.lstsq(root.T, moment)[0], self._bounds[fitted].T, "bvls")
        values[fitted], free[fitted] = found.x, found.active_mask == 0
        return Solution(values, free)

    def residual(
        self, columns: np.ndarray, data: np.ndarray, share: float = 1.0
    ) -> tuple[np.ndarray, Solution, Callable[[np.ndarray], np.ndarray]]:
        """The residual at the solution, and its pullback to the signal, which the solution depends on too.

        A `share` below 1 takes so much of the scale, as a constant. One that is fitted then matches the two sizes.
        """
        solution = self.solve(columns, data)
        if share < 1:
            sizes = (np.square(data).sum() / (np.square(columns[0]).sum() or 1.0)) ** 0.5
            scale = sizes if self._fitted[0] else solution.values[0]
            solution = Solution(np.array([share * scale, solution.values[1]]), np.zeros(2, bool))
        scale, residual = solution.values[0], np.einsum("a,an->n", solution.values, columns) - data

        def pullback(cotangent: np.ndarray) -> np.ndarray:
            if not solution.free.any():
                return scale * cotangent
            free = columns * solution.free[:, None]
            shift = np.linalg.lstsq(
                np.einsum("an,bn->ab", free, free), np.einsum("an,n->a", free, cotangent)
            )[0]
            return scale * (cotangent - np.einsum("a,an->n", shift, columns)) - shift[0] * residual

        return residual, solution, pullback

    def report(self, solution: Solution) -> dict[str, float]:
        """What was fitted, by name; a value on its bound is listed once more to say so."""
        found = {}
        for k, name in enumerate(("scale", "offset")):
            if self._fitted[k]:
                found[name] = float(solution.values[k])
                if not solution.free[k]:
                    found[f"{name}_at_bound"] = found[name]
        return found
