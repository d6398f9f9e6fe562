"""A store that buys at 2 and sells at 1. The model is right, so fitting it gains nothing.

The nominal MPC empties the store and pays for the noise.
"""

import casadi as ca
from scipy import stats

from mpcloop.examples.simulation import SimulatedPlant, outside
from mpcloop.problem import Array, Problem

problem = Problem("battery", horizon=10, discount=0.99)
charge = problem.state("charge")
buy = problem.action("buy", bounds=(-0.25, 0.25), explore=0.025)
problem.step(charge=charge + buy)
problem.cost(bill=ca.fmax(buy, 2 * buy))
problem.prefer("capacity", charge >= 0, charge <= 1, penalty=100)
problem.learn_corrections()

assumed = {  # for `mpcloop assess`
    "noise": {"charge": stats.truncnorm(-2.5, 2.5, scale=0.1)},
    "start": {"charge": stats.uniform(0, 1)},
}


class Plant(SimulatedPlant):
    action_min, action_max = (-0.25,), (0.25,)

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.state = self._rng.uniform(0.0, 1.0, 1)

    def _advance(self, action: Array) -> float:
        cost = self._cost(self.state[0], action[0])
        while abs(noise := self._rng.normal(0.0, 0.1)) > 0.25:
            pass
        self.state = self.state + action + noise
        return cost

    def _cost(self, charge: float, buy: float) -> float:
        return max(buy, 2 * buy) + 100 * outside(charge, 0, 1)
