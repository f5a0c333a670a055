"""No two particles closer than a distance: a penalty during the fit, and an exact repair at its end."""

from mdopt.config.restraints import MinDistanceConfig
from mdopt.statistics.engine import Engine, lengths
from mdopt.statistics.neighbours import Surroundings, directions, take
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import ShellRestraint, check_short_range, species_pair
from mdopt.terms.softness import THERMAL, Softness
from mdopt_kernels.interface import Array, Listing
from mdopt_kernels.shells import Wall, image_distance

STIFFNESS = 10.0, 110 * THERMAL, 65 * THERMAL
"""Cold, warm and hot."""
_IN_NETWORK = 10.0, 275 * THERMAL, 100 * THERMAL
"""The same in a forming network, where a soft wall lets small rings close."""
MARGIN = 1.005, 1.1
"""The penalty starts this far out, so that little is left to repair; in a melt, so that it can be soft."""
_CLEARANCE = 1.0005  # a repair goes a little further than it must, so that it ends


class MinDistance(ShellRestraint):
    """STIFFNESS / N · Σ (1 − r / d)² over pairs with r < d = MARGIN · distance, not inside a molecule."""

    def __init__(self, config: MinDistanceConfig, engine: Engine, source: str) -> None:
        self.weight, self.wall, self._engine = config.weight, config.distance, engine
        self.name = f"min_distance {'–'.join(config.pair) + ' ' if config.pair else ''}{config.distance:g}"
        self._pair = species_pair(engine.structure, config.pair, source) if config.pair else None
        check_short_range(config.distance, engine.structure, f"{source}.distance")

    def need(self, softness: Softness) -> Wall:
        every = tuple(range(len(self._engine.structure.names)))
        return Wall(*(self._pair or (every, every)), softness.between(*MARGIN) * self.wall)

    def cost(self, sums: list[float], softness: Softness) -> tuple[float, list[float]]:
        scale = (
            softness.between(*(_IN_NETWORK if softness.network else STIFFNESS)) / self._engine.structure.count
        )
        return scale * sums[0], [scale]

    def close_pairs(self, near: Surroundings, limit: float) -> tuple[Listing, Array, Array]:
        """The pairs within `limit`, their distances, and unit vectors along them."""
        listing, distances = near.within(limit, self._pair)
        if (molecules := self._engine.molecules) is not None:
            first, second, vectors = listing
            # A molecule's periodic image is another molecule.
            shift = lengths(near.at.positions[second] - near.at.positions[first] - vectors)
            image = shift > image_distance(near.at.box)
            rows = self._engine.backend.xp.flatnonzero(image | (molecules[first] != molecules[second]))
            listing, distances = take(listing, rows), distances[rows]
        return listing, distances, directions(listing.vectors, distances)

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        _, distances, _ = self.close_pairs(near, self.wall)
        if len(distances) == 0:
            return [Verdict(self.name, True, True, "no pair is closer")]
        pairs = f"{len(distances):,} pairs are" if len(distances) > 1 else "1 pair is"
        text = f"{pairs} closer, down to {float(distances.min()):.6g}"
        return [Verdict(self.name, False, True, text)]

    def repair(self, near: Surroundings, held: Array) -> tuple[float, Array]:
        """Each pair that is too close moves apart along its axis."""
        listing, distances, along = self.close_pairs(near, self.wall)
        depth = (_CLEARANCE * self.wall - distances) * ~(held[listing.first] & held[listing.second])
        return self._engine.backend.dot(depth, depth), self._engine.gradient_of(
            listing, along * (0.5 * depth)[:, None]
        )
