"""`Estimator`: one pure step, (measurement, last action, last estimate, θ) → estimate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.control.estimation.horizon import estimation_problem
from mpcloop.control.estimation.sliding import Slider
from mpcloop.control.estimation.solver import WindowSolver
from mpcloop.control.estimation.window import Window
from mpcloop.control.situation import Situation
from mpcloop.engine import Solution, Status, vectorize
from mpcloop.engine.arrays import NOTHING
from mpcloop.problem import Array, InputError, Model, Problem, ProblemError


@dataclass(slots=True)
class Estimate:
    """In a batch, each field has a leading axis."""

    state: Array  # always inside its bounds; the model's prediction where the solve failed
    window: Array  # all that the next step needs
    solution: Solution | None = None  # of the estimator's own problem: status, iterations
    dstate_dtheta: Array | None = None  # (states, θ), with the last estimate held fixed

    def __getitem__(self, plants: Any) -> "Estimate":
        """Pick what some plants of a batch need for their next step."""
        return Estimate(self.state[plants], self.window[plants])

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
        self.solver = WindowSolver(estimation_problem(self.window))
        self._slide = Slider(self.window)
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
        window, known = self._slide(*inputs)
        rows = layout.rows(window)
        states = rows[..., layout.row.slices["state"]]
        start = np.zeros((*window.shape[:-1], layout.states))
        problem = Situation(start, rows, known, None, now.constants, now.due, now.threads)
        solution = problem.solve(self.solver, gradients=gradients)
        slopes = self._slopes(problem, solution, inputs) if gradients else None

        solved = solution.ok is True or np.all(solution.ok)
        states += solution.states if solved else self._mend(problem, solution, window)
        if self._bounded:
            states.clip(self._sensors.lower, self._sensors.upper, out=states)
        return Estimate(states[..., -1, :].copy(), window, solution, slopes)

    def skip(self, now: Situation, last: Estimate) -> Estimate:
        """Pass one step of which nothing is known but the action before it."""
        window, _ = self._slide(*self._inputs(now, last))
        return Estimate(self.window.column(window, "state")[..., -1, :], window)

    def _inputs(self, now: Situation, last: Estimate | None) -> tuple[Array, ...]:
        schema = self.schema
        return (
            np.zeros(self.window.size) if last is None else last.window,
            now.state,
            schema.guess if now.previous is None else now.previous,
            NOTHING if now.forecast is None else now.forecast[..., 0, :],
            schema.theta_initial if now.theta is None else now.theta,
            NOTHING if now.constants is None else now.constants,
        )

    def _mend(self, problem: Situation, solution: Solution, window: Array) -> Array:
        """Fall back on the least breach of the bounds, or else on the model's prediction."""
        others = [problem.solve(self.solver.relaxed())] if self._bounded else []
        change, failed = np.zeros_like(solution.states), solution.status != Status.DEADLINE
        for found in (*others, solution):
            change = np.where(np.asarray(found.ok)[..., None, None], found.states, change)
            failed &= np.logical_not(found.ok)
        self.window.column(window, "failed")[..., -1, 0] = failed
        return change

    def _slopes(self, problem: Situation, solution: Solution, inputs: tuple[Array, ...]) -> Array:
        rows = self.solver.last_state_by_theta(solution, problem)
        direct, belief = rows[..., : self.schema.theta.size], rows[..., self.schema.theta.size :]
        last, reading, *others = inputs
        seen = reading == reading
        through = self._through_belief(last, seen, np.where(seen, reading, 0.0), *others, belief)
        return (direct + through).swapaxes(0, -2).copy()

    @cached_property
    def _through_belief(self) -> Callable:
        inputs, seed = self._slide.function.sx_in(), ca.SX.sym("seed", self.window.head)
        belief = self._slide.function(*inputs)[: self.window.head]
        by_theta = ca.jacobian(belief, inputs[-2]).T @ seed
        return vectorize(ca.Function("through_belief", [*inputs, seed], [ca.densify(by_theta)]))
