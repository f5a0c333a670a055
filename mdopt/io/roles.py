"""Which of a catalogue's columns hold the coordinates, the weights, the species and the frame."""

import logging
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from mdopt.errors import InputError
from mdopt.io.frame import Request
from mdopt.model.units import conversion

log = logging.getLogger(__name__)

Roles = dict[str, str]
"""The name of the column for each of x, y, z (or position, which holds them all), weight, species and frame."""

AXES = "x", "y", "z"
# Names in lower case and without a unit, the likeliest first.
_NAMES = {
    "weight": ("weights", "weight", "w"),
    "species": ("element", "species", "type"),
    "frame": ("frame",),
}
_VECTORS = "positions", "position", "pos", "coordinates", "coords", "xyz", "x"
_AXIS = re.compile(r"((?:(?:pos|position|coord|centroid|cent(?:er|re))[_. ]?)?|\w+[_. ])x([_. ]\w+|pos)?")
_NO_PLACE = re.compile(r"(?:^|[_. ])(?:v|vel\w*|err\w*|sig\w*|std|j|l|f|force|spin|size)(?:$|[_. ])")
_SKY = re.compile(
    r"(?:.*[_. ])?(?:ra|dec|de|alpha|delta|g?l(?:on|at)|l(?:ong|at)itude|redshift|theta|phi)(?:[_. ].*|j?2000|deg)?"
)
_NO_AXIS = re.compile(r"id|index|mass|m|radius|r|v_?[xyz]|time|t|frame|weights?|w|type|species")


def _bare(name: str) -> str:
    return re.sub(r"\s*[(\[/].*", "", name.lower()).strip()


def named_axes(names: Collection[str]) -> list[Roles]:
    """Each set of names such as X Y Z or pos_x pos_y; just x y z if they are there."""
    sets = []
    for name in names:
        if (match := _AXIS.fullmatch(_bare(name))) and not _NO_PLACE.search(_bare(name)):
            axes = {"x": name}
            for axis in "yz":
                alike = [each for each in names if _bare(each) == match[1] + axis + (match[2] or "")]
                if alike:  # beside X and Y, Z is the coordinate and z a redshift
                    axes[axis] = max(alike, key=lambda each: each[:1].isupper() == name[:1].isupper())
            sets += [axes] * ("y" in axes)
    return [axes for axes in sets if _bare(axes["x"]) == "x"] or sets


def named_roles(names: Iterable[str]) -> Roles:
    """The weight, species and frame, as far as these names tell them."""
    bare = {_bare(name): name for name in reversed(list(names))}
    if {"u", "v"} <= set(bare):  # velocities
        bare.pop("w", None)
    found = {role: [bare[name] for name in known if name in bare] for role, known in _NAMES.items()}
    return {role: names[0] for role, names in found.items() if names}


def choose_roles(widths: Mapping[str, int], request: Request, usual: Sequence[str] = ()) -> Roles:
    """The user's choices, and for the rest what the names say.

    `widths` has how many numbers each column holds for a particle, 0 for text. The `usual` columns are the
    coordinates, in order, if no name says otherwise.
    """
    asked = {
        role: _find(list(widths), role, choice, request) for role, choice in (request.columns or {}).items()
    }
    if len(taken := [name for name in asked.values() if name]) > len(set(taken)):
        raise InputError(f"{request.path}: `columns` uses one column twice. Give each its own.")
    free = {name: width for name, width in widths.items() if name not in taken}
    roles = _coordinates(widths, asked, usual, request)
    named = named_roles(name for name in free if name not in roles.values() and free[name] < 2)
    roles |= {role: asked.get(role, named.get(role, "")) for role in _NAMES}
    roles = {role: name for role, name in roles.items() if name}
    for role, name in roles.items():
        if widths[name] not in {"position": (2, 3), "species": (0, 1)}.get(role, (1,)):
            wanted = "two or three numbers" if role == "position" else "one number"
            raise InputError(
                f"{request.path}: the column {name!r} does not hold {wanted} for each particle, as {role} must. "
                f'Choose another with `columns`, or set `columns = {{ {role} = "none" }}`.'
            )
    log.info(
        "%s: %s",
        request.path,
        ", ".join(f"{role} = column {list(widths).index(name) + 1} ({name})" for role, name in roles.items()),
    )
    unused = [name for name in free if free[name] == 1 and re.search(r"weight|^w_|^wfkp", name.lower())]
    if unused and "weight" not in (*roles, *asked):
        log.warning(
            '%s: the points are not weighted. To use a column, set `columns = { weight = "%s" }`.',
            request.path,
            unused[0],
        )
    return roles


