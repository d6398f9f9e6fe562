"""`Problem`: the words in which a user states one stage of an optimal control problem."""

from collections.abc import Mapping
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem import parts
from mpcloop.problem.actions import declare_action, move_of
from mpcloop.problem.declarations import WINDOW, Declarations, State, Variable
from mpcloop.problem.disturbances import declare_disturbance
from mpcloop.problem.errors import ProblemError, as_problem_error
from mpcloop.problem.fields import checked_discount
from mpcloop.problem.freeze import freeze
from mpcloop.problem.integrators import declare_integration
from mpcloop.problem.limits import declare_limit
from mpcloop.problem.model import Model
from mpcloop.problem.past import delayed, past_last
from mpcloop.problem.prediction import declare_prediction, freeze_prediction
from mpcloop.problem.sensors import declare_estimation, declare_measurements


class Problem:
    """Minimise γ^N T(x_N) + Σ γ^k L(x_k, u_k, p_k) over `horizon` steps of length `dt`."""

    def __init__(
        self, name: str, horizon: int, dt: float | None = None, discount: float = 1.0
    ) -> None:
        with as_problem_error():
            self._declared = Declarations(
                check.problem_name(name),
                check.count(horizon, "horizon"),
                None if dt is None else check.positive(dt, "dt"),
                checked_discount(discount),
            )
        self._model: Model | None = None

    @property
    def name(self) -> str:
        return self._declared.name

    @property
    def declared(self) -> Declarations:
        """What has been stated so far, for helpers that derive terms from it. Do not change it."""
        return self._declared

    def build(self) -> Model:
        """Check the whole problem and freeze it. `Solver` and `Loop` do this themselves."""
        if self._model is None:
            d = self._declared
            self._model = freeze_prediction(d, d.prediction) if d.prediction else freeze(d)
        return self._model

    def state(self, name: str, size: int | None = None, periodic: bool = False) -> ca.SX:
        """Declare a state. A periodic one is an angle in radians."""
        d, new = self._edit(), parts.variable(self._declared, name, size)
        symbol = _added(d.states, name, State(new.symbol, new.shape, periodic))
        past_last(d)
        return symbol

    def action(
        self,
        name: str,
        size: int | None = None,
        bounds: Any = None,
        max_change: Any = None,
        explore: Any = None,
        guess: Any = None,
        safe: Any = None,
        values: Any = None,
    ) -> ca.SX:
        """Declare an action. Its bounds may hold forecasts, constants and learnables.

        With `values` it is discrete: each entry takes one of them.
        """
        d, options = self._edit(), (bounds, max_change, explore, guess, safe, values)
        return _added(
            d.actions, name, declare_action(name, parts.variable(d, name, size), *options)
        )

    def forecast(self, name: str, size: int | None = None) -> ca.SX:
        """Declare an input that the plant gives for every stage."""
        return _added(self._edit().forecasts, name, parts.variable(self._declared, name, size))

    def constant(self, name: str, size: int | None = None) -> ca.SX:
        """Declare a value that each plant gives once, and that is never learned."""
        return _added(self._edit().constants, name, parts.variable(self._declared, name, size))

    def learnable(self, name: str, value: Any, bounds: Any = None, tune: bool = True) -> ca.SX:
        """Declare a part of θ: a number, a vector or a matrix. `tune=False` only fits it."""
        d = self._edit()
        return _added(d.parameters, name, parts.learnable(d, name, value, bounds, tune))

    def disturbance(
        self,
        name: str,
        values: Any = None,
        weights: Any = None,
        branch_steps: int = 1,
        branches: int | None = None,
    ) -> ca.SX:
        """Declare an input that takes one of `values` in each of the first steps, then its mean.

        With `branches` instead, the learner fits that many values and weights to its errors.
        """
        d, options = self._edit(), (values, weights, branch_steps, branches)
        return _added(
            d.disturbances, name, declare_disturbance(d, parts.new_name(d, name), *options)
        )

    def noise(
        self, named: Mapping[str, Any] | None = None, /, feedback: Any = None, **deviations: Any
    ) -> None:
        """Give the deviation of each step's noise by state, for limits with a probability."""
        d = self._edit()
        for name, value in parts.by_name(named, deviations, "deviation").items():
            size = parts.state_size(d, name)
            d.noise[name] = check.expression(value, f"the noise of {name!r}", size, repeat=True)
        if feedback is not None:
            d.feedback = np.atleast_2d(check.array(feedback, "the feedback"))

    def change(self, action: ca.SX) -> ca.SX:
        """Return an action's move since the step before; zero where that one is unknown."""
        return move_of(self._declared, check.expression(action, "the argument of change()"))

    def past(self, symbol: ca.SX, steps: int = 1) -> ca.SX:
        """Return the value, `steps` steps earlier, of an expression in states and actions."""
        expression = check.expression(symbol, "the argument of past()")
        return delayed(self._edit(), expression, check.count(steps, "the steps of past()"))

    def step(self, named: Mapping[str, Any] | None = None, /, **next_states: Any) -> None:
        """Give states their next values."""
        d = self._edit()
        d.steps |= parts.dynamics(d, named, next_states)

    def ode(
        self,
        named: Mapping[str, Any] | None = None,
        /,
        method: str = "rk4",
        substeps: int = 1,
        **rates: Any,
    ) -> None:
        """Give states their time derivatives, integrated over `dt` with the action held."""
        d, integration = self._edit(), declare_integration(self._declared, method, substeps)
        d.rates |= parts.dynamics(d, named, rates)
        d.integration = integration

    def predict(self, past: int, quantile: Any = None, inputs: Any = None) -> None:
        """Give the states that have no dynamics a multi-step linear predictor, fitted from data.

        It sees `past` steps of them and of the actions, the plan, and the forecasts in `inputs`.
        """
        self._edit().prediction = declare_prediction(past, quantile, inputs)

    def cost(self, named: Mapping[str, Any] | None = None, /, **terms: Any) -> None:
        """Add named costs at stages 0..N−1."""
        d = self._edit()
        d.costs |= parts.costs(named, terms, parts.stage_names(d))

    def terminal_cost(self, named: Mapping[str, Any] | None = None, /, **terms: Any) -> None:
        """Add named costs at stage N."""
        d = self._edit()
        d.terminal_costs |= parts.costs(named, terms, d.terminal_costs)

    def objective(self, expression: Any) -> None:
        """State the stage cost that learning minimises, where it differs from the MPC's."""
        self._edit().objective = check.expression(expression, "the objective", 1)

    def require(
        self, name: str, *relations: Any, at: str | None = None, probability: float | None = None
    ) -> None:
        """Add a hard limit. With a `probability`, each relation leaves room for the noise."""
        d = self._edit()
        d.relations += declare_limit(d, name, relations, None, at, probability)

    def prefer(self, name: str, *relations: Any, penalty: Any, at: str | None = None) -> None:
        """Add a soft limit: each unit by which a relation is broken costs `penalty`."""
        if penalty is None:
            raise ProblemError(f"limit {name!r} needs a penalty; a hard one is made by require()")
        d = self._edit()
        d.relations += declare_limit(d, name, relations, penalty, at, None)

    def measure(
        self, named: Mapping[str, Any] | None = None, /, *, noise: Any, **measured: Any
    ) -> None:
        """Declare sensors, which plants then send instead of the state. `noise` is a deviation."""
        declare_measurements(self._edit(), parts.by_name(named, measured, "measurement"), noise)

    def estimator(
        self,
        *,
        process_noise: Mapping[str, Any] | None = None,
        initial: Mapping[str, Any] | None = None,
        uncertainty: Mapping[str, Any] | None = None,
        bounds: Mapping[str, Any] | None = None,
        window: int = WINDOW,
        offset_free: bool = False,
    ) -> None:
        """Say, by state, what the estimator assumes. `offset_free` adds disturbances as states."""
        self._edit().estimation = declare_estimation(
            window,
            offset_free,
            process_noise=process_noise,
            initial=initial,
            uncertainty=uncertainty,
            bounds=bounds,
        )

    def steady_state(self, state: Any, action: Any, forecast: Any = None) -> None:
        """Name the point at which the plant should rest. Stability is checked there."""
        self._edit().steady_state = state, action, forecast

    def learn_corrections(self) -> None:
        """Add a model bias, back-offs and quadratic cost terms to θ, all starting at zero."""
        self._edit().corrections = True

    def _edit(self) -> Declarations:
        self._model = None
        return self._declared


def _added(declared: dict, name: str, variable: Variable) -> ca.SX:
    """Return a copy of the symbol: an `SX` is mutable, and `x[0] = ...` must not redeclare x."""
    declared[name] = variable
    return ca.SX(variable.symbol)
