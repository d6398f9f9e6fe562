"""Gros and Zanon's two-state plant: the model is wrong, and noise pushes it across a bound."""

import casadi as ca
import numpy as np

from mpcloop.examples.simulation import SimulatedPlant, outside
from mpcloop.problem import Array, Problem

problem = Problem("linear", horizon=10, discount=0.9)
x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1), explore=0.1)
a, b = problem.learnable("A", [[1, 0.25], [0, 1]]), problem.learnable("B", [0.0312, 0.25])
problem.step(x=a @ x + b * u)
problem.cost(stage=ca.sumsqr(x) / 2 + u**2 / 4)
riccati = ca.DM([[3.38202, 1.43677], [1.43677, 2.49931]])
problem.terminal_cost(end=ca.bilin(riccati, x, x))
problem.prefer("box", x[0] >= 0, x[0] <= 1, x[1] >= -1, x[1] <= 1, penalty=50)
problem.learn_corrections()


class Plant(SimulatedPlant):
    action_min, action_max = (-1.0,), (1.0,)

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.state = np.array([0.0, 0.15])

    def _advance(self, action: Array) -> float:
        (x1, x2), (u,) = self.state, action
        push = self._rng.uniform(-0.1, 0.0)
        self.state = np.array([0.9 * x1 + 0.35 * x2 + 0.0813 * u + push, 1.1 * x2 + 0.2 * u])
        return (x1**2 + x2**2) / 2 + u**2 / 4 + 50 * (outside(x1, 0, 1) + outside(x2, -1, 1))
