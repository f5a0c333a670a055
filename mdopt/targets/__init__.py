"""Curves to be fitted. Each is a function of the pair grid's node weights, with a hand-written adjoint."""

from __future__ import annotations

from mdopt.config.targets import TargetConfig
from mdopt.pairs import Engine
from mdopt.targets.base import Target
from mdopt.targets.correlation import Correlation
from mdopt.targets.rows import binned_rows
from mdopt.targets.scattering.reference import measured_reference, read_reference
from mdopt.targets.scattering.settings import stated_by
from mdopt.targets.scattering.target import Scattering


def needs_species(config: TargetConfig) -> bool:
    if config.pair is not None or not config.is_plain:  # a header may yet name a radiation
        return config.pair is not None or config.radiation != "none"
    return config.bins is None and "radiation" in stated_by(config)


def build_target(config: TargetConfig, name: str, engine: Engine) -> Target:
    if config.bins is None:
        config, rows, whole = read_reference(config, engine)
    elif config.is_plain:
        rows = binned_rows(config, engine)
    else:
        config, rows = measured_reference(config, engine)
    return (Correlation if config.is_plain else Scattering)(config, name, rows, engine)
