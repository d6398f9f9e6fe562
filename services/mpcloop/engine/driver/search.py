"""A filter line search. Its accepted trial is the next iteration's evaluation."""

import numpy as np

from mpcloop.engine.codegen.calling import native
from mpcloop.engine.driver.sweeps import each_node, largest, put, total
from mpcloop.engine.driver.tables import FILTER, RUNNING, UNDEFINED, Record, lane_at, mark_at
from mpcloop.engine.kernels.contract import Cell, Kernel

TRIALS = 40
PATIENCE = 10  # trials after which any point will do at which the functions are defined
NEAR = 1e-3  # a step so short that rounding and curvature would mislead the filter
LONGEST_CAUTIOUS_STEP = 0.5


@native
def take_merit(plan: Record, lane: int) -> None:
    progress = lane_at(plan.lanes, lane)
    progress.objective = total(plan, Cell.OBJECTIVE, lane)
    progress.logarithms = total(plan, Cell.LOGARITHMS, lane)


@native
def advance(plan: Record) -> None:
    """Take each lane's step, halving it until the new point is acceptable."""
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        progress.searching = progress.status == RUNNING
        _limit_step(plan, lane)
        put(plan, Cell.PRIMAL_STEP, lane, progress.primal_step if progress.searching else 0.0)
        put(plan, Cell.DUAL_STEP, lane, progress.dual_step if progress.searching else 0.0)
        if plan.searching:
            _remember(plan, lane)
    for trial in range(TRIALS):
        each_node(plan, Kernel.EVALUATE)
        again = False
        for lane in range(plan.width):
            progress, retreat = lane_at(plan.lanes, lane), 0.0
            if progress.searching and _acceptable(plan, lane, trial):
                progress.searching = False
                progress.moved += progress.primal_step * progress.step
                take_merit(plan, lane)
            elif progress.searching and trial == TRIALS - 1:
                progress.status = UNDEFINED
            elif progress.searching:
                again, retreat = True, progress.primal_step / 2
                progress.primal_step -= retreat
            put(plan, Cell.PRIMAL_STEP, lane, -retreat)
            put(plan, Cell.DUAL_STEP, lane, 0.0)
        if not again:
            return


@native
def _limit_step(plan: Record, lane: int) -> None:
    """Stop short of where a slack or a multiplier would vanish."""
    progress = lane_at(plan.lanes, lane)
    reach = 1 - min(0.005, max(1e-6, 0.01 * progress.gap / progress.cost_scale))
    progress.primal_step = reach / max(reach, largest(plan, Cell.PRIMAL_RATIO, lane))
    progress.dual_step = reach / max(reach, largest(plan, Cell.DUAL_RATIO, lane))
    if progress.cautious and plan.searching:
        progress.primal_step = min(progress.primal_step, LONGEST_CAUTIOUS_STEP / progress.step)


@native
def _remember(plan: Record, lane: int) -> None:
    progress = lane_at(plan.lanes, lane)
    mark = mark_at(plan.marks, lane * FILTER + progress.remembered % FILTER)
    mark.objective, mark.logarithms = progress.objective, progress.logarithms
    mark.infeasibility = progress.infeasibility
    progress.remembered += 1


@native
def _acceptable(plan: Record, lane: int, trial: int) -> bool:
    if not plan.searching:
        return True
    progress = lane_at(plan.lanes, lane)
    infeasibility = total(plan, Cell.INFEASIBILITY, lane)
    merit = total(plan, Cell.OBJECTIVE, lane) - progress.barrier * total(
        plan, Cell.LOGARITHMS, lane
    )
    if not np.isfinite(merit + infeasibility):
        return False
    if infeasibility > 10 * max(progress.infeasibility, plan.nx):
        return False
    if progress.step < NEAR:
        return True
    if trial >= PATIENCE:
        progress.remembered = 0
        return True
    for index in range(min(progress.remembered, FILTER)):
        mark = mark_at(plan.marks, lane * FILTER + index)
        closer = mark.infeasibility > 1e-9 and infeasibility < (1 - 1e-5) * mark.infeasibility
        if not closer and merit >= mark.objective - progress.barrier * mark.logarithms:
            return False
    return True
