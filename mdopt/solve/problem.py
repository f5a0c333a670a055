"""A config turned into a structure, targets and restraints on a device."""

import functools
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from mdopt.analysis.assessment import Assessor
from mdopt.config.from_python import document_of
from mdopt.config.reading import read_config, validate, with_overrides
from mdopt.config.schema import Config
from mdopt.errors import InputError
from mdopt.io.held import Held
from mdopt.machine.devices import Chooser, backend_of, choose_backend, is_on_card
from mdopt.model.structure import not_finite
from mdopt.solve.footprint import Footprint
from mdopt.solve.objective import Objective
from mdopt.solve.placing import demands_on, placed
from mdopt.solve.start import build_structure
from mdopt.solve.steering import Steering
from mdopt.statistics.radial import Histogram
from mdopt.terms.softness import SHARP, Softness
from mdopt.terms.targets.scattering.instrument import check_broadening
from mdopt_kernels.interface import Backend

Stamps = dict[Path, tuple[int, int]]
_FOR_MOLECULES = 3000  # evaluations, unless the config says: hydrogen bonds need so many to form
_FOR_ORDERING = 5000  # the same for a rough cluster, whose defects a slow cooling removes
_SMALL_CLUSTER = 1000  # particles, for which those take under a minute


class Problem:
    """What `mdopt.load` returns. Only `positions`, `box` and `value_and_grad` are public."""

    def __init__(
        self, config: Config, backend: Backend | None = None, choose: Chooser = choose_backend
    ) -> None:
        self.config, self._stamps = config, _stamps(config)
        footprint = Footprint(config.fit.method, config.compute.precision)
        self.structure = build_structure(config.structure, config.seed, footprint)
        self.demands = demands = (
            demands_on(backend, config, self.structure) if backend else placed(config, self.structure, choose)
        )
        self.engine, self.backend = demands.engine, demands.engine.backend
        with threadpool_limits(1):  # BLAS rounds differently on different numbers of threads
            self.assess = Assessor(demands)
            self.steering = Steering(config, demands, self.assess)
        self.targets, self.restraints, self.freedom = demands.targets, demands.restraints, demands.freedom
        if crystal := self.steering.crystal:
            self.structure = replace(self.structure, crystal=crystal.supercell)
        for target in () if crystal else config.target:
            check_broadening(target, self.structure)
        is_free = "max_evaluations" not in config.fit.model_fields_set
        if is_free and (budget := self._longer_budget()):
            longer = config.fit.model_copy(update={"max_evaluations": budget})
            self.config = config.model_copy(update={"fit": longer})

    def _longer_budget(self) -> int | None:
        if self.steering.tempers and self.structure.molecules:
            return _FOR_MOLECULES
        cluster = self.steering.cluster
        is_rough = cluster and cluster.leads and not cluster.is_near_data
        return _FOR_ORDERING if is_rough and self.structure.count <= _SMALL_CLUSTER else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, as for another process, is built anew: threads, cards and users' closures cannot be pickled."""
        return _rebuilt, (self.config, self._stamps)

    def changed_inputs(self) -> list[Path]:
        """The files that are no longer as they were when it was loaded."""
        return _changed(self.config, self._stamps)

    @property
    def positions(self) -> np.ndarray:
        """A copy of the (N, D) starting positions."""
        return self.structure.positions.copy()

    @property
    def box(self) -> np.ndarray | None:
        """A copy of the (D, D) edge vectors, as rows; None for a cluster."""
        return None if self.structure.is_cluster else self.structure.box.copy()

    @property
    def starts_at_random(self) -> bool:
        """Whether the particles were placed at random, and each may go anywhere."""
        return self.config.structure.file is None and not self.freedom.limited

    def objective(self, softness: Softness) -> Objective:
        """What a phase follows: the loss, and what steers beside it."""
        prior = self.steering.prior if softness.thermal else None
        terms = [*self.demands.terms, *self.demands.guides, *(prior.terms(self.engine) if prior else ())]
        return Objective(self.engine, terms, softness, {Histogram: prior.need} if prior else {})

    @functools.cached_property
    def final_objective(self) -> Objective:
        return Objective(self.engine, self.demands.terms, SHARP)

    def value_and_grad(self, positions: Any) -> tuple[float, Any]:
        """The loss of the last stage at (N, D) `positions`, and its float64 gradient.

        CuPy positions give a CuPy gradient; anything else gives a NumPy one.
        """
        if is_on_card(positions) and self.backend.xp is np:  # as `auto` leaves a small problem
            loss, gradient = self.value_and_grad(positions.get())
            return loss, backend_of(positions).to_device(gradient)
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
            loss, gradient, _ = self.final_objective(self.engine.placed(array))
        except FloatingPointError:
            raise not_finite(self.backend.to_host(array)) from None
        if (
            not math.isfinite(loss) and not self.backend.xp.isfinite(array).all()
        ):  # a card's waves do not raise
            raise not_finite(self.backend.to_host(array))
        return loss, gradient if on_device else self.backend.to_host(gradient)


def _stamps(config: Config) -> Stamps:
    """The size and time of change of each input that is a file and exists."""
    files = (path for path in config.inputs if not isinstance(path, Held))
    found = {path: path.stat() for path in files if os.path.isfile(path)}  # noqa: PTH113  never raises
    return {path: (status.st_size, status.st_mtime_ns) for path, status in found.items()}


def _changed(config: Config, stamps: Stamps) -> list[Path]:
    now = _stamps(config)
    return [path for path in stamps if now.get(path) != stamps[path]]


def _rebuilt(config: Config, stamps: Stamps) -> Problem:
    if changed := _changed(config, stamps):
        raise InputError(
            f"{changed[0]} has changed or gone since the pickled problem was loaded. Load it again."
        )
    return Problem(config)


def load(config: str | Path | Mapping[str, Any], overrides: Iterable[str] = ()) -> Problem:
    """The problem in a TOML file or a dict. `overrides` are KEY=VALUE strings, as for `--set`.

    In a dict, arrays, `ase.Atoms` and callables may stand for files, and paths start from the working folder.
    """
    if isinstance(config, Mapping):
        return Problem(validate(with_overrides(document_of(config), overrides), Path.cwd(), "the config"))
    if not isinstance(config, str | os.PathLike):
        raise InputError(f"mdopt.load takes a path or a dict, not {type(config).__name__}.")
    return Problem(read_config(config, overrides))
