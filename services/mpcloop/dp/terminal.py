"""Terminal costs in one line. Each function returns an expression for `problem.terminal_cost`.

They read the dynamics and the costs, so call them once those are declared.
"""

from dataclasses import replace
from typing import Any

import casadi as ca
import numpy as np
from scipy.linalg import solve_discrete_are

from mpcloop.dp.grid import Grid
from mpcloop.dp.process import Result
from mpcloop.problem import Array, Model, Problem, ProblemError, table, whole_number
from mpcloop.problem.arguments import expression
from mpcloop.problem.declarations import Relation
from mpcloop.problem.freeze import freeze
from mpcloop.problem.symbols import column, holds

AT_REST = 1e-4  # the state may move by this share of its size in a step


def riccati_cost(
    problem: Problem,
    state: Any = None,
    action: Any = None,
    forecast: Any = None,
    constants: Any = None,
) -> ca.SX:
    """Return the optimal cost of the linearised problem, with no limits, at the initial θ.

    It is linearised at the point given, or at `problem.steady_state`, or else at zero.
    """
    model = _as_written(problem)
    schema, theta = model.schema, model.schema.theta_initial
    usual = model.steady_state or (
        np.zeros(schema.states.size),
        np.zeros(schema.actions.size),
        None,
    )
    x0, u0 = schema.states.vector(state, usual[0]), schema.actions.vector(action, usual[1])
    p = schema.forecasts.vector(forecast, usual[2])
    c, nx, gamma = schema.constants.vector(constants), len(x0), schema.discount

    z = ca.SX.sym("z", nx + len(u0))
    x, u = z[:nx], z[nx:]
    following = model.dynamics(x, u, p, theta, c)
    terms = model.stage_cost(x, u, u, p, theta, c)[: len(problem.declared.costs)]
    outputs = [following, ca.jacobian(following, z), *ca.hessian(_total(terms), z)]
    moved, slopes, h, g = (v.full() for v in ca.Function("at", [z], outputs)(np.r_[x0, u0]))
    if not (np.abs(moved[:, 0] - x0) <= AT_REST * (1 + np.abs(x0))).all():
        raise ProblemError(
            f"the plant does not rest at state {x0} and action {u0}: it moves to {moved[:, 0]}. "
            "Name a point where it does, with problem.steady_state(state, action)"
        )
    curvature, slope = _value(slopes[:, :nx], slopes[:, nx:], h, g[:, 0], gamma)
    offset = problem.declared.x - ca.DM(x0)
    for i in np.flatnonzero(schema.periodic).tolist():
        offset[i] = ca.atan2(ca.sin(offset[i]), ca.cos(offset[i]))
    return ca.bilin(ca.DM(curvature), offset, offset) / 2 + ca.dot(ca.DM(slope), offset)


def rollout_cost(problem: Problem, policy: Any, steps: int, then: Any = 0) -> ca.SX:
    """Return the cost of following `policy` for so many steps, and `then` at the state reached.

    Both are expressions of the states. Hard limits and bounds are not applied to the policy.
    """
    model, d = _as_written(problem), problem.declared
    action = expression(policy, "the base policy", d.u.numel())
    if holds(action, d.u):
        raise ProblemError("the base policy must be an expression of the states, not the actions")
    # As in the MPC, a soft limit on states is charged on the state that a step leads to.
    rows = [
        row
        for row, limit in zip(d.relations, model.schema.limits, strict=False)
        if not limit.on_state
    ]
    acting = _as_written(problem, rows)
    given, state, previous, total = (d.p, d.theta, d.c), d.x, action, ca.SX(0)
    for k in range(whole_number(steps, "steps", 0)):
        move = ca.substitute(action, d.x, state)
        total += d.discount**k * _total(acting.stage_cost(state, move, previous, *given))
        state, previous = model.dynamics(state, move, *given), move
        total += d.discount ** (k + 1) * model.state_penalty(state, *given)
    return total + d.discount**steps * ca.substitute(expression(then, "`then`", 1), d.x, state)


def value_cost(problem: Problem, grid: Grid, result: Result, points: int = 41) -> ca.SX:
    """Return a cubic spline through a grid's value function, at up to `points` along each state.

    Too many points would follow the grid's own roughness, and give the solver false minima.
    """
    if grid.schema.states.shapes != _as_written(problem).schema.states.shapes:
        raise ProblemError("the grid belongs to a problem with other states")
    lattice, inputs = grid.lattice, ca.vertsplit(problem.declared.x)
    ends = np.where(lattice.wraps, lattice.low + 2 * np.pi, lattice.high)
    counts = np.minimum(lattice.shape + lattice.wraps, whole_number(points, "points", 2))
    axes = [np.linspace(*axis) for axis in zip(lattice.low, ends, counts, strict=True)]
    states = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
    # The MPC itself charges the penalty on the last state.
    charged = grid.state_penalty(grid.theta)
    smooth = replace(result, values=grid.checked_values(result) - charged)
    for i in np.flatnonzero(lattice.wraps).tolist():
        inputs[i] -= 2 * np.pi * ca.floor((inputs[i] - lattice.low[i]) / (2 * np.pi))
    return table(axes, grid.value(smooth, states).reshape(counts))(*inputs)


def _as_written(problem: Problem, relations: list[Relation] | None = None) -> Model:
    """Leave out all that would add to the declared states and θ, or replace the costs."""
    d = problem.declared
    if d.prediction:
        raise ProblemError("predict() gives no dynamics from which to make a terminal cost")
    kept = d.relations if relations is None else relations
    rows = [replace(row, probability=None) for row in kept]
    return freeze(replace(d, objective=None, corrections=False, estimation=None, relations=rows))


def _total(terms: ca.SX) -> ca.SX:
    return ca.sum1(column([0, terms]))


def _value(a: Array, b: Array, h: Array, g: Array, gamma: float) -> tuple[Array, Any]:
    """Return P and p of V = ½xᵀPx + pᵀx, for the stage cost ½zᵀHz + gᵀz."""
    n, root = len(a), np.sqrt(gamma)
    try:
        p = solve_discrete_are(root * a, root * b, h[:n, :n], h[n:, n:], s=h[:n, n:])
        by_action = h[n:, n:] + gamma * b.T @ p @ b
        np.linalg.cholesky(by_action)
        gain = np.linalg.solve(by_action, h[n:, :n] + gamma * b.T @ p @ a)
        return p, np.linalg.solve(np.eye(n) - gamma * (a - b @ gain).T, g[:n] - gain.T @ g[n:])
    except ValueError:
        raise ProblemError(
            "the linearised problem has no Riccati solution: it must be stabilisable, and its cost "
            "must curve upwards in the states and the actions"
        ) from None
