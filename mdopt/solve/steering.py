"""What keeps a fit physical where the data do not: a prior, the start, or restraints."""

import functools

import numpy as np

from mdopt.analysis.assessment import Assessor, Inspection
from mdopt.analysis.findings import merged
from mdopt.analysis.inspection import inspect
from mdopt.analysis.lattice import starts_on_lattice
from mdopt.config.schema import Config
from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.model.elements import is_matter
from mdopt.solve.clusters import Cluster
from mdopt.solve.crystals import crystal_of
from mdopt.statistics.radial import Histogram
from mdopt.terms.demands import Demands
from mdopt.terms.priors import build_prior, may_have_prior
from mdopt.terms.priors.base import Tuning

FEWEST_THERMAL = 200
"""Evaluations. A shorter thermal phase leaves a structure no better than descent does."""
_DISTINCT = 0.2  # the least singular value of the targets' unit rows of weights at which each partial shows
_REFINED = 0.1  # in spacings, as an rms move: a start that has moved less has kept its partials
# The same for the last descent. Exact data are matched within these, and only flawed ones ask for more.
_AFTER_DESCENT, _AFTER_TEMPERING = 0.03, 0.005
_UNKNOWN_CLUSTER = (
    "The cluster began at random, and pair distances alone seldom fix its shape: many others fit as well. "
    "Compare several seeds, or start from a model."
)


class Steering:
    def __init__(self, config: Config, demands: Demands, assess: Assessor) -> None:
        self._config, self._demands, self._assess = config, demands, assess
        structure, given = demands.engine.structure, config.prior.is_given
        if given and config.fit.method != "auto":
            raise InputError(
                '[prior] steers only fit.method = "auto". Leave out the method, or set prior.use = "none".'
            )
        self.crystal = crystal_of(config, demands, self.is_restrained)
        self.cluster = Cluster(config, demands, assess) if structure.is_cluster else None
        wanted = (
            not self.crystal
            and config.is_steered
            and may_have_prior(config.prior, structure)
            and (bool(structure.molecules) or self.has_open_partials)
        )
        chosen = given or (wanted and not self.is_restrained and not self.starts_on_lattice)
        self.prior = build_prior(config.prior, structure) if chosen else None
        self.keeps_start = wanted and not given and not self.starts_on_lattice and self._starts_near_data
        """Whether the start is a model of this sample already, which is only refined."""
        self.tempers = self.prior is not None and not self.keeps_start

    @functools.cached_property
    def has_open_partials(self) -> bool:
        """Whether some change of the partials would hardly show in any target."""
        engine, targets = self._demands.engine, [each for each in self._demands.targets if each.weight]
        if not self._demands.targets:
            return False
        if len(engine.structure.names) == 1 or any(each.shortest_scale < np.inf for each in targets):
            return False
        present = engine.pair_densities(0.0) != 0
        if engine.channels == 1 or len(targets) < present.sum():
            return True
        rows = np.array([each.shares[present] for each in targets])
        rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.finfo(float).tiny)
        return bool(np.linalg.svd(rows, compute_uv=False)[-1] < _DISTINCT)

    @property
    def is_restrained(self) -> bool:
        """Whether restraints stand in for a prior: an energy, a tether, or a count of neighbours for every species."""
        restraints = [each for each in self._config.restraint if getattr(each, "weight", 1)]
        bonded = {
            name for each in restraints if each.kind == "coordination" and each.count for name in each.pair
        }
        all_bonded = bonded >= set(self._demands.engine.structure.names)
        return all_bonded or any(each.kind in ("energy", "tether") for each in restraints)

    @functools.cached_property
    def starts_on_lattice(self) -> bool:
        engine = self._demands.engine
        from_atoms = self._config.structure.file is not None and not engine.structure.molecules
        return from_atoms and starts_on_lattice(engine)

    @functools.cached_property
    def _starts_near_data(self) -> bool:
        if self._config.structure.file is None:
            return False
        return self._assess(self._demands.engine.start()).is_near_data

    @functools.cached_property
    def bounds_descent(self) -> bool:
        """Whether the last descent ends before it distorts. A goal is always pursued."""
        goal, demands = self._config.fit, self._demands
        if not self._config.is_steered or goal.tolerance is not None or goal.chi_squared:
            return False
        if self.crystal:
            return True
        if self.cluster and self.cluster.leads:  # whose prior stays on
            return False
        measured = all(
            each.statistic is Histogram and each.shortest_scale == np.inf for each in demands.targets
        )
        # Otherwise the restraints say what is a distortion.
        unguarded = not (self.is_restrained or any(each.kind == "python" for each in self._config.restraint))
        return (self.prior is not None and (self.tempers or unguarded)) or (
            measured and unguarded and is_matter(demands.engine.structure) and not self.starts_on_lattice
        )

    @property
    def furthest(self) -> float:
        """The rms move at which a bounded descent ends."""
        if self.crystal:
            return self.crystal.furthest
        share = _AFTER_TEMPERING if self.tempers else _REFINED if self.keeps_start else _AFTER_DESCENT
        return share * self._demands.engine.space.spacing

    def inspect(self, at: Configuration, tuning: Tuning | None) -> Inspection:
        """Of a result, which the prior has steered if there is a `tuning`."""
        stood_in = (
            tuning
            or self.crystal
            or not self.has_open_partials
            or self.is_restrained
            or self._has_kept_start(at)
        )
        text = (
            "The data leave the partials open, and nothing stood in for them: many structures fit as well, and "
            f"this one's partials, coordination and angles may be far from the sample's. {self._remedy()}"
        )
        from_file, cluster = self._config.structure.file is not None, self.cluster
        if cluster and (cluster.leads or cluster.is_held):
            stood_in, text = from_file, _UNKNOWN_CLUSTER
        found = inspect(self._demands, at, from_file), cluster.inspect(at) if cluster else {}
        return merged({"undetermined": [] if stood_in else [text]}, *found)

    def _has_kept_start(self, at: Configuration) -> bool:
        engine = self._demands.engine
        shift = at.positions - engine.start().positions
        is_near = engine.backend.dot(shift, shift) < len(shift) * (_REFINED * engine.space.spacing) ** 2
        return self._starts_near_data and (is_near or self.keeps_start)

    def _remedy(self) -> str:
        if self.prior:
            return "Raise fit.max_evaluations, so that the prior has time to act."
        if not self._config.is_steered and not self.starts_on_lattice:
            return 'Set prior.use and fit.method to "auto", or add other contrasts or restraints.'
        return "Give `radii`, `charges` or a `table` under [prior], or add other contrasts or restraints."

    def describe(self, tuning: Tuning | None) -> list[str]:
        """What became of the prior."""
        if self.prior and tuning:
            return [f"prior: {self.prior.summary(tuning)}"]
        if self.cluster and self.cluster.description:
            return [f"prior: {self.cluster.description}"]
        return ["prior: the start, which was near the data already and was only refined"] * self.keeps_start
