"""Hand problems to the driver, on as many threads as the work is worth."""

import math
import time

import numpy as np

from mpcloop.engine.arrays import NOTHING
from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver.entry import compiled_entry
from mpcloop.engine.inputs import Inputs
from mpcloop.engine.kernels.contract import Mode
from mpcloop.engine.solution import Index
from mpcloop.engine.threads import in_shares
from mpcloop.engine.topology import Topology
from mpcloop.engine.workspace import Workspace
from mpcloop.problem import Array, Model, Program

COLUMNS_FROM = 10  # states and actions; below this, scalar code that skips zeros is faster
LANES_UP_TO = 2**20  # doubles; problems side by side that need more would outgrow the caches
SHARE = 2**17  # doubles in a thread's share of a batch, which makes it worth the hand-over

Results = tuple[Array, Array | None]  # and gradients


class Refused(AssertionError):
    """The driver met an input that is not finite, or not contiguous: one that was not checked."""


class Pool:
    """Workspaces of one mode. Each thread takes one, and the first one compiles the kernels."""

    def __init__(self, program: Program, topology: Topology, mode: Mode) -> None:
        self._recipe = program, topology, mode
        self.idle: list[Workspace] = []

    def take(self) -> Workspace:
        try:
            return self.idle.pop()
        except IndexError:
            return Workspace(*self._recipe)


class Runner:
    def __init__(self, model: Model) -> None:
        program, sizes = model.program, model.program.stage.function.numel_in
        self.topology, (self._entry, self.entry_address) = Topology(program), compiled_entry()
        mode = Mode.COLUMNS if sizes("x") + sizes("u") >= COLUMNS_FROM else Mode.NODES
        self.alone = Pool(program, self.topology, mode)
        self._side_by_side = Pool(program, self.topology, Mode.PROBLEMS)
        first = self.alone.take()
        self.alone.idle.append(first)
        self.result_offsets, self._group_size = first.result_offsets, first.size * LANES
        self._small = mode is Mode.NODES and self._group_size <= LANES_UP_TO
        self.index = Index.of(model, self.topology, self.result_offsets)

    def run(
        self,
        given: Inputs,
        old: Array,
        gradient_rows: int,
        smoothing: float,
        seconds: float,
        threads: int | None = None,
        seeds: Array = NOTHING,
    ) -> Results:
        """Solve one problem, or a batch. With `seeds`, resume from `old` to differentiate."""
        if given.state.ndim > 1:
            return self._run_batch(given, old, gradient_rows, smoothing, seconds, threads, seeds)
        result, gradients, flat = np.empty(self.index.shape), None, NOTHING
        rows, pool = len(given.forecast), self.alone
        if gradient_rows:
            gradients = np.empty((gradient_rows, self.index.gradient_columns(rows)))
            flat = gradients.ravel()
        workspace = pool.take()
        accepted = self._entry(
            workspace.address, 0, 1, given.state, given.forecast, rows, given.theta,
            given.constants, given.action, old, smoothing, seconds, seeds, result, flat, len(flat),
        )  # fmt: skip
        pool.idle.append(workspace)
        if not accepted:
            raise Refused
        return result, gradients

    def _run_batch(
        self,
        given: Inputs,
        old: Array,
        gradient_rows: int,
        smoothing: float,
        seconds: float,
        threads: int | None,
        seeds: Array,
    ) -> Results:
        count, (rows, columns) = len(given.state), given.forecast.shape[-2:]
        results, size = np.empty((count, *self.index.shape)), self.index.gradient_columns(rows)
        gradients = np.empty((count, gradient_rows, size)) if gradient_rows else None
        wide = 2 * count >= LANES and self._small
        pool = self._side_by_side if wide else self.alone
        if not pool.idle:  # compiling does not count against the deadline
            pool.idle.append(pool.take())
        end = time.monotonic() + seconds
        forecasts = given.forecast.reshape(math.prod(given.forecast.shape[:-1]), columns)
        flat = [array.ravel() for array in (given.theta, given.constants, given.action, old)]
        inputs = given.state.ravel(), forecasts, rows, *flat, smoothing
        slopes = NOTHING if gradients is None else gradients.ravel()
        outputs = seeds.ravel(), results.ravel(), slopes, gradient_rows * size

        def work(first: int, last: int) -> None:
            workspace, left = pool.take(), end - time.monotonic()
            if not self._entry(workspace.address, first, last, *inputs, left, *outputs):
                raise Refused
            pool.idle.append(workspace)

        # Shares are whole groups of lanes, so the answers do not depend on the number of threads.
        in_shares(work, count, LANES * -(-SHARE // self._group_size), threads)
        return results, gradients
