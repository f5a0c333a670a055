"""Several sets of particles as one structure."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mdopt.errors import InputError
from mdopt.io.boundaries import opened
from mdopt.model.structure import UNNAMED, Column, Structure

log = logging.getLogger(__name__)


def join(sets: Sequence[tuple[str, Structure]], renamed: Mapping[str, str], source: str) -> Structure:
    """The sets share a box. Those with no species take their label as one."""
    first = sets[0][1]
    labels = [[label if name == UNNAMED else name for name in part.names] for label, part in sets]
    if unknown := set(renamed) - set(itertools.chain(*labels)):
        raise InputError(f"{source}: `types` renames {min(unknown)!r}, but the species are {labels}.")
    labels = [[renamed.get(name, name) for name in names] for names in labels]
    names = tuple(dict.fromkeys(itertools.chain(*labels)))
    for label, part in sets:
        if (part.boundary, part.dimensions) != (first.boundary, first.dimensions) or not (
            first.is_cluster or np.allclose(part.box, first.box, 1e-6, 1e-9 * first.space.spacing)
        ):
            raise InputError(f"{source}: {label} and {sets[0][0]} have different boxes. Set `box` for both.")
    parts = [part for _, part in sets]
    types = [
        np.array([names.index(n) for n in own], np.int32)[p.types]
        for own, p in zip(labels, parts, strict=True)
    ]
    weights = None
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(part.count) if part.weights is None else part.weights for part in parts]
        )
    positions = np.concatenate([part.positions for part in parts])
    joined = replace(
        first, positions=positions, names=names, types=np.concatenate(types), weights=weights,
        columns=_shared_columns(parts, source), crystal=None,
    )  # fmt: skip
    return opened(joined, "cluster", source) if first.is_cluster else joined


def _shared_columns(parts: Sequence[Structure], source: str) -> dict[str, Column]:
    shared, lost = {}, []
    for name in dict.fromkeys(name for part in parts for name in part.columns):
        found = [part.columns[name] for part in parts if name in part.columns]
        forms = {(each.values.shape[1:], each.values.dtype.kind, *each.attributes.items()) for each in found}
        if len(found) == len(parts) and len(forms) == 1:
            shared[name] = found[0]._replace(values=np.concatenate([each.values for each in found]))
        else:
            lost.append(name)
    if lost:
        log.warning(
            "%s: left out, as the sets do not all have them in one type and unit: %s", source, ", ".join(lost)
        )
    return shared
