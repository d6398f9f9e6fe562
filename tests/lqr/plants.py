"""Experiments that the LQR tests and the benchmark share."""

import numpy as np

from mpcloop import Loop, lqr
from mpcloop.examples import laplacian

CART = lqr.System([[1, 0.1], [0, 1]], [0, 1])  # a double integrator
SAFE = {
    "error_a": 0.03,
    "error_b": 0.03,
    "noise": 0.05,
    "probe": 0.5,
    "state_bounds": (-4, 4),
    "action_bounds": (-2, 2),
    "start": [3, 0],
}


def wrong_carts(rng, count):
    """Return A and B of plants whose every row is as far from the model's as is allowed."""
    a = rng.standard_normal((count, 2, 2))
    a *= SAFE["error_a"] / np.abs(a).sum(axis=2, keepdims=True)
    return CART.a + a, CART.b + SAFE["error_b"] * rng.choice([-1, 1], (count, 2, 1))


def explored(control, a, b, rng, steps):
    """Run the carts with noise and probing at their bounds. Half keep one sign for long spells."""
    count = len(a)
    x, u = np.zeros((steps + 1, count, 2)), np.zeros((steps, count, 1))
    x[0], signs = SAFE["start"], rng.choice([-1, 1], (count, 3))
    restless = np.where(np.arange(count) % 2, 0.05, 0.5)[:, None]
    for t in range(steps):
        signs = signs * np.where(rng.random((count, 3)) < restless, -1, 1)
        u[t] = control(x[t]) + SAFE["probe"] * signs[:, :1]
        x[t + 1] = (a @ x[t, ..., None] + b @ u[t, ..., None])[..., 0]
        x[t + 1] += SAFE["noise"] * signs[:, 1:]
    return x, u


def breaks_limits(x, u):
    return (np.abs(x) > SAFE["state_bounds"][1]).any(axis=(0, 2)) | (
        np.abs(u) > SAFE["action_bounds"][1]
    ).any(axis=(0, 2))


def model_error(x, u, a, b):
    """Return the error of least squares on one cart's run, as the worst row sum of A or of B."""
    estimate = lqr.identify(x[:-1], u, x[1:])
    return max(np.linalg.norm(miss, np.inf) for miss in (estimate.a - a, estimate.b - b))


def served(problem, method, seed, steps, q=10.0):
    """Return each step's cost and state, the last gain, and the messages, at the service's pace."""
    plant, costs, states, messages = laplacian.Plant(seed, q), [], [], []
    with Loop(problem, method, seed) as loop:
        link, due = loop.plant(), 20
        for step in range(steps):
            states.append(plant.state)
            costs.append(
                plant.step(link.step(plant.state, cost=costs[-1] if costs else None).action)
            )
            if step >= due:
                messages.append(loop.learn())
                due = step + np.clip(step // 10, 20, 500)
        return np.array(costs), np.array(states), loop.schema.theta.named(loop.theta), messages


def optimal_costs(seed, steps):
    """Return each step's cost under the optimal gain, on the noise that `served` meets."""
    plant, gain = laplacian.Plant(seed), laplacian.truth.optimal_gain(10, 1)
    return np.array([plant.step(gain @ plant.state) for _ in range(steps)])
