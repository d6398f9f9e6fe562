"""The base policy for discrete actions: it rounds a relaxed plan, and prices it as the MPC does."""

from collections.abc import Callable
from typing import Any

import casadi as ca
import numpy as np

from mpcloop.control.rollout.rounding import Rules, Simulation
from mpcloop.engine import vectorize
from mpcloop.engine.inputs import Inputs
from mpcloop.problem import Model, RowKind, Stage
from mpcloop.problem.arguments import expression
from mpcloop.problem.symbols import column, holds

SLACK = 1e-8  # by which a limit may be broken
FIRM = 1e6  # a limit on actions alone is never traded for one on states

Policy = Callable[[ca.SX, ca.SX], Any]


class BasePolicy:
    """A `policy` of (state, forecast row) gives the wishes in place of the relaxed plan."""

    def __init__(self, model: Model, policy: Policy | None) -> None:
        program, values, horizon = model.program, model.schema.values, model.schema.horizon
        stage = vectorize(_stage_function(model, policy))
        marks = np.c_[program.tree.marks, np.arange(horizon) == horizon - 1].astype(float, "C")
        counts = np.array([0 if row is None else len(row) for row in values], np.intp)
        table = np.zeros((len(values), counts.max()))
        for i in np.flatnonzero(counts):
            table[i, : counts[i]] = values[i]
        self.rules = Rules(
            stage.kernel, stage.size, marks, table, counts, float(program.discount), bool(policy)
        )
        moving = program.stage.function.numel_in("u") + program.terminal.function.numel_in("u")
        # Otherwise the price needs a solve: for continuous actions or auxiliary variables.
        self.prices = moving == np.count_nonzero(counts)

    def simulation(self, given: Inputs) -> Simulation:
        # Fresh arrays have one type whatever the caller gave, which the compiled search relies on.
        return Simulation(
            self.rules,
            np.array(given.state, float, order="C", ndmin=2),
            np.array(given.forecast, float, order="C", ndmin=3),
            np.array(given.theta, float, order="C", ndmin=2),
            np.array(given.constants, float, order="C", ndmin=2),
        )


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
    p, p_next = p[: schema.forecasts.size, 0], p_next[: schema.forecasts.size, 0]  # less the bounds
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
