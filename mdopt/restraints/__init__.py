"""What a structure must satisfy besides the targets, one kind a file."""

from __future__ import annotations

from mdopt.config.restraints import MinDistanceConfig
from mdopt.config.schema import Config
from mdopt.pairs import Engine
from mdopt.restraints.base import Restraint
from mdopt.restraints.min_distance import MinDistance


def build_restraints(config: Config, engine: Engine) -> list[Restraint]:
    """Those that add to the loss. `tether` and `fixed` limit the moves instead; see `Freedom`."""
    restraints: list[Restraint] = []
    for number, each in enumerate(config.restraint):
        source = f"restraint.{number}"
        if isinstance(each, MinDistanceConfig):
            restraints.append(MinDistance(each, engine, source))
    return restraints
