"""A `Problem` as a decision process on a grid:  x⁺ = f(x, u) + w,  at its plant's stage cost.

The noise is averaged once for each sweep, as W = E[V(· + w)], and then Q = cost + γ·W(f(x, u)).
Nothing is stored for pairs of state and action, so memory grows with the states alone.
"""

from collections.abc import Callable, Mapping
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.dp.actions import ActionSearch
from mpcloop.dp.lattice import Lattice
from mpcloop.dp.laws import noise_law
from mpcloop.dp.process import Chain, Policy, Process, Result
from mpcloop.dp.resources import check_memory
from mpcloop.engine import vectorize
from mpcloop.engine.threads import in_shares, thread_count
from mpcloop.problem import Array, InputError, Model, Problem

MOST_STATES = 4
SHARE = 2**16  # pairs of state and action that a thread takes at once
BREACH = 1e4  # the price of breaking a hard limit by one unit, in spreads of the stage cost

Plant = Callable[[Array, Array], tuple[Array, Array]]


class Grid(Process):
    """A `Problem` as a decision process on a grid of its states.

    `states` gives each state's (low, high, points), and `noise` is added to the next state.
    The forecast is one row, held for ever. `actions` gives ranges where bounds are missing.
    A `plant` replaces the problem's equations: (states, actions) → (next states, costs), by rows.
    """

    def __init__(
        self,
        problem: Problem | Model,
        states: Mapping[str, Any],
        noise: Any = None,
        *,
        actions: Mapping[str, Any] | None = None,
        theta: Any = None,
        forecast: Any = None,
        constants: Any = None,
        plant: Plant | None = None,
        threads: int | None = None,
    ) -> None:
        self.model = problem.build() if isinstance(problem, Problem) else problem
        self.schema = schema = self.model.schema
        if reason := obstacle(self.model):
            raise InputError("problem", f"cannot be put on a grid: {reason}")
        self.lattice = lattice = Lattice(schema, states)
        self.shape, self.discount = lattice.shape, schema.discount
        doubles = 16 + 4 * (schema.states.size + schema.actions.size) + 2 ** (len(self.shape) + 2)
        check_memory(8 * doubles * lattice.size, "states", f"{lattice.size:,} grid points")

        self.forecast = schema.forecasts.vector(forecast)
        self.theta = schema.theta.vector(theta, schema.theta_initial)
        self.constants = schema.constants.vector(constants)
        given = self.forecast, self.theta, self.constants
        lower, upper = (bound.full().ravel() for bound in self.model.action_bounds(*given))
        self.search = ActionSearch(schema, lower, upper, actions)
        self._equations, self._plant = vectorize(_equations(self.model, *given)), plant
        law = noise_law(schema.states, {} if noise is None else noise)
        self._drift, self._expect = lattice.expectation(law)
        self.nodes, self._threads = lattice.nodes(), thread_count(threads)
        self._price = 0.0
        some = self.nodes[:: 1 + len(self.nodes) * len(self.search.scanned) // SHARE, None]
        costs = self._step(some, self.search.scanned)[1]
        self._price = BREACH * (np.std(costs[costs < np.inf]) or 1.0)

    @property
    def axes(self) -> list[Array]:
        return self.lattice.axes

    def value(self, result: Result, states: Any) -> Any:
        """Return V at one state or at rows of them."""
        return self.lattice.interpolate(
            self.checked_values(result), self.schema.states.table(states, 1)
        )[()]

    def action(self, result: Result, states: Any) -> Array:
        """Return the best action at one state or at rows of them, which need not be nodes."""
        points = self.schema.states.table(states, 1)
        actions = self._greedy(np.atleast_2d(points), self.checked_values(result), None)[1]
        return actions.reshape(*points.shape[:-1], -1)

    def outlook(self, result: Result, states: Array, actions: Array) -> tuple[Array, Array]:
        """Return the mean next state and E[V(next state)], for rows of states and actions."""
        following, _ = self._step(states, actions)
        return following, self.lattice.interpolate(
            self._expect(self.checked_values(result)), following
        )

    def state_penalty(self, theta: Array) -> Array:
        """Return what soft limits charge on each node itself, which an MPC's V leaves out."""
        penalty = vectorize(self.model.state_penalty)
        return penalty(self.nodes, self.forecast, theta, self.constants).reshape(self.shape)

    def improve(self, values: Array, policy: Policy | None) -> tuple[Array, Policy]:
        return self._greedy(self.nodes, values, policy)

    def chain(self, policy: Policy) -> Chain:
        following, costs = self._step(self.nodes, policy)
        self._check(self.nodes, costs, "the policy's action")
        return Chain(lambda values: costs + self._ahead(self._expect(values), following))

    def read_policy(self, given: Any) -> Policy:
        actions = np.asarray(given(self.nodes) if callable(given) else given)
        if actions.size != len(self.nodes) * self.schema.actions.size:
            raise InputError("policy", f"expected an action for each of {len(self.nodes)} nodes")
        return self.schema.actions.table(actions.reshape(len(self.nodes), -1), 1, field="policy")

    def report(self, values: Array, policy: Policy) -> tuple[Array, np.ndarray]:
        return values.reshape(self.shape), policy.reshape(*self.shape, -1)

    def _greedy(self, states: Array, values: Array, held: Array | None) -> tuple[Array, Array]:
        expected = self._expect(values)
        least, best = np.empty(len(states)), np.empty((len(states), self.schema.actions.size))

        def work(first: int, last: int) -> None:
            def q(actions: Array) -> Array:
                following, costs = self._step(states[first:last, None], actions)
                return costs + self._ahead(expected, following)

            kept = None if held is None else held[first:last]
            least[first:last], best[first:last] = self.search.minimise(q, last - first, kept)

        in_shares(work, len(states), 1 + SHARE // len(self.search.scanned), self._threads)
        self._check(states, least, "every action")
        return least, best

    def _step(self, states: Array, actions: Array) -> tuple[Array, Array]:
        """Return the mean next states, and the costs: infinite where anything is undefined."""
        following, costs, breach = self._equations(states, actions)
        if self._plant:
            rows = (
                np.broadcast_to(v, (*breach.shape[:-1], v.shape[-1])) for v in (states, actions)
            )
            moved, paid = self._plant(*(v.reshape(breach.size, -1) for v in rows))
            following, costs = moved.reshape(following.shape), paid.reshape(costs.shape)
        costs = (costs + self._price * breach)[..., 0]
        return following + self._drift, np.where(np.isfinite(costs), costs, np.inf)

    def _ahead(self, expected: Array, following: Array) -> Array:
        return self.discount * self.lattice.interpolate(expected, following)

    def _check(self, states: Array, costs: Array, which: str) -> None:
        for state in states[costs == np.inf]:
            where = self.schema.states.named(state)
            raise InputError(
                "states", f"at {where}, {which} gives NaN or infinity; narrow the grid"
            )

    def checked_values(self, result: Result) -> Array:
        if result.values.shape != self.shape:
            raise InputError("result", f"expected values of this grid's shape, {self.shape}")
        return result.values


def obstacle(model: Model) -> str | None:
    """Say why a problem cannot be put on a grid, if so."""
    schema = model.schema
    if schema.states.size > MOST_STATES:
        return f"it has {schema.states.size} states, and a grid takes up to {MOST_STATES}"
    if schema.uses_previous_action:
        return "`change` and `max_change` depend on earlier steps; make the last action a state"
    if any(limit.hard and limit.equality and not limit.at_end for limit in schema.limits):
        return "it requires an equality, which a search over the actions cannot meet"
    return None


def _equations(model: Model, *given: Array) -> ca.Function:
    """(x, u) → the next state, the cost, and how far hard limits are broken, as the MPC sees it."""
    x, u, *_ = model.stage_cost.sx_in()
    following = model.dynamics(x, u, *given)
    now, then = (model.limits(state, u, u, *given) for state in (x, following))
    breach = ca.if_else(ca.sumsqr(following) < np.inf, 0, np.inf)
    for i, limit in enumerate(model.schema.limits):
        if limit.hard and not limit.at_end:
            breach += ca.fmax(0, (then if limit.on_state else now)[i] - 1e-9)
    cost = ca.sum1(ca.vertcat(ca.SX(0), model.stage_cost(x, u, u, *given)))
    return ca.Function("grid", [x, u], [following, cost, breach])
