"""A kiln with two zones and no model: the controller knows only what it has seen.

Burners act late and heat each other's zone, draughts come and go, and the sensors are noisy. Fuel
costs money, and so does a zone below its curing temperature, which is 0 on this scale.
"""

import casadi as ca
import numpy as np

from mpcloop.examples.simulation import Drift, SimulatedPlant
from mpcloop.problem import Array, Problem

problem = Problem("kiln", horizon=10)
zone, burner = problem.state("zone", size=2), problem.action("burner", 2, (0, 1), explore=0.1)
problem.predict(past=3)
calm = problem.learnable("calm", 1.0, bounds=(0.05, 20))
problem.cost(fuel=ca.sum1(burner), moves=calm * ca.sumsqr(problem.change(burner)))
problem.prefer("cured", zone >= 0, penalty=2)


class Plant(SimulatedPlant):
    action_min, action_max = (0.0, 0.0), (1.0, 1.0)

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._draught = Drift(self._rng, [0.5, 0.5], [0.8, 0.8])
        self._bricks, self._air = np.zeros(2), np.zeros(2)
        self._last: Array | None = None
        self.state = np.zeros(2)

    def _advance(self, action: Array) -> float:
        moves = 0.0 if self._last is None else np.sum((action - self._last) ** 2)
        cost = action.sum() + moves + 2 * np.maximum(-self.state, 0).sum()
        self._air = 0.7 * self._air + 0.3 * (self._bricks + self._draught.value)
        self._bricks = 0.6 * self._bricks + 0.4 * (np.array([[8, 2], [3, 7]]) @ action - 4)
        self._last = action
        self._draught.advance()
        self.state = self._air + 0.1 * self._rng.standard_normal(2)
        return cost
