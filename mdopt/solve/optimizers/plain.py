"""Plain gradient descent, with a rate that grows after a success and backtracks after a failure."""

from mdopt.solve.optimizers.base import Landscape
from mdopt.solve.optimizers.line_search import LineSearch, first_rate
from mdopt_kernels.interface import Array

_GROWTH, _RETREAT = 1.3, 0.4  # so about one trial in four fails


def step(positions: Array, search: LineSearch | None, landscape: Landscape) -> tuple[Array, LineSearch]:
    if search is None:
        search = LineSearch(*landscape.look(positions))
    else:
        positions, move = search.attempt(positions, landscape)
        if move is None:
            search.rate *= _RETREAT
            return positions, search
    scales = landscape.scales(positions) if landscape.scales else None
    search.rate = _GROWTH * search.rate or first_rate(search.gradient, scales, landscape)
    search.aim(landscape, [(-search.rate, search.gradient)], scales)
    return positions, search
