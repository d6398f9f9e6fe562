"""Solving with discrete actions free between their values, or held at given ones.

The program reads their lower and then their upper bounds at the end of each forecast row.
"""

from typing import Any

import numpy as np

from mpcloop.engine.inputs import Inputs
from mpcloop.engine.runner import Results, Runner
from mpcloop.problem import Array, Model


class FixingRunner:
    """A `Runner` that adds those bounds to the forecast."""

    def __init__(self, model: Model) -> None:
        self._inner = Runner(model)
        self.index, schema, discrete = self._inner.index, model.schema, model.program.discrete
        self._free = np.r_[schema.action_lower[discrete], schema.action_upper[discrete]]
        self._stages, self._moves = (
            np.arange(schema.horizon + 1),
            schema.horizon * schema.actions.size,
        )
        moving = np.minimum(self._stages, schema.horizon - 1)
        self._places = schema.actions.size * moving[:, None] + np.tile(discrete, 2)

    def run(self, given: Inputs, *others: Any) -> Results:
        forecast, fixed, own = given.forecast, given.fixed, self.index.forecasts
        if fixed is None:
            rows = np.empty((*forecast.shape[:-1], self.index.columns))
            rows[..., :own], rows[..., own:] = forecast, self._free
        else:
            rows = np.empty((*given.state.shape[:-1], len(self._stages), self.index.columns))
            held = fixed.reshape((*fixed.shape[:-2], self._moves)).take(self._places, -1)
            rows[..., own:] = np.where(np.isnan(held), self._free, held)
            if own:
                rows[..., :own] = forecast.take(self._stages, -2, mode="clip")
        inputs = Inputs(given.state, rows, given.theta, given.constants, given.action)
        results, gradients = self._inner.run(inputs, *others)
        if gradients is None or fixed is None:
            return results, gradients
        return results, self._by_given_rows(gradients, forecast.shape[-2])

    def _by_given_rows(self, gradients: Array, rows: int) -> Array:
        """The forecast's last row also stood for all the stages after it."""
        start, end = self.index.gradient_columns(rows - 1), self.index.gradient_columns(rows)
        if self.index.forecasts:
            shape = *gradients.shape[:-1], len(self._stages) - rows + 1, end - start
            gradients[..., start:end] = gradients[..., start:].reshape(shape).sum(axis=-2)
        return gradients[..., :end]
