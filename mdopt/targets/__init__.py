"""Curves to be fitted. Each is a function of the pair grid's node weights, with a hand-written adjoint."""

from __future__ import annotations

from mdopt.config.targets import TargetConfig
from mdopt.pairs import Engine
from mdopt.targets.base import Target
from mdopt.targets.correlation import Correlation
from mdopt.targets.rows import binned_rows


def needs_species(config: TargetConfig) -> bool:
    return config.pair is not None


def build_target(config: TargetConfig, name: str, engine: Engine) -> Target:
    return Correlation(config, name, binned_rows(config, engine), engine)
