"""Small helpers for CasADi expressions."""

import casadi as ca


def column(parts: list) -> ca.SX:
    """Join scalars and columns into one dense column, which may be empty."""
    return ca.densify(ca.vertcat(ca.SX(0, 1), *parts))


def held(expression: ca.SX) -> set[int]:
    """Identify the symbols in an expression. Unlike `casadi.depends_on`, this sees into `calls`."""
    return {symbol.element_hash() for symbol in ca.symvar(ca.SX(expression))}


def holds(expression: ca.SX, symbols: ca.SX) -> bool:
    return not held(expression).isdisjoint(held(symbols))
