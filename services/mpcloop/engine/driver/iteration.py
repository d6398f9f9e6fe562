"""Mehrotra's predictor-corrector method, with safeguards for non-convex problems."""

import numpy as np

from mpcloop.engine.codegen.calling import now, pasted
from mpcloop.engine.driver import barrier, hessian, search, stopping
from mpcloop.engine.driver.sweeps import downward, each_node, upward
from mpcloop.engine.driver.tables import RUNNING, Record, lane_at
from mpcloop.engine.kernels.contract import Kernel


@pasted
def iterate(plan: Record) -> None:
    iteration = 0
    while True:
        hessian.refresh(plan)
        hessian.factorise(plan)
        downward(plan)
        each_node(plan, Kernel.PREDICT)
        iteration += 1
        late = plan.deadline < np.inf and now() > plan.deadline
        running = correcting = False
        for lane in range(plan.width):
            progress = lane_at(plan.lanes, lane)
            if progress.status == RUNNING:
                progress.iterations += 1
                progress.status = stopping.judge(plan, lane, iteration, late)
            if progress.status == RUNNING:
                running = True
                correcting |= barrier.aim(plan, lane)
        if not running:
            return
        if correcting:
            each_node(plan, Kernel.AIM)
            upward(plan, Kernel.BACKWARD)
            downward(plan)
            each_node(plan, Kernel.CORRECT)
        search.advance(plan)
