"""The building blocks of the config's schema."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

from mdopt.io.held import Held
from mdopt.model.units import MOST_SIZE

_SECONDS = {"s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def locate(path: Path, info: ValidationInfo) -> Path:
    """A path in the config, made absolute from the config's folder."""
    if isinstance(path, Held):
        return path
    if "\0" in str(path):
        raise ValueError("a path cannot hold a NUL character")
    folder = (info.context or {}).get("folder", Path.cwd())
    found = folder / os.path.expanduser(path)  # noqa: PTH111  Path.expanduser raises for an unknown user
    if "\\" in str(path) and not os.path.lexists(found):  # written on Windows
        found = folder / str(path).replace("\\", "/")
    return found.absolute()


def seconds(duration: str) -> float:
    """The length of a duration such as "90s", "5min" or "1h30min"."""
    part = rf"\s*(\d+(?:\.\d*)?)\s*({'|'.join(sorted(_SECONDS, key=len, reverse=True))})"
    if not re.fullmatch(rf"(?:{part})+\s*", duration):
        raise ValueError('write a duration as a number and a unit, such as "90s", "5min", "2h" or "1d"')
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(part, duration))


def _duration(text: str) -> str:
    if seconds(text) <= 0:
        raise ValueError("a duration must be above zero")
    return text


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _not_huge(value: float) -> float:
    if abs(value) > MOST_SIZE:
        raise ValueError(f"its size must be at most {MOST_SIZE:g}, or what follows from it would overflow")
    return value


def _not_tiny(value: float) -> float:
    if value < 1 / MOST_SIZE:
        raise ValueError(f"it must be at least {1 / MOST_SIZE:g}, or what follows from it would overflow")
    return value


def _name(value: Any) -> Any:
    return str(value) if type(value) is int else value


File = Annotated[Path, AfterValidator(locate)]
Duration = Annotated[str, AfterValidator(_duration)]
AnyNumber = Annotated[float, BeforeValidator(_not_boolean)]
AnyPositive = Annotated[AnyNumber, Field(gt=0)]
AnyNotNegative = Annotated[AnyNumber, Field(ge=0)]
"""These three are for limits, which are only compared with, and for densities. All else is bounded in size."""
Number = Annotated[AnyNumber, AfterValidator(_not_huge)]
Positive = Annotated[AnyPositive, AfterValidator(_not_huge), AfterValidator(_not_tiny)]
NotNegative = Annotated[AnyNotNegative, AfterValidator(_not_huge)]
Integer = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Integer, Field(ge=1)]
Species = Annotated[str, BeforeValidator(_name)]
Groups = str | Annotated[list[str], Field(min_length=1)]
Pair = tuple[Species, Species]
Box = Number | list[Number] | list[list[Number]] | Literal["none"]
