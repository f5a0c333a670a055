"""Limited-memory BFGS (Nocedal, 1980), with each particle's step limited on its own.

The two loops run on numbers alone, given the Gram matrix of the shifts and the changes of the gradient. So the
vectors meet in two batches of dot products, and a card is waited for twice, however long the history is.
"""

import math
import operator
from dataclasses import dataclass, field

from mdopt.model.stored import stored
from mdopt.solve.optimizers.base import Landscape
from mdopt.solve.optimizers.line_search import LineSearch, Move, first_rate
from mdopt_kernels.interface import Array, Backend

HISTORY = 8  # each costs two vectors, and more gain little
_MISLED, _RETREAT = 3, 0.01  # after this many failures the history is dropped, and the rate cut by the second
_SINGLE = 1e25  # vectors within this factor of 1 are well inside the range of float32
_BOLDNESS = 3  # the factor on the rate where the loss bends downwards, so that longer steps are safe


@stored("secant")
@dataclass
class Secant:
    shift: Array
    change: Array
    """Of the gradient."""
    curvature: float
    """shift · change."""
    slope: float = math.nan
    """shift · the current gradient. NaN in a checkpoint that has no Gram matrix."""
    later: list[float] = field(default_factory=list)
    """shift · the change of each later secant: its row of the Gram matrix, beyond the diagonal."""


@stored("lbfgs")
@dataclass
class Lbfgs(LineSearch):
    history: list[Secant] = field(default_factory=list)

    def restore(self, backend: Backend) -> None:
        """Work out the Gram matrix."""
        for number, each in enumerate(self.history):
            partners = self.gradient, *(other.change for other in self.history[number + 1 :])
            each.slope, *each.later = backend.dots([(partner, each.shift) for partner in partners])

    def remember(self, landscape: Landscape, move: Move) -> Secant | None:
        """Gives the new secant, if the loss bends upwards along it."""
        is_convex, xp = move.curvature > 0 and move.length > 0, landscape.backend.xp
        for each, slope in zip(self.history, move.slopes, strict=False):
            each.later += [slope - each.slope] * is_convex
            each.slope = slope
        if not is_convex:
            return None
        del self.history[: 1 - HISTORY]
        sizes = move.length, move.curvature / move.length  # of the shift, and roughly of the change
        storage = landscape.storage if 1 / _SINGLE < min(sizes) <= max(sizes) < _SINGLE else float
        change = xp.subtract(self.gradient, move.earlier_gradient, out=xp.empty(move.shift.shape, storage))
        self.history.append(
            Secant(move.shift.astype(storage, copy=False), change, move.curvature, move.slopes[-1])
        )
        return self.history[-1]

    def first_loop(self) -> list[float]:
        """For each secant, how much of its change is taken out of the downhill direction."""
        shares: list[float] = []
        for each in reversed(self.history):
            shares.insert(0, -(each.slope + sum(map(operator.mul, shares, each.later))) / each.curvature)
        return shares

    def second_loop(self, shares: list[float], overlaps: list[float]) -> list[float]:
        """How much of each shift is added to the rest of that direction, whose `overlaps` are with the changes."""
        amounts: list[float] = []
        for number, (each, share, overlap) in enumerate(zip(self.history, shares, overlaps, strict=True)):
            column = (earlier.later[number - k - 1] for k, earlier in enumerate(self.history[:number]))
            amounts.append(share - (overlap + sum(map(operator.mul, amounts, column))) / each.curvature)
        return amounts


def step(positions: Array, memory: Lbfgs | None, landscape: Landscape) -> tuple[Array, Lbfgs]:
    backend, newest = landscape.backend, None
    if memory is None:
        memory = Lbfgs(*landscape.look(positions))
    else:
        if any(math.isnan(each.slope) for each in memory.history):
            memory.restore(backend)
        positions, move = memory.attempt(positions, landscape, [each.shift for each in memory.history])
        if memory.failures == _MISLED:
            memory.history, memory.rate = [], _RETREAT * memory.rate
        elif move is None:
            return positions, memory
        elif not (newest := memory.remember(landscape, move)):
            memory.rate *= _BOLDNESS
        del move  # and its two vectors

    scales = landscape.scales(positions) if landscape.scales else None
    if not (history := memory.history):
        memory.rate = memory.rate or first_rate(memory.gradient, scales, landscape)
        memory.aim(landscape, [(-memory.rate, memory.gradient)], scales)
        return positions, memory

    shares, metric = memory.first_loop(), () if scales is None else (scales,)
    changes = [(-share, each.change) for share, each in zip(shares, history, strict=True)]
    rest = backend.combine([(-1.0, memory.gradient), *changes])
    products = [(each.change, rest, *metric) for each in history]
    if newest:  # its slope is taken again, since it is to be subtracted from one of the shift as stored
        products += [(memory.gradient, newest.shift), (newest.change, newest.change, *metric)]
    sums = backend.dots(products)
    if newest:
        newest.slope, stiffness = sums[-2:]
        memory.rate = newest.curvature / stiffness if stiffness > 0 else memory.rate
    amounts = memory.second_loop(shares, [memory.rate * each for each in sums[: len(history)]])
    shifts = [(amount, each.shift) for amount, each in zip(amounts, history, strict=True)]
    memory.aim(landscape, [(memory.rate, rest), *shifts], scales)
    return positions, memory
