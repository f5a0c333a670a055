"""Sums over each particle's nearest neighbours: one search and one kernel, however many restraints ask."""

from collections.abc import Callable, Sequence

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.statistics.base import Reading
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Neighbourhood, Surroundings
from mdopt_kernels.shells import SUMS, Labels, Rule, ShellSums, Wall


class Shells:
    """A need is a `Rule`, and its value is their (rules, SUMS) sums, on the host."""

    def __init__(self, engine: Engine, needs: Sequence[Rule]) -> None:
        self._engine, self._rules = engine, list(dict.fromkeys(needs))

    def row_of(self, rule: Rule) -> int:
        return self._rules.index(rule)

    def cotangent(self, row: int, slopes: Sequence[float]) -> np.ndarray:
        """For a function of one rule's first sums."""
        cotangent = np.zeros((len(self._rules), SUMS))
        cotangent[row, : len(slopes)] = slopes
        return cotangent

    def search(self, at: Configuration) -> ShellSums:
        engine = self._engine
        labels = Labels(at.types, len(engine.structure.names), engine.molecules)
        return engine.backend.shells(at.box, at.positions, labels, self._rules, engine.precision)

    def begin(self, at: Configuration, forces_only: bool = False) -> Callable[[], Reading]:
        """Set a card to work, without waiting for it.

        The cost of a wall is linear in its sum. So if `forces_only`, walls alone are not counted, and give 0.
        """
        if forces_only and all(isinstance(rule, Wall) for rule in self._rules):
            sums_left_out = np.zeros((len(self._rules), SUMS))
            return lambda: Reading(sums_left_out, lambda slopes: self.search(at).pullback(slopes))
        shells = self.search(at)
        sums = shells.sums()
        return lambda: Reading(sums(), shells.pullback)

    def __call__(self, at: Configuration) -> Reading:
        return self.begin(at)()

    @staticmethod
    def exact(engine: Engine, at: Configuration, reach: float) -> Surroundings:
        return Neighbourhood.exact(engine, at, reach)
