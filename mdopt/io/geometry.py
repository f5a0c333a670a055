"""Boxes as files state them and as other programs need them."""

from __future__ import annotations

from typing import Any

import numpy as np

from mdopt.errors import InputError


def box_matrix(value: Any, dimensions: int, source: str) -> np.ndarray:
    """(D, D) edge vectors as rows, from one length, D lengths or a matrix. A box without volume is refused."""
    forms = f"Give one length, {dimensions} lengths, or a {dimensions} × {dimensions} matrix of edge vectors as rows."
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
            f"{source}: the box {box.tolist()} is flat. Give {dimensions} independent edges of non-zero length"
            + (", or two lengths as `box` for a 2D system." if dimensions == 3 else ".")
        )
    return box


def upright(box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box turned so that its first edge is along x and its second in the xy plane, and the rotation.

    Positions turn as `positions @ rotation`. A left-handed box has its last edge reversed, which spans the same
    lattice, so that the structure is never mirrored.
    """
    box = box.copy()
    if np.linalg.det(box) < 0:
        box[-1] *= -1
    if not np.triu(box, 1).any() and (box.diagonal() > 0).all():
        return box, np.eye(len(box))
    rotation, triangle = np.linalg.qr(box.T)
    signs = np.sign(triangle.diagonal())
    return triangle.T * signs + 0.0, rotation * signs


def in_space(positions: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) positions and a (3, 3) box: a 2D system gets z = 0 and a third edge of zero length."""
    missing = 3 - len(box)
    return np.pad(positions, ((0, 0), (0, missing))), np.pad(box, (0, missing))
