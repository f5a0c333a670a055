"""A sweep from its config to its summary, on this machine or under Slurm."""

import logging
import time
from pathlib import Path

from mdopt.batch import pool, slurm
from mdopt.batch.folder import Folder
from mdopt.batch.ownership import check_own, check_own_configs
from mdopt.batch.plan import make_plan
from mdopt.batch.resources import Value, sbatch_options
from mdopt.batch.summary import write_summary
from mdopt.batch.sweep import Sweep
from mdopt.batch.tables import as_text
from mdopt.errors import InputError
from mdopt.runs.signals import INTERRUPTED, Interruptions

log = logging.getLogger(__name__)


class Batch:
    """`only` is the number of the one run to do. The methods that work give a table and an exit status."""

    def __init__(
        self, config: Path, overrides: list[str], path: Path, only: int | None, jobs: int | None
    ) -> None:
        self._sweep, self._folder, self._jobs = Sweep(config, overrides), Folder(path), jobs
        self._runs = self._sweep.runs
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file. Name a folder for the runs.")
        check_own(self._folder)
        if only is not None:
            if not 1 <= only <= len(self._runs):
                raise InputError(f"--run {only}: there is no such run. Use 1 to {len(self._runs)}.")
            self._runs = [self._runs[only - 1]]
        # A scheduler that restarts a run means it: the run itself then waits out a dead node's claim.
        self._plan = make_plan(self._sweep, self._runs, self._folder, skip_busy=only is None)
        self._only = None if only is None else self._runs[0].name
        check_own_configs(self._folder, self._plan.to_run, config)

    def describe(self, under_slurm: bool) -> str:
        plan, width = self._plan, max(len(run.name) for run in self._runs)
        notes = plan.skipped | {name: f"cannot start: {why}" for name, why in plan.refused.items()}
        lines = [
            f"{run.number:>5}  {run.name:{width}}  {notes.get(run.name, 'to run')}" for run in self._runs
        ]
        lines.append(f"{len(plan.to_run):,} of {len(self._runs):,} runs would start")
        if plan.to_run and under_slurm:
            lines[-1] += ", submitted with:"
            lines += slurm.describe(self._sbatch_options(), len(plan.to_run), self._jobs)
        elif plan.to_run:
            lines[-1] += f", {len(self._slots())} at a time"
        return "\n".join(lines)

    def run_here(self, interruptions: Interruptions) -> tuple[str, int]:
        names, statuses = list(self._plan.to_run), []
        self._plan.prepare(self._folder, self._sweep.runs)
        next_summary = 0.0

        def ended(name: str, status: int) -> None:
            nonlocal next_summary
            statuses.append(status)
            how = {0: "finished", INTERRUPTED: "interrupted"}.get(
                status, f"failed; see {self._folder.log(name)}"
            )
            level = logging.INFO if status in (0, INTERRUPTED) else logging.WARNING
            log.log(
                level,
                "%s  %d/%d  %s %s",
                time.strftime("%Y-%m-%d %H:%M:%S"),
                len(statuses),
                len(names),
                name,
                how,
            )
            if len(statuses) < len(names) and (began := time.monotonic()) >= next_summary:
                write_summary(self._folder)
                next_summary = began + 50 * (time.monotonic() - began)  # so it takes 2% of the time at most

        if names:
            slots = self._slots()
            log.info("%d of %d runs to do, %d at a time", len(names), len(self._runs), len(slots))
            pool.run_all(self._folder, names, slots, interruptions, ended)
        text, status = self._conclude()
        if statuses.count(2) == len(self._runs):
            return text, 2
        return text, status or INTERRUPTED * (statuses.count(0) < len(names))

    def submit(self, interruptions: Interruptions, wait: bool) -> tuple[str, int]:
        options = self._sbatch_options()
        slurm.check_available(self._folder)
        if interruptions.signal:
            return "interrupted; nothing was submitted", INTERRUPTED
        self._plan.prepare(self._folder, self._sweep.runs)
        if names := list(self._plan.to_run):
            arrays = slurm.submit(self._folder, names, options, self._jobs)
            log.info("submitted %d of %d runs as job %s", len(names), len(self._runs), ", ".join(arrays))
        if wait:
            slurm.wait(self._folder, interruptions)
        text, status = self._conclude()
        return text, status if wait or status != INTERRUPTED else 0

    def _conclude(self) -> tuple[str, int]:
        names = {run.name for run in self._runs}
        standings = [each for each in write_summary(self._folder, self._only) if each.name in names]
        found = {each.status for each in standings}
        status = 1 if "failed" in found else 0 if found == {"finished"} else INTERRUPTED
        return f"{as_text(standings)}\nsummary: {self._folder.summary}", status

    def _slots(self) -> list[pool.Slot]:
        return pool.share_out(list(self._plan.to_run.values()), self._jobs)

    def _sbatch_options(self) -> dict[str, Value]:
        configs = list(self._plan.to_run.values())
        if not configs:
            return {}
        threads = max(config.compute.threads or 1 for config in configs)
        return sbatch_options(configs[0].slurm, threads)
