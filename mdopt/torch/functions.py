"""From a caller's arguments to the operators. The compiler traces all of this file."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.functional import pad

from mdopt.errors import InputError
from mdopt.library import HIDDEN_PARAMETERS, NO_GRADIENT, batches, histogram, knots, sums, waves
from mdopt.library.contract import describe
from mdopt.library.particles import host_numbers, number_species
from mdopt.torch import operators

_HIDDEN = HIDDEN_PARAMETERS.format(what="a tensor", framework="PyTorch")
_UNIT_KNOTS = {size: torch.from_numpy(knots.unit_knots(size)) for size in (4, 8)}


def _holds_tensors(thing: Any) -> bool:
    return isinstance(thing, Tensor) or (isinstance(thing, (list, tuple)) and any(map(_holds_tensors, thing)))


def _real(thing: Any, name: str) -> Tensor:
    """A float64 copy, so that the caller may change the original before the backward pass."""
    if isinstance(thing, Tensor) and not thing.is_complex():
        return thing.to(torch.float64, copy=True)
    if isinstance(thing, (list, tuple)) and _holds_tensors(
        thing
    ):  # `torch.tensor` would cut their gradients off
        return torch.stack([_real(each, name).cpu() for each in thing])
    if torch.compiler.is_compiling():
        return torch.as_tensor(thing, dtype=torch.float64, device="cpu").clone()
    return torch.from_numpy(host_numbers(thing, name))


def _is_differentiated(thing: Any) -> bool:
    return isinstance(thing, Tensor) and (
        (thing.requires_grad and torch.is_grad_enabled()) or forward_ad.unpack_dual(thing).tangent is not None
    )


def _constant(thing: Any, name: str) -> Tensor:
    tensor = _real(thing, name)
    if _is_differentiated(tensor):
        raise InputError(NO_GRADIENT.format(name=name, remedy=f"{name}.detach()"))
    return tensor


def _numbered(species: Any) -> tuple[Tensor, int]:
    if not torch.compiler.is_compiling():
        try:
            types, kinds = number_species(species.tolist() if isinstance(species, Tensor) else species)
        except RuntimeError as error:
            raise InputError(
                "`species` sets the shape of the result, so `vmap` cannot map it. Give a batch: (B, N, D) positions "
                "and (B, N) species."
            ) from error
        return torch.from_numpy(types), kinds
    if isinstance(species, (list, tuple)) and not isinstance(species[0], (list, tuple)):
        labels = sorted(set(species))
        return torch.tensor([labels.index(each) for each in species]), len(labels)
    distinct, numbers = torch.unique(torch.as_tensor(species), return_inverse=True)
    return numbers, distinct.shape[0]


class _Clouds:
    """A caller's particles, as an operator takes them."""

    def __init__(self, positions: Any, box: Any, weights: Any, species: Any) -> None:
        if not isinstance(positions, Tensor) or positions.dtype not in (torch.float32, torch.float64):
            raise InputError(f"`positions` is {describe(positions)}. Give a tensor of float32 or float64.")
        box = torch.zeros((0, 0), dtype=torch.float64) if box is None else _real(box, "box")
        weights = None if weights is None else _real(weights, "weights")
        types, self.kinds = (None, 1) if species is None else _numbered(species)
        self.by_species = () if species is None else (self.kinds, self.kinds)
        self._batch, box_shape = batches.batch_shapes(
            tuple(positions.shape),
            tuple(box.shape),
            None if weights is None else tuple(weights.shape),
            None if types is None else tuple(types.shape),
        )
        self._own = (
            positions.clone(),
            box.reshape(box_shape).expand((*self._batch, *box_shape[-2:])),
            None if weights is None else weights.expand(positions.shape[:-1]),
            None if types is None else types.expand(positions.shape[:-1]),
        )

    def arguments(self, first: Tensor | None = None, second: Tensor | None = None) -> tuple[Any, ...]:
        shared = [
            None if each is None else each.expand((*self._batch, *each.shape)) for each in (first, second)
        ]
        return *self._own, *shared, self.kinds


def pair_histogram(
    positions: Tensor, box: Any, edges: Any, *, width: Any = None, weights: Any = None, species: Any = None
) -> Tensor:
    """The counts of `mdopt.pair_histogram`, on the device and in the precision of the (..., N, D) positions."""
    clouds, edges = _Clouds(positions, box, weights, species), _constant(edges, "edges")
    histogram.check_edges(tuple(edges.shape))
    width = None if width is None else _constant(width, "width")
    return operators.call("pair_histogram", *clouds.arguments(edges, width))[0]


