"""Bragg intensities: F²(hkl) = |Σ f exp(2πi hkl·x)|² of the supercell, per unit cell.

A reflection's F² is the mean over its equivalents. Reflections at the same spacing overlap in a powder, so they
make one row: their sum, each weighted by its multiplicity over their mean multiplicity.
"""

import math
from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.io import formats
from mdopt.io.reflections import Reflections, read_reflections
from mdopt.model.crystal import UnitCell
from mdopt.model.supercell import VACANCY
from mdopt.model.units import conversion
from mdopt.statistics.engine import Engine
from mdopt.statistics.waves import ExactDensities, HostDensities, check_mesh, working_bytes
from mdopt.terms.base import Score, Scorer
from mdopt.terms.judgement import Comparison
from mdopt.terms.softness import Softness
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.losses import residual_loss, usable_errors
from mdopt.terms.targets.rows import inside_range
from mdopt.terms.targets.scattering.contrast import Contrast

_OVERLAP = 1e-6  # spacings that differ by less than this share are equal but for rounding
_ABSENT = 1e-12  # of the strongest: an F² that is zero but for rounding
_SAME_CELL = 0.1  # of the metric: cells that differ by more cannot share their indices
_MOST_REFLECTIONS = 10**6
_DIGITS = np.array([10**8, 10**4, 1])  # turn h, k and l into one number


