"""The syntax of CIF, parsed by gemmi: its blocks, and their values by tag."""

import logging
import re
from typing import cast

import gemmi
import numpy as np

from mdopt.errors import InputError
from mdopt.io import cells
from mdopt.io.frame import Request
from mdopt.io.text import read_text

log = logging.getLogger(__name__)

CELL = "length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"
"""The ends of the tags of a cell's parameters."""


class Block:
    """A block's values by tag, in lower case and with `_` for the `.` of newer dictionaries."""

    def __init__(self, block: gemmi.cif.Block, source: str) -> None:
        self.source, self._block = source, block
        tags = [
            tag
            for item in block
            for tag in (item.loop.tags if item.loop else cast(tuple, item.pair or ())[:1])
        ]
        self._tags = {tag.lower().replace(".", "_")[1:]: tag for tag in tags}

    def texts(self, *tags: str) -> list[str]:
        """The values of the first of these tags that has any; "" stands for an unknown one."""
        for tag in filter(self._tags.__contains__, tags):
            values = [
                gemmi.cif.as_string(value).strip() for value in self._block.find_values(self._tags[tag])
            ]
            if any(values := [value * (value not in ("?", ".")) for value in values]):
                return values
        return []

    def text(self, *tags: str) -> str:
        return next(iter(self.texts(*tags)), "")

    def numbers(self, tag: str, count: int, default: float | None = None) -> np.ndarray:
        """Without their uncertainties. Any that is unknown takes the default, or is refused."""
        if not (texts := self.texts(tag)) and default is not None:
            return np.full(count, float(default))
        texts = texts or [""] * count
        if len(texts) != count:
            raise InputError(f"{self.source}: _{tag} has {len(texts)} values, not {count}. Correct its loop.")
        values = np.empty(count)
        for row, text in enumerate(texts):
            parsed = cells.parse(text.partition("(")[0])
            if (parsed is None and (text or default is None)) or (parsed and abs(parsed[0]) > 1e9):
                found = f"is {text[:40]!r}" if text else "is missing"
                place = f" in row {row + 1}" * (count > 1)
                raise InputError(f"{self.source}: _{tag} {found}{place}. Give a number, as in 0.25.")
            values[row] = parsed[0] if parsed else default
        return values


def read_blocks(request: Request) -> list[Block]:
    """Those asked for, of the blocks that have atoms."""
    source = str(request.path)
    text = cells.plain(read_text(request.path)).encode("ascii", "replace").decode()
    # Files written by hand may lack the block's name, and the quotes around a value with spaces in it.
    text = re.sub(r"""(?m)^([ \t]*_\S+[ \t]+)([^\s'"#]+(?:[ \t]+[^\s'"#_][^\s'"#]*)+)""", r"\1'\2'", text)
    text = re.sub(
        r"(?im)^[ \t\d]{0,20}[-+xyz\d/.]{1,20}(?:, ?[-+xyz\d/.]{1,20}){2}[ \t]*$",
        lambda row: row[0].replace(", ", ","),
        text,
    )
    try:
        document = gemmi.cif.read_string("data_ " + text, check_level=0)
    except (ValueError, RuntimeError) as error:
        line = re.search(r":(\d+)", str(error))
        raise InputError(
            f"{source}{f', line {line[1]}' if line else ''}: this is not valid CIF. Check that the file is "
            "complete, that every quote is closed, and that each row of a loop has a value for every tag."
        ) from error
    blocks = [Block(block, source) for block in document]
    blocks = [block for block in blocks if block.texts("atom_site_fract_x", "atom_site_cartn_x")]
    if not blocks:
        raise InputError(f"{source} lists no atoms (_atom_site_fract_x). Check that it is the right file.")
    chosen = request.select(len(blocks))
    if len(blocks) > 1 == len(chosen):
        log.info("%s: of its %d structures, frame %d is taken", source, len(blocks), chosen[0])
    return [blocks[index] for index in chosen]
