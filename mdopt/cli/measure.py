"""mdopt measure"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mdopt.cli import options
from mdopt.errors import InputError

if TYPE_CHECKING:
    import numpy as np

    from mdopt.config.schema import Config
    from mdopt.config.targets import TargetConfig
    from mdopt.model.bins import Bins
    from mdopt.model.structure import Structure
    from mdopt_kernels.interface import Backend

_KEYS = (
    "isotopes",
    "isotopologues",
    "intramolecular",
    "scattering_lengths",
    "normalisation",
    "q_max",
    "window",
    "q_damp",
    "q_broad",
    "q_min",
    "b_iso",
    "delta2",
    "number_density",
    "r_max",
    "types",
    "box",
    "periodic",
    "columns",
    "poles",
    "pi_max",
    "line_of_sight",
)
"""Those of [[target]] that have no option of their own."""
_STRUCTURE_KEYS = ("length_unit", "molecules")


@click.command("measure")
@click.argument("structure", type=options.PATH)
@click.option(
    "--bins", required=True, metavar="START:STOP:COUNT", help="COUNT bins [low, high), in r, Q or k."
)
@click.option("--log", is_flag=True, help="Space the bins logarithmically.")
@click.option(
    "--kind", default="g(r)", metavar="KIND",
    help="g(r), the default, or xi(r), wp(rp), G(r), D(r), T(r), J(r), S(Q), S(Q)-1, F(Q), S(k) or P(k).",
)  # fmt: skip
@click.option("--convention", metavar="pdfgui|keen", help="Which G(r) or F(Q).")
@click.option("--radiation", metavar="neutron|xray", help="Weigh the species as this radiation does.")
@click.option("--pair", nargs=2, metavar="A B", help="The partial of two species.")
@click.option("--frames", metavar="A:B", help="Average the frames from A to before B; by default, the last.")
@options.group
@click.option(
    "--set", "overrides", multiple=True, metavar="KEY=VALUE",
    help=f"A key of [[target]]: {', '.join(_KEYS)}; or of [structure]: {', '.join(_STRUCTURE_KEYS)}.",
)  # fmt: skip
@click.option(
    "-o",
    "--output",
    metavar="TABLE",
    type=options.PATH,
    help="Default: print it. For S(k) and P(k), a .npy file is a map.",
)
@options.overwrite
@options.threads
def command(
    structure: Path,
    overrides: tuple[str, ...],
    output: Path | None,
    overwrite: bool,
    threads: int | None,
    **keys: Any,
) -> None:
    """Compute a structure's curve exactly.

    The table is a target of the same kind as it stands.
    """
    from mdopt.io.atomic import check_output, write_atomically
    from mdopt.io.maps import is_map
    from mdopt.machine.devices import choose_backend, device_errors
    from mdopt.model.bins import Bins
    from mdopt.terms.targets.measurement import parse_frames

    bins = Bins.parse(keys["bins"], keys["log"], "--bins")
    parse_frames(keys["frames"], "--frames")
    config = _as_config(structure, keys | {"group": list(keys["group"]) or None}, overrides)
    if output:
        check_output(output, overwrite=overwrite, inputs=[structure])
    target = config.target[0]
    if target.line_of_sight and not target.is_sighted:
        raise InputError(
            "`line_of_sight` is for multipoles and wp(rp). Add --set 'poles=[0,2,4]', or leave it out."
        )
    curve = functools.partial(_curve, molecules=config.structure.molecules)
    measure: Any = (_map if output and is_map(output) else _shells) if target.on_waves else curve
    measure = _sighted if target.is_sighted and not target.on_waves else measure
    with device_errors():
        content = measure(target, bins, choose_backend(threads=threads), config.structure.length_unit)
    if output:
        write_atomically(output, content)
    else:
        click.echo(content.decode(), nl=False)


def _as_config(structure: Path, keys: dict[str, Any], overrides: tuple[str, ...]) -> Config:
    from mdopt.config.reading import validate, with_overrides

    extra = with_overrides({}, overrides)
    if unknown := [key for key in extra if key not in _KEYS + _STRUCTURE_KEYS]:
        known = ", ".join(_KEYS + _STRUCTURE_KEYS)
        raise InputError(f"--set {unknown[0]}: measure has no such key. Use one of {known}.")
    of_structure = {key: extra.pop(key) for key in _STRUCTURE_KEYS if key in extra}
    target = {"file": structure} | {key: value for key, value in keys.items() if value is not None} | extra
    document = {"structure": {"file": structure} | of_structure, "target": [target]}
    try:
        return validate(document, Path.cwd(), "measure")
    except InputError as error:
        raise InputError(str(error).replace("`target.0`: ", "").replace("target.0.", "")) from None


def _curve(
    config: TargetConfig,
    bins: Bins,
    backend: Backend,
    length_unit: str | None,
    molecules: dict[Path, int] | None,
) -> bytes:
    from mdopt.terms.targets.measurement import measure_curve

    found = measure_curve(config, bins, backend, length_unit, molecules)
    name = config.kind.replace("(r)", "").replace("(Q)", "")
    columns = {"Q" if config.in_q else "r": bins.centres, name: found.y}
    if found.pairs is not None:
        columns |= {"r_low": bins.low, "r_high": bins.high, "pairs": found.pairs}
    if found.within is not None:
        columns |= {"between": found.y - found.within, "within": found.within}
    return _table(found.config, found.last, found.frames, columns, found.own_images)


def _sighted(config: TargetConfig, bins: Bins, backend: Backend, length_unit: str | None) -> bytes:
    from mdopt.terms.targets.redshift.measurement import measure_sighted

    found, x = measure_sighted(config, bins, backend, length_unit), "r" if config.poles else "rp"
    assert found.pairs is not None
    columns = {x: bins.centres} | _by_pole("xi" if config.poles else "wp", config, found.y)
    columns |= {f"{x}_low": bins.low, f"{x}_high": bins.high, "pairs": found.pairs}
    return _table(config, found.last, found.frames, columns, found.own_images)


def _by_pole(name: str, config: TargetConfig, curves: np.ndarray) -> dict[str, np.ndarray]:
    return dict(zip([f"{name}{pole}" for pole in config.poles or ()] or [name], curves, strict=True))


def _shells(config: TargetConfig, bins: Bins, backend: Backend, length_unit: str | None) -> bytes:
    from mdopt.terms.targets.spectrum.measurement import measure_shells

    found = measure_shells(config, bins, backend, length_unit)
    columns = {"k": found.k} | _by_pole(config.kind[0], config, found.y)
    columns |= {"k_low": found.bins.low, "k_high": found.bins.high}
    return _table(config, found.last, found.frames, columns | {"vectors": found.vectors})


def _map(config: TargetConfig, bins: Bins, backend: Backend, length_unit: str | None) -> bytes:
    import io

    import numpy as np

    from mdopt.terms.targets.spectrum.measurement import measure_map

    np.save(content := io.BytesIO(), measure_map(config, bins, backend, length_unit))
    return content.getvalue()


def _table(
    config: TargetConfig,
    structure: Structure,
    frames: int,
    columns: dict[str, np.ndarray],
    own_images: bool = False,
) -> bytes:
    from mdopt.io.boundaries import describe_boundaries
    from mdopt.terms.targets.scattering.settings import SIGNATURE, header_lines

    composition = ", ".join(f"{count} {name}" for name, count in structure.composition.items())
    lines = [
        f"{SIGNATURE} of {config.file.name!a}, {frames} frame{'s' * (frames > 1)}",
        f"# particles: {composition}; number density {structure.space.density:.10g}",
        *header_lines(config),
    ]
    if structure.space.is_open:
        lines.insert(2, f"# open boundaries: {describe_boundaries(structure)}")
    if own_images:
        lines.append("# particles' own images are in range: they count, and N^2/2 pairs normalise the curve")
    if structure.stated_unit:
        lines.append(f"# length_unit: {structure.stated_unit}")
    lines.append("# " + " ".join(columns))
    lines += [" ".join(f"{value:.15g}" for value in row) for row in zip(*columns.values(), strict=True)]
    return ("\n".join(lines) + "\n").encode(errors="replace")
