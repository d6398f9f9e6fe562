"""The one compiled function that Python calls: solve a range of problems."""

from collections.abc import Callable
from functools import cache

import numba
import numpy as np

from mpcloop.engine.codegen.calling import OPTIONS, address_of, caller_of, native, now, pasted
from mpcloop.engine.codegen.library import source_digest
from mpcloop.engine.driver import tables, transfer
from mpcloop.engine.driver.gradients import differentiate
from mpcloop.engine.driver.iteration import iterate
from mpcloop.engine.driver.start import start
from mpcloop.engine.driver.sweeps import each_node, put, total
from mpcloop.engine.driver.tables import IDLE, RUNNING, SOLVED, Record, buffer_at, lane_at, plan_at
from mpcloop.engine.kernels.contract import Cell, Kernel
from mpcloop.problem import Array

_whole, _real = numba.int64, numba.float64
_flat, _table = (numba.types.Array(_real, ndim, "A", readonly=True) for ndim in (1, 2))
_inputs = _flat, _table, _whole, _flat, _flat, _flat, _flat, _real, _real, _flat
_SIGNATURE = numba.boolean(_whole, _whole, _whole, *_inputs, _flat, _flat, _whole)
call_entry = caller_of(_SIGNATURE)


@native
def _gapped(array: Array, axis: int, doubles: int) -> bool:
    return array.shape[axis] > 1 and array.strides[axis] != 8 * doubles


@native
def _attach(plan: Record, number: int, address: int, length: int, size: int) -> None:
    """An array holds one part of `size` for each problem, or one for all of them, or none."""
    buffer = buffer_at(plan.buffers, number)
    buffer.address, buffer.stride = address if length else 0, 8 * size if length > size else 0


@pasted
def _solve_group(plan: Record, first: int, end: int) -> bool:
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        progress.problem = min(first + lane, end - 1)
        progress.status = RUNNING if first + lane < end else IDLE
        progress.iterations = progress.retried = progress.warm = progress.cautious = (
            progress.simulated
        ) = 0
        if buffer_at(plan.buffers, tables.WARM).address:
            progress.warm = transfer.part(plan, tables.WARM, lane)[tables.STATUS] == SOLVED
        if not transfer.inputs_are_finite(plan, lane):
            return False
        transfer.load_parameters(plan, lane)
    again = True
    while again:
        _solve_lanes(plan)
        again = False
        for lane in range(plan.width):
            progress = lane_at(plan.lanes, lane)
            retry = _worth_another_attempt(plan, lane)
            progress.retried |= retry and progress.warm > 0
            progress.cautious = retry and not progress.warm
            progress.simulated = progress.cautious > 0 and progress.status == tables.INFEASIBLE
            progress.status, progress.warm = RUNNING if retry else IDLE, False
            again |= retry
    return True


@native
def _worth_another_attempt(plan: Record, lane: int) -> bool:
    """A failed warm start is tried cold, and a failed cold one cautiously."""
    progress = lane_at(plan.lanes, lane)
    status = progress.status
    if status <= SOLVED or status in (tables.DEADLINE, tables.CONCAVE) or progress.cautious:
        return False
    proven = status == tables.UNBOUNDED or (status == tables.INFEASIBLE and not plan.searching)
    return progress.warm > 0 or not proven


@pasted
def _solve_lanes(plan: Record) -> None:
    for lane in range(plan.width):
        transfer.load_iterate(plan, lane)
    start(plan)
    iterate(plan)
    for lane in range(plan.width):
        put(plan, Cell.PRIMAL_STEP, lane, 1.0 * (lane_at(plan.lanes, lane).status == SOLVED))
    each_node(plan, Kernel.FINISH)
    for lane in range(plan.width):
        progress = lane_at(plan.lanes, lane)
        progress.objective = total(plan, Cell.OBJECTIVE, lane) - progress.bend / 2
        if progress.status == SOLVED and not np.isfinite(progress.objective):
            progress.status = tables.UNDEFINED
    if plan.gradients:
        differentiate(plan)
    for lane in range(plan.width):
        if lane_at(plan.lanes, lane).status != IDLE:
            transfer.store_result(plan, lane)


@cache
def compiled_entry() -> tuple[Callable[..., bool], int]:
    """Return the entry without numba's dispatcher, which would take longer than a small solve.

    Its address comes second, for `call_entry` in compiled code.
    Nothing checks the arguments' types: every array must be of floats, with the axes named here.
    """
    digest = source_digest()  # numba keys its cache by closures, but watches only this one file

    def solve(
        address: int,
        first: int,
        end: int,
        states: Array,
        forecasts: Array,
        rows: int,
        thetas: Array,
        constants: Array,
        pins: Array,
        warm: Array,
        smoothing: float,
        seconds: float,
        seeds: Array,
        results: Array,
        gradients: Array,
        gradient_size: int,
    ) -> bool:
        """Return False if an input is not finite or not contiguous."""
        if _gapped(states, 0, 1) or _gapped(thetas, 0, 1) or _gapped(pins, 0, 1):
            return False
        if _gapped(forecasts, 1, 1):
            return False
        if forecasts.size and _gapped(forecasts, 0, forecasts.shape[1]):
            return False
        plan = plan_at(address, 0 * len(digest))
        plan.rows, plan.gradients = rows, gradient_size
        plan.pinned, plan.resume = len(pins) > 0, len(seeds) > 0
        plan.smoothing, plan.deadline = smoothing, now() + seconds if seconds < np.inf else seconds
        size = plan.result_size
        buffers = (
            (states.ctypes.data, states.size, plan.nx),
            (forecasts.ctypes.data, forecasts.size, rows * plan.np),
            (thetas.ctypes.data, thetas.size, plan.ntheta),
            (constants.ctypes.data, constants.size, plan.nconstants),
            (pins.ctypes.data, pins.size, plan.actions),
            (warm.ctypes.data, warm.size, size),
            (seeds.ctypes.data, seeds.size, size),
            (results.ctypes.data, results.size, size),
            (gradients.ctypes.data, gradients.size, gradient_size),
        )
        for number in range(tables.BUFFERS):
            _attach(plan, number, *buffers[number])
        for group in range(first, end, plan.width):  # noqa: SIM110  (numba has no all())
            if not _solve_group(plan, group, end):
                return False
        return True

    entry = numba.njit(cache=True, **OPTIONS)(solve)
    return entry.compile(_SIGNATURE.args), address_of(entry, _SIGNATURE)
