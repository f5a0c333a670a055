"""The loggers of both packages, which are always treated alike."""

import contextlib
import logging
from collections.abc import Iterator

LOGGERS = tuple(logging.getLogger(name) for name in ("mdopt", "mdopt_kernels"))


def show_from(level: int) -> None:
    for logger in LOGGERS:
        logger.setLevel(level)


@contextlib.contextmanager
def muted(mute: bool = True) -> Iterator[None]:
    """For work that has been reported on already, or will be."""
    levels = [logger.level for logger in LOGGERS]
    try:
        if mute:
            show_from(logging.ERROR)
        yield
    finally:
        for logger, level in zip(LOGGERS, levels, strict=True):
            logger.setLevel(level)
