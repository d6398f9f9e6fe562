"""Mehrotra's predictor-corrector method, made safe for non-convex problems.

The predictor is Newton's step to the solution itself, so its length estimates the error. The
iteration stops when that is small, and takes the step for free. Unlike a test on residuals, this
does not depend on the problem's units, and the factorisation that gave the step has just shown the
point to be a minimum.
"""

import numpy as np

from mpcloop.engine.codegen.calling import doubles, native, now
from mpcloop.engine.driver import search
from mpcloop.engine.driver.sweeps import downward, each_node, largest, put, total, upward
from mpcloop.engine.driver.tables import (
    DEADLINE,
    INFEASIBLE,
    MAX_ITERATIONS,
    RUNNING,
    SOLVED,
    UNBOUNDED,
    UNDEFINED,
    Record,
    lane_at,
)
from mpcloop.engine.kernels.contract import Cell, Kernel

MOST_ITERATIONS = 300
MOST_WARM_ITERATIONS = 60  # a warm start that needs more is worse than none
LEAST_SHIFT = 1e-14  # always there, for directions in which nothing changes
HARMLESS_SHIFT = 1e-6  # as small as the recursion's rounding error
LEAST_GAP = 1e-14


@native
def iterate(plan: Record) -> None:
    for iteration in range(MOST_ITERATIONS + 1):
        _refresh(plan)
        _factorise(plan)
        downward(plan)
        each_node(plan, Kernel.PREDICT)
        late = plan.deadline < np.inf and now() > plan.deadline
        running = correcting = False
        for lane in range(plan.width):
            progress = lane_at(plan.lanes, lane)
            if progress.status == RUNNING:
                progress.iterations += 1
                progress.status = _judge(plan, lane, iteration, late)
            if progress.status == RUNNING:
                running = True
                correcting |= _aim(plan, lane)
        if not running:
            return
        if correcting:
            each_node(plan, Kernel.AIM)
            upward(plan, Kernel.BACKWARD)
            downward(plan)
            each_node(plan, Kernel.CORRECT)
        for lane in range(plan.width):
            _limit_step(plan, lane)
        search.advance(plan)


@native
def _refresh(plan: Record) -> None:
    """Differentiate again, unless the iterate has hardly moved."""
    T = doubles(plan.tune)
    stale = False
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        allowed = T[9] if plan.gradients and progress.step * progress.step < T[19] else T[8]
        stale |= progress.status == RUNNING and progress.moved > allowed
    if stale and plan.searching:
        each_node(plan, Kernel.DIFFERENTIATE)
        for lane in range(plan.width):
            lane_at(plan.lanes, lane).moved = 0.0


@native
def _factorise(plan: Record) -> None:
    """Shift the Hessian as little as will make it positive definite."""
    T = doubles(plan.tune)
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        put(plan, Cell.BARRIER, lane, plan.smoothing)
        put(plan, Cell.CORRECTOR, lane, 0.0)
        put(plan, Cell.NUDGE, lane, 0.0)
        if progress.status == RUNNING:
            progress.shift = LEAST_SHIFT
    again = True
    while again:
        for lane in range(plan.width):
            put(plan, Cell.SHIFT, lane, lane_at(plan.lanes, lane).shift)
        each_node(plan, Kernel.WEIGH)
        upward(plan, Kernel.FACTOR)
        again = False
        for lane in range(plan.width):
            progress = lane_at(plan.lanes, lane)
            if progress.status != RUNNING:
                continue
            progress.gap = total(plan, Cell.GAP, lane) / max(plan.pairs, 1)
            progress.infeasibility = total(plan, Cell.INFEASIBILITY, lane)
            if largest(plan, Cell.FORCE, lane) > 1e12 * progress.force_scale:
                progress.status = INFEASIBLE
            elif not largest(plan, Cell.INDEFINITE, lane):
                if progress.shift > LEAST_SHIFT:
                    progress.last_shift = progress.shift
            elif progress.shift > 1e30:
                progress.status = UNDEFINED
            else:
                again = True
                if progress.shift > LEAST_SHIFT:
                    progress.shift *= T[24] if progress.last_shift else 100
                else:
                    progress.shift = (
                        max(progress.last_shift / T[25], 1e-10) if progress.last_shift else 1e-8
                    )
                progress.careful |= progress.shift > HARMLESS_SHIFT


