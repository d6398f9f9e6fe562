"""The inputs of one step, for one plant or for a batch of them."""

from dataclasses import dataclass
from time import perf_counter
from types import EllipsisType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpcloop.engine import Solution, Solver
from mpcloop.problem import Array

Rows = NDArray[np.intp] | EllipsisType


@dataclass(slots=True)
class Situation:
    """`state` is (nx,) or (B, nx). In a batch the others are shared or have the same first axis."""

    state: Array
    forecast: Array | None
    theta: Array | None
    previous: Array | None
    constants: Array | None
    due: float | None  # on `perf_counter`'s clock
    threads: int | None

    def solve(self, solver: Solver, **options: Any) -> Solution:
        solve: Any = solver.solve
        if self.state.ndim > 1:
            solve, options["threads"] = solver.solve_batch, self.threads
        return solve(
            self.state,
            forecast=self.forecast,
            theta=self.theta,
            previous_action=self.previous if solver.schema.uses_previous_action else None,
            constants=self.constants,
            deadline=None if self.due is None else max(self.due - perf_counter(), 1e-9),
            **options,
        )

    def rows(self, chosen: NDArray[np.bool_]) -> Rows:
        """Return an index of the chosen plants. For a single plant it selects everything."""
        return ... if self.state.ndim == 1 else np.flatnonzero(chosen)

    def __getitem__(self, rows: Rows) -> "Situation":
        return Situation(
            self.state[rows],
            take(self.forecast, rows, 2),
            take(self.theta, rows, 1),
            take(self.previous, rows, 1),
            take(self.constants, rows, 1),
            self.due,
            self.threads,
        )


def take(values: Array | None, rows: Rows, axes: int) -> Array | None:
    """Select plants from an input that has `axes` axes when it is shared."""
    return values if values is None or values.ndim <= axes else values[rows]
