"""The flags of commands that read log files."""

import functools
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import fields
from typing import Any

import click

from mpcloop.cli import options
from mpcloop.logs import Dialect, Log, read_log
from mpcloop.problem import Schema

MARKS = {"point": ".", "comma": ","}


def _pairs(_: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    if wrong := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"expected a name, =, and its value, got {wrong[0]!r}")
    return dict(pair.split("=", 1) for pair in given)


def _numbers(context: click.Context, flag: click.Parameter, given: tuple[str, ...]) -> Any:
    with suppress(ValueError):
        values = {name: float(text) for name, text in _pairs(context, flag, given).items()}
        if all(map(math.isfinite, values.values())):
            return values
    raise click.BadParameter("expected NAME=NUMBER, with a finite number such as 2.5")


_flags = options.together(
    click.option(
        "--map",
        "columns",
        metavar="NAME=COLUMN",
        multiple=True,
        callback=_pairs,
        help="Read one of the problem's names, or time, from a column with another header.",
    ),
    click.option(
        "--set",
        "values",
        metavar="NAME=NUMBER",
        multiple=True,
        callback=_numbers,
        help="The value of a name that has no column.",
    ),
    click.option("--plant", default=Dialect.plant, help="The id, if there is no plant column."),
    click.option(
        "--interval",
        type=click.FloatRange(0, min_open=True),
        help="One step, in the time column's units (seconds, for dates).  [default: from dt]",
    ),
    click.option(
        "--decimal",
        type=click.Choice(list(MARKS)),
        callback=lambda _, __, mark: MARKS.get(mark),
        help="The decimal mark, if the file leaves it open.",
    ),
    click.option("--dates", type=click.Choice(["dmy", "mdy"]), help="How to read 01/02/2024."),
    click.option("--timezone", metavar="NAME", help="Of times that name none.  [default: UTC]"),
)


def reading(function: Callable) -> Any:
    """Add the flags to a command, which gets them as one argument, `dialect`."""

    @functools.wraps(function)
    def run(**arguments: Any) -> Any:
        dialect = Dialect(**{field.name: arguments.pop(field.name) for field in fields(Dialect)})
        return function(dialect=dialect, **arguments)

    return _flags(run)


def read_aloud(schema: Schema, paths: Iterable[str], dialect: Dialect) -> list[Log]:
    """Read every file, and then say what each held."""
    logs = [log for path in paths for log in read_log(schema, path, dialect)]
    for log in logs:
        click.echo(log)
    return logs
