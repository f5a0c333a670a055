"""Densities on wave vectors, on the card. See `mesh.py` for the method.

The mesh is summed in fixed point, so the order of the threads changes no bit.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mdopt_kernels.cuda.card import INSTALL
from mdopt_kernels.cuda.program import Program, blocks_for
from mdopt_kernels.interface import Accuracy, Array, Backend, DeviceError, System, WavePullback
from mdopt_kernels.mesh import Mesh, unit_of

_BITS = 62  # of a word, which leaves one for the sign and one to spare


class CudaWaves:
    """See `interface.Waves`."""

    def __init__(
        self, backend: Backend, program: Program, orders: np.ndarray, count: int, accuracy: Accuracy
    ) -> None:
        self._backend, self._program, self._mesh = backend, program, Mesh(orders, count, accuracy)
        mesh, self._real = self._mesh, program.types["real"]
        self._complex = np.result_type(self._real, np.complex64)
        self._polynomials = backend.to_device(mesh.window.polynomials.astype(self._real))
        self._slots, self._factors, self._adjoint_factors = map(
            backend.to_device, (mesh.slots, mesh.factors, mesh.adjoint_factors)
        )
        members, size = np.argsort(mesh.slots, kind="stable"), math.prod(mesh.spectrum_shape)
        self._by_slot = [
            *map(backend.to_device, (mesh.slots[members].searchsorted(np.arange(size + 1)), members))
        ]
        self._words = 1 if accuracy == "mixed" else 2
        self._one = 2.0 ** (_BITS - (count.bit_length() if self._words == 1 else 0))
        self._known_units: tuple[Array, Array, list[float]] = None, None, []
        """With the weights and species that they were found for, since finding them waits for the card."""

    def __call__(self, system: System, positions: Array) -> tuple[Array, WavePullback]:
        xp, mesh, (count, dimensions) = self._backend.xp, self._mesh, positions.shape
        with self._program.card.active():
            units = self._units(system)
            plan = {
                "frame": np.pad(mesh.frame(system.box), ((0, 3 - dimensions), (0, 0))).ravel(),
                **{"shape": mesh.shape, "dimensions": dimensions, "width": mesh.window.width},
                "count": count,
            }
            particles = xp.ascontiguousarray(positions).copy(), system.species, system.weights
            inputs = [
                (*particles, plan | {"species": species, "unit": unit}, self._polynomials)
                for species, unit in enumerate(units)
            ]
            densities = xp.empty(shape := (len(units), len(self._slots)), np.complex128)
            for own, each, unit in zip(densities, inputs, units, strict=True):
                self._transform(self._spread(each, count), unit, own.view(np.float64))

        def pullback(cotangent: Array) -> Array:
            if cotangent.shape != shape:
                raise ValueError(
                    f"a cotangent of shape {cotangent.shape} does not fit densities of shape {shape}"
                )
            with self._program.card.active():
                gradient = xp.empty((count, dimensions), np.float64)
                cotangent = cotangent.astype(np.complex128, copy=False)
                largest = abs(cotangent).max() if cotangent.size else xp.zeros(1)
                for own, each in zip(cotangent, inputs, strict=True):
                    field = self._restore(xp.ascontiguousarray(own).view(np.float64), largest)
                    self._program.launch(
                        "gather_from_mesh", blocks_for(count), *each, field, largest, gradient
                    )
                return gradient

        return densities, pullback

    def _units(self, system: System) -> list[float]:
        """Each species has its own, so that in fixed point a light one keeps its digits beside a heavy one."""
        weights, species, count = system.weights, system.species, system.species_count
        if weights is None:
            return [1.0] * count
        known = self._known_units
        if known[0] is not weights or known[1] is not species or len(known[2]) != count:
            units = [unit_of(weights if species is None else weights * (species == k)) for k in range(count)]
            self._known_units = known = weights, species, units
        return known[2]

    def _spread(self, inputs: tuple[Any, ...], count: int) -> Array:
        xp, shape, launch = self._backend.xp, self._mesh.shape, self._program.launch
        words = xp.zeros(math.prod(shape) * self._words + 1, np.uint64)  # cleared by one launch
        totals, threads, field = (
            (words[:-1], words[-1:]),
            count * self._mesh.window.width,
            xp.empty(shape, self._real),
        )
        launch("spread_onto_mesh", blocks_for(threads), *inputs, self._one, *totals)
        launch("finish_mesh", blocks_for(field.size), *totals, field.size, self._one, field)
        return field

    def _transform(self, field: Array, unit: float, parts: Array) -> None:
        """Fills the real and imaginary `parts` of the densities."""
        xp = self._backend.xp
        spectrum = xp.empty(self._mesh.spectrum_shape, self._complex)
        try:
            self._mesh.transform_planes(xp.fft, field, spectrum)
        except ImportError as error:  # CuPy loads cuFFT when it is first used
            raise DeviceError(f"CuPy lacks cuFFT.\n{INSTALL}\n{error}") from error
        numbers = xp.ascontiguousarray(xp.fft.fft(spectrum, axis=0)).view(self._real)
        arguments = numbers, self._slots, self._factors, parts.size, unit, parts
        self._program.launch("pick_orders", blocks_for(parts.size), *arguments)

    def _restore(self, parts: Array, largest: Array) -> Array:
        xp = self._backend.xp
        spectrum = xp.empty(self._mesh.spectrum_shape, self._complex)
        numbers = spectrum.view(self._real)
        arguments = parts, largest, *self._by_slot, self._adjoint_factors, numbers.size, numbers
        self._program.launch("place_orders", blocks_for(numbers.size), *arguments)
        planes = xp.fft.ifft(spectrum, axis=0, norm="forward")
        return xp.ascontiguousarray(self._mesh.restore_planes(xp, xp.fft, planes))
