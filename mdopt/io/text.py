"""Text as editors, spreadsheets and compressors leave it."""

import bz2
import gzip
import io
import lzma
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from charset_normalizer import from_bytes
from xopen import xopen

from mdopt.errors import InputError
from mdopt.io.held import Held
from mdopt.io.limits import MAX_TEXT

COMPRESSORS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_ENCODINGS = {"utf_8": 0, "utf_16": 0, "utf_32": 0, "cp1252": 1, "latin_1": 2, "utf_16_le": 3, "utf_16_be": 3}
"""Those that instruments and spreadsheets write, the likeliest first: a table has too few letters to go by."""
# The bytes that show the encoding: any structure's header, and nearly any whole table.
_HEAD, _TABLE_HEAD = 2**15, 2**22


def unreadable(path: str | Path, error: OSError) -> InputError:
    """The message for a file that the system would not open."""
    if isinstance(error, FileNotFoundError):
        return InputError(
            f"{path}: no such file. Check the name; paths in a config are relative to the config."
        )
    if isinstance(error, IsADirectoryError):
        return InputError(f"{path} is a folder. Name a file in it.")
    return InputError(
        f"{path}: cannot be read: {error.strerror or error}. Check the file and its permissions."
    )


@contextmanager
def open_text(path: str | Path, shown_by: int = _HEAD) -> Iterator[TextIO]:
    """A stream of the file's lines, unpacked and decoded, each ending in a plain newline."""
    try:
        # Given no name, xopen goes by the content: a browser may unpack a file and leave its .gz on.
        with (
            Path(path).open("rb") as file,
            open(file.fileno(), "rb", closefd=False) as nameless,
            xopen(nameless, "rb", threads=0) as unpacked,
        ):
            stream = io.BufferedReader(unpacked, shown_by)  # type: ignore[type-var]
            head = stream.peek(shown_by)
            # Cut between characters, or a sound encoding would seem broken.
            whole = next((n for n in range(shown_by - 4, 0, -4) if head[n : n + 1].isascii()), None)
            readings = from_bytes(head[:whole], cp_isolation=list(_ENCODINGS), threshold=math.inf)
            texts = [each for each in readings if "\0" not in str(each)[:512]]
            if (match := min(texts, key=lambda each: _ENCODINGS[each.encoding], default=None)) is None:
                raise InputError(f"{path} is not a text file. Check the name, or export it as text or CSV.")
            yield io.TextIOWrapper(stream, match.encoding.replace("utf_8", "utf_8_sig"), "replace")
    except (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise unreadable(path, error) from error
        raise InputError(f"{path} is damaged or cut short. Copy or write it again.") from error


def read_text(path: str | Path) -> str:
    """A whole file, whatever its compression, encoding and line endings."""
    if isinstance(path, Held):
        return path.content
    with open_text(path, _TABLE_HEAD) as stream:
        pieces: list[str] = []
        while piece := stream.read(2**20):
            pieces.append(piece)
            if len(pieces) > MAX_TEXT >> 20:
                raise InputError(
                    f"{path} holds more than {MAX_TEXT:,} characters, the limit for a table or a config. "
                    "Check that it is the right file."
                )
    return "".join(pieces).removesuffix("\x1a")  # the end-of-file mark of DOS programs
