"""Fifteen houses with on/off heat pumps share one feeder, which carries under half of them.

Each house leaks a quarter more heat than the model says, and has a draught of its own.
"""

import casadi as ca
import numpy as np

from mpcloop.examples.simulation import SimulatedPlant
from mpcloop.problem import Array, Problem

HOUSES = 15
HEAT, LEAK = 0.55, 0.02  # degrees in a step: for each kW, and for each degree above the outdoors


def powers(houses: int) -> Array:
    return np.linspace(1.6, 2.4, houses)


def build(houses: int = HOUSES, horizon: int = 16) -> Problem:
    problem = Problem("heat_pumps", horizon=horizon, dt=0.25)
    room, on = problem.state("room", size=houses), problem.action("on", size=houses, values=[0, 1])
    outdoor, price = problem.forecast("outdoor"), problem.forecast("price")
    leak, power = problem.learnable("leak", LEAK, bounds=(0.002, 0.2)), ca.DM(powers(houses)) * on
    problem.step(room=room + HEAT * power - leak * (room - outdoor))
    problem.cost(bill=0.25 * price * ca.sum1(power))
    problem.prefer("comfort", room >= 20, room <= 23, penalty=1)
    problem.require("feeder", ca.sum1(power) <= feeder(houses))
    return problem


def feeder(houses: int) -> float:
    return 0.4 * powers(houses).sum() + 2


problem = build()


class Plant(SimulatedPlant):
    action_min, action_max = (0.0,), (1.0,)

    def __init__(self, seed: int, houses: int = HOUSES) -> None:
        super().__init__(seed)
        self.state, self._time = self._rng.uniform(20.0, 22.0, houses), 0

    def forecast(self, horizon: int) -> Array:
        hour = (self._time + np.arange(horizon)) / 4
        outdoor = 6 + 3 * np.sin(2 * np.pi * (hour - 9) / 24)
        return np.c_[outdoor, 0.3 + 0.15 * np.sin(2 * np.pi * hour / 6)]

    def _advance(self, action: Array) -> float:
        (outdoor, price), room = self.forecast(1)[0], self.state
        power, draught = powers(len(room)) * action, self._rng.normal(0, 0.05, len(room))
        self.state = room + HEAT * power - 1.25 * LEAK * (room - outdoor) + draught
        self._time += 1
        return 0.25 * price * power.sum() + np.abs(room - room.clip(20, 23)).sum()
