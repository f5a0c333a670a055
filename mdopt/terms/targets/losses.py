"""Losses of a model curve, each divided by its value for g ≡ 1 so that targets of any size balance."""

import logging
from collections.abc import Callable

import numpy as np

from mdopt.errors import InputError
from mdopt.terms.judgement import whitened

log = logging.getLogger(__name__)

Map = Callable[[np.ndarray], np.ndarray]
Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From a model to the loss and its derivative."""
_LEAST_COUNT = 0.1
"""Negative weights can take a count below zero; from here a tangent continues the logarithm."""
_ABSURD = 0.01  # of the median error: a row with less is padding, and would outweigh 10,000 others


def balancing_unit(at_baseline: float, fallback: float) -> float:
    """What a loss is divided by: its value at the baseline, unless the reference is the baseline itself."""
    return at_baseline if at_baseline > 1e-20 * fallback else fallback


def _over(loss: Loss, unit: float) -> Loss:
    def scaled(model: np.ndarray) -> tuple[float, np.ndarray]:
        value, slope = loss(model)
        return value / unit, slope / unit

    return scaled


def metric(precision: np.ndarray, whitening: np.ndarray | None) -> tuple[Map, Map]:
    """What residuals go through before they are summed, and its adjoint. A `whitening` replaces the `precision`."""
    if whitening is None:
        return (lambda rows: rows * precision,) * 2
    return lambda rows: whitened(rows, precision, whitening), lambda each: np.einsum(
        "a,a...->...", each, whitening
    )


def residual_loss(
    name: str,
    reference: np.ndarray,
    baseline: np.ndarray,
    error: np.ndarray | None,
    whitening: np.ndarray | None = None,
) -> Loss:
    """The balanced mean of the squared ("squares") or "absolute" residuals, each over its error."""
    weigh, adjoint = metric(np.ones(reference.shape) if error is None else 1 / error, whitening)

    def loss(model: np.ndarray) -> tuple[float, np.ndarray]:
        residual = weigh(model - reference)
        if name == "absolute":
            return float(np.abs(residual).sum()), adjoint(np.sign(residual))
        return float(np.square(residual).sum()), adjoint(2 * residual)

    return _over(loss, balancing_unit(loss(baseline)[0], loss(reference + 1)[0]))


def _deviance(g: np.ndarray, expected: np.ndarray) -> Loss:
    """2 Σ [m − t − t ln(m/t)], with m = expected · model + ½ and t = expected · g + ½.

    The half pair keeps it finite for an empty bin.
    """
    target = np.maximum(g, 0) * expected + 0.5

    def loss(model: np.ndarray) -> tuple[float, np.ndarray]:
        count = model * expected + 0.5
        safe = np.maximum(count, _LEAST_COUNT)
        excess, slope = (safe - target) / target, 2 * (1 - target / safe)
        # log1p keeps the digits of a near match, but a vast target rounds its argument to −1.
        logarithm = np.log1p(excess, out=np.log(safe / target), where=excess > -1)
        deviance = 2 * target * (excess - logarithm) + slope * (count - safe)
        return float(deviance.sum()), slope * expected

    return loss


def poisson_unit(g: np.ndarray, expected: np.ndarray) -> float:
    return balancing_unit(_deviance(g, expected)(np.ones(len(g)))[0], len(g))


def poisson_loss(g: np.ndarray, expected: np.ndarray) -> Loss:
    """The balanced deviance of the counts."""
    return _over(_deviance(g, expected), poisson_unit(g, expected))


def usable_errors(
    error: np.ndarray, lines: np.ndarray, source: str, spans_decades: bool = False
) -> np.ndarray:
    """Errors that are zero or absurdly small become the median, so that their rows cannot dominate."""
    if not (error > 0).any():
        raise InputError(
            f"{source}: every error is 0. Choose another column, or leave `error` out of `columns`."
        )
    median = float(np.median(error[error > 0]))
    absurd = error <= (0 if spans_decades else _ABSURD * median)
    if absurd.any():
        numbers = np.sort(lines[absurd])
        runs = np.split(numbers, np.flatnonzero(np.diff(numbers) > 1) + 1)
        named = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs[:10])
        log.warning(
            "%s: %d rows have an error of zero or far below the others (lines %s%s); "
            "the median, %.3g, is used for them",
            source, len(numbers), named, ", ..." * (len(runs) > 10), median,
        )  # fmt: skip
    return np.where(absurd, median, error)
