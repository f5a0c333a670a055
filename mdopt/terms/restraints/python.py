"""A term of the user's own, with the user's own pullback."""

import copy
import dataclasses
import inspect
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from mdopt.config.restraints import PythonConfig
from mdopt.errors import GradientError, InputError, RunError
from mdopt.library.checker import Unconfirmed, outcome, verify
from mdopt.library.contract import Guarded, describe
from mdopt.machine.user_code import FAILURES, describe_failure, load_factory
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Surroundings
from mdopt.terms.base import Score
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import Softness
from mdopt_kernels.interface import Array

log = logging.getLogger(__name__)


class PythonTerm(ArrayRestraint):
    """The value of `factory(structure, **other_keys)(positions)`. Building one checks its pullback."""

    def __init__(self, config: PythonConfig, engine: Engine, source: str) -> None:
        function = config.use.rpartition(":")[2]
        self.name, self.weight, self._backend = f"python {function}", config.weight, engine.backend
        structure, label = engine.structure, f"`{function}` ({source})"
        term = _build(load_factory(config.use, source), structure, config.model_extra or {}, label)
        self._term = Guarded(term, f"term {label}", scalar=True)
        self.gradient_error: float | None = None
        """Relative to finite differences; None if they could not tell."""
        try:
            self.gradient_error = verify(self._term, structure.positions, structure.space.spacing)
        except Unconfirmed as doubt:
            log.warning("%s", doubt)

    def score(self, near: Surroundings, softness: Softness) -> Score:
        value, own_pullback = _while_running(self._term, self._backend.to_host(near.at.positions))

        def pullback(cotangent: float) -> Array:
            gradient = _while_running(own_pullback, cotangent)
            if not (np.isfinite(value) and np.isfinite(gradient).all()):
                log.warning("the value or gradient of %s is not finite", self._term.name)
            return self._backend.to_device(gradient.astype(float, copy=False))

        return Score(float(value), pullback)

    def describe(self) -> list[str]:
        return [*super().describe(), f"gradient check of {self.name}: {outcome(self.gradient_error)}"]

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        value = float(_while_running(self._term, self._backend.to_host(near.at.positions))[0])
        return [Verdict(self.name, bool(np.isfinite(value)), False, f"its value is {value:.6g}")]


def _while_running(function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return function(argument)
    except GradientError as error:
        raise RunError(str(error)) from error


def _build(factory: Callable[..., Any], structure: Structure, keys: dict[str, Any], label: str) -> Any:
    weights = np.ones(structure.count) if structure.weights is None else structure.weights
    structure, keys = copy.deepcopy((dataclasses.replace(structure, weights=weights), keys))
    try:
        inspect.signature(factory).bind(structure, **keys)
    except TypeError as error:
        raise InputError(
            f"the factory {label} cannot be called as factory({', '.join(['structure', *keys])}): {error}. "
            "It takes the structure, then the restraint's keys other than kind, use and weight."
        ) from None
    except ValueError:  # compiled functions may have no signature to look at
        pass
    try:
        term = factory(structure, **keys)
    except FAILURES as error:
        raise InputError(f"the factory {label} raised {describe_failure(error)}. Correct it.") from error
    if not callable(term):
        raise InputError(
            f"the factory {label} returned {describe(term)}. Return a function term(positions), "
            "which in turn returns (value, pullback)."
        )
    return term
