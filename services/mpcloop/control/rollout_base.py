"""The base policy for discrete actions: it rounds a relaxed plan, and prices it as the MPC does."""

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.control.rollout import Plans
from mpcloop.control.rollout_rounding import round_plans
from mpcloop.engine import vectorize
from mpcloop.engine.codegen.calling import aligned_zeros
from mpcloop.engine.inputs import Inputs
from mpcloop.problem import Array, Model, RowKind, Stage
from mpcloop.problem.arguments import expression
from mpcloop.problem.symbols import column, holds

SLACK = 1e-8  # by which a limit may be broken
FIRM = 1e6  # a limit on actions alone is never traded for one on states

Policy = Callable[[ca.SX, ca.SX], Any]


class BasePolicy:
    """A `policy` of (state, forecast row) gives the wishes in place of the relaxed plan."""

    def __init__(self, model: Model, policy: Policy | None) -> None:
        program, values, horizon = model.program, model.schema.values, model.schema.horizon
        self._discount, self.follows_policy = program.discount, policy is not None
        self._stage = vectorize(_stage_function(model, policy))
        self._marks = np.c_[program.tree.marks, np.arange(horizon) == horizon - 1]
        self._counts = np.array([0 if row is None else len(row) for row in values])
        self._values = np.zeros((len(values), self._counts.max()))
        for i in np.flatnonzero(self._counts):
            self._values[i, : self._counts[i]] = values[i]
        moving = program.stage.function.numel_in("u") + program.terminal.function.numel_in("u")
        # Otherwise the price needs a solve: for continuous actions or auxiliary variables.
        self.prices = moving == np.count_nonzero(self._counts)
        nobody = Inputs(*(np.zeros((0,) * axes) for axes in (2, 3, 1, 1, 1)))
        self.completer(nobody)(*np.zeros((3, 0, 0)))  # compile now, not while a plant waits

    def completer(self, given: Inputs) -> Callable[[Array, Array, Array], Plans]:
        """Return complete(moves, guide, leans), which fills the NaNs in moves (B, N·nu)."""
        state, memory = np.atleast_2d(given.state), aligned_zeros(self._stage.size)
        forecast = given.forecast.reshape((1,) * (3 - given.forecast.ndim) + given.forecast.shape)
        parameters = [
            np.broadcast_to(v, (len(state), v.shape[-1])) for v in (given.theta, given.constants)
        ]
        # Fresh arrays have one type whatever the caller gave, so numba compiles once.
        inputs = state.copy(), forecast.copy(), np.hstack(parameters).copy()
        tables = self._marks, self._values, self._counts, self._discount, self.follows_policy
        shape = len(state), len(self._marks), len(self._counts)

        def complete(moves: Array, guide: Array, leans: Array) -> Plans:
            cost, breach = np.empty(len(state)), np.empty(len(state))
            arrays = guide.reshape(shape), leans, moves.reshape(shape), cost, breach
            round_plans(self._stage.kernel, memory, *tables, *inputs, *arrays)
            return Plans(moves, cost, breach)

        return complete


def _stage_function(model: Model, policy: Policy | None) -> ca.Function:
    """Return the kernel of `round_plans`. One more mark says which stage is the last."""
    program, schema = model.program, model.schema
    names = "x", "p", "p_next", "marks", "theta", "c"
    given = {name: ca.SX.sym(name, program.stage.function.numel_in(name)) for name in names}
    action, last = ca.SX.sym("u", schema.actions.size), ca.SX.sym("last")
    cost, breach, following = _node(program.stage, action, given, program.discount)
    at_end = given | {"x": following, "p": given["p_next"]}
    end_cost, end_breach, _ = _node(program.terminal, ca.SX(0, 1), at_end, program.discount)
    cost += ca.if_else(last, program.discount * end_cost, 0)
    breach += ca.if_else(last, end_breach, 0)
    move = column([])
    if policy:
        wanted = policy(given["x"][: schema.states.size], given["p"][: schema.forecasts.size])
        move = expression(wanted, "the base policy", action.numel())
    x, p, p_next, marks, theta, c = given.values()
    inputs = ca.vertcat(action, x, p, p_next, marks, last, theta, c)
    return ca.Function("base", [inputs], [ca.densify(ca.vertcat(cost, breach, following, move))])


def _node(stage: Stage, action: ca.SX, given: dict, discount: float) -> tuple[ca.SX, ca.SX, ca.SX]:
    auxiliaries = ca.SX.sym("auxiliaries", stage.function.numel_in("u") - action.numel())
    given = given | {"u": ca.vertcat(action, auxiliaries)}
    following = stage.function(**given)["next"]
    out = stage.function(**given, y=following)
    cost, breach = out["cost"] + given["marks"][0] * out["offset"], ca.SX(0)
    groups = (out["rows"], stage.kinds, 1.0), (out["next_rows"], stage.next_kinds, discount)
    for rows, kinds, weight in groups:
        for i, kind in enumerate(kinds):
            h = ca.fabs(rows[i]) if kind in (RowKind.EQUAL, RowKind.ELASTIC_EQUAL) else rows[i]
            if kind is RowKind.HINGE:
                cost += weight * ca.fmax(0, h)
            elif kind is not RowKind.BOUND and not holds(h, auxiliaries):
                breach += (FIRM if kind is RowKind.FIRM else 1) * ca.fmax(0, h - SLACK)
    return ca.substitute(cost, auxiliaries, ca.SX.zeros(auxiliaries.shape)), breach, following
