"""The keys of a target that its config leaves open: from its file's header, or by default."""

import json
import logging
import math
import re
import tomllib
from typing import Any

import numpy as np
from pydantic import ValidationError

from mdopt.config.targets import MODEL_KEYS, OWN_HEADER_KEYS, TargetConfig
from mdopt.errors import InputError
from mdopt.io.curves import Curve
from mdopt.io.species import is_element
from mdopt.io.text import read_text
from mdopt.model.structure import Structure
from mdopt.model.units import conversion
from mdopt.terms.targets.scattering.forms import form_of

log = logging.getLogger(__name__)

SIGNATURE = "# mdopt measure"
"""How a table of our own begins."""
_LONGEST_R_MAX = 25.0
"""In Å."""
_LONGEST_IN_SPACINGS = 10  # for particles that are no atoms: about as many as that makes for atoms
_HIGHEST_Q_MAX = 50.0
"""In 1/Å."""
_ENDLESS_Q = 200.0  # over the spacing: even zero-point motion leaves nothing there
_POWERS = {
    "q_min": -1, "q_max": -1, "q_damp": -1, "q_broad": -1, "b_iso": 2, "delta2": 2, "r_max": 1, "pi_max": 1,
    "number_density": -3,
}  # fmt: skip
"""Of length, in each key's unit."""
_HEADER_KEYS = (
    "kind",
    "convention",
    "pair",
    "poles",
    "pi_max",
    "line_of_sight",
    "number_density",
    *MODEL_KEYS,
    *OWN_HEADER_KEYS,
)


def header_lines(config: TargetConfig) -> list[str]:
    """`# key = value` for all that a target needs to model this curve, as `stated_by` reads it."""

    def toml(value: Any) -> str:
        if isinstance(value, dict):
            return "{ " + ", ".join(f'"{key}" = {toml(each)}' for key, each in value.items()) + " }"
        if isinstance(value, list) and isinstance(value[0], dict):
            return f"[{', '.join(map(toml, value))}]"
        return json.dumps(value, ensure_ascii=False)

    stated = config.model_dump(include=set(_HEADER_KEYS), exclude_none=True)
    return [f"# {key} = {toml(value)}" for key, value in stated.items()]


def stated_by(config: TargetConfig, curve: Curve | None = None) -> dict[str, Any]:
    """What the header of the target's table says, by key and in the table's unit."""
    text = read_text(config.file)
    if not text.startswith(SIGNATURE):
        return {key: value for key, value in (curve.header if curve else {}).items() if key in MODEL_KEYS}
    try:
        stated = tomllib.loads("\n".join(re.findall(rf"^# ((?:{'|'.join(_HEADER_KEYS)}) = .*)", text, re.M)))
        checked = TargetConfig.model_validate(stated | {"file": config.file})
    except (tomllib.TOMLDecodeError, ValidationError):
        raise InputError(
            f"{config.file}: the `# key = value` lines of its header are damaged. Mend or delete them."
        ) from None
    return {key: getattr(checked, key) for key in stated}


def with_header(
    config: TargetConfig, stated: dict[str, Any], factor: float, structure: Structure
) -> TargetConfig:
    """`factor` turns the table's lengths into the structure's."""
    if "kind" in stated and (stated["kind"], stated.get("convention")) != (config.kind, config.convention):
        lines = ", ".join(f'{key} = "{stated[key]}"' for key in ("kind", "convention") if key in stated)
        raise InputError(
            f"{config.file} is declared as {config.kind}, but its header says {lines}. Set that."
        )
    powers = _POWERS | {"number_density": -structure.dimensions}
    idle = {"kind", "convention", "poles", *(("q_max", "window") if config.in_q else ("r_max",))}
    if config.pair or config.radiation not in (None, stated.get("radiation")):
        idle |= {"radiation", "isotopes", "isotopologues", "scattering_lengths", "normalisation"}
    if config.radiation not in (None, "none") or len(structure.names) == 1:
        idle.add("pair")
    idle.add("r_max" if structure.is_cluster else "number_density")
    taken = {
        key: _scaled(value, factor ** powers[key]) if key in _POWERS else value
        for key, value in stated.items()
        if key not in idle and getattr(config, key) is None
    }
    if taken.get("r_max", 0) > default_r_max(structure):  # it bounds what the data hold, and no more
        del taken["r_max"]
    if taken:
        shown = {key: f"{value:.6g}" if isinstance(value, float) else value for key, value in taken.items()}
        listed = ", ".join(f"{key} = {value}" for key, value in shown.items())
        log.info("%s: from its header, %s", config.file, listed)
    return config.model_copy(update=taken)


