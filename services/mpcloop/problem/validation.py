"""Faults that show only once the whole problem is there."""

import math
from functools import partial

import casadi as ca

from mpcloop.problem.declarations import Declarations
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.symbols import column, holds


def validate(d: Declarations) -> None:
    for kind, declared in (("state", d.states), ("action", d.actions)):
        if not declared:
            raise ProblemError(f"problem {d.name!r} has no {kind}")
    for name in d.states:
        if name not in d.steps and name not in d.rates:
            raise ProblemError(f"state {name!r} has no dynamics; give it in step() or ode()")
    if d.disturbances and any(action.values is not None for action in d.actions.values()):
        raise ProblemError("discrete actions cannot be combined with a disturbance tree")

    given = column([d.p, d.c, d.theta])
    at_end = column([given, d.x])
    dynamic = column([at_end, d.u, d.w])
    anything = column([dynamic, d.change])
    check = partial(check_part, d)

    for name, action in d.actions.items():
        check(column([action.lower, action.upper]), f"a bound of action {name!r}", given, True)
    for name, expression in (d.steps | d.rates).items():
        check(expression, f"the dynamics of {name!r}", dynamic)
    for name, w in d.disturbances.items():
        check(w.values, f"the values of disturbance {name!r}", given)
        check(w.weights, f"the weights of disturbance {name!r}", column([d.c, d.theta]))
    for name, deviation in d.noise.items():
        check(deviation, f"the noise of {name!r}", given)
    for name, expression in d.costs.items():
        check(expression, f"cost {name!r}", anything)
    for name, expression in d.terminal_costs.items():
        check(expression, f"terminal cost {name!r}", at_end)
    if d.objective is not None:
        check(d.objective, "the objective", anything)
    for row in d.relations:
        check(row.h, f"limit {row.name!r}", at_end if row.at_end else anything)
        if not holds(row.h, d.decisions):
            raise ProblemError(f"limit {row.name!r} holds no state and no action")
        if holds(row.h, d.w) and not holds(row.h, d.u):
            raise ProblemError(f"limit {row.name!r} holds a disturbance, so it needs an action")
        if row.penalty is not None:
            check(row.penalty, f"the penalty of limit {row.name!r}", given)


def check_part(
    d: Declarations, expression: ca.SX, part: str, allowed: ca.SX, infinite: bool = False
) -> None:
    _check_symbols(expression, part, allowed, column([d.decisions, d.w, d.p, d.c, d.theta]))
    _check_constants(ca.Function("part", [allowed], [expression]), part, infinite)


def _check_symbols(expression: ca.SX, part: str, allowed: ca.SX, declared: ca.SX) -> None:
    permitted, known = ({e.element_hash() for e in v.nonzeros()} for v in (allowed, declared))
    for symbol in ca.symvar(expression):
        if symbol.element_hash() not in known:
            raise ProblemError(f"{part} uses {symbol.name()!r}, not a symbol of this problem")
        if symbol.element_hash() not in permitted:
            raise ProblemError(f"{part} cannot depend on {symbol.name()!r}")


def _check_constants(function: ca.Function, part: str, infinite: bool) -> None:
    for k in range(function.n_instructions()):
        if function.instruction_id(k) != ca.OP_CONST:
            continue
        value = function.instruction_constant(k)
        if math.isnan(value):
            raise ProblemError(
                f"{part} holds a NaN. Functions from `math` silently give one for a symbol; "
                "use CasADi's, such as casadi.sin"
            )
        if math.isinf(value) and not infinite:
            raise ProblemError(f"{part} holds an infinite constant")
