"""The way to a catalogue's bins: whether points jump, and which target has the say beyond its range."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdopt.config.schema import Config
from mdopt.terms.freedom import Freedom
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.catalogue.shape import Shape

_FEWEST_FIXED = 0.1  # of the points: with fewer, the others can slide to one another


def plan_catalogue(
    config: Config, targets: Sequence[Target], freedom: Freedom, kept: tuple[float, float] | None
) -> bool:
    """Completes the targets' shapes, and tells whether the free points are to jump.

    `kept` is the range in which a penalty keeps ξ as it starts.
    """
    steers, tether = config.is_steered, freedom.shortest_tether
    shapes = {target: target.shape for target in targets if target.weight}
    # A jump is judged by the shapes alone, so there must be nothing else to break.
    jumps = (
        steers
        and shapes
        and freedom.fixed.mean() >= _FEWEST_FIXED
        and all(each.kind == "fixed" for each in config.restraint)
        and all(shape and shape.counting.reach(shape.last) < shape.half_box for shape in shapes.values())
    )
    for target, shape in shapes.items():
        target.follows_shape |= steers and shape is not None
        if shape is None or not target.follows_shape:
            continue
        rivals = [
            other
            for each, other in shapes.items()
            if each is not target
            and (other is None or (other.counting.per_pair * shape.counting.per_pair).any())
        ]
        target.shape = shape = replace(shape, alone=not rivals)
        # Jumps draw pairs from everywhere, and need no dip.
        if not jumps and all(_rank(other) < _rank(shape) for other in rivals):
            target.shape = shape.with_dip(2 * tether.max_displacement if tether else np.inf, kept)
    return bool(jumps)


def _rank(shape: Shape | None) -> tuple[float, bool]:
    """A target of another kind may see any distance."""
    return (shape.last, not shape.counting.in_cylinder) if shape else (np.inf, True)
