"""mdopt sample"""

from __future__ import annotations

from pathlib import Path

import click

from mdopt.cli import options
from mdopt.runs.signals import INTERRUPTED, Interruptions


@click.command("sample")
@click.argument("source", metavar="CONFIG.toml", type=options.PATH)
@click.option("--count", metavar="K", type=click.IntRange(1), required=True, help="How many structures.")
@options.of_a_run
def command(
    source: Path,
    count: int,
    output: Path | None,
    overrides: tuple[str, ...],
    resume: bool,
    overwrite: bool,
    device: str | None,
    threads: int | None,
    quiet: bool,
) -> None:
    """Draw independent structures that fit on average.

    They come from the maximum-entropy ensemble, and go to NAME-sample.h5md where the config's fit would go
    to NAME.h5md. A signal or `max_time` saves the output and exits with status 75. --resume then goes on, and
    with a higher --count adds to a finished sample.
    """
    with Interruptions() as interruptions:  # before the slow imports, so that an early signal counts too
        from mdopt.config.reading import read_config
        from mdopt.io.atomic import check_output
        from mdopt.runs.loop import run_job
        from mdopt.runs.sample_job import SampleJob
        from mdopt.runs.team import assemble

        with assemble() as team:
            config = read_config(source, options.with_compute(overrides, device, threads))
            of_fit = config.output.file or Path(f"{source.stem}.h5md")
            path = output or of_fit.parent / f"{of_fit.stem}-sample.h5md"
            team.lead(lambda: check_output(path, overwrite=True, inputs=[source, *config.inputs]))
            outcome = run_job(SampleJob(count), config, path, interruptions, team, resume, overwrite, quiet)
    if team.leads:
        click.echo(outcome.summary)
    if not outcome.finished:
        raise click.exceptions.Exit(INTERRUPTED)