def _scaled(value: Any, factor: float) -> Any:
    """A number, or one for each species; "fit" stays."""
    if isinstance(value, dict):
        return {name: _scaled(each, factor) for name, each in value.items()}
    return value if value == "fit" else value * factor


def check_settings(config: TargetConfig, curve: Curve, structure: Structure) -> None:
    """Hold a scattering target, completed by another program's header, against the rest of that header."""
    declared = form_of(config.kind, config.convention)
    if kind := curve.header.get("kind"):
        written = form_of(str(kind), None if kind == "S(Q)" else "pdfgui")
        if any(getattr(declared, key) != getattr(written, key) for key in ("in_q", "power", "centred")):
            raise InputError(
                f"{config.file} is declared as {declared.label}, but its header's `outputtype` says that it is "
                f"{written.label}. Set {written.setting}."
            )
    if "damping" in curve.header and not config.in_q and config.window is None:
        log.warning(
            "%s: its header says that the data were damped (%s), which is not modelled, so the fitted peaks "
            'will be too broad. Transform them again undamped, or set `window` to "lorch" or "none".',
            config.file, curve.header["damping"],
        )  # fmt: skip
    if config.radiation is None and not config.pair and sum(map(is_element, structure.names)) > 1:
        log.warning(
            "%s: no `radiation` is set, so %s all count alike, as in no experiment. "
            'Set it to "neutron" or "xray", or to "none" if that is meant.',
            config.file, ", ".join(structure.names),
        )  # fmt: skip


def default_r_max(structure: Structure) -> float:
    angstrom = conversion("Angstrom", structure.length_unit)
    atomic = angstrom is not None and structure.space.spacing < _LONGEST_R_MAX / 2 * angstrom
    longest = (
        _LONGEST_R_MAX * angstrom if angstrom and atomic else _LONGEST_IN_SPACINGS * structure.space.spacing
    )
    return min(float(structure.space.widths.min()) / 2, longest)


def with_defaults(config: TargetConfig, x: np.ndarray, structure: Structure, source: str) -> TargetConfig:
    if structure.dimensions != 3:
        raise InputError(
            f"{source}: scattering functions are defined in three dimensions, and the structure has two. "
            "Use g(r) or xi(r), without scattering keys."
        )
    if config.in_q and structure.is_cluster:  # all of whose pairs count
        return config
    if config.in_q:
        return config.model_copy(update={"r_max": config.r_max or default_r_max(structure)})
    if config.r_max and not (structure.is_cluster and config.q_max):
        raise InputError(
            f"{source}: `r_max` is for curves in Q, and a cluster's with `q_max`; `range` limits one in r. "
            "Leave it out."
        )
    if config.window == "lorch" and not config.q_max:
        raise InputError(f"{source}: the Lorch window ends at `q_max`, which is not given. Set it.")
    angstrom = conversion("Angstrom", structure.length_unit)
    if config.radiation == "xray" and not config.q_max and angstrom:
        step = float(np.median(np.diff(x))) if len(x) > 1 else float(x[0])
        q_max = min(math.pi / step, _HIGHEST_Q_MAX / angstrom)
        log.warning(
            "%s: X-ray weights depend on Q, so a curve in r needs `q_max`; %.4g is used. Set the real one.",
            source, q_max,
        )  # fmt: skip
        return config.model_copy(update={"q_max": q_max})
    if config.q_min and not config.q_max:
        raise InputError(
            f"{source}: `q_min` begins a transform that ends at `q_max`, which is not given. Set it."
        )
    if config.b_iso is not None and not config.q_max:
        return config.model_copy(update={"q_max": _ENDLESS_Q / structure.space.spacing})
    return config
