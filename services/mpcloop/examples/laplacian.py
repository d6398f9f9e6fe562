"""The slightly unstable plant of Dean, Mania, Matni, Recht and Tu, under a poor first guess."""

import numpy as np

from mpcloop.examples.simulation import SimulatedPlant
from mpcloop.lqr import System, regulator
from mpcloop.problem import Array

truth = System(1.01 * np.eye(3) + 0.01 * (np.eye(3, k=1) + np.eye(3, k=-1)), np.eye(3))
guess = System(0.7 * np.eye(3), 2 * np.eye(3))
problem = regulator("laplacian", guess, q=10, r=1, explore=1)


class Plant(SimulatedPlant):
    action_min, action_max = (-np.inf,) * 3, (np.inf,) * 3

    def __init__(self, seed: int, q: float = 10.0) -> None:
        super().__init__(seed)
        self.state, self._q = np.zeros(3), q

    def _advance(self, action: Array) -> float:
        cost = self._q * self.state @ self.state + action @ action
        self.state = truth.a @ self.state + truth.b @ action + self._rng.standard_normal(3)
        return float(cost)


def rollouts(count: int, rng: np.random.Generator, steps: int = 6) -> tuple[Array, Array, Array]:
    """Return the states, actions and next states of runs from rest, under unit normal inputs."""
    x, u = np.zeros((count, steps + 1, 3)), rng.standard_normal((count, steps, 3))
    for t in range(steps):
        x[:, t + 1] = x[:, t] @ truth.a.T + u[:, t] @ truth.b.T + rng.standard_normal((count, 3))
    return x[:, :-1].reshape(-1, 3), u.reshape(-1, 3), x[:, 1:].reshape(-1, 3)
