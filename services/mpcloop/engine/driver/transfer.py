"""Move a problem's inputs from the caller's arrays into its lane, and its solution out."""

from typing import Any

import numpy as np

from mpcloop.engine.codegen.calling import doubles, native
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver import tables
from mpcloop.engine.driver.tables import Record, buffer_at, kind_at, lane_at, node_at


@native
def part(plan: Record, number: int, lane: int) -> Any:
    """Return the part of a buffer that belongs to the lane's problem."""
    buffer = buffer_at(plan.buffers, np.int64(number))
    return doubles(buffer.address + buffer.stride * lane_at(plan.lanes, lane).problem)


@native
def inputs_are_finite(plan: Record, lane: int) -> bool:
    poison = 0.0
    sizes = (plan.nx, plan.rows * plan.np, plan.ntheta, plan.nconstants, plan.actions * plan.pinned)
    for number in range(tables.WARM):
        values = part(plan, number, lane)
        for i in range(sizes[number]):
            poison = 1.0 if not abs(values[i]) < np.inf else poison
    return not poison


@native
def load_parameters(plan: Record, lane: int) -> None:
    memory, forecast = doubles(plan.memory), part(plan, tables.FORECASTS, lane)
    theta, constants = part(plan, tables.THETAS, lane), part(plan, tables.CONSTANTS, lane)
    for i in range(plan.ntheta):
        memory[plan.theta + i * plan.width + lane] = theta[i]
    for i in range(plan.nconstants):
        memory[plan.constants + i * plan.width + lane] = constants[i]
    for number in range(2 if plan.np else 0):
        kind = kind_at(plan.kinds, number)
        for index in range(kind.first, kind.first + kind.padded):
            node = node_at(plan.nodes, index)
            now, then = min(node.stage, plan.rows - 1), min(node.stage + 1, plan.rows - 1)
            for i in range(plan.np):
                memory[node.at + lane + kind.p + i * LANES] = forecast[now * plan.np + i]
                memory[node.at + lane + kind.p_next + i * LANES] = forecast[then * plan.np + i]


@native
def load_iterate(plan: Record, lane: int) -> None:
    """Start from the old solution a step later, or else with the present state throughout."""
    memory, warm = doubles(plan.memory), lane_at(plan.lanes, lane).warm
    state, old = part(plan, tables.STATES, lane), part(plan, tables.WARM, lane)
    for number in range(2):
        kind = kind_at(plan.kinds, number)
        for index in range(kind.first, kind.first + kind.padded):
            node = node_at(plan.nodes, index)
            at, source = node.at + lane, node.result if plan.resume else node.source
            if warm:
                for i in range(kind.kept):
                    memory[at + kind.u + i * LANES] = old[source + i]
            else:
                for i in range(kind.kept):
                    memory[at + kind.u + i * LANES] = 0.0
                for i in range(kind.ny):
                    memory[at + kind.y + i * LANES] = state[i]
    if warm and not plan.resume:
        _unwind(plan, lane)
    link_states(plan, lane)
    root = node_at(plan.nodes, 0).at + lane + kind_at(plan.kinds, 0).u
    for i in range(plan.actions if plan.pinned else 0):
        memory[root + i * LANES] = part(plan, tables.PINS, lane)[i]


@native
def link_states(plan: Record, lane: int) -> None:
    """Give each node its parent's y as its x."""
    memory, state = doubles(plan.memory), part(plan, tables.STATES, lane)
    for number in range(2):
        kind = kind_at(plan.kinds, number)
        for index in range(kind.first, kind.first + kind.padded):
            node = node_at(plan.nodes, index)
            for i in range(plan.nx):
                value = memory[node.parent_y + lane + i * LANES] if node.parent >= 0 else state[i]
                memory[node.at + lane + kind.x + i * LANES] = value


@native
def _unwind(plan: Record, lane: int) -> None:
    """Turn the old plan's angles by whole turns, to where the plant now reports them."""
    memory, kind = doubles(plan.memory), kind_at(plan.kinds, 0)
    state, old = part(plan, tables.STATES, lane), part(plan, tables.WARM, lane)
    for i in range(plan.nx):
        period = doubles(plan.periods)[i]
        if period:
            expected = old[node_at(plan.nodes, 0).result + kind.nu + i]
            turn = period * np.rint((state[i] - expected) / period)
            for index in range(kind.padded):
                memory[node_at(plan.nodes, index).at + lane + kind.y + i * LANES] += turn


@native
def store_result(plan: Record, lane: int) -> None:
    memory, progress = doubles(plan.memory), lane_at(plan.lanes, lane)
    state, result = part(plan, tables.STATES, lane), part(plan, tables.RESULTS, lane)
    result[tables.STATUS] = progress.status
    result[tables.ITERATIONS] = progress.iterations
    result[tables.RETRIED] = progress.retried
    result[tables.DEGENERATE] = progress.degenerate
    result[tables.VALUE] = progress.objective if progress.status == tables.SOLVED else np.nan
    result[tables.COST_SCALE] = progress.cost_scale
    for i in range(plan.nx):
        result[tables.STATE + i] = state[i]
    for number in range(2):
        kind = kind_at(plan.kinds, number)
        for index in range(kind.first, kind.first + kind.count):
            node = node_at(plan.nodes, index)
            for i in range(kind.kept):
                result[node.result + i] = memory[node.at + lane + kind.u + i * LANES]
