"""Which states the sensors cannot reveal."""

import casadi as ca
import numpy as np

from mpcloop.control.estimation.kalman import linearize
from mpcloop.problem import Array, Model

TOLERANCE = 1e-9


def undetectable(
    model: Model, state: Array, action: Array, forecast: Array, constants: Array
) -> list[str]:
    """Name the states whose errors neither show nor die away near this point: Hautus's test."""
    assert model.sensors
    x, given = ca.DM(state), (forecast, model.schema.theta_initial, constants)
    moves = linearize(model.dynamics, x, action, *given)[1].full()
    shows = linearize(model.sensors.measure, x, *given)[1].full()
    if not np.isfinite(moves.sum() + shows.sum()):
        return []
    shows /= np.maximum(np.linalg.norm(shows, axis=1, keepdims=True), 1e-300)
    hidden = np.zeros(len(state))
    for mode in np.linalg.eigvals(moves):
        if abs(mode) > 1 - TOLERANCE:
            _, sizes, axes = np.linalg.svd(np.vstack([moves - mode * np.eye(len(state)), shows]))
            hidden += np.abs(axes[sizes < TOLERANCE]).sum(axis=0)
    return [model.schema.states.labels[i] for i in np.flatnonzero(hidden > 1e-6)]
