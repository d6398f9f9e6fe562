"""`Solver`: a problem compiled to machine code, which any number of threads may share."""

import math
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from mpcloop.engine import inputs
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver.entry import compiled_entry
from mpcloop.engine.driver.tables import STATE
from mpcloop.engine.inputs import NOTHING, Inputs
from mpcloop.engine.kernels.contract import Mode
from mpcloop.engine.solution import Index, Solution
from mpcloop.engine.topology import Topology
from mpcloop.engine.workspace import Workspace
from mpcloop.problem import Array, InputError, Model, Problem

COLUMNS_FROM = 10  # states and actions; below this, scalar code that skips zeros is faster
LANES_UP_TO = 2**20  # doubles in a workspace; beyond this, problems side by side outgrow the caches
SHARE = 2**17  # doubles swept by a thread's share of a batch, to be worth the hand-over
_FLOAT = np.dtype(float)


class Solver:
    """Compiles `problem`, or loads it from the cache."""

    def __init__(self, problem: Problem | Model) -> None:
        if not isinstance(problem, Problem | Model):
            raise TypeError(f"expected a Problem, got {type(problem).__name__}")
        self.model = model = problem.build() if isinstance(problem, Problem) else problem
        self.schema, program = model.schema, model.program
        sizes = program.stage.function.numel_in
        self._topology, self._entry = Topology(program), compiled_entry()
        self._mode = Mode.COLUMNS if sizes("x") + sizes("u") >= COLUMNS_FROM else Mode.NODES
        first = Workspace(program, self._topology, self._mode)
        self._idle: dict[Mode, list[Workspace]] = {Mode.PROBLEMS: [], self._mode: [first]}
        self._alone, self._memory_size = self._idle[self._mode], first.size
        self._index = self._make_index(first.result_offsets)
        self._relaxed: Solver | None = None

        # Flat float arrays of these shapes skip the checks that Python would have to make.
        schema, columns = self.schema, self.schema.forecasts.size
        self._plain = not schema.constants.size and not len(program.remembered)
        self._state_shape, self._theta_shape = (schema.states.size,), (schema.theta.size,)
        self._forecast_shapes = {(n, columns) for n in (1, schema.horizon, schema.horizon + 1)}
        self._no_forecast = None if columns else np.zeros((1, 0))
        self._no_constants = np.zeros(sizes("c"))

    def solve(
        self,
        state: Any,
        *,
        forecast: Any = None,
        theta: Any = None,
        action: Any = None,
        previous_action: Any = None,
        constants: Any = None,
        warm: Solution | None = None,
        gradients: bool = False,
        deadline: float | None = None,
        smoothing: float = 0.0,
        toward: Any = None,
        pull: float | None = None,
    ) -> Solution:
        """Solve at `state`. With `action` given it is pinned, and the value is Q.

        `warm` is the last step's solution and `deadline` a budget in seconds. `smoothing` is the
        barrier value to stop at. `toward` and `pull` add pull·Σ((u₀ − toward)/explore)².
        """
        x, c, pinned, index = state, self._no_constants, NOTHING, self._index
        rows = self._no_forecast if forecast is None else forecast
        values = self.schema.theta_initial if theta is None else theta
        if not (
            self._plain
            and action is previous_action is constants is toward is pull is None
            and type(x) is type(rows) is type(values) is np.ndarray
            and x.dtype is rows.dtype is values.dtype is _FLOAT
            and x.shape == self._state_shape
            and values.shape == self._theta_shape
            and rows.shape in self._forecast_shapes
        ):
            x, rows, values, c, pinned = inputs.checked(
                self.model,
                0,
                state,
                forecast,
                theta,
                action,
                previous_action,
                constants,
                toward,
                pull,
            )
        old = NOTHING if warm is None else self._old(warm, ())
        seconds = math.inf if deadline is None else inputs.seconds(deadline)
        if smoothing:
            smoothing = inputs.nonnegative(smoothing, "smoothing")
        result, count = np.empty(index.size), len(rows)
        slopes, flat = None, NOTHING
        if gradients:
            slopes = np.empty(self._gradient_shape(count))
            flat = slopes.ravel()
        try:
            workspace = self._alone.pop()
        except IndexError:
            workspace = Workspace(self.model.program, self._topology, self._mode)
        usable = self._entry(
            workspace.address, 0, 1, x, rows, count, values, c, pinned, old,
            smoothing, seconds, NOTHING, result, flat, len(flat),
        )  # fmt: skip
        self._alone.append(workspace)
        if not usable:  # the full checks name a NaN, or else make the arrays contiguous
            x, rows, values, _, _ = inputs.checked(self.model, 0, x, forecast, theta, *[None] * 5)
            return self.solve(
                x, forecast=rows, theta=values, warm=warm, gradients=gradients,
                deadline=deadline, smoothing=smoothing,
            )  # fmt: skip
        return Solution(index, result, slopes, action is not None)

    def solve_batch(
        self,
        states: Any,
        *,
        forecast: Any = None,
        theta: Any = None,
        action: Any = None,
        previous_action: Any = None,
        constants: Any = None,
        warm: Solution | None = None,
        gradients: bool = False,
        deadline: float | None = None,
        smoothing: float = 0.0,
        toward: Any = None,
        pull: Any = None,
        threads: int | None = None,
    ) -> Solution:
        """Solve many problems. Each input has a leading axis, or is shared by all of them."""
        given = inputs.checked(
            self.model, 1, states, forecast, theta, action, previous_action, constants, toward, pull
        )
        count = len(given.state)
        old = NOTHING if warm is None else self._old(warm, (count,))
        shape = self._gradient_shape(given.forecast.shape[-2]) if gradients else None
        result, slopes = self._run(given, old, NOTHING, shape, smoothing, deadline, threads)
        return Solution(self._index, result, slopes, action is not None)

    def relaxed(self) -> "Solver":
        """Return a solver for the least violation of the hard limits that hold a state."""
        if self._relaxed is None:
            self._relaxed = Solver(replace(self.model, program=self.model.program.relaxed()))
        return self._relaxed

    def _run(
        self,
        given: Inputs,
        old: Array,
        seeds: Array,
        gradient_shape: tuple[int, int] | None,
        smoothing: float,
        deadline: float | None,
        threads: int | None,
    ) -> tuple[Array, Array | None]:
        count, (rows, columns) = len(given.state), given.forecast.shape[-2:]
        smoothing, end = inputs.nonnegative(smoothing, "smoothing"), inputs.seconds(deadline)
        if threads is not None and (not isinstance(threads, int) or threads < 1):
            raise InputError("threads", f"expected a whole number of at least 1, got {threads!r}")
        result = np.empty((count, self._index.size))
        slopes = np.empty((count, *gradient_shape)) if gradient_shape else None
        side_by_side = 2 * count >= LANES and self._memory_size * LANES <= LANES_UP_TO
        mode = Mode.PROBLEMS if side_by_side else self._mode
        forecasts = given.forecast.reshape(math.prod(given.forecast.shape[:-1]), columns)
        flat = [array.ravel() for array in (given.theta, given.constants, given.action, old)]
        outputs = result.ravel(), NOTHING if slopes is None else slopes.ravel()
        size = math.prod(gradient_shape) if gradient_shape else 0
        state, end = given.state.ravel(), time.monotonic() + end

        def work(firsts: Any, share: int) -> None:
            try:
                workspace = self._idle[mode].pop()
            except IndexError:
                workspace = Workspace(self.model.program, self._topology, mode)
            for first in firsts:
                self._entry(
                    workspace.address, first, min(first + share, count), state, forecasts, rows, *flat,
                    smoothing, end - time.monotonic(), seeds, *outputs, size,
                )  # fmt: skip
            self._idle[mode].append(workspace)

        # Shares are whole groups of lanes, so the answers do not depend on the number of threads.
        share = LANES * -(-SHARE // (self._memory_size * LANES))
        helpers = min(threads or _cores(), -(-count // share)) - 1
        firsts = iter(range(0, count, share))
        running = [_pool(os.getpid()).submit(work, firsts, share) for _ in range(helpers)]
        work(firsts, share)
        for future in running:
            if not future.cancel():
                future.result()
        return result, slopes

    def _old(self, warm: Solution, leading: tuple[int, ...]) -> Array:
        if type(warm) is not Solution:
            raise InputError("warm", f"expected a Solution, got {type(warm).__name__}")
        result = warm._result
        if result.shape != (*leading, self._index.size):
            raise InputError("warm", "it is the solution of another problem or batch size")
        return result if result.flags.c_contiguous else result.copy()

    def _gradient_shape(self, rows: int) -> tuple[int, int]:
        index = self._index
        return 1 + index.actions.shape[1], index.by_action.stop + rows * index.forecasts

    def _make_index(self, offsets: np.ndarray) -> Index:
        schema, program = self.schema, self.model.program
        sizes, nodes = program.stage.function.numel_in, offsets[self._topology.likeliest_path]
        states, actions, theta = schema.states.size, schema.actions.size, schema.theta.size
        return Index(
            size=int(offsets[-1]),
            states=np.append(STATE, nodes + sizes("u"))[:, None] + np.arange(states),
            actions=nodes[:, None] + np.arange(actions),
            action=slice(int(nodes[0]), int(nodes[0]) + actions),
            by_theta=slice(0, theta),
            by_state=slice(theta, theta + states),
            by_carried=slice(theta + states, theta + sizes("x")),
            by_action=slice(theta + sizes("x"), theta + sizes("x") + actions),
            remembered=program.remembered,
            forecasts=schema.forecasts.size,
        )


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="mpcloop-batch")
