"""mdopt convert"""

from pathlib import Path

import click

from mdopt.cli import options
from mdopt.errors import InputError


@click.command("convert")
@click.argument("source", metavar="IN", type=options.PATH)
@click.argument("output", metavar="OUT", type=options.PATH)
@click.option("--frame", default=-1, help="The frame to take, from 0; the last by default.")
@options.group
@click.option("--types", metavar="1=O,2=Si", help="Rename species.")
@click.option("--box", metavar="L|A,B,C|none", help="The box's lengths, or none for an isolated cluster.")
@click.option(
    "--columns", metavar="x=2,y=3,z=4", help="The roles of a catalogue's columns, by number or name."
)
@click.option("--wrap", is_flag=True, help="Put every particle inside the box.")
@options.overwrite
def command(
    source: Path,
    output: Path,
    frame: int,
    group: tuple[str, ...],
    types: str | None,
    box: str | None,
    columns: str | None,
    wrap: bool,
    overwrite: bool,
) -> None:
    """Write a structure in another format.

    The suffix of OUT chooses it: .h5md, .h5, .xyz, .data (LAMMPS), .gsd, .pdb, .cif, .poscar, .rmc6f,
    or for a catalogue with all of its columns .csv, .npy, .npz or .fits.
    """
    from mdopt.io.atomic import check_output
    from mdopt.io.geometry import wrapped
    from mdopt.io.structures import read_structure
    from mdopt.io.writers import output_format, write_structure

    output_format(output)
    check_output(output, overwrite=overwrite, inputs=[source])
    structure = read_structure(
        source, frame=frame, group=group, types=_pairs(types, "--types", "OLD=NEW", "1=O,2=Si"), box=_lengths(box),
        columns=_pairs(columns, "--columns", "ROLE=COLUMN", "x=2,y=3,z=4"), carry=True,
    )  # fmt: skip
    write_structure(output, wrapped(structure) if wrap else structure)
    composition = ", ".join(f"{count:,} {name}" for name, count in structure.composition.items())
    click.echo(f"Wrote {output}: {composition}")


def _pairs(text: str | None, option: str, form: str, example: str) -> dict[str, str]:
    pairs = [[name.strip() for name in pair.split("=")] for pair in text.split(",")] if text else []
    if not all(len(pair) == 2 and all(pair) for pair in pairs):
        raise InputError(f"{option} {text} is not a list of {form}. Write it as in {option} {example}.")
    return {pair[0]: pair[1] for pair in pairs}


def _lengths(text: str | None) -> list[float] | str | None:
    try:
        return text if text is None or text == "none" else [float(length) for length in text.split(",")]
    except ValueError:
        raise InputError(
            f"--box {text} is not a list of lengths. Write it as in --box 20 or --box 20,20,30."
        ) from None
