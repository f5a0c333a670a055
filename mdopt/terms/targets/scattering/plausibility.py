"""Testing what a config says of a curve against the curve."""

import functools
import logging
import math

import numpy as np

from mdopt.config.kinds import KINDS
from mdopt.config.targets import TargetConfig
from mdopt.errors import InputError
from mdopt.io.species import is_element
from mdopt.model.structure import Structure
from mdopt.terms.targets.scattering.forms import FORMS, Form, form_of
from mdopt.terms.targets.scattering.gap import Gap, find_gap

log = logging.getLogger(__name__)

_AGREES, _CONTRADICTS = 0.15, 0.4
"""As logarithms of the gap's depth over what it should be."""
_TILT = 0.12
"""In roughness. One power of r too many or too few adds about 0.2."""
_SUFFIXES = {".sq": "S(Q)", ".fq": "F(Q)", ".mint01": "F(Q)", ".gr": "G(r)"}
"""A liquid's S(Q) looks much like a g(r), so only the file's name can tell them apart."""
_CLOSE = 0.1  # levels, slopes and densities that differ by less agree, as measured curves go
_SETTLED_Q, _SETTLED_R = 12, 2  # in spacings: a curve that ends sooner is still in its first two peaks
_FEWEST_ROWS, _WIDEST_ROW = 20, 0.1  # for a mean over the tail; the second is a share of the last x
_TAIL, _EARLY_TAIL, _LATE_TAIL = (0.4, 1), (0.35, 0.75), (0.6, 1)  # as shares of the last x
_NEAR_ZERO, _OF_SWING = (
    0.3,
    0.4,
)  # a level that is nearer to 0 than to 1, and small beside the curve's own swing
_DIP, _DIPPING = 0.05, 0.2  # a curve that swings about 0 goes this far below it, in this share of its rows
_RISEN = 1.3  # a g(r) that is slow to reach 1 also rises, but stays below this
_AT_ORIGIN = 0.05  # of the last x: a first row below it shows how the curve starts
_OFF_LEVEL = 0.15  # of the curve's whole swing: what is left of self scattering in reduced data is less
_WIDEST_ATOMS = 6.0  # in Å: the spacing of liquid caesium, the most open of dense matter, is 5
_SHORTEST_BOND = 0.7  # in Å: that of H₂ is 0.74, and any first peak given in nm is below it
_HIGHEST_SIGNAL, _HIGH_Q = (
    8.0,
    40.0,
)  # in 1/Å: half of any S(Q)'s signal is below the first; few reach the second
_FIRST_PEAK = 2 * math.pi  # over the spacing: dense matter's main peak lies beyond this Q


def check_kind(
    config: TargetConfig, x: np.ndarray, y: np.ndarray, structure: Structure, barn: float | None
) -> None:
    """Refuse a curve that ends as another kind does, and warn of one that begins so.

    `barn` is ⟨b⟩² for neutrons, and otherwise None.
    """
    declared, named = form_of(config.kind, config.convention), _SUFFIXES.get(config.file.suffix.lower())
    if named and (KINDS[named].axis == "Q") != declared.in_q:
        log.warning(
            "%s is declared as %s, but a file of that suffix usually holds %s. Check `kind`.",
            config.file, declared.label, named,
        )  # fmt: skip
    if structure.dimensions != 3 or structure.is_cluster or isinstance(config.offset, float):
        return
    others = [form for form in FORMS if form.in_q == declared.in_q]
    ending = _ending(x, y, declared.in_q, structure)
    fitting = [form for form in others if _ends_as(form) == ending]
    gaps = {form: gap for form in fitting or others if (gap := _unit_gap(x, y, form, structure, barn))}
    ranked = sorted(gaps, key=lambda form: _miss(gaps[form]))
    if fitting and declared not in fitting:
        # With the wrong density a plain curve may fail to show its gap; its shape near 0 then decides.
        probable = ranked[0] if ranked else _by_start(x, y, fitting)
        message = (
            f"{config.file} is declared as {declared.label}, which {_ends_as(declared)}, but the curve "
            f"{_symptom(probable)}{ending}. It is probably {probable.label}: set {probable.setting}."
        )
        if config.offset != "fit":
            raise InputError(message)
        log.warning(message)
    elif best := next((form for form in ranked if _is_better(gaps[form], gaps.get(declared))), None):
        if config.scale is not None and best.power == declared.power:
            return  # the two differ by a factor, which the scale is there for
        log.warning(
            "%s is declared as %s, but where there should be no pairs it behaves as %s does. "
            "It is probably that: set %s.",
            config.file, declared.label, best.label, best.setting,
        )  # fmt: skip
    if declared.in_q and not declared.power and config.offset is None:
        _check_level(config, x, y, declared, structure)


