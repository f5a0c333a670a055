"""The scale and offset between a model and its data: fixed, or solved for at every evaluation."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdopt.config.targets import TargetConfig

SCALES = 0.1, 10.0


class Solution(NamedTuple):
    values: np.ndarray
    """Scale and offset."""
    free: np.ndarray
    """Which of them were solved for and are inside their bounds."""


class Calibration:
    """Least squares of scale · signal + offset · ones − data, within bounds."""

    def __init__(self, config: TargetConfig, largest_offset: float) -> None:
        self._bounds = np.array(
            [
                SCALES if config.scale == "fit" else (config.scale or 1.0,) * 2,
                (-largest_offset, largest_offset) if config.offset == "fit" else (config.offset or 0.0,) * 2,
            ]
        )
        self._fitted = np.array([config.scale == "fit", config.offset == "fit"])

    def solve(self, columns: np.ndarray, data: np.ndarray) -> Solution:
        """`columns` is (2, rows): the signal, and what an offset of 1 adds."""
        if not self._fitted.any():
            return Solution(self._bounds[:, 0], self._fitted)
        gram, moment = np.einsum("an,bn->ab", columns, columns), np.einsum("an,n->a", columns, data)
        # The least lies inside the bounds, on a side or at a corner. NaN marks a value to solve for.
        options = [
            (np.nan, *ends) if fitted else ends[:1]
            for ends, fitted in zip(self._bounds, self._fitted, strict=True)
        ]
        allowed = []
        for choice in itertools.product(*options):
            free = np.isnan(choice)
            values = np.where(free, 0.0, choice)
            if free.any():
                values += _solve(gram, moment - (gram * values).sum(axis=1), free)
            if ((self._bounds[:, 0] <= values) & (values <= self._bounds[:, 1])).all():
                if (free == self._fitted).all():
                    return Solution(values, free)
                allowed.append(Solution(values, free))
        return min(allowed, key=lambda each: ((gram * each.values).sum(axis=1) - 2 * moment) @ each.values)

    def residual(
        self, columns: np.ndarray, data: np.ndarray
    ) -> tuple[np.ndarray, Solution, Callable[[np.ndarray], np.ndarray]]:
        """The residual at the solution, and its pullback to the signal, which the solution depends on too."""
        solution = self.solve(columns, data)
        scale, residual = solution.values[0], np.einsum("a,an->n", solution.values, columns) - data

        def pullback(cotangent: np.ndarray) -> np.ndarray:
            if not solution.free.any():
                return scale * cotangent
            gram = np.einsum("an,bn->ab", columns, columns)
            shift = _solve(gram, np.einsum("an,n->a", columns, cotangent), solution.free)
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


def _solve(gram: np.ndarray, moment: np.ndarray, free: np.ndarray) -> np.ndarray:
    """The free unknowns of the 2 × 2 system, with 0 for the others; NaN if they are undetermined."""
    (a, b), (_, d) = np.where(np.outer(free, free), gram, np.eye(2))
    first, second = moment * free
    if not a * d - b * b > 1e-12 * a * d:
        return np.full(2, np.nan)
    return np.array([d * first - b * second, a * second - b * first]) / (a * d - b * b)
