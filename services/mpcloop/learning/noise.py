"""Fit the entries of θ that describe noise to a model's errors."""

import numpy as np

from mpcloop.engine import vectorize
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Model, Role


def fit_noise(model: Model, data: Transitions, theta: Array, errors: Array) -> Array:
    """Return θ with its scenario trees and its noise factor set from `errors`, (n, states)."""
    schema, theta = model.schema, theta.copy()

    def places(role: Role) -> list[slice]:
        return [
            schema.theta.slices[n] for n, each in schema.learnables.items() if each.role is role
        ]

    for place in places(Role.NOISE_FACTOR):
        variances, axes = np.linalg.eigh(errors.T @ errors / len(errors))
        theta[place] = ((axes * np.sqrt(np.maximum(variances, 0))) @ axes.T).ravel()
    if trees := places(Role.SCENARIO_VALUES):
        slopes = vectorize(model.by_disturbance)(
            data.state, data.action, data.present, theta, data.constants
        )
        met = np.linalg.pinv(slopes.reshape(*errors.shape, len(trees))) @ errors[..., None]
        for values, weights, samples in zip(
            trees, places(Role.SCENARIO_WEIGHTS), met[..., 0].T, strict=True
        ):
            theta[values], theta[weights] = branches(samples, len(theta[values]))
    return np.clip(theta, schema.theta_lower, schema.theta_upper)


def branches(samples: Array, count: int) -> tuple[Array, Array]:
    """Return values that span the samples evenly, and weights that keep their mean.

    Quantiles would leave out the tails, and it is the tails that break limits.
    """
    values = np.linspace(samples.min(), samples.max(), count)
    if values[0] == values[-1]:
        return values, np.full(count, 1 / count)
    return values, np.array([np.interp(samples, values, hat).mean() for hat in np.eye(count)])
