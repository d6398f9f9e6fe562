"""`mpcloop assess`: a report on how good a controller is, and on what learning could gain."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource
from threadpoolctl import threadpool_limits

from mpcloop import offline
from mpcloop.assessment import assess, summary, to_html
from mpcloop.cli import log_options, options, theta_file
from mpcloop.cli.loading import load_names, problem_in
from mpcloop.learner.reading import read_transitions
from mpcloop.learner.supervision import learned
from mpcloop.logs import Dialect
from mpcloop.problem import ProblemError
from mpcloop.store import Steps, Store, step_dtype

ASSUMED = ("noise", "start", "forecast", "constants")
FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@click.argument("file")
@click.argument("logs", metavar="[LOG]...", nargs=-1, type=FILE)
@click.option(
    "--out",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where to write the report.  [default: NAME-assessment.html]",
)
@click.option("--theta", type=FILE, help="The θ in force, as `mpcloop theta export` writes it.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the simulations.")
@options.store
@options.group
@log_options.reading
def command(
    file: str,
    logs: tuple[str, ...],
    out: Path | None,
    theta: str | None,
    seed: int,
    store: str,
    group: str,
    dialect: Dialect,
) -> None:
    """Say how good the controller in FILE is, in one HTML report.

    The noise comes from the LOG files; or else from the store, if one is named; or else from FILE's
    `assumed = {"noise": ..., "start": ...}`; or else from the default store.
    """
    names = load_names(file)
    problem, given = problem_in(names, file), _assumed(names, file)
    model = problem.build()
    out = out or Path(f"{problem.name}-assessment.html")
    _check_target(out, [file, *logs, *filter(None, [theta])])
    declared = "noise" in given or ("start" in given and problem.declared.noise)
    stored = _is_set("store") or _is_set("group") or not (logs or declared)
    with Store(store if stored else "memory:") as opened:
        history = opened.group(model.schema, group)
        version = learned(history.head())
        if logs:
            read = log_options.read_aloud(model.schema, logs, dialect)
            steps = Steps.concatenate([log.steps for log in read], step_dtype(model.schema))
            given["data"] = offline.transitions(model, steps)
        elif stored:
            given["data"] = read_transitions(history)
            if not len(given["data"]):
                raise click.ClickException(
                    f"the store has no steps of {problem.name}/{group}. Give log files, or declare "
                    f'`assumed = {{"noise": ..., "start": ...}}` in {file}'
                )
    if theta:
        given["theta"], _ = theta_file.loads(model.schema, Path(theta).read_bytes(), theta, version)
    elif version.number:
        given["theta"] = version.theta

    with threadpool_limits(1):
        found = assess(
            problem, **given, seed=seed, progress=lambda doing: click.echo(f"{doing} ...", err=True)
        )
    click.echo("\n".join(summary(found)))
    out.write_text(to_html(found), encoding="utf-8")
    click.echo(f"The report is in {out}")


def _assumed(names: dict[str, Any], file: str) -> dict[str, Any]:
    assumed = names.get("assumed", {})
    if not isinstance(assumed, Mapping) or not set(assumed) <= set(ASSUMED):
        raise ProblemError(f"{file}: `assumed` must be a dict with keys among {', '.join(ASSUMED)}")
    return dict(assumed)


def _check_target(out: Path, inputs: list[str]) -> None:
    if not out.parent.is_dir():
        raise click.BadParameter(f"there is no folder {out.parent}", param_hint="--out")
    if out.resolve() in [Path(path).resolve() for path in inputs]:
        raise click.BadParameter(f"{out} is one of the inputs", param_hint="--out")


def _is_set(flag: str) -> bool:
    return click.get_current_context().get_parameter_source(flag) is not ParameterSource.DEFAULT
