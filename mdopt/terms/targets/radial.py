"""The kinds that are linear maps of the radial histogram: plain counts, and scattering curves."""

import logging

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.model.space import Space
from mdopt.statistics.engine import Engine
from mdopt.statistics.smoothing import TAIL
from mdopt.terms.judgement import whitened
from mdopt.terms.targets.base import Target
from mdopt.terms.targets.clustering import Clustering
from mdopt.terms.targets.correlation import Correlation
from mdopt.terms.targets.reference import measured_reference, read_reference
from mdopt.terms.targets.rows import Rows
from mdopt.terms.targets.scattering.forms import form_of
from mdopt.terms.targets.scattering.plausibility import check_kind
from mdopt.terms.targets.scattering.target import Scattering
from mdopt_kernels.brick import ball_volume

log = logging.getLogger(__name__)

_USUAL, _FAR = 10, 25  # in spacings: the range of most data, and one that few need
_MANY_PAIRS = 2e8  # these take seconds in every evaluation


def build(config: TargetConfig, name: str, engine: Engine) -> Target:
    config, rows, whole = (read_reference if config.bins is None else measured_reference)(config, engine)
    if config.is_plain and config.bins is None:
        check_kind(config, whole.x, whole.y, engine.structure, None)
    if not config.in_q:
        _check_reach(config, float(rows.bins.edges[-1]), engine.space)
    plain = Clustering if rows.bins.logarithmic else Correlation
    target = (
        plain(config, name, rows, engine)
        if config.is_plain
        else Scattering(config, name, rows, whole, engine)
    )
    _check_errors(
        config, rows, target.contrast.baseline if isinstance(target, Scattering) else 1, engine.space
    )
    if engine.space.reaches_own_images(target.reach):
        log.info("target %s reaches particles' own images, so they count and N²/2 pairs normalise it", name)
    return target


def _check_reach(config: TargetConfig, last_edge: float, space: Space) -> None:
    """Refuse a search that could never finish, and warn of a long one that nobody asked for."""
    reach = last_edge + TAIL * (config.smoothing or 0)
    smoothed = reach > 2 * last_edge
    space.check_coverage(last_edge, str(config.file))
    space.check_cutoff(reach, f"{config.file}" + f" with smoothing = {config.smoothing}" * smoothed)
    pairs = space.count * space.density * ball_volume(reach, len(space.box)) / 2
    pairs = min(pairs, space.count**2 / 2) if space.is_open else pairs
    if (
        reach > _FAR * space.spacing
        and pairs > _MANY_PAIRS
        and (smoothed or not (config.range or config.bins))
    ):
        remedy = "a smaller `smoothing`" if smoothed else f"`range`, as in [0, {_USUAL * space.spacing:.3g}]"
        log.warning(
            "%s needs distances up to %.4g, which is %.0f spacings, so every evaluation counts %.0e pairs and "
            "the fit will be slow. Set %s.",
            config.file, reach, reach / space.spacing, pairs, remedy,
        )  # fmt: skip


def _check_errors(config: TargetConfig, rows: Rows, total: float, space: Space) -> None:
    if rows.error is None:
        return
    flat = form_of(config.kind, config.convention).on_rows(rows.x, space, total, None)[0]
    if (chi_squared := np.square(whitened(rows.y - flat, rows.error, rows.whitening)).mean()) < 1:
        log.warning(
            "%s: its errors are so large that a curve without any structure has χ²/n = %.2g, so χ² is no test of "
            "a fit. Judge by Rw and `tolerance`.",
            config.file, chi_squared,
        )  # fmt: skip
