"""`mpcloop fit`."""

from typing import IO

import click

from mpcloop import offline
from mpcloop.cli import log_options, options, theta_file
from mpcloop.cli.loading import load_problem
from mpcloop.control import Controller
from mpcloop.learner import Learner
from mpcloop.learning import Equations
from mpcloop.logs import Dialect, import_steps
from mpcloop.offline.plot import save_plot
from mpcloop.offline.report import report
from mpcloop.problem import Problem
from mpcloop.store import Group, Steps, Store, Version, step_dtype

MOST_STORED = 200_000  # steps, the newest
ROUNDS = 3


@click.command()
@click.argument("file")
@click.argument("logs", metavar="[LOG]...", nargs=-1)
@click.option("--test", metavar="LOG", multiple=True, help="Measure the errors on this log.")
@click.option("--steps", type=click.IntRange(1), default=1, help="Fit predictions this far ahead.")
@click.option("--plot", metavar="PATH", help="A .png, .svg or .pdf.  [default: PROBLEM-fit.png]")
@click.option(
    "-o",
    "--output",
    type=click.File("w", "utf-8", atomic=True),
    help="Write the fitted θ as JSON, for `mpcloop theta import`.",
)
@click.option("--tune", is_flag=True, help="Import the logs, and tune θ on them in the store.")
@options.store
@options.group
@log_options.reading
def command(
    file: str,
    logs: tuple[str, ...],
    test: tuple[str, ...],
    steps: int,
    plot: str | None,
    output: IO[str] | None,
    tune: bool,
    store: str,
    group: str,
    dialect: Dialect,
) -> None:
    """Fit the model's learnables to logs, or with no LOG to the steps in the store.

    It prints their values and standard errors, what the data cannot identify, and the errors on
    held-out data, and draws those. Only --tune changes the store.
    """
    problem = load_problem(file)
    schema = problem.build().schema
    given, tried = (
        [log.steps for log in log_options.read_aloud(schema, paths, dialect)]
        for paths in (logs, test)
    )
    with Store(store) as opened:
        stored, dtype = opened.group(schema, group), step_dtype(schema)
        data = Steps.concatenate(given, dtype) if logs else stored.steps.latest(MOST_STORED)
        study = offline.fit(problem, data, Steps.concatenate(tried, dtype) if test else None, steps)
        click.echo(f"\n{report(study)}\n")
        if output:
            fitted = Version.make(schema, 0, None, study.theta, study.theta, "fitted to logs")
            output.write(theta_file.dumps(schema, fitted))
        save_plot(study, plot := plot or f"{schema.name}-fit.png")
        click.echo(f"The plot is in {plot}")
        if tune:
            import_steps(stored, given)
            _tune(problem, stored)


def _tune(problem: Problem, group: Group) -> None:
    """Run the learner until the gate lets a θ through, or has refused a few."""
    learner, before = Learner(group, Equations(Controller(problem)), seed=0), group.head().latest
    for _ in range(ROUNDS):
        click.echo(f"Tuning: {learner.learn()}")
        head = group.head()
        if head.latest > before or head.candidate or head.pending or head.paused:
            return
