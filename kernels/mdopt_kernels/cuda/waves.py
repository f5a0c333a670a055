"""Densities on wave vectors, on the card. See `mesh.py` for the method.

The mesh is summed in fixed point, so the order of the threads changes no bit.
"""

from __future__ import annotations

import functools
import math

import numpy as np

from mdopt_kernels.cuda.card import INSTALL, DeviceMemoryError
from mdopt_kernels.cuda.program import Program, blocks_for
from mdopt_kernels.interface import Accuracy, Array, Backend, DeviceError, System, WavePullback
from mdopt_kernels.mesh import Mesh, unit_of

_BITS = 62  # of a word, which leaves one for the sign and one to spare
_BATCH = (
    2**23
)  # points of the meshes that share their launches: with more, memory matters and launches do not
_MOST_POINTS = 2**31 - 1  # CuPy gives cuFFT its sizes as 32-bit integers
_MOST_BLOCKS = 1024  # of the search for the largest cotangent


class CudaWaves:
    """See `interface.Waves`. One call of cuFFT gives each mesh's whole spectrum."""

    def __init__(
        self, backend: Backend, program: Program, orders: np.ndarray, count: int, accuracy: Accuracy
    ) -> None:
        self._backend, self._program, self._mesh = backend, program, Mesh(orders, count, accuracy)
        mesh, self._real = self._mesh, program.types["real"]
        self._shape = [size for size in mesh.shape if size > 1]
        if (points := math.prod(mesh.shape)) > _MOST_POINTS:
            raise DeviceMemoryError(
                f"these waves need a mesh of {points:,} points, and the GPU transforms fewer than 2³¹.\n"
                "Leave out the shortest waves, or use `--device cpu`."
            )
        self._polynomials = backend.to_device(mesh.window.polynomials.astype(self._real))
        self._slots, self._factors = map(backend.to_device, (self._slots_of(*mesh.indices), mesh.factors))
        self._words = 1 if accuracy == "mixed" else 2
        self._one = 2.0 ** (_BITS - (count.bit_length() if self._words == 1 else 0))
        self._known_units: tuple[Array, Array, Array] = None, None, None
        """With the weights and species that they were found for, since finding them waits for the card."""

    def _slots_of(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The places of these orders in a flattened spectrum."""
        planes, rows, length = self._mesh.shape
        return (x % planes * rows + y % rows) * (length // 2 + 1) + z

    @functools.cached_property
    def _entries(self) -> list[Array]:
        """For `place_orders`. cuFFT wants the plane z = 0 to be Hermitian, so opposite orders get half each."""
        mesh, (x, y, z) = self._mesh, self._mesh.indices
        (planes, rows, length), flat = mesh.shape, np.flatnonzero(z == 0)
        factors = mesh.adjoint_factors * np.where(z == 0, 0.5, 1)[:, None]
        slots = np.append(self._slots_of(x, y, z), self._slots_of(-x[flat], -y[flat], z[flat]))
        members, factors = np.append(np.arange(len(z)), flat), np.vstack([factors, factors[flat] * [1, -1]])
        order = np.argsort(slots, kind="stable")
        starts = slots[order].searchsorted(np.arange(planes * rows + 1) * (length // 2 + 1))
        return [*map(self._backend.to_device, (starts, slots[order], members[order], factors[order]))]

    def __call__(self, system: System, positions: Array) -> tuple[Array, WavePullback]:
        xp, mesh, (count, dimensions) = self._backend.xp, self._mesh, positions.shape
        plan = {
            "frame": np.pad(mesh.frame(system.box), ((0, 3 - dimensions), (0, 0))).ravel(),
            **{"shape": mesh.shape, "dimensions": dimensions, "width": mesh.window.width, "count": count},
        }
        shape, most = (system.species_count, len(self._slots)), max(_BATCH // math.prod(mesh.shape), 1)
        batches = [slice(first, min(first + most, shape[0])) for first in range(0, shape[0], most)]

        def inputs(own: slice) -> tuple[object, ...]:
            batch = {"first_species": own.start, "meshes": own.stop - own.start}
            return system.species, system.weights, plan | batch, self._polynomials

        with self._program.card.active():
            positions, copies = xp.ascontiguousarray(positions), xp.empty(positions.shape, np.float64)
            units, densities = self._units(system), xp.empty(shape, np.complex128)
            for own in batches:
                own_units = None if units is None else units[own]
                fields = self._spread(positions, inputs(own), own_units, own.stop - own.start, copies)
                self._transform(fields, own_units, densities[own])

        def pullback(cotangent: Array) -> Array:
            if cotangent.shape != shape:
                raise ValueError(
                    f"a cotangent of shape {cotangent.shape} does not fit densities of shape {shape}"
                )
            with self._program.card.active(), self._program.card.slate.lent(1) as words:
                cotangent = xp.ascontiguousarray(cotangent.astype(np.complex128, copy=False))
                gradient, unit = xp.empty(copies.shape, np.float64), xp.empty(1, np.float64)
                largest, blocks = words.view(np.int32), max(blocks_for(count), 1)
                for own in batches:
                    fields = self._restore(cotangent[own], largest, unit)
                    arguments = copies, *inputs(own), fields, unit, largest, gradient
                    self._program.launch("gather_from_mesh", blocks, *arguments)
            return gradient

        return densities, pullback

    def _units(self, system: System) -> Array | None:
        """Each species has its own, so that in fixed point a light one keeps its digits beside a heavy one."""
        weights, species, count = system.weights, system.species, system.species_count
        if weights is None:
            return None
        known = self._known_units
        if known[0] is not weights or known[1] is not species or len(known[2]) != count:
            units = [unit_of(weights if species is None else weights * (species == k)) for k in range(count)]
            self._known_units = known = weights, species, self._backend.to_device(np.array(units))
        return known[2]

    def _spread(
        self, positions: Array, inputs: tuple[object, ...], units: Array | None, meshes: int, copies: Array
    ) -> Array:
        launch, fields = self._program.launch, self._backend.xp.empty((meshes, *self._shape), self._real)
        with self._program.card.slate.lent(fields.size * self._words + meshes) as words:
            totals, points = (words[:-meshes], words[-meshes:]), fields.size // meshes
            blocks = blocks_for(len(positions) * self._mesh.window.width)
            launch("spread_onto_mesh", blocks, positions, *inputs, units, self._one, *totals, copies)
            launch("finish_meshes", blocks_for(points), *totals, meshes, points, self._one, fields)
        return fields

    def _transform(self, fields: Array, units: Array | None, densities: Array) -> None:
        try:
            spectra = self._backend.xp.fft.rfftn(fields, axes=tuple(range(1, fields.ndim)))
        except ImportError as error:  # CuPy loads cuFFT when it is first used
            raise DeviceError(f"CuPy lacks cuFFT.\n{INSTALL}\n{error}") from error
        (meshes, orders), numbers = densities.shape, spectra.view(self._real)
        arguments = numbers, meshes, spectra.size // meshes, self._slots, self._factors, orders, units
        self._program.launch("pick_orders", blocks_for(2 * orders), *arguments, densities.view(np.float64))

    def _restore(self, cotangent: Array, largest: Array, unit: Array) -> Array:
        """The fields of a batch, in the `unit` that this finds."""
        xp, launch, (meshes, orders) = self._backend.xp, self._program.launch, cotangent.shape
        parts, length = cotangent.view(np.float64), self._shape[-1] // 2 + 1
        spectra = xp.empty((meshes, *self._shape[:-1], length), np.result_type(self._real, np.complex64))
        launch("find_exponent", min(blocks_for(parts.size), _MOST_BLOCKS), parts, parts.size, largest)
        size = spectra.size // meshes
        arguments = parts, meshes, orders, largest, *self._entries, size, length
        launch("place_orders", blocks_for(2 * size), *arguments, spectra.view(self._real), unit)
        return xp.fft.irfftn(spectra, self._shape, tuple(range(1, spectra.ndim)), "forward")
