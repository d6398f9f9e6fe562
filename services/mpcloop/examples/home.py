"""A house with a heat pump and floor heating, under a changing price, in half-hour steps.

The model's coefficients are wrong. It also knows nothing of the sun, the occupants, an open window,
sensor noise, or that the pump is less efficient when the floor is warm.
"""

import numpy as np

from mpcloop.examples.simulation import Drift, SimulatedPlant, outside, rk4
from mpcloop.problem import Array, Problem

problem = Problem("home", horizon=24, dt=0.5)
room, wall, floor = (problem.state(name) for name in ("room", "wall", "floor"))
power = problem.action("power", bounds=(0, 3), explore=0.15)
outdoor, price = problem.forecast("outdoor"), problem.forecast("price")
guesses = {"to_wall": 0.5, "from_floor": 0.8, "draught": 0.06, "leak": 0.12, "efficiency": 3.2}
to_wall, from_floor, draught, leak, efficiency = (
    problem.learnable(name, value, bounds=(value / 10, value * 10))
    for name, value in guesses.items()
)
stored, released = to_wall * (room - wall), from_floor * (floor - room)
problem.ode(
    room=(released - stored - draught * (room - outdoor)) / 2,
    wall=(stored - leak * (wall - outdoor)) / 12,
    floor=((efficiency + 0.06 * outdoor) * power - released) / 4,
)
problem.cost(bill=0.5 * price * power)
problem.prefer("comfort", room >= 20, room <= 23, penalty=1)
problem.learn_corrections()


class Plant(SimulatedPlant):
    action_min, action_max = (0.0,), (3.0,)

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        # Anomalies of the outdoor temperature, the price, the sky's clearness and the occupancy.
        self._drift = Drift(self._rng, [3.0, 0.05, 1.5, 0.5], [0.99, 0.95, 0.97, 0.8])
        self._time = 0
        self._truth = np.array([21.0, 18.5, 25.0])
        self._window_open = False
        self._measure()

    def forecast(self, horizon: int) -> Array:
        """The first row is exact. Later ones are conditional means, so their errors grow."""
        lead = np.arange(horizon)
        hour = (self._time + lead) / 2
        anomaly = self._drift.value[:2] * self._drift.memory[:2] ** lead[:, None]
        outdoor = 3 + 4 * np.sin(2 * np.pi * (hour - 9) / 24) + anomaly[:, 0]
        price = 0.25 + 0.1 * np.sin(2 * np.pi * (hour - 5) / 12) + anomaly[:, 1]
        return np.stack([outdoor, np.maximum(price, 0.02)], axis=1)

    def _measure(self) -> None:
        self.state = self._truth + 0.05 * self._rng.standard_normal(3)

    def _gains(self) -> float:
        hour = self._time / 2 % 24
        clearness, occupancy = self._drift.value[2:]
        sun = 2 * max(np.cos(2 * np.pi * (hour - 12) / 24) - 0.4, 0) / 0.6
        people = 0.5 if 6 <= hour < 8.5 or 17 <= hour < 23 else 0.1
        return sun / (1 + np.exp(-clearness)) + people * np.exp(occupancy)

    def _advance(self, action: Array) -> float:
        (outdoor, price), (power,), gains = self.forecast(1)[0], action, self._gains()
        draught = 0.09 + 0.15 * self._window_open

        def ode(temperatures: Array) -> Array:
            room, wall, floor = temperatures
            stored, released = 0.7 * (room - wall), 0.6 * (floor - room)
            efficiency = 3.3 + 0.07 * outdoor - 0.08 * (floor - 25)
            return np.array(
                [
                    (released - stored - draught * (room - outdoor) + gains) / 2,
                    (stored - 0.1 * (wall - outdoor)) / 12,
                    (efficiency * power - released) / 4,
                ]
            )

        cost = 0.5 * price * power + outside(self._truth[0], 20, 23)
        self._truth = rk4(ode, self._truth, 0.5)
        self._time += 1
        self._window_open = self._rng.random() < 0.1 and 7 <= self._time / 2 % 24 < 22
        self._drift.advance()
        self._measure()
        return cost
