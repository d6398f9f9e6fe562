"""Hand problems to the driver, on as many threads as the work is worth."""

import math
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from mpcloop.engine.codegen.target import LANES
from mpcloop.engine.driver.entry import compiled_entry
from mpcloop.engine.inputs import NOTHING, Inputs
from mpcloop.engine.kernels.contract import Mode
from mpcloop.engine.topology import Topology
from mpcloop.engine.workspace import Workspace
from mpcloop.problem import Array, Program

COLUMNS_FROM = 10  # states and actions; below this, scalar code that skips zeros is faster
LANES_UP_TO = 2**20  # doubles; problems side by side that need more would outgrow the caches
SHARE = 2**17  # doubles in a thread's share of a batch, which makes it worth the hand-over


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
    def __init__(self, program: Program) -> None:
        sizes = program.stage.function.numel_in
        self.topology, self.entry = Topology(program), compiled_entry()
        mode = Mode.COLUMNS if sizes("x") + sizes("u") >= COLUMNS_FROM else Mode.NODES
        self.alone = Pool(program, self.topology, mode)
        self._side_by_side = Pool(program, self.topology, Mode.PROBLEMS)
        first = self.alone.take()
        self.alone.idle.append(first)
        self.result_offsets, self._group_size = first.result_offsets, first.size * LANES
        self._small = mode is Mode.NODES and self._group_size <= LANES_UP_TO

    def run(
        self,
        given: Inputs,
        old: Array,
        seeds: Array,
        gradient_shape: tuple[int, int] | None,
        smoothing: float,
        seconds: float,
        threads: int | None,
    ) -> tuple[Array, Array | None]:
        """Return the results and the gradients of a batch."""
        count, (rows, columns) = len(given.state), given.forecast.shape[-2:]
        results = np.empty((count, self.result_offsets[-1]))
        gradients = np.empty((count, *gradient_shape)) if gradient_shape else None
        wide = 2 * count >= LANES and self._small
        pool = self._side_by_side if wide else self.alone
        if not pool.idle:  # compiling does not count against the deadline
            pool.idle.append(pool.take())
        end = time.monotonic() + seconds
        forecasts = given.forecast.reshape(math.prod(given.forecast.shape[:-1]), columns)
        flat = [array.ravel() for array in (given.theta, given.constants, given.action, old)]
        inputs = given.state.ravel(), forecasts, rows, *flat, smoothing
        outputs = results.ravel(), NOTHING if gradients is None else gradients.ravel()
        size = math.prod(gradient_shape) if gradient_shape else 0

        # Shares are whole groups of lanes, so the answers do not depend on the number of threads.
        share = LANES * -(-SHARE // self._group_size)

        def work(firsts: Iterator[int]) -> None:
            workspace = pool.take()
            for first in firsts:
                last, left = min(first + share, count), end - time.monotonic()
                call = workspace.address, first, last, *inputs, left, seeds, *outputs, size
                if not self.entry(*call):
                    raise AssertionError("the driver refused checked inputs")
            pool.idle.append(workspace)

        firsts = iter(range(0, count, share))
        helpers = min(threads or _cores(), -(-count // share)) - 1
        running = [_threads(os.getpid()).submit(work, firsts) for _ in range(helpers)]
        work(firsts)
        for future in running:
            if not future.cancel():
                future.result()
        return results, gradients


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _threads(process: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(max_workers=256, thread_name_prefix="mpcloop-batch")
