"""Fit a multi-step predictor's Φ to transitions, one step of the horizon at a time.

Step k is a ridge regression of y_{t+k} − y_t on the window and the k planned inputs, so Φ is
causal. The ridge's weight comes from generalised cross-validation.

Under feedback, planned inputs answer the noise on the way, and a plain regression would credit them
with it. The one-step errors then join the regressors, and are taken as zero in predictions.
"""

import numpy as np

from mpcloop.learning.transitions import Transitions, position_in_run
from mpcloop.problem import Array, Indices, Predictor

RIDGES = np.logspace(-10, 1, 45)  # for each row, on standardised regressors
FEEDBACK = 4.0  # standard errors of the correlation between an error and the next action
FEWEST = 8  # rows, to fit a step at all
SWEEPS = 150


def fit_predictor(predictor: Predictor, data: Transitions, theta: Array) -> Array:
    """Return θ with Φ fitted. Steps that no run is long enough for repeat the one before."""
    theta, inputs = theta.copy(), predictor.inputs(data.action, data.present)
    phi, ny, width = predictor.matrix(theta), len(predictor.outputs), len(predictor.window)
    errors = _errors_under_feedback(predictor, data, inputs)
    for k, own in enumerate(phi.reshape(-1, ny, phi.shape[1])):
        rows = starts(predictor, data, k + 1)
        if len(rows) < FEWEST:
            own[:] = phi[(k - 1) * ny : k * ny] if k else own
            continue
        span = rows[:, None] + np.arange(k + 1)
        causes = np.c_[data.state[rows][:, predictor.window], inputs[span].reshape(len(rows), -1)]
        change = data.next_state[rows + k][:, predictor.outputs] - causes[:, :ny]
        noise = errors[span[:, :-1]].reshape(len(rows), -1)
        weights = regress(np.c_[causes, noise], change, predictor.quantile)[: causes.shape[1]]
        own[:, : causes.shape[1]] = weights.T
        own[:, :width] += np.eye(ny, width)
        own[:, -1] = _centre(change - causes @ weights, predictor.quantile)
    return theta


def predictions(predictor: Predictor, data: Transitions, theta: Array) -> Array:
    """Return each row's next outputs, as predicted from the start of its stretch of one horizon."""
    phi = predictor.matrix(theta).reshape(-1, len(predictor.outputs), predictor.shape[1])
    lead = data.run_length % len(phi)
    first = np.flatnonzero(lead == 0)
    span = np.minimum(first[:, None] + np.arange(len(phi)), len(data) - 1)
    planned = predictor.inputs(data.action, data.present)[span].reshape(len(first), -1)
    causes = np.c_[data.state[first][:, predictor.window], planned, np.ones(len(first))]
    return (phi @ causes.T)[lead, :, np.cumsum(lead == 0) - 1]


def longest_moves(predictor: Predictor, data: Transitions, errors: Array) -> Array:
    """Return how far tuning may move each entry of Φ at once, given the model's one-step errors.

    An offset moves a prediction by about one error, and so do all the weights of its row together.
    Without this, an entry that hardly affects the first action would be moved without limit.
    """
    horizon = predictor.shape[0] // len(predictor.outputs)
    planned = np.tile(predictor.inputs(data.action, data.present), horizon)
    sizes = np.sqrt(np.mean(np.c_[data.state[:, predictor.window], planned] ** 2, axis=0))
    noise = errors[:, predictor.outputs].std(axis=0) + 1e-9
    return np.outer(np.tile(noise, horizon), np.r_[1 / (len(sizes) * sizes + 1e-9), 1])


def starts(predictor: Predictor, data: Transitions, steps: int) -> Indices:
    """Return the rows from which so many follow unbroken; if enough, those with a real past."""
    ahead = position_in_run(np.r_[data.run_length[1:] > 0, False][::-1])[::-1] + 1
    rows = np.flatnonzero(ahead >= steps)
    settled = rows[data.step[rows] >= predictor.past]
    return settled if 2 * len(settled) >= len(rows) else rows


def regress(causes: Array, targets: Array, quantile: Array | None = None) -> Array:
    """Return the weights (causes, targets) of a ridge regression with a free offset."""
    count, mean, scale = len(causes), causes.mean(axis=0), causes.std(axis=0)
    scale = np.where(scale > 1e-12 * np.abs(mean), scale, np.inf)  # a constant explains nothing
    x, y = (causes - mean) / scale, targets - targets.mean(axis=0)
    powers, axes = np.linalg.eigh(x.T @ x)
    x, powers = x @ axes, np.maximum(powers, 0)[:, None]
    matches = x.T @ y
    shrunk = 1 / (powers + count * RIDGES)
    left = (y**2).sum(axis=0) - (shrunk * (2 - powers * shrunk)).T @ matches**2
    freedom = np.maximum(count - 1 - 1.4 * (powers * shrunk).sum(axis=0), 1e-3)  # 1.4: Kim and Gu
    floor = 1e-13 * (y**2).sum(axis=0)
    gains = shrunk[:, (np.maximum(left, floor) / freedom[:, None] ** 2).argmin(axis=0)]
    weights = gains * matches
    if quantile is not None:
        weights = _pinball(x, y, gains, weights, quantile)
    return axes @ weights / scale[:, None]


def _pinball(x: Array, y: Array, gains: Array, weights: Array, quantile: Array) -> Array:
    """Minimise the quantile loss by ADMM, in which each sweep is the same ridge regression."""
    errors = y - x @ weights
    reach = 2 * np.median(np.abs(errors - np.median(errors, axis=0)), axis=0)
    errors, dual = errors - np.diag(np.quantile(errors, quantile, axis=0)), np.zeros_like(y)
    for _ in range(SWEEPS):
        wanted = errors + dual
        dual = np.clip(wanted, (quantile - 1) * reach, quantile * reach)
        target = y - wanted + 2 * dual
        weights = gains * (x.T @ target)
        errors = y - x @ weights - target.mean(axis=0)
    return weights


def _centre(errors: Array, quantile: Array | None) -> Array:
    return errors.mean(axis=0) if quantile is None else np.diag(np.quantile(errors, quantile, 0))


def _errors_under_feedback(predictor: Predictor, data: Transitions, inputs: Array) -> Array:
    """Return each row's one-step errors if the actions respond to them, and else no columns."""
    rows, ny = starts(predictor, data, 2), len(predictor.outputs)
    causes = np.c_[data.state[:, predictor.window], inputs]
    if len(rows) > max(FEWEST, 2 * causes.shape[1]):
        outcomes = np.c_[data.next_state[:, predictor.outputs], np.roll(data.action, -1, axis=0)]
        errors = outcomes - causes @ regress(causes[rows], outcomes[rows])
        errors -= errors[rows].mean(axis=0)
        units = errors[rows] / (np.linalg.norm(errors[rows], axis=0) + 1e-300)
        if np.abs(units[:, :ny].T @ units[:, ny:]).max() * np.sqrt(len(rows)) > FEEDBACK:
            return errors[:, :ny]
    return np.zeros((len(data), 0))
