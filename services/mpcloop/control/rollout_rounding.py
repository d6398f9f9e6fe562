"""Round plans stage by stage, simulating as it goes.

Each discrete action takes the value nearest to its wish: the guiding plan's move, plus what
rounding has left owing so far. While that breaks a hard limit, the actions that are nearest to
another value move there, wherever that helps.

A lean is what is owed at the start, in steps between values: near ½ rounds up, and near −½ down.
With a lean of NaN nothing is ever owed, which is plain rounding.

The kernel reads (u, x, p, next p, marks, θ, c) and writes (cost, breach, next x, a policy's u).
Each of its vector lanes follows one plant with one lean.
"""

import numba
import numpy as np

from mpcloop.engine.codegen.calling import OPTIONS, call
from mpcloop.engine.codegen.target import LANES
from mpcloop.problem import Array

HELPS = 1e-6  # a smaller gain may only be the relaxed solve's own error
COST, BREACH, NEXT = range(3)
OWED, WISH, OTHER, REGRET = range(4)  # of each action in each lane
ACTION, BEFORE, LEAST = range(3)  # the action that a lane is changing, its value, and the breach

inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)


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
    slots, at_marks = memory.reshape(-1, LANES), nu + nx + 2 * columns
    at_parameters = at_marks + marks.shape[1]
    out, node = slots[at_parameters + parameters.shape[1] :], np.zeros(1, np.int64)
    notes, plan = np.empty((4, nu, LANES)), np.empty((horizon, nu, LANES))
    totals, trying = np.empty((2, LANES)), np.empty((3, LANES))
    given, tries, jobs = moves.copy(), leans.shape[1], leans.size
    plants, lean = np.empty(LANES, np.intp), np.empty(LANES)
    for first in range(0, jobs, LANES):
        used, weight = min(LANES, jobs - first), 1.0
        for lane in range(LANES):  # spare lanes get valid numbers, since denormals are slow
            job = first + min(lane, used - 1)
            plant = plants[lane] = job // tries
            lean[lane], totals[COST, lane], totals[BREACH, lane] = leans[plant, job % tries], 0, 0
            slots[at_parameters : at_parameters + parameters.shape[1], lane] = parameters[plant]
            slots[nu : nu + nx, lane] = state[plant]
            for i in range(nu):
                notes[OWED, i, lane] = lean[lane] * (values[i, 1] - values[i, 0])
        for k in range(horizon):
            for lane in range(LANES):
                shared = plants[lane] if len(forecast) > 1 else 0
                for i in range(columns):
                    slots[nu + nx + i, lane] = forecast[shared, min(k, rows - 1), i]
                    slots[nu + nx + columns + i, lane] = forecast[shared, min(k + 1, rows - 1), i]
                for i in range(marks.shape[1]):
                    slots[at_marks + i, lane] = marks[k, i]
            if follows_policy:
                _run(kernel, memory, node)
            for i in range(nu):
                for lane in range(used):
                    owed = notes[OWED, i, lane] if counts[i] and not np.isnan(lean[lane]) else 0.0
                    own = follows_policy and counts[i] > 0
                    wish = out[NEXT + nx + i, lane] if own else guide[plants[lane], k, i] + owed
                    move, other, regret = given[plants[lane], k, i], np.nan, np.inf
                    if np.isnan(move) and counts[i]:
                        move, _ = _next_value(values, counts, i, wish, np.nan)
                        other, regret = _next_value(values, counts, i, wish, move)
                    slots[i, lane], notes[WISH, i, lane] = wish if np.isnan(move) else move, wish
                    notes[OTHER, i, lane], notes[REGRET, i, lane] = other, regret
            _repair(kernel, memory, node, slots, out, values, counts, notes, trying, used)
            for lane in range(used):
                for i in range(nu):
                    plan[k, i, lane] = slots[i, lane]
                    notes[OWED, i, lane] = notes[WISH, i, lane] - slots[i, lane]
                for i in range(nx):
                    slots[nu + i, lane] = out[NEXT + i, lane]
                totals[COST, lane] += weight * out[COST, lane]
                totals[BREACH, lane] += out[BREACH, lane]
            weight *= discount
        for lane in range(used):
            plant, total, broken = plants[lane], totals[COST, lane], totals[BREACH, lane]
            if not abs(total + broken) < np.inf:
                total = broken = np.inf
            if not (first + lane) % tries or (broken, total) < (breach[plant], cost[plant]):
                moves[plant], cost[plant], breach[plant] = plan[:, :, lane], total, broken


@inlined
def _repair(
    kernel: int,
    memory: Array,
    node: np.ndarray,
    slots: Array,
    out: Array,
    values: Array,
    counts: np.ndarray,
    notes: Array,
    trying: Array,
    used: int,
) -> None:
    """Try each action's other value, least regret first. Leave the stage evaluated."""
    busy = True
    trying[ACTION] = -1
    while busy:
        _run(kernel, memory, node)
        busy = False
        for lane in range(used):
            tried, found = int(trying[ACTION, lane]), out[BREACH, lane]
            if tried < 0 or found < trying[LEAST, lane] - HELPS or found == 0:
                trying[LEAST, lane] = found
            else:
                slots[tried, lane], busy = trying[BEFORE, lane], True
            trying[ACTION, lane] = -1
            i = _least_regret(notes, lane) if trying[LEAST, lane] > HELPS else -1
            if i >= 0:
                other, wish = notes[OTHER, i, lane], notes[WISH, i, lane]
                trying[ACTION, lane], trying[BEFORE, lane] = i, slots[i, lane]
                slots[i, lane], busy = other, True
                following = _next_value(values, counts, i, wish, other)
                notes[OTHER, i, lane], notes[REGRET, i, lane] = following


@inlined
def _least_regret(notes: Array, lane: int) -> int:
    """Return the action, or −1 if none has a value left to try."""
    found, least = -1, np.inf
    for i in range(notes.shape[1]):
        if notes[REGRET, i, lane] < least:
            found, least = i, notes[REGRET, i, lane]
    return found


@inlined
def _run(kernel: int, memory: Array, node: np.ndarray) -> None:
    call(kernel, memory.ctypes.data, node.ctypes.data, 1, 0)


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
