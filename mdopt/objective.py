"""The loss of one stage and its gradient: two pair passes, however many targets there are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdopt.large_scales import LargeScales
from mdopt.pairs import Engine, Pullback
from mdopt.quadrature import Quadrature
from mdopt.restraints.base import Restraint, Surroundings, longest_reach
from mdopt.stage import Stage
from mdopt.targets.base import Comparison, Target
from mdopt.targets.core import core_potential, core_resolution
from mdopt_kernels.interface import Array


class Evaluation(NamedTuple):
    loss: float
    gradient: Array
    """(N, D) on the device."""
    estimates: list[Comparison]
    """Each target's smoothed model."""


class Misfit(NamedTuple):
    loss: float
    pull: np.ndarray
    """Its derivative with respect to the node weights."""
    estimates: list[Comparison]


class Objective:
    def __init__(
        self,
        engine: Engine,
        targets: Sequence[Target],
        restraints: Sequence[Restraint],
        large_scales: LargeScales | None,
        stage: Stage,
    ) -> None:
        self.engine, self.targets, self.restraints, self.stage = engine, targets, restraints, stage
        self._layers = [int(not target.intramolecular) for target in targets]
        cores = np.zeros((1 + max(self._layers), engine.system.channels))
        for target, layer in zip(targets, self._layers, strict=True):
            cores[layer] = np.maximum(cores[layer], target.cores * (target.weight > 0))
        needs = [target.resolution(stage) for target in targets]
        if cores.any():
            needs.append(core_resolution(cores, stage))
        kept = None if stage.is_first else large_scales  # it costs many more pairs, and can be made up later
        if kept:
            needs.append(kept.resolution)
        self.quadrature = Quadrature(needs, engine.system.channels)
        self.core = np.stack(
            [core_potential(layer, self.quadrature.nodes, engine.structure, stage) for layer in cores]
        )
        """The core penalty is Σ core · weights."""
        self._terms = [target.term(self.quadrature, stage) for target in targets]
        self._keep_large_scales = kept.penalty(self.quadrature) if kept else None

    def deposit(self, positions: Array) -> tuple[np.ndarray, Pullback]:
        """(layers, channels, nodes) node weights: all pairs, then if needed those between molecules."""
        return self.engine.deposit(positions, self.quadrature, len(self.core) > 1)

    def misfit(self, weights: np.ndarray, factors: Sequence[float] | None = None) -> Misfit:
        """The targets' losses, each times its factor; by default that is its `weight`."""
        factors = [target.weight for target in self.targets] if factors is None else factors
        loss, cotangent, estimates = 0.0, np.zeros_like(weights), []
        for factor, term, layer in zip(factors, self._terms, self._layers, strict=True):
            score = term(weights[layer])
            loss += factor * score.loss
            cotangent[layer] += factor * score.cotangent
            estimates.append(score.estimate)
        return Misfit(loss, cotangent, estimates)

    def restrain(self, positions: Array, gradient: Array, factor: float = 1.0) -> float:
        """`factor` times the restraints' weighted loss; its gradient is added to `gradient` in place."""
        near, loss = Surroundings(self.engine, positions, longest_reach(self.restraints, self.stage)), 0.0
        for restraint in self.restraints:
            value, pullback = restraint(near, self.stage)
            loss += factor * restraint.weight * value
            gradient += pullback(factor * restraint.weight)
        return loss

    def __call__(self, positions: Array) -> Evaluation:
        weights, pullback = self.deposit(positions)
        loss, cotangent, estimates = self.misfit(weights)
        if self._keep_large_scales:
            penalty, slope = self._keep_large_scales(weights[0])
            loss, cotangent[0] = loss + penalty, cotangent[0] + slope
        gradient = pullback(cotangent + self.core)
        loss += float((self.core * weights).sum()) + self.restrain(positions, gradient)
        return Evaluation(loss, gradient, estimates)
