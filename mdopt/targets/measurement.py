"""A curve of any kind, computed exactly from the frames of a structure file."""

from __future__ import annotations

import logging
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mdopt.bins import Bins
from mdopt.config.targets import TargetConfig
from mdopt.io.structures import read_frames
from mdopt.measure import measure, parse_frames
from mdopt.normalisation import reaches_own_images
from mdopt.pairs import Engine, Recount
from mdopt.structure import Structure
from mdopt.targets.scattering.kinds import form_of
from mdopt.targets.scattering.models import Model, Waves, build_model
from mdopt.targets.scattering.settings import with_defaults
from mdopt_kernels.interface import Backend

log = logging.getLogger(__name__)


class Measured(NamedTuple):
    y: np.ndarray
    pairs: np.ndarray | None
    """Per frame and bin; None for a curve that is not a mean over bins."""
    config: TargetConfig
    """With its defaults filled in."""
    frames: int
    own_images: bool
    last: Structure


def measure_curve(
    config: TargetConfig, bins: Bins, backend: Backend, length_unit: str | None = None
) -> Measured:
    source, form = str(config.file), form_of(config.kind, config.convention)
    frames = read_frames(
        config.file, parse_frames(config.frames, f"{source}: `frames`"),
        group=config.group, types=config.types, box=config.box, length_unit=length_unit,
    )  # fmt: skip
    if config.is_plain:
        found = measure(frames, bins, config.pair, backend, source)
        return Measured(
            found.g - form.centred, found.pairs, config, found.frames, found.own_images, found.last
        )

    sums, count, own_images, x = np.zeros((2, len(bins.low))), 0, False, bins.centres
    for structure in frames:
        config = with_defaults(config, x, structure, source)
        engine = Engine(structure, backend, "double", by_species=True)
        with threadpool_limits(1):
            model: Model = (
                Waves(config, x, engine, source, sharp=True)
                if config.in_q
                else build_model(config, bins, x, engine, source)
            )
        recount = Recount(engine, backend.to_device(structure.positions), model.reach)
        sums[0] += form.baseline(x, structure.density, model.contrast.baseline)
        sums[0] += form.factor(x, structure.density) * model.exact(recount)
        if not isinstance(model, Waves):
            chosen = engine.channels_of(config.pair, source) > 0
            sums[1] += recount.counts(bins.edges)[chosen].sum(axis=0)[bins.intervals]
        count, own_images = count + 1, own_images or reaches_own_images(structure.box, model.reach)
    for doubt in model.contrast.doubts:
        log.warning(doubt)
    pairs = None if isinstance(model, Waves) else sums[1] / count
    return Measured(sums[0] / count, pairs, config, count, own_images, structure)
