"""An action's options, and its move."""

from typing import Any

import casadi as ca
import numpy as np

from mpcloop.problem import arguments as check
from mpcloop.problem.declarations import Action, Declarations, Variable
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.fields import Array
from mpcloop.problem.symbols import held


def declare_action(
    name: str,
    variable: Variable,
    bounds: Any,
    max_change: Any,
    explore: Any,
    guess: Any,
    safe: Any,
    values: Any,
) -> Action:
    part, size, shape = f"action {name!r}", variable.symbol.numel(), variable.shape
    if values is not None:
        values = np.unique(check.array(values, f"the values of {part}"))
        if len(values) < 2 or bounds is not None or explore is not None:
            raise ProblemError(f"discrete {part} takes two or more values, no bounds, no explore")
        bounds = values[0], values[-1]
    lower, upper = (
        check.expression(bound, f"a bound of {part}", size, repeat=True)
        for bound in check.pair(bounds, part)
    )
    known = check.constant_entries(lower, -np.inf), check.constant_entries(upper, np.inf)
    check.check_order(*known, part)

    def amount(value: Any, word: str, default: float) -> Array:
        given = default if value is None else value
        amounts = check.spread(given, shape, f"{word} of {part}", infinite=default == np.inf)
        check.check_inside(amounts, np.zeros(size), np.full(size, np.inf), f"{word} of {part}")
        return amounts

    def point(value: Any, word: str) -> Array | None:
        if value is None:
            return None
        entries = check.spread(value, shape, f"the {word} value of {part}")
        check.check_inside(entries, *known, f"the {word} value of {part}")
        if values is not None and not np.isin(entries, values).all():
            raise ProblemError(f"the {word} value of {part} is not one of its values")
        return entries

    if values is not None and guess is safe is None:
        guess = values[np.abs(values).argmin()]
    return Action(
        variable.symbol,
        shape,
        change=ca.SX.sym(f"change({name})", size),
        lower=lower,
        upper=upper,
        max_change=amount(max_change, "max_change", np.inf),
        explore=amount(explore, "explore", 0.0),
        guess=point(guess, "guess"),
        safe=point(safe, "safe"),
        values=values,
    )


def move_of(d: Declarations, action: ca.SX) -> ca.SX:
    if not {entry.element_hash() for entry in action.nonzeros()} <= held(d.u):
        raise ProblemError("change() takes an action of this problem, or entries of one")
    return ca.substitute(action, d.u, d.change)
