"""Declare the states behind `problem.past`."""

import casadi as ca
import numpy as np

from mpcloop.problem.declarations import Declarations, Past, fields
from mpcloop.problem.errors import ProblemError
from mpcloop.problem.fields import Array
from mpcloop.problem.history import History
from mpcloop.problem.symbols import column, held

MOST_STEPS = 200


def delayed(d: Declarations, expression: ca.SX, steps: int) -> ca.SX:
    if steps > MOST_STEPS:
        raise ProblemError(f"past() goes back at most {MOST_STEPS} steps, not {steps}")
    present, wanted = column([d.x, d.u]).nonzeros(), held(expression)
    if not wanted or not wanted <= held(column([d.x, d.u, d.theta, d.c])):
        raise ProblemError("past() takes an expression in this problem's states and actions")
    layout = fields("", d.states | d.actions)
    owners = [
        (d.states | d.actions)[n] for n, s in layout.slices.items() for _ in range(s.start, s.stop)
    ]
    old, new = [], []
    for symbol, label, owner in zip(present, layout.labels, owners, strict=True):
        if symbol.element_hash() not in wanted:
            continue
        if isinstance(owner, Past):
            raise ProblemError("past() of a past value: add up the steps in one call")
        earlier = symbol
        for name in (f"{label}.past{k}" for k in range(1, steps + 1)):
            if name not in d.states:
                d.states[name] = Past(
                    ca.SX.sym(name), (), getattr(owner, "periodic", False), symbol
                )
                d.steps[name] = earlier
            elif not isinstance(d.states[name], Past):
                raise ProblemError(f"past() adds the state {name!r}, which is declared already")
            earlier = d.states[name].symbol
        old.append(symbol)
        new.append(earlier)
    return ca.substitute(expression, column(old), column(new))


def past_last(d: Declarations) -> None:
    d.states = dict(sorted(d.states.items(), key=lambda item: isinstance(item[1], Past)))


def is_past(d: Declarations) -> np.ndarray:
    return np.array([isinstance(s, Past) for s in d.states.values() for _ in s.flat.nonzeros()])


def freeze_history(d: Declarations, guess: Array) -> History | None:
    pasts = {name: state for name, state in d.states.items() if isinstance(state, Past)}
    if not pasts:
        return None
    index = {entry.element_hash(): i for i, entry in enumerate(column([d.x, d.u]).nonzeros())}
    return History(
        sent=np.flatnonzero(~is_past(d)),
        places=np.flatnonzero(is_past(d)),
        sources=np.array([index[d.steps[name].element_hash()] for name in pasts]),
        origins=np.array([index[state.origin.element_hash()] for state in pasts.values()]),
        guess=guess,
    )
