"""Natural-gradient descent on a twin, for more parameters than a blind search can handle.

The gradient is the adjoint of the simulated loop, through the solver's du/dθ and du/dx. The metric
is mean(du/dθᵀ du/dθ), so a step is measured by how far it moves the actions, whatever θ's units.
"""

import numpy as np

from mpcloop.learning.equations import previous_or_same
from mpcloop.learning.scenarios import Scenarios
from mpcloop.learning.search import Search
from mpcloop.learning.simulation import Simulator, Step
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, Indices, Role, Schema

ITERATIONS = 6
LENGTHS = np.r_[0, 0.5 ** np.arange(7)]  # of a step, in ordinary moves of the actions
DAMPING = 0.01


def descend(search: Search, theta: Array, chosen: Indices, longest: Array, solves: float) -> Array:
    """Return θ after a few steps in its `chosen` entries, each as long as scores best."""
    share = solves / ITERATIONS
    for _ in range(ITERATIONS):
        gradients, metric = gradient(search.simulator, theta, chosen, search.scenarios(share / 4))
        limits = np.minimum(longest, _like_its_block(search.simulator.schema, chosen, metric))
        moves = np.zeros((len(LENGTHS), len(theta)))
        moves[:, chosen] = np.outer(LENGTHS, _direction(gradients, metric, limits[chosen]))
        thetas = search.simulator.schema.project_theta(theta + moves)
        theta = search.best(thetas, 0.75 * share)
    return theta


def gradient(
    simulator: Simulator, theta: Array, chosen: Indices, scenarios: Scenarios
) -> tuple[Array, Array]:
    """Return each scenario's gradient of J by the chosen entries (S, d), and the metric (d, d)."""
    twin, nx = simulator.twin, simulator.slope.size
    steps = list(simulator.steps(theta[None], scenarios, gradients=True))
    scale = twin.equations.action_scale(twin.data)
    by_state, by_previous = np.zeros_like(steps[0].state), np.zeros_like(steps[0].previous)
    total, metric = np.zeros((len(by_state), len(chosen))), np.zeros((len(chosen), len(chosen)))
    solved = sum(len(step.loops) for step in steps) * len(scale)
    for weight, store, step in [*zip(*simulator.weights(scenarios), steps, strict=False)][::-1]:
        loops, (moves, costs) = step.loops, _linearize(twin, step, scale)
        later = by_state[loops] + store * simulator.slope
        direct = weight * costs + np.einsum("sij,sj->si", moves, later)
        at_state, at_action, at_previous = np.split(direct, [nx, nx + len(scale)], axis=1)
        solution = step.decision.solution
        policy = [solution.daction_dtheta[..., chosen], solution.daction_dstate]
        policy = [
            np.where(solution.ok[:, None, None], np.nan_to_num(part), 0)
            for part in (*policy, solution.daction_dprevious)
        ]
        through = [np.einsum("su,sui->si", at_action + by_previous[loops], part) for part in policy]
        total[loops] += through[0]
        by_state[loops], by_previous[loops] = at_state + through[1], at_previous + through[2]
        effects = (policy[0] / scale[:, None]).reshape(-1, len(chosen))
        metric += effects.T @ effects / solved
    return total, metric


def _linearize(twin: Twin, step: Step, action_scale: Array) -> tuple[Array, Array]:
    """Differentiate the next state (S, m, nx) and cost (S, m) by state, action and previous."""
    action = step.decision.action
    point = np.hstack([step.state, action, previous_or_same(step.previous, action)])
    nudges = 1e-3 * np.r_[twin.state_scale, action_scale, action_scale]
    (count, size), nx = point.shape, step.state.shape[1]
    points = (point[:, None] + np.vstack([np.diag(nudges), -np.diag(nudges)])).reshape(-1, size)
    now = step.moment[np.repeat(np.arange(count), 2 * size)]
    states, actions, previous = np.split(points, [nx, nx + action.shape[1]], axis=1)
    following, costs, _ = twin.step(states, actions, previous, now)
    following, costs = following.reshape(count, 2, size, nx), costs.reshape(count, 2, size)
    moves = twin.equations.difference(following[:, 0], following[:, 1])
    return moves / (2 * nudges[:, None]), (costs[:, 0] - costs[:, 1]) / (2 * nudges)


def _like_its_block(schema: Schema, chosen: Indices, metric: Array) -> Array:
    """Return θ-sized step limits for declared zeros, which have no size of their own.

    They take it from the liveliest entry of their block. Otherwise one that acts only in rare
    states would be moved the furthest, on the least evidence.
    """
    effects, limits = np.zeros(schema.theta.size), np.full(schema.theta.size, np.inf)
    effects[chosen] = np.sqrt(metric.diagonal())
    for name, place in schema.theta.slices.items():
        if schema.learnables[name].role is Role.DECLARED and effects[place].any():
            limits[place] = 1 / effects[place].max()
    return np.where(schema.theta_initial == 0, limits, np.inf)


def _direction(gradients: Array, metric: Array, longest: Array) -> Array:
    """Return the natural descent direction, of unit length in the metric."""
    scale = np.sqrt(metric.diagonal())
    scale = np.maximum(scale, 1 / longest) * (scale > 0)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    scaled = np.nan_to_num(gradients * inverse, posinf=0, neginf=0)
    sizes = np.linalg.norm(scaled, axis=1) + 1e-300
    # A scenario that passes close to a switch of the policy must not drown the others.
    mean = np.minimum(1, 3 * np.quantile(sizes, 0.75) / sizes) @ scaled
    damped = metric * np.outer(inverse, inverse) + DAMPING * np.eye(len(scale))
    direction = -np.linalg.solve(damped, mean)
    return inverse * direction / (np.sqrt(direction @ damped @ direction) + 1e-300)
