"""Putting a config's terms on a device, which `auto` chooses by the work of one step.

How far the pairs reach is known only once the targets are built, and those need a device. So a small structure's
terms are built on the CPU, and built again if they turn out to be worth a card.
"""

import contextlib
import math

from threadpoolctl import threadpool_limits

from mdopt.config.restraints import CodeConfig
from mdopt.config.schema import Config
from mdopt.machine.devices import WORTH_A_CARD, Chooser, cpu_backend
from mdopt.machine.logs import muted
from mdopt.model.structure import Structure
from mdopt.statistics.engine import Engine
from mdopt.statistics.waves import Densities
from mdopt.terms.demands import Demands
from mdopt.terms.priors import may_have_prior
from mdopt.terms.targets import needs_species
from mdopt_kernels.interface import Backend

_PER_PARTICLE = 50  # pairs that take as long as its share of the cell lists, the optimiser and the restraints
_MESH_BYTES = 16  # a sum over wave vectors works through about so many in the time of one pair


def demands_on(backend: Backend, config: Config, structure: Structure) -> Demands:
    by_species = any(map(needs_species, config.target)) or may_have_prior(config.prior, structure)
    engine = Engine(structure, backend, config.compute.precision, by_species or bool(config.fit.swap))
    with threadpool_limits(1):  # BLAS rounds differently on different numbers of threads
        return Demands(config, engine)


def step_work(config: Config, structure: Structure) -> tuple[float, Demands | None]:
    """In pairs, and no more exactly than the choice of a device needs. Also the terms on the CPU, if that took them."""
    if any(isinstance(each, CodeConfig) for each in config.restraint):
        return math.inf, None  # the user's code may cost anything, and may count on getting CuPy's arrays
    work = float(_PER_PARTICLE * structure.count)
    if config.compute.device != "auto" or work >= WORTH_A_CARD:
        return work, None
    demands = demands_on(cpu_backend(config.compute.threads), config, structure)
    if reach := max((term.reach for term in demands.terms), default=0.0):
        work += structure.count * structure.space.neighbours(structure.positions, reach) / 2
    meshes = sum(term.working_bytes for term in demands.terms if issubclass(term.statistic, Densities))
    return work + meshes / _MESH_BYTES, demands


def placed(config: Config, structure: Structure, choose: Chooser) -> Demands:
    work, on_cpu = step_work(config, structure)
    backend = choose(config.compute.device, config.compute.threads, work)
    if on_cpu and type(backend) is type(on_cpu.engine.backend):
        return on_cpu
    with muted() if on_cpu else contextlib.nullcontext():
        return demands_on(backend, config, structure)
