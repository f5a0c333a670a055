"""What a restraint has beyond the contract of every term."""

import functools
from abc import abstractmethod

import numpy as np

from mdopt.errors import InputError
from mdopt.model.structure import Structure
from mdopt.statistics.neighbours import Neighbourhood, Numbers, Surroundings
from mdopt.statistics.shells import Shells
from mdopt.terms.base import Score, Scorer, Term
from mdopt.terms.softness import SHARP, Softness
from mdopt_kernels.interface import Array
from mdopt_kernels.shells import Rule

_LONGEST_RANGE = 5  # in spacings: 500 listed neighbours each, which only a wrong unit asks for


class Restraint(Term):
    """A function of the positions and their short pair list, which is judged on its `Surroundings`."""

    melts = True
    rebonds = False
    """Whether meeting it may take changes of partner, which descent cannot make."""
    wall = 0.0
    """The distance within which `repair` looks for pairs; 0 if it has no repair."""

    def unmet_share(self, near: Surroundings) -> float:
        """If it `rebonds`: the share of its centres that have the wrong partners."""
        raise NotImplementedError

    def repair(self, near: Surroundings, held: Array) -> tuple[float, Array]:
        """If it has a `wall`: the sum of squares by which it fails, and an (N, D) shift towards meeting it.

        Pairs of two particles among the (N,) `held` do not count.
        """
        raise NotImplementedError

    def describe(self) -> list[str]:
        return [f"restraint {self.name}: weight {self.weight:g}"]


class ArrayRestraint(Restraint):
    """One that works out its own (N, D) gradient."""

    statistic = Neighbourhood

    def need(self, softness: Softness) -> float:
        return self.reach

    def bind(self, statistic: Neighbourhood, softness: Softness) -> Scorer:
        return functools.partial(self.score, softness=softness)

    @abstractmethod
    def score(self, near: Surroundings, softness: Softness) -> Score: ...


class ShellRestraint(Restraint):
    """A function of the sums of one rule."""

    statistic = Shells

    @property
    def reach(self) -> float:  # type: ignore[override]
        return self.need(SHARP).reach

    @abstractmethod
    def need(self, softness: Softness) -> Rule: ...

    @abstractmethod
    def cost(self, sums: list[float], softness: Softness) -> tuple[float, list[float]]:
        """The loss, and its derivatives by the first sums."""

    def bind(self, statistic: Shells, softness: Softness) -> Scorer:
        row = statistic.row_of(self.need(softness))

        def score(sums: np.ndarray) -> Score:
            loss, slopes = self.cost(sums[row].tolist(), softness)
            return Score(loss, lambda factor: factor * statistic.cotangent(row, slopes))

        return score


def species_pair(structure: Structure, pair: tuple[str, str], source: str) -> tuple[Numbers, Numbers]:
    return structure.numbers_of(pair[0], source), structure.numbers_of(pair[1], source)


def count_of(structure: Structure, numbers: Numbers) -> int:
    return sum(structure.composition[structure.names[each]] for each in set(numbers))


def check_short_range(distance: float, structure: Structure, source: str) -> None:
    if distance > _LONGEST_RANGE * (spacing := structure.space.spacing):
        raise InputError(
            f"{source} is {distance:g}, but particles are only about {spacing:.3g} apart. "
            f"Check that it is in the structure's unit, {structure.length_unit}."
        )