def _check_level(
    config: TargetConfig, q: np.ndarray, y: np.ndarray, form: Form, structure: Structure
) -> None:
    """Warn of a curve that settles beside its baseline, as a cross-section does with its self scattering."""
    if not _is_long(q, True, structure):
        return
    expected, level = 0 if form.centred else 1, _mean(q, y, *_LATE_TAIL)
    unsettled = math.sqrt(_mean(q, (y - level) ** 2, *_LATE_TAIL))
    if abs(level - expected) > max(_OFF_LEVEL * np.ptp(y), 2 * unsettled):
        log.warning(
            "%s is declared as %s, but it levels off at %.2g, not %d. It may still hold its self scattering: "
            'subtract that, or set offset = "fit".',
            config.file, form.label, level, expected,
        )  # fmt: skip


def check_unit(config: TargetConfig, x: np.ndarray, y: np.ndarray, structure: Structure) -> None:
    """Warn of a table of dense atoms that is in nm where Angstrom is expected, or the other way round."""
    unit, spacing = structure.length_unit, structure.space.spacing
    angstroms = {"Angstrom": 1, "nm": 10}.get(unit, math.inf)
    atoms = all(map(is_element, structure.names)) and spacing * angstroms < _WIDEST_ATOMS
    if not atoms or len(x) < _FEWEST_ROWS:
        return
    form = form_of(config.kind, config.convention)
    if unit == "nm":
        doubtful = config.in_q and x[-1] * spacing < _FIRST_PEAK
    elif config.in_q:
        known = x > 0
        signal = np.square((y[known] - (not form.centred)) / x[known] ** form.power) * np.gradient(x[known])
        doubtful = x[-1] > _HIGH_Q and signal[x[known] > _HIGHEST_SIGNAL].sum() > signal.sum() / 2
    else:
        doubtful = x[-1] < _SETTLED_R * spacing and 0 < y.argmax() < x.searchsorted(_SHORTEST_BOND)
    if doubtful:
        probable = "nm" if unit == "Angstrom" else "Angstrom"
        log.warning(
            "%s runs from %.3g to %.3g, which does not suit atoms %.3g %s apart. Its unit is probably %s%s: "
            "if so, begin the table with the line `# length_unit: %s`.",
            config.file, x[0], x[-1], spacing, unit, "1/" * config.in_q, probable, probable,
        )  # fmt: skip


def _unit_gap(
    x: np.ndarray, y: np.ndarray, form: Form, structure: Structure, barn: float | None
) -> Gap | None:
    """With its depth over what it should be."""
    total = barn if form.absolute and barn is not None else 1.0
    gap = find_gap(x, y, form, total, structure) if total > 0 else None
    return gap and gap._replace(depth=gap.depth / total)


def _miss(gap: Gap) -> float:
    return abs(math.log(gap.depth))


def _is_better(gap: Gap, declared: Gap | None) -> bool:
    """A wrong power of r tilts the gap, even where it leaves the depth about right."""
    wrong = declared is None or _miss(declared) > _CONTRADICTS or declared.roughness > gap.roughness + _TILT
    return wrong and _miss(gap) < _AGREES


def _ends_as(form: Form) -> str:
    if form.centred:
        return "tends to 0"
    return ("tends to 1", "rises as r", "rises as r²")[form.power]


def _mean(x: np.ndarray, values: np.ndarray, low: float, high: float) -> float:
    """Under a smooth window from `low` to `high`, as shares of the last x."""
    weights = np.sin(math.pi * np.clip((x / x[-1] - low) / (high - low), 0, 1)) ** 2 * np.gradient(x)
    return float((weights * values).sum() / weights.sum())


