"""The rules of `mdopt_kernels.shells` on the card."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mdopt_kernels.bonded import Later
from mdopt_kernels.brick import ball_volume
from mdopt_kernels.cuda.cells import CellList
from mdopt_kernels.cuda.program import blocks_for
from mdopt_kernels.interface import Array
from mdopt_kernels.shells import SUMS, Labels, Ranking, Rule, Wall, image_distance, roles_of

_WORDS = np.array([2.0**-20, 2.0**-62])  # what the two words of `add_split` count
_SPARE_ARMS = 12  # room beyond twice the mean: a centre with more arms is rare, and only slower
_SLOPES, _ROLES = 7, 7 + SUMS  # columns of a rule's row, as in shells.cu


def _numbers(rule: Rule, unit: float) -> tuple[float, ...]:
    """Its kind, its reach and its settings, with lengths in `unit`."""
    if isinstance(rule, Wall):
        return 0, rule.reach / unit
    if isinstance(rule, Ranking):
        return 1, rule.reach / unit, rule.wanted, rule.inner / unit, rule.outer / unit, rule.knee, rule.push
    return 2, rule.reach / unit, rule.fade / unit, *rule[5:]


def _table_of(rules: Sequence[Rule], species_count: int, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """A row for each rule, without slopes; and (species, species) how far any rule looks from one to the other."""
    table, reaches = np.zeros((len(rules), _ROLES + species_count)), np.zeros((species_count, species_count))
    for row, rule in zip(table, rules, strict=True):
        numbers, (row[_ROLES:], looks) = _numbers(rule, unit), roles_of(rule, species_count)
        row[: len(numbers)] = numbers
        reaches = np.maximum(reaches, looks * (rule.reach / unit))
    return table, reaches


class CudaShells:
    """See `shells.ShellSums`. The `cells` have the species, and reach as far as the rules."""

    def __init__(
        self, cells: CellList, box: np.ndarray, positions: Array, labels: Labels, rules: Sequence[Rule]
    ) -> None:
        self._cells, self._card, self._species_count = cells, cells.program.card, labels.species_count
        self._table, reaches = _table_of(rules, labels.species_count, cutoff := cells.layout.cutoff)
        self._squares = reaches.ravel() ** 2
        self._molecules = positions, labels.molecules, image_distance(box)
        ball = ball_volume(cutoff, len(box))
        self._capacity = _SPARE_ARMS + int(2 * ball * len(positions) / abs(np.linalg.det(box)))

    def _apply(self, sums: Array, totals: Array) -> None:
        cells, layout, program, cupy = self._cells, self._cells.layout, self._cells.program, self._card.cupy
        table = cupy.asarray(np.append(self._table, self._squares).astype(program.types["real"]))
        room = cupy.empty((self._capacity, cells.shape[0], 4), program.types["Point"])
        program.launch(
            "apply_rules",
            blocks_for(cells.shape[0]),
            *(*cells.arguments, cells.order, layout.brick, layout.quantum, layout.cutoff, *self._molecules),
            *(table, len(self._table), self._species_count, room, self._capacity, sums, totals),
        )

    def sums(self) -> Later:
        with self._card.active():
            room, fetch = self._card.outbox.reserve(len(self._table), SUMS, 2)
            (words := room.view(np.uint64)).fill(0)
            self._apply(words, None)

        def later() -> np.ndarray:
            self._cells.check()
            return (fetch().view(np.int64) * _WORDS).sum(axis=2)

        return later

    def pullback(self, slopes: np.ndarray) -> Array:
        cells, count, unit = self._cells, self._cells.shape[0], float(np.abs(slopes).max()) or 1.0
        self._table[:, _SLOPES:_ROLES] = slopes / unit
        with self._card.active(), self._card.slate.lent(6 * count) as totals:
            self._apply(None, totals)
            gradient = self._card.cupy.empty(cells.shape, np.float64)
            rest = cells.order, cells.layout.brick, unit / cells.layout.cutoff, cells.not_finite, gradient
            cells.program.launch("finish_pulls", blocks_for(count), totals, count, *rest)
        return gradient
