"""An extended Kalman filter over logged moments, for P models side by side, and its smoother."""

from collections.abc import Iterator
from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcloop.control.estimation import kalman
from mpcloop.engine import vectorize
from mpcloop.learning.angles import short_way
from mpcloop.learning.hidden.sensing import Inference, Moments
from mpcloop.problem import Array, Indices, Model


@dataclass(frozen=True, eq=False)
class Candidates:
    theta: Array  # (P, nθ)
    factors: Array  # (P, ny + nx) on the noise of the sensors and of the states


class Filter:
    def __init__(self, model: Model) -> None:
        assert model.sensors
        self._schema, self._sensors = model.schema, model.sensors
        self._step = vectorize(_step_function(model))
        self._prior, self._measure = (
            vectorize(model.sensors.prior),
            vectorize(model.sensors.measure),
        )

    def innovations(self, moments: Moments, models: Candidates) -> tuple[Array, Array]:
        """Return each measurement's surprise and its variance: (readings seen, P) each."""
        found = np.empty(
            (2, len(moments.position), len(models.theta), moments.measurement.shape[1])
        )
        for rows, (_, errors, variances, *_) in self._run(moments, models):
            found[0, rows], found[1, rows] = errors, variances
        errors, variances = found.mT[:, ~np.isnan(moments.measurement)]
        return errors, variances

    def infer(self, moments: Moments, model: Candidates, rng: np.random.Generator) -> Inference:
        """Filter forwards, and draw one path backwards.

        The likeliest path would be smoother than the plant; a drawn one is just as noisy.
        """
        count, size = moments.guess.shape
        mean, ahead = np.empty((2, count, size))
        root, slopes, drift = *np.empty((2, count, size, size)), np.empty((count, size))
        for rows, (belief, _, _, *parts) in self._run(moments, model):
            ahead[rows] = belief[:, 0, :size]
            for column, part in zip((mean, root, slopes, drift), parts, strict=True):
                column[rows] = part.reshape(len(rows), *column.shape[1:])

        # Draw each state and its successor freely, then correct for the successor that was chosen.
        own, push = rng.standard_normal((2, count, size, 1))
        joint = np.concatenate([slopes @ root, drift[..., None] * np.eye(size)], axis=-1)
        joint = np.nan_to_num(joint, posinf=0, neginf=0)
        units = np.linalg.norm(joint, axis=-1, keepdims=True)
        # A successor that is certain, as a past action is, differs from its forecast by rounding.
        units[units <= 1e-14 * units.max(axis=1, keepdims=True)] = np.inf
        gains = root @ np.linalg.pinv(joint / units, 1e-10)[:, :size] / units.mT
        state = mean + (root @ own)[..., 0]
        ahead += (joint @ np.hstack([own, push]))[..., 0]
        for rows in _in_step(moments)[:0:-1]:
            state[rows - 1] += np.einsum(
                "nij,nj->ni", gains[rows - 1], state[rows] - ahead[rows - 1]
            )

        state, theta = np.clip(state, self._sensors.lower, self._sensors.upper), model.theta[0]
        error = moments.measurement - self._measure(
            state, moments.forecast, theta, moments.constants
        )
        error = short_way(error, self._sensors.periodic)
        return Inference(moments, theta, self._measure, mean, root, state, error)

    def _run(self, moments: Moments, models: Candidates) -> Iterator[tuple[Indices, tuple]]:
        seen = ~np.isnan(moments.measurement)
        readings = np.where(seen, moments.measurement, 0)
        known = np.hstack([seen, readings, moments.action, moments.forecast, moments.constants])
        groups, parameters = _in_step(moments), np.hstack([models.theta, models.factors])
        belief = self._first(moments, groups[0], models)
        for rows in groups:
            found = self._step(belief[: len(rows)], known[rows, None], parameters)
            belief = found[0]
            yield rows, found

    def _first(self, moments: Moments, rows: Indices, models: Candidates) -> Array:
        given = moments.forecast[rows, None], models.theta, moments.constants[rows, None]
        (mean, spread), guess = self._prior(*given), moments.guess[rows, None]
        mean = np.where(np.isnan(guess), mean, guess)
        spread = np.where(np.isnan(guess), spread, np.maximum(spread, moments.spread))
        root = spread[..., None] * np.eye(mean.shape[-1])
        return np.concatenate([mean, root.reshape(*mean.shape[:2], -1)], axis=-1)


def _in_step(moments: Moments) -> list[Indices]:
    """Return the first moments of all runs, then the second ones, and so on: longest runs first."""
    starts = np.flatnonzero(moments.position == 0)
    lengths = np.diff(np.r_[starts, len(moments.position)])
    run = np.cumsum(moments.position == 0) - 1
    order = np.lexsort((run, -lengths[run], moments.position))
    return np.split(order, np.cumsum(np.bincount(moments.position))[:-1])


def _step_function(model: Model) -> ca.Function:
    schema, sensors = model.schema, model.sensors
    assert sensors
    nx, ny = schema.states.size, schema.measurements.size
    sizes = ny, ny, schema.actions.size, schema.forecasts.size, schema.constants.size
    known = seen, y, u, p, c = [ca.SX.sym("known", size) for size in sizes]
    prior, flat = ca.SX.sym("mean", nx), ca.SX.sym("root", nx * nx)
    theta, factors = ca.SX.sym("theta", schema.theta.size), ca.SX.sym("factors", ny + nx)

    def bounded(state: ca.SX) -> ca.SX:
        return ca.fmin(ca.fmax(state, sensors.lower), sensors.upper)

    noise, drift = sensors.noise(p, theta, c)
    noise, drift = noise * factors[:ny], drift * factors[ny:]
    expected, slopes = kalman.linearize(sensors.measure, bounded(prior), p, theta, c)
    errors = kalman.misfit(y, expected, sensors.periodic)
    move, root, *surprise = kalman.correct(ca.reshape(flat, nx, nx).T, slopes, errors, noise, seen)
    mean = bounded(bounded(prior) + move)
    ahead, slopes = kalman.linearize(model.dynamics, mean, u, p, theta, c)
    belief = ca.vertcat(ahead, ca.vec(kalman.predict(root, slopes, drift).T))
    inputs = [ca.vertcat(prior, flat), ca.vertcat(*known), ca.vertcat(theta, factors)]
    outputs = [belief, *surprise, mean, root, slopes, drift]
    return ca.Function("filter", inputs, [ca.densify(output) for output in outputs])
