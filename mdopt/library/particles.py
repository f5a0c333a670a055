"""A caller's arrays, checked once, and results handed back on the same device in the same precision."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mdopt.errors import InputError
from mdopt.io.geometry import box_matrix
from mdopt.library.contract import describe
from mdopt.machine.devices import backend_of, device_errors, is_on_card, to_host
from mdopt.model.space import Space, enclosing_box
from mdopt.model.structure import not_finite
from mdopt.statistics.weighting import Weighting
from mdopt_kernels.cpu.few import FewPairs, search_few
from mdopt_kernels.interface import Array, Pairs, Precision, System, WavePullback, Waves, channel_of

Found = Pairs | FewPairs
NO_BOX = np.zeros((0, 0))
"""Stands for None where an array is needed."""


def real_array(thing: Any, name: str) -> Array:
    """A NumPy or CuPy array of real numbers, which may share memory with `thing`."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError):
        array = thing if is_on_card(thing) else np.asarray(thing)
        if array.dtype.kind in "fiub":
            return array
    raise InputError(
        f"`{name}` is {describe(thing)}. Give real numbers in a NumPy or CuPy array; "
        "for tensors, use mdopt.torch or mdopt.jax."
    )


def host_numbers(thing: Any, name: str) -> np.ndarray:
    """A float64 copy on the host."""
    return np.array(to_host(real_array(thing, name)), float)


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[1] not in (2, 3):
        remedy = "Transpose them to" if len(shape) == 2 and shape[0] in (2, 3) else "Give"
        raise InputError(f"the positions have shape {shape}. {remedy} (N, 3), or (N, 2) in two dimensions.")


class Species(NamedTuple):
    types: np.ndarray
    """Each particle's place among the sorted distinct labels."""
    kinds: int


def number_species(species: Any) -> Species:
    labels = np.asarray(to_host(species))
    try:
        distinct, types = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("`species` cannot be sorted. Give only names, or only numbers.") from None
    return Species(types.astype(np.int32).reshape(labels.shape), max(len(distinct), 1))


@functools.lru_cache(64)
def _matrix(box: bytes, shape: tuple[int, ...], dimensions: int) -> np.ndarray:
    return box_matrix(np.frombuffer(box).reshape(shape), dimensions, "`box`")


@functools.lru_cache(64)
def _check_reach(cutoff: float, box: bytes, shape: tuple[int, int]) -> None:
    Space(np.frombuffer(box).reshape(shape[1], -1), shape[0]).check_cutoff(cutoff, "the pair search")


def device_of(array: Array) -> contextlib.AbstractContextManager[None]:
    """Within it, the array's card is the current one, and a device's failures are mdopt's errors."""
    return _on_card(array.device) if is_on_card(array) else device_errors()


@contextlib.contextmanager
def _on_card(card: Any) -> Iterator[None]:
    with device_errors(), card:
        yield


class Particles:
    """float32 positions mean `mixed` precision and float32 results; all others mean float64 throughout."""

    def __init__(self, positions: Any, box: Any, weights: Any = None, species: Any = None) -> None:
        self._positions = positions = real_array(positions, "positions")
        check_shape(positions.shape)
        self.backend, self.shape = backend_of(positions), positions.shape
        self.precision: Precision = "mixed" if positions.dtype == np.float32 else "double"
        self._dtype = np.float32 if self.precision == "mixed" else np.float64
        box, types, count = NO_BOX if box is None else host_numbers(box, "box"), None, 1
        self.is_open = box.shape == NO_BOX.shape
        """Then `system.box` means nothing."""
        box = np.ones(1) if self.is_open else box
        self.channels = np.array(0)
        """The channel of each entry of a result: (S, S) if there are species, and otherwise ()."""
        if species is not None:
            types, count = species if isinstance(species, Species) else number_species(species)
            if types.shape != self.shape[:1]:
                raise InputError(
                    f"`species` has shape {types.shape}. Give one name or number for each of {self.shape[0]:,}."
                )
            self.channels = channel_of(np.arange(count)[:, None], np.arange(count))
        with self.on_device():
            self.system = System(
                _matrix(box.tobytes(), box.shape, self.shape[1]),
                self.backend.to_device(types) if types is not None and count > 1 else None,
                count,
                None if weights is None else self._weights(weights),
            )

    @functools.cached_property
    def _weighting(self) -> Weighting:
        return Weighting(self.backend, self.system.species, self.system.species_count, self.system.weights)

    def _weights(self, weights: Any) -> Array:
        weights = real_array(weights, "weights")
        if weights.shape != self.shape[:1]:
            raise InputError(f"`weights` has shape {weights.shape}. Give one for each of {self.shape[0]:,}.")
        if not np.isfinite(weights).all():
            raise InputError(f"the weight of particle {int(np.isfinite(weights).argmin())} is not finite.")
        if is_on_card(weights) and is_on_card(self._positions):
            return weights.astype(np.float64)
        return self.backend.to_device(host_numbers(weights, "weights"))

    def on_device(self) -> contextlib.AbstractContextManager[None]:
        return device_of(self._positions)

    def search(self, cutoff: float, precision: Precision | None = None) -> Found:
        """The result holds its own copy of the positions."""
        if not self.is_open:
            _check_reach(cutoff, self.system.box.tobytes(), self.shape)
        with self._finite() as positions:
            system = (
                replace(self.system, box=enclosing_box(positions, cutoff)) if self.is_open else self.system
            )
            few = None if is_on_card(positions) else search_few(system, positions, cutoff)
            return few or self._weighting.search(system.box, positions, cutoff, precision or self.precision)

    def unweighted(self) -> "Particles":
        """The same points, all alike."""
        return Particles(self._positions, None if self.is_open else self.system.box)

    def densities(self, waves: Waves) -> tuple[Array, WavePullback]:
        with self._finite() as positions:
            return waves(self.system, positions)

    def host_positions(self) -> np.ndarray:
        """(N, D) float64, as they are now."""
        return np.asarray(to_host(self._positions), float)

    def by_channel(self, cotangent: np.ndarray) -> np.ndarray:
        """(channels, ...): the adjoint of `rows[self.channels]`."""
        if not self.channels.ndim:
            return cotangent[None]
        rows = np.zeros((self.system.channels, *cotangent.shape[2:]))
        np.add.at(rows, self.channels, cotangent)
        return rows

    @contextlib.contextmanager
    def _finite(self) -> Iterator[Array]:
        """The positions, for a kernel that refuses any that are not finite."""
        positions = self.backend.xp.ascontiguousarray(self._positions, dtype=np.float64)
        if (
            is_on_card(positions) and not self.backend.xp.isfinite(positions).all()
        ):  # a search there says so later
            raise not_finite(to_host(positions))
        try:
            yield positions
        except FloatingPointError:
            raise not_finite(to_host(positions)) from None

    def result(self, array: Any) -> Array:
        """From the host or the device to the positions' device and precision."""
        array = self.backend.xp.asarray(array).astype(self._dtype, copy=False)
        return array if is_on_card(array) else array[()]


def checked_cotangent(cotangent: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = host_numbers(cotangent, "cotangent")
    if array.shape != shape:
        raise InputError(f"the cotangent has shape {array.shape}. Give that of the value, {shape}.")
    return array
