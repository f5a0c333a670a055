"""The reference of a target along a line of sight, with a row for each pole."""

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.model.bins import Bins
from mdopt.statistics.engine import Engine
from mdopt.terms.targets.redshift.measurement import check_depth, measure_sighted
from mdopt.terms.targets.reference import check_finite, read_poles
from mdopt.terms.targets.rows import Rows, inside_range, length_factor, stacked, table_rows
from mdopt.terms.targets.scattering.settings import stated_by, with_header


def read_sighted(config: TargetConfig, engine: Engine) -> tuple[TargetConfig, Rows]:
    """The config is completed by the table's header."""
    structure, source = engine.structure, str(config.file)
    if config.bins is not None:
        bins = Bins.parse(config.bins, config.log, f"{source}: `bins`")
        bins = bins[inside := inside_range(bins.centres, config)]
        found = measure_sighted(config, bins, engine.backend, structure.length_unit)
        description = f"measured on {found.frames} frame(s) of {found.last.count:,} particles"
        rows = Rows(bins.centres, found.y, None, bins, description)
        return config, rows.with_covariance(config, np.flatnonzero(inside), len(inside))
    curves = read_poles(config)
    factor = length_factor(curves[0], structure, source)
    inside = inside_range(curves[0].x * factor, config)
    config = with_header(config, stated_by(config), factor, structure)
    check_depth(config)
    for curve in curves:
        check_finite(curve, inside, source)
    unit = factor if config.kind == "wp(rp)" else 1.0
    rows = stacked([table_rows(config, curve, structure, factor) for curve in curves], unit)
    return config, rows.with_covariance(config, curves[0].places[inside], curves[0].table_rows, unit)
