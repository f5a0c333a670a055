"""A config turned into a structure, targets and restraints on a device."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mdopt.config.reading import read_config
from mdopt.config.schema import Config
from mdopt.devices import choose_backend
from mdopt.errors import InputError
from mdopt.large_scales import large_scales_of
from mdopt.limits import not_finite
from mdopt.molecules import check_core
from mdopt.objective import Objective
from mdopt.pairs import Engine
from mdopt.restraints import build_restraints
from mdopt.restraints.freedom import Freedom
from mdopt.stage import FINAL, Stage
from mdopt.start import build_structure
from mdopt.targets import build_target, needs_species
from mdopt_kernels.interface import Backend


class Problem:
    """What `mdopt.load` returns. Only `positions`, `box` and `value_and_grad` are public."""

    def __init__(self, config: Config, backend: Backend | None = None) -> None:
        self.config = config
        self.structure = build_structure(config.structure, config.seed)
        self.backend = backend or choose_backend(config.compute.device, config.compute.threads)
        by_species = any(map(needs_species, config.target))
        self.engine = Engine(self.structure, self.backend, config.compute.precision, by_species)
        if not self.structure.molecules and not all(each.intramolecular for each in config.target):
            raise InputError(
                "`intramolecular = false` needs to know the molecules. Give structure.molecules."
            )
        with threadpool_limits(1):  # BLAS rounds differently on different numbers of threads
            self.targets = [
                build_target(each, name, self.engine)
                for each, name in zip(config.target, _names(config), strict=True)
            ]
        for target in self.targets:
            if target.intramolecular and target.weight:
                check_core(self.structure, target.cores, target.name)
        self.restraints = build_restraints(config, self.engine)
        self.freedom = Freedom(config.restraint, self.engine)
        self.large_scales = large_scales_of(self.freedom.shortest_tether, self.targets, self.engine)

    @property
    def positions(self) -> np.ndarray:
        """A copy of the (N, D) starting positions."""
        return self.structure.positions.copy()

    @property
    def box(self) -> np.ndarray:
        """A copy of the (D, D) edge vectors, as rows."""
        return self.structure.box.copy()

    def objective(self, stage: Stage) -> Objective:
        with threadpool_limits(1):
            return Objective(self.engine, self.targets, self.restraints, self.large_scales, stage)

    @functools.cached_property
    def final_objective(self) -> Objective:
        return self.objective(FINAL)

    def value_and_grad(self, positions: Any) -> tuple[float, Any]:
        """The loss of the last stage at (N, D) `positions`, and its float64 gradient.

        On a GPU, CuPy positions give a CuPy gradient; anything else gives a NumPy one.
        """
        on_device = isinstance(positions, self.backend.xp.ndarray)
        array = (
            positions.astype(np.float64, copy=False)
            if on_device
            else self.backend.to_device(np.asarray(positions, float))
        )
        if array.shape != self.structure.positions.shape:
            raise InputError(
                f"the positions have shape {array.shape}. Give {self.structure.positions.shape}."
            )
        try:
            loss, gradient, _ = self.final_objective(array)
        except FloatingPointError:
            raise not_finite(self.backend.to_host(array)) from None
        return loss, gradient if on_device else self.backend.to_host(gradient)


def _names(config: Config) -> list[str]:
    """Each target's `name`, or its file's stem; targets that share a file are told apart by pair or number."""
    names = [each.name or each.file.stem for each in config.target]
    for suffixes in (
        ["-".join(each.pair or ()).replace("/", "_") for each in config.target],
        range(len(names)),
    ):
        names = [
            f"{name}-{suffix}" if names.count(name) > 1 and not each.name and suffix != "" else name
            for name, suffix, each in zip(names, suffixes, config.target, strict=True)
        ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two targets are named {repeated[0]!r}. Give each its own `name`.")
    return names


def load(config: str | Path, overrides: Iterable[str] = ()) -> Problem:
    """The problem in a TOML file. `overrides` are KEY=VALUE strings, as for `--set`."""
    return Problem(read_config(config, overrides))
