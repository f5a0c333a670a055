"""Boxes as files state them and as other programs need them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mdopt.errors import InputError
from mdopt.model.molecules import membership
from mdopt.model.structure import Structure

log = logging.getLogger(__name__)


def box_matrix(value: Any, dimensions: int, source: str) -> np.ndarray:
    """(D, D) edge vectors as rows, from one length, D lengths or a matrix. A flat box is refused."""
    forms = f"Give one length, {dimensions} lengths, or a matrix with the edge vectors as rows."
    try:
        box = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{source}: the box is not an array of numbers. {forms}") from None
    if box.size == 1 or (box.size == dimensions and box.ndim <= 2):
        if (box < 0).any():
            raise InputError(
                f"{source}: the box {box.tolist()} has a negative length. Give positive lengths."
            )
        box = np.diag(np.broadcast_to(box.ravel(), dimensions))
    if box.shape != (dimensions, dimensions):
        raise InputError(
            f"{source}: a box of shape {box.shape} does not suit positions in {dimensions}D. {forms}"
        )
    if not (np.abs(box) < 1e60).all():
        raise InputError(f"{source}: the box {box.tolist()} is not finite. {forms}")
    lengths = np.linalg.norm(box, axis=1, keepdims=True)
    if lengths.min() <= max(1e-60, 1e-12 * lengths.max()) or abs(np.linalg.det(box / lengths)) < 1e-9:
        raise InputError(
            f"{source}: the box {box.tolist()} is flat. "
            f"Give {dimensions} independent edges of non-zero length"
            + (", or two lengths as `box` for a 2D system." if dimensions == 3 else ".")
        )
    return box


def upright(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box turned so that its first edge is along x and its second in the xy plane, and the rotation.

    Positions turn as `positions @ rotation`. A left-handed box has its last edge reversed, which keeps
    the lattice, so that the structure is never mirrored.
    """
    box = box.copy()
    if np.linalg.det(box) < 0:
        box[-1] *= -1
    if not np.triu(box, 1).any() and (box.diagonal() > 0).all():
        return box, np.eye(len(box))
    rotation, triangle = np.linalg.qr(box.T)
    signs = np.sign(triangle.diagonal())
    return triangle.T * signs + 0.0, rotation * signs


def wrapped(structure: Structure) -> Structure:
    """With every particle in the box that begins at the origin. Those inside it already keep their bits.

    A molecule stays whole, and goes where its first atom does. Open boundaries leave nothing to wrap.
    """
    box, positions = structure.box, structure.positions
    if structure.space.is_open:
        return structure
    if structure.molecules:
        return replace(
            structure,
            positions=positions - np.floor(positions[membership(structure)] @ np.linalg.inv(box)) @ box,
        )
    if np.count_nonzero(box) == len(box) and (edges := box.diagonal()).all():
        return replace(
            structure, positions=positions % edges % edges
        )  # the first takes -1e-20 to the far face
    return replace(structure, positions=positions - np.floor(positions @ np.linalg.inv(box)) @ box)


def in_space(positions: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) positions and a (3, 3) box: a 2D system gets z = 0 and a third edge of zero length."""
    missing = 3 - len(box)
    return np.pad(positions, ((0, 0), (0, missing))), np.pad(box, (0, missing))


def from_parameters(parameters: Sequence[float]) -> np.ndarray:
    """The upright box with lengths a, b, c and angles α, β, γ in degrees."""
    from ase.geometry import cellpar_to_cell

    angles = np.array(parameters[3:])
    if not (angles.min() > 0 and 2 * angles.max() < angles.sum() < 360):
        return np.zeros((3, 3))  # no box has these angles; it is refused as flat where it is used
    return cellpar_to_cell(parameters)


def require_3d(structure: Structure, path: Path) -> None:
    """For formats that are always in three dimensions and in Angstrom."""
    if structure.dimensions != 3:
        raise InputError(
            f"{path}: this format cannot hold a 2D system. Write .xyz, .data, .gsd, .h5 or .h5md."
        )
    if structure.length_unit != "Angstrom":
        log.warning("%s: lengths in the unit %r are written as if in Angstrom", path, structure.length_unit)
