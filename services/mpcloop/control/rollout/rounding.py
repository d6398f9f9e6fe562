"""Round plans stage by stage, simulating as it goes.

Each discrete action takes the value nearest to its wish: the guiding plan's move, plus what
rounding has left owing so far. While that breaks a hard limit, the actions that are nearest to
another value move there, wherever that helps.

A lean is what is owed at the start, in steps between values: near ½ rounds up, and near −½ down.
With a lean of NaN nothing is ever owed, which is plain rounding.

The kernel reads (u, x, p, next p, marks, θ, c) and writes (cost, breach, next x, a policy's u).
Each of its vector lanes follows one plant with one lean.
"""

from typing import NamedTuple

import numba
import numpy as np

from mpcloop.control.rollout.turns import Plans, compiled
from mpcloop.engine.codegen.calling import OPTIONS, aligned_zeros, call_once
from mpcloop.engine.codegen.target import LANES
from mpcloop.problem import Array, Indices

HELPS = 1e-6  # a smaller gain may only be the relaxed solve's own error
COST, BREACH, NEXT = range(3)
OWED, WISH, GIVEN, OTHER, REGRET, NOTES = range(6)  # of each action in each lane
# Of each lane: its cost and breach, the action being changed, its value, and the least breach.
ACTION, BEFORE, LEAST, LEAN, FACTS = range(2, 7)

inlined = numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)


class Rules(NamedTuple):
    """Action i takes the first `counts[i]` of `values[i]`."""

    kernel: int
    size: int  # of its memory
    marks: Array  # (N, marks)
    values: Array
    counts: Indices
    discount: float
    follows_policy: bool


class Simulation(NamedTuple):
    """The inputs have a first axis of B plants, or of 1 where all plants share them."""

    rules: Rules
    state: Array
    forecast: Array
    theta: Array
    constants: Array


@compiled
def round_plans(simulation: Simulation, given: Array, guide: Array, leans: Array) -> Plans:
    """Fill the NaNs in the `given` moves by the best of their row of `leans`, which repeat."""
    rules, state, forecast, theta, constants = simulation
    kernel, size, marks, values, counts, discount, follows_policy = rules
    nu, nx, tries, jobs = len(counts), state.shape[1], leans.shape[1], len(given) * leans.shape[1]
    memory = aligned_zeros(size)
    slots, at_marks = memory.reshape(-1, LANES), nu + nx + 2 * forecast.shape[2]
    at_theta = at_marks + marks.shape[1]
    out = slots[at_theta + theta.shape[1] + constants.shape[1] :]
    notes, plan = np.empty((NOTES, nu, LANES)), np.empty((given.shape[1], LANES))
    lanes, (rows, plants) = np.empty((FACTS, LANES)), np.empty((2, LANES), np.intp)
    found = Plans(np.empty_like(given), np.empty(len(given)), np.empty(len(given)))
    for first in range(0, jobs, LANES):
        used, weight = min(LANES, jobs - first), 1.0
        for lane in range(LANES):  # spare lanes get valid numbers, since denormals are slow
            rows[lane], lean = divmod(first + min(lane, used - 1), tries)
            plant = plants[lane] = rows[lane] % len(state)
            lanes[LEAN, lane] = leans[rows[lane] % len(leans), lean]
            lanes[COST, lane] = lanes[BREACH, lane] = 0
            _load(slots, nu, lane, state, plant)
            _load(slots, at_theta, lane, theta, plant)
            _load(slots, at_theta + theta.shape[1], lane, constants, plant)
            for i in range(nu):
                notes[OWED, i, lane] = lanes[LEAN, lane] * (values[i, 1] - values[i, 0])
        for k in range(len(marks)):
            _load_stage(slots, nu + nx, forecast, plants, marks, k)
            if follows_policy:
                call_once(kernel, memory)
            for i in range(nu):
                for lane in range(used):
                    wish = guide[plants[lane], k * nu + i]
                    wish = wish if abs(wish) < np.inf else 0.0  # as after a failed solve
                    if counts[i] and follows_policy:
                        wish = out[NEXT + nx + i, lane]
                    elif counts[i] and not np.isnan(lanes[LEAN, lane]):
                        wish += notes[OWED, i, lane]
                    move = given[rows[lane], k * nu + i]
                    notes[WISH, i, lane], notes[GIVEN, i, lane] = wish, move
                    if np.isnan(move):
                        move = (
                            _next_value(values, counts, i, wish, np.nan)[0] if counts[i] else wish
                        )
                    slots[i, lane] = move
            call_once(kernel, memory)
            if _breaks_limits(out, used):
                _repair(kernel, memory, slots, out, values, counts, notes, lanes, used)
            for lane in range(used):
                for i in range(nu):
                    plan[k * nu + i, lane] = slots[i, lane]
                    notes[OWED, i, lane] = notes[WISH, i, lane] - slots[i, lane]
                for i in range(nx):
                    slots[nu + i, lane] = out[NEXT + i, lane]
                lanes[COST, lane] += weight * out[COST, lane]
                lanes[BREACH, lane] += out[BREACH, lane]
            weight *= discount
        for lane in range(used):
            _keep(found, rows[lane], (first + lane) % tries == 0, plan, lanes, lane)
    return found


