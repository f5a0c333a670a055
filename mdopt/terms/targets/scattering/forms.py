"""The functions of the field, each as `baseline + factor · u`, with u = g − 1 in r and S − 1 in Q."""

import math
from typing import NamedTuple

import numpy as np

from mdopt.config.kinds import KINDS
from mdopt.model.space import Space


class Form(NamedTuple):
    kind: str
    convention: str | None
    power: int
    """The factor is Q^power in Q; in r it is 4πρ r^power, or 1 for a power of 0."""
    centred: bool
    """Whether the curve is 0 for g ≡ 1."""
    absolute: bool
    """Whether a neutron curve is in barn, rather than divided by ⟨b⟩²."""

    @property
    def in_q(self) -> bool:
        return KINDS[self.kind].axis == "Q"

    @property
    def label(self) -> str:
        return self.kind + (f" ({self.convention})" if self.convention else "")

    @property
    def setting(self) -> str:
        """As a config has it."""
        return f'kind = "{self.kind}"' + (f', convention = "{self.convention}"' if self.convention else "")

    @property
    def dimension(self) -> int:
        """The power of length in the curve's unit."""
        return -self.power if self.in_q or not self.power else self.power - 3

    def factor(self, x: np.ndarray, density: float) -> np.ndarray:
        return x**self.power * (1.0 if self.in_q or not self.power else 4 * math.pi * density)

    def baseline(self, x: np.ndarray, density: float, total: float) -> np.ndarray:
        """The curve for g ≡ 1. `total` is the sum of the weights, ⟨b⟩² for a curve in barn."""
        return self.factor(x, density) * (0.0 if self.centred else total if self.absolute else 1.0)

    def on_rows(
        self, x: np.ndarray, space: Space, total: float, stated: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The baseline and the factor. Around a cluster there are no pairs, so in r its u is g itself.

        Its g is taken against the `stated` density, if there is one.
        """
        factor = self.factor(x, space.density)
        if space.boundary != "cluster" or self.in_q:
            return self.baseline(x, space.density, total), factor
        factor = factor if self.power else factor * space.density / (stated or space.density)
        return np.full(len(x), -1.0 if self.kind == "xi(r)" else 0.0), factor


FORMS = (
    Form("g(r)", None, 0, centred=False, absolute=False),
    Form("xi(r)", None, 0, centred=True, absolute=False),
    Form("G(r)", "keen", 0, centred=True, absolute=True),
    Form("G(r)", "pdfgui", 1, centred=True, absolute=False),
    Form("D(r)", None, 1, centred=True, absolute=True),
    Form("T(r)", None, 1, centred=False, absolute=True),
    Form("J(r)", None, 2, centred=False, absolute=False),
    Form("S(Q)", None, 0, centred=False, absolute=False),
    Form("S(Q)-1", None, 0, centred=True, absolute=False),
    Form("F(Q)", "keen", 0, centred=True, absolute=True),
    Form("F(Q)", "pdfgui", 1, centred=True, absolute=False),
)


def form_of(kind: str, convention: str | None) -> Form:
    return next(form for form in FORMS if (form.kind, form.convention) == (kind, convention))
