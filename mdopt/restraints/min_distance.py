"""No two particles closer than a distance: a penalty during the fit, and an exact repair at its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mdopt.config.restraints import MinDistanceConfig
from mdopt.limits import check_short_range
from mdopt.molecules import membership
from mdopt.pairs import Engine, lengths
from mdopt.restraints.base import THERMAL, Surroundings, Verdict, directions, species_pair, take
from mdopt.restraints.freedom import Freedom
from mdopt.stage import Stage
from mdopt_kernels.interface import Array, Listing

STIFFNESS = 10.0, 110 * THERMAL, 65 * THERMAL
"""Cold, warm and hot."""
MARGIN = 1.005, 1.1
"""The penalty starts this far out, so that little is left to repair; in a melt, so that it can be soft."""
_CLEARANCE = 1.0005
_MOST_REPAIRS = 300


class MinDistance:
    """STIFFNESS / N · Σ (1 − r / d)² over pairs with r < d = MARGIN · distance, not inside a molecule."""

    def __init__(self, config: MinDistanceConfig, engine: Engine, source: str) -> None:
        self.weight, self.distance, self._engine = config.weight, config.distance, engine
        self.name = f"min_distance {'–'.join(config.pair) + ' ' if config.pair else ''}{config.distance:g}"
        self._pair = species_pair(engine, config.pair, source) if config.pair else None
        structure = engine.structure
        self._molecule = engine.backend.to_device(membership(structure)) if structure.molecules else None
        check_short_range(config.distance, engine.structure, f"{source}.distance")

    def reach(self, stage: Stage) -> float:
        return stage.between(*MARGIN) * self.distance

    def close_pairs(self, near: Surroundings, limit: float) -> tuple[Listing, Array, Array]:
        """The pairs within `limit`, their distances, and unit vectors along them."""
        listing, distances = near.within(limit, self._pair)
        if self._molecule is not None:
            first, second, vectors = listing
            # A molecule's periodic image is another molecule.
            shift = lengths(near.positions[second] - near.positions[first] - vectors)
            image = shift > 0.5 * float(self._engine.structure.widths.min())
            rows = self._engine.backend.xp.flatnonzero(
                image | (self._molecule[first] != self._molecule[second])
            )
            listing, distances = take(listing, rows), distances[rows]
        return listing, distances, directions(listing.vectors, distances)

    def __call__(self, near: Surroundings, stage: Stage) -> tuple[float, Callable[[float], Array]]:
        limit = self.reach(stage)
        scale = stage.between(*STIFFNESS) / self._engine.structure.count
        listing, distances, along = self.close_pairs(near, limit)
        depth = 1 - distances / limit

        def pullback(cotangent: float) -> Array:
            return self._engine.gradient_of(
                listing, along * (depth * (-2 * cotangent * scale / limit))[:, None]
            )

        return scale * self._engine.backend.dot(depth, depth), pullback

    def verdict(self, near: Surroundings) -> Verdict:
        _, distances, _ = self.close_pairs(near, self.distance)
        if len(distances) == 0:
            return Verdict(self.name, True, True, "no pair is closer")
        text = f"{len(distances):,} pairs are closer, down to {float(distances.min()):.6g}"
        return Verdict(self.name, False, True, text)


def push_apart(
    positions: Array, restraints: Sequence[MinDistance], engine: Engine, freedom: Freedom
) -> Array:
    """Move each pair that is too close apart along its axis, over and over until none is.

    Where that cannot be done, the positions come back as they were, so that the fit is not spoiled in vain.
    """
    moved, reach = positions, max((each.distance for each in restraints), default=0.0)
    fewest, patience = float("inf"), 0
    for _ in range(_MOST_REPAIRS if restraints else 0):
        near, shift, overlap = Surroundings(engine, moved, reach, "double"), 0.0, 0.0
        for each in restraints:
            listing, distances, along = each.close_pairs(near, each.distance)
            depth = _CLEARANCE * each.distance - distances
            overlap += engine.backend.dot(depth, depth)
            shift = shift + engine.gradient_of(listing, along * (0.5 * depth)[:, None])
        if overlap == 0:
            return moved
        fewest, patience = (overlap, 0) if overlap < 0.9 * fewest else (fewest, patience + 1)
        if patience > 30:
            break
        moved = freedom.confine(moved + shift)
    return positions
