"""`mdopt sample`."""

import click


@click.command("sample")
def command() -> None:
    """Draw independent structures that match the targets on average."""
