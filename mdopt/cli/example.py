"""mdopt example"""

from pathlib import Path

import click

from mdopt.cli import options


@click.command()
@click.argument("name", required=False)
@click.argument("folder", metavar="[DIR]", type=options.PATH, default=".")
def command(name: str | None, folder: Path) -> None:
    """List the examples, or copy one out.

    It becomes DIR/NAME.toml, with its data beside it.
    """
    from mdopt.io import examples

    if name is None:
        described = examples.descriptions()
        for each, description in described.items():
            click.echo(f"{each:{max(map(len, described)) + 2}}{description}")
    else:
        config = examples.copy(name, folder)
        click.echo(config)
        click.echo(f"Run it with: {examples.command_for(config)}", err=True)
