"""Melting and cooling, to rearrange the bonds that descent cannot.

Bonds change partners only while angles and minimum distances are soft and the data weigh little: a sharp first
peak is a barrier to every change. So all of these harden together as the temperature falls.
"""

from __future__ import annotations

import copy
import logging
from dataclasses import replace

from mdopt import langevin
from mdopt.objective import Objective
from mdopt.problem import Problem
from mdopt.restraints.base import Surroundings
from mdopt.restraints.coordination import Coordination
from mdopt.stage import ANNEAL, FINAL
from mdopt.state import State
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

log = logging.getLogger(__name__)

SHARE = 0.6
"""Of the evaluations that are left when it begins."""
_FEWEST_EVALUATIONS = 200
_TOLERATED, _NETWORK = 0.01, 0.1
"""Shares of centres with the wrong count: up to the first nothing is done, and up to the second, only warming."""
_WARM = 0.7
"""The `melt` at which defects still move but the network keeps its shape."""
_TEMPERATURES, _DATA_WEIGHTS = (0.005, 0.021), (1.0, 0.01)
"""Cold and hot. A temperature is the loss that stands for kT per particle."""
_KICK = 0.7
_COOLING = 1.8


def _coordinations(problem: Problem) -> list[Coordination]:
    return [each for each in problem.restraints if isinstance(each, Coordination) and each.weight > 0]


def unmet_share(problem: Problem, positions: Array) -> float:
    """The largest share of any coordination restraint's centres that have the wrong count."""
    restraints = _coordinations(problem)
    reach = max((each.reach(FINAL) for each in restraints), default=0.0)
    near = Surroundings(problem.engine, positions, reach, "double")
    return max((each.unmet_share(near) for each in restraints), default=0.0)


def is_possible(problem: Problem) -> bool:
    goal = problem.config.fit
    return goal.method == "auto" and goal.max_evaluations >= _FEWEST_EVALUATIONS and bool(_coordinations(problem))


def is_needed(problem: Problem, state: State) -> bool:
    """Whether counts are wrong, with enough of the budget left to do better than has been done."""
    left = problem.config.fit.max_evaluations - state.evaluations
    least = max(_FEWEST_EVALUATIONS // 2, state.evaluations if state.stage == FINAL.name else 0)
    return left >= least and unmet_share(problem, state.memory["positions"]) > _TOLERATED


def is_over(state: State) -> bool:
    return bool(state.memory["progress"] >= 1)


def step(problem: Problem, objective: Objective, state: State) -> list[Comparison]:
    """One evaluation and one move. `objective` is that of the stage ANNEAL. Returns the targets' estimates."""
    memory, positions = state.memory, state.memory["positions"]
    length = SHARE * (problem.config.fit.max_evaluations - state.stage_start)
    if "hottest" not in memory:
        share = unmet_share(problem, positions)
        memory.update(hottest=1.0 if share > _NETWORK else _WARM, progress=0.0)
        log.info(
            "%.3g%% of centres have the wrong coordination, so the structure is %s and cooled over %s evaluations",
            100 * share, "melted" if share > _NETWORK else "warmed", f"{length:,.0f}",
        )  # fmt: skip
    # Most of the time goes to the upper third, where defects find each other.
    stage = replace(ANNEAL, melt=memory["hottest"] * (1 - memory["progress"] ** _COOLING))
    softened, trust = copy.copy(objective), stage.between(*_DATA_WEIGHTS)
    softened.stage = stage

    weights, pullback = softened.deposit(positions)
    misfit, cotangent, estimates = softened.misfit(weights)
    gradient = pullback(trust * cotangent + softened.core)
    loss = misfit + softened.restrain(positions, gradient)
    force = gradient * (-problem.structure.count / stage.between(*_TEMPERATURES))
    langevin.step(problem, memory, force, state.evaluations + 1, _KICK)
    memory.update(loss=loss, progress=memory["progress"] + 1 / max(length, 1))
    return estimates
