"""Runs as processes on this machine. A crash in one harms no other."""

import contextlib
import logging
import os
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mdopt.batch.folder import Folder
from mdopt.config.schema import Config
from mdopt.errors import InputError, RunError
from mdopt.machine.allowance import available_threads
from mdopt.machine.devices import wants_card
from mdopt.machine.logs import muted
from mdopt.runs.claim import live_holder
from mdopt.runs.mpi import RANK_COUNTS
from mdopt.runs.signals import INTERRUPTED, Interruptions
from mdopt.solve.placing import step_work
from mdopt.solve.start import build_structure
from mdopt_kernels.cuda.card import import_cupy
from mdopt_kernels.interface import DeviceError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Slot:
    """What one run at a time may use; None leaves the choice to the run."""

    threads: int | None = None
    card: str | None = None


def visible_cards() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    try:
        count = import_cupy().cuda.runtime.getDeviceCount()
    except DeviceError:
        return []
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(number) for number in range(count)]


def _any_wants_card(configs: Sequence[Config]) -> bool:
    """Runs that differ only in their seed, goals or output are alike in this, so one of them is asked."""
    kinds = {
        repr((each.compute.device, each.structure, each.target, each.restraint)): each for each in configs
    }
    for config in kinds.values():
        with contextlib.suppress(InputError), muted():  # the run itself says what is wrong
            is_open = config.compute.device == "auto"
            work = step_work(config, build_structure(config.structure, config.seed))[0] if is_open else 0.0
            if wants_card(config.compute.device, work):
                return True
    return False


def share_out(configs: Sequence[Config], jobs: int | None) -> list[Slot]:
    """`jobs` slots, or one for each GPU if a run would use it, or else for each core; never more threads than cores."""
    cores, asked = available_threads(), max(each.compute.threads or 0 for each in configs)
    cards = visible_cards() if any(each.compute.device != "cpu" for each in configs) else []
    cards = cards if cards and _any_wants_card(configs) else []
    room = max(1, cores // (asked or 1))
    if jobs and jobs > room:
        log.warning("%d cores have room for %d runs at a time, not %d", cores, room, jobs)
    count = min(jobs or len(cards) or room, room, len(configs))
    return [
        Slot(None if asked else cores // count, cards[number % len(cards)] if cards else None)
        for number in range(count)
    ]


class _Process:
    def __init__(self, folder: Folder, name: str, slot: Slot) -> None:
        self.name, self._folder, self._told = name, folder, False
        command = [
            sys.executable,
            "-P",
            "-m",
            "mdopt",
            "fit",
            str(folder.config(name).absolute()),
            "--resume",
        ]
        command += ["--output", str(folder.output(name).absolute())]
        command += ["--threads", str(slot.threads)] if slot.threads else []
        settings = {key: value for key, value in os.environ.items() if key not in (*RANK_COUNTS, "PMIX_RANK")}
        for library in ("OMP", "OPENBLAS", "MKL"):
            settings.setdefault(f"{library}_NUM_THREADS", str(slot.threads or 1))
        if slot.card is not None:
            settings["CUDA_VISIBLE_DEVICES"] = slot.card
        try:
            with folder.log(name).open("ab") as stream:
                self._log_start = stream.tell()
                self._child = subprocess.Popen(
                    command, stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, env=settings
                )
        except OSError as error:
            raise RunError(
                f"{folder.log(name)}: cannot start the run: {error.strerror}. Mend that and try again."
            ) from None

    def poll(self) -> int | None:
        return self._child.poll()

    def stop(self) -> None:
        if not self._told:
            self._child.terminate()
        self._told = True

    def wait(self) -> None:
        self._child.wait()

    def note_failure(self, status: int) -> None:
        if live_holder(self._folder.output(self.name)):  # another process has the run, and it goes on
            return
        text = ""
        with contextlib.suppress(OSError), self._folder.log(self.name).open("rb") as stream:
            stream.seek(max(self._log_start, stream.seek(0, os.SEEK_END) - 10_000))
            text = "\n" + stream.read().decode(errors="replace").strip()
        if status < 0:
            message = f"ended by a signal ({signal.strsignal(-status)}), perhaps for lack of memory"
        else:
            message = text.rpartition("\nerror: " if "\nerror: " in text else "\n")[2]
        self._folder.note_failure(self.name, message or f"exit status {status}")


def run_all(
    folder: Folder,
    names: Sequence[str],
    slots: Sequence[Slot],
    interruptions: Interruptions,
    ended: Callable[[str, int], None] = lambda name, status: None,
) -> dict[str, int]:
    """The exit status of each run that was started. After a signal they save, and no more start."""
    waiting, statuses = deque(names), {}
    busy: dict[int, _Process] = {}
    try:
        while busy or (waiting and not interruptions.signal):
            for number, slot in enumerate(slots):
                if number not in busy and waiting and not interruptions.signal:
                    busy[number] = _Process(folder, waiting.popleft(), slot)
            time.sleep(0.02)
            for number, process in list(busy.items()):
                if (status := process.poll()) is None:
                    if interruptions.signal:
                        process.stop()
                    continue
                del busy[number]
                if status and interruptions.signal:  # also one that was not yet ready for the signal
                    status = INTERRUPTED
                elif status not in (0, INTERRUPTED):
                    process.note_failure(status)
                statuses[process.name] = status
                ended(process.name, status)
    finally:
        for process in busy.values():
            process.stop()
        for process in busy.values():
            process.wait()
    return statuses
