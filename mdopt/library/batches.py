"""The two passes of an operator over a batch, on NumPy or CuPy arrays. Frameworks keep nothing between them."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from mdopt.errors import InputError
from mdopt.library.evaluation import Evaluation
from mdopt.library.knots import too_rough
from mdopt.library.particles import Particles, Species, check_shape, device_of, host_numbers
from mdopt.machine.devices import backend_of, to_host
from mdopt_kernels.interface import Array

Evaluate = Callable[..., Evaluation]
Shape = tuple[int, ...]


class Inputs(NamedTuple):
    """Arrays that all begin with the axes of the batch, of which there may be none."""

    positions: Any
    box: Any
    """Its last two axes are (1, 1), (1, D) or (D, D), or (0, 0) if there is none."""
    weights: Any = None
    types: Any = None
    first: Any = None
    """What else the `Evaluation` takes."""
    second: Any = None


DIFFERENTIABLE = 3
"""So many of the inputs come first and have gradients."""


Shapes = Callable[[Inputs, Shape, Any], list[Shape]]
"""Those of one cloud's values: from the inputs, the axes for species, and the room for listed pairs."""


def histogram_shapes(inputs: Inputs, by_species: Shape, room: Any) -> list[Shape]:
    return [(*by_species, inputs.first.shape[-1] - 1)]


def sum_shapes(inputs: Inputs, by_species: Shape, room: Any) -> list[Shape]:
    return [by_species]


def rule_shapes(inputs: Inputs, by_species: Shape, room: Any) -> list[Shape]:
    return [(*by_species, inputs.second.shape[-1]), (room,), (*by_species, room)]


def power_shapes(inputs: Inputs, by_species: Shape, room: Any) -> list[Shape]:
    return [(inputs.first.shape[-2],)]


def batch_shapes(
    positions: Shape, box: Shape, weights: Shape | None, species: Shape | None
) -> tuple[Shape, Shape]:
    """Check the shapes of a caller's arrays. Returns those of the batch, and of the box with two axes of its own."""
    if len(positions) < 3 or positions[-1] not in (2, 3):
        check_shape(positions)
    batch, (count, dimensions) = positions[:-2], positions[-2:]
    for name, shape in ("weights", weights), ("species", species):
        if shape is not None and shape != (count,) and shape != (*batch, count):
            raise InputError(f"`{name}` has shape {shape}. Give one for each of {count} particles.")
    own = (1, 1, *box)[-2:]
    if box[:-2] not in ((), batch) or own not in (
        (0, 0),  # that of NO_BOX, which torch.compile would trace as a tensor
        (1, 1),
        (1, dimensions),
        (dimensions, 1),
        (dimensions, dimensions),
    ):
        raise InputError(
            f"`box` has shape {box}, which does not suit positions of shape {positions}. Give one length, "
            f"{dimensions} lengths or a matrix with the edge vectors as rows. A box for each of B clouds has shape "
            f"(B, 1, 1), (B, 1, {dimensions}) or (B, {dimensions}, {dimensions})."
        )
    return batch, (*box[:-2], *own)


def _clouds(inputs: Inputs, kinds: int) -> Iterator[tuple[Shape, Particles, list[np.ndarray]]]:
    """Each cloud's index and particles, and its other arguments on the host."""
    positions, box, weights = inputs.positions, to_host(inputs.box), inputs.weights
    types, others = to_host(inputs.types), [to_host(each) for each in inputs[4:] if each is not None]
    for index in np.ndindex(positions.shape[:-2]):
        species = None if types is None else Species(types[index].astype(np.int32), kinds)
        particles = Particles(
            positions[index], box[index], None if weights is None else weights[index], species
        )
        yield index, particles, [each[index] for each in others]


def forward(evaluate: Evaluate, inputs: Inputs, kinds: int, shapes: Sequence[Shape]) -> list[Array]:
    """The values, in float64 on the positions' device. `shapes` are those for one cloud.

    Only a rule has several, of which the last two vary in length. Its distances are padded with −1 and their weights
    with 0: to fill the room in `shapes`, or if that is 0, to the longest of the batch.
    """
    with device_of(inputs.positions):
        found = {index: evaluate(each, *others).values() for index, each, others in _clouds(inputs, kinds)}
        batch, xp, results = inputs.positions.shape[:-2], backend_of(inputs.positions).xp, []
        if not batch and len(shapes) == 1:  # it need not pass through the host
            return [xp.asarray(found[()][0])]
        for number, shape in enumerate(shapes):
            values = {index: to_host(each[number]) for index, each in found.items()}
            longest = max([shape, *(each.shape for each in values.values())])
            if number == 1 and longest > shape > (0,):
                raise too_rough(max(values.values(), key=len), shape[0])
            results.append(np.full((*batch, *longest), -1.0 if number == 1 else 0.0))
            for index, each in values.items():
                results[-1][index + tuple(map(slice, each.shape))] = each  # type: ignore[index]
        return [*map(xp.asarray, results)]


def backward(
    evaluate: Evaluate, inputs: Inputs, kinds: int, cotangents: Sequence[Array], box: bool, weights: bool
) -> list[Array]:
    """The gradients for positions, box and weights, in their shapes. Those not wanted are left 0."""
    positions = inputs.positions
    by_box, by_weight = np.zeros(inputs.box.shape), np.zeros(positions.shape[:-1])
    with device_of(positions):
        by_position = backend_of(positions).xp.empty(positions.shape, positions.dtype)
        cotangents = [host_numbers(each, "cotangent") for each in cotangents]
        for index, particles, others in _clouds(inputs, kinds):
            found = evaluate(particles, *others).gradients([each[index] for each in cotangents], box, weights)
            by_position[index] = particles.result(found.positions)
            if box and by_box.size and found.box is not None:
                by_box[index] = _as_given(found.box, by_box.shape[-2:])
            if weights:
                by_weight[index] = found.weights
    return [by_position, by_box, by_weight]


def _as_given(gradient: np.ndarray, shape: Shape) -> np.ndarray:
    """From the gradient for the matrix to that for a box of this shape."""
    if shape == gradient.shape:
        return gradient
    return gradient.trace() if shape == (1, 1) else gradient.diagonal().reshape(shape)
