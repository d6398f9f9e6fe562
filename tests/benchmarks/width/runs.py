"""What the problems are run with. Their own module leaves out these imports, as a user's would."""

import numpy as np
from scipy.linalg import expm

from mpcloop import Solver
from tests.benchmarks.width.problems import DT


def theta_of(model):
    """A predictor starts out with no effect of the action, so it is given the linearised lags'."""
    theta, predictor, schema = model.schema.theta_initial.copy(), model.predictor, model.schema
    if predictor:
        count, width = schema.sent_states.size, len(predictor.window)
        rates = np.eye(count + 1, k=-1) - np.diag([0] + [1] * count)  # the action comes first
        moved, phi = expm(DT * rates)[1:], predictor.matrix(theta)
        row = np.zeros((count, phi.shape[1]))
        row[:, np.flatnonzero(np.isin(predictor.window, schema.history.sent))] = np.eye(count)
        for k in range(schema.horizon):
            row = moved[:, 1:] @ row
            row[:, width + k] = moved[:, 0]
            phi[k * count : (k + 1) * count] = row
    return theta


def run_of(problem, steps=60):
    """Return the states that a plant sends in closed loop, with noise, and its actions."""
    model, solver, rng = problem.build(), Solver(problem), np.random.default_rng(0)
    sent, states, actions = model.schema.sent_states.size, [], []
    state = model.schema.state_of(np.zeros(sent))
    for _ in range(steps):
        states.append(state[:sent].copy())
        actions.append(solver.solve(state).action)
        state = (
            model.dynamics(state, actions[-1], [], model.schema.theta_initial, []).full().ravel()
        )
        state += 0.02 * rng.standard_normal(len(state))
    return np.array(states), np.array(actions)
