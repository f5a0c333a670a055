"""The pretend machine: its cards, their memory, the traffic to them, and how kernels are run."""

import contextlib
import threading
import traceback
from collections import Counter
from pathlib import PurePath
from typing import NamedTuple


class OutOfMemoryError(MemoryError):
    def __init__(self, size, total):
        super().__init__(f"Out of memory allocating {size:,} bytes (allocated so far: {total:,} bytes).")


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class CUDADriverError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA driver error {status}")
        self.status = status


class _Current(threading.local):
    card = 0


class Counts(NamedTuple):
    """What the card was asked to do, by "what, where"."""

    launches: Counter
    """Kernels, array operations, fills, and copies on or to the card."""
    waits: Counter
    """Transfers to the host."""

    @property
    def totals(self):
        return self.launches.total(), self.waits.total()

    def __str__(self):
        rows = ((kind, *item) for kind, each in self._asdict().items() for item in each.items())
        return "\n".join(f"{kind:9}{count:4} {label}" for kind, label, count in rows)


def _label(what):
    """With the innermost caller outside the stand-in and the launcher."""
    stack = ((PurePath(frame.f_code.co_filename), line) for frame, line in traceback.walk_stack(None))
    return next(
        f"{what}, {path.parent.name}/{path.name}:{line}"
        for path, line in stack
        if path.parent.name != "emulation" and path.name not in ("program.py", "outbox.py", "contextlib.py")
    )


class Machine:
    """Tests may set any attribute; the fixture resets them."""

    def __init__(self):
        self.bytes_held = 0
        self.current = _Current()
        self.reset()

    def reset(self):
        self.cards, self.current.card = 2, 0
        self.processors, self.stream = 3, 0
        self.shared_bytes = 232_448  # as on an H100
        self.memory_bytes = 2**31
        self.peak_bytes = self.bytes_held
        self.bytes_to_device = self.bytes_to_host = 0
        self.check = "plain"  # or "race", or "sanitize", which needs libasan preloaded
        self.backwards = False  # runs blocks, warps and threads from last to first
        self.exchanged = []  # of ("in" or "out", card), by DLPack
        self.launched = set()  # of (kernel's name, compiler options)
        self._counts = None

    @contextlib.contextmanager
    def counting(self):
        """`with machine.counting() as counts:`, and then `counts.totals` or `print(counts)`."""
        self._counts = Counts(Counter(), Counter())
        try:
            yield self._counts
        finally:
            self._counts = None

    def launch(self, what, times=1):
        if self._counts:
            self._counts.launches[_label(what)] += times

    def upload(self, size):
        self.bytes_to_device += size
        self.launch("upload")

    def download(self, size):
        self.bytes_to_host += size
        if self._counts:
            self._counts.waits[_label("download")] += 1

    def allocate(self, size):
        if self.bytes_held + size > self.memory_bytes:
            raise OutOfMemoryError(size, self.bytes_held)
        self.bytes_held += size
        self.peak_bytes = max(self.peak_bytes, self.bytes_held)

    def free(self, size):
        self.bytes_held -= size

    def count_cards(self):
        if not self.cards:
            raise CUDARuntimeError(100)  # cudaErrorNoDevice
        return self.cards

    def properties(self, card):
        if not 0 <= card < self.cards:
            raise CUDARuntimeError(101)  # cudaErrorInvalidDevice
        return {
            "name": b"Emulated card",
            "totalGlobalMem": self.memory_bytes,
            "multiProcessorCount": self.processors,
            "sharedMemPerBlock": min(49_152, self.shared_bytes),
            "sharedMemPerBlockOptin": self.shared_bytes,
        }


machine = Machine()


class Device:
    def __init__(self, device=None):
        self.id = machine.current.card if device is None else device

    def use(self):
        machine.properties(self.id)
        machine.current.card = self.id
        return self

    def __enter__(self):
        self._before, machine.current.card = machine.current.card, self.id
        return self

    def __exit__(self, *_):
        machine.current.card = self._before
