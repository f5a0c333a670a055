"""The Faber–Ziman partial structure factors of a 3D structure."""

import itertools
from collections.abc import Iterable

import numpy as np

from mdopt.config.fields import Pair
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt_kernels.interface import Backend, channel_of

_REACH = 8  # in spacings, if half the box is more: a liquid's or a glass's g(r) is 1 by then
_BIN = 0.005  # in spacings: costs S(Q) under half a per cent of its signal at the highest Q
_Q = np.arange(1, 601) * 0.1  # over the spacing: to about 22 / Å for atoms


def partials_in_q(
    structures: Iterable[Structure], backend: Backend
) -> tuple[np.ndarray, dict[Pair, np.ndarray]]:
    """Q, and the mean of S = 1 + ρ ∫ 4πr² (g − 1) sinc(Qr) sinc(πr / R) dr to R, where the last is Lorch's window."""
    found, q = dict[Pair, list[np.ndarray]](), np.empty(0)
    for structure in structures:
        space, engine = structure.space, Engine(structure, backend, "double", by_species=True)
        q = q if len(q) else _Q / space.spacing
        reach = min(_REACH * space.spacing, float(space.widths.min()) / 2)
        edges = np.linspace(0, reach, 1 + round(reach / (_BIN * space.spacing)))
        r, counts = (edges[1:] + edges[:-1]) / 2, engine.search(engine.start(), reach).counts(edges)
        kernel = space.density * np.sinc(np.outer(q, r) / np.pi) * np.sinc(r / reach)
        densities, names = engine.pair_densities(reach), structure.names
        for a, b in itertools.combinations_with_replacement(range(len(names)), 2):
            if densities[channel := channel_of(a, b)] > 0:
                excess = counts[channel] / (densities[channel] * space.coverage(r)) - 4 / 3 * np.pi * np.diff(
                    edges**3
                )
                pair = (names[b], names[a]) if (names[b], names[a]) in found else (names[a], names[b])
                found.setdefault(pair, []).append(1 + kernel @ excess)
    return q, {pair: np.mean(rows, axis=0) for pair, rows in found.items()}
