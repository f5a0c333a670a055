"""The pair functions as registered operators, `torch.ops.mdopt.*`, with their rules for autograd and `vmap`.

Every operator takes the tensors of `batches.Inputs` and the number of species, and returns a list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from mdopt.library import FORWARD_MODE, SECOND_DERIVATIVE, batches, histogram, knots, waves
from mdopt.library.batches import DIFFERENTIABLE, Evaluate, Inputs, Shape, Shapes
from mdopt.torch.arrays import to_array, to_tensor

_INPUTS = "Tensor positions, Tensor box, Tensor? weights, Tensor? types, Tensor? first, Tensor? second, SymInt kinds"
_COTANGENTS = (
    "bool for_box, bool for_weights, Tensor cotangent, Tensor? by_distance=None, Tensor? by_product=None"
)
_TENSORS = len(Inputs._fields)


@dataclass(frozen=True)
class Operator:
    forward: Callable[..., list[Tensor]]
    """Of the inputs and `kinds`."""
    backward: Callable[..., tuple[Tensor, ...]]
    """Of those, whether the gradients for box and weights are wanted, and the cotangents."""


def _layout(shapes: Shapes, inputs: Inputs, kinds: int, length: Any) -> list[Shape]:
    return shapes(inputs, () if inputs.types is None else (kinds, kinds), length)


def _value_type(inputs: Inputs, evaluate: Evaluate) -> torch.dtype:
    """A rule has the precision of its function."""
    return (inputs.second if evaluate is knots.Rule else inputs.positions).dtype


def _like(inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
    """What gives each gradient its device and precision."""
    return inputs.positions, inputs.box, inputs.box if inputs.weights is None else inputs.weights


def eager(evaluate: Evaluate, shapes: Shapes) -> Operator:
    """Plain functions, which the compiler cannot take."""

    def forward(*arguments: Any) -> list[Tensor]:
        inputs, kinds = Inputs(*arguments[:_TENSORS]), arguments[_TENSORS]
        arrays, layout = Inputs(*map(to_array, inputs)), _layout(shapes, inputs, kinds, 0)
        values = batches.forward(evaluate, arrays, kinds, layout)
        return [to_tensor(each, inputs.positions.device, _value_type(inputs, evaluate)) for each in values]

    def backward(*arguments: Any) -> tuple[Tensor, ...]:
        inputs, (kinds, box, weights, *given) = Inputs(*arguments[:_TENSORS]), arguments[_TENSORS:]
        arrays = Inputs(*map(to_array, inputs))
        cotangents = [to_array(each) for each in given if each is not None]
        found = zip(
            batches.backward(evaluate, arrays, kinds, cotangents, box, weights), _like(inputs), strict=True
        )
        return tuple(to_tensor(each, like.device, like.dtype) for each, like in found)

    return Operator(forward, backward)


def _padded_rule_shapes(inputs: Inputs, by_species: Shape, room: Any) -> list[Shape]:
    return batches.rule_shapes(inputs, by_species, knots.room(inputs.positions.shape[-2]))


def _registered(name: str, evaluate: Evaluate, shapes: Shapes) -> Operator:
    plain = eager(evaluate, shapes)
    forward = torch.library.custom_op(
        f"mdopt::{name}", plain.forward, mutates_args=(), schema=f"({_INPUTS}) -> Tensor[]"
    )
    backward = torch.library.custom_op(
        f"mdopt::{name}_backward",
        plain.backward,
        mutates_args=(),
        schema=f"({_INPUTS}, {_COTANGENTS}) -> (Tensor, Tensor, Tensor)",
    )
    operator = Operator(forward, backward)

    @forward.register_fake
    def _(*arguments: Any) -> list[Tensor]:
        inputs = Inputs(*arguments[:_TENSORS])
        length = torch.library.get_ctx().new_dynamic_size() if shapes is batches.rule_shapes else 0
        batch, dtype = inputs.positions.shape[:-2], _value_type(inputs, evaluate)
        layout = _layout(shapes, inputs, arguments[_TENSORS], length)
        return [inputs.positions.new_empty((*batch, *shape), dtype=dtype) for shape in layout]

    @backward.register_fake
    def _(*arguments: Any) -> tuple[Tensor, ...]:
        positions, box, weights = _like(Inputs(*arguments[:_TENSORS]))
        return (
            positions.new_empty(positions.shape),
            box.new_empty(box.shape),
            weights.new_empty(positions.shape[:-1]),
        )

    forward.register_autograd(
        lambda ctx, cotangents: _pull_back(ctx, cotangents, ctx.needs_input_grad),
        setup_context=lambda ctx, inputs, output: _remember(ctx, operator, inputs),
    )
    return operator


def _remember(context: Any, operator: Operator, arguments: Sequence[Any]) -> None:
    context.operator, context.kinds = operator, arguments[_TENSORS]
    context.save_for_backward(*arguments[:_TENSORS])


def _pull_back(
    context: Any, cotangents: Sequence[Tensor], needed: Sequence[bool]
) -> tuple[Tensor | None, ...]:
    """One gradient or None for each argument of the operator."""
    found = _Gradients.apply(
        context.operator, *context.saved_tensors, context.kinds, *needed[1:3], *cotangents
    )
    chosen = [each if need else None for each, need in zip(found, needed[:DIFFERENTIABLE], strict=True)]
    return *chosen, *[None] * (_TENSORS + 1 - DIFFERENTIABLE)


def _mapped(function: Any, size: int, axes: Sequence[Any], arguments: Sequence[Any]) -> tuple[Any, Any]:
    """The rule for `vmap`: its axis becomes the first of the batch."""

    def lead(argument: Any, axis: Any) -> Any:
        if not isinstance(argument, Tensor):
            return argument
        return argument.expand(size, *argument.shape) if axis is None else argument.movedim(axis, 0)

    outputs = function.apply(*map(lead, arguments, axes))
    return outputs, (0,) * len(outputs)


class Values(torch.autograd.Function):
    """An operator as `torch.func` needs it, whose transforms do not take a registered gradient."""

    @staticmethod
    def forward(operator: Operator, *arguments: Any) -> tuple[Tensor, ...]:
        return tuple(operator.forward(*arguments))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _remember(context, inputs[0], inputs[1:])

    @staticmethod
    def backward(context: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
        return None, *_pull_back(context, cotangents, context.needs_input_grad[1:])

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise NotImplementedError(FORWARD_MODE)

    @staticmethod
    def vmap(info: Any, axes: Any, operator: Operator, *arguments: Any) -> Any:
        # The compiler cannot map a tensor whose length depends on the data.
        if operator is _OPERATORS["pair_rule"] and torch.compiler.is_compiling():
            operator = _OPERATORS["padded_pair_rule"]
        return _mapped(Values, info.batch_size, axes, (operator, *arguments))


class _Gradients(torch.autograd.Function):
    """Autograd sees them depend on all inputs, and so asks for a second derivative rather than assuming zero."""

    @staticmethod
    def forward(operator: Operator, *arguments: Any) -> tuple[Tensor, ...]:
        return tuple(operator.backward(*arguments))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Any) -> None:
        pass

    @staticmethod
    def backward(context: Any, *cotangents: Any) -> Any:
        raise NotImplementedError(SECOND_DERIVATIVE)

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        raise NotImplementedError(SECOND_DERIVATIVE)

    @staticmethod
    def vmap(info: Any, axes: Any, *arguments: Any) -> Any:
        return _mapped(_Gradients, info.batch_size, axes, arguments)


_PARTS: dict[str, tuple[Evaluate, Shapes]] = {
    "pair_histogram": (histogram.counts, batches.histogram_shapes),
    "pair_rule": (knots.Rule, batches.rule_shapes),
    "padded_pair_rule": (knots.Rule, _padded_rule_shapes),
    "structure_factor": (waves.Power, batches.power_shapes),
}
_OPERATORS = {name: _registered(name, *parts) for name, parts in _PARTS.items()}


@torch.compiler.allow_in_graph  # only the compiler's second stage can follow `Values` under `torch.func`
def call(name: str, *arguments: Any) -> tuple[Tensor, ...]:
    return Values.apply(_OPERATORS[name], *arguments)
