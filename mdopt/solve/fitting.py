"""A fit: its phases in order, until there is a reason to stop."""

from dataclasses import dataclass, replace
from typing import Literal

from mdopt.analysis.assessment import Assessment, shortfall
from mdopt.analysis.findings import merged, of_assessment, of_tolerance
from mdopt.model.stored import stored
from mdopt.solve.loop import Loop, State
from mdopt.solve.phases import CLUSTER_LEGS, CRYSTAL_LEGS, LEGS
from mdopt.solve.phases.base import Phase, Step
from mdopt.solve.problem import Problem
from mdopt.solve.symmetry import break_symmetry
from mdopt.terms.repair import repaired
from mdopt.terms.targets.catalogue.change import measure_change

StopReason = Literal["tolerance", "converged", "max_evaluations", "callback"]

_NEARLY = 1.1  # a misfit within this factor of the goal will soon meet it
_WAITS = 3, 8  # evaluations until the next exact recount, if it nearly did and if not; one costs about three


@stored("fit")
@dataclass
class FitState(State):
    settled: int = 0
    """How many phases, from the first, ran their course without being cut short by the budget."""
    next_recount: int = 0
    """No exact recount is made before this many evaluations."""
    stop_reason: StopReason | None = None


class Fit(Loop[FitState]):
    """Call `step` until `state.stop_reason` is set."""

    def __init__(self, problem: Problem, state: FitState | None = None) -> None:
        cluster = problem.steering.cluster
        own = CLUSTER_LEGS if cluster and (cluster.leads or cluster.is_held) else LEGS
        legs = CRYSTAL_LEGS if problem.steering.crystal else own
        self._legs, self._goal = [phases for leg in legs if (phases := leg(problem))], problem.config.fit
        phases = [phase for leg in self._legs for phase in leg]
        super().__init__(
            problem,
            phases,
            state or FitState(cluster.start if cluster else problem.engine.start(), phases[0].name),
        )
        if self.state.phase not in self.phases:  # a smaller budget has no room for it
            self.state.phase, self.state.inner, self.state.ending = phases[-1].name, None, None

    def step(self) -> Step | None:
        """Make one evaluation, unless the start already meets the goal."""
        state = self.state
        if state.evaluations == 0:
            if (self._goal.tolerance or self._goal.chi_squared) and self._stop_if_met():
                return None
            state.at = state.at if self.problem.steering.crystal else break_symmetry(self.problem, state.at)
            state.phase = self._first_wanted(0).name if state.inner is None else state.phase
        step = self.advance()
        if state.ending == "done" and state.settled == list(self.phases).index(state.phase):
            state.settled += 1
        seems_met = (
            state.evaluations >= state.next_recount
            and step.estimates
            and shortfall(step.estimates.values(), self._goal) < 1
        )
        if seems_met and not self._must_go_on() and self._stop_if_met():
            return step
        if state.evaluations >= self._goal.max_evaluations:
            self.stop("max_evaluations")
        elif state.ending and self.phase is self._legs[-1][-1]:
            self.stop("converged")
        return step

    def following(self) -> Phase:
        number, leg = next((number, leg) for number, leg in enumerate(self._legs) if self.phase in leg)
        return self._first_wanted(number + 1) if self.phase is leg[-1] else leg[leg.index(self.phase) + 1]

    def _first_wanted(self, start: int) -> Phase:
        return next(leg[0] for leg in self._legs[start:] if leg[0].is_wanted(self.state.at, self.clock))

    def _must_go_on(self) -> bool:
        phases = list(self.phases.values())
        later = phases[phases.index(self.phase) + 1 :]
        waiting = any(each.must_finish and each.is_wanted(self.state.at, self.clock) for each in later)
        return waiting or (self.phase.must_finish and not self.state.ending)

    def carry_on(self) -> None:
        """Take up a finished fit again, from its result.

        Later phases cannot do the work of an earlier one that was cut short, so that is repeated if there is as
        much time again as has been spent.
        """
        state, phase, (first, *later) = self.state, self.phase, self._legs
        state.stop_reason = None
        if later and self._goal.max_evaluations >= 2 * state.evaluations:
            if state.settled < len(first) and first[0].is_wanted(state.at, self.clock):
                phase = first[state.settled]
            elif phase in later[-1] or phase in first:
                phase = self._first_wanted(1)
        if phase is self.phase and state.ending == "bounded" and self.problem.steering.bounds_descent:
            self.stop("converged")
        else:
            self.enter(phase)

    def assess(self) -> Assessment:
        """With the warnings, once it has stopped."""
        state, found = self.state, self.problem.assess.fully(self.state.at)
        if (cluster := self.problem.steering.cluster) and cluster.fitted:
            targets = {
                name: replace(each, fitted=each.fitted | cluster.fitted)
                for name, each in found.targets.items()
            }
            found = replace(found, targets=targets)
        if state.stop_reason is None:
            return found
        inspection = merged(
            self.problem.steering.inspect(state.at, state.tuning),
            of_assessment(found),
            of_tolerance(self._goal.tolerance, state.stop_reason),
        )
        changes = {
            each.name: measure_change(each.shape, state.at) for each in self.problem.targets if each.shape
        }
        return replace(found, inspection=inspection, changes=changes)

    def _stop_if_met(self) -> bool:
        state = self.state
        candidate = repaired(self.problem.demands, state.at) if state.evaluations else state.at
        assessment = self.problem.assess(candidate)
        if assessment.meets(self._goal):
            state.at, state.inner, state.stop_reason = candidate, None, "tolerance"
            return True
        state.next_recount = (
            state.evaluations + _WAITS[shortfall(assessment.targets.values(), self._goal) >= _NEARLY]
        )
        return False

    def stop(self, reason: StopReason) -> None:
        state = self.state
        state.at, state.inner = repaired(self.problem.demands, state.at), None
        state.stop_reason = "tolerance" if self.problem.assess(state.at).meets(self._goal) else reason
