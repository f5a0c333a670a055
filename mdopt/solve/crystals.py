"""Whether a fit is that of a crystal, and what it may then change besides the positions."""

import logging

import numpy as np

from mdopt.analysis.lattice import starts_on_lattice
from mdopt.config.schema import Config
from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.model.elements import is_matter
from mdopt.model.supercell import Exchange, Supercell
from mdopt.solve.objective import Objective
from mdopt.statistics.radial import Histogram
from mdopt.statistics.sites import Sites
from mdopt.terms.demands import Demands
from mdopt.terms.priors.lattice import GUESS, LatticePrior
from mdopt.terms.softness import Softness

log = logging.getLogger(__name__)

_BLUR = 0.05  # in spacings: hides a wrong U, but not the difference between a crystal and its melt
_UNLIKE = 0.6  # a blurred loss that a lattice stays below if the data are its own, and exceeds for a liquid's
_POLISH = 0.05  # of the rms shift from the sites: even a move straight outwards then adds only a tenth to U
_MANY_CELLS = 27  # so many copies of a cell are a crystal, however many different sites it has


class Crystal:
    """A start that is a lattice, with data that agree."""

    def __init__(self, config: Config, demands: Demands, supercell: Supercell) -> None:
        self.supercell, self.sites = supercell, Sites(demands.engine, supercell)
        self.prior, self.refines_box = LatticePrior(self.sites), config.structure.refine_box
        self.exchanges = _exchanges(config, demands, supercell)
        self._demands, narrowest = demands, float(np.linalg.eigvalsh(self.prior.expected).min())
        self.least_shift = min(GUESS * demands.engine.space.spacing, narrowest**0.5)
        """An rms shift along an axis that is too little to strain a bond."""

    def shaken(self, at: Configuration, seed: int, counter: int) -> Configuration:
        """Rows that sit on their sites get a little thermal motion."""
        engine, shifts = self._demands.engine, self.sites.shifts(at)
        size = self.least_shift
        if engine.backend.dot(shifts, shifts) > len(shifts) * size**2:
            return at
        noise = engine.backend.normal(seed, counter, shifts.shape)
        return at.moved(self._demands.freedom.confine(at.positions + size * noise))

    @property
    def furthest(self) -> float:
        """The rms move at which the last descent ends."""
        return _POLISH * float(np.trace(self.prior.expected, axis1=1, axis2=2).mean()) ** 0.5

    @property
    def description(self) -> str:
        swaps = ", ".join(f"{each.first} with {each.second}" for each in self.exchanges)
        return (
            self.prior.description
            + f"; swaps of {swaps}" * bool(swaps)
            + "; the box is refined" * self.refines_box
        )

    def summary(self, at: Configuration) -> list[str]:
        structure = self._demands.engine.structure
        found = zip(structure.names, self.sites.mean_squares(at), strict=True)
        edges = np.linalg.norm(at.box, axis=1) / self.supercell.repeat
        return [
            f"prior: {self.description}",
            f"crystal: cell edges {', '.join(f'{edge:.6g}' for edge in edges)}; mean U about the sites "
            + ", ".join(f"{name} {u:.3g}" for name, u in found if name in structure.atoms),
        ]


def crystal_of(config: Config, demands: Demands, is_restrained: bool) -> Crystal | None:
    """None if the fit is to take another path. Raises InputError if the config needs a crystal and has none."""
    structure, kinds = demands.engine.structure, {each.kind for each in config.restraint}
    if structure.space.is_open:
        return None
    asked = "fit.swap" if config.fit.swap else "structure.refine_box" if config.structure.refine_box else None
    is_auto = config.is_steered and not config.prior.is_given
    if asked and not is_auto:
        raise InputError(
            f'{asked} works under a crystal\'s prior. Set prior.use and fit.method to "auto", '
            "and give no `radii`, `charges` or `table`."
        )
    if asked and (own := kinds & {"energy", "python", *(("fixed", "tether") * config.structure.refine_box)}):
        raise InputError(f"{asked} cannot be combined with a `{min(own)}` restraint. Leave one out.")
    if config.structure.refine_box and not any(each.weight and each.follows_cell for each in demands.targets):
        raise InputError(
            "structure.refine_box needs a curve in r or Q, as intensities say nothing of lengths. Add one."
        )
    supercell = _supercell(config, demands) if is_auto and (asked or is_matter(structure)) else None
    if supercell is None:
        if asked:
            raise InputError(
                f"{asked} needs a start that is a crystal in three dimensions, without molecules or weights. "
                "Give a CIF or another unit cell as structure.file, with `repeat`."
            )
        return None
    if not asked and (is_restrained or "python" in kinds):
        return None
    crystal = Crystal(config, demands, supercell)
    if (
        asked
        or crystal.exchanges
        or crystal.prior.is_stated.any()
        or _suits_the_data(crystal, config, demands)
    ):
        return crystal
    log.info(
        "The start is a lattice, but the data are not those of this crystal, so nothing holds it together"
    )
    return None


def _supercell(config: Config, demands: Demands) -> Supercell | None:
    engine = demands.engine
    structure, repeat = engine.structure, config.structure.repeat or [1, 1, 1]
    if not config.structure.file or structure.dimensions != 3:
        return None
    if structure.molecules or structure.weights is not None:
        return None
    known, cells = structure.crystal, np.indices(repeat).reshape(3, -1).T
    if known and (known.copies > 1 or known.exchanges(structure.names, None)):
        return known
    if len(cells) < _MANY_CELLS and not starts_on_lattice(engine):
        return None
    size, fractions = structure.count // len(cells), structure.positions @ np.linalg.inv(structure.box)
    sites = np.arange(structure.count) % size
    return known or Supercell.folded(
        fractions, structure.box, structure.species, sites, cells.repeat(size, 0)
    )


def _suits_the_data(crystal: Crystal, config: Config, demands: Demands) -> bool:
    """A lattice is also a common start for a liquid."""
    targets = [each for each in demands.targets if each.weight and each.statistic is Histogram]
    if (has_bragg := any(each.kind == "bragg" for each in demands.targets)) or not targets:
        return has_bragg
    objective = Objective(demands.engine, targets, Softness(_BLUR))
    weights = objective.statistics[Histogram](crystal.shaken(demands.engine.start(), config.seed, 0)).value
    return min(objective.tally(Histogram, weights, {each: 1.0}).loss for each in targets) < _UNLIKE


def _exchanges(config: Config, demands: Demands, supercell: Supercell) -> list[Exchange]:
    structure = demands.engine.structure
    for name in (name for group in config.fit.swap or () for name in group):
        structure.number_of(name, "fit.swap")
    if demands.engine.species_count == 1:
        return []
    return supercell.exchanges(structure.names, config.fit.swap)
