"""Fit the model, the sensors and the noise together, by the filter's own prediction errors:

    min  ½ Σ (e²/s + log s) + ½ Σ ((value − declared) / width)²

e is a measurement's surprise and s its variance. Steps are Fisher scoring, damped as scores best.
"""

import casadi as ca
import numpy as np

from mpcloop.learning.hidden.filtering import Candidates, Filter
from mpcloop.learning.hidden.sensing import Moments
from mpcloop.problem import Array, Mask, Model, Role

ITERATIONS = 30
ENOUGH = 0.1  # a gain in log likelihood that is not worth another step
DAMPINGS = np.array([0, 1e-4, 1e-3, 1e-2, 0.1, 1, 10, 100])
NOISE_WIDTH, NOISE_RANGE = 2.0, 7.0  # as logarithms of a factor
NOISE_ROLES = (Role.SENSOR_NOISE, Role.PROCESS_NOISE)


class Likelihood:
    """Its values are the `free` entries of θ, and then a log factor for each noise that θ lacks.

    The twin needs the plant's true noise, even where the estimator may not learn it. A noise may be
    guessed wrong by orders of magnitude, so θ's entries that only set one are logarithms as well.
    """

    def __init__(self, model: Model, filter: Filter) -> None:
        assert model.sensors
        self._model, self._filter, schema = model, filter, model.schema
        movable = schema.theta_lower < schema.theta_upper
        self.free = np.flatnonzero((schema.in_dynamics | schema.in_estimator) & movable)
        inputs = model.sensors.noise.sx_in()
        self._noises = ca.Function("noises", inputs, [ca.vertcat(*model.sensors.noise(*inputs))])
        noises = ca.vertsplit(self._noises(*inputs))
        self._fixed = [
            i for i, n in enumerate(noises) if not (n.is_zero() or ca.depends_on(n, inputs[1]))
        ]
        only_noise = _uses(self._noises, 1) & ~_uses(model.sensors.measure, 2) & ~schema.in_dynamics
        self._logs = np.flatnonzero((only_noise & (schema.theta_initial > 0))[self.free])
        self.declared = self.values(schema.theta_initial)
        reach = np.full(len(self.declared), NOISE_RANGE)
        reach[: len(self.free)] = np.inf
        reach[self._logs] = NOISE_RANGE
        self._lower = np.maximum(self.values(schema.theta_lower, -np.inf), self.declared - reach)
        self._upper = np.minimum(self.values(schema.theta_upper, np.inf), self.declared + reach)

    def values(self, theta: Array, log_factor: float = 0.0) -> Array:
        values = np.r_[theta[self.free], np.full(len(self._fixed), log_factor)]
        values[self._logs] = np.log(np.maximum(values[self._logs], 1e-300))
        return values

    def candidates(self, values: Array) -> Candidates:
        schema = self._model.schema
        theta = np.tile(schema.theta_initial, (len(values), 1))
        factors = np.ones((len(values), self._noises.numel_out(0)))
        theta[:, self.free] = values[:, : len(self.free)]
        theta[:, self.free[self._logs]] = np.exp(values[:, self._logs])
        factors[:, self._fixed] = np.exp(values[:, len(self.free) :])
        return Candidates(np.clip(theta, schema.theta_lower, schema.theta_upper), factors)

    def fit(self, moments: Moments, starts: Array) -> Array:
        """Return the likeliest values, searching from the best of `starts`."""
        width = self._widths(moments)
        values, score = self._best(moments, starts, width)
        for _ in range(ITERATIONS):
            moves = self._moves(moments, values, width)
            tried = np.clip(values + moves, self._lower, self._upper)
            values, lower = self._best(moments, np.vstack([values, tried]), width)
            if not lower < score - ENOUGH:
                break
            score = lower
        return values

    def uncertainty(self, moments: Moments, values: Array) -> tuple[Array, Array]:
        """Return the covariance of the `free` entries of θ, and their prior's widths."""
        width, count = self._widths(moments), len(self.free)
        scaled = np.linalg.inv(self._expansion(moments, values, width)[1])[:count, :count]
        width[self._logs] *= np.exp(values[self._logs])
        return scaled * np.outer(width[:count], width[:count]), width[:count]

    def _best(self, moments: Moments, values: Array, width: Array) -> tuple[Array, float]:
        errors, variances = self._filter.innovations(moments, self.candidates(values))
        scores = (errors**2 / variances + np.log(variances)).sum(axis=0)
        scores += (((values - self.declared) / width) ** 2).sum(axis=1)
        scores = np.where(np.isfinite(scores), scores / 2, np.inf)
        return values[scores.argmin()], scores.min()

    def _expansion(self, moments: Moments, values: Array, width: Array) -> tuple[Array, Array]:
        """Return the score's slope and expected curvature, in units of `width`."""
        nudge = 1e-6 * np.where(values + 1e-6 * width > self._upper, -1, 1)
        models = self.candidates(np.vstack([values, values + np.diag(nudge * width)]))
        errors, variances = self._filter.innovations(moments, models)
        deviation = np.sqrt(variances[:, :1])
        surprise = errors[:, 0] / deviation[:, 0]
        by_error = np.nan_to_num((errors[:, 1:] - errors[:, :1]) / deviation / nudge)
        by_variance = np.nan_to_num(np.log(variances[:, 1:] / variances[:, :1]) / nudge)
        slope = surprise @ by_error + (1 - surprise**2) @ by_variance / 2
        slope += (values - self.declared) / width
        # While the errors are far above the assumed noise, the curvature is larger by as much.
        excess = max(1.0, float(np.mean(surprise**2))) if len(surprise) else 1.0
        curvature = by_error.T @ by_error + excess * by_variance.T @ by_variance / 2
        return slope, curvature + np.eye(len(values))

    def _moves(self, moments: Moments, values: Array, width: Array) -> Array:
        slope, curvature = self._expansion(moments, values, width)
        held = np.where(slope > 0, values <= self._lower, values >= self._upper)
        curvature[held, :], curvature[:, held], slope[held] = 0, 0, 0
        curvature[held, held] = 1
        if not np.isfinite(curvature.sum() + slope.sum()):
            return np.zeros((1, len(values)))
        damped = curvature + (DAMPINGS[:, None, None] + 1e-12) * np.diag(curvature.diagonal())
        moves = -np.linalg.solve(damped, slope) * width
        return np.vstack([moves, 0.3 * moves[:4], 2.5 * moves[:3]])

    def _widths(self, moments: Moments) -> Array:
        """A guess may be off by its own size, and a bias by a few steps' noise."""
        schema = self._model.schema
        width = np.abs(schema.theta_initial)
        noises = self._noises(moments.forecast[0], schema.theta_initial, moments.constants[0])
        for name, place in schema.theta.slices.items():
            role = schema.learnables[name].role
            width[place] = np.where(width[place] > 0, width[place], width[place].max() or 1.0)
            if role in NOISE_ROLES:
                width[place] = NOISE_WIDTH
            elif role is Role.BIAS:
                width[place] = 3 * np.abs(noises.full()[-schema.states.size :, 0]) + 1e-9
        width = np.r_[width[self.free], np.full(len(self._fixed), NOISE_WIDTH)]
        width[self._logs] = NOISE_WIDTH
        return np.minimum(width, self._upper - self._lower)


def _uses(function: ca.Function, theta: int) -> Mask:
    """Say which entries of a function's input number `theta` its output depends on."""
    return np.isin(range(function.numel_in(theta)), function.jac_sparsity(0, theta).get_col())
