"""Check a solve's inputs, and put them in the engine's form."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mpcloop.engine.arrays import NOTHING, finite, side_by_side
from mpcloop.problem import Array, InputError, Model
from mpcloop.problem.fields import numbers

_FLOAT, _ZERO = np.dtype(float), np.zeros(1)


@dataclass(slots=True)
class Inputs:
    """In a batch, each has a leading axis unless all problems share it."""

    state: Array
    forecast: Array
    theta: Array
    constants: Array
    action: Array
    fixed: Array | None = None  # (N, actions): NaN but for the discrete ones that are held


def checked(
    model: Model,
    axes: int,
    state: Any,
    forecast: Any,
    theta: Any,
    action: Any,
    previous_action: Any,
    constants: Any,
    toward: Any,
    pull: Any,
    fixed: Any = None,
) -> Inputs:
    schema, remembered = model.schema, model.program.remembered
    given = {
        "state": schema.state_of(state, axes),
        "theta": schema.theta.table(theta, axes, schema.theta_initial),
        "action": NOTHING if action is None else schema.actions.table(action, axes),
        "constants": schema.constants.table(
            constants, axes, None if schema.constants.size else NOTHING
        ),
        "toward": schema.actions.table(toward, axes, schema.guess, "toward"),
        "pull": _pull(pull, toward, axes),
    }
    given["previous_action"], known = _previous(model, previous_action, axes)
    rows = schema.forecast_rows(forecast, axes)
    plan = None if fixed is None else _fixed(model, fixed, axes)
    if axes:
        given["state"] = np.array(given["state"], copy=None, ndmin=2)
        firsts = {
            "forecast": rows[..., 0, :],
            "fixed": NOTHING if plan is None else plan[..., 0, :],
        }
        count = len(given["state"])
        for field, value in (given | firsts).items():
            if value.ndim > 1 and len(value) not in (1, count):
                raise InputError(field, f"has {len(value)} samples, but there are {count} states")
    state, zeros = given["state"], _zeros(model)
    if len(remembered) + len(zeros):
        state = side_by_side(state, given["previous_action"][..., remembered], zeros)
    return Inputs(
        state,
        rows,
        given["theta"],
        side_by_side(given["constants"], known, given["pull"], given["toward"]),
        given["action"],
        plan,
    )


class Shortcut:
    """Lets flat float arrays of the right shapes skip `checked`. The driver looks for NaN."""

    def __init__(self, model: Model) -> None:
        self._schema = schema = model.schema
        self._remembered = model.program.remembered if len(model.program.remembered) else None
        self._state_shape, self._theta_shape = (schema.states.size,), (schema.theta.size,)
        columns = schema.forecasts.size
        self._forecast_shapes = {(n, columns) for n in (1, schema.horizon, schema.horizon + 1)}
        self._no_forecast = None if columns else np.zeros((1, 0))
        self._constants = np.zeros(model.program.stage.function.numel_in("c"))
        self._zeros = _zeros(model)
        self._plain = self._remembered is None and not schema.constants.size + len(self._zeros)

    def with_history(self, sent: Any) -> Array:
        history = self._schema.history
        if history and _is_flat(sent, len(history.sent)):
            return history.complete(sent)
        return self._schema.state_of(sent)

    def take(
        self,
        state: Any,
        forecast: Any,
        theta: Any,
        action: Any,
        previous: Any,
        constants: Any,
        toward: Any,
        pull: Any,
    ) -> Inputs | None:
        schema = self._schema
        forecast = self._no_forecast if forecast is None else forecast
        theta = schema.theta_initial if theta is None else theta
        if not (
            type(state) is type(forecast) is type(theta) is np.ndarray
            and state.dtype is forecast.dtype is theta.dtype is _FLOAT
            and state.shape == self._state_shape
            and theta.shape == self._theta_shape
            and forecast.shape in self._forecast_shapes
        ):
            return None
        if self._plain and action is previous is constants is toward is pull is None:
            return Inputs(state, forecast, theta, self._constants, NOTHING)

        actions, count = schema.actions.size, schema.constants.size
        c = np.zeros(len(self._constants))
        for given in (action, previous, toward):
            if given is not None and not _is_flat(given, actions):
                return None
        if constants is not None or count:
            if not _is_flat(constants, count):
                return None
            c[:count] = constants
        if toward is not None or pull is not None:
            if toward is None or not isinstance(pull, float) or pull < 0:
                return None
            c[count + 1], c[count + 2 :] = pull, toward
        if previous is not None:
            c[count] = 1 + 0 * sum(previous.tolist())  # NaN if any is, so that the driver sees it
        if self._remembered is not None:
            earlier = schema.guess if previous is None else previous
            state = np.concatenate((state, earlier[self._remembered]))
        if len(self._zeros):
            state = np.concatenate((state, self._zeros))
        return Inputs(state, forecast, theta, c, NOTHING if action is None else action)


def _is_flat(value: Any, size: int) -> bool:
    return type(value) is np.ndarray and value.dtype is _FLOAT and value.shape == (size,)


def nonnegative(value: Any, field: str) -> float:
    if not isinstance(value, (float, Real)) or not 0 <= float(value) < math.inf:
        raise InputError(field, f"expected a number of at least 0, got {value!r:.60}")
    return float(value)


def seconds(deadline: Any) -> float:
    if deadline is None:
        return math.inf
    if not isinstance(deadline, (float, Real)) or math.isnan(deadline):  # `Real` alone is slow
        raise InputError("deadline", f"expected a number of seconds, got {deadline!r:.60}")
    return float(deadline)


def weights(value: Any, shape: tuple[int, ...], field: str) -> Array:
    """Return numbers of that shape, or one for all of it."""
    array = numbers(value, field)
    if array.shape not in (shape, ()) or not finite(array):
        raise InputError(field, f"expected finite numbers of shape {shape}, got {array.shape}")
    return array


def _zeros(model: Model) -> Array:
    """The end of the engine's state."""
    states = (model.predictor.chain if model.predictor else model).schema.states.size
    return np.zeros(len(model.program.periods) - states - len(model.program.remembered))


