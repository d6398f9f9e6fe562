"""Solving with discrete actions free between their values, or held at given ones.

The program reads their lower and then their upper bounds at the end of each forecast row.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numba
import numpy as np

from mpcloop.engine.codegen.calling import OPTIONS, pasted
from mpcloop.engine.driver.entry import call_entry
from mpcloop.engine.inputs import Inputs
from mpcloop.engine.runner import Results, Runner
from mpcloop.problem import Array, Indices, Model


class Bounds(NamedTuple):
    places: Indices  # (N + 1, bounds): the move that holds each of them, in a flat plan
    free: Array  # what they are where that move is NaN


class Lease(NamedTuple):
    """What compiled code needs for `solve_fixed`."""

    entry: int
    workspace: int
    bounds: Bounds
    action: Array


class FixingRunner:
    """A `Runner` that adds those bounds to the forecast."""

    def __init__(self, model: Model) -> None:
        self._inner = Runner(model)
        self.index, schema, discrete = self._inner.index, model.schema, model.program.discrete
        self._stages, self._moves = schema.horizon + 1, schema.horizon * schema.actions.size
        moving = np.minimum(np.arange(self._stages), schema.horizon - 1)
        self._bounds = Bounds(
            schema.actions.size * moving[:, None] + np.tile(discrete, 2),
            np.r_[schema.action_lower[discrete], schema.action_upper[discrete]],
        )
        tables = [numba.types.Array(numba.float64, ndim, "C") for ndim in (3, 3, 2)]
        self._write_rows = _write_rows.compile((*tables, numba.typeof(self._bounds)))

    def run(self, given: Inputs, *others: Any) -> Results:
        forecast, fixed, own = given.forecast, given.fixed, self.index.forecasts
        if fixed is None:
            rows = np.empty((*forecast.shape[:-1], self.index.columns))
            rows[..., :own], rows[..., own:] = forecast, self._bounds.free
        else:
            shape = *given.state.shape[:-1], self._stages, self.index.columns
            rows, plans = np.empty(shape), fixed.copy().reshape(-1, self._moves)
            forecasts = np.array(forecast, float, order="C", ndmin=3)
            self._write_rows(rows.reshape(-1, *shape[-2:]), forecasts, plans, self._bounds)
        inputs = Inputs(given.state, rows, given.theta, given.constants, given.action)
        results, gradients = self._inner.run(inputs, *others)
        if gradients is None or fixed is None:
            return results, gradients
        return results, self._by_given_rows(gradients, forecast.shape[-2])

    @contextmanager
    def lease(self, action: Array) -> Iterator[Lease]:
        entry, pool = self._inner.entry_address, self._inner.alone
        workspace = pool.take()
        yield Lease(entry, workspace.address, self._bounds, action.copy())
        pool.idle.append(workspace)

    def _by_given_rows(self, gradients: Array, rows: int) -> Array:
        """The forecast's last row also stood for all the stages after it."""
        start, end = self.index.gradient_columns(rows - 1), self.index.gradient_columns(rows)
        if self.index.forecasts:
            shape = *gradients.shape[:-1], self._stages - rows + 1, end - start
            gradients[..., start:end] = gradients[..., start:].reshape(shape).sum(axis=-2)
        return gradients[..., :end]


@pasted
def solve_fixed(lease: Lease, inputs: tuple, plan: Array, seconds: float, result: Array) -> None:
    """Solve cold, from compiled code. The plan and the inputs are a batch of one, and checked."""
    (state, forecast, theta, constants), (places, free) = inputs, lease.bounds
    rows, nothing = np.empty((1, len(places), forecast.shape[2] + len(free))), result[:0]
    _write_rows(rows, forecast, plan, lease.bounds)
    call_entry(lease.entry, (
        lease.workspace, 0, 1, state[0], rows[0], len(places), theta[0], constants[0],
        lease.action, nothing, 0.0, seconds, nothing, result, nothing, 0,
    ))  # fmt: skip


@numba.njit(cache=True, **OPTIONS)
def _write_rows(rows: Array, forecasts: Array, plans: Array, bounds: Bounds) -> None:
    """There is a forecast and a plan for each plant, or one that all of them share."""
    count, given, own = forecasts.shape
    for plant in range(len(rows)):
        for k in range(rows.shape[1]):
            for i in range(own):
                rows[plant, k, i] = forecasts[min(plant, count - 1), min(k, given - 1), i]
            for i in range(len(bounds.free)):
                move = plans[min(plant, len(plans) - 1), bounds.places[k, i]]
                rows[plant, k, own + i] = bounds.free[i] if np.isnan(move) else move
