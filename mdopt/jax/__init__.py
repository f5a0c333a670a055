"""The pair functions for JAX: reverse mode, first order, under `jit` and `vmap` and in batches."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

try:
    import jax
except ModuleNotFoundError as error:
    raise ImportError('mdopt.jax needs JAX. In mdopt\'s checkout: pip install ".[jax]"') from error

import jax.numpy as jnp

from mdopt.errors import InputError
from mdopt.io.geometry import box_matrix
from mdopt.jax.operators import apply, is_traced
from mdopt.library import EXACT_COUNTS, HIDDEN_PARAMETERS, batches, histogram, knots, sums, waves
from mdopt.library.batches import Evaluate, Inputs, Shapes
from mdopt.library.contract import describe
from mdopt.library.particles import NO_BOX, host_numbers, number_species

__all__ = ["pair_histogram", "pair_sum", "structure_factor"]


def _real(thing: Any, name: str) -> Any:
    """Only what is traced passes through JAX, which might round the rest to float32."""
    if thing is None:
        return None
    return jnp.asarray(thing) if is_traced(thing) else host_numbers(thing, name)


def _require_fixed(name: str, argument: Any) -> None:
    if is_traced(argument):
        raise InputError(f"`{name}` cannot be traced by JAX. Give plain numbers or a NumPy array.")


def _spread(array: Any, shape: tuple[int, ...]) -> Any:
    return (np if isinstance(array, np.ndarray) else jnp).broadcast_to(array, shape)


class _Clouds:
    """A caller's particles, as an operator takes them."""

    def __init__(self, positions: Any, box: Any, weights: Any, species: Any) -> None:
        self.positions = positions = jnp.asarray(positions)
        if positions.dtype not in (np.float32, np.float64):
            raise InputError(f"`positions` is an array of {positions.dtype}. Give float32 or float64.")
        _require_fixed("species", species)
        box, weights = _real(NO_BOX if box is None else box, "box"), _real(weights, "weights")
        types, self._kinds = (None, 1) if species is None else number_species(species)
        self.by_species = () if species is None else (self._kinds, self._kinds)
        shapes = (None if each is None else each.shape for each in (weights, types))
        self._batch, box_shape = batches.batch_shapes(positions.shape, box.shape, *shapes)
        if (
            not is_traced(box) and box.ndim <= 2 and box.shape != NO_BOX.shape
        ):  # refuses a bad one now, not inside a compiled function
            box_matrix(box, positions.shape[-1], "`box`")
        each = [None if row is None else _spread(row, positions.shape[:-1]) for row in (weights, types)]
        self._own = positions, _spread(box.reshape(box_shape), self._batch + box_shape[-2:]), *each

    def apply(self, evaluate: Evaluate, shapes: Shapes, refusal: str = "", **others: Any) -> list[jax.Array]:
        """The values. `others` are the evaluation's arguments, and `refusal` says why there is no gradient."""
        shared = [
            None if each is None else _spread(each, self._batch + each.shape) for each in others.values()
        ]
        inputs = Inputs(*self._own, *shared)
        room = knots.room(self.positions.shape[-2]) if is_traced(inputs) else 0
        return apply(evaluate, inputs, self._kinds, shapes(inputs, self.by_species, room), [*others], refusal)


def pair_histogram(
    positions: Any, box: Any, edges: Any, *, width: Any = None, weights: Any = None, species: Any = None
) -> jax.Array:
    """The counts of `mdopt.pair_histogram`, for (..., N, D) positions. Everything but `species` may be traced."""
    clouds, edges, width = (
        _Clouds(positions, box, weights, species),
        _real(edges, "edges"),
        _real(width, "width"),
    )
    histogram.check_edges(edges.shape)
    if not is_traced(edges, width):
        histogram.edges_and_widths(edges, width)  # refuses bad ones now, not inside a compiled function
    refusal = EXACT_COUNTS if isinstance(width, np.ndarray) and not width.any() else ""
    return clouds.apply(histogram.counts, batches.histogram_shapes, refusal, edges=edges, width=width)[0]


def structure_factor(positions: Any, box: Any, orders: Any, *, weights: Any = None) -> jax.Array:
    """The S of `mdopt.structure_factor`, for (..., N, D) positions."""
    clouds, orders = _Clouds(positions, box, weights, None), _real(orders, "orders")
    waves.check_orders(orders.shape, clouds.positions.shape[-1])
    return clouds.apply(waves.Power, batches.power_shapes, orders=orders)[0]


def pair_sum(
    function: Callable[[Any], Any],
    derivative: Callable[[Any], Any] | None,
    positions: Any,
    box: Any,
    cutoff: float,
    *,
    weights: Any = None,
    species: Any = None,
) -> jax.Array:
    """The total of `mdopt.pair_sum`, for (..., N, D) positions. `cutoff` and `species` cannot be traced.

    If `derivative` is None, `function` maps each of a JAX array of (M,) distances to a number, and what it closes
    over gets gradients. With species it may return (S, S, M). Otherwise both take and return NumPy arrays.
    """
    _require_fixed("cutoff", cutoff)
    clouds = _Clouds(positions, box, weights, species)
    if not callable(function):
        raise InputError(f"`function` is {describe(function)}. Give a function of the distances.")
    if derivative is None:
        return _by_rule(function, clouds, sums.checked_cutoff(cutoff))
    tabulated = sums.KnownFunction(_without_parameters(function), _without_parameters(derivative), cutoff)
    # Tabulate while tracing: by the time a compiled function runs, a closure may hold other values.
    with jax.ensure_compile_time_eval():
        tabulated.table("mixed" if clouds.positions.dtype == np.float32 else "double")
    return clouds.apply(tabulated.sum, batches.sum_shapes)[0]


def _without_parameters(function: Any) -> Any:
    def checked(distances: np.ndarray) -> Any:
        if is_traced(values := function(distances)):
            raise InputError(HIDDEN_PARAMETERS.format(what="a traced value", framework="JAX"))
        return values

    return checked if callable(function) else function


def _by_rule(function: Callable[[jax.Array], jax.Array], clouds: _Clouds, cutoff: float) -> jax.Array:
    dtype = clouds.positions.dtype
    distances = jnp.asarray(knots.unit_knots(dtype.itemsize) * cutoff, dtype)
    samples = function(distances)
    if not isinstance(samples, jax.Array) or jnp.iscomplexobj(samples):
        raise InputError(
            f"`function` returned {describe(samples)}. With no `derivative`, it takes and returns real JAX arrays."
        )
    knots.check_samples(samples.shape, len(distances), clouds.by_species)
    samples = jax.lax.stop_gradient(samples).astype(dtype)
    on_knots, listed, products = clouds.apply(
        knots.Rule, batches.rule_shapes, cutoff=np.array(cutoff), samples=samples
    )
    distances = knots.safe_knots(jnp, distances, samples, dtype.itemsize)
    total = (on_knots * function(distances)).sum(-1)
    add = functools.partial(knots.listed_sum, jnp, function, listed, products, distances[-1])
    needed = (jax.lax.stop_gradient(listed) >= 0).any()
    if is_traced(needed):
        total = total + jax.lax.cond(needed, jax.checkpoint(add), lambda: jnp.zeros_like(total))
    elif needed:
        total = total + add()
    return total.astype(dtype)
