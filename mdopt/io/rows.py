"""Walking through text files with a line for each particle, in bounded memory."""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, TypeVar

import numpy as np

from mdopt.errors import InputError
from mdopt.io import cells
from mdopt.io.frame import Frame, Request
from mdopt.io.limits import check_particles
from mdopt.io.text import open_text

log = logging.getLogger(__name__)

Header = TypeVar("Header")
_CHUNK = 2**14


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
        while chunk := list(islice(rows, _CHUNK)):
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


def read_columns(
    lines: Lines,
    count: int | None,
    numeric: Sequence[int],
    label: int | None = None,
    width: int | None = None,
    separator: str | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """(N, len(numeric)) numbers and (N,) labels from the next `count` rows, each `width` columns wide.

    Width and separator default to those of the first row.
    """
    values, labels = [np.empty((0, len(numeric)))], [np.empty(0, "U1")]
    for chunk in lines.chunks(count):
        separator = separator or cells.find_separator([cells.plain(line) for _, line in chunk[:5]])
        needed = max(*numeric, label or 0) + 1
        width = width or max(needed, len(cells.split(cells.plain(chunk[0][1]), separator)))
        columns = _parse_clean(chunk, numeric, label, width, separator) or _parse_any(
            chunk, numeric, label, width, separator, lines.path
        )
        values.append(np.column_stack([np.asarray(columns[k], np.float64) for k in numeric]))
        if label is not None:
            labels.append(np.array([cell[:64] for cell in columns[label]]))
        if count is None:
            check_particles(len(values) * _CHUNK, lines.path)
    return np.concatenate(values), np.concatenate(labels)


def _parse_clean(
    chunk: list[tuple[int, str]], numeric: Sequence[int], label: int | None, width: int, separator: str
) -> dict[int, Any] | None:
    """The columns at NumPy's speed, or None if anything in these rows is unusual."""
    if chunk[0][1].lstrip().startswith("#"):  # NumPy would skip it, and warn if that leaves no row
        return None
    fields = [(str(k), "f8" if k in numeric else "O" if k == label else "U1") for k in range(width)]
    try:
        table = np.loadtxt(
            [line for _, line in chunk], fields, delimiter=separator.strip() or None, quotechar='"', ndmin=1
        )
    except ValueError:
        return None
    columns = {k: table[str(k)] for k in range(width)}
    return (
        columns if len(table) == len(chunk) and all(np.isfinite(columns[k]).all() for k in numeric) else None
    )


def _parse_any(
    chunk: list[tuple[int, str]],
    numeric: Sequence[int],
    label: int | None,
    width: int,
    separator: str,
    path: Path,
) -> dict[int, Any]:
    """The columns with decimal commas, Fortran exponents and remarks understood, or the line at fault."""
    rows = [
        (number, cells.split(cells.plain(line), " " if separator == "\t" else separator))
        for number, line in chunk
    ]
    mark = cells.decimal_mark([cell for _, row in rows[:500] for cell in row])
    columns: dict[int, Any] = {k: [] for k in (*numeric, label) if k is not None}
    for number, row in rows:
        if len(row) < width or any(map(cells.is_number, row[width : width + 1])):
            raise InputError(
                f"{path}, line {number}: {separator.join(row)[:60]!r} has {len(row)} columns, not {width}. "
                "Correct the line, or the count of particles above it."
            )
        for k in numeric:
            value = cells.parse(row[k], mark)
            if value is None or not np.isfinite(value[0]):
                raise InputError(
                    f"{path}, line {number}: column {k + 1} holds {row[k][:40]!r}, not a finite number "
                    f"with the decimal mark {mark!r}. Correct it."
                )
            columns[k].append(value[0])
        if label is not None:
            columns[label].append(row[label])
    return columns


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

    chosen = request.select(count_frames(request, skip))
    for run in [chosen] if chosen.step > 0 else [range(index, index + 1) for index in chosen]:
        with open_text(request.path) as stream:
            lines = Lines(stream, request.path)
            for index in range(run[-1] + 1):
                if index in run:
                    yield read_body(lines, *read_header(lines))
                else:
                    skip(lines)


def count_frames(request: Request, skip: Callable[[Lines], None]) -> int:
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


def format_rows(template: str, *columns: np.ndarray) -> str:
    """One line of `template` for each particle. `{}` prints a float with every digit that it has."""
    return "".join(
        "".join(map(template.format, *(column[start : start + _CHUNK].tolist() for column in columns)))
        for start in range(0, len(columns[0]), _CHUNK)
    )
