"""The one place where terms are added up to a loss and its gradient, for descent, annealing and sampling."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from mdopt.model.configuration import Configuration
from mdopt.statistics.base import Reading, Statistic
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Neighbourhood
from mdopt.statistics.shells import Shells
from mdopt.statistics.waves import HostDensities
from mdopt.terms.base import Score, Scorer, Term
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import Softness
from mdopt_kernels.interface import MOST_TERMS, Array

Estimates = dict[Term, Comparison]
"""Each target's smoothed model."""
Factors = Mapping[Term, float]
"""What each term's loss is multiplied by. Terms without one are left out."""
Readings = dict[type[Statistic], Reading | Callable[[], Reading]]
"""Those that are made, or begun."""


class Tally(NamedTuple):
    loss: float
    slope: Array
    """Its derivative: with respect to a statistic's value, or for the whole loss the (N, D) gradient."""
    estimates: Estimates


class Forward(NamedTuple):
    loss: float
    slopes: dict[type[Statistic], Array]
    """Its derivative with respect to each statistic's value."""
    pressure: float
    """As for a `Score`."""
    estimates: Estimates


class Objective:
    """Σ factor · term, where each statistic is computed once, however many terms read it."""

    def __init__(
        self,
        engine: Engine,
        terms: Sequence[Term],
        softness: Softness,
        biased: Mapping[type[Statistic], Any] | None = None,
    ) -> None:
        """`biased` has the need of each bias that it will be given."""
        self._engine, self.softness, self._biased = engine, softness, biased or {}
        self.weights: Factors = {term: term.weight for term in terms if term.need(softness) is not None}
        self.statistics: dict[type[Statistic], Any] = {}
        self._scorers: dict[Term, Scorer] = {}
        with threadpool_limits(1):  # BLAS rounds differently on different numbers of threads
            self._bind([*(term.statistic for term in self.weights), *self._biased])

    def _bind(self, kinds: Sequence[type[Statistic]]) -> None:
        """Build these statistics, and bind every term that reads one of them."""
        for kind in dict.fromkeys(kinds):
            readers = [term for term in self.weights if term.statistic is kind]
            needs = [term.need(self.softness) for term in readers]
            statistic = kind(self._engine, [*needs, self._biased[kind]] if kind in self._biased else needs)
            self.statistics = self.statistics | {kind: statistic}
            self._scorers = self._scorers | {term: term.bind(statistic, self.softness) for term in readers}

    def melted(self, melt: float) -> Objective:
        """The same at another melt, which is cheap enough for every step."""
        other = copy.copy(self)
        other.softness = replace(self.softness, melt=melt)
        other._bind([term.statistic for term in self.weights if term.melts])
        return other

    def tally(
        self,
        kind: type[Statistic],
        value: Any,
        factors: Factors,
        slope: Array = None,
        at: Configuration | None = None,
    ) -> Tally:
        """The terms of one statistic, at a value of it. Their slopes are added to `slope`."""
        loss, estimates, waiting = 0.0, Estimates(), []
        slopes = [] if slope is None else [slope]
        for term, factor in factors.items():
            if term.statistic is kind:
                score = self._score(term, value, at)
                loss, slopes = loss + factor * score.loss, [*slopes, score.pullback(factor)]
                estimates |= {term: score.estimate} if score.estimate else {}
                waiting += [(factor, score.later)] if score.later and not self.softness.thermal else []
        slope = self._summed(slopes) if kind is Neighbourhood else functools.reduce(_plus, slopes, None)
        return Tally(loss + sum(factor * later() for factor, later in waiting), slope, estimates)

    def _summed(self, gradients: list[Array]) -> Array:
        """In one pass, if that saves any."""
        if not 2 < len(gradients) <= MOST_TERMS:
            return functools.reduce(_plus, gradients, None)
        return self._engine.backend.combine([(1.0, each) for each in gradients])

    def _score(self, term: Term, value: Any, at: Configuration | None) -> Score:
        return self._scorers[term](value, at) if term.follows_cell else self._scorers[term](value)

    def begun(self, at: Configuration, forces_only: bool = False) -> Readings:
        """The readings that a card can start on. Call it before making others, whose wait then serves these too.

        With `forces_only`, the loss may lack terms whose gradient does not depend on their value.
        """
        readings = Readings()
        if shells := self.statistics.get(Shells):
            readings[Shells] = shells.begin(at, forces_only)
        if densities := self.statistics.get(HostDensities):
            readings[HostDensities] = densities.begin(at)
        return readings

    def values(self, at: Configuration) -> dict[type[Statistic], Any]:
        return {kind: statistic(at).value for kind, statistic in self.statistics.items()}

    def forward(self, at: Configuration, values: Mapping[type[Statistic], Any] | None = None) -> Forward:
        """No backward pass is made. `values` stand in for measuring the statistics."""
        values = values or self.values(at)
        loss, pressure, slopes, estimates = 0.0, 0.0, dict[type[Statistic], Array](), Estimates()
        for term, weight in self.weights.items():
            score = self._score(term, values[term.statistic], at)
            loss += weight * score.later() if score.later else 0
            loss, pressure = loss + weight * score.loss, pressure + weight * score.pressure
            slopes[term.statistic] = _plus(slopes.get(term.statistic), score.pullback(weight))
            estimates |= {term: score.estimate} if score.estimate else {}
        return Forward(loss, slopes, pressure, estimates)

    def __call__(
        self,
        at: Configuration,
        factors: Factors | None = None,
        readings: Readings | None = None,
        biases: Mapping[type[Statistic], Array] | None = None,
    ) -> Tally:
        """`factors` are the terms' weights by default. `readings` stand in for measuring those statistics.

        A bias is added to the slope for its statistic, as a term that is linear in the value would be.
        """
        loss, gradients, estimates = 0.0, list[Array](), Estimates()
        readings = self.begun(at) if readings is None else readings
        for kind, statistic in self.statistics.items():
            reading = readings.get(kind) or statistic(at)
            value, pullback = reading() if callable(reading) else reading
            part = self.tally(
                kind, value, self.weights if factors is None else factors, (biases or {}).get(kind), at
            )
            if part.slope is not None:
                loss, gradients = loss + part.loss, [*gradients, pullback(part.slope)]
            estimates |= part.estimates
        return Tally(loss, self._summed(gradients), estimates)


def _plus(total: Array, part: Array) -> Array:
    return part if total is None else total + part
