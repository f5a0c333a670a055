"""The potential energy from an ASE calculator, for hybrid fits."""

import math

import numpy as np

from mdopt.config.restraints import EnergyConfig
from mdopt.errors import InputError, RunError
from mdopt.machine.user_code import FAILURES, describe_failure, load_factory
from mdopt.model.elements import element_of
from mdopt.model.units import conversion
from mdopt.statistics.engine import Engine
from mdopt.statistics.neighbours import Surroundings
from mdopt.terms.base import Score
from mdopt.terms.judgement import Verdict
from mdopt.terms.restraints.base import ArrayRestraint
from mdopt.terms.softness import THERMAL, Softness

_HEATING = 1.0, 5.0, 15.0
"""While annealing, the temperature is this many times the config's: cold, warm and hot."""


class Energy(ArrayRestraint):
    """THERMAL · E / (N k T), so that sampling gives it the Boltzmann weight of the config's temperature."""

    has_zero = False

    def __init__(self, config: EnergyConfig, engine: Engine, source: str) -> None:
        from ase import Atoms, units
        from ase.data import atomic_numbers

        structure, function = engine.structure, config.use.rpartition(":")[2]
        self.name, self.weight, self._backend = f"energy {function}", config.weight, engine.backend
        self._label = f"the calculator from `{function}` ({source})"
        angstroms = conversion(structure.length_unit, "Angstrom")
        if angstroms is None or structure.dimensions != 3:
            raise InputError(
                f"{source}: an ASE calculator needs three dimensions and a physical unit. "
                'Set structure.length_unit, or use kind = "python".'
            )
        symbols = [element_of(name) or name for name in structure.names]
        if strangers := [name for name in symbols if name not in atomic_numbers]:
            raise InputError(
                f"{source}: an ASE calculator needs elements, and {strangers[0]!r} is none. "
                "Rename it with `types` under [structure]."
            )
        self._angstroms, self._scale = angstroms, THERMAL / (structure.count * units.kB * config.temperature)
        numbers = np.array([atomic_numbers[name] for name in symbols])[structure.types]
        cell = structure.box * angstroms * (not structure.is_cluster)
        self._atoms = Atoms(numbers, cell=cell, pbc=not structure.space.is_open)

        factory = load_factory(config.use, source)
        try:
            calculator = factory(**(config.model_extra or {}))
        except FAILURES as error:
            raise InputError(
                f"the factory `{function}` ({source}) raised {describe_failure(error)}. It is called with "
                "the restraint's keys other than kind, use, temperature and weight."
            ) from error
        if not all(hasattr(calculator, name) for name in ("get_potential_energy", "get_forces")):
            raise InputError(
                f"the factory `{function}` ({source}) returned a {type(calculator).__name__}. "
                "Return an ASE calculator."
            )
        self._atoms.calc = calculator
        # With electronic smearing, the forces are the gradient of the free energy.
        self._free = "free_energy" in getattr(calculator, "implemented_properties", ())
        try:
            self._calculate(structure.positions)
        except RunError as error:
            raise InputError(str(error)) from error

    def _calculate(self, positions: np.ndarray) -> tuple[float, np.ndarray]:
        """The energy in eV, and its (N, 3) gradient in eV per length unit."""
        self._atoms.positions = positions * self._angstroms
        try:
            forces = np.asarray(self._atoms.get_forces(), float).reshape(positions.shape)
            energy = float(self._atoms.get_potential_energy(force_consistent=self._free))
            return energy, forces * -self._angstroms
        except FAILURES as error:
            remedy = (
                "Install the package that it needs."
                if isinstance(error, ImportError)
                else "Check that it handles these elements and distances; a `min_distance` and a start "
                "without overlaps may help."
            )
            raise RunError(f"{self._label} raised {describe_failure(error)}. {remedy}") from error

    def score(self, near: Surroundings, softness: Softness) -> Score:
        energy, gradient = self._calculate(self._backend.to_host(near.at.positions))
        scale = self._scale / softness.between(*_HEATING)
        return Score(
            scale * energy, lambda cotangent: self._backend.to_device(gradient * (cotangent * scale))
        )

    def verdicts(self, near: Surroundings) -> list[Verdict]:
        energy = self._calculate(self._backend.to_host(near.at.positions))[0]
        return [
            Verdict(self.name, math.isfinite(energy), False, f"{energy / len(self._atoms):.6g} eV per atom")
        ]
