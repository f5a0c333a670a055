"""Densities on wave vectors by way of a mesh: what the CPU and the GPU share.

    particles --spread--> mesh --FFT--> spectrum --pick, and divide by the window's transform--> densities

The pullback runs the adjoint of each step backwards, and ends by differentiating the window. That takes one inverse
FFT for all components of the gradient. A mesh always has three axes, x, y and z; in 2D, y has a single point.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.fft import fft, ifft, irfft, next_fast_len, rfft

from mdopt_kernels.interface import Accuracy, Array, periods_of
from mdopt_kernels.window import WINDOWS

_CROWDED = 8  # particles for each mesh point: with more, float32 sums lose the waves beside the mean density


def mesh_shape(extents: list[int], count: int, accuracy: Accuracy) -> list[int]:
    """The points along each edge, for orders up to ± `extents` and `count` particles."""
    window = WINDOWS[accuracy]
    sizes = [max(window.oversampling * (2 * extent + 1), 2 * window.width) for extent in extents]
    growth = max(1, count / _CROWDED / math.prod(sizes)) ** (1 / len(sizes))
    return [next_fast_len(math.ceil(size * growth), real=True) for size in sizes]


class Mesh:
    """The plan for (M, D) integer `orders`. Nothing in it depends on the box."""

    def __init__(self, orders: np.ndarray, count: int, accuracy: Accuracy) -> None:
        self.window, self._axes = WINDOWS[accuracy], [0, 2] if orders.shape[1] == 2 else [0, 1, 2]
        self._periods = periods_of(orders)
        # A real mesh's spectrum has the orders with z ≥ 0. Each of the others is the conjugate of its opposite.
        signs = np.where(orders[:, -1] < 0, -1, 1)
        columns = [signs * column // period for column, period in zip(orders.T, self._periods, strict=True)]
        extents = [int(np.abs(column).max(initial=0)) for column in columns]
        shape, factors = mesh_shape(extents, count, accuracy), np.ones(len(orders))
        for column, extent, size in zip(columns, extents, shape, strict=True):
            factors /= self.window.transform(np.arange(extent + 1) / size)[np.abs(column)]
        if len(shape) == 2:
            for each, along_y in (columns, 0), (extents, 0), (shape, 1):
                each.insert(1, along_y)
        (x, y, z), self.shape = columns, tuple(shape)
        self.spectrum_shape = shape[0], 2 * extents[1] + 1, extents[2] + 1
        """On the CPU, whose FFT goes one axis at a time, and drops the orders that no one wants as soon as it can."""
        self.slots = (x % shape[0] * self.spectrum_shape[1] + y + extents[1]) * self.spectrum_shape[2] + z
        """(M,) each order's place in a flattened spectrum."""
        self.factors = np.stack([factors, signs * factors], axis=1)
        """(M, 2) from the real and imaginary parts of the spectrum to those of the densities."""
        # The inverse FFT counts z > 0 twice, for the opposite orders. Order 0 has no gradient but rounding.
        self.adjoint_factors = self.factors * np.where(z > 0, 0.5, (x != 0) | (y != 0))[:, None]

    @property
    def indices(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each (M,): the orders along the mesh's axes, modulo its shape."""
        x, y, z = np.unravel_index(self.slots, self.spectrum_shape)
        return x, y - self.spectrum_shape[1] // 2, z

    def frame(self, box: np.ndarray) -> np.ndarray:
        """(D, 3): positions times this are in periods of the mesh."""
        frame = np.zeros((len(box), 3))
        frame[:, self._axes] = np.linalg.inv(box) * self._periods
        return frame

    def transform_planes(self, planes: np.ndarray, out: np.ndarray) -> None:
        """From (P, y, z) planes of the mesh to those of the spectrum, which then lack the FFT along x."""
        extent, rows = self.spectrum_shape[1] // 2, self.shape[1]
        part = rfft(planes, axis=2)[..., : self.spectrum_shape[2]]
        part = fft(part, axis=1) if rows > 1 else part
        out[:, :extent], out[:, extent:] = part[:, rows - extent :], part[:, : extent + 1]

    def restore_planes(self, planes: np.ndarray) -> np.ndarray:
        """The adjoint of `transform_planes`, but for the factor that `adjoint_factors` has."""
        extent, (_, rows, length) = self.spectrum_shape[1] // 2, self.shape
        part = np.zeros((len(planes), rows, self.spectrum_shape[2]), planes.dtype)
        part[:, rows - extent :], part[:, : extent + 1] = planes[:, :extent], planes[:, extent:]
        part = ifft(part, axis=1, norm="forward") if rows > 1 else part
        return irfft(part, length, axis=2, norm="forward")


def unit_of(values: Array) -> float:
    """A power of two above every value's size. Dividing by it keeps any numbers in the range of float32."""
    return (
        math.ldexp(1, math.frexp(max(float(values.max()), -float(values.min())))[1]) if values.size else 1.0
    )
