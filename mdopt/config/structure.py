"""The keys of [structure]."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mdopt.config.fields import AnyNumber, Box, Count, File, Groups, Integer, Section, Species

Density = Annotated[AnyNumber, Field(ge=1e-120, le=1e120)]
"""The cubes of the bounds on a length."""
CatalogueRole = Literal["x", "y", "z", "position", "weight", "species", "frame"]
"""What a column of a catalogue may hold."""


def check_no_box(box: Box | None, periodic: bool | None) -> None:
    if box == "none" and periodic:
        raise ValueError('`box = "none"` makes an isolated cluster, so leave out `periodic = true`')


class StructureConfig(Section):
    file: File | Annotated[list[File], Field(min_length=1)] | None = None
    frame: Integer = -1
    group: Groups | None = None
    repeat: list[Count] | None = None
    types: dict[str, Species] | None = None
    columns: dict[CatalogueRole, Count | str] | None = None
    box: Box | None = None
    periodic: bool | None = None
    length_unit: str | None = None
    composition: Annotated[dict[str, Count], Field(min_length=1)] | None = None
    molecules: Annotated[dict[File, Count], Field(min_length=1)] | None = None
    number_density: Density | None = None
    mass_density: Density | None = None
    refine_box: bool = False

    @property
    def files(self) -> list[Path]:
        return [self.file] if isinstance(self.file, Path) else self.file or []

    @property
    def is_open(self) -> bool:
        """Whether it asks for open boundaries. A file of our own may have them unasked."""
        return self.periodic is False or self.box == "none"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sizes = [
            key
            for key in ("box", "number_density", "mass_density")
            if getattr(self, key) not in (None, "none")
        ]
        check_no_box(self.box, self.periodic)
        if self.file is None and not (self.composition or self.molecules):
            raise ValueError("give a `file`, or a `composition` or `molecules` for a random start")
        if self.file is not None and self.composition:
            raise ValueError("`file` and `composition` are two different starts; leave one out")
        if self.file is None and len(sizes) != 1:
            raise ValueError("a random start needs exactly one of `number_density`, `mass_density` and `box`")
        if self.number_density and self.mass_density:
            raise ValueError("`number_density` and `mass_density` say the same thing; leave one out")
        if self.file is None and (self.group or self.types or self.columns or self.frame != -1):
            raise ValueError(
                "`frame`, `group`, `types` and `columns` choose from a `file`; a random start has none"
            )
        return self
