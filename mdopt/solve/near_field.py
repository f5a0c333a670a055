"""A histogram in which only near pairs exert a force, which makes a thermal step cheap."""

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.statistics.base import Reading
from mdopt.statistics.radial import Histogram

_FADE = 0.3  # over this last share of the reach, pairs feel the data less and less
_SEAM = 0.06  # the share beyond it in which fresh counts give way to old ones, if the data are held firmly
_RECOUNT_EVERY = 100  # steps between counts of the pairs beyond


def read_near(
    whole: Histogram, reach: float, at: Configuration, far: np.ndarray | None, steps: int, firm: bool = False
) -> tuple[Reading, np.ndarray | None]:
    """Also the node weights of the far pairs, to be given as `far` at the next of the phase's `steps`.

    With `firm`, every pair that feels a force is counted afresh. Stiff springs would otherwise overshoot.
    """
    end = reach * (1 + _SEAM * firm)
    near = whole.up_to(end)
    if near.shape == whole.shape:
        return whole(at), None
    count, presence = len(near.nodes), presence_within(whole, reach)
    freshness = _fading(whole.nodes, reach, end) if firm else presence
    if far is None or far.shape != whole.shape or steps % _RECOUNT_EVERY == 0:
        weights, to_gradient = whole(at)
        far = weights * (1 - freshness)
        return Reading(weights, lambda cotangent: to_gradient(cotangent * presence)), far
    (fresh, pullback), weights = near(at), far.copy()
    weights[..., :count] += fresh * freshness[:count]
    return Reading(weights, lambda cotangent: pullback((cotangent * presence)[..., :count])), far


def _fading(r: np.ndarray, start: float, end: float) -> np.ndarray:
    t = np.clip((end - r) / (end - start), 0, 1)
    return t * t * (3 - 2 * t)


def presence_within(whole: Histogram, reach: float) -> np.ndarray:
    """(nodes,) the share of the force that pairs feel."""
    return _fading(whole.nodes, (1 - _FADE) * reach, reach)


def reach_for(full: float) -> float:
    """The reach at which pairs up to the distance `full` feel the whole force."""
    return full / (1 - _FADE)
