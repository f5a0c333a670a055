"""mdopt fit"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mdopt.cli import options
from mdopt.errors import InputError
from mdopt.runs.signals import INTERRUPTED, Interruptions

if TYPE_CHECKING:
    from mdopt.config.schema import Config


@click.command("fit")
@click.argument("source", metavar="CONFIG.toml|STRUCTURE", type=options.PATH)
@click.option("--target", metavar="TABLE", type=options.PATH, help="Fit STRUCTURE to this, without a config.")
@click.option("--kind", metavar="KIND", help="What TABLE holds: g(r) by default, xi(r), S(Q), ...")
@options.of_a_run
def command(
    source: Path,
    target: Path | None,
    kind: str | None,
    output: Path | None,
    overrides: tuple[str, ...],
    resume: bool,
    overwrite: bool,
    device: str | None,
    threads: int | None,
    quiet: bool,
) -> None:
    """Fit a structure to pair correlations.

    The output is also the checkpoint. A signal or `max_time` saves it and exits with status 75; the same
    command with --resume then goes on.
    """
    with Interruptions() as interruptions:  # before the slow imports, so that an early signal counts too
        from mdopt.io.atomic import check_output
        from mdopt.runs.fit_job import FitJob
        from mdopt.runs.loop import run_job
        from mdopt.runs.team import assemble

        with assemble() as team:
            config = _config(source, target, kind, options.with_compute(overrides, device, threads))
            path = output or config.output.file or Path(f"{source.stem}.h5md")
            team.lead(lambda: check_output(path, overwrite=True, inputs=[source, *config.inputs]))
            outcome = run_job(FitJob(), config, path, interruptions, team, resume, overwrite, quiet)
    if team.leads:
        click.echo(outcome.summary)
    if not outcome.finished:
        raise click.exceptions.Exit(INTERRUPTED)


def _config(source: Path, target: Path | None, kind: str | None, overrides: list[str]) -> Config:
    from mdopt.config.reading import read_config, validate, with_overrides

    if target is not None:
        document = {
            "structure": {"file": str(source)},
            "target": [{"file": str(target), "kind": kind or "g(r)"}],
        }
        return validate(with_overrides(document, overrides), Path.cwd(), "the command line")
    if kind is not None:
        raise InputError("--kind describes --target TABLE. In a config, set `kind` under [[target]].")
    try:
        return read_config(source, overrides)
    except InputError as error:
        if source.suffix.lower() == ".toml" or not source.is_file():
            raise
        raise InputError(f"{error} If {source} is a structure, add --target TABLE.") from None