class Bragg(Target):
    statistic = HostDensities

    def __init__(self, config: TargetConfig, name: str, engine: Engine) -> None:
        super().__init__(config, name, engine)
        structure, source, self._backend = engine.structure, f"target {name}", engine.backend
        if (crystal := structure.crystal) is None:
            raise InputError(
                f"{source}: h, k and l need a unit cell. Give a CIF as structure.file, with `repeat` and no "
                "`box`, or a supercell that knows its sites: an .rmc6f, or the output of such a fit."
            )
        if config.radiation is None:
            raise InputError(
                f'{source}: Bragg intensities need a `radiation`. Set it to "neutron" or "xray".'
            )
        self._contrast = Contrast(config, engine, 0.0, source)
        self._cell = structure.box / crystal.repeat[:, None]
        self._names, self._angstrom = structure.names, conversion("Angstrom", structure.length_unit) or 1.0
        rotations = crystal.cell.operations[:, :, :3].round().astype(np.int64)
        self._rotations = np.unique(np.concatenate([rotations, -rotations]), axis=0)

        from_cif = formats.by_name(config.file) == "cif"
        if from_cif != (config.d_min is not None):
            raise InputError(f"{source}: `d_min` is for a CIF, and a CIF needs it. Give both, or a table.")
        listed = self._of_average(config, source) if from_cif else read_reflections(config.file)
        self._gather(listed, config)
        self.orders = self._indices * crystal.repeat
        """(M, 3) in the supercell: one of each pair of opposite equivalents of every reflection."""
        self.amplitudes = self._amplitudes(self._indices) / crystal.copies
        """(species, M) what each species' density is multiplied by in F."""
        self._scale = config.scale or (1.0 if from_cif else "fit")
        self._loss = residual_loss(config.loss or "squares", self._y, np.zeros(len(self._y)), self._error)
        self.shares, self.working_bytes = 0 * self.shares, working_bytes(self.orders, structure.count)
        self.description = (
            f"{len(listed.indices):,} reflections {'of the average structure' if from_cif else 'as listed'}, of which "
            f"those down to d = {2 * math.pi / self._x[-1]:.4g} make {len(self._x):,} rows; {config.radiation}, "
            f"scale {self._scale}, loss {config.loss or 'squares'}"
        )

    def _q(self, indices: np.ndarray) -> np.ndarray:
        """(M, 3) wave vectors."""
        return 2 * math.pi * np.einsum("mk,dk->md", indices, np.linalg.inv(self._cell))

    def _amplitudes(self, indices: np.ndarray) -> np.ndarray:
        q = np.linalg.norm(self._q(indices), axis=1)
        if self._contrast.radiation is None:
            return np.outer([name != VACANCY for name in self._names], np.ones(len(q)))
        return self._contrast.amplitudes(q)

    def _equivalents(self, indices: np.ndarray) -> np.ndarray:
        """(M, rotations) numbers that stand for each one's images; opposite ones differ in sign only."""
        return np.einsum("mk,gkd,d->mg", indices, self._rotations, _DIGITS)

    def _of_average(self, config: TargetConfig, source: str) -> Reflections:
        from mdopt.io.cif import read_unit_cell  # its libraries would slow the start of every fit

        cell, d_min = read_unit_cell(config.file), config.d_min or math.inf
        metric, own = cell.box @ cell.box.T * self._angstrom**2, self._cell @ self._cell.T
        if np.abs(metric - own).max() > _SAME_CELL * own.max():
            raise InputError(
                f"{source}: {config.file} has another cell than the structure. Use the same setting."
            )
        if np.isnan(cell.displacements).any():
            raise InputError(
                f"{source}: {config.file} gives no U for some atoms, so its intensities would be those of a "
                "crystal at rest. Use the refined CIF, or a table of h, k, l and F²."
            )
        if unknown := set(cell.species.tolist()) - set(self._names):
            raise InputError(
                f"{source}: the structure has no {min(unknown)}, as {config.file} has. Check both."
            )
        highest = np.linalg.norm(self._cell, axis=1) // d_min
        check_mesh(highest, source)
        if np.prod(2 * highest + 1) > _MOST_REFLECTIONS:
            raise InputError(
                f"{source}: d_min = {d_min:g} gives over {_MOST_REFLECTIONS:,} reflections. Raise it."
            )
        indices = np.indices((2 * highest + 1).astype(int)).reshape(3, -1).T - highest.astype(int)
        q = np.linalg.norm(self._q(indices), axis=1)
        indices = indices[(q > 0) & (q * d_min <= 2 * math.pi)]
        indices = indices[self._equivalents(indices).max(axis=1) == indices @ _DIGITS]
        if not len(indices):
            raise InputError(f"{source}: no reflection has a spacing of d_min = {d_min:g} or more. Lower it.")
        squares = np.abs(self._structure_factors(cell, indices)) ** 2
        present = squares > _ABSENT * squares.max()
        return Reflections(indices[present], squares[present])

    def _structure_factors(self, cell: UnitCell, indices: np.ndarray) -> np.ndarray:
        """Σ occupancy · f · exp(−qᵀ U q / 2) · exp(2πi hkl·x)."""
        amplitudes, total = self._amplitudes(indices), np.zeros(len(indices), complex)
        q = 2 * math.pi * np.einsum("mk,dk->md", indices, np.linalg.inv(cell.box))
        for name, share, place, u in zip(
            cell.species, cell.occupancies, cell.fractions, cell.displacements, strict=True
        ):
            exponent = 2j * math.pi * (indices * place).sum(axis=1) - np.einsum("ma,ab,mb->m", q, u, q) / 2
            total += share * amplitudes[self._names.index(name)] * np.exp(exponent)
        return total

    def _gather(self, listed: Reflections, config: TargetConfig) -> None:
        """Sort the reflections into rows, and list the equivalents of each."""
        q = np.linalg.norm(self._q(listed.indices), axis=1)
        order = np.flatnonzero(inside_range(q, config))
        order = order[np.argsort(q[order], kind="stable")]
        q, indices = q[order], listed.indices[order]
        rows = np.cumsum(np.append(0, np.diff(q) > _OVERLAP * q[1:]))
        codes = self._equivalents(indices)
        ranks = np.argsort(codes, axis=1, kind="stable")
        codes = np.take_along_axis(codes, ranks, axis=1)
        owners, images = np.nonzero((codes > 0) & (np.diff(codes, axis=1, prepend=0) != 0))
        self._indices = np.einsum("mk,mkd->md", indices[owners], self._rotations[ranks[owners, images]])
        counts = np.bincount(owners)
        means = np.bincount(rows, counts) / np.bincount(rows)
        self._row_of, self._shares = rows[owners], 1 / means[rows[owners]]
        self._x = q[np.unique(rows, return_index=True)[1]]
        self._y, self._error = np.bincount(rows, listed.squares[order] * counts) / means, None
        if not self._y.max() > 0:
            raise InputError(f"{config.file}: no F² is above 0. Check that it is the fourth column.")
        if listed.errors is not None and listed.lines is not None:
            errors = usable_errors(listed.errors[order], listed.lines[order], str(config.file), True)
            self._error = np.sqrt(np.bincount(rows, (errors * counts) ** 2)) / means

    def need(self, softness: Softness) -> np.ndarray:
        return self.orders

    def enough(self, softness: Softness) -> float:
        return 0.0

    def _factors(self, densities: np.ndarray) -> np.ndarray:
        """(M,) F."""
        return (densities * self.amplitudes).sum(axis=0)

    def _scaled(self, factors: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
        """Each row's F², the scale, and the scale's derivative by the former."""
        squares = np.bincount(self._row_of, self._shares * np.abs(factors) ** 2)
        if not isinstance(self._scale, str):
            return squares, self._scale, 0 * squares
        weights = np.ones(len(squares)) if self._error is None else self._error**-2
        size = float((weights * squares**2).sum()) or 1.0
        scale = float((weights * squares * self._y).sum()) / size
        return squares, scale, weights * (self._y - 2 * scale * squares) / size

    def _comparison(self, squares: np.ndarray, scale: float) -> Comparison:
        found = Comparison(self._x, self._y, scale * squares, 0.0, self._error)
        return replace(found, fitted={"scale": scale}) if self._scale == "fit" else found

    def bind(self, statistic: HostDensities, softness: Softness) -> Scorer:
        select = statistic.selection(self.orders)

        def score(value: np.ndarray) -> Score:
            densities, widen = select(value)
            squares, scale, rescaling = self._scaled(factors := self._factors(densities))
            loss, slope = self._loss(scale * squares)
            slope = scale * slope + (slope * squares).sum() * rescaling
            cotangent = self.amplitudes * (2 * slope[self._row_of] * self._shares * factors)
            return Score(loss, lambda factor: widen(factor * cotangent), self._comparison(squares, scale))

        return score

    def compare(self, exact: ExactDensities) -> Comparison:
        densities = self._backend.to_host(exact.on(self.orders))
        return self._comparison(*self._scaled(self._factors(densities))[:2])

    def describe(self) -> list[str]:
        return [f"target {self.name}: {self.description}", f"  weight {self.weight:g}"]


build = Bragg
