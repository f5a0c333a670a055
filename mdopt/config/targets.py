"""The keys of [[target]]."""

from typing import Annotated, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from mdopt.config.fields import (
    AnyNotNegative,
    AnyPositive,
    Box,
    Count,
    File,
    Groups,
    Integer,
    NotNegative,
    Number,
    Pair,
    Positive,
    Section,
    Species,
)
from mdopt.config.kinds import KINDS
from mdopt.config.structure import CatalogueRole, Density, check_no_box

Isotope = Count | dict[Count, NotNegative]
"""A mass number, or the fraction of each."""
Fitted = Literal["fit"] | NotNegative
TableRole = Literal["x", "y", "error", "low", "high"]
"""What a column of a table may hold."""
_LARGEST_LENGTH = 1e15  # a loss holds the fourth power of a scattering length, which must not overflow

MODEL_KEYS = (
    "radiation", "isotopes", "isotopologues", "scattering_lengths", "normalisation", "q_max", "window",
    "q_damp", "r_max",
)  # fmt: skip
"""The keys that say how an experiment turns pairs into a curve."""
OWN_HEADER_KEYS = "q_min", "q_broad", "b_iso", "delta2"
"""More such keys, which only the header of a table from `mdopt measure` supplies."""
_NOT_FOR_BRAGG = (
    "columns", "pair", "smoothing", "normalisation", "q_max", "window", "q_damp", "r_max", "offset", "bins",
    "covariance", *OWN_HEADER_KEYS,
)  # fmt: skip


class Isotopologue(Section):
    share: NotNegative
    isotopes: dict[str, Isotope] = Field(default_factory=dict)


