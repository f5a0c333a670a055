"""Refusing, before any work is done, what could never finish or fit."""

from __future__ import annotations

import os

import numpy as np

from mdopt.errors import InputError
from mdopt.structure import Structure
from mdopt_kernels.brick import brick_of

_MOST_IMAGES = 10**6
_MOST_PAIRS = 10**14
_LEAST_BYTES_PER_PARTICLE = 200


def check_particle_count(count: int, source: str) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 2**40
    if count >= 2**31 or count * _LEAST_BYTES_PER_PARTICLE > memory:
        raise InputError(
            f"{source} makes {count:,} particles, which need over {count * _LEAST_BYTES_PER_PARTICLE / 1e9:,.0f} GB; "
            f"this machine has {memory / 1e9:,.0f} GB. Use fewer."
        )


def check_cutoff(cutoff: float, box: np.ndarray, count: int, source: str) -> None:
    sides = np.diag(brick_of(box).edges)[3 - len(box) :]
    reaches = np.minimum(2 * cutoff / sides, 1e30)
    if np.prod(reaches + 1) > _MOST_IMAGES or np.prod(reaches) * count**2 / 4 > _MOST_PAIRS:
        raise InputError(
            f"{source}: distances up to {cutoff:.6g} in a box {sides.min():.6g} wide with {count:,} particles "
            "make too many pairs to count. Check that both are in the same unit, or use a shorter range."
        )


def check_short_range(distance: float, structure: Structure, source: str) -> None:
    """For restraints, which store the pairs within their reach."""
    if distance > 5 * structure.spacing:
        raise InputError(
            f"{source} is {distance:g}, but particles are only about {structure.spacing:.3g} apart. "
            f"Check that it is in the structure's unit, {structure.length_unit}."
        )
