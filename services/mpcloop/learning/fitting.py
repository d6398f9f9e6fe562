"""Fit the entries of θ that the dynamics depend on, by robust weighted least squares.

    min  Σ_t Σ_i loss(e_ti / σ_i) + Σ_j ((θ_j − prior_j) / width_j)²

e_t is the error in the next state, predicted from the last measured state or from up to `steps`
before it. With `whiten`, e is what remains after each state's error is predicted from its own past.
That matters under feedback: a lasting disturbance moves the actions, and would bias a plain fit.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from mpcloop.learning.equations import Equations
from mpcloop.learning.loss import Loss
from mpcloop.learning.noise import fit_noise
from mpcloop.learning.predictor import fit_predictor
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Role

LAGS = 4
PASSES = 3  # each renews the weights σ and the noise model
BORROWED = 100
MOST_ENTRIES = 4_000_000  # in the Jacobian: beyond that, only the newest transitions are used


@dataclass(frozen=True, eq=False)
class Fit:
    theta: Array  # whole; entries outside the dynamics keep their initial values
    covariance: Array  # of the entries `equations.free`
    mean_jacobian: Array  # (nx, free) of the prediction, over the data
    memory: Array  # (LAGS, nx) each error's weights on its own past; zero unless whitened
    count: int  # of the transitions used
    width: Array  # of the prior on each free entry


def fit_model(
    equations: Equations,
    data: Transitions,
    start: Array | None = None,
    *,
    earlier: Fit | None = None,
    steps: int = 1,
    whiten: bool = False,
) -> Fit:
    """Search from `start`. What the data leave open stays near the initial θ.

    An `earlier` fit takes its place, and counts for at most `BORROWED` transitions.
    """
    schema, free = equations.schema, equations.free
    whole, data = data, data.latest(MOST_ENTRIES // (schema.states.size * max(1, len(free))))
    theta = schema.theta_initial.copy()
    centre = (earlier.theta if earlier else theta)[free].copy()
    bounds = schema.theta_lower[free], schema.theta_upper[free]
    theta[free] = np.clip(centre if start is None else start[free], *bounds)
    memory, floor = np.zeros((LAGS, schema.states.size)), noise_floor(equations, data, 1e-4)
    errors, jacobian = prediction_errors(equations, data, theta, steps)
    width = _prior_width(equations, data, jacobian)
    scales, information = np.outer(width, width), np.zeros((0, 0))
    prior = np.eye(len(free))
    if earlier:
        prior += min(1, BORROWED / earlier.count) * np.linalg.inv(earlier.covariance / scales)
    root = np.linalg.cholesky(prior).T / width
    for finished in range(PASSES):
        if whiten and (finished or not len(free)):
            memory = fit_memory(errors, data)
        white = innovations(errors, data, memory)
        sigma = np.maximum(rms(white), floor)
        if not len(free):
            break
        objective = _Objective(equations, data, steps, memory, sigma, centre, root)
        result = least_squares(
            objective.residuals,
            theta[free],
            objective.jacobian,
            bounds,
            x_scale="jac",
            loss=Loss(white / sigma, len(free), sharpen=whiten and finished == PASSES - 1),
            ftol=1e-6,
            max_nfev=30,
        )
        theta[free], information = result.x, result.jac.T @ result.jac
        errors, jacobian = prediction_errors(equations, data, theta, steps)
    covariance = np.linalg.inv(information * scales + 1e-9 * np.eye(len(free))) * scales
    if equations.model.predictor:
        theta = fit_predictor(equations.model.predictor, whole, theta)
    if data.sensing:  # the sensors and the noise were fitted with the states
        sensed = schema.in_estimator & ~schema.in_dynamics
        theta[sensed] = data.sensing.inferred.theta[sensed]
    theta = fit_noise(equations.model, data, theta, errors)
    return Fit(theta, covariance, jacobian.mean(axis=0), memory, len(data), width)


def prediction_errors(
    equations: Equations, data: Transitions, theta: Array, steps: int = 1
) -> tuple[Array, Array]:
    """Return measured minus predicted next states (n, nx), and the prediction's Jacobian.

    The prediction starts again from a measured state every `steps` transitions.
    """
    count, nx = data.state.shape
    predicted, jacobian = np.empty((count, nx)), np.empty((count, nx, len(equations.free)))
    for lead in range(min(steps, data.run_length.max() + 1)):
        rows = np.flatnonzero(data.run_length % steps == lead)
        state = predicted[rows - 1] if lead else data.state[rows]
        predicted[rows], by_state, by_theta = equations.linearized(
            state, data.action[rows], data.present[rows], theta, data.constants[rows]
        )
        jacobian[rows] = by_theta.reshape(len(rows), nx, len(equations.free))
        if lead:
            jacobian[rows] += by_state.reshape(-1, nx, nx) @ jacobian[rows - 1]
    return equations.difference(data.next_state, predicted), jacobian


def lagged(values: Array, data: Transitions) -> Array:
    """Return (LAGS, n, ...): the rows before each row, or the mean where they are missing."""
    past = np.stack([np.roll(values, lag + 1, axis=0) for lag in range(LAGS)])
    past[np.arange(LAGS)[:, None] >= data.run_length] = values.mean(axis=0)
    return past


def innovations(values: Array, data: Transitions, memory: Array) -> Array:
    """Remove from (n, nx, ...) what `memory` predicts from earlier rows."""
    if not memory.any():
        return values
    return values - np.einsum("li,lni...->ni...", memory, lagged(values, data))


def fit_memory(errors: Array, data: Transitions) -> Array:
    """Fit each state's error to its own past, with as many lags as the BIC supports."""
    centred = errors - errors.mean(axis=0)
    past, count = lagged(centred, data), len(errors)
    memory = np.zeros((LAGS, errors.shape[1]))
    for i, error in enumerate(centred.T):
        best = np.log(error @ error + 1e-300)
        for order in range(1, min(LAGS, count // 20) + 1):
            causes = past[:order, :, i].T
            weights = np.linalg.lstsq(causes, error)[0]
            left = error - causes @ weights
            score = np.log(left @ left + 1e-300) + order * (np.log(count) + 4) / count
            if score < best:
                best, memory[:order, i] = score, _stable(weights)
    return memory


def _stable(weights: Array) -> Array:
    radius = np.abs(np.roots(np.r_[1, -weights])).max(initial=1e-9)
    return weights * min(1.0, 0.98 / radius) ** np.arange(1, len(weights) + 1)


def rms(values: Array) -> Array:
    return np.sqrt(np.mean(values**2, axis=0))


def noise_floor(equations: Equations, data: Transitions, share: float) -> Array:
    """Return a share of each state's usual move: errors below it count as that large."""
    moves = rms(equations.difference(data.next_state, data.state))
    return share * moves + 1e-9 * (1 + rms(data.state))


def _prior_width(equations: Equations, data: Transitions, jacobian: Array) -> Array:
    """A guess may be off by its own size; a zero, by enough to explain all that the states do."""
    schema, free = equations.schema, equations.free
    moves = noise_floor(equations, data, 1.0)
    effect = rms(np.linalg.norm(jacobian / moves[:, None], axis=1))
    width = np.abs(schema.theta_initial)
    for name, place in schema.theta.slices.items():
        if schema.learnables[name].role is Role.DECLARED:
            width[place] = np.where(width[place] > 0, width[place], width[place].max())
    width = np.where(width[free] > 0, width[free], 1 / np.maximum(effect, 1e-6))
    return np.minimum(width, (schema.theta_upper - schema.theta_lower)[free])


@dataclass
class _Objective:
    equations: Equations
    data: Transitions
    steps: int
    memory: Array
    sigma: Array
    centre: Array
    root: Array  # of the prior's inverse covariance

    def residuals(self, values: Array) -> Array:
        theta = self.equations.schema.theta_initial.copy()
        theta[self.equations.free] = values
        errors, self._slopes = prediction_errors(self.equations, self.data, theta, self.steps)
        white = innovations(errors, self.data, self.memory) / self.sigma
        return np.r_[white.ravel(), self.root @ (values - self.centre)]

    def jacobian(self, values: Array) -> Array:
        """SciPy asks for it only where it has just asked for the residuals."""
        white = innovations(self._slopes, self.data, self.memory) / self.sigma[:, None]
        return np.vstack([-white.reshape(-1, len(values)), self.root])
