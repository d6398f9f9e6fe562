"""Build a twin of the plant, and measure θs, horizons and the optimum on it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mpcloop.assessment.assumed import simulated
from mpcloop.assessment.findings import CURRENT, FITTED, NOMINAL, TUNED, Assessment, Estimate
from mpcloop.assessment.optimum import find_optimum, why_not
from mpcloop.assessment.trials import Trials
from mpcloop.control import Controller
from mpcloop.dp import NotConverged
from mpcloop.dp.laws import Law, noise_law
from mpcloop.learning import Equations, Lesson, Transitions, Twin, fit_model
from mpcloop.learning.methods.twin import TwinTuning
from mpcloop.learning.screening import since_last_change, without_glitches, without_stuck_sensors
from mpcloop.problem import Array, InputError, Model, Problem, ProblemError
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
    own, rng = problem.build().schema, np.random.default_rng(seed)
    if data is None and (noise is None or start is None):
        raise InputError("noise" if noise is None else "start", "is needed where there are no logs")
    first = None if start is None else Law(own.states, start, "start")
    progress("compiling")
    equations = Equations(Controller(_corrected(problem, own.horizon)))
    initial = equations.schema.theta_initial
    thetas = {NOMINAL: initial}
    if theta is not None:
        named = own.theta.named(own.theta.vector(theta, own.theta_initial))
        thetas[CURRENT] = equations.schema.theta.vector(named, initial)
        equations.schema.check_theta(thetas[CURRENT])
    in_force, logs, notes = list(thetas)[-1], data is not None, []
    starts = "the declared starting states" if first else "the logged states"

    with np.errstate(all="ignore"):
        progress("building a twin of the plant")
        if data is None:
            assert first
            law = noise_law(own.states, noise)
            data, source = (
                simulated(equations, law, first, forecast, constants, rng),
                "the declared noise",
            )
        else:
            data = _screened(equations, data)
            source = f"{len(data):,} logged transitions"
        if not first and (data.step == 0).sum() >= MANY_EPISODES:
            first, starts = (
                Law(own.states, data.state[data.step == 0], "start"),
                "the episodes' first states",
            )
        twin = Twin(equations, data)
        fitted = fit_model(equations, data).theta
        progress("tuning θ on the twin")
        thetas = {NOMINAL: initial, FITTED: fitted} | thetas
        thetas[TUNED] = _tuned(equations, data, thetas[in_force], rng)

        progress("running closed loops")
        trials = Trials(twin, first, logs, rng)
        runs = {name: trials.run(values) for name, values in thetas.items()}
        horizons = _horizons(problem, trials, thetas[in_force])
        horizons[own.horizon] = trials.estimate(runs[in_force].costs)

        optimum = None
        if reason := why_not(twin):
            notes.append(f"The optimum is not computed for this problem: {reason}.")
        else:
            progress("finding the optimum")
            visited = np.vstack([run.visited for run in runs.values()])
            try:
                optimum = find_optimum(twin, thetas, in_force, visited, first, rng)
            except (NotConverged, InputError) as error:
                notes.append(f"The optimum was not found on a grid: {error}")
        gains = {n: trials.estimate(runs[in_force].costs - run.costs) for n, run in runs.items()}
        costs = {name: trials.estimate(run.costs) for name, run in runs.items()}

    if optimum and twin.disturbances.memory.any():
        notes.append(
            "The disturbances last from step to step, and the grid takes them as independent. "
            "So its costs differ from the simulated ones, and a controller that tracks them "
            "could do better."
        )
    if equations.model.sensors:
        notes.append("These loops see the state itself, so the estimator's errors are left out.")
    if not problem.declared.corrections:
        notes.append("Tuning here used corrections. To learn them, call learn_corrections().")
    length, count = trials.scenarios.rows.shape
    return Assessment(
        schema=own,
        source=source,
        starts=starts,
        runs=(count, length),
        in_force=in_force,
        costs=costs,
        gains=gains,
        failures={name: run.failures for name, run in runs.items()},
        limits={k: {n: run.limits[k] for n, run in runs.items()} for k in runs[NOMINAL].limits},
        horizons=dict(sorted(horizons.items())),
        optimum=optimum,
        notes=notes,
    )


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