def structure_factor(positions: Tensor, box: Any, orders: Any, *, weights: Any = None) -> Tensor:
    """The S of `mdopt.structure_factor`, on the device and in the precision of the (..., N, D) positions."""
    clouds, orders = _Clouds(positions, box, weights, None), _constant(orders, "orders")
    waves.check_orders(tuple(orders.shape), positions.shape[-1])
    return operators.call("structure_factor", *clouds.arguments(orders))[0]


def pair_sum(
    function: Callable[[Any], Any],
    derivative: Callable[[Any], Any] | None,
    positions: Tensor,
    box: Any,
    cutoff: float,
    *,
    weights: Any = None,
    species: Any = None,
) -> Tensor:
    """The total of `mdopt.pair_sum`, on the device and in the precision of the (..., N, D) positions.

    If `derivative` is None, `function` maps each of a tensor of (M,) distances to a number, and its parameters get
    gradients. With species it may return (S, S, M). Otherwise both take and return NumPy arrays.
    """
    clouds, reach = _Clouds(positions, box, weights, species), _constant(cutoff, "cutoff")
    if not callable(function):
        raise InputError(f"`function` is {describe(function)}. Give a function of the distances.")
    if derivative is None:
        return _by_rule(function, clouds, reach, positions.device, positions.dtype)
    function, derivative = _without_parameters(function), _without_parameters(derivative)
    if (
        torch.compiler.is_compiling()
    ):  # no Python function can enter an operator, but NumPy code can be traced
        traced = _through_numpy(function, derivative)
        return _by_rule(traced, clouds, reach, positions.device, torch.float64).to(positions.dtype)
    tabulated = sums.KnownFunction(function, derivative, sums.checked_cutoff(reach.tolist()))
    tabulated.table("mixed" if positions.dtype == torch.float32 else "double")  # while gradients are recorded
    return operators.Values.apply(operators.eager(tabulated.sum, batches.sum_shapes), *clouds.arguments())[0]


def _without_parameters(function: Any) -> Any:
    def checked(distances: np.ndarray) -> Any:
        try:
            values = function(distances)
        except (RuntimeError, TypeError) as error:
            if "Tensor" in str(error):  # PyTorch's own advice would be to detach it
                raise InputError(_HIDDEN) from error
            raise
        if _is_differentiated(values):
            raise InputError(_HIDDEN)
        return values

    return checked if callable(function) else function


def _through_numpy(function: Callable[[Any], Any], derivative: Any) -> Callable[[Tensor], Tensor]:
    def traced(distances: Tensor) -> Tensor:
        fixed = distances.detach()
        values, slopes = (
            torch.as_tensor(each(fixed.cpu().numpy())).to(fixed) for each in (function, derivative)
        )
        return values + torch.where(fixed > 0, slopes, 0).nan_to_num(0, 0, 0) * (distances - fixed)

    return traced


def _by_rule(
    function: Callable[[Tensor], Tensor],
    clouds: _Clouds,
    cutoff: Tensor,
    device: torch.device,
    dtype: torch.dtype,
) -> Tensor:
    if cutoff.ndim:
        raise InputError(f"`cutoff` has shape {tuple(cutoff.shape)}. Give one finite distance above 0.")
    size = 4 if dtype == torch.float32 else 8
    distances = (_UNIT_KNOTS[size] * cutoff.cpu()).to(device, dtype)
    samples = function(distances.clone())
    if not isinstance(samples, Tensor) or samples.is_complex():
        raise InputError(
            f"`function` returned {describe(samples)}. With no `derivative`, it takes and returns real tensors."
        )
    knots.check_samples(tuple(samples.shape), distances.shape[0], clouds.by_species)
    samples = samples.detach().to(dtype)
    on_knots, listed, weights = operators.call("pair_rule", *clouds.arguments(cutoff, samples))
    distances = knots.safe_knots(torch, distances, samples, size)
    total = (on_knots * function(distances.clone())).sum(-1)
    if torch.compiler.is_compiling():  # it must know that the length is neither 0 nor 1
        listed, weights = pad(listed, (0, 2), value=-1), pad(weights, (0, 2))
    if listed.shape[-1] > 0:
        total = total + knots.listed_sum(torch, function, listed, weights, distances[-1])
    return total.to(dtype)
