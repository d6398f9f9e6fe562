"""x⁺ = Ax + Bu + w with a stage cost of xᵀQx + uᵀRu, when A and B are known. Gains are u = Kx."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, solve_discrete_are, solve_discrete_lyapunov

from mpcloop.lqr import arguments as check
from mpcloop.lqr.response import Response
from mpcloop.problem import Array, InputError


class System:
    """The plant x⁺ = Ax + Bu + w, where `noise` is the covariance of w.

    It, Q and R may be matrices, diagonals or multiples of I.
    """

    def __init__(self, a: ArrayLike, b: ArrayLike, noise: ArrayLike = 1.0) -> None:
        states = len(check.matrix(a, "a"))
        self.a, self.b = check.matrix(a, "a", states, states), check.matrix(b, "b", states)
        self.states, self.actions = self.b.shape
        self.noise = check.weight(noise, "noise", states)

    def weights(self, q: ArrayLike, r: ArrayLike) -> tuple[Array, Array]:
        return check.weight(q, "q", self.states), check.weight(r, "r", self.actions, definite=True)

    def optimal_gain(self, q: ArrayLike, r: ArrayLike) -> Array:
        """Solve the Riccati equation. On an estimate, this is certainty equivalence."""
        a, b, (q, r) = self.a, self.b, self.weights(q, r)
        try:
            value = solve_discrete_are(a, b, q, r)
        except np.linalg.LinAlgError:
            raise InputError("a", "no optimal gain stabilises this A, with this B and Q") from None
        return -np.linalg.solve(r + b.T @ value @ b, b.T @ value @ a)

    def cost(self, controller: ArrayLike | Response, q: ArrayLike, r: ArrayLike) -> float:
        """Return the long-run mean stage cost: infinite, if the closed loop is not stable."""
        loop, gain = self._closed_loop(controller)
        if np.abs(np.linalg.eigvals(loop)).max() >= 1:
            return np.inf
        (q, r), hidden = self.weights(q, r), np.zeros((len(loop) - self.states,) * 2)
        covariance = solve_discrete_lyapunov(loop, block_diag(self.noise, hidden))
        return float(np.sum((block_diag(q, hidden) + gain.T @ r @ gain) * covariance))

    def _closed_loop(self, controller: ArrayLike | Response) -> tuple[Array, Array]:
        """Return how x and the controller's memory evolve together, and the u that they give."""
        if isinstance(controller, Response):
            check.matrix(controller.actions[0], "controller", self.actions, self.states)
            gain, memory = controller.realization()
        else:
            gain = check.matrix(controller, "controller", self.actions, self.states)
            memory = np.zeros((0, self.states))
        following = self.a @ np.eye(self.states, gain.shape[1]) + self.b @ gain
        return np.vstack([following, memory]), gain


def root(matrix: Array) -> Array:
    """Return the symmetric square root of a positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
