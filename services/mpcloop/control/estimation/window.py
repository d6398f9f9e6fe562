"""The estimator's memory, as one flat vector: a belief, and then a row for each recent step.

The belief (a mean, and the root of a covariance) is about the oldest row's state, and sums up all
that came before it. Row 0 is only a place for it: the rows that count are `real`, and come last.
A vector of zeros starts an episode.
"""

from functools import reduce
from itertools import chain
from operator import mul
from typing import NamedTuple

import casadi as ca
import numpy as np

from mpcloop.control.estimation import kalman
from mpcloop.problem import Array, Fields, Model

MOST_FAILURES = 3  # solves in a row; then the past is forgotten
HUGE = 1e100


class Row(NamedTuple):
    real: ca.SX
    failed: ca.SX  # no estimate could be found with this reading, which is then left out
    seen: ca.SX
    measurement: ca.SX
    forecast: ca.SX
    action: ca.SX  # taken after the measurement
    state: ca.SX  # as last estimated
    following: ca.SX  # a copy of the next row's state, since a stage sees only its own row


class Window:
    def __init__(self, model: Model) -> None:
        assert model.sensors
        self.model, self.sensors, schema = model, model.sensors, model.schema
        self.states, sensors = schema.states.size, schema.measurements.size
        given = schema.forecasts.size, schema.actions.size
        sizes = 1, 1, sensors, sensors, *given, self.states, self.states
        self.row = Fields("row", {name: (n,) for name, n in zip(Row._fields, sizes, strict=True)})
        self.length = self.sensors.window + 2
        self.head = self.states * (1 + self.states)
        self.size = self.head + self.length * self.row.size

    def rows(self, window: Array) -> Array:
        return window[..., self.head :].reshape(*window.shape[:-1], self.length, self.row.size)

    def column(self, window: Array, name: str) -> Array:
        """Return a view of one field of `Row`: (..., length, n)."""
        return self.rows(window)[..., self.row.slices[name]]

    def pack(self, mean: Array, root: Array, **columns: np.ndarray) -> Array:
        """Make B windows from beliefs and columns. Those that are left out are zero."""
        windows = np.zeros((len(mean), self.size))
        windows[:, : self.head] = np.hstack([mean, root.reshape(len(mean), -1)])
        for name, values in columns.items():
            self.column(windows, name)[...] = values
        return windows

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
        last = rows[-1]
        rows[-1] = last._replace(action=applied, seen=last.seen * (1 - last.failed))

        first, spread = sensors.prior(forecast, *given)
        first = ca.fmin(ca.fmax(first, sensors.lower), sensors.upper)
        # Padding holds a point at which the model is defined, since it is evaluated there too.
        blank = Row(0, 0, 0 * seen, 0 * seen, forecast, ca.SX(schema.guess), first, first)

        def ending(state: ca.SX) -> Row:
            reading = measurement
            if sensors.periodic.any():  # angles are unwrapped here, so that the cost has no seam
                expected = sensors.measure(state, forecast, *given)
                reading = expected + kalman.misfit(measurement, expected, sensors.periodic)
            return blank._replace(real=1, seen=seen, measurement=reading, state=state)

        fresh = _flat(first, ca.diag(spread), *[blank] * (self.length - 1), ending(first))
        mean, root = self._slide(window, rows[1], *given)
        place = rows[1]._replace(real=0, seen=0 * seen)
        unmoved = ca.vertcat(window[: self.head], *rows[1])
        predicted = self.model.dynamics(last.state, applied, last.forecast, *given)
        onward = ca.vertcat(
            ca.if_else(rows[1].real, _flat(mean, root, place), unmoved),
            *chain(*rows[2:], ending(predicted)),
        )
        lost = reduce(mul, [row.failed for row in rows[-MOST_FAILURES:]])
        sound = last.real * (1 - lost) * (ca.norm_1(onward) < HUGE)
        return ca.Function("advance", inputs, [ca.densify(ca.if_else(sound, onward, fresh))])

    def _slide(self, window: ca.SX, oldest: Row, *given: ca.SX) -> tuple[ca.SX, ca.SX]:
        """Fold the oldest row into the belief: a Kalman step, linearised where that row was."""
        sensors, state, (mean, root) = self.sensors, oldest.state, self.split_head(window)
        noise, drift = sensors.noise(oldest.forecast, *given)
        expected, slopes = kalman.linearize(sensors.measure, state, oldest.forecast, *given)
        errors = oldest.measurement - expected - slopes @ (mean - state)
        move, root, *_ = kalman.correct(root, slopes, errors, noise, oldest.seen)
        following, slopes = kalman.linearize(
            self.model.dynamics, state, oldest.action, oldest.forecast, *given
        )
        return following + slopes @ (mean + move - state), kalman.predict(root, slopes, drift)


def _flat(mean: ca.SX, root: ca.SX, *rows: Row) -> ca.SX:
    return ca.densify(ca.vertcat(mean, ca.vec(root.T), *chain(*rows)))
