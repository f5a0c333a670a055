"""The rules of `shells.py` in plain NumPy, on a list of pairs: the reference for their kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from mdopt_kernels.bonded import Later
from mdopt_kernels.interface import Listing
from mdopt_kernels.shells import SUMS, Bending, Labels, Numbers, Ranking, Rule, Wall, image_distance

Scored = tuple[list[float], Callable[[np.ndarray], np.ndarray]]
"""A rule's sums, and the pullback from their slopes to the (M, D) vectors of all the arms."""


class ListedShells:
    """An arm is a pair seen from one of its ends. Arms are sorted by that centre, and then by length."""

    def __init__(
        self, pairs: Listing, box: np.ndarray, positions: np.ndarray, labels: Labels, rules: Sequence[Rule]
    ) -> None:
        centres, ends = np.append(pairs.first, pairs.second), np.append(pairs.second, pairs.first)
        vectors = np.concatenate([pairs.vectors, -pairs.vectors])
        lengths = np.linalg.norm(vectors, axis=1)
        order = np.lexsort([lengths, centres])
        self._centres, self._ends, self._lengths = centres[order], ends[order], lengths[order]
        self._units = vectors[order] / np.where(self._lengths > 0, self._lengths, 1)[:, None]
        self._species, self._shape = labels.species, positions.shape
        self._apart = np.ones(len(order), bool)
        if (molecules := labels.molecules) is not None:
            shifts = np.linalg.norm(positions[ends] - positions[centres] - vectors, axis=1)
            self._apart = ((molecules[centres] != molecules[ends]) | (shifts > image_distance(box)))[order]
        self._scored = [self._score(rule) for rule in rules]

    def _score(self, rule: Rule) -> Scored:
        if isinstance(rule, Wall):
            return self._wall(rule)
        return self._ranking(rule) if isinstance(rule, Ranking) else self._bending(rule)

    def _joins(self, first: np.ndarray, second: np.ndarray, one: Numbers, other: Numbers) -> np.ndarray:
        first, second = self._species[first], self._species[second]
        return (np.isin(first, one) & np.isin(second, other)) | (np.isin(first, other) & np.isin(second, one))

    def _arms(self, centres: Numbers, ends: Numbers, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Their rows, and each one's rank at its centre."""
        chosen = np.isin(self._species[self._centres], centres) & np.isin(self._species[self._ends], ends)
        rows = np.flatnonzero(chosen & (self._lengths < reach))
        return rows, np.arange(len(rows)) - np.searchsorted(self._centres[rows], self._centres[rows])

    def _wall(self, rule: Wall) -> Scored:
        counted = self._apart & self._joins(self._centres, self._ends, rule.one, rule.other)
        depth = np.maximum(1 - self._lengths / rule.reach, 0) * counted
        return [depth @ depth / 2], lambda slopes: self._units * (-slopes[0] * depth / rule.reach)[:, None]

    def _ranking(self, rule: Ranking) -> Scored:
        rows, rank = self._arms(rule.centres, rule.neighbours, rule.reach)
        wanted, r, span = rank < rule.wanted, self._lengths[rows], rule.reach - rule.inner
        missing = rule.wanted * np.isin(self._species, rule.centres).sum() - wanted.sum()
        depth = np.maximum(np.where(wanted, r - rule.inner, rule.outer - r) / span, 0)
        factor, bent = np.where(wanted, 1, rule.push), np.minimum(depth, rule.knee)
        beyond, levelling = depth - bent, wanted / (1 - rule.knee)
        cost = bent * bent / rule.knee + beyond * (2 - levelling * beyond)
        tension = np.zeros(len(self._units))
        tension[rows] = (bent / rule.knee - levelling * beyond) * np.where(wanted, 2, -2) * factor / span
        return [missing + cost @ factor], lambda slopes: self._units * (slopes[0] * tension)[:, None]

    def _bending(self, rule: Bending) -> Scored:
        rows, rank = self._arms(rule.centres, rule.one + rule.other, rule.reach)
        later, earlier = np.nonzero(np.arange(rank.max(initial=0)) < rank[:, None])
        left, right = rows[later], rows[later - rank[later] + earlier]
        mixed = self._joins(self._ends[left], self._ends[right], rule.one, rule.other)
        left, right, units, lengths = left[mixed], right[mixed], self._units, self._lengths
        cosine = np.clip((units[left] * units[right]).sum(axis=1), -1, 1)
        t = np.minimum((rule.reach - lengths) / rule.fade, 1)
        presence, angle = t * t * (3 - 2 * t), np.arccos(cosine)
        weight, z = presence[left] * presence[right], (angle - rule.angle) / rule.spread
        root, pinch = np.sqrt(1 + (z / rule.cap) ** 2), np.maximum(rule.narrowest - angle, 0)
        values = np.array([np.ones_like(z), z, 2 * rule.cap**2 * (root - 1), pinch**2])

        def pullback(slopes: np.ndarray) -> np.ndarray:
            torque = (slopes[1] + slopes[2] * 2 * z / root) / rule.spread - slopes[3] * 2 * pinch
            torque *= weight / np.sqrt(np.maximum(1 - cosine**2, 1e-14))
            pulls = np.zeros(units.shape)
            for own, other in ((left, right), (right, left)):
                turn = units[own] * cosine[:, None] - units[other]
                turn *= (torque / np.where(lengths[own] > 0, lengths[own], np.inf))[:, None]
                fading = slopes @ values * presence[other] * 6 * t[own] * (1 - t[own]) / rule.fade
                np.add.at(pulls, own, turn - units[own] * fading[:, None])
            return pulls

        return list(values @ weight), pullback

    def sums(self) -> Later:
        return lambda: np.array([np.pad(sums, (0, SUMS - len(sums))) for sums, _ in self._scored])

    def pullback(self, slopes: np.ndarray) -> np.ndarray:
        pulls = np.sum([pull(row) for (_, pull), row in zip(self._scored, slopes, strict=True)], axis=0)
        gradient = np.zeros(self._shape)
        np.add.at(gradient, self._ends, pulls)
        np.add.at(gradient, self._centres, -pulls)
        return gradient
