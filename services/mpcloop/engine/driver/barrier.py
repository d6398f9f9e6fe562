"""Choose the barrier that the next step aims for."""

from mpcloop.engine.codegen.calling import native
from mpcloop.engine.driver.hessian import HARMLESS_SHIFT
from mpcloop.engine.driver.stopping import LEAST_GAP
from mpcloop.engine.driver.sweeps import largest, put, total
from mpcloop.engine.driver.tables import Record, lane_at
from mpcloop.engine.kernels.contract import Cell

STUCK, NUDGE = 1e-6, 1e-2  # steps, relative to the variables' sizes
RELEASE = 1e-7  # of the cost scale: a held barrier this small is let go


@native
def aim(plan: Record, lane: int) -> bool:
    """Return whether the predictor's step must be corrected."""
    progress = lane_at(plan.lanes, lane)
    shifted = progress.shift > HARMLESS_SHIFT
    on_saddle = shifted and progress.step < STUCK
    if on_saddle:
        put(plan, Cell.NUDGE, lane, NUDGE * progress.shift * progress.cost_scale)
        progress.step = NUDGE
    progress.barrier = max(progress.held, plan.smoothing)
    if progress.held and not shifted and progress.step < 1:
        progress.held = progress.held / 10 if progress.held > RELEASE * progress.cost_scale else 0.0
    elif not progress.held and progress.gap > 10 * plan.smoothing:
        _follow_predictor(plan, lane)
        return True
    return on_saddle


@native
def _follow_predictor(plan: Record, lane: int) -> None:
    """Mehrotra's rule: the further the predictor can close the gap, the lower the barrier."""
    progress = lane_at(plan.lanes, lane)
    primal = 1 / max(1.0, largest(plan, Cell.PRIMAL_RATIO, lane))
    dual = 1 / max(1.0, largest(plan, Cell.DUAL_RATIO, lane))
    dual_slope = total(plan, Cell.GAP_DUAL_SLOPE, lane) / plan.pairs
    primal_slope = plan.smoothing - progress.gap - dual_slope
    curve = total(plan, Cell.GAP_CURVE, lane) / plan.pairs
    change = primal * primal_slope + dual * dual_slope + primal * dual * curve
    left = min(1.0, max(0.0, 1 + change / progress.gap))
    least = max(plan.smoothing, LEAST_GAP * progress.cost_scale)
    progress.barrier = max(progress.gap * left**3, 0.1 * progress.gap * progress.cautious, least)
    put(plan, Cell.BARRIER, lane, progress.barrier)
    put(plan, Cell.CORRECTOR, lane, 0.0 if progress.cautious else min(primal, dual))
