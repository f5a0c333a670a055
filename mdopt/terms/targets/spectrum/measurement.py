"""S(k) or P(k), computed exactly from the frames of a structure file."""

import logging
from typing import NamedTuple

import numpy as np

from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.model.bins import Bins
from mdopt.model.structure import Structure
from mdopt.model.wave_vectors import as_map
from mdopt.statistics.engine import Engine
from mdopt.statistics.power import EachVector, StructureFactor, WaveShells
from mdopt.statistics.waves import ExactDensities
from mdopt.terms.targets.measurement import frames_of
from mdopt.terms.targets.spectrum.forms import legendre_weights, scaling_of
from mdopt_kernels.interface import Backend

log = logging.getLogger(__name__)


class MeasuredShells(NamedTuple):
    """Those that hold a wave vector."""

    bins: Bins
    k: np.ndarray
    """The mean of each shell."""
    y: np.ndarray
    """(poles, shells)."""
    vectors: np.ndarray
    """Per frame, of both signs."""
    frames: int
    last: Structure


def _on_orders(
    config: TargetConfig, structure: Structure, orders: np.ndarray, backend: Backend
) -> np.ndarray:
    engine = Engine(structure, backend, "double", by_species=bool(config.pair))
    factor = StructureFactor(engine, config.pair, str(config.file))
    (s,) = factor(ExactDensities(engine, engine.start()).on(orders), EachVector(backend)).value
    return scaling_of(config.kind, factor).curve(s)


def measure_shells(
    config: TargetConfig, bins: Bins, backend: Backend, length_unit: str | None
) -> MeasuredShells:
    """Each frame on the wave vectors of its own box."""
    sums, frames = np.zeros((2 + len(config.poles or [0]), len(bins.low))), 0
    for structure in frames_of(config, length_unit):
        shells, frames = WaveShells(structure.box, bins, str(config.file)), frames + 1
        values = _on_orders(config, structure, shells.orders, backend)
        weights = legendre_weights(config, structure.box, shells)
        poles = [values] if weights is None else weights * values
        sums[:, shells.filled] += [np.bincount(shells.rows, each) for each in (shells.k, None, *poles)]
    filled = np.flatnonzero(sums[1])
    warn_of_empty(bins, filled, str(config.file))
    (k, vectors), y = sums[:2, filled], sums[2:, filled]
    return MeasuredShells(bins[filled], k / vectors, y / vectors, 2 * vectors / frames, frames, structure)


def measure_map(config: TargetConfig, bins: Bins, backend: Backend, length_unit: str | None) -> np.ndarray:
    """The mean over the frames, at the orders that lie in the bins in the first."""
    if config.poles:
        raise InputError(
            "a map has a value for each wave vector, and no `poles`. Write a table, or leave them out."
        )
    orders, total, frames = None, np.zeros(1), 0
    for structure in frames_of(config, length_unit):
        orders = WaveShells(structure.box, bins, str(config.file)).orders if orders is None else orders
        total, frames = total + _on_orders(config, structure, orders, backend), frames + 1
    assert orders is not None
    return as_map(orders, total / frames)


def warn_of_empty(bins: Bins, filled: np.ndarray, source: str) -> None:
    if len(empty := np.delete(bins.centres, filled)):
        log.warning(
            "%s: %d of %d shells hold no wave vector of the box and are left out, at k = %s%s",
            source, len(empty), len(bins.low), ", ".join(f"{k:.4g}" for k in empty[:5]), ", ..." * (len(empty) > 5),
        )  # fmt: skip
