"""How far the terms of the loss are softened, on the way to the final ones."""

from dataclasses import dataclass

BLURS = (0.15, 0.05, 0.017, 0.006)
"""Of the coarse stages, in spacings. Each is a third of the last, which a few steps can bridge."""
WARM = 0.5
"""The `melt` at which bonds have stopped changing partners."""
THERMAL = 0.003
"""The loss that stands for kT per particle: it ties restraints, energies and sampling together."""


@dataclass(frozen=True)
class Softness:
    blur: float = 0.0
    """The scale below which misfit is ignored, in particle spacings."""
    melt: float = 0.0
    """How far restraints give way: from 1 in the melt, through WARM, to 0 when cold."""
    thermal: bool = False
    """Whether the loss drives Langevin dynamics, whose force has to be its exact gradient."""
    network: bool = False
    """Whether a network is forming, whose angles and walls must be firm to keep out strain and small rings."""
    contrast: float = 1.0
    """The share of its scale that a scattering curve's model is given. Below 1, it has to be sharper than the data."""
    remote: bool = False
    """Whether the first shells of a scattering curve in r count for less than those behind them."""

    @property
    def is_coarsest(self) -> bool:
        """Only then can particles move far."""
        return self.blur == BLURS[0]

    def between(self, cold: float, warm: float, hot: float | None = None) -> float:
        """A setting that goes geometrically from `hot` to `warm`, and on to `cold`, as the melt cools."""
        if self.melt <= WARM:
            return float(cold * (warm / cold) ** (self.melt / WARM))
        return float(warm * ((hot or warm) / warm) ** ((self.melt - WARM) / (1 - WARM)))


SHARP = Softness()
"""That of the final loss."""
