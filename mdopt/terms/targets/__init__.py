"""Curves to be fitted. `mdopt.config.kinds` names the module that builds each kind."""

import importlib
import re
from collections.abc import Sequence

from mdopt.config.kinds import KINDS
from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.io.maps import is_map
from mdopt.statistics.engine import Engine
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.measurement import check_boundaries
from mdopt.terms.targets.scattering.settings import stated_by


def needs_species(config: TargetConfig) -> bool:
    if (
        config.pair
        or config.b_iso is not None
        or config.kind == "bragg"
        or not (config.is_plain or config.on_waves or config.radiation == "none")
    ):
        return True  # a header may name a radiation
    is_table = config.bins is None and not is_map(config.file)
    return is_table and bool({"pair", "radiation", "b_iso"} & set(stated_by(config)))


def build_targets(configs: Sequence[TargetConfig], engine: Engine) -> list[Target]:
    if not engine.structure.molecules and not all(each.intramolecular for each in configs):
        raise InputError("`intramolecular = false` needs to know the molecules. Give structure.molecules.")
    return [
        _build(_with_poles(config), name, engine)
        for config, name in zip(configs, _names(configs), strict=True)
    ]


def _build(config: TargetConfig, name: str, engine: Engine) -> Target:
    check_boundaries(config, engine.structure, f"target {name}")
    if config.line_of_sight and not config.is_sighted:
        raise InputError(
            f"target {name}: `line_of_sight` is for multipoles and wp(rp). Give `poles`, or leave it out."
        )
    module = "redshift" if config.poles and not config.on_waves else KINDS[config.kind].module
    return importlib.import_module(f"{__name__}.{module}").build(config, name, engine)


def _with_poles(config: TargetConfig) -> TargetConfig:
    """Those of a table of our own, unless the config chooses the poles or a column."""
    chosen = config.poles or config.bins or "y" in (config.columns or ()) or is_map(config.file)
    if (
        chosen
        or not (config.is_plain or config.on_waves)
        or (stated := stated_by(config)).get("kind") != config.kind
    ):
        return config
    return config.model_copy(update={"poles": stated.get("poles")})


def _names(configs: Sequence[TargetConfig]) -> list[str]:
    """Each target's `name`, or its file's stem; targets that share a file are told apart by pair or number."""
    # A file's name need not be text, which a name in the output must be.
    names = [re.sub("[\ud800-\udfff]", "_", each.name or each.file.stem) for each in configs]
    for suffixes in (
        ["-".join(each.pair or ()).replace("/", "_") for each in configs],
        range(len(names)),
    ):
        names = [
            f"{name}-{suffix}" if names.count(name) > 1 and not each.name and suffix != "" else name
            for name, suffix, each in zip(names, suffixes, configs, strict=True)
        ]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two targets are named {repeated[0]!r}. Give each its own `name`.")
    return names
