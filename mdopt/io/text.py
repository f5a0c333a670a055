"""Text as editors, spreadsheets and compressors leave it."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TextIO

from mdopt.errors import InputError
from mdopt.io.limits import MAX_TEXT

COMPRESSORS: dict[str, Any] = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_MAGIC = {b"\x1f\x8b": ".gz", b"BZh": ".bz2", b"\xfd7zXZ": ".xz"}
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or a zip archive. Save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "a spreadsheet. Save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip, bzip2 or xz",
}


def _as_windows_text(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 are Windows-1252, which includes the letters of Latin-1."""
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("mdopt.windows", _as_windows_text)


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


def _encoding(head: bytes, path: str | Path) -> str:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    for magic, what in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"{path} is {what}.")
    if b"\0" not in head:
        return "utf-8-sig"
    for encoding, high, low in (("utf-16-le", head[1::2], head[::2]), ("utf-16-be", head[::2], head[1::2])):
        if high.count(0) > 0.8 * len(high) and 0 not in low:
            return encoding
    raise InputError(f"{path} is not a text file. Check the name, or export it as text.")


@contextmanager
def open_text(path: str | Path) -> Iterator[TextIO]:
    """A stream of the file's lines, unpacked and decoded, each ending in a plain newline."""
    try:
        with ExitStack() as stack:
            stream: Any = stack.enter_context(Path(path).open("rb"))
            for magic, suffix in _MAGIC.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(COMPRESSORS[suffix].open(stream))
                    break
            encoding = _encoding(stream.peek(512)[:512], path)
            errors = "mdopt.windows" if encoding == "utf-8-sig" else "replace"
            yield stack.enter_context(io.TextIOWrapper(stream, encoding, errors))
    except (EOFError, zlib.error, lzma.LZMAError, UnicodeError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}). Copy or write it again.") from error
    except OSError as error:
        raise unreadable(path, error) from error


def read_text(path: str | Path) -> str:
    """A whole file, whatever its compression, encoding and line endings."""
    with open_text(path) as stream:
        pieces: list[str] = []
        while piece := stream.read(2**20):
            pieces.append(piece)
            if len(pieces) > MAX_TEXT >> 20:
                raise InputError(
                    f"{path} holds more than {MAX_TEXT:,} characters, the limit for a table or a config. "
                    "Check that it is the right file."
                )
    return "".join(pieces).removesuffix("\x1a")  # the end-of-file mark of DOS programs
