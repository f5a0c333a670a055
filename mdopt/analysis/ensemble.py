"""The frames of a sample, judged by exact counts, singly and together."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdopt.analysis.assessment import Assessment, Assessor
from mdopt.analysis.mixing import overlap
from mdopt.statistics.sites import Sites
from mdopt.terms.demands import Demands
from mdopt.terms.judgement import Comparison, Verdict


class Ensemble:
    def __init__(
        self,
        demands: Demands,
        frames: dict[int, np.ndarray],
        changes: dict[int, tuple[np.ndarray, np.ndarray]] | None = None,
        sites: Sites | None = None,
    ) -> None:
        """The frames of a crystal, which has `sites`, have the boxes and types in `changes`."""
        self._changes, self._sites = changes, sites
        self.frames = frames
        """Host positions by evaluation. More may be added at any time."""
        self._demands = demands
        self._singly: list[Assessment] = []

    def assess(self) -> Assessment:
        """Each frame is counted only once, however often this is asked."""
        demands = self._demands
        frames = list(self.frames.values())
        to_device = self._demands.engine.backend.to_device
        for number in range(len(self._singly), len(frames)):
            at = demands.engine.placed(to_device(frames[number]))
            left = (overlap(demands, to_device(frames[number - 1]), at.positions),) if number else ()
            # A crystal's atoms never leave their places, and its frames share no history.
            if self._sites and self._changes:
                box, types = self._changes[list(self.frames)[number]]
                at, left = replace(at, box=box, types=to_device(types)), ()
                at = replace(at, mean_squares=self._sites.mean_squares(at))
            self._singly.append(replace(Assessor(demands).fully(at), overlaps=left))
        if not (singly := self._singly):
            return Assessment({}, [])
        return Assessment(
            {name: _mean([each.targets[name] for each in singly]) for name in singly[0].targets},
            [_overall(verdicts) for verdicts in zip(*(each.verdicts for each in singly), strict=True)],
            min(each.closest_pair or 0.0 for each in singly),
            tuple(left for each in singly for left in each.overlaps),
        )


def _mean(curves: Sequence[Comparison]) -> Comparison:
    """Of a target's models and fitted parameters. The worst bin is the worst of any frame."""
    keys = dict.fromkeys(key for each in curves for key in each.fitted)
    models = np.array([each.model for each in curves])
    return replace(
        curves[0],
        model=models.mean(axis=0),
        models=models,
        worst_bin=max((each.worst_bin for each in curves if each.worst_bin is not None), default=None),
        fitted={key: float(np.mean([c.fitted[key] for c in curves if key in c.fitted])) for key in keys},
    )


def _overall(verdicts: Sequence[Verdict]) -> Verdict:
    """A restraint in the first frame that fails it, or else in the last."""
    failures = [number for number, each in enumerate(verdicts) if not each.met]
    shown, count = failures[0] if failures else len(verdicts) - 1, len(verdicts)
    share = f"it fails in {len(failures):,} of {count:,} frames; " * bool(failures)
    text = f"{share}in frame {shown + 1}, {verdicts[shown].text}"
    return verdicts[shown]._replace(text=text) if count > 1 else verdicts[shown]