def _is_long(x: np.ndarray, in_q: bool, structure: Structure) -> bool:
    """Whether a curve has a tail to judge."""
    spacing = structure.space.spacing
    settled = x[-1] * spacing > _SETTLED_Q if in_q else x[-1] > _SETTLED_R * spacing
    return (
        settled and len(x) >= _FEWEST_ROWS and x[0] <= x[-1] / 3 and np.diff(x).max() <= _WIDEST_ROW * x[-1]
    )


def _ending(x: np.ndarray, y: np.ndarray, in_q: bool, structure: Structure) -> str | None:
    """How the curve ends, if it is long enough and leaves no doubt."""
    if not _is_long(x, in_q, structure):
        return None
    mean = functools.partial(_mean, x)
    level, swing = mean(y, *_TAIL), math.sqrt(mean(y**2, 0, 1))
    if abs(level - 1) < _CLOSE and abs(mean(y, *_EARLY_TAIL) - mean(y, *_LATE_TAIL)) < _CLOSE:
        return "tends to 1"
    # A lone cluster's g(r) and a stealthy S(Q) fall to 0 too, but never go below it.
    if (
        abs(level) < min(_NEAR_ZERO, _OF_SWING * swing)
        and y.min() < -_DIP * min(np.abs(y).max(), 1)
        and (y < 0).mean() > _DIPPING
    ):
        return "tends to 0"
    for power, ending in (1, "rises as r"), (2, "rises as r²"):
        inner, outer = (mean(y, *ends) / mean(x**power, *ends) for ends in (_EARLY_TAIL, _LATE_TAIL))
        if not in_q and outer > 0 and abs(inner / outer - 1) < _CLOSE and mean(y, *_LATE_TAIL) > _RISEN:
            return ending
    return None


def _by_start(x: np.ndarray, y: np.ndarray, forms: list[Form]) -> Form:
    """Of forms that end alike, the first that starts as the curve does: from 0, or from below."""
    from_zero = abs(y[0]) < _NEAR_ZERO * abs(y.min()) and x[0] < _AT_ORIGIN * x[-1]
    return next((form for form in forms if (form.power > 0) == from_zero), forms[0])


def _symptom(form: Form) -> str:
    return "slopes down from the origin and " if form.centred and form.power else ""


def check_gap(config: TargetConfig, ratio: float, roughness: float, structure: Structure) -> None:
    """`ratio` is the gap's depth over what it should be. Curves that fall there as −4πρr show the density."""
    form = form_of(config.kind, config.convention)
    if (form.in_q or (form.centred and form.power)) and abs(math.log(ratio)) > _CLOSE + roughness / 2:
        _warn_of_density(config, "below the first peak", ratio, structure, ', or set scale = "fit"')


def check_rise(
    config: TargetConfig, x: np.ndarray, y: np.ndarray, baseline: float, structure: Structure
) -> None:
    """T(r) and J(r) are 0 in the gap, and show the density by how they rise."""
    form = form_of(config.kind, config.convention)
    if form.power and not form.centred and baseline > 0 and _ending(x, y, False, structure) == _ends_as(form):
        ratio = _mean(x, y, *_TAIL) / _mean(x, form.baseline(x, structure.space.density, baseline), *_TAIL)
        if abs(math.log(ratio)) > _CLOSE:
            _warn_of_density(config, "at large r", ratio, structure, "")


def _warn_of_density(config: TargetConfig, where: str, ratio: float, structure: Structure, more: str) -> None:
    if form_of(config.kind, config.convention).absolute and not (config.radiation or config.pair):
        more += '. If the curve is in barn, set radiation = "neutron"'
    log.warning(
        "%s: the slope %s means a number density of about %.3g, and the structure has %.4g. "
        "Check the density (atoms, not molecules, per volume)%s.",
        config.file, where, ratio * structure.space.density, structure.space.density, more,
    )  # fmt: skip


def check_box(config: TargetConfig, q: np.ndarray, structure: Structure) -> None:
    lowest = 2 * math.pi / float(structure.space.widths.min())
    if (below := int((q < lowest).sum())) > 0:
        log.warning(
            "%s: %d rows lie below Q = 2π/L = %.3g, for which the box is too small. "
            "Start `range` there, or use a larger box.",
            config.file, below, lowest,
        )  # fmt: skip
