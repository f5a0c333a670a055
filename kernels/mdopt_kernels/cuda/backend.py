"""The back end for one CUDA card. See `interface.Backend`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from mdopt_kernels.bonded import Later
from mdopt_kernels.cuda import algebra, stepping
from mdopt_kernels.cuda.bonded import CudaBonded
from mdopt_kernels.cuda.card import INSTALL, Card
from mdopt_kernels.cuda.cells import CellList
from mdopt_kernels.cuda.layout import layout_of
from mdopt_kernels.cuda.program import Program, blocks_for
from mdopt_kernels.cuda.search import CudaPairs
from mdopt_kernels.cuda.shells import CudaShells
from mdopt_kernels.interface import (
    WHOLE,
    Accuracy,
    Array,
    Bath,
    DeviceError,
    Limits,
    Moved,
    Part,
    Precision,
    System,
    Waves,
    entropy_of,
)
from mdopt_kernels.shells import Labels, Rule

_MOST_NARROWING = 16  # in cells for a cutoff that is longer by more, a walk would meet too many strangers


def _key(seed: int, counter: int) -> np.ndarray:
    return np.random.SeedSequence(entropy_of(seed, counter)).generate_state(2, np.uint64)


class CudaBackend:
    """Raises DeviceError unless the card (by default the current one) compiles and runs a kernel."""

    name = "cuda"

    def __init__(self, card: int | None = None) -> None:
        self._card = Card(card)
        self.description, self.xp = self._card.description, self._card.cupy
        self._shared: dict[int, dict[object, CellList]] = {}
        """By the id of the positions, and then by box and precision."""
        try:
            with self._card.active():
                self._programs = {
                    "mixed": Program(self._card, "mixed"),
                    "double": Program(self._card, "double"),
                }
                self._launch = self._programs["mixed"].launch
                probe = self.xp.ones(3, np.float64)  # one of CuPy's kernels, and then one of ours
            works = self.dot(probe, probe) == 3
        except DeviceError:
            raise
        except (
            ImportError,
            OSError,
            RuntimeError,
        ) as error:  # missing headers or NVRTC have no class of their own
            raise DeviceError(f"CuPy lacks the CUDA compiler or its headers.\n{INSTALL}\n{error}") from error
        if not works:
            raise DeviceError("the GPU gives wrong sums.\nTry another card, or use `--device cpu`.")

    def to_device(self, array: np.ndarray) -> Array:
        with self._card.active():
            return self.xp.asarray(np.ascontiguousarray(array))

    def to_host(self, array: Array) -> np.ndarray:
        with self._card.active():
            return self.xp.asnumpy(array)

    def to_host_later(self, array: Array) -> Later:
        with self._card.active():
            room, fetch = self._card.outbox.reserve(*array.shape)
            room[...] = array
        return fetch

    @contextmanager
    def sharing(self, positions: Array) -> Iterator[None]:
        self._shared[id(positions)] = {}
        try:
            yield
        finally:
            self._shared.pop(id(positions), None)

    def _cells(self, system: System, positions: Array, cutoff: float, precision: Precision) -> CellList:
        count, box = len(positions), tuple(map(tuple, system.box.tolist()))
        labels = [array.shape for array in (system.species, system.weights) if array is not None]
        if positions.shape != (count, len(box)) or any(shape != (count,) for shape in labels):
            raise ValueError("the positions, box, species and weights do not have matching shapes")
        shared = self._shared.get(id(positions), {})
        cells = shared.get((box, precision))
        with self._card.active():
            if cells and cutoff <= cells.layout.cutoff <= _MOST_NARROWING * cutoff:
                return cells.reused(system, float(cutoff))
            layout = layout_of(box, count, float(cutoff), precision)
            program, positions = self._programs[layout.precision], self.xp.ascontiguousarray(positions)
            shared[box, precision] = CellList(program, layout, system, positions)
        return shared[box, precision]

    def search(
        self, system: System, positions: Array, cutoff: float, precision: Precision, part: Part = WHOLE
    ) -> CudaPairs:
        return CudaPairs(self._cells(system, positions, cutoff, precision), system.channels, part)

    def shells(
        self, box: np.ndarray, positions: Array, labels: Labels, rules: Sequence[Rule], precision: Precision
    ) -> CudaShells:
        system, reach = System(box, labels.species, labels.species_count), max(rule.reach for rule in rules)
        cells = self._cells(system, positions, reach, precision)
        with self._card.active():
            return CudaShells(cells, box, self.xp.ascontiguousarray(positions), labels, rules)

    def waves(self, orders: np.ndarray, count: int, accuracy: Accuracy) -> Waves:
        from mdopt_kernels.cuda.waves import CudaWaves  # SciPy's FFT, which sizes the mesh, is slow to import

        program = self._programs["mixed" if accuracy == "mixed" else "double"]
        return CudaWaves(self, program, orders, count, accuracy)

    def bonded(self) -> CudaBonded:
        return CudaBonded(self._programs["mixed"])

    def dot(self, left: Array, right: Array) -> float:
        return self.dots([(left, right)])[0]

    def dots(self, products: Sequence[tuple[Array, ...]]) -> list[float]:
        return algebra.dots(self._programs["mixed"], products)

    def combine(
        self, terms: Sequence[tuple[float, Array]], scales: Array | None = None, limit: float = math.inf
    ) -> Array:
        return algebra.combine(self._programs["mixed"], terms, scales, limit)

    def scatter_add(self, rows: Array, values: Array, count: int) -> Array:
        if rows.shape != values.shape[:1]:
            raise ValueError(f"{rows.shape} rows do not match values of shape {values.shape}")
        xp, width, blocks = self.xp, math.prod(values.shape[1:]), blocks_for(values.size)
        with self._card.active():
            sums = xp.empty((count, *values.shape[1:]), np.float64)
            words = xp.zeros(5 * sums.size + 1, np.int32)  # cleared by one launch
            totals, found = words[: 4 * sums.size].view(np.uint64), (words[4 * sums.size : -1], words[-1:])
            terms = xp.ascontiguousarray(rows), xp.ascontiguousarray(values), values.size, width
            self._launch("scatter_exponents", blocks, *terms, count, *found)
            self._launch("scatter_values", blocks, *terms, *found, totals)
            self._launch("finish_scatter", blocks_for(sums.size), *found, totals, sums.size, sums)
        return sums

    def normal(self, seed: int, counter: int, shape: tuple[int, ...]) -> Array:
        key = _key(seed, counter)
        with self._card.active():
            numbers = self.xp.empty(shape, np.float64)
            self._launch("draw_normal", blocks_for(-(-numbers.size // 4)), *key, numbers.size, numbers)
        return numbers

    def confine(self, limits: Limits, positions: Array) -> Array:
        return stepping.apply_limits(self._programs["mixed"], limits, positions, None)

    def usable(self, limits: Limits, gradient: Array, positions: Array) -> Array:
        return stepping.apply_limits(self._programs["mixed"], limits, positions, gradient)

    def langevin(
        self,
        limits: Limits,
        bath: Bath,
        positions: Array,
        velocities: Array | None,
        force: Array,
        seed: int,
        counter: int,
    ) -> Moved:
        vectors = [positions, velocities, force]
        return stepping.langevin(self._programs["mixed"], limits, bath, vectors, _key(seed, counter))
