"""Walking through the lines and frames of a text file, in bounded memory."""

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TextIO, TypeVar

import numpy as np

from mdopt.errors import InputError
from mdopt.io import cells
from mdopt.io.frame import Frame, Request, forward_runs
from mdopt.io.limits import check_particles
from mdopt.io.text import open_text

log = logging.getLogger(__name__)

Header = TypeVar("Header")
CHUNK = 2**14


class CutShort(InputError):
    """The file ends inside a frame."""


class Lines:
    """A text stream that knows its line number. Iterating skips blank lines and comments."""

    def __init__(self, stream: TextIO, path: Path) -> None:
        self.path = path
        self.number = 0
        self._all = enumerate(stream, 1)
        self._ahead: list[str] = []
        self._filled = self._without_blanks()

    def _without_blanks(self) -> Iterator[tuple[int, str]]:
        for number, line in self._all:
            self.number = number
            first = line.lstrip(' \t\n,;"\x1a\ufeff\u00a0')[:1]
            if first and (first != "#" or not cells.is_comment(line)):
                yield self.number, line

    def __iter__(self) -> Iterator[tuple[int, str]]:
        while self._ahead:
            yield self.number, self._ahead.pop()
        # `yield from` would close the shared generator along with this one.
        for numbered in self._filled:  # noqa: UP028
            yield numbered

    def peek(self) -> str | None:
        """The next line that is not blank, without moving past it; None at the end."""
        if not self._ahead:
            self._ahead += [line for _, line in islice(self._filled, 1)]
        return self._ahead[0] if self._ahead else None

    def next(self, blank: bool = False, whole: bool = False) -> str:
        """The next line, trimmed. With `blank` it may be blank or a comment; if `whole` it must be ended."""
        for number, line in self._all if blank else self:
            self.number = number
            if line.endswith("\n") or not whole:
                return cells.plain(line).strip()
        raise self.error("the file ends early. Check that it was written to the end", CutShort)

    def count(self, text: str) -> int:
        """The number of particles that the current line declares, if so many can be read."""
        if not text.isdecimal() or len(text) > 30:
            raise self.error(
                f"expected a number of particles, found {text[:40]!r}. Check the format, and any count above"
            )
        check_particles(int(text), f"{self.path}, line {self.number}", bytes_each=140)
        return int(text)

    def chunks(self, count: int | None) -> Iterator[list[tuple[int, str]]]:
        """The next `count` lines, or all that remain, a few thousand at a time."""
        rows, seen = islice(self, count), 0
        while chunk := list(islice(rows, CHUNK)):
            seen += len(chunk)
            yield chunk
        if count is not None and seen < count:
            raise self.error(
                f"the file ends after {seen:,} of {count:,} particles. Correct the count, or write it again",
                CutShort,
            )

    def error(self, message: str, kind: type[InputError] = InputError) -> InputError:
        return kind(f"{self.path}, line {self.number}: {message}.")

    def numbers(self, words: Sequence[str], count: int) -> list[float]:
        """`count` numbers from the words of the current line."""
        values = [cells.parse(word) for word in words]
        if len(values) != count or None in values:
            raise self.error(f"expected {count} numbers, found {' '.join(words)[:60]!r}. Correct the line")
        return [value[0] for value in values if value]


def trajectory(
    request: Request,
    read_header: Callable[[Lines], tuple[int, Header]],
    read_body: Callable[[Lines, int, Header], Frame],
) -> Iterator[Frame]:
    """The frames asked for, of a file in which each is a header and then as many rows as that header says.

    A first pass counts frames, as far as the request needs; neither pass parses or keeps those it skips.
    """

    def skip(lines: Lines) -> None:
        deque(lines.chunks(read_header(lines)[0]), maxlen=0)

    chosen = request.select(_count_frames(request, skip))
    for run in forward_runs(chosen):
        with open_text(request.path) as stream:
            lines = Lines(stream, request.path)
            for index in range(run[-1] + 1):
                if index in run:
                    yield read_body(lines, *read_header(lines))
                else:
                    skip(lines)


def _count_frames(request: Request, skip: Callable[[Lines], None]) -> int:
    frames, count = request.frames, 0
    start, stop, step = (
        (frames, frames + 1, 1)
        if isinstance(frames, int)
        else (frames.start or 0, frames.stop, frames.step or 1)
    )
    enough = stop if stop is not None and 0 <= start < stop and step > 0 else np.inf
    with open_text(request.path) as stream:
        lines = Lines(stream, request.path)
        # One frame more than enough, as only the next header shows a count that is too small.
        while count <= enough and lines.peek() is not None:
            try:
                skip(lines)
            except CutShort:
                if count == 0:
                    raise
                log.warning("%s: the last frame is cut short and left out; %d remain", request.path, count)
                break
            count += 1
    return count
