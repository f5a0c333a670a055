"""An isolated cluster's start, expanded if that is asked for, and the prior that steers it."""

import functools
from dataclasses import replace

import numpy as np

from mdopt.analysis.assessment import Assessor, Inspection
from mdopt.analysis.odd_bonds import oddly_bonded
from mdopt.config.schema import Config
from mdopt.errors import InputError
from mdopt.model.configuration import Configuration
from mdopt.model.elements import covalent_radii, is_matter
from mdopt.model.pieces import MOST_JOINED, bridges, longest_link
from mdopt.solve.objective import Objective
from mdopt.terms.base import Term
from mdopt.terms.demands import Demands
from mdopt.terms.priors.cluster import Cohesion, KeptBonds, Mooring
from mdopt.terms.softness import BLURS, Softness
from mdopt.terms.targets.core import Core

_MOST_STRAIN = 0.08  # of the start's lengths: beyond it, it is another structure
_SCAN = 9  # trials of the expansion at each blur
_STRAIN_TOLERANCE = 1e-5  # far below what any measured curve can tell
_LINK, _RANDOM_LINK = 1.2, 1.3  # times the start's longest link, or in spacings: a longer one is no bond
_APART = 1.15  # in links: pieces that the prior has only let stretch are not that far apart
_CORE = 0.72  # of the sum of the covalent radii: even triple bonds, and a metal's to oxygen, are longer
_WIDE_CORE = 0.85  # the same for like atoms in disorder, which would otherwise hide below the first row
_MANY_PRESSED = 0.25  # of the particles: flawed data press fewer against the prior's wall
_MOST_LISTED = 4  # particles in a warning


