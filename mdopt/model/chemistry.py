"""Sizes and oxidation states, from mendeleev. It is slow to import, so only a prior asks for them. Lengths in Å."""

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any

_METALS = {3, 4, 7, 8, 9, 10}  # mendeleev's series, from the alkali metals to the actinides
_ANIONS = {"F", "Cl", "Br", "I", "O", "S", "Se", "Te", "N"}
_IN_ALLOYS = {"B", "C", "Si", "P", "Ge", "As", "Sb", "Te", "S"}
_POLAR = 1.0  # in Pauling's electronegativity: without a metal, a smaller difference makes a covalent network
_MOST_IMBALANCE = 0.15  # of the anions' charge: enough for a mixed valence, as in Fe₃O₄
_OCTAHEDRAL = 0.414  # Pauling's ratio of radii, below which a cation has four neighbours or fewer
_TO_CRYSTAL = 0.14
"""Shannon's crystal radii, which are nearer to the ions' real sizes, move this to the cation."""
_CLOSE_PACKED = 0.7405  # the share of a metal's volume that its spheres fill
_NEIGHBOURS = {"II": 2, "III": 3, "IV": 4, "V": 5, "VI": 6, "VII": 7, "VIII": 8}


@functools.cache
def _table(name: str) -> Any:
    from mendeleev.fetch import fetch_table

    return fetch_table(name)


@functools.cache
def _element(symbol: str) -> Any:
    return _table("elements").set_index("symbol").loc[symbol]


def is_metal(symbol: str) -> bool:
    return _element(symbol).series_id in _METALS


def atomic_radius(symbol: str) -> float:
    """That of a metal with twelve neighbours, and otherwise the covalent one. NaN if none is known."""
    element = _element(symbol)
    if not is_metal(symbol):
        return float(element.covalent_radius_cordero) / 100
    if not math.isnan(element.metallic_radius_c12):
        return float(element.metallic_radius_c12) / 100
    from scipy.constants import Avogadro

    volume = element.atomic_weight / (element.density * Avogadro) * 1e24
    return float(3 * _CLOSE_PACKED * volume / (4 * math.pi)) ** (1 / 3)


@functools.cache
def _ions(symbol: str) -> dict[int, dict[int, float]]:
    """Shannon's radii, by charge and then by the number of neighbours. High spin where there is a choice."""
    table, found = _table("ionicradii"), dict[int, dict[int, float]]()
    for row in table[table.atomic_number == _element(symbol).atomic_number].itertuples():
        if row.coordination in _NEIGHBOURS and row.spin != "LS" and not math.isnan(row.ionic_radius):
            found.setdefault(int(row.charge), {})[_NEIGHBOURS[row.coordination]] = row.ionic_radius / 100
    return found


def ionic_radii(charges: Mapping[str, float]) -> dict[str, float]:
    """Of the ions of the same sign whose charges are nearest to these. An element with none is left out."""
    choices = {}
    for symbol, charge in charges.items():
        if states := [state for state in _ions(symbol) if state * charge > 0]:
            # A force field's partial charge stands for the next whole one.
            wanted = math.copysign(math.ceil(abs(charge)), charge)
            choices[symbol] = _ions(symbol)[min(states, key=lambda state: abs(state - wanted))]

    def with_about(count: int, radii: dict[int, float]) -> float:
        return radii[min(radii, key=lambda each: abs(each - count))]

    found = {symbol: with_about(6, radii) for symbol, radii in choices.items()}
    anion = min((found[symbol] for symbol in found if charges[symbol] < 0), default=0.0)
    return {
        symbol: (with_about(4, choices[symbol]) if radius < _OCTAHEDRAL * anion else radius)
        + math.copysign(_TO_CRYSTAL, charges[symbol])
        for symbol, radius in found.items()
    }


def oxidation_states(composition: Mapping[str, int]) -> dict[str, int] | None:
    """Those that make these elements a neutral salt or oxide; None if they are no such thing."""
    negativity = {symbol: _element(symbol).en_pauling for symbol in composition}
    anion = max(composition, key=negativity.__getitem__)
    polar = negativity[anion] - min(negativity.values()) >= _POLAR or any(map(is_metal, composition))
    if anion not in _ANIONS or "H" in composition or not polar:
        return None
    table = _table("oxidationstates")
    usual = {(row.atomic_number, row.oxidation_state) for row in table[table.category == "main"].itertuples()}

    def imbalance(states: tuple[int, ...]) -> float:
        charges = [state * count for state, count in zip(states, composition.values(), strict=True)]
        return abs(sum(charges)) / -sum(charge for charge in charges if charge < 0)

    def oddness(states: tuple[int, ...]) -> tuple[float, int]:
        numbers = (_element(symbol).atomic_number for symbol in composition)
        return round(imbalance(states), 2), sum(
            each not in usual for each in zip(numbers, states, strict=True)
        )

    options = [[state for state in _ions(symbol) if symbol != anion or state < 0] for symbol in composition]
    best = min(itertools.product(*options), key=oddness, default=None)
    return dict(zip(composition, best, strict=True)) if best and imbalance(best) <= _MOST_IMBALANCE else None


def is_alloy(composition: Mapping[str, int]) -> bool:
    """Mostly metals, with nothing else but the elements that metallic glasses take up."""
    metals = sum(count for symbol, count in composition.items() if is_metal(symbol))
    known = all(
        (is_metal(symbol) or symbol in _IN_ALLOYS) and atomic_radius(symbol) > 0 for symbol in composition
    )
    return known and 2 * metals >= sum(composition.values())