def _find(names: list[str], role: str, choice: int | str, request: Request) -> str:
    """The column's name; "" for "none"."""
    if role not in (known := (*AXES, "position", *_NAMES)):
        raise InputError(f"{request.path}: `columns` has no key {role!r}. Use {', '.join(known)}.")
    for form in str, str.lower, _bare:
        matches = [name for name in names if isinstance(choice, str) and form(name) == form(choice)]
        if len(matches) == 1:
            return matches[0]
    if re.fullmatch(r"[0-9]{1,9}", str(choice)) and 1 <= int(choice) <= len(names):
        return names[int(choice) - 1]
    if choice == "none":
        return ""
    raise InputError(
        f"{request.path} has no single column {choice!r} (columns.{role}). "
        f"Give a number from 1 to {len(names)}, or one of: {', '.join(names[:40])}."
    )


def _coordinates(widths: Mapping[str, int], asked: Roles, usual: Sequence[str], request: Request) -> Roles:
    given = {role: name for role, name in asked.items() if role in (*AXES, "position")}
    if given.get("position"):
        if len(given) > 1:
            raise InputError(f"{request.path}: `columns` has both position and x, y or z. Leave one out.")
        return given
    sets = named_axes([name for name, width in widths.items() if width < 2])
    if given.get("x") and given.get("y"):
        if "z" not in given and any("z" in axes for axes in sets):
            raise InputError(
                f'{request.path}: `columns` has x and y alone. Give z too, or z = "none" for 2D.'
            )
        return given
    names = list(widths)
    sky = [name for name in names if _SKY.fullmatch(_bare(name))]
    if len(sets) == 1 and "z" in sets[0] and "z" not in given:
        before = _bare(names[names.index(sets[0]["z"]) - 1])
        if "dec" in before and _SKY.fullmatch(before):
            raise InputError(
                f"{request.path}: beside {before}, {sets[0]['z']} may be a redshift. Say which column is the "
                'coordinate, as in `columns = { z = 3 }`, or set z = "none" for 2D.'
            )
    sets = sets or [{"position": name} for name in names if widths[name] > 1 and _bare(name) in _VECTORS]
    usual = [name for name in usual if name not in asked.values()]
    if (
        not sets
        and not sky
        and len(usual) in (2, 3)
        and not any(_NO_AXIS.fullmatch(_bare(name)) for name in usual)
    ):
        sets = [dict(zip(AXES, usual, strict=False))]
    if len(sets) == 1 and "x" not in given and "y" not in given and not (given and "position" in sets[0]):
        roles = sets[0] | given
        used = [name for name in (roles | asked).values() if name]
        if len(set(used)) == len(used):
            return roles
    if sky and not sets:
        raise InputError(
            f"{request.path} has {', '.join(sky[:4])}, which are angles or redshifts and no coordinates in a box. "
            "Convert them to x, y and z. If other columns hold those, name them with `columns`."
        )
    raise InputError(
        f"{request.path} has the columns {', '.join(list(widths)[:40])}, and it is unclear which are the "
        "coordinates. Say so by number or name, as in `columns = { x = 2, y = 3, z = 4 }` "
        "(for convert, --columns x=2,y=3,z=4)."
    )


def has_positions(names: Collection[str]) -> bool:
    return bool(named_axes(names)) or any(_bare(name) in _VECTORS for name in names)


def unit_in(name: str) -> str | None:
    """That of a name such as "x (um)"."""
    match = re.search(r"[(\[/] *([^\W\d]+) *[)\]]?$", name)
    return match[1] if match and match[1] != "a" and conversion(match[1], "m") else None
