"""All that a config asks of a structure."""

from mdopt.config.schema import Config
from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.terms.base import Term
from mdopt.terms.freedom import Freedom
from mdopt.terms.priors.rim import Rim
from mdopt.terms.restraints import build_restraints
from mdopt.terms.restraints.template import Template
from mdopt.terms.targets import build_targets
from mdopt.terms.targets.core import build_cores
from mdopt.terms.targets.large_scales import keep_large_scales
from mdopt.terms.targets.planning import plan_catalogue


class Demands:
    def __init__(self, config: Config, engine: Engine) -> None:
        self.engine = engine
        _check_open(config, engine.structure)
        self.targets = build_targets(_completed(config, engine), engine)
        self.cores = build_cores(self.targets, engine.structure)
        self.restraints = build_restraints(config, engine)
        self.freedom = Freedom(config.restraint, engine)
        kept = keep_large_scales(self.freedom.shortest_tether, self.targets, engine)
        self.penalties = [*(penalty for target in self.targets for penalty in target.penalties), *kept]
        self.jumps = plan_catalogue(config, self.targets, self.freedom, kept[0].span if kept else None)
        for target in self.targets:
            target.is_steered = config.is_steered
        shapes = [each.shape for each in self.restraints if isinstance(each, Template)]
        guides = [each for each in shapes if not each.is_idle], *(each.guides for each in self.targets)
        self.guides: list[Term] = [guide for each in guides for guide in each if config.is_steered]
        """They steer every phase, and are no part of the loss."""
        if engine.structure.boundary == "window":
            self.guides.append(Rim(engine, config.structure.file is not None))

    @property
    def terms(self) -> list[Term]:
        """Those of the loss."""
        return [*self.targets, *self.cores, *self.restraints, *self.penalties]


def _check_open(config: Config, structure: Structure) -> None:
    if config.fit.swap and structure.space.is_open:
        raise InputError(
            f"fit.swap is for the sites of a periodic crystal, and this is a {structure.boundary}. Leave it out."
        )
    if structure.boundary == "window" and config.structure.refine_box:
        raise InputError(
            "structure.refine_box: a window's size is given, and the curve is normalised by it. Leave it out."
        )
    if structure.boundary == "window" and structure.molecules:
        raise InputError(
            "structure.molecules: a window's walls would cut through molecules. "
            "Fit their centres, or use a periodic box."
        )


def _completed(config: Config, engine: Engine) -> list[TargetConfig]:
    """With what follows for each target from the rest of the config."""
    sources = {each.radiation for each in config.target} - {None}
    found = []
    for each in config.target:
        if each.kind == "bragg" and each.radiation is None and len(sources) == 1:
            each = each.model_copy(update={"radiation": next(iter(sources))})
        if config.structure.refine_box and (each.on_waves or each.is_sighted or each.loss == "poisson"):
            what = 'loss = "poisson"' if each.loss == "poisson" else f"this {each.kind}"
            raise InputError(f"structure.refine_box cannot be combined with {what}. Leave one out.")
        if config.structure.refine_box and each.is_plain and not engine.space.is_open:
            # Only a scattering curve follows the density.
            each = each.model_copy(update={"scale": 1.0})
        found.append(each)
    return found
