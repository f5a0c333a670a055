"""What passes between `structures` and the reader of each format."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.model.space import Boundary
from mdopt.model.structure import Column, Molecules
from mdopt.model.supercell import Supercell


@dataclass
class Frame:
    """One configuration as its file states it, before the user's box, names and unit are applied."""

    positions: np.ndarray
    """(N, D) float64, which the caller may change in place."""
    box: np.ndarray | None = None
    """One length, D lengths or a matrix."""
    species: tuple[tuple[str, ...], np.ndarray] | None = None
    """Names and (N,) indices into them."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """What the file says that its numbered species are; the user's `types` may use either name."""
    weights: np.ndarray | None = None
    unit: str | None = None
    """None where the file states none."""
    periodic: bool = True
    atomistic: bool = False
    """Whether the format's custom is Angstrom for atoms, although it states no unit."""
    columns: dict[str, Column] = field(default_factory=dict)
    """The other columns, if the request is to carry them."""
    molecules: tuple[Molecules, ...] = ()
    """Those that our own files record."""
    notes: list[str] = field(default_factory=list)
    """What was guessed. Each is said once, however many frames have it."""
    doubts: list[str] = field(default_factory=list)
    """Likewise, as warnings."""
    crystal: Supercell | None = None
    boundary: Boundary | None = None
    """An open one, which only our own files record."""
    origin: np.ndarray | None = None
    """(D,) the box's first corner, where the format does not put it at 0."""


@dataclass(frozen=True)
class Request:
    path: Path
    frames: int | slice = -1
    group: str | None = None
    columns: Mapping[Any, int | str] | None = None
    """Of a catalogue: by role, each one's number from 1 or its name."""
    carry: bool = False
    """Whether to read the columns that only an output needs."""
    partial: bool = False
    """Whether partly occupied sites will do. Each is then one row, which the caller has to fill."""
    periodic: bool | None = None
    """What the user says of the boundaries."""
    rather_open: bool = False
    """Whether, if the user says nothing, a file without a periodic cell is open."""

    def select(self, count: int) -> range:
        """The indices wanted of a file with `count` frames; there is at least one."""
        if count == 0:
            raise InputError(f"{self.path} holds no frames. Check that it was written to the end.")
        frames = self.frames
        if isinstance(frames, slice):
            chosen = range(count)[frames] if frames.step != 0 else range(0)
            ends = (frames.start, frames.stop, frames.step)
            asked = ":".join("" if end is None else str(end) for end in ends).removesuffix(":")
        else:
            chosen = range(frames % count, frames % count + 1) if -count <= frames < count else range(0)
            asked = str(frames)
        if not chosen:
            raise InputError(
                f"{self.path} has {count:,} frame{'s' * (count > 1)}, so {asked} selects none. "
                f"Count from 0 to {count - 1}, or back from -1, the last."
            )
        return chosen

    def choose_group(self, groups: Sequence[str]) -> str:
        """The group asked for, which may go unsaid where there is only one."""
        if not groups:
            raise InputError(f"{self.path} holds no particle positions. Check that it is the right file.")
        asked = self.group and self.group.strip("/").removeprefix("particles/")
        if asked in groups or (asked is None and len(groups) == 1):
            return asked or groups[0]
        problem = "holds several groups of particles" if asked is None else f"has no group {self.group!r}"
        raise InputError(f"{self.path} {problem}. Set `group` (or --group) to one of: {', '.join(groups)}.")


def forward_runs(chosen: range) -> list[range]:
    """For a file that is read from its start: the frames of each pass through it."""
    return [chosen] if chosen.step > 0 else [range(index, index + 1) for index in chosen]
