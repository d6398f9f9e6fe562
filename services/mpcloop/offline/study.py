"""Fit a problem's model to logs, and try it on transitions that the fit has not seen."""

from dataclasses import dataclass

import numpy as np

from mpcloop.control import Controller
from mpcloop.learner.learner import FEWEST
from mpcloop.learning import Equations, Transitions, prediction_errors
from mpcloop.learning.angles import short_way
from mpcloop.learning.gate import HELD_OUT
from mpcloop.learning.predictor import predictions
from mpcloop.offline.data import transitions
from mpcloop.offline.identification import Hidden, Identified, Measured
from mpcloop.problem import Array, InputError, Model, Problem
from mpcloop.store import Steps

MOST_TRIED = 10_000  # transitions, the newest


@dataclass(frozen=True, eq=False)
class Study:
    """A fit and its errors: measured minus predicted, with a row for each held-out transition."""

    model: Model
    identified: Identified
    labels: list[str]  # of what the plant sends
    held_out: Transitions
    observed: Array
    one_step: Array
    horizon: Array  # of runs that start again from the log after each horizon
    free_run: Array  # of runs that see only their first row
    unfitted: Array  # of free runs with the initial θ

    @property
    def theta(self) -> Array:
        return self.identified.theta


def fit(problem: Problem, logs: Steps, test: Steps | None = None, steps: int = 1) -> Study:
    """Fit the learnables of the dynamics and the sensors to logged steps.

    With no `test`, the newest part is held out to measure errors, and then fitted as well.
    Measured states are predicted up to `steps` ahead, which sensor noise biases less than one.
    """
    equations = Equations(Controller(problem))
    schema, data = equations.schema, transitions(equations.model, logs, foresight=False)
    if len(data) < FEWEST:
        raise InputError("logs", f"they hold {len(data)} transitions, and a fit needs {FEWEST}")
    if schema.measurements.size and steps > 1:
        raise InputError("steps", "is for measured states; a filter allows for the sensors' noise")
    plant = Hidden(equations) if schema.measurements.size else Measured(equations, steps)
    with np.errstate(all="ignore"):
        _check_finite(equations, plant.with_states(data.latest(FEWEST)))
        if test is None:
            later = min(round(HELD_OUT * len(data)), MOST_TRIED)
            identified = plant.fit(data.split(later)[0])
            held_out = plant.with_states(data.latest(2 * MOST_TRIED)).latest(later)
        else:
            identified = plant.fit(data)
            tried = transitions(equations.model, test, foresight=False)
            held_out = plant.with_states(tried.latest(MOST_TRIED))
        held_out = held_out[held_out.step >= _settling(problem, held_out)]
        runs = [(identified.theta, length) for length in (1, schema.horizon, MOST_TRIED)]
        runs.append((schema.theta_initial, MOST_TRIED))
        errors = [_errors(equations, plant, held_out, *run) for run in runs]
        final = plant.fit(data) if test is None else identified
    return Study(equations.model, final, plant.labels, held_out, plant.observed(held_out), *errors)


def _settling(problem: Problem, data: Transitions) -> int:
    """Return the steps that a filter gets to find hidden states whose start was not declared."""
    sensors, stated = problem.build().sensors, problem.declared.estimation
    if sensors is None or (stated and stated.initial):
        return 0
    return min(sensors.window, int(data.step.max()) // 2)


def _check_finite(equations: Equations, data: Transitions) -> None:
    errors, _ = prediction_errors(equations, data, equations.schema.theta_initial)
    if not np.isfinite(errors).all(axis=1).any():
        reason = "the model gives no finite next state on them; check its units and first guesses"
        raise InputError("logs", reason)


def _errors(
    equations: Equations, plant: Hidden | Measured, data: Transitions, theta: Array, steps: int
) -> Array:
    predicted = data.next_state - prediction_errors(equations, data, theta, steps)[0]
    if (predictor := equations.model.predictor) and steps == equations.schema.horizon:
        predicted[:, predictor.outputs] = predictions(predictor, data, theta)
    observed = plant.observed(data)
    errors = observed - plant.expected(data, theta, predicted)
    errors = short_way(errors, plant.periodic)
    return np.where(np.isnan(errors) & ~np.isnan(observed), np.inf, errors)  # a run that blew up