@inlined
def _load(slots: Array, at: int, lane: int, table: Array, plant: int) -> None:
    for i in range(table.shape[1]):
        slots[at + i, lane] = table[min(plant, len(table) - 1), i]


@inlined
def _load_stage(
    slots: Array, at: int, forecast: Array, plants: Indices, marks: Array, k: int
) -> None:
    count, rows, columns = forecast.shape
    for i in range(columns):
        for lane in range(LANES):
            plant = min(plants[lane], count - 1)
            slots[at + i, lane] = forecast[plant, min(k, rows - 1), i]
            slots[at + columns + i, lane] = forecast[plant, min(k + 1, rows - 1), i]
    for i in range(marks.shape[1]):
        mark = marks[k, i]
        for lane in range(LANES):
            slots[at + 2 * columns + i, lane] = mark


@inlined
def _keep(found: Plans, row: int, first: bool, plan: Array, lanes: Array, lane: int) -> None:
    """Keep a lane's plan if it is the row's first, or its best."""
    cost, breach = lanes[COST, lane], lanes[BREACH, lane]
    if not abs(cost + breach) < np.inf:
        cost = breach = np.inf
    if first or (breach, cost) < (found.breach[row], found.cost[row]):
        found.cost[row], found.breach[row] = cost, breach
        for place in range(len(plan)):
            found.moves[row, place] = plan[place, lane]


@inlined
def _breaks_limits(out: Array, used: int) -> bool:
    broken = False
    for lane in range(used):
        broken |= out[BREACH, lane] > HELPS
    return broken


@inlined
def _repair(
    kernel: int,
    memory: Array,
    slots: Array,
    out: Array,
    values: Array,
    counts: Indices,
    notes: Array,
    lanes: Array,
    used: int,
) -> None:
    """Try each action's other value, least regret first. Leave the stage evaluated."""
    for lane in range(used):
        lanes[ACTION, lane] = -1
        for i in range(len(counts) if out[BREACH, lane] > HELPS else 0):
            other, regret = np.nan, np.inf
            if counts[i] and np.isnan(notes[GIVEN, i, lane]):
                other, regret = _next_value(values, counts, i, notes[WISH, i, lane], slots[i, lane])
            notes[OTHER, i, lane], notes[REGRET, i, lane] = other, regret
    while True:
        busy = False
        for lane in range(used):
            tried, found = int(lanes[ACTION, lane]), out[BREACH, lane]
            if tried < 0 or found < lanes[LEAST, lane] - HELPS or found == 0:
                lanes[LEAST, lane] = found
            else:
                slots[tried, lane], busy = lanes[BEFORE, lane], True
            lanes[ACTION, lane] = -1
            i = _least_regret(notes, lane) if lanes[LEAST, lane] > HELPS else -1
            if i >= 0:
                other, wish = notes[OTHER, i, lane], notes[WISH, i, lane]
                lanes[ACTION, lane], lanes[BEFORE, lane] = i, slots[i, lane]
                slots[i, lane], busy = other, True
                following = _next_value(values, counts, i, wish, other)
                notes[OTHER, i, lane], notes[REGRET, i, lane] = following
        if not busy:
            return
        call_once(kernel, memory)


@inlined
def _least_regret(notes: Array, lane: int) -> int:
    """Return the action, or −1 if none has a value left to try."""
    found, least = -1, np.inf
    for i in range(notes.shape[1]):
        if notes[REGRET, i, lane] < least:
            found, least = i, notes[REGRET, i, lane]
    return found


@inlined
def _next_value(
    values: Array, counts: Indices, i: int, wish: float, tried: float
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
