"""Melting and cooling, to rearrange the bonds that descent cannot.

Bonds change partners only while they are worth some tens of kT. So the temperature stays at THERMAL, and it
is the terms that harden: slowly from hot to warm, while the network forms, then quickly to their final
stiffness. The network is decided at short range, so only near pairs feel the data, which makes a step cheap.
"""

from __future__ import annotations

import copy
import logging
from dataclasses import replace

import numpy as np

from mdopt import langevin
from mdopt.evening import evened
from mdopt.objective import Objective
from mdopt.optimizers.base import Memory
from mdopt.pairs import Pullback
from mdopt.problem import Problem
from mdopt.restraints.base import THERMAL, Surroundings, longest_reach
from mdopt.restraints.coordination import Coordination
from mdopt.stage import ANNEAL, FINAL, WARM
from mdopt.state import State
from mdopt.targets.base import Comparison
from mdopt_kernels.interface import Array

log = logging.getLogger(__name__)

SHARE = 0.5
"""Of the evaluations that are left when it begins."""
_QUENCH = 0.06
"""The share of its length that goes from warm to cold."""
_FEWEST_EVALUATIONS = 200
_TOLERATED, _NETWORK = 0.01, 0.1
"""Shares of centres with the wrong count: above the first they are warmed, above the second melted."""
_WARMED = 0.65
"""The `melt` at which defects still move but the network keeps its shape."""
_DATA_WEIGHTS = 1.0, 4 * THERMAL
"""Cold and warm. A sharp first peak, firmly held, would be a barrier to every change of partner."""
_KICK, _DAMPING = 0.75, 0.01
_NEAR, _FADE = 2.6, 0.3
"""Pairs feel the data up to this many spacings, less and less over this share of them."""
_RECOUNT_EVERY = 100
"""Steps between counts of the pairs beyond."""


def _coordinations(problem: Problem) -> list[Coordination]:
    return [each for each in problem.restraints if isinstance(each, Coordination) and each.weight > 0]


def unmet_share(problem: Problem, positions: Array) -> float:
    """The largest share of any coordination restraint's centres that have the wrong count."""
    restraints = _coordinations(problem)
    near = Surroundings(problem.engine, positions, longest_reach(restraints), "double")
    return max((each.unmet_share(near) for each in restraints), default=0.0)


def is_possible(problem: Problem) -> bool:
    goal = problem.config.fit
    return (
        goal.method == "auto"
        and goal.max_evaluations >= _FEWEST_EVALUATIONS
        and bool(_coordinations(problem))
    )


def is_needed(problem: Problem, state: State) -> bool:
    """Whether counts are wrong, with enough of the budget left to do better than has been done."""
    left = problem.config.fit.max_evaluations - state.evaluations
    least = max(_FEWEST_EVALUATIONS // 2, state.evaluations if state.stage == FINAL.name else 0)
    return left >= least and unmet_share(problem, state.memory["positions"]) > _TOLERATED


def is_over(state: State) -> bool:
    return bool(state.memory["progress"] >= 1)


def step(problem: Problem, objective: Objective, state: State) -> list[Comparison]:
    """One evaluation of ANNEAL's `objective` and one move. Returns the targets' estimates."""
    memory = dict(state.memory)
    length = max(SHARE * (problem.config.fit.max_evaluations - state.stage_start), 1)
    if "hottest" not in memory:
        _heat(problem, memory, length)
    melt = np.interp(memory["progress"], [0, 1 - _QUENCH, 1], [memory["hottest"], WARM, 0])
    softened = copy.copy(objective)
    softened.stage = replace(ANNEAL, melt=float(melt))

    recount = (state.evaluations - state.stage_start) % _RECOUNT_EVERY == 0
    weights, pullback = _deposit(objective, memory, recount)
    misfit, cotangent, estimates = objective.misfit(weights)
    gradient = pullback(softened.stage.between(*_DATA_WEIGHTS) * (cotangent + objective.core))
    loss = misfit + softened.restrain(memory["positions"], gradient)
    force = gradient * (-problem.structure.count / THERMAL)
    langevin.step(problem, memory, force, state.evaluations + 1, _KICK, _DAMPING)
    state.memory = memory | {"loss": loss, "progress": memory["progress"] + 1 / length}
    return estimates


def _heat(problem: Problem, memory: Memory, length: float) -> None:
    share, structure, backend = unmet_share(problem, memory["positions"]), problem.structure, problem.backend
    memory.update(hottest=1.0 if share > _NETWORK else _WARMED, progress=0.0)
    log.info(
        "%.3g%% of centres have the wrong coordination, so the structure is %s and cooled in %s steps",
        100 * share, "melted" if share > _NETWORK else "warmed", f"{length:,.0f}",
    )  # fmt: skip
    is_random = not (problem.config.structure.file or structure.molecules or problem.freedom.limited)
    if share > _NETWORK and is_random:
        memory["positions"] = backend.to_device(evened(structure, backend.to_host(memory["positions"])))


def _deposit(objective: Objective, memory: Memory, recount: bool) -> tuple[np.ndarray, Pullback]:
    """As `Objective.deposit`, but far pairs exert no force, and stay as they were when last counted."""
    engine, whole, positions = objective.engine, objective.quadrature, memory["positions"]
    reach = _NEAR * engine.structure.spacing
    near = whole.up_to(reach)
    if near is whole:
        return objective.deposit(positions)
    count = len(near.nodes)
    t = np.clip((reach - whole.nodes) / (_FADE * reach), 0, 1)
    presence = t * t * (3 - 2 * t)
    if recount or "far" not in memory:
        memory["far"] = engine.backend.to_device(objective.deposit(positions)[0] * (1 - presence))
    weights = engine.backend.to_host(memory["far"]).copy()
    fresh, pullback = engine.deposit(positions, near, len(weights) > 1)
    weights[..., :count] += fresh * presence[:count]
    return weights, lambda cotangent: pullback((cotangent * presence)[..., :count])
