"""How strongly one atom scatters neutrons or X-rays. The constants come from periodictable."""

from typing import Any

from mdopt.config.targets import Isotope
from mdopt.errors import InputError
from mdopt.model.elements import nuclide_of

_ABSORBING = 0.3  # |Im b| over |Re b|: beyond it, a real length misses a tenth of the weight


def _element(name: str, source: str) -> Any:
    import periodictable

    try:
        return periodictable.elements.symbol(nuclide_of(name))
    except ValueError:
        raise InputError(
            f"{source}: the species {name!r} is not an element, so its scattering is unknown. "
            "Name it as one, or as a site such as H_O, or give it a value in `scattering_lengths`."
        ) from None


def neutron_length(name: str, isotopes: Isotope | None, source: str, doubts: list[str]) -> float:
    """The bound coherent length in fm; for a mixture of isotopes on random sites, its mean."""
    element = _element(name, source)
    mixture = [(element, 1.0)]
    if isotopes is not None:
        element = getattr(element, "element", element)  # D and T are isotopes themselves
        fractions = isotopes if isinstance(isotopes, dict) else {isotopes: 1.0}
        if unknown := set(fractions) - set(element.isotopes):
            raise InputError(f"{source}: {name} has no isotope of mass {min(unknown)}. Correct `isotopes`.")
        mixture = [(element[mass], share / sum(fractions.values())) for mass, share in fractions.items()]
    for nucleus, _ in mixture:
        if nucleus.neutron.b_c is None:
            raise InputError(
                f"{source}: no neutron length is known for {nucleus}. Give one in `scattering_lengths`."
            )
        if nucleus.neutron.is_energy_dependent:
            doubts.append(
                f"{source}: the scattering length of {nucleus} depends on the wavelength; "
                f"{nucleus.neutron.b_c:g} fm is used. `scattering_lengths` takes the one for your experiment."
            )
        elif (b := nucleus.neutron.b_c_complex) and abs(b.imag) > _ABSORBING * abs(b.real):
            doubts.append(
                f"{source}: {nucleus} absorbs strongly, so its scattering length is complex, {b:.3g} fm; only the "
                f"real part is used, and its pairs with itself weigh {abs(b / b.real) ** 2:.2g} times too little. "
                "`scattering_lengths` takes the one for your experiment."
            )
    return float(sum(share * nucleus.neutron.b_c for nucleus, share in mixture))


def form_factor(name: str, source: str) -> Any:
    """f₀ of the neutral atom, as a function of Q in 1/Å."""
    element = _element(name, source)
    try:
        element.xray.f0(0.0)
    except (KeyError, ValueError):
        raise InputError(
            f"{source}: no X-ray form factor is known for {name}. Give a constant in `scattering_lengths`."
        ) from None
    return element.xray.f0
