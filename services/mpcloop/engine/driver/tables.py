"""The records through which the driver sees a workspace, and the layout of its results."""

from typing import Any

import numpy as np

from mpcloop.engine.codegen.calling import table_of
from mpcloop.engine.status import Status

Record = Any  # a row of one of these tables

FILTER = 6  # earlier iterates that a trial point must beat


def _record(whole: str, real: str = "") -> np.dtype:
    return np.dtype([(n, np.int64) for n in whole.split()] + [(n, float) for n in real.split()])


# `memory` and the tables are addresses. Other places are offsets into the memory, in doubles.
PLAN = _record(
    "memory kernels kinds nodes segments lanes marks periods buffers "
    "width segment_count nx actions np ntheta nconstants pairs searching result_size "
    "span size reach direction theta constants by_theta dx v P carry_end stash "
    "rows pinned gradients resume",  # of the present call, like the next two
    "smoothing deadline",
)
# Stage nodes are kind 0 and terminal nodes kind 1. `blocks` is the address of their offsets.
KIND = _record("first count padded blocks block_count nu ny kept p p_next seed x u y by_local")
# `row` is where the recursion finds the node. `result` and `source` are offsets into a result:
# of the node itself, and of the node that it starts from after a step in time.
NODE = _record("row at parent parent_y heir stage result source")
SEGMENT = _record("first count parent terminal last_child", "probability")  # a run of only children
# `eager`: derivatives are never kept. `flat`: the constraints' curvature is left out. `held`: a
# barrier that is held fixed, or 0. `moved`: the distance since the derivatives were computed.
LANE = _record(
    "problem status iterations warm cautious simulated retried degenerate "
    "eager flat letdowns holds searching remembered",
    "cost_scale force_scale first_objective objective logarithms infeasibility gap barrier held "
    "shift last_shift moved step primal_step dual_step bend",
)
BUFFER = _record("address stride")  # an array of the caller's; a stride of 0 shares it
MARK = _record("", "objective logarithms infeasibility")

plan_at, kind_at, node_at, segment_at, lane_at, mark_at, buffer_at = map(
    table_of, (PLAN, KIND, NODE, SEGMENT, LANE, MARK, BUFFER)
)
address_at = table_of(_record("address"))

BUFFERS = 9
STATES, FORECASTS, THETAS, CONSTANTS, PINS, WARM, SEEDS, RESULTS, GRADIENTS = range(BUFFERS)

# A result is these numbers, the state, and then (u, y, λ, μ) for each node.
STATUS, ITERATIONS, RETRIED, DEGENERATE, VALUE, COST_SCALE, STATE = range(7)

STATUSES = tuple(Status)
SOLVED, INFEASIBLE, UNBOUNDED, DEADLINE, MAX_ITERATIONS, UNDEFINED, CONCAVE = range(len(Status))
RUNNING, IDLE = -1, -2
