"""The Temperature Control Lab: two heaters, each with a slow thermistor that is all one can read.

The declared model is a rough guess. `Plant` is the `tclab` package's simulator: pip install tclab.
"""

import contextlib
import io
import random

import casadi as ca
import numpy as np

from mpcloop.examples.simulation import SimulatedPlant
from mpcloop.problem import Array, Problem

SECONDS, ROOM, HOLD = 10.0, 21.0, 40  # a step; °C; the steps for which a target stands

problem = Problem("heaters", horizon=15, dt=SECONDS)
heater, sensor = problem.state("heater", size=2), problem.state("sensor", size=2)
power = problem.action("power", size=2, bounds=(0, 100), explore=2)
target = problem.forecast("target", size=2)
gain = problem.learnable("gain", [0.02, 0.02], bounds=(0.001, 0.1))
loss = problem.learnable("loss", 0.04, bounds=(0.001, 0.1))
exchange = problem.learnable("exchange", 0.005, bounds=(0, 0.05))
lag = problem.learnable("lag", 60.0, bounds=(10, 400))

flow = exchange * (heater[1] - heater[0])
problem.ode(
    heater=gain * power - loss * (heater - ROOM) + ca.vertcat(flow, -flow),
    sensor=(heater - sensor) / lag,
)
problem.cost(error=ca.sumsqr(sensor - target), wear=1e-3 * ca.sumsqr(problem.change(power)))
problem.measure(T1=sensor[0], T2=sensor[1], noise=problem.learnable("noise", 0.3, (0.01, 3)))
problem.estimator(
    process_noise={"heater": problem.learnable("drift", 0.1, (0.001, 3)), "sensor": 0.01},
    initial={"heater": ROOM, "sensor": ROOM},
    offset_free=True,
)


class Plant(SimulatedPlant):
    """`state` holds the two readings. The simulator draws their noise from Python's `random`."""

    action_min, action_max = (0.0, 0.0), (100.0, 100.0)

    def __init__(self, seed: int) -> None:
        from tclab import TCLabModel

        super().__init__(seed)
        random.seed(seed)
        with contextlib.redirect_stdout(io.StringIO()):  # it prints a banner
            self._lab = TCLabModel(synced=False)
        self._targets, self._step = self._rng.uniform((38, 34), (52, 44), (256, 2)), 0
        self._read()

    def forecast(self, horizon: int) -> Array:
        return self._targets.take((self._step + np.arange(horizon)) // HOLD, axis=0, mode="wrap")

    def _advance(self, action: Array) -> float:
        move = action - (self._lab.U1, self._lab.U2)
        cost = np.sum((self.state - self.forecast(1)) ** 2) + 1e-3 * move @ move
        self._lab.U1, self._lab.U2 = action
        self._step += 1
        self._read()
        return cost

    def _read(self) -> None:
        self._lab.update(self._step * SECONDS)
        self.state = np.array([self._lab.T1, self._lab.T2])