class TargetConfig(Section):
    file: File
    kind: str = "g(r)"
    name: str | None = None
    columns: dict[Literal[TableRole, CatalogueRole], Count | str | list[Count | str]] | None = None
    pair: Pair | None = None
    range: tuple[AnyNotNegative, AnyPositive] | None = None
    weight: NotNegative = 1.0
    intramolecular: bool = True
    loss: Literal["squares", "absolute", "poisson"] | None = None
    smoothing: Positive | None = None
    covariance: File | None = None

    poles: Annotated[list[Integer], Field(min_length=1)] | None = None
    pi_max: Positive | None = None
    line_of_sight: Literal["x", "y", "z"] | None = None

    convention: Literal["pdfgui", "keen"] | None = None
    radiation: Literal["neutron", "xray", "none"] | None = None
    isotopes: dict[str, Isotope] | None = None
    isotopologues: Annotated[list[Isotopologue], Field(min_length=1)] | None = None
    scattering_lengths: (
        dict[str, Annotated[Number, Field(gt=-_LARGEST_LENGTH, lt=_LARGEST_LENGTH)]] | None
    ) = None
    normalisation: Literal["<f>^2", "<f^2>"] | None = None
    q_max: Positive | None = None
    window: Literal["lorch", "none"] | None = None
    q_damp: Fitted | None = None
    q_broad: Fitted | None = None
    q_min: NotNegative | None = None
    b_iso: Fitted | dict[str, Fitted] | None = None
    delta2: Fitted | None = None
    number_density: Density | None = None
    d_min: Positive | None = None
    r_max: Positive | None = None
    scale: Literal["fit"] | Positive | None = None
    offset: Literal["fit"] | Number | None = None

    # With `bins`, the file is a structure or trajectory, and the reference is measured from it.
    bins: str | list[NotNegative] | None = None
    log: bool = False
    frames: str | None = None
    group: Groups | None = None
    box: Box | None = None
    periodic: bool | None = None
    types: dict[str, Species] | None = None

    @field_validator("kind")
    @classmethod
    def _known(cls, kind: str) -> str:
        if kind not in KINDS:
            raise ValueError(f"it should be one of {', '.join(map(repr, KINDS))}")
        return kind

    @field_validator("poles")
    @classmethod
    def _even(cls, poles: list[int] | None) -> list[int] | None:
        if poles and poles != sorted({0, 2, 4} & set(poles)):
            raise ValueError("it should be some of 0, 2 and 4, in rising order")
        return poles

    @property
    def is_sighted(self) -> bool:
        """Whether it depends on a line of sight."""
        return bool(self.poles) or self.kind == "wp(rp)"

    @property
    def in_q(self) -> bool:
        return KINDS[self.kind].axis == "Q"

    @property
    def on_waves(self) -> bool:
        return KINDS[self.kind].axis == "k"

    @property
    def is_plain(self) -> bool:
        """Whether it is a histogram of pairs, with nothing of an experiment in it."""
        keys = (*MODEL_KEYS, *OWN_HEADER_KEYS, "scale", "offset")
        return self.kind in ("g(r)", "xi(r)", "wp(rp)") and all(
            getattr(self, key) in (None, "none") for key in keys
        )

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        if self.on_waves or self.is_sighted:
            keys = (*MODEL_KEYS, *OWN_HEADER_KEYS, "scale", "offset", "smoothing")
            unused = [key for key in keys if getattr(self, key) not in (None, "none")]
            if unused := unused + ["intramolecular"] * (not self.intramolecular):
                raise ValueError(
                    f"`{unused[0]}` is not for {self.kind}{' with `poles`' * bool(self.poles)}, a plain sum over the "
                    "particles; leave it out" + ", or use S(Q) for a scattering experiment" * self.on_waves
                )
        if self.kind == "bragg" and (
            unused := [key for key in _NOT_FOR_BRAGG if getattr(self, key) is not None]
        ):
            raise ValueError(f"`{unused[0]}` is not for Bragg intensities; leave it out")
        check_no_box(self.box, self.periodic)
        if self.delta2 is not None and self.b_iso is None:
            raise ValueError(
                '`delta2` narrows the widths that `b_iso` gives; set `b_iso` to a number or "fit"'
            )
        if self.q_min and self.q_max and self.q_min >= self.q_max:
            raise ValueError("`q_min` must be below `q_max`")
        ambiguous = self.kind in ("G(r)", "F(Q)")
        if ambiguous and self.convention is None:
            pdfgui = "Q [S − 1]" if self.in_q else "4πρr [g − 1]"
            keen = "⟨b⟩² [S − 1]" if self.in_q else "⟨b⟩² [g − 1]"
            raise ValueError(
                f"{self.kind} means several things; "
                f'set `convention` to "pdfgui" for {pdfgui} or "keen" for {keen}'
            )
        for key, applies, owner in (
            ("convention", ambiguous, "G(r) and F(Q)"),
            ("poles", self.kind in ("xi(r)", "P(k)"), "xi(r) and P(k)"),
            ("pi_max", self.kind == "wp(rp)", "wp(rp)"),
            ("line_of_sight", self.kind in ("xi(r)", "P(k)", "wp(rp)"), "multipoles and wp(rp)"),
            ("q_max", not self.in_q, "curves in r; `range` limits one in Q"),
            ("q_min", not self.in_q, "curves in r; `range` limits one in Q"),
            ("d_min", self.kind == "bragg", 'kind = "bragg"'),
            ("window", not self.in_q, "curves in r"),
            (
                "r_max",
                self.in_q or self.q_max,
                "curves in Q, and a cluster's with `q_max`; `range` limits one in r",
            ),
            (
                "number_density",
                self.kind in ("g(r)", "xi(r)") or (self.kind, self.convention) == ("G(r)", "keen"),
                "a cluster's g(r), xi(r) and Keen's G(r)",
            ),
            ("isotopes", self.radiation in (None, "neutron"), "neutrons"),
            ("isotopologues", self.radiation in (None, "neutron"), "neutrons"),
            (
                "radiation",
                self.pair is None or self.radiation == "none",
                "totals, and `pair` makes a partial",
            ),
        ):
            if getattr(self, key) is not None and not applies:
                raise ValueError(f"`{key}` is for {owner}; leave it out")
        if self.loss == "poisson" and (self.poles or not self.is_plain):
            raise ValueError('`loss = "poisson"` is for plain counts of pairs; use "squares" or "absolute"')
        if self.covariance and self.loss not in (None, "squares"):
            raise ValueError(f'a `covariance` makes the loss χ²; leave out `loss = "{self.loss}"`')
        if self.isotopologues and abs(sum(each.share for each in self.isotopologues) - 1) > 1e-3:
            raise ValueError("the shares of the `isotopologues` must add up to 1")
        labelled = [self.isotopes or {}, *(each.isotopes for each in self.isotopologues or ())]
        for species, mixture in (item for each in labelled for item in each.items()):
            if isinstance(mixture, dict) and abs(sum(mixture.values()) - 1) > 1e-3:
                raise ValueError(f"the fractions in `isotopes.{species}` must add up to 1")
            if species in (self.scattering_lengths or {}):
                raise ValueError(f"{species} is in both `isotopes` and `scattering_lengths`; leave one out")
        return self

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must be [low, high] with low below high")
        if self.name is not None and ("/" in self.name or self.name.strip(". ") == ""):
            raise ValueError("`name` must have some letters and no slash")
        if self.bins is None and (
            used := [k for k in ("log", "frames", "group", "box", "types") if getattr(self, k)]
            + ["periodic"] * (self.periodic is not None)
        ):
            raise ValueError(f"`{used[0]}` is for a reference measured from a structure; give `bins` too")
        roles = get_args(TableRole if self.bins is None else CatalogueRole)
        if others := [role for role in self.columns or () if role not in roles]:
            owner = "a table" if self.bins is None else "a structure, which `bins` makes the file,"
            raise ValueError(f"`columns` of {owner} has no key {others[0]}; use {', '.join(roles)}")
        for role, choice in (self.columns or {}).items():
            for_each_pole = self.poles and self.bins is None and role in ("y", "error")
            if isinstance(choice, list) and not for_each_pole:
                raise ValueError(
                    f"`columns.{role}` is a list, as only y and error of a table with `poles` may be"
                )
            if for_each_pole and (len(choice) if isinstance(choice, list) else 1) != len(self.poles or ()):
                raise ValueError(f"`columns.{role}` needs a column for each of the `poles`, as in [2, 3]")
        return self
