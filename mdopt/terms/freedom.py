"""Where particles may go: the `fixed` and `tether` restraints and a window's walls, which every step obeys exactly."""

from collections.abc import Sequence

import numpy as np

from mdopt.config.restraints import FixedConfig, RestraintConfig, TetherConfig
from mdopt.errors import InputError
from mdopt.statistics.engine import Engine, lengths
from mdopt.terms.judgement import Verdict
from mdopt_kernels.interface import Array, Limits
from mdopt_kernels.motion import TAUT


class Freedom:
    def __init__(self, configs: Sequence[RestraintConfig], engine: Engine) -> None:
        structure, self._backend = engine.structure, engine.backend
        tethers = [each for each in configs if isinstance(each, TetherConfig)]
        self.shortest_tether = min(tethers, key=lambda each: each.max_displacement, default=None)
        self._tether = self.shortest_tether.max_displacement if self.shortest_tether else None
        fixed = np.zeros(structure.count, bool)
        for number, each in enumerate(configs):
            if isinstance(each, FixedConfig):
                source = f"restraint.{number}"
                if max(each.indices, default=0) >= structure.count:
                    raise InputError(
                        f"{source}: there is no particle {max(each.indices)}. Use 0 to {structure.count - 1}."
                    )
                fixed[each.indices] = True
                if each.where:
                    fixed |= structure.marked_by(each.where, source)
                fixed |= np.isin(
                    structure.types, [k for name in each.species for k in structure.numbers_of(name, source)]
                )
        if fixed.all() and not structure.is_cluster:  # whose widths, scale and size are worth fitting alone
            raise InputError("every particle is fixed, so there is nothing to fit. Leave some free.")
        self.fixed, self._fixed_count = fixed, int(fixed.sum())
        self._fixed = engine.backend.to_device(fixed.astype(np.int32)) if fixed.any() else None
        self.limited = bool(self._tether or self._fixed_count)
        self._home: Array = engine.backend.to_device(structure.positions) if self.limited else None
        self.limits = Limits(self._home, self._tether or 0.0, self._fixed)
        self.coordinates = (structure.count - self._fixed_count) * len(structure.box)
        """How many may change."""
        self._sides = (
            engine.backend.to_device(structure.box.diagonal()) if structure.boundary == "window" else None
        )

    def move_home(self, positions: Array) -> None:
        """Tethered and fixed particles belong here, and not where they started."""
        if self.limited:
            self._home, self.limits = positions, self.limits._replace(home=positions)

    def confine(self, positions: Array) -> Array:
        """The nearest allowed positions."""
        if self.limited:
            positions = self._backend.confine(self.limits, positions)
        return self._inside(positions)

    def _inside(self, positions: Array) -> Array:
        return positions if self._sides is None else self._backend.xp.clip(positions, 0.0, self._sides)

    def reflected(self, positions: Array, velocities: Array) -> tuple[Array, Array]:
        """Of moving particles, some of which may have crossed a window's wall."""
        if self._sides is None:
            return positions, velocities
        beyond, where = positions - self._inside(positions), self._backend.xp.where
        return self.confine(positions - 2 * beyond), where(beyond != 0, -velocities, velocities)

    def usable(self, gradient: Array, positions: Array) -> Array:
        """The gradient without the parts that no allowed move can follow."""
        if self.limited:
            gradient = self._backend.usable(self.limits, gradient, positions)
        if self._sides is None:
            return gradient
        where = self._backend.xp.where
        return where(where(gradient > 0, positions <= 0, positions >= self._sides), 0.0, gradient)

    def taut_share(self, positions: Array) -> float:
        """Of the particles: those at the end of their tether."""
        return float((lengths(positions - self._home) > TAUT * self._tether).mean()) if self._tether else 0.0

    def verdicts(self, positions: Array) -> list[Verdict]:
        if not self.limited:
            return []
        moved, verdicts = lengths(positions - self._home), []
        if self._tether:
            furthest = float(moved.max())
            text = f"the furthest particle moved {furthest:.6g}"
            verdicts.append(Verdict(f"tether {self._tether:g}", furthest <= self._tether, True, text))
        if self._fixed is not None:
            strayed = int(((moved > 0) & (self._fixed > 0)).sum())
            verdicts.append(
                Verdict("fixed", strayed == 0, True, f"{strayed} of {self._fixed_count:,} particles moved")
            )
        return verdicts
