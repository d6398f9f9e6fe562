"""A problem's bounds and limits, evaluated outside the solver."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from mpcloop.control.decision import Decision
from mpcloop.control.situation import Situation
from mpcloop.engine import vectorize
from mpcloop.problem import Array, Model

TOLERANCE = 1e-5  # above the solver's own, so that a limit that is merely active is not named


class Limits:
    def __init__(self, model: Model) -> None:
        self._model, self._schema = model, model.schema

    @cached_property
    def _bounds(self) -> Callable:
        return vectorize(self._model.action_bounds)

    @cached_property
    def _rows(self) -> Callable:
        return vectorize(self._model.limits)

    def prepare(self) -> None:
        _ = self._bounds, self._schema.limits and self._rows

    def clip(self, action: Array, now: Situation) -> Array:
        """Return the nearest allowed action. Where the two conflict, bounds beat `max_change`."""
        if now.previous is not None:  # fmax and fmin skip the NaN that stands for none
            action = np.fmax(action, now.previous - self._schema.max_change)
            action = np.fmin(action, now.previous + self._schema.max_change)
        first_row = self._forecast(now.forecast)[..., 0, :]
        lower, upper = self._bounds(first_row, *self._parameters(now.theta, now.constants))
        action = np.fmin(np.fmax(action, lower), upper)
        for i, values in enumerate(self._schema.values):
            if values is not None:
                action[..., i] = values[self._distances(values, action, i, now).argmin(axis=-1)]
        return action

    def _distances(self, values: Array, action: Array, i: int, now: Situation) -> Array:
        """Say how far each value of a discrete action is: infinitely, if beyond `max_change`."""
        distances = np.abs(values - action[..., i, None])
        if now.previous is None:
            return distances
        too_far = (
            np.abs(values - now.previous[..., i, None]) > self._schema.max_change[i] + TOLERANCE
        )
        return np.where(too_far & ~too_far.all(axis=-1, keepdims=True), np.inf, distances)

    def broken(
        self,
        decision: Decision,
        previous: Array | None,
        forecast: Array | None,
        theta: Array | None,
        constants: Array | None,
    ) -> list[str]:
        """Name the hard limits that one plant's plan breaks."""
        horizon, plan = self._schema.horizon, decision.plan
        moves = np.vstack([plan[0] if previous is None else previous, plan, plan[-1]])
        rows = self._forecast(forecast)
        rows = rows[np.minimum(np.arange(horizon + 1), len(rows) - 1)]
        parameters = self._parameters(theta, constants)
        excess = self._rows(decision.states, moves[1:], moves[:-1], rows, *parameters)
        names = []
        for limit, h in zip(self._schema.limits, excess.T, strict=True):
            binding = h[-1:] if limit.at_end else h[1:] if limit.on_state else h[:-1]
            if limit.hard and (np.abs(binding) if limit.equality else binding).max() > TOLERANCE:
                names.append(limit.name)
        return list(dict.fromkeys(names))

    def _forecast(self, forecast: Array | None) -> Array:
        return self._schema.forecast_rows(forecast, batch_axes=1)

    def _parameters(self, theta: Array | None, constants: Array | None) -> tuple[Array, Array]:
        return (
            self._schema.theta_initial if theta is None else theta,
            np.zeros(0) if constants is None else constants,
        )
