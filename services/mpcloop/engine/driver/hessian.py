"""Keep the derivatives fresh enough, and the Newton system positive definite.

Far from a solution, an indefinite Hessian first loses the constraints' curvature, as in the
Gauss-Newton method. It is shifted if that is not enough, or if that curvature proves to be the only
one there is, as with economic costs.
"""

from mpcloop.engine.codegen.calling import native
from mpcloop.engine.driver.sweeps import each_node, largest, put, total, upward
from mpcloop.engine.driver.tables import INFEASIBLE, RUNNING, UNDEFINED, Record, lane_at
from mpcloop.engine.kernels.contract import Cell, Kernel

# Distances are relative to the variables' sizes, and shifts to the cost scale as well.
STALE = 0.1  # the distance after which derivatives are computed again
STALE_FOR_GRADIENTS = 5e-5
LAST_STEP_BUT_ONE = 1e-2
FAR = 0.03
SHORT, LETDOWNS = 0.05, 5  # after so many steps cut so short, the curvature is no longer left out
LEAST_SHIFT = 1e-14  # always there, for directions in which nothing changes
HARMLESS_SHIFT = 1e-6  # as small as the recursion's rounding error
HOPELESS_SHIFT = 1e30
DIVERGED_FORCE = 1e12  # multipliers grow without end only where no plan is feasible


@native
def refresh(plan: Record) -> None:
    stale = False
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        if progress.status != RUNNING:
            continue
        if progress.flat or progress.eager or progress.holds:
            stale |= progress.moved > 0 or progress.flat > 0
        elif plan.gradients and progress.step < LAST_STEP_BUT_ONE:
            stale |= progress.moved > STALE_FOR_GRADIENTS
        else:
            stale |= progress.moved > STALE
        progress.letdowns += progress.flat and progress.primal_step < SHORT
        progress.flat = False
        put(plan, Cell.CURVATURE, lane, 1.0)
    if stale and plan.searching:
        _differentiate(plan)


@native
def factorise(plan: Record) -> None:
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        put(plan, Cell.CORRECTOR, lane, 0.0)
        put(plan, Cell.NUDGE, lane, 0.0)
        if progress.status == RUNNING:
            progress.shift = LEAST_SHIFT
    again = True
    while again:
        for lane in range(plan.width):
            progress = lane_at(plan.lanes, lane)
            put(plan, Cell.SHIFT, lane, progress.shift)
            put(plan, Cell.BARRIER, lane, max(plan.smoothing, progress.held))
        each_node(plan, Kernel.WEIGH)
        upward(plan, Kernel.FACTOR)
        again = flatten = False
        for lane in range(plan.width):
            progress = lane_at(plan.lanes, lane)
            if progress.status != RUNNING or _accept(plan, lane):
                continue
            again = True
            helps = plan.searching and not progress.cautious and progress.letdowns < LETDOWNS
            if helps and not progress.flat and progress.step > FAR:
                progress.flat = progress.eager = flatten = True
                put(plan, Cell.CURVATURE, lane, 0.0)
            else:
                _raise_shift(plan, lane)
        if flatten:
            _differentiate(plan)


@native
def _differentiate(plan: Record) -> None:
    each_node(plan, Kernel.DIFFERENTIATE)
    for lane in range(plan.width):
        lane_at(plan.lanes, lane).moved = 0.0


@native
def _accept(plan: Record, lane: int) -> bool:
    """Return whether the lane is done with this factorisation, for better or worse."""
    progress = lane_at(plan.lanes, lane)
    progress.gap = total(plan, Cell.GAP, lane) / max(plan.pairs, 1)
    progress.infeasibility = total(plan, Cell.INFEASIBILITY, lane)
    if largest(plan, Cell.FORCE, lane) > DIVERGED_FORCE * progress.force_scale:
        progress.status = INFEASIBLE
    elif progress.shift > HOPELESS_SHIFT:
        progress.status = UNDEFINED
    elif largest(plan, Cell.INDEFINITE, lane):
        return False
    elif progress.shift > LEAST_SHIFT:
        progress.last_shift = progress.shift
    return True


@native
def _raise_shift(plan: Record, lane: int) -> None:
    progress = lane_at(plan.lanes, lane)
    if progress.shift > LEAST_SHIFT:
        progress.shift *= 4 if progress.last_shift else 100
    else:
        progress.shift = max(progress.last_shift / 3, 1e-10) if progress.last_shift else 1e-8
    if progress.shift > HARMLESS_SHIFT and not progress.held and plan.pairs:
        # A shifted step says little about the barrier, so that is held, and lower each time.
        progress.held = max(progress.gap, 1e-3 * progress.cost_scale * 0.01**progress.holds)
        progress.holds += 1
        progress.remembered = 0
