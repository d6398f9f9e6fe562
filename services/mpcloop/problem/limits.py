"""Turn the relations of a `require` or a `prefer` into rows."""

from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem.declarations import Declarations, Relation
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.parts import check_term_name, stage_names


def declare_limit(
    d: Declarations,
    name: str,
    relations: tuple,
    penalty: Any,
    at: str | None,
    probability: float | None,
) -> list[Relation]:
    check_term_name(name, stage_names(d))
    part = f"limit {name!r}"
    if at not in (None, "end"):
        raise ProblemError(f"{part}: `at` can only be 'end', not {at!r}")
    if not relations:
        raise ProblemError(f"{part} has no relation")
    rows = [row for relation in relations for row in _rows(relation, part)]
    if probability is not None:
        if not 0.5 <= check.positive(probability, f"the probability of {part}") < 1:
            raise ProblemError(f"the probability of {part} must be at least 0.5, and below 1")
        if any(equality for _, equality in rows):
            raise ProblemError(f"{part} is an equality, which cannot have a probability")
    penalties = [None] * len(rows)
    if penalty is not None:
        given = check.expression(penalty, f"the penalty of {part}", len(rows), repeat=True)
        if (check.constant_entries(given, 1.0) <= 0).any():
            raise ProblemError(f"the penalty of {part} must be above 0")
        penalties = given.nonzeros()
    return [
        Relation(name, h, equality, price, at == "end", probability)
        for (h, equality), price in zip(rows, penalties, strict=True)
        if h is not None
    ]


def _rows(relation: Any, part: str) -> list[tuple[ca.SX | None, bool]]:
    """Return (h, is an equality) for each entry of `a <= b`, `a >= b` or `a == b`.

    h is None where it always holds. Such an entry keeps its place, as a penalty has one for it.
    """
    if isinstance(relation, bool | np.bool_):
        raise ProblemError(f"{part} compares plain numbers; use the problem's symbols")
    return [_row(entry, part) for entry in ca.vertsplit(check.expression(relation, part))]


def _row(entry: ca.SX, part: str) -> tuple[ca.SX | None, bool]:
    if entry.is_one():  # CasADi has proved it, as with x**2 >= 0
        return None, False
    if entry.is_zero():
        raise ProblemError(f"{part} can never hold")
    if entry.op() not in (ca.OP_LE, ca.OP_EQ):
        raise ProblemError(f"{part} must be a relation made with <=, >= or ==")
    left, right, equality = entry.dep(0), entry.dep(1), entry.is_op(ca.OP_EQ)
    unbounded = not equality and (left.is_minus_inf() or right.is_inf())
    return None if unbounded else left - right, equality
