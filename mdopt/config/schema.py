"""The whole config. Every key here is kept for good."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mdopt.config.fields import (
    Box,
    Count,
    Duration,
    File,
    Groups,
    NotNegative,
    Positive,
    Section,
    Species,
    Whole,
)
from mdopt.config.restraints import CodeConfig, RestraintConfig
from mdopt.config.targets import TargetConfig


class StructureConfig(Section):
    file: File | Annotated[list[File], Field(min_length=1)] | None = None
    frame: Whole = -1
    group: Groups | None = None
    repeat: list[Count] | None = None
    types: dict[str, Species] | None = None
    box: Box | None = None
    length_unit: str | None = None
    composition: Annotated[dict[str, Count], Field(min_length=1)] | None = None
    molecules: Annotated[dict[File, Count], Field(min_length=1)] | None = None
    number_density: Positive | None = None
    mass_density: Positive | None = None

    @property
    def files(self) -> list[Path]:
        return [self.file] if isinstance(self.file, Path) else self.file or []

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sizes = [key for key in ("box", "number_density", "mass_density") if getattr(self, key) is not None]
        if self.file is None and not (self.composition or self.molecules):
            raise ValueError("give a `file`, or a `composition` or `molecules` for a random start")
        if self.file is not None and self.composition:
            raise ValueError("`file` and `composition` are two different starts; leave one out")
        if self.file is None and len(sizes) != 1:
            raise ValueError("a random start needs exactly one of `number_density`, `mass_density` and `box`")
        if self.number_density and self.mass_density:
            raise ValueError("`number_density` and `mass_density` say the same thing; leave one out")
        if self.file is None and (self.group or self.types or self.frame != -1):
            raise ValueError("`frame`, `group` and `types` choose from a `file`; a random start has none")
        return self


class FitConfig(Section):
    method: Literal["auto", "gd", "adam", "lbfgs"] = "auto"
    max_evaluations: Count = 2000
    tolerance: NotNegative | None = None
    chi_squared: Positive | None = None
    max_time: Duration | None = None


class ComputeConfig(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["mixed", "double"] = "mixed"
    threads: Annotated[Count, Field(le=4096)] | None = None


class OutputConfig(Section):
    file: File | None = None
    checkpoint_every: Count | Duration = "5min"
    frame_every: Count | None = None


class Config(Section):
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    structure: StructureConfig
    target: Annotated[list[TargetConfig], Field(min_length=1)]
    restraint: list[RestraintConfig] = Field(default_factory=list)
    fit: FitConfig = Field(default_factory=FitConfig)
    compute: ComputeConfig = Field(default_factory=ComputeConfig)
    output: OutputConfig = Field(default_factory=OutputConfig)
    sweep: dict[str, Any] = Field(default_factory=dict)
    slurm: dict[str, str | int | float | bool] = Field(default_factory=dict)

    @property
    def inputs(self) -> list[Path]:
        """Every file that the problem is built from."""
        code = [each.file for each in self.restraint if isinstance(each, CodeConfig) and each.file]
        return [
            *self.structure.files,
            *(self.structure.molecules or ()),
            *(t.file for t in self.target),
            *code,
        ]
