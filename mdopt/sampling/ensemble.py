"""The frames of a sample, judged by exact counts, singly and together."""

from __future__ import annotations

import dataclasses
import math

import numpy as np

from mdopt.assessment import Assessment, assess, closest_pair
from mdopt.problem import Problem
from mdopt.restraints.base import Verdict
from mdopt.sampling.mixing import overlap
from mdopt.targets.base import Comparison


class Ensemble:
    """All but `frames` is as of the last call of `judge`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._assessments: list[Assessment] = []
        self.frames: dict[int, np.ndarray] = {}
        """Host positions by evaluation."""
        self.overlaps: list[float] = []
        """Of each frame but the first with the one before."""
        self.closest_pair = math.inf

    def add(self, evaluation: int, positions: np.ndarray) -> None:
        self.frames[evaluation] = positions

    def judge(self) -> None:
        problem = self._problem
        frames = list(self.frames.values())
        to_device = problem.backend.to_device
        for number in range(len(self._assessments), len(frames)):
            positions = to_device(frames[number])
            self._assessments.append(assess(problem, positions))
            self.closest_pair = min(self.closest_pair, closest_pair(problem, positions))
            if number:
                self.overlaps.append(overlap(problem, to_device(frames[number - 1]), positions))

    def curves(self, name: str) -> list[Comparison]:
        return [each.comparisons[name] for each in self._assessments]

    def mean(self, name: str) -> Comparison:
        """Of a target's models and fitted parameters. The worst bin is the worst of any frame."""
        curves = self.curves(name)
        keys = dict.fromkeys(key for each in curves for key in each.fitted)
        return dataclasses.replace(
            curves[0],
            model=np.mean([each.model for each in curves], axis=0),
            worst_bin=max((each.worst_bin for each in curves if each.worst_bin is not None), default=None),
            fitted={key: float(np.mean([c.fitted[key] for c in curves if key in c.fitted])) for key in keys},
        )

    def verdicts(self) -> list[Verdict]:
        """Each restraint in the first frame that fails it, or else in the last."""
        found = []
        for verdicts in zip(*(each.verdicts for each in self._assessments), strict=True):
            failures = [number for number, each in enumerate(verdicts) if not each.met]
            shown, count = failures[0] if failures else len(verdicts) - 1, len(verdicts)
            share = f"it fails in {len(failures):,} of {count:,} frames; " * bool(failures)
            text = f"{share}in frame {shown + 1}, {verdicts[shown].text}"
            found.append(verdicts[shown]._replace(text=text) if count > 1 else verdicts[shown])
        return found
