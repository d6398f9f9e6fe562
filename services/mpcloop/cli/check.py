"""`mpcloop check`: a problem's sizes, its compile and solve times, and what is wrong with it."""

import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import click
import numpy as np

from mpcloop.cli.loading import load_problem
from mpcloop.control import Estimator, Solver
from mpcloop.control.estimation.observability import undetectable
from mpcloop.engine import Solution
from mpcloop.problem import Array, Fields, Model, Schema
from mpcloop.problem.diagnosis import diagnose

TIMING_SECONDS = 0.1


def _from_json(_: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except json.JSONDecodeError as error:
        raise click.BadParameter(f"it is not JSON: {error}", param=option) from None


def _input(name: str, meaning: str) -> Callable:
    help_text = f"{meaning}, as a JSON list or as an object by name.  [default: ones]"
    return click.option(f"--{name}", metavar="JSON", callback=_from_json, help=help_text)


@click.command()
@click.argument("file")
@_input("state", "The state to solve at")
@_input("forecast", "The forecast")
@_input("constants", "The constants")
def command(file: str, state: Any, forecast: Any, constants: Any) -> None:
    """Compile the problem in FILE, time a solve, and say what is wrong with it.

    It exits with 1 if the problem is faulty, or cannot be solved at the --state given.
    """
    problem = load_problem(file)
    model = problem.build()
    schema = model.schema
    _print_sizes(schema)
    fields = schema.sent_states if state is None or schema.omits_history(state) else schema.states
    x = schema.state_of(fields.vector(state, np.ones(fields.size)))
    rows = schema.forecast_rows(
        np.ones((1, schema.forecasts.size)) if forecast is None else forecast
    )
    c = schema.constants.vector(constants, np.ones(schema.constants.size))

    started = time.perf_counter()
    _line("compile", "", end=False)  # the first one takes a while, so show what is being waited for
    solver = Solver(model)
    click.echo(f"{time.perf_counter() - started:.2f} s (or loading, once it is cached)")

    def solve(**options: Any) -> Solution:
        return solver.solve(x, forecast=rows, constants=c, **options)

    if assumed := _assumed(schema, state=state, forecast=forecast, constants=constants):
        _line("assumed", f"all ones for {assumed}")
    solution = solve()
    _line("solve", f"{solution.status} in {solution.iterations} iterations, {_timed(solve)}")
    if solution.ok:
        _line("gradients", f"{_timed(lambda: solve(gradients=True))}, with the solve")
        _line("action", json.dumps(schema.actions.named(solution.action.round(9))))
    notes = diagnose(problem, x, solution.action, rows[0], c)
    if model.sensors:
        notes += _check_estimator(model, x, solution.action, rows[0], c)
    if not solution.ok:
        where = "" if state is not None else " This was at a state of ones; try a real --state."
        notes.append(solution.status.advice + where)
    for note in notes:
        _line("warning", note)
    if not solution.ok and state is not None:
        raise SystemExit(1)


def _assumed(schema: Schema, **given: Any) -> str:
    sizes = {"state": schema.states, "forecast": schema.forecasts, "constants": schema.constants}
    return ", ".join(f"--{name}" for name in given if given[name] is None and sizes[name].size)


def _check_estimator(model: Model, x: Array, u: Array, p: Array, c: Array) -> list[str]:
    """Time the estimator on a full window of the readings that this state gives."""
    assert model.sensors
    reading = model.sensors.measure(x, p, model.schema.theta_initial, c).full().ravel()
    estimate = partial(Estimator(model).estimate, reading, applied=u, forecast=p, constants=c)
    last = estimate()
    for _ in range(model.sensors.window):
        last = estimate(last)
    status = last.solution and last.solution.status
    took = _timed(lambda: estimate(last))
    _line("estimator", f"{status} over {model.sensors.window} steps, {took}")
    hidden = ", ".join(undetectable(model, x, u, p, c))
    return [f"an error in {hidden} neither shows in the sensors nor dies away."] if hidden else []


def _print_sizes(schema: Schema) -> None:
    step = f", dt {schema.dt:g}" if schema.dt else ""
    _line("problem", f"{schema.name}: horizon {schema.horizon}{step}, discount {schema.discount:g}")
    groups: dict[str, Fields] = {
        "states": schema.states,
        "sensors": schema.measurements,
        "actions": schema.actions,
        "forecasts": schema.forecasts,
        "constants": schema.constants,
        "θ": schema.theta,
    }
    for label, fields in groups.items():
        if fields.size:
            _line(label, f"{fields.size} ({', '.join(fields)})")
    hard = sum(limit.hard for limit in schema.limits)
    _line("limits", f"{hard} hard and {len(schema.limits) - hard} soft rows")


def _timed(call: Callable[[], object]) -> str:
    times: list[float] = []
    end = time.perf_counter() + TIMING_SECONDS
    while (start := time.perf_counter()) < end or not times:
        call()
        times.append(time.perf_counter() - start)
    return f"{statistics.median(times) * 1e6:,.0f} µs"


def _line(label: str, text: str, end: bool = True) -> None:
    click.echo(f"{label:<11}{text}", nl=end)
