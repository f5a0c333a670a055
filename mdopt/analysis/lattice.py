"""Telling a perfect lattice from a disordered structure."""

from mdopt.statistics.engine import WIDEST_GAP, Engine

_SLOTS = 10_000  # for nearest distances: so fine that a disordered structure has few in each
_OFFSET = 0.37  # keeps a lattice's round distances off the slots' edges, where rounding would split them
_TOUCHING = 5  # the first slots hold coincident particles, which are no lattice
_LATTICE = 0.05  # the share of the particles in one slot that only a lattice reaches


def starts_on_lattice(engine: Engine) -> bool:
    """The rigid molecules of a random start count as one too."""
    backend, nearest, count = engine.backend, engine.nearest_at_start, engine.structure.count
    slots = backend.xp.floor(nearest * (_SLOTS / (WIDEST_GAP * engine.local_spacing)) + _OFFSET).astype(
        "int64"
    )
    commonest = float(backend.scatter_add(slots, backend.xp.ones(count), _SLOTS + 1)[_TOUCHING:-1].max())
    return commonest > max(2, _LATTICE * count)