class Cluster:
    def __init__(self, config: Config, demands: Demands, assess: Assessor) -> None:
        self._demands, engine = demands, demands.engine
        structure, self.from_file = engine.structure, config.structure.file is not None
        self.expansion = self._best_expansion() if config.structure.refine_box else None
        self.start = self._expanded(self.expansion) if self.expansion else engine.start()
        demands.freedom.move_home(self.start.positions)

        self._link: float | None = None
        if structure.count <= MOST_JOINED:
            self._link = (
                _LINK * longest_link(engine.backend.to_host(self.start.positions))
                if self.from_file
                else _RANDOM_LINK * engine.space.spacing
            )
        self.is_held, kinds = bool(demands.freedom.fixed.all()), {each.kind for each in config.restraint}
        is_steered = config.is_steered and not self.is_held
        is_alone = not (
            structure.molecules or config.prior.is_given or kinds & {"coordination", "energy", "python"}
        )
        self.leads = is_steered and is_alone
        """Whether nothing else says what the structure is like, so that the fit takes a cluster's own phases."""
        self.whole: list[Term] = [Cohesion(engine, self._link)] if is_steered and self._link else []
        """Guides that every cluster obeys."""
        self.keeping: list[Term] = []
        """Those that keep it near a configuration's `home`."""
        self.is_near_data = False
        if self.leads:
            self.keeping = [Mooring(engine), *([KeptBonds(engine, self._link)] if self._link else [])]
            self.is_near_data = self.from_file and assess(self.start).is_near_data
            if not (self.is_near_data and self._link):  # or else its bonds keep it from overlapping
                self.whole += self.cores(wide=not self.from_file)
            self.start = replace(self.start, home=self.start.positions if self.from_file else None)
        demands.guides += [*self.whole, *self.keeping]

    def cores(self, wide: bool) -> list[Core]:
        """For atoms whose data show none. `wide` ones leave no room for a triple bond."""
        engine, structure = self._demands.engine, self._demands.engine.structure
        if not is_matter(structure) or self._demands.cores:
            return []
        radii = np.nan_to_num(covalent_radii(structure.names, structure.length_unit))
        high, low = np.tril_indices(len(radii))
        cores = np.where(wide & (high == low), _WIDE_CORE, _CORE) * (radii[high] + radii[low])
        cores = cores if engine.channels > 1 else cores.min(keepdims=True)
        return [Core(cores, structure, True)] if cores.any() else []

    def _expanded(self, factor: float) -> Configuration:
        engine = self._demands.engine
        positions = engine.structure.positions
        return engine.placed(
            engine.backend.to_device(positions + (factor - 1) * (positions - positions.mean(axis=0)))
        )

    def _best_expansion(self) -> float:
        """Found on a blurred misfit, which has one wide valley, and then on ever sharper ones."""
        from scipy.optimize import minimize_scalar

        engine, targets = self._demands.engine, [each for each in self._demands.targets if each.weight]
        if not (targets and self.from_file) or engine.structure.molecules:
            raise InputError(
                "structure.refine_box expands a cluster from a file, without molecules, to fit a curve. Leave it out."
            )

        def loss(factor: float, objective: Objective) -> float:
            at = self._expanded(factor)
            return objective.forward(
                at if objective.softness.blur else replace(at, anchor=home.positions)
            ).loss

        factors, best = np.linspace(-_MOST_STRAIN, _MOST_STRAIN, _SCAN), 1.0
        for blur in BLURS[:2]:
            objective, trials = (
                Objective(engine, targets, Softness(blur)),
                np.clip(best + factors, 1 - _MOST_STRAIN, 1 + _MOST_STRAIN),
            )
            best = min(trials.tolist(), key=functools.partial(loss, objective=objective))
            factors = factors * 2 / (_SCAN - 1)
        home, bounds = (
            self._expanded(best),
            np.clip(best + 2 * factors[[0, -1]], 1 - _MOST_STRAIN, 1 + _MOST_STRAIN),
        )
        sharp = (Objective(engine, targets, Softness()),)
        return float(
            minimize_scalar(loss, None, bounds, sharp, "bounded", options={"xatol": _STRAIN_TOLERANCE}).x
        )

    @property
    def fitted(self) -> dict[str, float]:
        """As `Calibration.report`."""
        if self.expansion is None:
            return {}
        is_at_bound = abs(self.expansion - 1) > _MOST_STRAIN - 10 * _STRAIN_TOLERANCE
        return dict.fromkeys(["expansion", "expansion_at_bound"][: 1 + is_at_bound], self.expansion)

    @property
    def description(self) -> str:
        """Of the prior; empty if there is none."""
        if self.is_held:
            return "none, as every particle is held"
        if not self.leads:
            return "the cluster stays in one piece" * bool(self.whole)
        home = "of its start" if self.is_near_data else "that it has once it is ordered"
        if not self._link:
            return f"the cluster keeps the shape {home}; it is too large for its bonds to be watched"
        return f"the cluster stays in one piece, and keeps the shape and the bonds {home}"

    def inspect(self, at: Configuration) -> Inspection:
        engine, found = self._demands.engine, Inspection()
        if self._link:
            gaps = bridges(engine.backend.to_host(at.positions), _APART * self._link).shape[1]
            found["broken"] = [
                f"The cluster came apart into {gaps + 1:,} pieces that are more than {_APART * self._link:.3g} apart. "
                'Set prior.use and fit.method to "auto", and check `q_min` and the scale.'
            ] * bool(gaps)
        if self._link and self.leads and self.from_file and not self.is_near_data:
            odd = oddly_bonded(engine, at).tolist()
            found["broken"] += [
                f"A bond may be misplaced: {len(odd):,} of the particles, such as {odd[:_MOST_LISTED]} counted from 0, "
                "have one more or fewer than most of their species. Unless you expect that, try another `seed`."
            ] * bool(odd)
        if self.leads:
            share = Mooring(engine).pressed_share(at)
            found["walls"] = [
                f"{share:.0%} of the particles have moved as far as the prior lets them, so the data ask for another "
                "shape. Try another start, or set a tolerance to let them go."
            ] * (share > _MANY_PRESSED)
        return found
