"""The estimator, stated as a control problem whose action is the noise:

    min  ½ Σ_k |w_k|² + ½ Σ_k |seen_k · (y_k − h(x_k)) / noise|²
    s.t. x_oldest = mean + root·w,   x_{k+1} = f(x_k, u_k) + process_noise·w_k,   bounds on x

Its forecast is the window's rows. Its θ is the plant's θ and then the window's belief. Its state is
the change from the last estimated path, so that any replica starts its search from that path.
"""

import casadi as ca
import numpy as np

from mpcloop.control.estimation.window import Window
from mpcloop.problem import Problem


def estimation_problem(window: Window) -> Problem:
    model, sensors, schema = window.model, window.sensors, window.model.schema
    problem = Problem("estimator", horizon=window.length - 1)
    change, w = problem.state("change", window.states), problem.action("w", window.states)
    row = window.split_row(problem.forecast("row", window.row.size))
    x = row.state + change
    count, constants = schema.theta.size, schema.constants.size
    known = problem.learnable("known", np.zeros(count + window.head))
    mean, root = window.split_head(known[count:])
    c = problem.constant("c", constants) if constants else ca.SX(0, 1)
    given = row.forecast, known[:count, 0], c

    noise, drift = sensors.noise(*given)
    moved = model.dynamics(x, row.action, *given) + drift * w
    problem.step(change=ca.if_else(row.real, moved, mean + ca.tril(root) @ w) - row.following)
    errors = row.measurement - sensors.measure(x, *given)
    misfit = ca.sumsqr(row.seen * errors / noise) / 2
    problem.cost(noise=ca.sumsqr(w) / 2, misfit=misfit)
    problem.terminal_cost(misfit=misfit)
    excess = [sensors.lower[i] - x[i] for i in range(window.states) if sensors.lower[i] > -np.inf]
    excess += [x[i] - sensors.upper[i] for i in range(window.states) if sensors.upper[i] < np.inf]
    if excess:
        problem.require("bounds", ca.if_else(row.real, ca.vertcat(*excess), -1) <= 0)
    return problem
