"""A problem's controller and equations, compiled for many rows at once."""

from collections.abc import Callable
from functools import cached_property

import casadi as ca
import numpy as np

from mpcloop.control import Controller, Decision, Memory
from mpcloop.control.limits import TOLERANCE
from mpcloop.engine import Solver, vectorize
from mpcloop.learning.angles import short_way
from mpcloop.learning.hidden.sensing import Observer
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Indices, checked_discount
from mpcloop.problem.symbols import column

PROBES = 16  # disturbances over which the next stage's cost is averaged


class Equations:
    """`free` indexes the entries of θ that fitting sets: those that the next state depends on.

    `discount` is that of the cost which learning minimises. By default it is the MPC's own.
    """

    def __init__(self, controller: Controller, discount: float | None = None) -> None:
        self.controller, self.model, self.schema = controller, controller.model, controller.schema
        self.discount = self.schema.discount if discount is None else checked_discount(discount)
        movable = self.schema.theta_lower < self.schema.theta_upper
        self.free = np.flatnonzero(self.schema.in_dynamics & movable)
        self._x, self._u, self._previous, self._p, self._theta, self._c = (
            self.model.stage_cost.sx_in()
        )

    def prepare(self) -> None:
        """Compile now, rather than in the first round."""
        _ = self.linearized, self.step, self.expected_cost

    @cached_property
    def linearized(self) -> Callable:
        """(x, u, p, θ, c) → the next state, and its Jacobians by x and by the free entries."""
        inputs = [self._x, self._u, self._p, self._theta, self._c]
        following = self.model.dynamics(*inputs)
        by_state, by_theta = ca.jacobian(following, self._x), ca.jacobian(following, self._free)
        return _compile("linearized", inputs, [following, by_state, by_theta])

    @cached_property
    def step(self) -> Callable:
        """(x, u, previous, p, θ, c, δ) → the next state, the cost terms, the hard limits broken.

        δ shifts the free entries of θ in the dynamics, to first order.
        """
        inputs = [self._x, self._u, self._previous, self._p, self._theta, self._c]
        shift = ca.SX.sym("shift", len(self.free))
        following = self.model.dynamics(self._x, self._u, self._p, self._theta, self._c)
        following += ca.jacobian(following, self._free) @ shift
        rows = self.model.limits(*inputs)
        broken = ca.SX(0)
        for i, limit in enumerate(self.schema.limits):
            if limit.hard and not limit.at_end:
                broken += (ca.fabs(rows[i]) if limit.equality else rows[i]) > TOLERANCE
        outputs = [following, self.model.stage_cost(*inputs), broken]
        return _compile("step", [*inputs, shift], outputs)

    @cached_property
    def expected_cost(self) -> Callable:
        """(x, u, p, θ, c, offsets, odds) → Σ odds·(cost terms at x + offset), over `PROBES` + 1."""
        offsets = ca.SX.sym("offsets", self._x.numel(), PROBES + 1)
        odds = ca.SX.sym("odds", PROBES + 1)
        rest = self._u, self._u, self._p, self._theta, self._c
        terms = self.model.stage_cost(self._x + offsets, *rest) @ odds
        inputs = [self._x, self._u, self._p, self._theta, self._c, ca.vec(offsets), odds]
        return _compile("expected_cost", inputs, [terms])

    @cached_property
    def limits(self) -> Callable:
        return vectorize(self.model.limits)

    @cached_property
    def continuous(self) -> Solver:
        """The solver with any discrete actions free between their values, so that they slope."""
        return Solver(self.model) if self.schema.discrete.any() else self.controller.solver

    def evaluate(self, data: Transitions, theta: Array) -> tuple[Array, Array]:
        """Return the model's error in each next state, and each step's declared cost terms."""
        following, terms, _ = self.step(
            data.state,
            data.action,
            previous_or_same(data.previous_action, data.action),
            data.present,
            theta,
            data.constants,
            np.zeros(len(self.free)),
        )
        return self.difference(data.next_state, following), terms

    def control(self, data: Transitions, rows: Indices, elapsed: int | None = None) -> Callable:
        """Return `Controller.step`, through any sensors, for the logged plants at `rows`.

        With `elapsed`, it is for simulated plants that started there so many steps ago.
        """
        if data.sensing is None:
            return self.controller.step
        return Observer(self.controller, data.sensing[rows], elapsed).step

    def decide(self, data: Transitions, thetas: Array) -> Decision:
        """Run the controller on each logged state with each of P θs: n rows for each θ in turn."""
        tiled = np.tile(np.arange(len(data)), len(thetas))
        rows = data[tiled]
        return self.control(data, tiled)(
            rows.state,
            rows.forecast,
            Memory(rows.previous_action),
            np.repeat(thetas, len(data), axis=0),
            constants=rows.constants,
        )

    def refitted(self, theta: Array, fitted: Array) -> Array:
        """Return θ with the `fitted` model, and all else as it is."""
        modelled = self.schema.in_dynamics | self.schema.in_estimator | self.schema.in_noise
        if predictor := self.model.predictor:
            modelled[predictor.place] = True
        return np.where(modelled, fitted, theta)

    def difference(self, state: Array, other: Array) -> Array:
        """Subtract states, taking the short way round for angles."""
        return short_way(state - other, self.schema.periodic)

    def action_scale(self, data: Transitions) -> Array:
        """Return the size of an ordinary move of each action."""
        span = self.schema.action_upper - self.schema.action_lower
        least = np.maximum(np.where(np.isfinite(span), span / 20, 0), self.schema.explore)
        return np.maximum(data.action.std(axis=0), np.maximum(least, 1e-6))

    @property
    def _free(self) -> ca.SX:
        return column([self._theta[int(i)] for i in self.free])


def previous_or_same(previous: Array, action: Array) -> Array:
    return np.where(np.isnan(previous), action, previous)


def _compile(name: str, inputs: list[ca.SX], outputs: list[ca.SX]) -> Callable:
    return vectorize(ca.Function(name, inputs, [ca.densify(output) for output in outputs]))
