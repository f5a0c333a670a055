"""All pairs and all images in NumPy float64: slow, and plainly right."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from mdopt_kernels.bonded_reference import ReferenceBonded
from mdopt_kernels.direct import DirectWaves
from mdopt_kernels.grid import MOMENTS, Grid
from mdopt_kernels.host import HostArrays
from mdopt_kernels.interface import WHOLE, Accuracy, Listing, Part, Precision, System, channel_of
from mdopt_kernels.listed_shells import ListedShells
from mdopt_kernels.shells import Labels, Rule
from mdopt_kernels.sight import Sight


def list_pairs(positions: np.ndarray, box: np.ndarray, cutoff: float) -> Listing:
    """Try every pair in every image that could be within the cutoff."""
    inverse = np.linalg.inv(box)
    first, second = np.triu_indices(len(positions))
    central = positions[second] - positions[first]
    central -= np.round(central @ inverse) @ box
    reach = np.floor(cutoff * np.linalg.norm(inverse, axis=0) + 0.5 + 1e-9).astype(int)
    found = []
    for image in itertools.product(*(range(-n, n + 1) for n in reach)):
        vectors = central + np.array(image) @ box
        keep = np.linalg.norm(vectors, axis=1) < cutoff
        if image <= (0,) * len(box):
            keep &= first != second
        found.append((first[keep], second[keep], vectors[keep]))
    return Listing(*(np.concatenate(column) for column in zip(*found, strict=True)))


class ReferencePairs:
    def __init__(self, system: System, positions: np.ndarray, cutoff: float, part: Part) -> None:
        if not np.isfinite(positions).all():
            raise FloatingPointError("a coordinate is not finite")
        self._shape, self._cutoff, self._channels = positions.shape, cutoff, system.channels
        self._pairs = first, second, vectors = list_pairs(positions, system.box, cutoff)
        species = np.zeros(len(positions), int) if system.species is None else system.species
        weights = np.ones(len(positions)) if system.weights is None else system.weights
        self._distances = np.linalg.norm(vectors, axis=1)
        self._channel = channel_of(species[first], species[second])
        self._weight = weights[first] * weights[second] * (first % part.total == part.number)

    def _locate(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        coordinate = grid.coordinate(self._distances)
        cell = np.minimum(coordinate.astype(int), grid.cells - 1)
        return cell, coordinate - cell

    def moments(self, grid: Grid) -> np.ndarray:
        cell, t = self._locate(grid)
        moments = np.zeros((self._channels, grid.cells, MOMENTS))
        np.add.at(moments, (self._channel, cell), self._weight[:, None] * t[:, None] ** np.arange(MOMENTS))
        return moments

    def pullback(self, grid: Grid, table: np.ndarray) -> np.ndarray:
        cell, t = self._locate(grid)
        _, linear, square, cube = table[self._channel, cell].T
        slope = self._weight * (linear + 2 * square * t + 3 * cube * t**2) / grid.step(self._distances)
        first, second, vectors = self._pairs
        pull = vectors * (slope / np.where(self._distances > 0, self._distances, 1))[:, None]
        gradient = np.zeros(self._shape)
        np.add.at(gradient, second, pull)
        np.add.at(gradient, first, -pull)
        return gradient

    def counts(self, edges: np.ndarray) -> np.ndarray:
        counts = np.zeros((self._channels, len(edges) + 1))
        np.add.at(counts, (self._channel, np.searchsorted(edges, self._distances, "right")), self._weight)
        return counts[:, 1:-1]

    def along(self, sight: Sight) -> ReferenceSighted:
        return ReferenceSighted(self, sight)

    def nearest(self) -> np.ndarray:
        nearest = np.full(self._shape[0], float(self._cutoff))
        np.minimum.at(nearest, self._pairs.first, self._distances)
        np.minimum.at(nearest, self._pairs.second, self._distances)
        return nearest

    def listing(self) -> Listing:
        return self._pairs

    def listings(self) -> Iterator[Listing]:
        yield self._pairs


class ReferenceSighted:
    def __init__(self, pairs: ReferencePairs, sight: Sight) -> None:
        self._pairs, self._sight = pairs, sight

    def _layers(self, sight: Sight, cutoff: float) -> list[ReferencePairs]:
        """Each as a plain search with other distances and weights."""
        distances, factors = sight.resolve(self._pairs._pairs.vectors)
        layers = [copy.copy(self._pairs) for _ in factors]
        for layer, factor in zip(layers, factors, strict=True):
            layer._distances, layer._weight = distances, layer._weight * factor * (distances < cutoff)
        return layers

    def moments(self, grid: Grid) -> np.ndarray:
        return np.stack([each.moments(grid) for each in self._layers(self._sight, grid.cutoff)], axis=1)

    def counts(self, edges: np.ndarray) -> np.ndarray:
        return np.stack(
            [each.counts(edges) for each in self._layers(self._sight._replace(taper=0), np.inf)], 1
        )

    def pullback(self, grid: Grid, table: np.ndarray) -> np.ndarray:
        pairs, (axis, depth, taper) = self._pairs, self._sight
        first, second, vectors = pairs._pairs
        distances, factors = self._sight.resolve(vectors)
        along, unit, r = vectors[:, [axis]], np.eye(3)[axis], np.where(distances > 0, distances, 1)[:, None]
        if depth:
            s = np.clip((depth - np.abs(along)) / (2 * taper) + 0.5, 0, 1)
            outward, turns = (vectors - along * unit) / r, [-np.sign(along) * 3 * s * (1 - s) / taper * unit]
        else:
            outward, mu = vectors / r, along / r
            turns = [power * mu ** max(power - 1, 0) * (unit - mu * outward) / r for power in (0, 2, 4)]
        cell, t = self._layers(self._sight, grid.cutoff)[0]._locate(grid)
        pull, gradient = np.zeros(vectors.shape), np.zeros(pairs._shape)
        for cubics, factor, turn in zip(table.swapaxes(0, 1), factors, turns, strict=True):
            a, b, c, d = cubics[pairs._channel, cell].T
            pull += outward * (factor * (b + 2 * c * t + 3 * d * t**2) / grid.step(distances))[:, None]
            pull += turn * (a + b * t + c * t**2 + d * t**3)[:, None]
        pull *= (pairs._weight * (distances < grid.cutoff))[:, None]
        np.add.at(gradient, second, pull)
        np.add.at(gradient, first, -pull)
        return gradient


class ReferenceBackend(HostArrays):
    name = "reference"
    description = "all pairs in NumPy"

    def search(
        self, system: System, positions: np.ndarray, cutoff: float, precision: Precision, part: Part = WHOLE
    ) -> ReferencePairs:
        return ReferencePairs(system, positions, cutoff, part)

    def shells(
        self,
        box: np.ndarray,
        positions: np.ndarray,
        labels: Labels,
        rules: Sequence[Rule],
        precision: Precision,
    ) -> ListedShells:
        pairs = self.search(System(box), positions, max(rule.reach for rule in rules), precision)
        return ListedShells(pairs.listing(), box, positions, labels, rules)

    def waves(self, orders: np.ndarray, count: int, accuracy: Accuracy) -> DirectWaves:
        return DirectWaves(self, orders)

    def bonded(self) -> ReferenceBonded:
        return ReferenceBonded()
