"""Build a twin of the plant, and measure θs, horizons and the optimum on it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mpcloop.assessment.assumed import simulated, stated_noise
from mpcloop.assessment.findings import CURRENT, FITTED, NOMINAL, TUNED, Assessment, Estimate
from mpcloop.assessment.optimum import STARTS, find_optimum, why_not
from mpcloop.assessment.trials import Trials
from mpcloop.control import Controller
from mpcloop.dp import NotConverged
from mpcloop.dp.laws import Law, noise_law
from mpcloop.learning import Equations, Lesson, Transitions, Twin, fit_model
from mpcloop.learning.hidden.completion import Completion
from mpcloop.learning.methods.twin import TwinTuning
from mpcloop.learning.screening import since_last_change, without_glitches, without_stuck_sensors
from mpcloop.problem import Array, InputError, Model, Problem, ProblemError, Schema
from mpcloop.problem.freeze import freeze

FEWEST, MOST = 30, 20_000  # transitions
ROUNDS = 2  # of tuning
MANY_EPISODES = 20  # whose first states then say where the plant starts


def assess(
    problem: Problem,
    data: Transitions | None = None,
    *,
    noise: Any = None,
    start: Any = None,
    forecast: Any = None,
    constants: Any = None,
    theta: Any = None,
    seed: int = 0,
    progress: Callable[[str], None] = lambda doing: None,
) -> Assessment:
    """Assess on logged `data`, or else on the model itself with an assumed `noise`.

    `noise` and `start` are samples, or SciPy distributions by name. `theta` is the one in force.
    """
    model, rng = problem.build(), np.random.default_rng(seed)
    if model.predictor:
        raise ProblemError("a problem with predict() cannot be assessed; use `mpcloop fit`")
    progress("compiling")
    own, data = model.schema, None if data is None else _with_states(model, data, rng)
    logs, (first, starts) = data is not None, _start(problem, start, data, rng)
    equations = Equations(Controller(_corrected(problem, own.horizon)))
    given = {} if theta is None else {CURRENT: _widened(theta, own, equations.schema)}
    in_force = CURRENT if given else NOMINAL

    with np.errstate(all="ignore"):
        progress("building a twin of the plant")
        if data is not None:
            data = _screened(equations, data)
        elif first is None:
            raise InputError("start", "is needed where there are no logs")
        else:
            law = noise_law(own.states, stated_noise(problem) if noise is None else noise)
            data = simulated(equations, law, first, forecast, constants, rng)
        twin, fitted = Twin(equations, data), fit_model(equations, data).theta
        progress("tuning θ on the twin")
        thetas = {NOMINAL: equations.schema.theta_initial, FITTED: fitted, **given}
        thetas[TUNED] = _tuned(equations, data, thetas[in_force], rng)

        progress("running closed loops")
        trials = Trials(twin, first, logs, rng)
        runs = {name: trials.run(values) for name, values in thetas.items()}
        costs = {name: trials.estimate(run.costs) for name, run in runs.items()}
        gains = {n: trials.estimate(runs[in_force].costs - run.costs) for n, run in runs.items()}
        horizons = _horizons(problem, trials, thetas[in_force]) | {own.horizon: costs[in_force]}

        optimum, reason = None, why_not(twin)
        if not reason:
            progress("finding the optimum")
            visited = np.vstack([run.visited for run in runs.values()])
            try:
                optimum = find_optimum(twin, thetas, in_force, visited, first, rng)
            except (NotConverged, InputError) as error:
                reason = str(error).rstrip(".")

    length, count = trials.scenarios.rows.shape
    return Assessment(
        schema=own,
        source=f"{len(data):,} logged transitions" if logs else "the declared noise",
        starts=starts,
        runs=(count, length),
        in_force=in_force,
        costs=costs,
        gains=gains,
        failures={name: run.failures for name, run in runs.items()},
        limits={k: {n: run.limits[k] for n, run in runs.items()} for k in runs[NOMINAL].limits},
        horizons=dict(sorted(horizons.items())),
        optimum=optimum,
        notes=list(_notes(problem, twin, reason)),
    )


def _with_states(model: Model, data: Transitions, rng: np.random.Generator) -> Transitions:
    """Draw states that fit the plants' measurements, and go on as if they had sent those."""
    if data.sensing is None or len(data) < FEWEST:
        return data
    with np.errstate(all="ignore"):
        completed = Completion(model, rng)(data.latest(MOST), model.schema.theta_initial)
    return replace(completed, sensing=None)


def _start(
    problem: Problem, start: Any, data: Transitions | None, rng: np.random.Generator
) -> tuple[Law | None, str]:
    """Return the law of the first state, if it is not that of all logged ones, and its name."""
    schema = problem.build().schema
    if isinstance(start, Mapping):  # the estimator's offsets start at zero
        start = {name: 0 for name in schema.states if name not in problem.declared.states} | {
            **start
        }
    if start is not None:
        if schema.omits_history(start):
            start = schema.state_of(Law(schema.sent_states, start, "start").sample(STARTS, rng), 1)
        return Law(schema.states, start, "start"), "the declared starting states"
    if data is not None and (data.step == 0).sum() >= MANY_EPISODES:
        return Law(schema.states, data.state[data.step == 0], "start"), "the episodes' first states"
    return None, "the logged states"


def _widened(theta: Any, own: Schema, corrected: Schema) -> Array:
    checked = own.theta.vector(theta, own.theta_initial)
    own.check_theta(checked)
    return corrected.theta.vector(own.theta.named(checked), corrected.theta_initial)


def _notes(problem: Problem, twin: Twin, no_optimum: str | None) -> Iterator[str]:
    felt = twin.disturbances.errors.std(axis=0) > 1e-4 * twin.state_scale
    if no_optimum:
        yield f"The optimum is not computed for this problem: {no_optimum}."
    elif twin.disturbances.memory[:, felt].any():
        yield (
            "The disturbances last from step to step, and the grid takes them as independent. "
            "So a controller that tracks them could do better than its optimum."
        )
    if twin.equations.model.sensors:
        yield "These loops see the state itself, so the estimator's errors are left out."
    if not problem.declared.corrections:
        yield "Tuning here used corrections. To learn them, call learn_corrections()."


def _corrected(problem: Problem, horizon: int) -> Model:
    """Corrections start at zero, so this is the same controller, with room to learn."""
    return freeze(replace(problem.declared, corrections=True, horizon=horizon))


def _screened(equations: Equations, data: Transitions) -> Transitions:
    if len(data) >= FEWEST:
        data = without_stuck_sensors(without_glitches(equations, data.latest(MOST)))
        data = since_last_change(equations, data, equations.schema.theta_initial)
    if len(data) < FEWEST:
        raise InputError("logs", f"{len(data)} transitions can be used, and {FEWEST} are needed")
    return data


def _tuned(equations: Equations, data: Transitions, theta: Array, rng: Any) -> Array:
    method, fitted = TwinTuning(equations, rng), equations.schema.theta_initial
    for _ in range(ROUNDS):
        proposal = method.propose(Lesson(data, theta, fitted, data, {}))
        theta, fitted = proposal.theta, proposal.fitted
    return theta


def _horizons(problem: Problem, trials: Trials, theta: Array) -> dict[int, Estimate]:
    own, found = problem.declared.horizon, {}
    for horizon in {1, 2, own // 4, own // 2, 2 * own} - {0, own}:
        with suppress(ProblemError):  # such as a scenario tree that is deeper than this
            found[horizon] = trials.estimate(
                trials.with_horizon(_corrected(problem, horizon), theta)
            )
    return found
