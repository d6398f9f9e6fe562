"""How far states and actions can go under a `Response`, with every disturbance bounded.

The disturbance that the controller infers is the start at first, and after that

    v = w + B̂η + (ΔA·x + ΔB·u + tail·v_{t−L})

Suppose that the bracket is at most `echo` in size. Then the ℓ1 norms of the responses bound x and
u, and those bound the bracket. If that comes to no more than `echo`, all of it holds for ever, by
induction. For a given `echo` the conditions are convex.
"""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from mpcloop.lqr.system import System
from mpcloop.problem import Array


@dataclass(frozen=True, eq=False)
class Reach:
    """Its methods take responses side by side, as variables or as plain arrays."""

    model: System
    error_a: float
    error_b: float
    noise: Array
    probe: Array
    start: Array

    @property
    def push(self) -> float:
        """The most that noise and probing move any state in one step."""
        return float(np.max(self.noise + np.abs(self.model.b) @ self.probe))

    def ranges(self, states: Any, actions: Any, echo: Any) -> tuple[cp.Expression, cp.Expression]:
        """Return the most that each entry of −(x, u) can ever be, and of (x, u)."""
        phi, length = cp.vstack([states, actions]), states.shape[1] // self.model.states

        def each_step(block: Array) -> np.ndarray:
            return np.kron(np.eye(length), block.reshape(len(block), -1))

        free = cp.hstack([phi @ each_step(self.start), np.zeros((phi.shape[0], 1))])
        added = (
            cp.abs(phi) @ each_step(self.noise)
            + echo * (cp.abs(phi) @ each_step(np.ones(self.model.states)))
            + cp.abs(phi @ each_step(self.model.b)) @ each_step(self.probe)
        )
        # Column t is for time t, when t disturbances have arrived. The last is for ever after.
        spread = added @ np.triu(np.ones((length, length + 1)), 1)
        own = np.r_[np.zeros(self.model.states), self.probe]
        return cp.max(spread - free, axis=1) + own, cp.max(spread + free, axis=1) + own

    def echo(self, below: Any, above: Any, tail: Any, supposed: Any) -> cp.Expression:
        """Return the bound on the bracket that follows from these ranges."""
        sizes, n = cp.maximum(below, above), self.model.states
        left = cp.max(cp.sum(cp.abs(tail), axis=1))
        inferred = max(self.push, np.abs(self.start).max()) + supposed
        return self.error_a * cp.max(sizes[:n]) + self.error_b * cp.max(sizes[n:]) + inferred * left
