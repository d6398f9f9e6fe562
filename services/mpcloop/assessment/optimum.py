"""The best that any controller can do on the twin, by dynamic programming, and each θ beside it."""

from functools import partial
from typing import Any

import numpy as np

from mpcloop import dp
from mpcloop.assessment.findings import Estimate, Optimum
from mpcloop.assessment.spread import spread
from mpcloop.dp.grid import obstacle
from mpcloop.dp.laws import Law
from mpcloop.learning import Twin
from mpcloop.learning.twin import Moment
from mpcloop.problem import Array

CELLS = (2400, 220, 30, 12)  # along each of one, two, three or four states, at most
MARGIN = 0.3  # of the visited range, on each side
ROUND_STEPS = np.array([1, 1.25, 2, 2.5, 4, 5, 6.25, 10])
MOST_ACTIONS = 3
IMPROVEMENTS, SWEEPS = 500, 10_000
STARTS = 4000


def why_not(twin: Twin) -> str | None:
    """Say why the optimum is out of reach, if so."""
    data, schema = twin.data, twin.equations.schema
    if schema.actions.size > MOST_ACTIONS:
        return f"it has {schema.actions.size} actions, and up to {MOST_ACTIONS} are searched"
    if np.ptp(data.present, axis=0).any() or np.ptp(data.constants, axis=0).any():
        return "its forecasts or constants vary, and a grid holds only the states"
    if data.terminal.any():
        return "its episodes end in terminal states"
    return obstacle(twin.equations.model)


def find_optimum(
    twin: Twin,
    thetas: dict[str, Array],
    in_force: str,
    visited: Array,
    start: Law | None,
    rng: np.random.Generator,
) -> Optimum:
    starts = start.sample(STARTS, rng) if start else twin.data.state
    grid, coarse = (_grid(twin, np.vstack([visited, twin.data.state]), k) for k in (1, 2))
    solve = partial(dp.optimistic_policy_iteration, max_iterations=IMPROVEMENTS)

    def cost(on: dp.Grid, result: dp.Result) -> float:
        mean = result.mean_cost
        return float(on.value(result, starts).mean()) if mean is None else mean

    best, policies = solve(grid), {}
    for name, theta in thetas.items():
        given = grid.forecast[None], None, theta
        decision = twin.equations.controller.step(grid.nodes, *given, constants=grid.constants)
        policies[name] = dp.evaluate(grid, decision.action, max_iterations=SWEEPS)
        if name == in_force:
            believed = decision.solution.value.reshape(grid.shape) + grid.state_penalty(theta)
    return Optimum(
        grid,
        best,
        Estimate(cost(grid, best), abs(cost(grid, best) - cost(coarse, solve(coarse)))),
        policies,
        {name: cost(grid, result) for name, result in policies.items()},
        believed,
        visited,
        spread(grid, best, thetas[in_force], visited, twin.disturbances.errors, rng),
    )


def _grid(twin: Twin, visited: Array, coarseness: int) -> dp.Grid:
    schema, data = twin.equations.schema, twin.data
    cells = CELLS[schema.states.size - 1]
    axes = [
        (-np.pi, np.pi, cells // coarseness) if periodic else _axis(column, cells, coarseness)
        for column, periodic in zip(visited.T, schema.periodic, strict=True)
    ]
    # Where an action has no bounds, the search reaches well beyond what was played.
    reach = 3 * twin.equations.action_scale(data)
    lower, upper = schema.action_lower, schema.action_upper
    lower = np.where(np.isfinite(lower), lower, data.action.min(axis=0) - reach)
    upper = np.where(np.isfinite(upper), upper, data.action.max(axis=0) + reach)
    ranges = list(zip(lower, upper, strict=True))
    return dp.Grid(
        twin.equations.model,
        {name: axes[place] for name, place in schema.states.slices.items()},
        twin.disturbances.errors,
        actions={name: ranges[place] for name, place in schema.actions.slices.items()},
        theta=twin.fit.theta,
        forecast=data.present[0],
        constants=data.constants[0],
        plant=partial(_calm_step, twin),
    )


def _axis(visited: Array, cells: int, coarseness: int) -> tuple[float, float, int]:
    """Nodes fall on round numbers, because limits and kinks usually do."""
    low, high = np.quantile(visited, [1e-4, 1 - 1e-4])
    margin = MARGIN * (high - low) + 1e-6 * (1 + abs(high))
    least = (high - low + 2 * margin) / cells
    steps = ROUND_STEPS * 10 ** np.floor(np.log10(least))
    step = coarseness * steps[np.searchsorted(steps[:-1], least)]
    first, last = np.floor((low - margin) / step), np.ceil((high + margin) / step)
    return first * step, last * step, int(last - first) + 1


def _calm_step(twin: Twin, state: Array, action: Array) -> tuple[Array, Array]:
    def repeated(row: Any) -> Array:
        return np.broadcast_to(row, (len(state), *row.shape))

    given = twin.data.forecast[0], twin.data.constants[0], np.zeros(len(twin.equations.free))
    now = Moment(*map(repeated, (*given, np.zeros(state.shape[1]))))
    following, cost, _ = twin.step(state, action, action, now)
    return following, cost
