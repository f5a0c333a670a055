"""What a target has beyond the contract of every term."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.statistics.engine import Engine
from mdopt.terms.base import Term
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import BLURS, Softness
from mdopt.terms.targets.catalogue.shape import Shape

_NOISE_SHARE = 0.2  # sharpening the edges brings back about this much of the counting noise
_ROUGHEST = 0.01  # as Rw: however noisy a small box is, coarse stages go on down to this


class Target(Term):
    """A curve to be fitted. Its loss is scaled so that g ≡ 1 scores about 1, and its scores have an estimate."""

    description: str
    """What was read, and how it is modelled."""
    counting_noise = 0.0
    """The Rw between two true snapshots of this size, over √2."""
    finest_blur = BLURS[-1]
    """Stages with less blur than this, in spacings, add nothing before the final one."""
    shortest_scale = math.inf
    """If pairs far closer than the spacing matter, the least such distance. Steps are shortened to suit."""
    cost_of_one_error = 0.0
    """If its counts are matched within their Poisson errors: the loss of one bin that is off by one."""
    is_anchored = False
    """Whether it reads a configuration's `anchor`."""
    is_steered = False
    """Whether the path may be better than that of `prior.use = "none"`."""
    guides: Sequence[Term] = ()
    """What its data make likely. These steer, and are no part of the loss."""
    penalties: Sequence[Term] = ()
    """Those that its data imply."""
    shape: Shape | None = None
    """For a catalogue's two-point function: the smooth curve through it."""
    follows_shape = False
    """Whether the coarse stages fit that curve."""

    def __init__(self, config: TargetConfig, name: str, engine: Engine) -> None:
        self.name, self.kind, self.weight, self.target = name, config.kind, config.weight, self
        self.intramolecular = config.intramolecular
        self.cores = np.zeros(engine.channels)
        """The distance below which the reference has no pairs of each channel; 0 where it does not say."""
        self.shares = engine.channels_of(config.pair, f"target {name}") * engine.pair_densities(0.0)
        """(channels,) how much each partial counts in it, to within a factor."""

    @abstractmethod
    def compare(self, exact: Any) -> Comparison:
        """From the statistic's exact form."""

    def enough(self, softness: Softness) -> float:
        """The loss below which work at this softness is wasted."""
        return min(_NOISE_SHARE * self.counting_noise, _ROUGHEST) ** 2

    def criterion(self, tolerance: float) -> str:
        return f"Rw < {tolerance:g}"

    def describe(self) -> list[str]:
        core = "no core is inferred from it"
        if len(cores := self.cores[self.cores > 0]):
            span = f"{cores.min():.4g}" + f" to {cores.max():.4g}" * bool(np.ptp(cores))
            core = f"core: pairs are kept out of the range below {span}, where it has none"
        return [
            f"target {self.name}: {self.description}",
            f"  weight {self.weight:g}; {core}",
            *[f"  counting noise of one snapshot of this size: Rw {self.counting_noise:.2g}"]
            * bool(self.counting_noise),
        ]
