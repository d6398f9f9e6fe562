"""Find each problem's scales, and a starting point near its central path."""

import numpy as np

from mpcloop.engine.codegen.calling import doubles, native
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver import search, sweeps, transfer
from mpcloop.engine.driver.sweeps import each_node, largest, put, total
from mpcloop.engine.driver.tables import (
    CONCAVE,
    INFEASIBLE,
    RUNNING,
    UNDEFINED,
    Record,
    kind_at,
    lane_at,
    node_at,
)
from mpcloop.engine.kernels.contract import OF_VALUE, Cell, Kernel

REACH_STEPS = 3  # enough for an action to show in most states, too few for growth to matter

# How far inside its bounds an action starts, the barrier, and the closeness: see `Cell`.
COLD, WARM, RESUMED = (0.2, 0.03, 0.1), (1e-3, 1e-5, 1e-3), (1e-9, 1e-9, 1e-7)


@native
def _beginning(plan: Record, lane: int) -> tuple[float, float, float]:
    return (RESUMED if plan.resume else WARM) if lane_at(plan.lanes, lane).warm else COLD


@native
def start(plan: Record) -> None:
    for lane in range(plan.width):
        warm = lane_at(plan.lanes, lane).warm
        put(plan, Cell.COLD, lane, 1.0 - warm)
        put(plan, Cell.PINNED, lane, 1.0 * plan.pinned)
        put(plan, Cell.PUSH, lane, _beginning(plan, lane)[0])
        put(plan, Cell.CURVATURE, lane, 1.0)
        put(plan, Cell.PRIMAL_STEP, lane, 0.0)
        put(plan, Cell.DUAL_STEP, lane, 0.0)
    sweeps.clear(plan, plan.span, plan.size)
    each_node(plan, Kernel.GUESS)
    _simulate(plan)
    each_node(plan, Kernel.DIFFERENTIATE)
    _find_sizes(plan)
    each_node(plan, Kernel.SURVEY)
    for lane in range(plan.width):
        _choose_barrier(plan, lane)
    each_node(plan, Kernel.CENTRE)
    each_node(plan, Kernel.EVALUATE)
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        search.take_merit(plan, lane)
        progress.first_objective = progress.objective
        progress.flat = progress.eager = progress.degenerate = False
        progress.letdowns = progress.holds = progress.remembered = 0
        progress.held = progress.last_shift = progress.moved = progress.step = 0.0
        if progress.status == RUNNING and not np.isfinite(progress.objective):
            progress.status = UNDEFINED


@native
def _simulate(plan: Record) -> None:
    """A plan that stays at the present state can be locally infeasible, where the plant cannot."""
    wanted = False
    for lane in range(plan.width):
        put(plan, Cell.SIMULATED, lane, 1.0 * lane_at(plan.lanes, lane).simulated)
        wanted |= lane_at(plan.lanes, lane).simulated > 0
    horizon = node_at(plan.nodes, kind_at(plan.kinds, 1).first).stage
    for _ in range(2 * horizon if wanted else 0):  # a stage that branches is two nodes
        each_node(plan, Kernel.SIMULATE)
        for lane in range(plan.width):
            transfer.link_states(plan, lane)


@native
def _find_sizes(plan: Record) -> None:
    """An action's size is its span. A state's is its value, or how far the actions can move it."""
    memory, root = doubles(plan.memory), node_at(plan.nodes, 0).at + kind_at(plan.kinds, 0).x
    for lane in range(plan.width):
        for i in range(plan.actions):
            span = sweeps.maximum_at(plan, plan.span + i * LANES, lane)
            memory[plan.size + (plan.nx + i) * LANES + lane] = span if span > 0 else 1.0
    sweeps.clear(plan, plan.reach, plan.direction)
    for _ in range(REACH_STEPS):
        sweeps.at_root(plan, Kernel.REACH)
    for lane in range(plan.width):
        for i in range(plan.nx):
            at = i * LANES + lane
            size = max(OF_VALUE * abs(memory[root + at]), memory[plan.reach + at])
            memory[plan.size + at] = size if 0 < size < np.inf else 1.0


@native
def _choose_barrier(plan: Record, lane: int) -> None:
    progress, kink = lane_at(plan.lanes, lane), largest(plan, Cell.KINK, lane)
    smooth = max(largest(plan, Cell.SLOPE, lane), 1e-2 * largest(plan, Cell.CURVE, lane))
    scale = max(smooth, 1e-8 * kink) if smooth > 0 else kink
    progress.cost_scale = scale = scale if 0 < scale < np.inf else 1.0
    progress.force_scale = max(scale, kink)
    _, share, closeness = _beginning(plan, lane)
    barrier = share * scale
    if not progress.warm:  # against a smaller barrier, hinges would be met one at a time
        barrier += total(plan, Cell.EXCESS, lane) / kind_at(plan.kinds, 0).count
    put(plan, Cell.COST_SCALE, lane, scale)
    put(plan, Cell.BARRIER, lane, max(barrier, plan.smoothing))
    put(plan, Cell.CLOSENESS, lane, closeness)
    if progress.status == RUNNING and largest(plan, Cell.CONCAVITY, lane) > 0:
        progress.status = CONCAVE
    if progress.status == RUNNING and largest(plan, Cell.CONFLICT, lane) > 1e-9:
        progress.status = INFEASIBLE
