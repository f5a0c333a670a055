"""The loggers of both packages, which are always treated alike."""

import contextlib
import logging
import threading
from collections.abc import Iterator

LOGGERS = tuple(logging.getLogger(name) for name in ("mdopt", "mdopt_kernels"))
_MUTING = threading.RLock()


def show_from(level: int) -> None:
    for logger in LOGGERS:
        logger.setLevel(level)


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """For work that has been reported on already, or will be."""
    with _MUTING:  # or one thread could restore the levels that another had muted
        levels = [logger.level for logger in LOGGERS]
        show_from(logging.ERROR)
        try:
            yield
        finally:
            for logger, level in zip(LOGGERS, levels, strict=True):
                logger.setLevel(level)
