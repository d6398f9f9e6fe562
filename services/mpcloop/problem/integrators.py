"""From time derivatives to the next state."""

from collections.abc import Callable

import casadi as ca

from mpcloop.problem import arguments as check
from mpcloop.problem.declarations import Declarations, Integration
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.implicit import lobatto
from mpcloop.problem.symbols import column

Rate = Callable[[ca.SX], ca.SX]


def rk4(rate: Rate, x: ca.SX, dt: float) -> ca.SX:
    k1 = rate(x)
    k2 = rate(x + dt / 2 * k1)
    k3 = rate(x + dt / 2 * k2)
    k4 = rate(x + dt * k3)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


METHODS = {"rk4": rk4, "implicit": lobatto}


def declare_integration(d: Declarations, method: str, substeps: int) -> Integration:
    if d.dt is None:
        raise ProblemError("ode() needs the length of a step: Problem(..., dt=...)")
    if not isinstance(method, str) or method not in METHODS:
        raise ProblemError(f"unknown method {method!r}; expected one of {', '.join(METHODS)}")
    integration = Integration(method, check.count(substeps, "substeps"))
    if d.integration not in (None, integration):
        raise ProblemError("all ode() calls must give the same method and substeps")
    return integration


def next_state(d: Declarations) -> ca.SX:
    """States with discrete dynamics are held while the others are integrated."""
    following = dict(d.steps)
    if d.integration and d.dt and d.rates:
        symbols = [d.states[name].symbol for name in d.rates]
        start, rates = column(symbols), column(list(d.rates.values()))
        x, advance = start, METHODS[d.integration.method]
        for _ in range(d.integration.substeps):
            x = advance(
                lambda at: ca.substitute(rates, start, at), x, d.dt / d.integration.substeps
            )
        offset = 0
        for name, symbol in zip(d.rates, symbols, strict=True):
            following[name] = x[offset : offset + symbol.numel()]
            offset += symbol.numel()
    return column([following[name] for name in d.states])
