"""`Solver`: a problem compiled to machine code, which any number of threads may share."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from mpcloop.engine import inputs
from mpcloop.engine.arrays import NOTHING
from mpcloop.engine.fixing import FixingRunner
from mpcloop.engine.inputs import Inputs
from mpcloop.engine.predictor import PredictorRunner
from mpcloop.engine.runner import Refused, Runner
from mpcloop.engine.solution import Index, Product, Solution
from mpcloop.engine.threads import thread_count
from mpcloop.problem import Array, InputError, Model, Problem


class Solver:
    """Compiles `problem`, or loads it from the cache."""

    def __init__(self, problem: Problem | Model) -> None:
        if not isinstance(problem, Problem | Model):
            raise TypeError(f"expected a Problem, got {type(problem).__name__}")
        self.model = problem.build() if isinstance(problem, Problem) else problem
        self.schema = self.model.schema
        self._runner = _runner_for(self.model)
        self._index = self._runner.index
        history = self.schema.history
        self._sent_index = history and replace(self._index, by_sent=history.slopes())
        self._shortcut = inputs.Shortcut(self.model)
        self._relaxed: Solver | None = None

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
        fixed: Any = None,
    ) -> Solution:
        """Solve at `state`. With `action` given it is pinned, and the value is Q.

        `warm` is the last step's solution and `deadline` a budget in seconds. `smoothing` is the
        barrier value to stop at. `toward` and `pull` add pull·Σ((u₀ − toward)/explore)².
        `fixed` is a plan of discrete actions, NaN where they are free to lie between their values.
        """
        index = self._index
        old = NOTHING if warm is None else self._old(warm, index.shape)
        seconds = math.inf if deadline is None else inputs.seconds(deadline)
        if smoothing != 0:
            smoothing = inputs.nonnegative(smoothing, "smoothing")
        if self._sent_index and self.schema.omits_history(state):
            index, state = self._sent_index, self._shortcut.with_history(state)
        raw = state, forecast, theta, action, previous_action, constants, toward, pull
        rows = index.gradient_rows if gradients else 0
        if fixed is None and (given := self._shortcut.take(*raw)):
            try:
                return self._run(index, given, old, rows, smoothing, seconds, None)
            except Refused:  # the checks name the fault, or mend the layout
                pass
        given = inputs.checked(self.model, 0, *raw, fixed)
        return self._run(index, given, old, rows, smoothing, seconds, None)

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
        fixed: Any = None,
        threads: int | None = None,
    ) -> Solution:
        """Solve many problems. Each input has a leading axis, or is shared by all of them."""
        index = self._index
        if self._sent_index and self.schema.omits_history(states):
            index = self._sent_index
        raw = states, forecast, theta, action, previous_action, constants, toward, pull, fixed
        given = inputs.checked(self.model, 1, *raw)
        return self._run(
            index,
            given,
            NOTHING if warm is None else self._old(warm, (len(given.state), *index.shape)),
            index.gradient_rows if gradients else 0,
            inputs.nonnegative(smoothing, "smoothing"),
            inputs.seconds(deadline),
            thread_count(threads),
        )

    def vjp(
        self,
        solution: Solution,
        *,
        dstates: Any = 0.0,
        dactions: Any = 0.0,
        dvalue: Any = 0.0,
        forecast: Any = None,
        theta: Any = None,
        action: Any = None,
        previous_action: Any = None,
        constants: Any = None,
        smoothing: float = 0.0,
        fixed: Any = None,
        threads: int | None = None,
    ) -> Product:
        """Differentiate Σ dstates·states + Σ dactions·actions + dvalue·value.

        `solution` is a single one or a batch, and the other inputs are those that gave it.
        """
        index, leading = solution._index, solution._result.shape[:-1]
        old = self._old(solution, leading + index.shape)
        seeds, axes = np.zeros(old.shape), len(leading)
        seeds[..., index.states] = inputs.weights(dstates, leading + index.states.shape, "dstates")
        seeds[..., index.actions] = inputs.weights(
            dactions, leading + index.actions.shape, "dactions"
        )
        by_value = inputs.weights(dvalue, leading, "dvalue")
        state = old.take(index.states[0], -1)
        raw = state, forecast, theta, action, previous_action, constants, None, None, fixed
        smoothing, threads = inputs.nonnegative(smoothing, "smoothing"), thread_count(threads)
        given = inputs.checked(self.model, axes, *raw)
        result, slopes = self._runner.run(given, old, 2, smoothing, math.inf, threads, seeds)
        again = Solution(index, result, slopes, action is not None)
        firsts = seeds.take(index.states[0], -1), seeds[..., index.action]
        return again._product(again._rows()[..., 1, :], by_value, *firsts, solution.ok)

    def relaxed(self) -> "Solver":
        """Return a solver for the least violation of the hard limits that hold a state."""
        if self._relaxed is None:
            self._relaxed = Solver(replace(self.model, program=self.model.program.relaxed()))
        return self._relaxed

    def _run(
        self,
        index: Index,
        given: Inputs,
        old: Array,
        gradient_rows: int,
        smoothing: float,
        seconds: float,
        threads: int | None,
    ) -> Solution:
        result, slopes = self._runner.run(given, old, gradient_rows, smoothing, seconds, threads)
        return Solution(index, result, slopes, given.action is not NOTHING)

    def _old(self, warm: Solution, shape: tuple[int, ...]) -> Array:
        if type(warm) is not Solution:
            raise InputError("warm", f"expected a Solution, got {type(warm).__name__}")
        if warm._result.shape != shape:
            raise InputError("warm", "it is the solution of another problem or batch size")
        return warm._result


def _runner_for(model: Model) -> Runner | FixingRunner | PredictorRunner:
    if model.predictor:
        return PredictorRunner(model, model.predictor)
    return FixingRunner(model) if len(model.program.discrete) else Runner(model)
