"""How a two-point function counts pairs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.statistics.engine import Engine
from mdopt.statistics.radial import Recount
from mdopt.statistics.sight import multipole_factors, sighted_counts
from mdopt_kernels.brick import ball_volume
from mdopt_kernels.sight import Sight


def axis_of(config: TargetConfig, dimensions: int, source: str) -> int:
    if dimensions != 3:
        raise InputError(
            f"{source}: multipoles and wp(rp) are defined in three dimensions, and the structure has two. "
            "Use xi(r) or P(k) without `poles`."
        )
    return "xyz".index(config.line_of_sight or "z")


@dataclass(frozen=True, eq=False)
class Counting:
    """It turns pairs into *contents*: for each pole, ∫ g dV over a range of distances.

    Here g is 1 + ξ₀ for the monopole and ξₗ for the others. In a cylinder, g = 1 + wp / 2π_max and V is an area.
    """

    engine: Engine
    sight: Sight | None
    """None for plain distances."""
    poles: tuple[int, ...]
    per_pair: np.ndarray
    """(channels,) the content of a pair of unit weight."""
    density: float
    """Pairs, whatever their weights, for a content of 1."""

    @classmethod
    def of(cls, config: TargetConfig, engine: Engine, last_edge: float, source: str) -> Counting:
        sight, reach, length = None, last_edge, 1.0
        if config.is_sighted:
            sight = Sight(axis_of(config, engine.structure.dimensions, source), config.pi_max or 0.0)
            reach, length = sight.reach(last_edge), 2 * sight.depth or 1.0
            engine.space.check_cutoff(reach, source)
        weighted, plain = (
            length * engine.pair_density(config.pair, reach, source, each) for each in (True, False)
        )
        return cls(
            engine,
            sight,
            tuple(config.poles or [0]),
            engine.channels_of(config.pair, source) / weighted,
            plain,
        )

    @property
    def in_cylinder(self) -> bool:
        return bool(self.sight and self.sight.depth)

    @property
    def dimensions(self) -> int:
        return 2 if self.in_cylinder else self.engine.structure.dimensions

    @property
    def uniform(self) -> np.ndarray:
        """(poles, 1): g without any clustering."""
        return (np.array(self.poles) == 0).astype(float)[:, None]

    @property
    def variances(self) -> np.ndarray:
        """(poles, 1): the Poisson variance of each pole's count over that of the monopole's."""
        return 2.0 * np.array(self.poles)[:, None] + 1

    @property
    def factors(self) -> np.ndarray:
        """(poles, layers)."""
        return multipole_factors(self.poles)[:, : self.sight.layers if self.sight else 1]

    def curve(self, g: np.ndarray) -> np.ndarray:
        """ξₗ or wp from the (poles, ·) g."""
        return (g - self.uniform) * self.unit

    @property
    def unit(self) -> float:
        return 2 * self.sight.depth if self.sight and self.sight.depth else 1.0

    def reach(self, distance: float) -> float:
        """The longest separation that counts below this distance."""
        return self.sight.reach(distance) if self.sight else distance

    def volumes(self, edges: np.ndarray) -> np.ndarray:
        return np.diff(ball_volume(edges, self.dimensions))

    def contents(self, sums: np.ndarray) -> np.ndarray:
        """(poles, ·) from (channels, layers, ·) weights of pairs."""
        return np.einsum("c,pl,cln->pn", self.per_pair, self.factors, sums)

    def adjoint(self, slope: np.ndarray) -> np.ndarray:
        return np.einsum("c,pl,pn->cln", self.per_pair, self.factors, slope)

    def pairs(self, at: Configuration, edges: np.ndarray) -> np.ndarray:
        """(channels, layers, bins) by exact count."""
        if self.sight:
            return sighted_counts(self.engine, at, self.sight, edges)
        return Recount(self.engine, at, float(edges[-1])).counts(edges)[:, None]
