"""Densities on wave vectors, on the CPU. See `mesh.py` for the method.

Every mesh point receives its particles in the same order on any number of threads, so floating-point sums have the
same bits: the sort is stable, and the even slabs, whose windows cannot meet, are all spread before the odd ones.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy import fft

from mdopt_kernels.cpu import spreading
from mdopt_kernels.cpu.spreading import TILE_BITS, Tiling
from mdopt_kernels.cpu.workers import Workers
from mdopt_kernels.interface import Accuracy, System, WavePullback
from mdopt_kernels.mesh import Mesh, unit_of

_FFT_BLOCK = 2**17  # numbers in one call: few enough to stay in the cache from one axis to the next
_BLOCK = 2**15  # particles or orders in one task
_SHARED_FROM = 2**18  # mesh points: with fewer, waking other threads costs more than they do
_NO_SPECIES, _NO_WEIGHTS = np.empty(0, np.int32), np.empty(0)


def _plain(array: np.ndarray) -> np.ndarray:
    """As the kernels were compiled for."""
    return np.require(array, requirements=["C", "A", "W"])


class CpuWaves:
    """See `interface.Waves`."""

    def __init__(self, orders: np.ndarray, count: int, accuracy: Accuracy, workers: Workers) -> None:
        self._mesh = mesh = Mesh(orders, count, accuracy)
        (x, y, z), width, self._real = mesh.shape, mesh.window.width, np.dtype(mesh.window.real)
        self._complex = np.result_type(self._real, np.complex64)
        self._workers = workers if x * y * z >= _SHARED_FROM else Workers(1)
        tiles = x // (2 * width) * 2, (y >> TILE_BITS[0]) + 1, (z >> TILE_BITS[1]) + 1
        self._tiling = Tiling((x, y, z), tiles, width / 2 - 1)
        self._window = mesh.window.polynomials.astype(self._real), (0,) * width, (0,) * min(width, y)
        self._variant = f"{accuracy}_{orders.shape[1]}d"
        # An odd number of rows keeps the planes of one window from competing for the same lines of the cache.
        self._padded = x, (y + min(width, y) - 1) | 1, z + width

    def __call__(self, system: System, positions: np.ndarray) -> tuple[np.ndarray, WavePullback]:
        frame, unit = self._mesh.frame(system.box), 1.0 if system.weights is None else unit_of(system.weights)
        places, rows, slabs = self._sort(system, _plain(positions), frame, unit)
        densities = np.empty((system.species_count, len(self._mesh.slots)), complex)
        for own, bounds in zip(densities, slabs, strict=True):
            self._pick(self._transform(self._spread(places, bounds)), unit, own)

        def pullback(cotangent: np.ndarray) -> np.ndarray:
            cotangent = _plain(cotangent)
            slopes, size = np.empty((len(places), 3), self._real), unit_of(cotangent.view(float))
            for own, bounds in zip(cotangent, slabs, strict=True):
                own_rows = slice(bounds[0], bounds[-1])
                self._gather(self._restore(self._deposit(own, size)), places[own_rows], slopes[own_rows])
            gradient, to_space = np.empty(positions.shape), frame * self._mesh.shape * (unit * size)
            unsort = spreading.unsort[self._real.char]
            self._in_blocks(
                len(rows), _BLOCK, lambda part: unsort(rows[part], slopes, to_space, gradient[part])
            )
            return gradient

        return densities, pullback

    def _in_blocks(self, count: int, size: int, task: Callable[[slice], object]) -> None:
        size = max(size, 1)
        self._workers.map(lambda number: task(slice(number * size, (number + 1) * size)), -(-count // size))

    def _sort(
        self, system: System, positions: np.ndarray, frame: np.ndarray, unit: float
    ) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """(N, 4) sorted places and weights; each particle's row there; and the bounds of each species' slabs."""
        count, tiling, workers = len(positions), self._tiling, self._workers
        species = _NO_SPECIES if system.species is None else _plain(system.species)
        weights = _NO_WEIGHTS if system.weights is None else _plain(system.weights)
        tiles, slabs = system.species_count * math.prod(tiling.tiles), tiling.tiles[0]
        shares = min(workers.count, count // max(tiles, _BLOCK // 8) + 1)
        parts = [slice(count * k // shares, count * (k + 1) // shares) for k in range(shares)]
        rows, populations = np.empty(count, np.int32), np.zeros((shares, tiles), np.int32)

        def locate(k: int) -> bool:
            part = parts[k]
            return spreading.locate["d"](
                positions[part], species[part], frame, tiling, rows[part], populations[k]
            )

        if not all(workers.map(locate, shares)):
            raise FloatingPointError("a coordinate is not finite")
        free = np.cumsum(populations.T, dtype=np.int32).reshape(tiles, shares).T - populations
        bounds = np.append(free[0, :: tiles // (system.species_count * slabs)], count)
        free, places = np.ascontiguousarray(free), np.empty((count, 4))

        def sort(k: int) -> None:
            part = parts[k]
            spreading.sort["d"](
                positions[part], weights[part], unit, frame, tiling, rows[part], free[k], places
            )

        workers.map(sort, shares)
        return places, rows, [bounds[k : k + slabs + 1] for k in range(0, len(bounds) - 1, slabs)]

    def _spread(self, places: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        mesh, spread = np.zeros(self._padded, self._real), spreading.spread[self._variant]
        slabs = [places[start:stop] for start, stop in itertools.pairwise(bounds.tolist())]
        self._workers.map(lambda k: spread(slabs[2 * k], *self._window, mesh), len(slabs) // 2)
        self._workers.map(lambda k: spread(slabs[2 * k + 1], *self._window, mesh), len(slabs) // 2)
        return mesh

    def _gather(self, mesh: np.ndarray, places: np.ndarray, slopes: np.ndarray) -> None:
        gather = spreading.gather[self._variant]
        size = _BLOCK // len(self._window[2])
        self._in_blocks(
            len(places), size, lambda part: gather(places[part], *self._window, mesh, slopes[part])
        )

    def _transform(self, mesh: np.ndarray) -> np.ndarray:
        (x, y, z), spectrum = self._mesh.shape, np.empty(self._mesh.spectrum_shape, self._complex)

        def transform(part: slice) -> None:
            planes = mesh[part]
            planes[:, : planes.shape[1] - y] += planes[:, y:]
            planes[:, :y, : planes.shape[2] - z] += planes[:, :y, z:]
            self._mesh.transform_planes(planes[:, :y, :z], spectrum[part])

        self._in_blocks(x, _FFT_BLOCK // (y * z), transform)
        self._along_x(spectrum, fft.fft, "backward")
        return spectrum

    def _restore(self, spectrum: np.ndarray) -> np.ndarray:
        (x, y, z), mesh = self._mesh.shape, np.empty(self._padded, self._real)

        def restore(part: slice) -> None:
            planes = mesh[part]
            planes[:, :y, :z] = self._mesh.restore_planes(spectrum[part])
            planes[:, :y, z:] = planes[:, :y, : planes.shape[2] - z]
            planes[:, y:] = planes[:, : planes.shape[1] - y]

        self._along_x(spectrum, fft.ifft, "forward")
        self._in_blocks(x, _FFT_BLOCK // (y * z), restore)
        return mesh

    def _along_x(self, spectrum: np.ndarray, transform: Callable[..., np.ndarray], norm: str) -> None:
        lines = spectrum.reshape(len(spectrum), -1)

        def in_place(part: slice) -> None:
            lines[:, part] = transform(lines[:, part], axis=0, norm=norm, overwrite_x=True)

        self._in_blocks(lines.shape[1], _FFT_BLOCK // len(lines), in_place)

    def _pick(self, spectrum: np.ndarray, unit: float, out: np.ndarray) -> None:
        pick, flat, slots, factors = (
            spreading.pick[self._real.char],
            spectrum.ravel(),
            self._mesh.slots,
            self._mesh.factors,
        )
        self._in_blocks(
            len(out), _BLOCK, lambda part: pick(flat, slots[part], factors[part], unit, out[part])
        )

    def _deposit(self, cotangent: np.ndarray, size: float) -> np.ndarray:
        """On one thread, since orders may repeat."""
        mesh, spectrum = self._mesh, np.zeros(self._mesh.spectrum_shape, self._complex)
        spreading.deposit[self._real.char](
            cotangent, mesh.slots, mesh.adjoint_factors, 1 / size, spectrum.ravel()
        )
        return spectrum
