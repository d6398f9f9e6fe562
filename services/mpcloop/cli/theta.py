"""`mpcloop theta`."""

import functools
import json
import time
from collections.abc import Callable
from typing import IO, Any

import click

from mpcloop.cli import options, theta_file
from mpcloop.cli.loading import load_problem
from mpcloop.problem import Array, Problem
from mpcloop.store import Conflict, Group, Head, Store, Version

NUMBER = click.IntRange(0)
version = click.argument("version", type=NUMBER, required=False)
limit = click.option("--limit", type=click.IntRange(1), default=20, help="How many to show.")


@click.group("theta")
def command() -> None:
    """Look at and change the versions of θ in a store. Running services follow at once.

    Without a VERSION, the newest in force is meant. Version 0 is the problem file's own θ.
    """


def subcommand(name: str, creates: bool = False) -> Callable[[Callable], Any]:
    """Register a function of (the stored group, its problem, its own arguments).

    An empty group usually means the wrong store, so only a command that `creates` takes one.
    """

    def register(function: Callable) -> Any:
        @functools.wraps(function)
        def run(file: str, store: str, group: str, **arguments: Any) -> None:
            problem = load_problem(file)
            with Store(store) as opened:
                schema = problem.build().schema
                found, known = opened.group(schema, group), opened.groups(schema)
                if group not in known and arguments.get("version") != 0:
                    empty = _emptiness(problem.name, group, known)
                    if not creates:
                        raise click.ClickException(empty)
                    click.echo(f"Note: {empty}", err=True)
                function(found, problem, **arguments)

        shared = options.together(click.argument("file"), options.store, options.group)
        return command.command(name)(shared(run))

    return register


@subcommand("list")
@limit
def list_versions(group: Group, _: Problem, limit: int) -> None:
    """List the versions, newest first."""
    head = group.head()
    for found in group.history(limit):
        click.echo(f"{found.number:4}  {_when(found.time)}  {_role(head, found):9}  {found.reason}")
    if head.paused:
        click.echo("learning is paused")


@subcommand("decisions")
@limit
@click.option("--evidence", is_flag=True, help="Also show the figures behind each.")
def decisions(group: Group, _: Problem, limit: int, evidence: bool) -> None:
    """List what the gate and the operators decided, newest first."""
    for made in group.decisions(limit):
        click.echo(f"{made.version or '':>4}  {_when(made.time)}  {made.outcome:11}  {made.reason}")
        if evidence and made.evidence:
            click.echo(f"      {json.dumps(made.evidence)}")


@subcommand("show")
@version
def show(group: Group, _: Problem, version: int | None) -> None:
    """Show a version's values, beside the fitted and the initial ones."""
    found = _find(group, version)
    click.echo(f"version {found.number}: {found.reason}")
    columns = {"value": found.theta, "fitted": found.fitted, "initial": group.schema.theta_initial}
    _table(group, columns, range(len(found.theta)))


@subcommand("compare")
@click.argument("old", type=NUMBER)
@version
def compare(group: Group, _: Problem, old: int, version: int | None) -> None:
    """Show the values that differ between two versions."""
    one, other = group.version(old), _find(group, version)
    change = other.theta - one.theta
    if not change.any():
        click.echo(f"versions {one.number} and {other.number} have the same values")
        return
    columns = {f"version {one.number}": one.theta, f"version {other.number}": other.theta}
    _table(group, columns | {"change": change}, change.nonzero()[0])


@subcommand("approve")
@version
def approve(group: Group, _: Problem, version: int | None) -> None:
    """Let the version that is waiting for approval go on probation."""
    _announce(group.approve(version))


@subcommand("reject")
def reject(group: Group, _: Problem) -> None:
    """Turn down the version that is waiting for approval."""
    head = group.head()
    if head.pending is None:
        raise Conflict("no version is waiting for approval")
    reason = f"version {head.pending.number} was turned down by an operator"
    _announce(group.rollback(head.stable.number, reason, head=head))


@subcommand("rollback")
@version
def rollback(group: Group, _: Problem, version: int | None) -> None:
    """Put a copy of VERSION in force; by default, of the one before."""
    _announce(group.rollback(version))


@subcommand("pause", creates=True)
def pause(group: Group, _: Problem) -> None:
    """Stop learning and exploring, and keep θ as it is."""
    group.pause()
    click.echo("learning is paused")


@subcommand("resume")
def resume(group: Group, _: Problem) -> None:
    """Go on learning."""
    group.resume()
    click.echo("learning goes on")


@subcommand("export")
@version
@click.option(
    "-o",
    "--output",
    type=click.File("w", "utf-8", atomic=True),
    default="-",
    help="Where to write it; - is standard output.",
)
def export(group: Group, _: Problem, version: int | None, output: IO[str]) -> None:
    """Write a version as JSON."""
    output.write(theta_file.dumps(group.schema, _find(group, version)))


@subcommand("import", creates=True)
@click.argument("json_file", metavar="JSON", type=click.File("rb"))
def import_file(group: Group, problem: Problem, json_file: IO[bytes]) -> None:
    """Put a file's θ in force, if it is inside its bounds and can be solved with."""
    from mpcloop.control import Controller
    from mpcloop.solver.solvability import check_solvable

    head = group.head()
    theta, fitted = theta_file.loads(group.schema, json_file.read(), json_file.name, _newest(head))
    group.schema.check_theta(theta)
    check_solvable(Controller(problem), group, theta)
    _announce(group.publish(head, theta, fitted, f"imported from {json_file.name}"))


def _emptiness(problem: str, group: str, known: list[str]) -> str:
    others = f" Its groups there are: {', '.join(known)}." if known else ""
    return (
        f"this store holds nothing yet for {problem}/{group}. "
        f"Either no plant has sent a step, or --store or --group is not the service's.{others}"
    )


def _newest(head: Head) -> Version:
    return head.candidate or head.stable


def _find(group: Group, number: int | None) -> Version:
    return _newest(group.head()) if number is None else group.version(number)


def _role(head: Head, found: Version) -> str:
    roles = {"stable": head.stable, "probation": head.candidate, "waiting": head.pending}
    return next((role for role, held in roles.items() if held and held.number == found.number), "")


def _when(moment: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)) if moment else " " * 19


def _table(group: Group, columns: dict[str, Array], rows: Any) -> None:
    labels = group.schema.theta.labels
    width = max(map(len, labels), default=0)
    click.echo(" " * width + "".join(f"{title:>14}" for title in columns))
    for row in rows:
        values = "".join(f"{column[row]:14.6g}" for column in columns.values())
        click.echo(f"{labels[row]:{width}}{values}")


def _announce(head: Head) -> None:
    where = f"on probation on {head.share:.0%} of the plants" if head.candidate else "in force"
    click.echo(f"version {_newest(head).number} is {where}")
