"""Judging a configuration by exact counts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from mdopt.config.schema import FitConfig
from mdopt.model.configuration import Configuration
from mdopt.model.pair_potential import PairPotential
from mdopt.statistics.base import Statistic
from mdopt.statistics.engine import WIDEST_GAP
from mdopt.terms.demands import Demands
from mdopt.terms.judgement import Comparison, Verdict
from mdopt.terms.targets.catalogue.change import Change

_NEAR_DATA = 0.35  # as Rw: a model of the right material does better, and a random box has 1

Inspection = dict[str, list[str]]
"""The warnings, by code. A code with none was checked, and one that is missing was not."""


@dataclass(frozen=True, eq=False)
class Assessment:
    targets: dict[str, Comparison]
    """In the config's order."""
    verdicts: list[Verdict]
    closest_pair: float | None = None
    overlaps: tuple[float, ...] = ()
    """Of a sample: the share of the particles that stay in place from each frame to the next."""
    inspection: Inspection | None = None
    """Of a finished result."""
    changes: dict[str, Change] = field(default_factory=dict)
    """Of a finished fit, for each of a catalogue's targets."""
    potential: PairPotential | None = None
    """That a sample has learnt."""

    @property
    def is_near_data(self) -> bool:
        return all(each.rw < _NEAR_DATA for each in self.targets.values())

    def meets(self, goal: FitConfig) -> bool:
        hard_ones_hold = all(verdict.met for verdict in self.verdicts if verdict.hard)
        return hard_ones_hold and shortfall(self.targets.values(), goal) < 1


def shortfall(comparisons: Iterable[Comparison], goal: FitConfig) -> float:
    """The worst target's misfit over what the config asks for; below 1 all are met. Without one, nothing is."""
    return max((each.shortfall(goal.tolerance, goal.chi_squared) for each in comparisons), default=math.inf)


class Assessor:
    """It remembers its latest answer, as a fit asks several times about the configuration that it stops on."""

    def __init__(self, demands: Demands) -> None:
        self._demands = demands
        self._latest: tuple[Configuration, Assessment] | None = None

    def __call__(self, at: Configuration) -> Assessment:
        """Without the closest pair."""
        if (latest := self._latest) is None or latest[0] is not at:
            self._latest = latest = at, self._assess(at)
        return latest[1]

    def fully(self, at: Configuration) -> Assessment:
        engine = self._demands.engine
        return replace(self(at), closest_pair=engine.closest_pair(at, WIDEST_GAP * engine.space.spacing))

    def compare(self, at: Configuration) -> list[Comparison]:
        """The targets alone, which spares the restraints' verdicts."""
        if (latest := self._latest) is not None and latest[0] is at:
            return list(latest[1].targets.values())
        return list(self._compare(self._exact(at)).values())

    def _exact(self, at: Configuration) -> dict[type[Statistic], Any]:
        """Each does its work when it is first asked."""
        engine, terms = self._demands.engine, self._demands.terms
        return {
            kind: kind.exact(engine, at, max(term.reach for term in terms if term.statistic is kind))
            for kind in dict.fromkeys(term.statistic for term in terms)
        }

    def _compare(self, exact: dict[type[Statistic], Any]) -> dict[str, Comparison]:
        return {
            each.name: replace(
                each.compare(exact[each.statistic]), kind=each.kind, counting_noise=each.counting_noise
            )
            for each in self._demands.targets
        }

    def _assess(self, at: Configuration) -> Assessment:
        demands, terms, exact = self._demands, self._demands.terms, self._exact(at)
        targets = self._compare(exact)
        verdicts = [verdict for term in terms for verdict in term.verdicts(exact[term.statistic])]
        return Assessment(targets, verdicts + demands.freedom.verdicts(at.positions))
