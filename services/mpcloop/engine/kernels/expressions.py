"""Operations on CasADi columns that hold for empty ones too, and make short dependency chains."""

from collections.abc import Callable

import casadi as ca

from mpcloop.problem.symbols import column

FACTORS_PER_LOGARITHM = 8  # few enough that their product cannot underflow
GOLDEN_RATIO = 1.618033988749895


def join(*parts: ca.SX) -> ca.SX:
    return column(list(parts))


def only_if(condition: ca.SX, value: ca.SX) -> ca.SX:
    """Unlike a product, this hides a NaN."""
    return ca.if_else(condition, value, 0) if ca.SX(value).numel() else value


def total(values: ca.SX) -> ca.SX:
    return _pairwise(ca.plus, values)


def largest(values: ca.SX) -> ca.SX:
    return _pairwise(ca.fmax, values)


def _pairwise(operation: Callable, values: ca.SX) -> ca.SX:
    """Reduce as a tree, which the processor can overlap."""
    items = [item for item in ca.SX(values).nonzeros() if not item.is_zero()] or [ca.SX(0)]
    while len(items) > 1:
        paired = [operation(a, b) for a, b in zip(items[::2], items[1::2], strict=False)]
        items = paired + items[2 * len(paired) :]
    return items[0]


def head(vector: ca.SX, count: int) -> ca.SX:
    return column(ca.densify(vector).nonzeros()[:count])


def tail(vector: ca.SX, start: int) -> ca.SX:
    return column(ca.densify(vector).nonzeros()[start:])


def symmetric(matrix: ca.SX) -> ca.SX:
    return ca.tril2symm(ca.tril(matrix))


def logarithms(values: ca.SX, wanted: ca.SX) -> ca.SX:
    result, items = ca.SX(0), values.nonzeros()
    for first in range(0, len(items), FACTORS_PER_LOGARITHM):
        product = ca.SX(1)
        for item in items[first : first + FACTORS_PER_LOGARITHM]:
            product *= item
        result += ca.log(ca.if_else(wanted, product, 1))
    return result


def irregular(count: int, phase: ca.SX) -> ca.SX:
    """Numbers of about 1 in size with no pattern that a problem's symmetry could share."""
    turns = ca.DM(range(1, count + 1)) * GOLDEN_RATIO + phase if count else ca.SX(0, 1)
    share = turns - ca.floor(turns) - 0.5
    return share + ca.copysign(0.5, share)