def _fixed(model: Model, fixed: Any, axes: int) -> Array:
    schema, plan = model.schema, numbers(fixed, "fixed")
    shape = schema.horizon, schema.actions.size
    if plan.shape[-2:] != shape or plan.ndim > 2 + axes:
        raise InputError("fixed", f"expected the shape {shape}, got {plan.shape}")
    allowed = (plan >= schema.action_lower) & (plan <= schema.action_upper)
    allowed &= schema.discrete
    if not (allowed | np.isnan(plan)).all():
        raise InputError("fixed", "it must be NaN but for discrete actions, and inside their range")
    return plan


def _previous(model: Model, value: Any, axes: int) -> tuple[Array, Array]:
    """Return the previous action, and 1 where it is known. In a batch, a row of NaN is unknown."""
    schema = model.schema
    if value is None:
        return schema.guess, _ZERO
    known: Any = np.ones(1)
    if axes and isinstance(value, np.ndarray) and value.shape[1:] == schema.guess.shape:
        known = ~np.isnan(numbers(value, "previous_action")).all(axis=1, keepdims=True)
        value = np.where(known, value, schema.guess)
    return schema.actions.table(value, axes, field="previous_action"), known


def _pull(pull: Any, toward: Any, axes: int) -> Array:
    if (pull is None) != (toward is None):
        raise InputError("pull", "`pull` and `toward` go together")
    if pull is None:
        return _ZERO
    weight = numbers(pull, "pull")
    if weight.ndim > axes or not ((weight >= 0) & (weight < np.inf)).all():
        raise InputError("pull", "expected a number of at least 0")
    return weight[..., None]