@native
def _judge(plan: Record, lane: int, iteration: int, late: bool) -> int:
    progress = lane_at(plan.lanes, lane)
    progress.step, progress.bend = largest(plan, Cell.STEP, lane), total(plan, Cell.BEND, lane)
    if not np.isfinite(progress.bend):
        return UNDEFINED
    if _converged(plan, lane):
        return SOLVED
    if progress.objective < -1e20 * (progress.cost_scale + abs(progress.first_objective)):
        return UNBOUNDED
    if late:
        return DEADLINE
    if iteration == (MOST_WARM_ITERATIONS if progress.warm else MOST_ITERATIONS):
        return MAX_ITERATIONS
    return RUNNING


@native
def _converged(plan: Record, lane: int) -> bool:
    T = doubles(plan.tune)
    progress, ambiguity = lane_at(plan.lanes, lane), largest(plan, Cell.AMBIGUITY, lane)
    step, scale = progress.step, progress.cost_scale
    if progress.shift > HARMLESS_SHIFT or ambiguity > 0.3:
        return False
    gap = abs(progress.gap - plan.smoothing) / scale
    drift = step + progress.moved if plan.searching else 0.0  # how far the derivatives are off
    if step > T[10] or step * (3 * ambiguity + T[11] * drift) > T[12] or gap > T[13]:
        return False
    tolerance = 1e-7 * abs(progress.objective) + 1e-13 * scale
    if total(plan, Cell.SLIP, lane) > tolerance or abs(progress.bend) > 100 * tolerance:
        return False
    if not plan.gradients:
        return True
    progress.degenerate = ambiguity > T[14]
    return drift < T[15] and (gap < 10 * LEAST_GAP or (gap < T[16] and not progress.degenerate))


@native
def _aim(plan: Record, lane: int) -> bool:
    """Choose the barrier. Return whether the predictor needs correcting."""
    T = doubles(plan.tune)
    progress = lane_at(plan.lanes, lane)
    on_saddle = progress.shift > HARMLESS_SHIFT and progress.step < 1e-6
    if on_saddle:
        put(plan, Cell.NUDGE, lane, 1e-2 * progress.shift * progress.cost_scale)
        progress.step = 1e-2
    progress.barrier = plan.smoothing
    if not plan.pairs:
        return on_saddle
    primal = 1 / max(1.0, largest(plan, Cell.PRIMAL_RATIO, lane))
    dual = 1 / max(1.0, largest(plan, Cell.DUAL_RATIO, lane))
    gap, least = progress.gap, max(plan.smoothing, LEAST_GAP * progress.cost_scale)
    if min(primal, dual) > T[17] and not progress.careful and gap > 100 * least:
        return on_saddle
    dual_slope = total(plan, Cell.GAP_DUAL_SLOPE, lane) / plan.pairs
    primal_slope = plan.smoothing - gap - dual_slope
    curve = total(plan, Cell.GAP_CURVE, lane) / plan.pairs
    shrink = 1 + (primal * primal_slope + dual * dual_slope + primal * dual * curve) / gap
    barrier = gap * min(1.0, max(0.0, shrink)) ** 3
    if plan.searching:  # keep away from the limits while the plan is still far from settled
        barrier = max(barrier, min(T[26] * gap, T[27] * progress.cost_scale * progress.step**2))
    progress.barrier = max(barrier, least)
    put(plan, Cell.BARRIER, lane, progress.barrier)
    step = min(primal, dual)
    put(
        plan,
        Cell.CORRECTOR,
        lane,
        0.0 if progress.careful and T[28] else 1.0 if step > T[29] else step,
    )
    return True


@native
def _limit_step(plan: Record, lane: int) -> None:
    """Stop short of where a slack or a multiplier would vanish."""
    T = doubles(plan.tune)
    progress = lane_at(plan.lanes, lane)
    margin = min(T[18], max(1e-6, T[30] * progress.gap / progress.cost_scale))
    progress.primal_step = min(1.0, (1 - margin) / largest(plan, Cell.PRIMAL_RATIO, lane))
    progress.dual_step = min(1.0, (1 - margin) / largest(plan, Cell.DUAL_RATIO, lane))
