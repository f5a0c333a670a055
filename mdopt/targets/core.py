"""The penalty that keeps pairs out of the range where a reference is zero."""

from __future__ import annotations

import numpy as np

from mdopt.quadrature import Resolution
from mdopt.stage import Stage
from mdopt.structure import Structure

STIFFNESS = 1000.0


def stiffness(stage: Stage) -> float:
    """Softer in coarse stages, whose long steps a hard wall would cut short."""
    return STIFFNESS / (1 + 2000 * stage.blur)


def core_resolution(cores: np.ndarray, stage: Stage) -> Resolution:
    present = cores[cores > 0]
    return Resolution(1.05 * float(present.max()), present, 0.1 * present / stiffness(stage) ** 0.5)


def core_potential(cores: np.ndarray, nodes: np.ndarray, structure: Structure, stage: Stage) -> np.ndarray:
    """(channels, nodes): STIFFNESS · ((core − r) / core)² / N inside each channel's core."""
    if structure.weights is not None and structure.weights.min() < 0:
        return np.zeros((len(cores), len(nodes)))  # a pair of negative weight would be drawn in
    pair_weight = 1.0 if structure.weights is None else float(structure.weights.mean()) ** 2
    depth = np.maximum(1 - nodes / np.where(cores > 0, cores, np.inf)[:, None], 0) * (cores > 0)[:, None]
    return stiffness(stage) / (structure.count * pair_weight) * depth**2
