"""When to stop.

The predictor is Newton's step to the solution itself. The iteration stops when the error that will
be left after that step is small, and takes the step for free. Unlike a test on residuals, this does
not depend on the problem's units, and the factorisation behind the step has just shown the point
to be a minimum.
"""

import numpy as np

from mpcloop.engine.codegen.calling import native
from mpcloop.engine.driver import tables
from mpcloop.engine.driver.hessian import HARMLESS_SHIFT, STALE_FOR_GRADIENTS
from mpcloop.engine.driver.sweeps import largest, total
from mpcloop.engine.driver.tables import Record, lane_at
from mpcloop.engine.kernels.contract import AMBIGUOUS, Cell

MOST_WARM, MOST_COLD, MOST_CAUTIOUS = 40, 200, 500  # iterations in each attempt

# Steps and errors are relative to the variables' sizes, and gaps to the cost scale.
ERROR = 2e-6
LONGEST_LAST_STEP = 1e-2
VALUE_ERROR = FORCE_ERROR = 1e-7
GAP, GAP_FOR_GRADIENTS, LEAST_GAP = 1e-5, 1e-9, 1e-14


@native
def judge(plan: Record, lane: int, iteration: int, late: bool) -> int:
    progress, step = lane_at(plan.lanes, lane), largest(plan, Cell.STEP, lane)
    # Old derivatives are worth keeping only while the steps shrink quickly.
    progress.eager |= progress.moved > 0 and step > progress.step / 2
    progress.step, progress.bend = step, total(plan, Cell.BEND, lane)
    if not np.isfinite(progress.bend):
        return tables.UNDEFINED
    if _converged(plan, lane):
        return tables.SOLVED
    if progress.objective < -1e20 * (progress.cost_scale + abs(progress.first_objective)):
        return tables.UNBOUNDED
    if late:
        return tables.DEADLINE
    most = MOST_WARM if progress.warm else MOST_CAUTIOUS if progress.cautious else MOST_COLD
    return tables.RUNNING if iteration < most else tables.MAX_ITERATIONS


@native
def _converged(plan: Record, lane: int) -> bool:
    progress, ambiguity = lane_at(plan.lanes, lane), largest(plan, Cell.AMBIGUITY, lane)
    if progress.shift > HARMLESS_SHIFT or progress.held or progress.flat or ambiguity > 0.3:
        return False
    step, scale = progress.step, progress.cost_scale
    gap = abs(progress.gap - plan.smoothing) / scale
    drift = step + progress.moved if plan.searching else 0.0  # how far the derivatives are off
    if step > LONGEST_LAST_STEP or 3 * step * (ambiguity + drift) > ERROR or gap > GAP:
        return False
    if largest(plan, Cell.WRONG_WAY, lane) > FORCE_ERROR * scale:
        return False
    tolerance = VALUE_ERROR * abs(progress.objective) + 10 * LEAST_GAP * scale
    if total(plan, Cell.SLIP, lane) > tolerance or abs(progress.bend) > 100 * tolerance:
        return False
    if not plan.gradients:
        return True
    clear = gap < GAP_FOR_GRADIENTS and ambiguity < AMBIGUOUS
    return drift < 2 * STALE_FOR_GRADIENTS and (clear or gap < 10 * LEAST_GAP)
