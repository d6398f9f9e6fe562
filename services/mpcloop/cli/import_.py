"""`mpcloop import`."""

import click

from mpcloop.cli import log_options, options
from mpcloop.cli.loading import load_problem
from mpcloop.logs import Dialect, import_steps
from mpcloop.store import Store


@click.command("import")
@click.argument("file")
@click.argument("logs", metavar="LOG...", nargs=-1, required=True)
@options.store
@options.group
@options.option("--retention", type=options.Size(), help="Bytes of steps that the group keeps.")
@log_options.reading
def command(
    file: str,
    logs: tuple[str, ...],
    store: str,
    group: str,
    retention: int | None,
    dialect: Dialect,
) -> None:
    """Add CSV, xlsx or Parquet logs to the store, for the learner and `mpcloop fit`.

    Columns are found by the problem's names. If any file is refused, nothing is added, and what
    the store holds already is not added again.
    """
    schema = load_problem(file).build().schema
    found = log_options.read_aloud(schema, logs, dialect)
    with Store(store, retention) as opened:
        added = import_steps(opened.group(schema, group), [log.steps for log in found])
    click.echo(f"added {added:,} transitions" if added else "added nothing: all were stored before")
