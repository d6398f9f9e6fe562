"""Check a problem's named parts as they are added, against those that it has already."""

from collections.abc import Container, Mapping
from typing import Any

import casadi as ca

from mpcloop.problem import arguments as check
from mpcloop.problem.declarations import Declarations, Parameter, Variable
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.schema import Learnable, Role


def new_name(d: Declarations, name: str) -> str:
    taken = d.states | d.actions | d.forecasts | d.constants | d.parameters | d.disturbances
    if check.part_name(name) in taken:
        raise ProblemError(f"the name {name!r} is declared twice")
    return name


def stage_names(d: Declarations) -> set[str]:
    """Stage costs and limits share their names, as both label terms of the plant's cost."""
    return {*d.costs, *(row.name for row in d.relations)}


def check_term_name(name: str, taken: Container[str]) -> None:
    if check.part_name(name) in taken:
        raise ProblemError(f"the name {name!r} is given to two costs or limits")


def by_name(named: Any, keywords: dict[str, Any], kind: str) -> dict[str, Any]:
    """Join a call's keywords with its dict, which is for names that are not identifiers."""
    if named is not None and not isinstance(named, Mapping):
        raise ProblemError(f"give each {kind} a name: write NAME=..., or pass a dict by name")
    return {**(named or {}), **keywords}


def variable(d: Declarations, name: str, size: int | None) -> Variable:
    shape = check.vector_shape(size, repr(new_name(d, name)))
    return Variable(ca.SX.sym(name, *shape), shape)


def learnable(d: Declarations, name: str, value: Any, bounds: Any, tune: bool) -> Parameter:
    part = f"learnable {new_name(d, name)!r}"
    initial = check.array(value, part)
    if initial.ndim > 2 or not initial.size:
        raise ProblemError(f"{part} must be a number, a vector or a matrix")
    lower, upper = check.fixed_bounds(bounds, initial.shape, part)
    check.check_inside(initial.ravel(), lower, upper, part)
    symbol, role = ca.SX.sym(name, *initial.shape), Learnable(Role.DECLARED, tune)
    return Parameter(symbol, initial.shape, initial.flatten(), lower, upper, role)


def state_size(d: Declarations, name: str) -> int:
    if name not in d.states:
        raise ProblemError(f"{name!r} is not a state; the states are {', '.join(d.states)}")
    return d.states[name].symbol.numel()


def dynamics(d: Declarations, named: Any, keywords: dict[str, Any]) -> dict[str, ca.SX]:
    checked = {}
    for name, value in by_name(named, keywords, "state's dynamics").items():
        part = f"the dynamics of {name!r}"
        if name in d.steps or name in d.rates:
            raise ProblemError(f"state {name!r} is given dynamics twice")
        checked[name] = check.expression(value, part, state_size(d, name))
        if isinstance(value, ca.SX) and not value.is_vector():
            raise ProblemError(
                f"{part} are a matrix, and its order would be a guess; write casadi.vec(...) if "
                "the state is by columns, as casadi.reshape reads it"
            )
    return checked


def costs(named: Any, keywords: dict[str, Any], taken: Container[str]) -> dict[str, ca.SX]:
    checked = {}
    for name, value in by_name(named, keywords, "cost").items():
        check_term_name(name, taken)
        checked[name] = check.expression(value, f"cost {name!r}", 1)
    return checked
