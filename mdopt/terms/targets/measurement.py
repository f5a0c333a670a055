"""A curve of any kind, computed exactly from the frames of a structure file."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.io.structures import read_frames
from mdopt.io.templates import identify
from mdopt.model.bins import Bins
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.radial import Recount
from mdopt.terms.targets.scattering.forms import form_of
from mdopt.terms.targets.scattering.instrument import build_response, check_broadening
from mdopt.terms.targets.scattering.settings import with_defaults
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
    within: np.ndarray | None = None
    """Of a plain curve with molecules: the part of `y` that lies inside them."""


def parse_frames(frames: str | None, source: str) -> slice:
    """A Python slice such as "10:", or one frame's number; None is the last frame."""
    try:
        numbers = [int(part) if part.strip() else None for part in (frames or "-1").split(":")]
        if len(numbers) == 1 and numbers[0] is not None:
            return slice(numbers[0], numbers[0] + 1 or None)
        if len(numbers) == 2 or (len(numbers) == 3 and (numbers[2] is None or numbers[2] > 0)):
            return slice(*numbers)
    except ValueError:
        pass
    raise InputError(f"{source} is {frames!r}. Write A:B for the frames from A up to but not including B.")


def frames_of(
    config: TargetConfig, length_unit: str | None, rather_open: bool = False
) -> Iterator[Structure]:
    columns: Any = config.columns  # the config allows a structure no lists
    for structure in read_frames(
        config.file, parse_frames(config.frames, f"{config.file}: `frames`"), group=config.group, types=config.types,
        box=config.box, length_unit=length_unit, columns=columns, periodic=config.periodic, rather_open=rather_open,
    ):  # fmt: skip
        check_boundaries(config, structure, str(config.file))
        yield structure


def check_boundaries(config: TargetConfig, structure: Structure, source: str) -> None:
    """Refuse a kind or a key that these boundaries give no meaning."""
    if structure.space.is_open and (config.on_waves or config.is_sighted or config.kind == "bragg"):
        raise InputError(
            f"{source}: {config.kind}{' with `poles`' * bool(config.poles)} needs a periodic box, and this is a "
            f"{structure.boundary}. Use g(r), xi(r) or a scattering curve such as S(Q)."
        )
    if config.number_density and not structure.is_cluster:
        raise InputError(f"{source}: `number_density` is for a cluster; a box has its own. Leave it out.")


def _check_given(config: TargetConfig) -> None:
    widths = config.b_iso.values() if isinstance(config.b_iso, dict) else [config.b_iso]
    if "fit" in (config.q_damp, config.q_broad, config.delta2, *widths):
        raise InputError(
            f"{config.file}: a measured curve has nothing to fit `q_damp`, `q_broad`, `b_iso` or `delta2` to. "
            "Give numbers."
        )


def measure_curve(
    config: TargetConfig,
    bins: Bins,
    backend: Backend,
    length_unit: str | None = None,
    molecules: dict[Path, int] | None = None,
    rather_open: bool = False,
) -> Measured:
    """`molecules` are templates and their counts, for a file that does not record them."""
    source, form = str(config.file), form_of(config.kind, config.convention)
    (y, pairs), count, own_images, x, doubts = np.zeros((2, len(bins.low))), 0, False, bins.centres, []
    within = np.zeros(len(bins.low))
    _check_given(config)
    for read in frames_of(config, length_unit, rather_open):
        structure = identify(read, molecules, source) if molecules else read
        if not (structure.molecules or config.intramolecular):
            raise InputError(
                f"{source} does not record its molecules. Name their templates, with --set molecules."
            )
        engine = Engine(structure, backend, "double", by_species=bool(config.pair) or not config.is_plain)
        space, channels, reach = (
            structure.space,
            engine.channels_of(config.pair, source),
            float(bins.edges[-1]),
        )
        if structure.is_cluster and not (form.in_q or form.power or config.number_density):
            config = config.model_copy(update={"number_density": space.density})
        if not config.in_q:
            space.check_coverage(reach, source)
        if config.is_plain:
            space.check_cutoff(reach, source)
            recount = Recount(engine, engine.start(), reach)
            per_pair = channels / engine.pair_density(config.pair, reach, source)
            per_pair *= space.density / (config.number_density or space.density)
            y += (g := recount.per_volume(bins, per_pair, config.intramolecular)) - form.centred
            within += g - recount.per_volume(bins, per_pair, False) if structure.molecules else 0
        else:
            config = with_defaults(config, x, structure, source)
            with threadpool_limits(1):
                check_broadening(config, structure)
                model = build_response(config, bins, x, engine, source, sharp=config.in_q)
            reach, doubts = model.reach, model.contrast.doubts
            recount = Recount(engine, engine.start(), reach)
            baseline, factor = form.on_rows(x, space, model.contrast.baseline, config.number_density)
            y += baseline + factor * model.exact(recount, 1.0, lambda u: u)[0]
            if model.remark and count == 0:
                log.info("%s: %s", source, model.remark)
        if binned := not (config.in_q or config.q_max):
            pairs += recount.counts(bins.edges, config.intramolecular)[channels > 0].sum(axis=0)[
                bins.intervals
            ]
        count, own_images = count + 1, own_images or space.reaches_own_images(reach)
    for doubt in doubts:
        log.warning(doubt)
    is_split = config.is_plain and config.intramolecular and structure.molecules
    return Measured(
        y / count,
        pairs / count if binned else None,
        config,
        count,
        own_images,
        structure,
        within / count if is_split else None,
    )
