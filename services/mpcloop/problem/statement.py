"""`Problem`: the words in which a user states one stage of an optimal control problem."""

from collections.abc import Mapping
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem.actions import declare_action
from mpcloop.problem.declarations import (
    WINDOW,
    Declarations,
    Integration,
    Parameter,
    State,
    Variable,
)
from mpcloop.problem.disturbances import declare_disturbance
from mpcloop.problem.errors import ProblemError, as_problem_error
from mpcloop.problem.fields import checked_discount
from mpcloop.problem.freeze import freeze
from mpcloop.problem.integrators import METHODS
from mpcloop.problem.limits import declare_limit
from mpcloop.problem.model import Model
from mpcloop.problem.past import delayed, past_last
from mpcloop.problem.prediction import declare_prediction, freeze_prediction
from mpcloop.problem.schema import Learnable, Role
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
        variable = self._variable(name, size)
        self._edit().states[name] = State(variable.symbol, variable.shape, periodic)
        past_last(self._declared)
        return variable.symbol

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
        options = bounds, max_change, explore, guess, safe, values
        self._edit().actions[name] = declare_action(name, self._variable(name, size), *options)
        return self._declared.actions[name].symbol

    def forecast(self, name: str, size: int | None = None) -> ca.SX:
        """Declare an input that the plant gives for every stage."""
        variable = self._edit().forecasts[name] = self._variable(name, size)
        return variable.symbol

    def constant(self, name: str, size: int | None = None) -> ca.SX:
        """Declare a value that each plant gives once, and that is never learned."""
        variable = self._edit().constants[name] = self._variable(name, size)
        return variable.symbol

    def learnable(self, name: str, value: Any, bounds: Any = None, tune: bool = True) -> ca.SX:
        """Declare a part of θ: a number, a vector or a matrix. `tune=False` only fits it."""
        part = f"learnable {self._new_name(name)!r}"
        initial = check.array(value, part)
        if initial.ndim > 2 or not initial.size:
            raise ProblemError(f"{part} must be a number, a vector or a matrix")
        lower, upper = (
            check.spread(bound, initial.shape, f"a bound of {part}", infinite=True)
            for bound in check.pair(bounds, part)
        )
        check.check_order(lower, upper, part)
        check.check_inside(initial.ravel(), lower, upper, part)
        symbol = ca.SX.sym(name, *initial.shape)
        self._edit().parameters[name] = Parameter(
            symbol, initial.shape, initial.flatten(), lower, upper, Learnable(Role.DECLARED, tune)
        )
        return symbol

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
        options = values, weights, branch_steps, branches
        declared = declare_disturbance(self._edit(), self._new_name(name), *options)
        self._declared.disturbances[name] = declared
        return declared.symbol

    def noise(
        self, named: Mapping[str, Any] | None = None, /, feedback: Any = None, **deviations: Any
    ) -> None:
        """Give the deviation of each step's noise by state, for limits with a probability."""
        d = self._edit()
        for name, value in {**(named or {}), **deviations}.items():
            size = self._state(name).symbol.numel()
            d.noise[name] = check.expression(value, f"the noise of {name!r}", size, repeat=True)
        if feedback is not None:
            d.feedback = np.atleast_2d(check.array(feedback, "the feedback"))

    def change(self, action: ca.SX) -> ca.SX:
        """Return an action's move since the step before; zero where that one is unknown."""
        d, action = self._declared, check.expression(action, "the argument of change()")
        actions = {entry.element_hash() for entry in d.u.nonzeros()}
        if any(entry.element_hash() not in actions for entry in action.nonzeros()):
            raise ProblemError("change() takes an action of this problem, or entries of one")
        return ca.substitute(action, d.u, d.change)

    def past(self, symbol: ca.SX, steps: int = 1) -> ca.SX:
        """Return the value, `steps` steps earlier, of an expression in states and actions."""
        expression = check.expression(symbol, "the argument of past()")
        return delayed(self._edit(), expression, check.count(steps, "the steps of past()"))

    def step(self, named: Mapping[str, Any] | None = None, /, **next_states: Any) -> None:
        """Give states their next values."""
        self._edit().steps.update(self._dynamics({**(named or {}), **next_states}))

    def ode(
        self,
        named: Mapping[str, Any] | None = None,
        /,
        method: str = "rk4",
        substeps: int = 1,
        **rates: Any,
    ) -> None:
        """Give states their time derivatives, integrated over `dt` with the action held."""
        if self._declared.dt is None:
            raise ProblemError("ode() needs the length of a step: Problem(..., dt=...)")
        if method not in METHODS:
            raise ProblemError(f"unknown method {method!r}; expected one of {', '.join(METHODS)}")
        integration = Integration(method, check.count(substeps, "substeps"))
        if self._declared.integration not in (None, integration):
            raise ProblemError("all ode() calls must give the same method and substeps")
        self._edit().rates.update(self._dynamics({**(named or {}), **rates}))
        self._declared.integration = integration

    def predict(self, past: int, quantile: Any = None, inputs: Any = None) -> None:
        """Give the states that have no dynamics a multi-step linear predictor, fitted from data.

        It sees `past` steps of them and of the actions, the plan, and the forecasts in `inputs`.
        """
        self._edit().prediction = declare_prediction(past, quantile, inputs)

    def cost(self, named: Mapping[str, Any] | None = None, /, **terms: Any) -> None:
        """Add named costs at stages 0..N−1."""
        self._edit().costs.update(self._terms(named, terms, self._cost_names()))

    def terminal_cost(self, named: Mapping[str, Any] | None = None, /, **terms: Any) -> None:
        """Add named costs at stage N."""
        self._edit().terminal_costs.update(
            self._terms(named, terms, set(self._declared.terminal_costs))
        )

    def objective(self, expression: Any) -> None:
        """State the stage cost that learning minimises, where it differs from the MPC's."""
        self._edit().objective = check.expression(expression, "the objective", 1)

    def require(
        self, name: str, *relations: Any, at: str | None = None, probability: float | None = None
    ) -> None:
        """Add a hard limit. With a `probability`, each relation leaves room for the noise."""
        self._limit(name, relations, None, at, probability)

    def prefer(self, name: str, *relations: Any, penalty: Any, at: str | None = None) -> None:
        """Add a soft limit: each unit by which a relation is broken costs `penalty`."""
        if penalty is None:
            raise ProblemError(f"limit {name!r} needs a penalty; a hard one is made by require()")
        self._limit(name, relations, penalty, at, None)

    def measure(
        self, named: Mapping[str, Any] | None = None, /, *, noise: Any, **measured: Any
    ) -> None:
        """Declare sensors, which plants then send instead of the state. `noise` is a deviation."""
        declare_measurements(self._edit(), {**(named or {}), **measured}, noise)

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

    def _new_name(self, name: str) -> str:
        d = self._declared
        if (
            check.part_name(name)
            in d.states | d.actions | d.forecasts | d.constants | d.parameters | d.disturbances
        ):
            raise ProblemError(f"the name {name!r} is declared twice")
        return name

    def _variable(self, name: str, size: int | None) -> Variable:
        shape = check.vector_shape(size, repr(self._new_name(name)))
        return Variable(ca.SX.sym(name, *shape), shape)

    def _state(self, name: str) -> State:
        states = self._declared.states
        if name not in states:
            raise ProblemError(f"{name!r} is not a state; the states are {', '.join(states)}")
        return states[name]

    def _dynamics(self, given: dict[str, Any]) -> dict[str, ca.SX]:
        d, checked = self._declared, {}
        for name, value in given.items():
            if name in d.steps or name in d.rates:
                raise ProblemError(f"state {name!r} is given dynamics twice")
            size = self._state(name).symbol.numel()
            checked[name] = check.expression(value, f"the dynamics of {name!r}", size)
        return checked

    def _cost_names(self) -> set[str]:
        return {*self._declared.costs, *(r.name for r in self._declared.relations)}

    def _terms(self, named: Any, terms: dict[str, Any], taken: set[str]) -> dict[str, ca.SX]:
        if named is not None and not isinstance(named, Mapping):
            raise ProblemError("give each cost a name, as in cost(energy=...)")
        checked = {}
        for name, value in {**(named or {}), **terms}.items():
            if check.part_name(name) in taken:
                raise ProblemError(f"the name {name!r} is given to two costs or limits")
            checked[name] = check.expression(value, f"cost {name!r}", 1)
        return checked

    def _limit(self, name: str, *options: Any) -> None:
        if check.part_name(name) in self._cost_names():
            raise ProblemError(f"the name {name!r} is given to two costs or limits")
        self._edit().relations += declare_limit(name, *options)
