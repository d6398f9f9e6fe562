"""Round plans stage by stage, simulating as it goes.

Each discrete action takes the value nearest to its wish: the guiding plan's move, plus what
rounding has left owing so far. While that breaks a hard limit, the actions that are nearest to
another value move there, wherever that helps.

A lean is what is owed at the start, in steps between values: near ½ rounds up, and near −½ down.
With a lean of NaN nothing is ever owed, which is plain rounding.

The kernel reads (u, x, p, next p, marks, θ, c) and writes (cost, breach, next x, a policy's u).
"""

import numba
import numpy as np

from mpcloop.engine.codegen.calling import call
from mpcloop.engine.codegen.target import LANES
from mpcloop.problem import Array

HELPS = 1e-6  # a smaller gain may only be the relaxed solve's own error
COST, BREACH, NEXT = range(3)

inlined = numba.njit(inline="always", error_model="numpy")


@numba.njit(cache=True, nogil=True, error_model="numpy")
def round_plans(
    kernel: int,
    memory: Array,
    marks: Array,
    values: Array,
    counts: np.ndarray,
    discount: float,
    follows_policy: bool,
    state: Array,
    forecast: Array,
    parameters: Array,
    guide: Array,
    leans: Array,
    moves: Array,
    cost: Array,
    breach: Array,
) -> None:
    """Fill the NaNs in `moves` (B, N, nu) by the best of `leans` (B, K).

    Action i takes the first `counts[i]` of `values[i]`.
    """
    (_, horizon, nu), nx, (_, rows, columns) = moves.shape, state.shape[1], forecast.shape
    slots, at_marks = memory[::LANES], nu + nx + 2 * columns  # one lane is used
    at_parameters = at_marks + marks.shape[1]
    out, node = slots[at_parameters + parameters.shape[1] :], np.zeros(1, np.int64)
    owed, wish, other, regret = np.empty(nu), np.empty(nu), np.empty(nu), np.empty(nu)
    plan = np.empty((horizon, nu))
    for plant in range(len(moves)):
        _put(slots, at_parameters, parameters[plant])
        given, ahead = moves[plant].copy(), forecast[plant % len(forecast)]
        for attempt, lean in enumerate(leans[plant]):
            _put(slots, nu, state[plant])
            for i in range(nu):
                owed[i] = lean * (values[i, 1] - values[i, 0]) if abs(lean) > 0 else 0.0
            total, broken = 0.0, 0.0
            for k in range(horizon):
                _put(slots, nu + nx, ahead[min(k, rows - 1)])
                _put(slots, nu + nx + columns, ahead[min(k + 1, rows - 1)])
                _put(slots, at_marks, marks[k])
                if follows_policy:
                    _run(kernel, memory, node)
                for i in range(nu):
                    own = follows_policy and counts[i] > 0
                    wish[i] = out[NEXT + nx + i] if own else guide[plant, k, i] + owed[i]
                    slots[i], regret[i] = given[k, i], np.inf
                    if np.isnan(slots[i]) and counts[i]:
                        slots[i], _ = _next_value(values, counts, i, wish[i], np.nan)
                        other[i], regret[i] = _next_value(values, counts, i, wish[i], slots[i])
                    elif np.isnan(slots[i]):
                        slots[i] = wish[i]
                _repair(kernel, memory, node, slots, out, values, counts, wish, other, regret)
                for i in range(nu):
                    plan[k, i] = slots[i]
                    owed[i] = wish[i] - slots[i] if counts[i] and not np.isnan(lean) else 0.0
                total, broken = total + discount**k * out[COST], broken + out[BREACH]
                _put(slots, nu, out[NEXT : NEXT + nx])
            if not abs(total + broken) < np.inf:
                total = broken = np.inf
            if not attempt or (broken, total) < (breach[plant], cost[plant]):
                moves[plant], cost[plant], breach[plant] = plan, total, broken


@inlined
def _repair(
    kernel: int,
    memory: Array,
    node: np.ndarray,
    slots: Array,
    out: Array,
    values: Array,
    counts: np.ndarray,
    wish: Array,
    other: Array,
    regret: Array,
) -> None:
    """Try each action's `other` value, least `regret` first. Leave the stage evaluated."""
    _run(kernel, memory, node)
    least, stale = out[BREACH], False
    while least > HELPS and regret.min() < np.inf:
        i = regret.argmin()
        before, slots[i] = slots[i], other[i]
        _run(kernel, memory, node)
        stale = not (out[BREACH] < least - HELPS or out[BREACH] == 0)
        slots[i], least = (before, least) if stale else (slots[i], out[BREACH])
        other[i], regret[i] = _next_value(values, counts, i, wish[i], other[i])
    if stale:
        _run(kernel, memory, node)


@inlined
def _run(kernel: int, memory: Array, node: np.ndarray) -> None:
    call(kernel, memory.ctypes.data, node.ctypes.data, 1, 0)


@inlined
def _put(slots: Array, start: int, values: Array) -> None:
    for i in range(len(values)):
        slots[start + i] = values[i]


@inlined
def _next_value(
    values: Array, counts: np.ndarray, i: int, wish: float, tried: float
) -> tuple[float, float]:
    """Return the nearest value beyond the one `tried`, and its distance as a share of the range."""
    found, least, passed = values[i, 0], np.inf, _distance(tried, wish)
    for j in range(counts[i]):
        distance = _distance(values[i, j], wish)
        if distance < least and not distance <= passed:
            found, least = values[i, j], distance
    return found, least / (values[i, counts[i] - 1] - values[i, 0])


@inlined
def _distance(value: float, wish: float) -> float:
    return abs(value - wish) * (1 + 1e-9 * (value > wish))  # so that no two are equally near
