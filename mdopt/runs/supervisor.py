"""A run that saves itself as it goes, stops when asked, and takes up where it left off."""

import contextlib
import logging
import math
import os
from pathlib import Path
from typing import NamedTuple

from mdopt.analysis.assessment import Assessment
from mdopt.config.fields import seconds
from mdopt.config.schema import Config
from mdopt.errors import InputError, RunError
from mdopt.io.atomic import check_output
from mdopt.machine.devices import device_errors
from mdopt.runs import checkpoint
from mdopt.runs.checkpoint import Checkpoint
from mdopt.runs.claim import Claim, claim_output
from mdopt.runs.jobs import Job
from mdopt.runs.memory import check_memory
from mdopt.runs.mpi import unconnected_tasks
from mdopt.runs.progress import Progress
from mdopt.runs.provenance import Provenance
from mdopt.runs.record import Record, Status
from mdopt.runs.signals import Interruptions
from mdopt.runs.team import Team
from mdopt.solve.problem import Problem

log = logging.getLogger(__name__)

_WORK_PER_WRITE = 10
"""A sample works at least this many times as long as its last write took, before it saves again unasked."""


class Outcome(NamedTuple):
    finished: bool
    summary: str


def run_job(
    job: Job,
    config: Config,
    path: Path,
    interruptions: Interruptions,
    team: Team,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    frames: int = 0,
) -> Outcome:
    """`frames` is the number that a sample is to hold."""
    if resume and overwrite:
        raise InputError("--resume keeps the output and --overwrite replaces it. Give one of them.")
    with contextlib.ExitStack() as stack, device_errors():
        claims: list[Claim] = []  # only the leader has one

        def begin() -> tuple[Provenance, Checkpoint | None]:
            try:
                claims.append(stack.enter_context(claim_output(path)))
                if path.exists() and not (resume or overwrite):
                    raise InputError(
                        f"{path} already exists. Continue it with --resume, replace it with --overwrite, "
                        "or choose another output with -o."
                    )
            except InputError as error:
                raise InputError(f"{error}{unconnected_tasks()}") from None
            saved = checkpoint.load(path) if resume and path.exists() else None
            check_output(path, overwrite=overwrite or saved is not None)  # other commands make no claims
            return Provenance.of(config), saved

        provenance, saved = team.lead(begin)
        if saved is not None and not job.has_work_left(path, saved, provenance):
            log.info("%s is finished and is left as it is. To carry on, %s.", path, job.for_more)
            return Outcome(True, f"{saved.record.summary}\noutput: {path}")
        if saved is not None and saved.record.provenance.predates_priors:
            config = config.without_prior()
            del provenance.config["prior"]
        problem = Problem(config, choose=team.backend)
        check_memory(problem, frames)
        run = _Supervisor(job, problem, path, provenance, saved, claims, interruptions, team)
        return run.to_the_end(quiet or not team.leads)


class _Supervisor:
    def __init__(
        self,
        job: Job,
        problem: Problem,
        path: Path,
        provenance: Provenance,
        saved: Checkpoint | None,
        claims: list[Claim],
        interruptions: Interruptions,
        team: Team,
    ) -> None:
        self._path, self._provenance, self._claims = path, provenance, claims
        self._interruptions, self._team, self._config = interruptions, team, problem.config
        self._target = Path(os.path.realpath(path))  # users' code may change the working directory
        self._job, self._backend = job, problem.backend
        job.begin(problem, saved, team.leads)
        self._earlier_seconds = saved.record.seconds if saved else 0.0
        self._time_limit = seconds(limit) if (limit := problem.config.fit.max_time) else math.inf
        self._saved_at, self._first = interruptions.elapsed, job.loop.state.evaluations
        self._write_seconds = 0.0
        if saved:
            log.info("resuming %s after %s evaluations", path, f"{self._first:,}")

    def to_the_end(self, quiet: bool) -> Outcome:
        job, state = self._job, self._job.loop.state
        with Progress(job.budget, quiet, self._time_limit - self._interruptions.elapsed) as progress:
            while (reason := job.stop_reason()) is None:
                cause, save_is_due = self._consult()
                if cause:
                    note = (
                        f"interrupted by {cause} after {state.evaluations:,} evaluations; --resume continues"
                    )
                    summary = self._save("interrupted", cause if cause == "max_time" else "signal", note)
                    return Outcome(False, f"{summary}\noutput: {self._path}")
                if save_is_due:
                    self._save("running", "", f"running, {state.evaluations:,} evaluations so far")
                self._step(progress)
            return Outcome(True, f"{self._save('finished', reason)}\noutput: {self._path}")

    def _consult(self) -> tuple[str | None, bool]:
        """Why to stop, if at all, and whether to save. Ranks have their own clocks and signals."""
        every, done = self._config.output.checkpoint_every, self._job.loop.state.evaluations
        now, cause = self._interruptions.elapsed, self._interruptions.signal
        due = done % every == 0 if isinstance(every, int) else now - self._saved_at >= seconds(every)
        # A fit's frames are thinned, so its saves stay cheap. A sample's file grows without bound.
        if self._job.command == "sample":
            due = due and now - self._saved_at >= _WORK_PER_WRITE * self._write_seconds
        # The first save is early, so that a disk without room is found before time is spent.
        due = done > self._first and (due or done == 1)
        if cause is None and done > self._first and now >= self._time_limit:
            cause = "max_time"
        if self._team.size == 1:
            return cause, due
        mark = self._backend.dot(positions := self._job.loop.state.at.positions, positions)
        causes, dues, marks = zip(*self._team.gather((cause, due, mark)), strict=True)
        if len(set(marks)) > 1:
            raise RunError(
                f"the ranks hold different positions after {done:,} evaluations. Run them on nodes of one "
                "kind with the same inputs, and keep `python` restraints free of unseeded random numbers."
            )
        return next(filter(None, causes), None), dues[0]

    def _step(self, progress: Progress) -> None:
        job, state = self._job, self._job.loop.state
        try:
            step = job.step()
        except RunError as error:
            if self._team.all_failed():
                self._rescue(f"failed: {error}")
            raise
        except MemoryError:
            if self._team.all_failed() and state.evaluations:
                self._rescue("failed: the memory ran out")
            raise
        if step and (step.estimates or not job.loop.problem.targets):
            progress.update(
                state.evaluations,
                job.activity(),
                [each.rw for each in step.estimates.values()],
                job.forecast(),
            )
        for claim in self._claims:
            claim.progress = {"evaluations": state.evaluations, "stage": state.phase}

    def _rescue(self, note: str) -> None:
        """Keep the last good state, even if what broke the step also prevents judging it."""
        judged = Assessment({}, []), ""
        with contextlib.suppress(Exception):
            judged = self._job.judge()
        self._save("interrupted", "error", note, judged)

    def _save(
        self, status: Status, reason: str, note: str = "", judged: tuple[Assessment, str] | None = None
    ) -> str:
        job, began = self._job, self._interruptions.elapsed
        assessment, summary = judged or job.judge()
        entry = Record(
            **vars(assessment), command=job.command, status=status, stop_reason=reason,
            evaluations=job.loop.state.evaluations, provenance=self._provenance, summary=f"{summary}\n{note}".strip(),
            seconds=self._earlier_seconds + self._interruptions.elapsed,
        )  # fmt: skip

        def write() -> None:
            for claim in self._claims:
                claim.confirm()
            checkpoint.save(self._target, job.loop, entry, job.frames(), job.trajectory)

        self._team.lead(write)
        self._saved_at = self._interruptions.elapsed
        self._write_seconds = self._saved_at - began
        return entry.summary
