"""Σ w sin(Qr)/(Qr) exp(−σ²Q²/2), where each distance r has a width σ of its own.

Each term is the sine transform of a Gaussian at r. Those are laid on an even grid, all widened alike so that the
grid resolves even σ = 0, and one fast transform gives every Q. The widening is then divided out.
"""

import math

import numpy as np

from mdopt.terms.targets.scattering.fourier import SineGrids

_PHASE = math.pi / 2  # the highest Q times the step
_WIDENING = 2.0  # over the highest Q: with that step, aliases are then below 10⁻⁷
_TAIL = 6.0  # in widths: a Gaussian is cut off below 10⁻⁷


class Smearing:
    """For distances `r` above 0 with (channels, len(r)) `variances`, on the Q of `grids`."""

    def __init__(self, grids: SineGrids, r: np.ndarray, variances: np.ndarray) -> None:
        from scipy import fft, sparse

        self._dst, self._r, q = fft.dst, r, grids.q
        self._length = length = fft.next_fast_len(math.ceil(math.pi * len(q) / _PHASE), real=True)
        step, widening = math.pi / (length * grids.q_step), (_WIDENING / q[-1]) ** 2
        self._factors = np.exp(0.5 * widening * q**2) / (2 * q)

        squares, places = (variances + widening) / step**2, r / step - 0.5
        reach = math.ceil(_TAIL * math.sqrt(squares.max(initial=0)))
        taps = np.floor(places).astype(np.int32)[:, None] + np.arange(1 - reach, reach + 1, dtype=np.int32)
        # The sine is odd, so what falls below r = 0 comes back with the other sign.
        signs, columns = (
            np.where(taps < 0, -1.0, 1.0),
            np.minimum(np.where(taps < 0, -1 - taps, taps), length - 1),
        )
        values = np.exp(np.square(taps - places[:, None]) * (-0.5 / squares)[..., None]) * signs
        self._heights = 1 / (np.sqrt(2 * math.pi * squares) * r)
        columns = columns + length * np.arange(len(variances), dtype=np.int32)[:, None, None]
        self._matrix = sparse.csr_array(
            (values.ravel(), columns.ravel(), 2 * reach * np.arange(variances.size + 1, dtype=np.int32)),
            (variances.size, len(variances) * length),
        )
        self._transposed = self._matrix.T

    def apply(self, weights: np.ndarray) -> np.ndarray:
        """(channels, Q) from (channels, len(r))."""
        gridded = (self._transposed @ (weights * self._heights).ravel()).reshape(-1, self._length)
        return self._dst(gridded, 4)[:, : len(self._factors)] * self._factors

    def adjoint(self, cotangent: np.ndarray) -> np.ndarray:
        gridded = self._dst(cotangent * self._factors, 4, self._length)
        return (self._matrix @ gridded.ravel()).reshape(self._heights.shape) * self._heights
