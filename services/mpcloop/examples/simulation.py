"""What the simulated plants share. Their disturbances depend on the seed, never on the actions."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from mpcloop.problem import Array


class SimulatedPlant(ABC):
    """`state` is what is measured. A step's cost is charged on the state before it."""

    action_min: tuple[float, ...]
    action_max: tuple[float, ...]
    state: Array

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def forecast(self, horizon: int) -> Array:
        """Return one row for each of the next `horizon` steps, the present one first."""
        return np.zeros((horizon, 0))

    def step(self, action: ArrayLike) -> float:
        """Apply the action, saturated at its limits, and return this step's true cost."""
        return float(self._advance(np.clip(action, self.action_min, self.action_max)))

    @abstractmethod
    def _advance(self, action: Array) -> float: ...


class Drift:
    """Independent stationary Gaussian AR(1) processes of zero mean."""

    def __init__(self, rng: np.random.Generator, std: ArrayLike, memory: ArrayLike) -> None:
        self._rng, self.std, self.memory = rng, np.array(std), np.array(memory)
        self.value = self.std * rng.standard_normal(self.std.shape)

    def advance(self) -> None:
        shock = np.sqrt(1 - self.memory**2) * self.std * self._rng.standard_normal(self.std.shape)
        self.value = self.memory * self.value + shock


def outside(value: float, low: float, high: float) -> float:
    """Return how far the value lies outside [low, high]."""
    return max(low - value, 0.0) + max(value - high, 0.0)


def rk4(ode: Callable[[Array], Array], x: Array, dt: float) -> Array:
    k1 = ode(x)
    k2 = ode(x + dt / 2 * k1)
    k3 = ode(x + dt / 2 * k2)
    k4 = ode(x + dt * k3)
    return x + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
