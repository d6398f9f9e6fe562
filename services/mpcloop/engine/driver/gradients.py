"""Sensitivities at the solution.

A problem's gradients are rows: the value's, and then one for each action (or one for the given
seed). A row is by θ, by the state, by the first action, and by each row of the forecast.
"""

import numpy as np

from mpcloop.engine.codegen.calling import doubles, native, pasted
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver import sweeps
from mpcloop.engine.driver.sweeps import downward, each_node, largest, put, total, upward
from mpcloop.engine.driver.tables import (
    GRADIENTS,
    IDLE,
    SEEDS,
    SOLVED,
    Record,
    kind_at,
    lane_at,
    node_at,
)
from mpcloop.engine.driver.transfer import part
from mpcloop.engine.kernels.contract import DOUBT, Cell, Kernel


@pasted
def differentiate(plan: Record) -> None:
    memory, binding = doubles(plan.memory), False
    for lane in range(plan.width):
        binding |= largest(plan, Cell.BINDING, lane) > 0
        put(plan, Cell.TRAJECTORY, lane, 1.0 * plan.resume)
        if plan.resume:
            _load_seed(plan, lane)
    _collect(plan, Kernel.ENVELOPE, 0)
    for action in range(1 if plan.resume else 0 if plan.pinned else plan.actions):
        for i in range(plan.actions * LANES):
            memory[plan.direction + i] = i // LANES == action
        each_node(plan, Kernel.SEED)
        if action:  # the first sweep has left zeros below the root
            sweeps.clear(plan, plan.v, plan.P)
            sweeps.at_root(plan, Kernel.BACKWARD)
        else:
            upward(plan, Kernel.BACKWARD)
        downward(plan)
        _collect(plan, Kernel.ADJOINT, 1 + action)
        for lane in range(plan.width):
            loose, energy = total(plan, Cell.LOOSE_ENERGY, lane), total(plan, Cell.ENERGY, lane)
            lane_at(plan.lanes, lane).degenerate |= loose > DOUBT * energy and not plan.smoothing
    if binding and not plan.smoothing:
        _probe_active_rows(plan)


@native
def _collect(plan: Record, kernel: Kernel, row: int) -> None:
    sweeps.clear(plan, plan.by_theta, plan.dx)
    each_node(plan, kernel)
    for lane in range(plan.width):
        status, gradients = lane_at(plan.lanes, lane).status, part(plan, GRADIENTS, lane)
        if status != IDLE and not row:
            for i in range(plan.gradients):
                gradients[i] = 0.0 if status == SOLVED else np.nan
        if status == SOLVED:
            _gather(plan, lane, row)


@native
def _load_seed(plan: Record, lane: int) -> None:
    """Seeds are laid out like results. That of a y acts on the x of its likeliest child."""
    memory, seeds = doubles(plan.memory), part(plan, SEEDS, lane)
    for number in range(2):
        kind = kind_at(plan.kinds, number)
        for index in range(kind.first, kind.first + kind.count):
            node = node_at(plan.nodes, index)
            at = node.at + lane + kind.seed
            above = node_at(plan.nodes, max(node.parent, 0)).result + kind_at(plan.kinds, 0).nu
            for i in range(plan.nx):
                memory[at + i * LANES] = seeds[above + i] if node.heir else 0.0
            for i in range(kind.nu):
                memory[at + (plan.nx + i) * LANES] = seeds[node.result + i]


@native
def _gather(plan: Record, lane: int, row: int) -> None:
    memory, gradients = doubles(plan.memory), part(plan, GRADIENTS, lane)
    local = plan.nx + plan.actions
    size = plan.ntheta + local + plan.rows * plan.np
    first = row * size
    for i in range(plan.ntheta):
        gradients[first + i] += sweeps.sum_at(plan, plan.by_theta + i * LANES, lane)
    for number in range(2 if plan.np else 1):
        kind = kind_at(plan.kinds, number)
        for index in range(kind.first, kind.first + (kind.count if plan.np else 1)):
            node = node_at(plan.nodes, index)
            at = node.at + lane + kind.by_local
            for i in range(0 if index else local):
                gradients[first + plan.ntheta + i] += memory[at + i * LANES]
            for ahead in range(2):
                target = (
                    first + plan.ntheta + local + min(node.stage + ahead, plan.rows - 1) * plan.np
                )
                source = at + (plan.nx + kind.nu + ahead * plan.np) * LANES
                for i in range(plan.np):
                    gradients[target + i] += memory[source + i * LANES]
    finite = True
    for i in range(first, first + size):
        finite &= abs(gradients[i]) < np.inf
    lane_at(plan.lanes, lane).degenerate |= not finite


@native
def _probe_active_rows(plan: Record) -> None:
    each_node(plan, Kernel.DISTURB)
    upward(plan, Kernel.FACTOR)
    downward(plan)
    each_node(plan, Kernel.STRAIN)
    for lane in range(plan.width):
        leak, move = largest(plan, Cell.LEAK, lane), largest(plan, Cell.STEP, lane)
        lane_at(plan.lanes, lane).degenerate |= leak > DOUBT * move
