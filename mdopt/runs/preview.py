"""What `mdopt check` says of a config."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mdopt.config.schema import Config
from mdopt.errors import GradientError, RunError
from mdopt.io.boundaries import describe_boundaries
from mdopt.library.checker import NUDGE, Unconfirmed, compare, judge, outcome
from mdopt.runs.memory import describe_memory
from mdopt.solve import cell
from mdopt.solve.crystals import Crystal
from mdopt.solve.fitting import Fit
from mdopt.solve.potential import SAMPLED
from mdopt.solve.problem import Problem
from mdopt.statistics.radial import Histogram

log = logging.getLogger(__name__)

_CELLS = 30  # of the radial grid: the scale over which the loss is smooth, where differences begin


def check(config: Config) -> Iterator[str]:
    """Lines for people, each as soon as it is known. A wrong gradient raises RunError."""
    in_double = config.compute.model_copy(update={"precision": "double"})
    problem = Problem(config.model_copy(update={"compute": in_double}))
    yield from _structure(problem)
    for term in problem.demands.terms:
        yield from term.describe()
    for verdict in problem.freedom.verdicts(problem.backend.to_device(problem.positions)):
        yield f"restraint {verdict.name}: obeyed by every step"
    yield _prior(problem)
    if (cluster := problem.steering.cluster) and cluster.expansion:
        yield f"expansion: the start's lengths are multiplied by {cluster.expansion:.6g}"
    yield from _plan(problem)
    yield f"device: {problem.backend.name} ({problem.backend.description}), {config.compute.precision} precision"
    yield f"memory: {describe_memory(problem, config.compute.precision)}"
    yield f"gradient check of the final objective: {outcome(gradient_error(problem))}"
    if (crystal := problem.steering.crystal) and crystal.refines_box:
        yield f"gradient check for the box: {outcome(box_error(problem, crystal))}"


def _structure(problem: Problem) -> Iterator[str]:
    structure, files = problem.structure, problem.config.structure.files
    unit = "" if structure.length_unit == "none" else f" {structure.length_unit}"
    origin = (
        f"from {', '.join(map(str, files))}" if files else f"placed at random, seed {problem.config.seed}"
    )
    yield f"structure: {structure.count:,} particles in {structure.dimensions}D, {origin}"
    yield f"  composition: {', '.join(f'{count:,} {name}' for name, count in structure.composition.items())}"
    for kind in structure.molecules:
        yield f"  molecules: {kind.count:,} {kind.name} of {len(kind.template)} atoms"
    if structure.weights is not None:
        yield f"  weights: from {structure.weights.min():.6g} to {structure.weights.max():.6g}"
    sides = np.linalg.norm(structure.box, axis=1)
    shape = "" if np.allclose(structure.space.widths, sides, atol=0) else ", skewed"
    if structure.space.is_open:
        yield f"  open boundaries: {describe_boundaries(structure)}"
    else:
        yield f"  box: {' × '.join(f'{side:.6g}' for side in sides)}{unit}{shape}"
    yield f"  number density: {structure.space.density:.6g}; mean spacing {structure.space.spacing:.4g}{unit}"
    yield f"  length unit: {structure.length_unit}"


def _prior(problem: Problem) -> str:
    steering = problem.steering
    if steering.crystal:
        return f"prior: {steering.crystal.description}"
    if steering.prior and steering.tempers:
        return f"prior: {steering.prior.description}"
    if steering.cluster and steering.cluster.description:
        return f"prior: {steering.cluster.description}"
    if steering.keeps_start:
        return "prior: the start, which is near the data already and is only refined"
    if not steering.has_open_partials:
        return "prior: none, as the data leave no partial open"
    return "prior: none, " + (
        "as the restraints stand in" if steering.is_restrained else "though partials are open"
    )


def _plan(problem: Problem) -> Iterator[str]:
    goal = problem.config.fit
    tests = (each.criterion(goal.tolerance or 0) for each in problem.targets)
    stops = [" and ".join(dict.fromkeys(tests))] if goal.tolerance else []
    stops += [f"χ²/n < {goal.chi_squared:g}"] if goal.chi_squared else []
    stops += ["no further progress"] * (goal.tolerance != 0) + [f"{goal.max_evaluations:,} evaluations"]
    yield f"plan: method {goal.method}; stops at {', or '.join(stops)}"
    run = Fit(problem)
    for phase in run.phases.values():
        if not phase.name.startswith("coarse") or phase.is_wanted(run.state.at, run.clock):
            yield f"  {phase.describe()}"


def box_error(problem: Problem, crystal: Crystal) -> float | None:
    """The same as `gradient_error` for the curves' gradient by the lengths of the box."""
    engine, objective = problem.engine, cell.objective_for(problem, SAMPLED.blur)
    at, spacing = crystal.shaken(engine.start(), problem.config.seed, 0), engine.space.spacing

    def term(logarithms: np.ndarray) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
        there = cell.stretched(at, logarithms[0])
        loss = objective.forward(there).loss
        return np.array(
            loss
        ), lambda cotangent: cotangent * cell.box_gradient(engine, objective, there)[1][None]

    length = SAMPLED.blur * spacing / float(objective.statistics[Histogram].nodes[-1])
    try:
        return judge(compare(term, np.full((1, 3), length), length, np.random.default_rng(0)), "the box")
    except Unconfirmed:
        return None
    except GradientError as error:
        raise RunError(f"{error} Please report this.") from None


def gradient_error(problem: Problem) -> float | None:
    """The final objective's gradient against finite differences; None if they cannot tell."""
    structure, random = problem.structure, np.random.default_rng(0)

    def term(positions: np.ndarray) -> tuple[np.ndarray, Callable[[Any], np.ndarray]]:
        loss, gradient = problem.value_and_grad(positions)
        return np.array(loss), lambda cotangent: cotangent * gradient

    # Off the start, which may be a lattice, where the gradient is zero, or lie on a kink.
    positions = structure.positions + NUDGE * structure.space.spacing * random.uniform(
        -1, 1, structure.positions.shape
    )
    histogram, length = problem.final_objective.statistics.get(Histogram), structure.space.spacing
    length = min(length, _CELLS * float(np.diff(histogram.nodes).min())) if histogram else length
    slopes = compare(term, positions, length, random)
    if not slopes:
        raise RunError(
            "the loss or its gradient is not finite near the start. "
            "Look for a restraint or weight that can overflow or divide by zero."
        )
    try:
        return judge(slopes, "the final objective")
    except Unconfirmed:
        log.warning("finite differences of the loss do not settle, so its gradient could not be confirmed")
        return None
    except GradientError:
        raise RunError(
            f"the gradient check failed: along a random direction the gradient gives the slope "
            f"{slopes[-1].claimed:.6g}, but finite differences give {slopes[-1].measured:.6g}. If the config has "
            "an `energy` restraint, check that its forces belong to its energy; otherwise please report this."
        ) from None
