"""Hard cases for the terms on fixed lists of atoms."""

from __future__ import annotations

import numpy as np

from mdopt_kernels.bonded import WIDEST, Links, Spans, Wells
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.interface import Backend, channel_count

_KINDS, _SPECIES = 5, 3


def tangle(count: int, drift: float) -> tuple[np.ndarray, np.ndarray, Links, Wells]:
    """Positions and species of `count` atoms, with links of every size in every sort of well.

    The last atom is in no link, and the first kind of each size has none.
    """
    random, sizes = np.random.default_rng(6), np.arange(1, WIDEST + 1)
    parts = []
    for size in sizes:
        atoms = (random.integers(0, count, (count, 1)) + random.integers(1, 5, (count, size)).cumsum(1)) % (
            count - 1
        )
        parts.append((atoms, _KINDS * (size - 1) + random.integers(1, _KINDS, count)))
    rest, spread, firmness, low, high, wall = random.uniform(0.3, 2, (6, WIDEST * _KINDS))
    wells = Wells.of(
        rest, spread, firmness=firmness * (firmness > 1), low=-low, high=np.where(high > 1, np.inf, high), wall=wall,
        drift=drift * wall * (sizes < WIDEST).repeat(_KINDS), absent=np.arange(len(rest)) % 3 - 1,
        axis=random.standard_normal((len(rest), 3)),
    )  # fmt: skip
    species = random.integers(0, _SPECIES, count, np.int32)
    return random.standard_normal((count, 3)), species, Links(parts, count), wells


def bonded_results(backend: Backend, count: int = 300) -> dict[str, np.ndarray]:
    """Of every kernel, on the host."""
    bonded, to_device, found = backend.bonded(), backend.to_device, {}
    for name, drift in ("links", 0.0), ("links with a drift", 1.5):
        positions, species, links, wells = tangle(count, drift)
        strain = bonded.framework(links)(to_device(positions), to_device(species), wells)
        found[f"{name}: energy"] = np.array(strain.energy())
        found[f"{name}: deviations"] = backend.to_host(strain.deviations)
        found[f"{name}: gradient"] = backend.to_host(strain.gradient(-0.7, strain.gradient(0.2)))

    random = np.random.default_rng(7)
    positions[1] = positions[0]
    sizes = np.diff(np.unique(np.r_[0, random.integers(2, count, count // 8), count - 1, count]))
    on_device, weights = to_device(positions), 30 * random.standard_normal(count)
    for name, grid, types, channels, spans in (
        ("inner pairs", Grid(3.0, 40), None, 1, Spans(sizes, None)),
        (
            "weighted inner pairs",
            Grid.logarithmic(4, 0.5, 0.1),
            to_device(species),
            channel_count(_SPECIES),
            Spans(sizes, weights),
        ),
    ):
        pairs, table = bonded.inner_pairs(spans), random.standard_normal((channels, grid.cells, MOMENTS))
        found[f"{name}: moments"] = pairs.moments(on_device, types, channels, grid)()
        found[f"{name}: gradient"] = backend.to_host(pairs.pullback(on_device, types, grid, to_device(table)))

    for name, rows in ("means by group", count), ("means of large groups", 20 * count):
        left, *rights = (to_device(random.standard_normal((rows, width))) for width in (3, 2, 2))
        groups = bonded.groups(2 * (random.random(rows) > 0.2), 4)
        found[name] = backend.to_host(groups.mean_products(left, rights, groups.mean_products(left, rights)))
    return found
