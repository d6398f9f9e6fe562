"""`mpcloop export`."""

import os

import click

from mpcloop.cli import options
from mpcloop.cli.loading import load_problem
from mpcloop.logs import export_steps
from mpcloop.store import Store


@click.command()
@click.argument("file")
@click.argument("output", type=click.Path(dir_okay=False))
@options.store
@options.group
@click.option("--force", is_flag=True, help="Replace OUTPUT if it exists.")
def command(file: str, output: str, store: str, group: str, force: bool) -> None:
    """Write a group's steps to OUTPUT, which ends in .csv, .xlsx or .parquet."""
    if os.path.exists(output) and not force:
        raise click.ClickException(f"{output} exists; choose another name, or give --force")
    schema = load_problem(file).build().schema
    with Store(store) as opened:
        count = export_steps(opened.group(schema, group), output)
    click.echo(f"wrote {count:,} steps to {output}")
