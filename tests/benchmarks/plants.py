"""The six plants of the learning benchmark. Three are the examples' own."""

import numpy as np

from mpcloop.examples import battery, home, linear
from mpcloop.examples.simulation import Drift, outside, rk4
from mpcloop.examples.simulation import SimulatedPlant as Plant
from mpcloop.problem import Array

Linear, Home = linear.Plant, home.Plant


class Battery(battery.Plant):
    """The example's plant, under the name by which `scalar_truth` knows it."""


class Quadratic(Battery):
    """The battery's noisy integrator, with a cost for which the nominal MPC is already optimal."""

    def _cost(self, s: float, a: float) -> float:
        return a**2 + (s - 0.5) ** 2


class Absolute(Battery):
    """The same integrator. Its optimal policy has a dead band that the nominal MPC lacks."""

    def _cost(self, s: float, a: float) -> float:
        return abs(a) + abs(s - 0.5)


class Evaporator(Plant):
    """Newell and Lee's forced-circulation evaporator with an economic cost, in steps of a minute.

    State: product concentration X2 (%) and pressure P2 (kPa), measured exactly, from (25, 49.743).
    Action: steam pressure P100 and cooling water flow F200, each in [100, 400]. No forecast.

        T2 = 0.5616 P2 + 0.3126 X2 + 48.43     T3 = 0.507 P2 + 55     T100 = 0.1538 P100 + 90
        Q100 = h (F1 + 50) (T100 - T2)         F4 = (Q100 - 0.07 F1 (T2 - T1)) / 38.5
        Q200 = U (T3 - T200) / (1 + U / (0.14 F200))                  F2 = F1 - F4
        20 dX2/dt = F1 X1 - F2 X2              4 dP2/dt = F4 - Q200 / 38.5
        L = 10.09 (F2 + 50) + 600 Q100 / 36.6 + 0.6 F200
        cost = L + 1000 v,   v = outside(X2, [25, 100]) + outside(P2, [40, 80])

    Plant: h = 0.16 and U = 6.84. The unmeasured (F1, X1, T1, T200) have means (10, 5, 40, 25) and
    variances (2, 1, 8, 5); each is Gaussian AR(1) with memory 0.6, clipped at three deviations.
    That law and the weight 1000 are this benchmark's own, so costs do not compare with published
    ones. Undisturbed, the best steady state is the initial one, at L = 6210.38.

    Nominal MPC, horizon N = 10, undiscounted, no terminal cost:

        min  sum_{k<N} L(x_k, u_k) + 1000 v(x_{k+1}),   100 <= u <= 400
        RK4 of the equations above with the disturbances at their means
        parameters to fit: (h, U, F1, X1) = (0.16, 6.84, 10, 5)
    """

    action_min, action_max = (100.0, 100.0), (400.0, 400.0)

    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self._drift = Drift(self._rng, np.sqrt([2.0, 1.0, 8.0, 5.0]), 0.6)
        self.state = np.array([25.0, 49.743])

    def _disturbances(self) -> Array:
        limit = 3 * self._drift.std
        return np.array([10.0, 5.0, 40.0, 25.0]) + np.clip(self._drift.value, -limit, limit)

    def _advance(self, action: Array) -> float:
        (p100, f200), (f1, x1, t1, t200) = action, self._disturbances()

        def flows(x2: float, p2: float) -> tuple[float, float, float]:
            t2 = 0.5616 * p2 + 0.3126 * x2 + 48.43
            q100 = 0.16 * (f1 + 50) * (0.1538 * p100 + 90 - t2)
            q200 = 6.84 * (0.507 * p2 + 55 - t200) / (1 + 6.84 / (0.14 * f200))
            return q100 / 36.6, (q100 - 0.07 * f1 * (t2 - t1)) / 38.5, q200 / 38.5

        def ode(x: Array) -> Array:
            _, vapour, condensate = flows(*x)
            return np.array([(f1 * x1 - (f1 - vapour) * x[0]) / 20, (vapour - condensate) / 4])

        steam, vapour, _ = flows(*self.state)
        violation = outside(self.state[0], 25, 100) + outside(self.state[1], 40, 80)
        self.state = rk4(ode, self.state, 1.0)
        self._drift.advance()
        return 10.09 * (f1 - vapour + 50) + 600 * steam + 0.6 * f200 + 1000 * violation
