"""The estimator's memory, as one flat vector: a belief, and then a row for each recent step.

The belief (a mean, and the root of a covariance) is about the oldest row's state, and sums up all
that came before it. Row 0 is only a place for it: the rows that count are `real`, and come last.
A vector of zeros starts an episode.
"""

from typing import NamedTuple

import casadi as ca
import numpy as np

from mpcloop.control.estimation import kalman
from mpcloop.problem import Array, Fields, Model


class Row(NamedTuple):
    real: ca.SX
    seen: ca.SX
    measurement: ca.SX
    forecast: ca.SX
    action: ca.SX  # taken after the measurement
    state: ca.SX  # as estimated at the time


class Window:
    def __init__(self, model: Model) -> None:
        assert model.sensors
        self.model, self.sensors, schema = model, model.sensors, model.schema
        self.states, sensors = schema.states.size, schema.measurements.size
        sizes = 1, sensors, sensors, schema.forecasts.size, schema.actions.size, self.states
        self.row = Fields("row", {name: (n,) for name, n in zip(Row._fields, sizes, strict=True)})
        self.length = self.sensors.window + 2
        self.head = self.states * (1 + self.states)
        self.size = self.head + self.length * self.row.size

    def rows(self, window: Array) -> Array:
        return window[..., self.head :].reshape(*window.shape[:-1], self.length, self.row.size)

    def forecast(self, window: Array) -> Array:
        """Return the newest step's forecast, as one row."""
        return self.rows(window)[..., -1:, self.row.slices["forecast"]]

    def pack(self, mean: Array, root: Array, **columns: Array) -> Array:
        """Make B windows from beliefs and (B, length, n) arrays for each field of `Row`."""
        rows = np.concatenate([columns[name] for name in Row._fields], axis=-1)
        return np.hstack([part.reshape(len(mean), -1) for part in (mean, root, rows)])

    def split_row(self, row: ca.SX) -> Row:
        return Row(*(row[place, 0] for place in self.row.slices.values()))

    def split_head(self, head: ca.SX) -> tuple[ca.SX, ca.SX]:
        size = self.states
        return head[:size], ca.reshape(head[size : self.head], size, size).T

    def advance(self) -> ca.Function:
        """(window, seen, measurement, applied, forecast, θ, constants) → the next window.

        Its newest row's state is the prediction, which the estimate is to replace.
        """
        schema, sensors = self.model.schema, self.sensors
        fields = schema.measurements, schema.measurements, schema.actions, schema.forecasts
        sizes = [self.size, *(f.size for f in (*fields, schema.theta, schema.constants))]
        inputs = [ca.SX.sym("input", size) for size in sizes]
        window, seen, measurement, applied, forecast, *given = inputs
        rows = [self.split_row(row) for row in ca.vertsplit(window[self.head :], self.row.size)]
        last = rows[-1] = rows[-1]._replace(action=applied)

        first, spread = sensors.prior(forecast, *given)
        first = ca.fmin(ca.fmax(first, sensors.lower), sensors.upper)
        belief = ca.if_else(rows[1].real, self._slide(window, rows[1], *given), window[: self.head])
        belief = ca.if_else(last.real, belief, _flat(first, ca.diag(spread)))
        predicted = self.model.dynamics(last.state, applied, last.forecast, *given)
        predicted = ca.if_else(last.real, predicted, first)
        if sensors.periodic.any():  # angles are unwrapped here, so that the cost has no seam
            expected = sensors.measure(predicted, forecast, *given)
            measurement = expected + kalman.misfit(measurement, expected, sensors.periodic)

        # Padding holds a point at which the model is defined, since it is evaluated there too.
        padding = Row(ca.SX(0), 0 * seen, 0 * seen, forecast, ca.SX(schema.guess), first)
        newest = padding._replace(real=1, seen=seen, measurement=measurement, state=predicted)
        kept = [rows[2]._replace(real=0, seen=0 * seen), *rows[2:]]
        kept = [ca.if_else(last.real, ca.vertcat(*row), ca.vertcat(*padding)) for row in kept]
        return ca.Function("advance", inputs, [ca.densify(ca.vertcat(belief, *kept, *newest))])

    def _slide(self, window: ca.SX, oldest: Row, *given: ca.SX) -> ca.SX:
        """Fold the oldest row into the belief: a Kalman step around that row's own estimate."""
        state, _, root = oldest.state, *self.split_head(window)
        noise, drift = self.sensors.noise(oldest.forecast, *given)
        _, slopes = kalman.linearize(self.sensors.measure, state, oldest.forecast, *given)
        _, root, *_ = kalman.correct(root, slopes, 0 * noise, noise, oldest.seen)
        mean, slopes = kalman.linearize(
            self.model.dynamics, state, oldest.action, oldest.forecast, *given
        )
        return _flat(mean, kalman.predict(root, slopes, drift))


def _flat(mean: ca.SX, root: ca.SX) -> ca.SX:
    return ca.densify(ca.vertcat(mean, ca.vec(root.T)))
