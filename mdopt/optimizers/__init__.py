"""Optimisers over explicit state, which is then the checkpoint. The same code serves every device."""

from __future__ import annotations

from mdopt.optimizers import adam, descent, lbfgs
from mdopt.optimizers.base import Step

METHODS: dict[str, Step] = {"auto": lbfgs.step, "lbfgs": lbfgs.step, "gd": descent.step, "adam": adam.step}
