"""Exact pair correlations, averaged over frames."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mdopt.bins import Bins
from mdopt.errors import InputError
from mdopt.limits import check_cutoff
from mdopt.normalisation import reaches_own_images
from mdopt.pairs import Engine, Recount
from mdopt.structure import Structure
from mdopt_kernels.interface import Backend


class Measurement(NamedTuple):
    g: np.ndarray
    pairs: np.ndarray
    """Weighted unordered pairs per frame."""
    frames: int
    own_images: bool
    last: Structure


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


def measure(
    frames: Iterable[Structure], bins: Bins, pair: tuple[str, str] | None, backend: Backend, source: str
) -> Measurement:
    cutoff, curves, count, own_images = float(bins.edges[-1]), np.zeros((2, len(bins.low))), 0, False
    for structure in frames:
        check_cutoff(cutoff, structure.box, structure.count, source)
        engine = Engine(structure, backend, "double", by_species=pair is not None)
        expected = engine.pair_density(pair, cutoff, source) * bins.volumes(structure.dimensions)
        counts = Recount(engine, backend.to_device(structure.positions), cutoff).counts(bins.edges)
        pairs = counts[engine.channels_of(pair, source) > 0].sum(axis=0)[bins.intervals]
        curves += pairs / expected, pairs
        count, own_images = count + 1, own_images or reaches_own_images(structure.box, cutoff)
    return Measurement(curves[0] / count, curves[1] / count, count, own_images, structure)
