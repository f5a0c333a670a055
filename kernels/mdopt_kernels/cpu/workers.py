"""Threads for kernels, which release the GIL.

Not numba's own: its threading layers are either unsafe under `fork` or unsafe from several Python threads.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")


class Workers:
    def __init__(self, count: int) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(max(1, count - 1), "mdopt")

    def share(self, work: Callable[[Iterator[int]], Result], tasks: int) -> list[Result]:
        """Call `work` once per thread, the caller's included; each draws task numbers until none is left."""
        if self.count == 1 or tasks <= 1:
            return [work(iter(range(tasks)))]
        numbers = itertools.count()

        def run() -> Result:
            return work(itertools.takewhile(lambda number: number < tasks, numbers))

        futures = [self._pool.submit(run) for _ in range(min(self.count, tasks) - 1)]
        # A thread that never started, as in a forked child, has drawn nothing and is not waited for.
        return [run()] + [future.result() for future in futures if not future.cancel()]

    def map(self, task: Callable[[int], Result], tasks: int) -> list[Result]:
        """The results of task(0) to task(tasks − 1), in no fixed order."""
        if tasks == 1:
            return [task(0)]
        return [*itertools.chain(*self.share(lambda numbers: [task(number) for number in numbers], tasks))]
