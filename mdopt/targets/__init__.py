"""Curves to be fitted. Each is a function of the pair grid's node weights, with a hand-written adjoint."""

from __future__ import annotations

from mdopt.config.targets import TargetConfig
from mdopt.pairs import Engine
from mdopt.targets.base import Target
from mdopt.targets.clustering import Clustering
from mdopt.targets.correlation import Correlation
from mdopt.targets.reference import measured_reference, read_reference
from mdopt.targets.scattering.checks import check_kind
from mdopt.targets.scattering.settings import stated_by
from mdopt.targets.scattering.target import Scattering


def needs_species(config: TargetConfig) -> bool:
    if config.pair or not (config.is_plain or config.radiation == "none"):  # a header may name a radiation
        return True
    return config.bins is None and bool({"pair", "radiation"} & set(stated_by(config)))


def build_target(config: TargetConfig, name: str, engine: Engine) -> Target:
    config, rows, whole = (read_reference if config.bins is None else measured_reference)(config, engine)
    if not config.is_plain:
        return Scattering(config, name, rows, whole, engine)
    if config.bins is None:
        check_kind(config, whole.x, whole.y, engine.structure, None)
    return (Clustering if rows.bins.logarithmic else Correlation)(config, name, rows, engine)
