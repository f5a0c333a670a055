"""Limited-memory BFGS (Nocedal, 1980), with each particle's step limited on its own."""

from __future__ import annotations

from mdopt.optimizers import line_search
from mdopt.optimizers.base import Landscape, Memory
from mdopt_kernels.interface import Array

HISTORY = 8


def step(memory: Memory, landscape: Landscape) -> None:
    backend, move = landscape.backend, None
    if "gradient" not in memory:
        line_search.begin(memory, landscape)
        memory.update(oldest=0, newest=0)
    elif (move := line_search.attempt(memory, landscape)) is None:
        if memory["failures"] != 3:
            return
        _forget(memory, keep=0)  # the model of the curvature misleads, so go straight downhill
        memory["rate"] *= 0.01

    scales = landscape.scales(memory["positions"]) if landscape.scales else None
    metric = None if scales is None else scales * scales
    if move is not None:
        _remember(memory, landscape, move, metric)
    elif "rate" not in memory:
        downhill = memory["gradient"] if metric is None else memory["gradient"] * metric
        memory["rate"] = line_search.first_rate(downhill, landscape)

    direction, entries, projections = -memory["gradient"], range(memory["oldest"], memory["newest"]), {}
    for k in reversed(entries):
        projections[k] = backend.dot(direction, memory[f"shift_{k}"]) / memory[f"curvature_{k}"]
        backend.add_scaled(direction, -projections[k], memory[f"change_{k}"])
    direction *= memory["rate"] if metric is None else memory["rate"] * metric
    for k in entries:
        correction = backend.dot(direction, memory[f"change_{k}"]) / memory[f"curvature_{k}"]
        backend.add_scaled(direction, projections[k] - correction, memory[f"shift_{k}"])
    line_search.aim(memory, landscape, direction, scales)


def _remember(memory: Memory, landscape: Landscape, move: line_search.Move, metric: Array | None) -> None:
    dot, (shift, change) = landscape.backend.dot, move
    curvature = dot(shift, change)
    stiffness = dot(change, change if metric is None else change * metric)
    if not (curvature > 0 and stiffness > 0):
        memory["rate"] *= 3  # the loss bends downwards here, so longer steps are safe
        return
    _forget(memory, keep=HISTORY - 1)
    k = memory["newest"]
    memory[f"shift_{k}"] = shift.astype(landscape.storage)
    memory[f"change_{k}"] = change.astype(landscape.storage)
    memory.update({f"curvature_{k}": curvature, "newest": k + 1, "rate": curvature / stiffness})


def _forget(memory: Memory, keep: int) -> None:
    while memory["newest"] - memory["oldest"] > keep:
        for name in ("shift", "change", "curvature"):
            del memory[f"{name}_{memory['oldest']}"]
        memory["oldest"] += 1
