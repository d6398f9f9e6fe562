"""What the convex programs share."""

import warnings
from typing import Any

import numpy as np

from mpcloop.lqr.response import Response
from mpcloop.lqr.system import System, root
from mpcloop.problem import Array, InputError

try:
    import cvxpy as cp
except ModuleNotFoundError as error:
    error.add_note("Robust and safe designs need it: pip install '.[lqr]'")
    raise

MOST_TAPS = 400  # length × states


def solved(program: cp.Problem, solver: str = cp.CLARABEL, **settings: Any) -> bool:
    """Say whether there is an answer to check. Its accuracy is for a certificate to judge."""
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            program.solve(solver, **settings)
    except cp.SolverError:
        return False
    return program.status in cp.settings.SOLUTION_PRESENT


def value_of(expression: Any) -> Array:
    return np.asarray(expression.value, float)


def action_unit(system: System) -> float:
    """Return the action that moves the state by 1. Solvers want their variables near that size."""
    return float(1 / (np.linalg.norm(system.b, 2) or 1))


class Responses:
    """Variables for `scale` times Φx and Φu. Their L matrices stand side by side."""

    def __init__(self, system: System, length: int, scale: Any = 1.0) -> None:
        size, longest = system.states, MOST_TAPS // system.states
        if not isinstance(length, int | np.integer) or not 2 <= length <= longest:
            raise InputError("length", f"expected 2 to {longest} for {size} states, got {length!r}")
        self._system, self._length = system, length
        self.states = cp.Variable((size, length * size))
        self.actions = action_unit(system) * cp.Variable((system.actions, length * size))
        following = system.a @ self.states + system.b @ self.actions
        self.tail = following[:, -size:]
        self.achievable = [
            self.states[:, :size] == scale * np.eye(size),
            self.states[:, size:] == following[:, :-size],
        ]

    def energy(self, q: Array, r: Array) -> cp.Expression:
        """Return ‖Φ‖₂², in units that make it near 1 whatever those of Q and R are."""
        unit = np.trace(q) + np.trace(r) * (action_unit(self._system) / 10) ** 2
        weighted = cp.vstack([root(q / unit) @ self.states, root(r / unit) @ self.actions])
        return cp.sum_squares(weighted)

    def value(self, scale: float = 1.0) -> Response:
        actions = np.array(np.hsplit(value_of(self.actions) / scale, self._length))
        return Response.of(self._system.a, self._system.b, actions)
