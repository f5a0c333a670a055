"""How large an input may be. Sizes are checked as a file declares them, before anything is allocated."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from mdopt.errors import InputError

MAX_PARTICLES = 2**31 - 1
MAX_SPECIES = 1000
MAX_ROWS = 2_000_000
MAX_TEXT = 2**27
"""Characters in a text file that is read whole."""


def available_memory() -> int:
    """Bytes that this process can still take: the least of what the machine and its control group allow."""
    try:
        text = Path("/proc/meminfo").read_text()
        free = int(text.split("MemAvailable:")[1].split()[0]) * 1024
    except (OSError, IndexError):
        free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            if controller in ("", "memory"):
                limit = "memory.limit_in_bytes" if controller else "memory.max"
                for group in (Path(name), *Path(name).parents):
                    with contextlib.suppress(OSError, ValueError):
                        free = min(
                            free, int(Path(f"/sys/fs/cgroup/{controller}/{group}/{limit}").read_text())
                        )
    return free


def check_particles(count: int, source: str | Path, bytes_each: int = 32) -> None:
    """Refuse `count` particles if they are past the limit or would not fit in memory."""
    _check(count, "particles", MAX_PARTICLES, bytes_each, source)


def check_rows(count: int, source: str | Path) -> None:
    _check(count, "rows", MAX_ROWS, 700, source)


def _check(count: int, things: str, limit: int, bytes_each: int, source: str | Path) -> None:
    needed = count * bytes_each
    claim = f"{source}: {count:,} {things} need {needed / 1e9:,.1f} GB"
    if count > limit:
        raise InputError(f"{claim}, and the limit is {limit:,} {things}. Use a part of them.")
    if needed > 2**26 and needed > (free := available_memory()):
        raise InputError(
            f"{claim}, and {free / 1e9:,.1f} GB are free. Use a part of them, or a larger machine."
        )


def check_species(count: int, source: str | Path) -> None:
    if count > MAX_SPECIES:
        raise InputError(
            f"{source}: there are {count:,} species or more, and the limit is {MAX_SPECIES:,}. "
            "Check that the species are not particle ids."
        )
