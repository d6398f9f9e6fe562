"""The solver of the estimator's own problem, and the slopes of its newest state."""

import math

import numpy as np

from mpcloop.control.situation import Situation
from mpcloop.engine import Solution, Solver, inputs
from mpcloop.problem import Array


class WindowSolver(Solver):
    def last_state_by_theta(self, solution: Solution, posed: Situation) -> Array:
        """Return (states, ..., θ): a `vjp` for each state, with the inputs checked only once."""
        old, index, rows = solution._result, self._index, []
        raw = posed.state, posed.forecast, posed.theta, None, None, posed.constants, None, None
        given = self._shortcut.take(*raw) or inputs.checked(self.model, old.ndim - 1, *raw)
        for place in index.states[-1].tolist():
            seeds = np.zeros(old.shape)
            seeds[..., place] = 1
            _, slopes = self._runner.run(given, old, 2, 0.0, math.inf, posed.threads, seeds)
            assert slopes is not None
            rows.append(slopes[..., 1, index.by_theta])
        return np.array(rows)
