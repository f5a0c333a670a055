"""Evening out a random structure's composition over long distances.

A random box has regions rich in one species. They can only bond with defects, and diffusion would take most
of an anneal to level them.
"""

import numpy as np

from mdopt.model.configuration import Configuration
from mdopt.model.structure import Structure
from mdopt.solve.problem import Problem

_SCALE = 0.8  # in spacings: the Gaussian width below which nothing is evened out, as diffusion does that
_ROUNDS = 6  # the flow is right only to first order, so it is repeated


def evened(structure: Structure, positions: np.ndarray) -> np.ndarray:
    """Each species moved along the smooth flow u with ∇·u = δρ / ρ, which takes its density to the mean."""
    inverse, width = np.linalg.inv(structure.box), _SCALE * structure.space.spacing
    shape = np.ceil(2 * np.linalg.norm(structure.box, axis=1) / structure.space.spacing).astype(int)
    orders = np.stack(np.meshgrid(*(np.fft.fftfreq(size, 1 / size) for size in shape), indexing="ij"))
    waves = 2 * np.pi * np.einsum("dk,k...->d...", inverse, orders)
    squares = (waves**2).sum(axis=0)
    response = -1j * waves * np.exp(-0.5 * squares * width**2) / np.where(squares > 0, squares, np.inf)
    positions = positions.copy()
    for species in np.unique(structure.types):
        own = np.flatnonzero(structure.types == species)
        for _ in range(_ROUNDS):
            fractions = np.einsum("nd,dk->nk", positions[own], inverse)
            cells = tuple((np.floor(fractions * shape).astype(int) % shape).T)
            density = np.zeros(shape)
            np.add.at(density, cells, density.size / len(own))
            spectrum = np.fft.fftn(density)
            positions[own] += np.stack([np.fft.ifftn(each * spectrum).real[cells] for each in response], 1)
    return positions


def evened_start(problem: Problem, at: Configuration) -> Configuration:
    """As it is, unless the particles were placed at random in a periodic box and each may go anywhere."""
    structure, backend = problem.structure, problem.backend
    if structure.molecules or structure.space.is_open or not problem.starts_at_random:
        return at
    return at.moved(backend.to_device(evened(structure, backend.to_host(at.positions))))
