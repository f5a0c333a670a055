"""A target's reference curve in the structure's unit, and the config that its header completes."""

from dataclasses import replace

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.io import formats
from mdopt.io.columns import Sought
from mdopt.io.curves import Curve, read_curve
from mdopt.model.bins import Bins
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.terms.targets.losses import usable_errors
from mdopt.terms.targets.measurement import measure_curve
from mdopt.terms.targets.rows import Rows, WholeTable, inside_range, length_factor, table_rows
from mdopt.terms.targets.scattering.forms import form_of
from mdopt.terms.targets.scattering.plausibility import check_unit
from mdopt.terms.targets.scattering.settings import check_settings, default_r_max, stated_by, with_header

_FEWEST_IN_Q = 4  # fewer rows cannot be continued between and beyond them


def read_poles(config: TargetConfig) -> list[Curve]:
    """A curve for each pole, or just one."""
    if formats.by_suffix(config.file) not in (None, "lammps_data"):  # tables end in .data too
        raise InputError(
            f"{config.file} is named as a structure, not a table. Give the target `bins` to measure it on, "
            "or rename a table to end in .dat."
        )
    curves, poles = [], tuple(config.poles or ())
    for number, pole in enumerate(poles or [0]):
        columns = {
            role: each[number] if isinstance(each, list) else each
            for role, each in (config.columns or {}).items()
        }
        curve = read_curve(
            config.file, columns, Sought(config.kind, config.pair, poles, pole), bool(config.range)
        )
        curves.append(replace(curve, error=None) if config.covariance else curve)
    return curves


def check_finite(curve: Curve, inside: np.ndarray, source: str) -> None:
    if (missing := inside & np.isnan(curve.y if curve.error is None else curve.y + curve.error)).any():
        raise InputError(
            f"{source}, line {curve.lines[missing][0]}: the value or its error is not a finite number. "
            "Correct the row, or leave it outside `range`."
        )


def check_dimensions(reference: Structure, structure: Structure, source: str) -> None:
    if reference.dimensions != structure.dimensions:
        raise InputError(
            f"{source} is {reference.dimensions}D and the structure is not. Use a reference like it."
        )


def read_reference(config: TargetConfig, engine: Engine) -> tuple[TargetConfig, Rows, WholeTable]:
    structure, source, (curve,) = engine.structure, str(config.file), read_poles(config)
    factor = length_factor(curve, structure, source)
    # A plain g(r) stays one, whatever program's header stands above it.
    stated = stated_by(config, None if config.is_plain else curve)
    config = with_header(config, stated, factor, structure)
    if not config.is_plain and "kind" not in stated:  # our own tables say all that there is to say
        check_settings(config, curve, structure)
    unit = factor ** form_of(config.kind, config.convention).dimension
    x, y = curve.x * (1 / factor if config.in_q else factor), curve.y * unit
    error = None if curve.error is None else curve.error * unit
    description = curve.description + f"; converted from {curve.length_unit}" * (factor != 1)
    inside, whole = inside_range(x, config), ~np.isnan(y)
    check_finite(curve, inside, source)
    if curve.length_unit is None:
        check_unit(config, x[whole], y[whole], structure)
    placed = curve.places[inside], curve.table_rows, unit
    if not config.in_q:
        low, high = (None if edges is None else edges * factor for edges in (curve.low, curve.high))
        curve = replace(
            curve, x=x, y=y, error=error, low=low, high=high, length_unit=None, description=description
        )
        rows = table_rows(config, curve, structure).with_covariance(config, *placed)
        return config, rows, WholeTable(x[whole], y[whole])
    _check_count(int(inside.sum()), source)
    if error is not None:
        error = usable_errors(error[inside], curve.lines[inside], source)
    rows = Rows(x[inside], y[inside], error, Bins.around(x[inside]), description).with_covariance(
        config, *placed
    )
    return (
        config,
        rows,
        WholeTable(x[whole], y[whole], stated["r_max"] * factor if "r_max" in stated else None),
    )


def measured_reference(config: TargetConfig, engine: Engine) -> tuple[TargetConfig, Rows, WholeTable]:
    structure, source = engine.structure, str(config.file)
    assert config.bins is not None
    bins = Bins.parse(config.bins, config.log, f"{source}: `bins`")
    bins = bins[inside := inside_range(bins.centres, config)]
    if not config.intramolecular:
        raise InputError(
            f"{source}: a reference structure's molecules are unknown, so their pairs cannot be left out. "
            "Remove `intramolecular = false`, or give a table."
        )
    if config.in_q:
        _check_count(len(bins.low), source)
    else:
        structure.space.check_cutoff(float(bins.edges[-1]), source)
    found = measure_curve(config, bins, engine.backend, structure.length_unit, None, structure.space.is_open)
    check_dimensions(found.last, structure, source)
    if found.last.is_cluster != structure.is_cluster:
        raise InputError(
            f"{source} is {'' if found.last.is_cluster else 'not '}an isolated cluster and the structure is"
            f"{' not' * found.last.is_cluster}, so their curves cannot agree. Use a reference like it, or set the "
            "target's `periodic` and `box`."
        )
    r_max = config.r_max or (found.config.r_max and min(found.config.r_max, default_r_max(structure)))
    config = found.config.model_copy(update={"r_max": r_max})
    description = f"measured on {found.frames} frame(s) of {found.last.count:,} particles"
    rows = Rows(bins.centres, found.y, None, bins, description)
    rows = rows.with_covariance(config, np.flatnonzero(inside), len(inside))
    return config, rows, WholeTable(rows.x, rows.y, found.config.r_max)


def _check_count(rows: int, source: str) -> None:
    if rows < _FEWEST_IN_Q:
        raise InputError(
            f"{source}: a curve in Q needs at least {_FEWEST_IN_Q} rows, and has {rows}. Widen the range."
        )
