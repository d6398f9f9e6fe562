"""The history of `problem.past`, for plants that send only their present state."""

import numpy as np

from mpcloop.control.decision import Memory
from mpcloop.problem import Array
from mpcloop.problem.history import History


def with_history(history: History, sent: Array, memory: Memory, previous: Array | None) -> Array:
    """Return the whole state. Over steps that went unobserved, it is taken to have moved evenly."""
    last = history.complete(sent) if memory.state is None else memory.state
    if previous is None:
        previous = history.guess if memory.state is None else np.nan * history.guess
    if memory.unobserved is not None:
        between = np.linspace(last[history.sent], sent, len(memory.unobserved) + 2)[1:-1]
        for state, action in zip(between, memory.unobserved, strict=True):
            last = history.complete(state, history.following(last, action))
    return history.complete(sent, history.following(last, previous))
