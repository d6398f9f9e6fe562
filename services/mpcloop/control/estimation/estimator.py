"""`Estimator`: one pure step, (measurement, last action, last estimate, θ) → estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.control.estimation.horizon import estimation_problem
from mpcloop.control.estimation.window import Window
from mpcloop.control.situation import Situation
from mpcloop.engine import Solution, Solver, vectorize
from mpcloop.problem import Array, InputError, Model, Problem, ProblemError

NOTHING = np.zeros(0)


@dataclass(slots=True)
class Estimate:
    """In a batch, each field has a leading axis."""

    state: Array  # always inside its bounds; the model's prediction where the solve failed
    window: Array  # all that the next step needs
    solution: Solution | None = None  # its states are the window's, smoothed
    dstate_dtheta: Array | None = None  # (states, θ), with the last estimate held fixed

    @property
    def ok(self) -> Any:
        return self.solution is not None and self.solution.ok


class Estimator:
    """Compiles a problem's moving-horizon estimator. It holds no state, so threads may share it."""

    def __init__(self, problem: Problem | Model) -> None:
        model = problem.build() if isinstance(problem, Problem) else problem
        if model.sensors is None:
            raise ProblemError(
                f"problem {model.schema.name!r} has no measurements to estimate from"
            )
        self.schema, self.window, self._sensors = model.schema, Window(model), model.sensors
        self.solver = Solver(estimation_problem(self.window))
        self._function = self.window.advance()
        self._advance = vectorize(self._function)
        self._bounded = bool(self.solver.schema.limits)

    def prepare(self) -> None:
        """Compile what gradients and failed solves need now, rather than while a plant waits."""
        _ = self._through_belief, self._bounded and self.solver.relaxed()

    def estimate(
        self,
        measurement: Any,
        last: Estimate | None = None,
        applied: Any = None,
        *,
        forecast: Any = None,
        theta: Any = None,
        constants: Any = None,
        gradients: bool = False,
    ) -> Estimate:
        """Estimate the state now, from `last` and the action `applied` since. Missing is None."""
        schema = self.schema
        if last is not None and last.window.shape != (self.window.size,):
            raise InputError("last", "it is the estimate of another problem")
        now = Situation(
            schema.measurements.partial(measurement),
            schema.forecast_rows(forecast),
            schema.theta.vector(theta, schema.theta_initial),
            None if last is None else schema.actions.vector(applied, field="applied"),
            schema.constants.vector(constants),
            None,
            None,
        )
        return self.update(now, last, gradients)

    def update(self, now: Situation, last: Estimate | None, gradients: bool = False) -> Estimate:
        """The same for checked arrays, or a batch of them. `now.state` is the measurement."""
        inputs, layout = self._inputs(now, last), self.window
        window = self._advance(*inputs)
        theta = np.empty((*window.shape[:-1], self.schema.theta.size + layout.head))
        theta[..., : -layout.head], theta[..., -layout.head :] = (
            inputs[-2],
            window[..., : layout.head],
        )
        mean, rows = window[..., : layout.states], layout.rows(window)
        if not np.isfinite(theta.sum() + rows.sum()):
            return self._start_again(now, last, window, gradients)

        problem = Situation(mean, rows, theta, None, now.constants, now.due, now.threads)
        # A warm start saves one iteration, but can hold on to an early, wrong local minimum.
        solution = problem.solve(self.solver, gradients=gradients)
        state = solution.states[..., -1, :]
        if not np.all(solution.ok):
            state = self._mend(problem, solution, window[..., -layout.states :])
        if self._bounded:
            state = np.clip(state, self._sensors.lower, self._sensors.upper)
        slopes = self._slopes(problem, solution, inputs) if gradients else None
        window[..., -layout.states :] = state
        return Estimate(state, window, solution, slopes)

    def skip(self, now: Situation, last: Estimate) -> Estimate:
        """Pass one step of which nothing is known but the action before it."""
        window = self._advance(*self._inputs(now, last))
        return Estimate(window[..., -self.window.states :], window)

    def _inputs(self, now: Situation, last: Estimate | None) -> tuple[Array, ...]:
        seen, schema = now.state == now.state, self.schema
        return (
            np.zeros(self.window.size) if last is None else last.window,
            seen,
            np.where(seen, now.state, 0.0),
            schema.guess if now.previous is None else now.previous,
            NOTHING if now.forecast is None else now.forecast[..., 0, :],
            schema.theta_initial if now.theta is None else now.theta,
            NOTHING if now.constants is None else now.constants,
        )

    def _start_again(
        self, now: Situation, last: Estimate | None, window: Array, gradients: bool
    ) -> Estimate:
        """Forget a past that has led to where the model is undefined."""
        lost = ~np.isfinite(window.sum(axis=-1, keepdims=True))
        if last is None or not (lost * last.window).any():
            raise InputError("measurement", "the estimator cannot start from these inputs")
        return self.update(now, Estimate(last.state, np.where(lost, 0, last.window)), gradients)

    def _mend(self, problem: Situation, solution: Solution, predicted: Array) -> Array:
        state, others = predicted, [problem.solve(self.solver.relaxed())] if self._bounded else []
        for found in (*others, solution):
            state = np.where(np.asarray(found.ok)[..., None], found.states[..., -1, :], state)
        return state

    def _slopes(self, problem: Situation, solution: Solution, inputs: tuple[Array, ...]) -> Array:
        given = {
            "forecast": problem.forecast,
            "theta": problem.theta,
            "constants": problem.constants,
        }
        rows = []
        for i in range(self.window.states):
            seed = np.zeros_like(solution.states)
            seed[..., -1, i] = 1
            product = self.solver.vjp(solution, dstates=seed, threads=problem.threads, **given)
            direct, belief = np.split(product.theta, [self.schema.theta.size], axis=-1)
            rows.append(direct + self._through_belief(*inputs, belief))
        return np.stack(rows, axis=-2)

    @cached_property
    def _through_belief(self) -> Callable:
        inputs, seed = self._function.sx_in(), ca.SX.sym("seed", self.window.head)
        belief = self._function(*inputs)[: self.window.head]
        by_theta = ca.jacobian(belief, inputs[-2]).T @ seed
        return vectorize(ca.Function("through_belief", [*inputs, seed], [ca.densify(by_theta)]))
