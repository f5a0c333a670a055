"""Refusing, before any work is done, what could never finish or fit."""

from __future__ import annotations

import numpy as np

from mdopt.errors import InputError
from mdopt.io.limits import check_particles
from mdopt.structure import Structure
from mdopt_kernels.brick import brick_of

_MOST_IMAGES = 10**6
_MOST_PAIRS = 10**14
_LEAST_BYTES_PER_PARTICLE = 200


def check_particle_count(count: int, source: str) -> None:
    check_particles(count, source, _LEAST_BYTES_PER_PARTICLE)


def check_cutoff(cutoff: float, box: np.ndarray, count: int, source: str) -> None:
    sides = np.diag(brick_of(box).edges)[3 - len(box) :]
    reaches = np.minimum(2 * cutoff / sides, 1e30)
    images, pairs = np.prod(reaches + 1), np.prod(reaches) * count**2 / 4
    if images > _MOST_IMAGES or pairs > _MOST_PAIRS:
        raise InputError(
            f"{source}: distances up to {cutoff:.6g} in a box {sides.min():.6g} wide with {count:,} particles "
            f"make too many pairs to count: about {pairs:.0e} in {images:.0e} periodic images, and the limits "
            f"are {_MOST_PAIRS:.0e} and {_MOST_IMAGES:.0e}. Check that both are in the same unit, or use a "
            "shorter range."
        )


def check_short_range(distance: float, structure: Structure, source: str) -> None:
    """For restraints, which store the pairs within their reach."""
    if distance > 5 * structure.spacing:
        raise InputError(
            f"{source} is {distance:g}, but particles are only about {structure.spacing:.3g} apart. "
            f"Check that it is in the structure's unit, {structure.length_unit}."
        )


def not_finite(positions: np.ndarray) -> InputError:
    """For a caller's positions that a search has refused."""
    particle = int(np.isfinite(positions).all(axis=1).argmin())
    return InputError(f"particle {particle} has a coordinate that is not finite. Give numbers.")
