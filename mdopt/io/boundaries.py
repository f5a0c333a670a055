"""Open boundaries: whether a structure has them, and what it takes to be a window or an isolated cluster."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.io.frame import Frame, Request
from mdopt.model.space import Boundary
from mdopt.model.structure import Structure
from mdopt_kernels.brick import ball_volume

log = logging.getLogger(__name__)

NO_BOX = "none"
"""As a `box`, it drops the file's."""
_NEIGHBOURS = 16  # that give a particle's density: beyond a first shell, and yet within a small cluster
_EXCLUDED = 1.5  # a packing's first K neighbours lie within (K/2 + this) / density, on average
_INTERIOR = 0.25  # the quantile of the particles' volumes that stands for the interior
_SAMPLED = 5000  # particles, which give that to a fraction of a per cent
_VACUUM = 1.2  # in spacings: no sample that fills its box leaves so wide a gap across it
_PADDING = 6  # in spacings, between a cluster and its images in a format that needs a box
_ROUNDING = 1e-6  # of a window: a file's digits may put a particle this far outside


def is_no_box(box: Any) -> bool:
    return isinstance(box, str) and box == NO_BOX


def recorded(word: Any) -> Boundary | None:
    """What one of our own files says."""
    return "window" if word == "window" else "cluster" if word == "cluster" else None


def is_open(frame: Frame, request: Request, box: Any) -> bool:
    """`box` is the user's."""
    if is_no_box(box) or request.periodic is not None:
        return is_no_box(box) or not request.periodic
    return bool(frame.boundary) or (request.rather_open and not (frame.periodic and np.any(frame.box)))


def opened(
    structure: Structure, boundary: Boundary | None, source: str, origin: Any = 0.0, quiet: bool = False
) -> Structure:
    """Without a `boundary`, its box is a window unless it only holds a vacuum around the particles.

    `origin` is the box's first corner.
    """
    structure = replace(structure.without_vacancies(), crystal=None)
    if boundary is None:
        whole = _amid_vacuum(structure)
        structure, boundary = whole or structure, "cluster" if whole else "window"
        if not quiet:
            log.info(
                "%s: its particles %s", source,
                "lie amid a vacuum, so they are an isolated cluster. Give `box` to make it a window" if whole
                else f'fill its box, so that is a window. For an isolated cluster, set box = "{NO_BOX}"',
            )  # fmt: skip
    if boundary == "window":
        return _window(replace(structure, positions=structure.positions - origin), source)
    side = (structure.count * _own_volume(structure.positions, source)) ** (1 / structure.dimensions)
    return replace(structure, box=side * np.eye(structure.dimensions), boundary="cluster")


def _amid_vacuum(structure: Structure) -> Structure | None:
    """In one piece, if there is a gap across each edge. It may have been wrapped around the box."""
    fractions = structure.positions @ np.linalg.inv(structure.box)
    rising = np.sort(fractions % 1, axis=0)
    gaps = np.diff(rising, axis=0, append=rising[:1] + 1)
    widest = gaps.max(axis=0)
    if (widest < np.minimum(_VACUUM * structure.space.spacing / structure.space.widths, 0.5)).any():
        return None
    images = np.floor(fractions - rising[gaps.argmax(axis=0), range(structure.dimensions)] - widest / 2)
    return replace(structure, positions=structure.positions - (images - images[0]) @ structure.box)


def _window(structure: Structure, source: str) -> Structure:
    sides, positions = structure.box.diagonal(), structure.positions
    if sides.min() <= 0 or np.abs(structure.box - np.diag(sides)).max() > _ROUNDING * sides.min():
        raise InputError(
            f"{source}: a window's edges lie along the axes, and this box is skewed or turned. "
            f'Give its lengths as `box`, or set box = "{NO_BOX}" for an isolated cluster.'
        )
    if count := int((np.abs(positions / sides - 0.5) > 0.5 + _ROUNDING).any(axis=1).sum()):
        spans = " × ".join(
            f"[{low:.6g}, {high:.6g}]" for low, high in zip(positions.min(0), positions.max(0), strict=True)
        )
        raise InputError(
            f"{source}: a window spans 0 to its box, {' × '.join(f'{side:.6g}' for side in sides)}, but "
            f"{count:,} of the particles lie outside; they span {spans}. Shift them, leave those out, or correct `box`."
        )
    return replace(structure, positions=positions.clip(0, sides), box=np.diag(sides), boundary="window")


def _own_volume(positions: np.ndarray, source: str) -> float:
    """Per particle in the interior, from the distances to the nearest neighbours."""
    from scipy.spatial import KDTree

    (count, dimensions), volume = positions.shape, 0.0
    if neighbours := min(_NEIGHBOURS, count - 1):
        rows = np.random.default_rng(0).permutation(count)[:_SAMPLED]
        distances = KDTree(positions, balanced_tree=False).query(positions[rows], neighbours + 1)[0][:, 1:]
        volumes = ball_volume(distances, dimensions).mean(axis=1) / (neighbours / 2 + _EXCLUDED)
        volume = float(np.quantile(volumes, _INTERIOR))
    if not 0 < volume < np.inf:
        raise InputError(f"{source}: a cluster needs particles at two or more places. Check the file.")
    return volume


def describe_boundaries(structure: Structure) -> str:
    """Of an open structure."""
    if structure.is_cluster:
        return f"an isolated cluster, {structure.diameter:.4g} across"
    return f"a window of {' by '.join(f'{side:.6g}' for side in structure.box.diagonal())}"


def in_vacuum(structure: Structure, spacings: float = _PADDING) -> Structure:
    """A cluster in the middle of a box that is wider by so many `spacings`, for what cannot do without one."""
    padding, positions = spacings * structure.space.spacing, structure.positions
    return replace(
        structure,
        positions=positions - positions.min(axis=0) + padding / 2,
        box=np.diag(np.ptp(positions, axis=0) + padding),
    )
