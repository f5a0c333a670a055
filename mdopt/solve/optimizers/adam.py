"""Adam (Kingma and Ba, 2015), with a rate in units of the stride that halves whenever the loss stops falling."""

import math
from dataclasses import dataclass

from mdopt.model.stored import stored
from mdopt.solve.optimizers.base import Landscape
from mdopt_kernels.interface import Array

_MEAN_DECAY, _SQUARE_DECAY = 0.8, 0.99  # shorter memories than usual, as a stage lasts tens of steps
_PATIENCE = 3  # steps without a new best before the rate halves
_FIRST_RATE, _LEAST_RATE = 0.1, 1e-7  # in strides; the second is below the rounding of a coordinate
_FLOOR = 1e-8  # of the largest gradient, in place of Adam's fixed ε, which would tie it to a unit of length


@stored("adam")
@dataclass
class Adam:
    trial: Array
    """Where the walk goes on from, while the positions keep the best point so far."""
    mean: Array
    square: Array
    loss: float = math.inf
    steps: int = 0
    rate: float = _FIRST_RATE
    waited: int = 0

    @property
    def stuck(self) -> bool:
        return self.rate < _LEAST_RATE


def step(positions: Array, memory: Adam | None, landscape: Landscape) -> tuple[Array, Adam]:
    trial = memory.trial if memory else positions
    loss, gradient = landscape.look(trial)
    memory = memory or Adam(trial, 0 * gradient, 0 * gradient)
    if loss < memory.loss:
        positions, memory.loss, memory.waited = trial, loss, 0
    elif memory.waited == _PATIENCE:
        memory.rate, memory.waited = memory.rate / 2, 0
    else:
        memory.waited += 1
    memory.steps += 1
    memory.mean = _MEAN_DECAY * memory.mean + (1 - _MEAN_DECAY) * gradient
    memory.square = _SQUARE_DECAY * memory.square + (1 - _SQUARE_DECAY) * gradient * gradient
    size = landscape.backend.xp.sqrt(memory.square / (1 - _SQUARE_DECAY**memory.steps))
    size = size + (_FLOOR * float(size.max()) or 1.0)
    shift = memory.mean / size * (-memory.rate * landscape.stride / (1 - _MEAN_DECAY**memory.steps))
    memory.trial = landscape.confine(trial + (shift * landscape.scales(trial) if landscape.scales else shift))
    return positions, memory
