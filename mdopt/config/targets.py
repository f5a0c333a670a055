"""The keys of [[target]]."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import model_validator

from mdopt.config.fields import Box, Count, File, NotNegative, Pair, Positive, Section, Species

Kind = Literal["g(r)", "xi(r)", "G(r)", "D(r)", "T(r)", "J(r)", "S(Q)", "S(Q)-1", "F(Q)"]
Loss = Literal["squares", "absolute", "poisson"]


class TargetConfig(Section):
    file: File
    kind: Kind = "g(r)"
    name: str | None = None
    columns: dict[Literal["x", "y", "error", "low", "high"], Count | str] | None = None
    pair: Pair | None = None
    range: tuple[NotNegative, Positive] | None = None
    weight: NotNegative = 1.0
    intramolecular: bool = True
    loss: Loss | None = None
    smoothing: Positive | None = None

    # With `bins`, the file is a structure or trajectory, and the reference is measured from it.
    bins: str | list[NotNegative] | None = None
    log: bool = False
    frames: str | None = None
    group: str | None = None
    box: Box | None = None
    types: dict[str, Species] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must be [low, high] with low below high")
        if self.name is not None and ("/" in self.name or self.name.strip(". ") == ""):
            raise ValueError("`name` must have some letters and no slash")
        if self.bins is None and (
            used := [k for k in ("log", "frames", "group", "box", "types") if getattr(self, k)]
        ):
            raise ValueError(f"`{used[0]}` is for a reference measured from a structure; give `bins` too")
        if self.bins is not None and self.columns:
            raise ValueError("`columns` is for a table and `bins` for a structure; leave one out")
        return self
