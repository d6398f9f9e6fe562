"""All that can be said about a problem without its equations: names, sizes, bounds and roles."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpcloop.problem.errors import InputError
from mpcloop.problem.fields import Array, Fields, numbers
from mpcloop.problem.history import History


class Role(StrEnum):
    """What a block of θ is for. Most are added by `learn_corrections()`."""

    DECLARED = "declared"
    BIAS = "bias"  # added to the next state
    BACKOFF = "backoff"  # tightens each row of one soft limit, in the row's units
    WIDTH = "width"  # blunts the kinks in the state of one cost, in the cost's units
    STAGE_HESSIAN = "stage_hessian"  # H and g of ½zᵀHz + gᵀz, with z = (state, action)
    STAGE_GRADIENT = "stage_gradient"
    TERMINAL_HESSIAN = "terminal_hessian"  # the same, with z = state
    TERMINAL_GRADIENT = "terminal_gradient"
    INITIAL_HESSIAN = "initial_hessian"  # λ(s), which shifts V and Q but not π
    INITIAL_GRADIENT = "initial_gradient"
    INITIAL_OFFSET = "initial_offset"
    SENSOR_NOISE = "sensor_noise"  # the logarithm of a factor on what the estimator assumes
    PROCESS_NOISE = "process_noise"
    SCENARIO_VALUES = "scenario_values"  # these three are fitted to the model's errors
    SCENARIO_WEIGHTS = "scenario_weights"
    NOISE_FACTOR = "noise_factor"  # F, where F Fᵀ is the covariance

    @property
    def semidefinite(self) -> bool:
        return self in (Role.STAGE_HESSIAN, Role.TERMINAL_HESSIAN)


@dataclass(frozen=True)
class Learnable:
    """One named block of θ."""

    role: Role
    tune: bool  # False: only fitted
    limit: str | None = None  # the soft limit, the cost or the disturbance that it belongs to


@dataclass(frozen=True)
class Limit:
    """One row h ≤ 0 (or h = 0) of a `require` or a `prefer`, or one side of a `max_change`."""

    name: str
    hard: bool
    equality: bool
    on_state: bool  # it holds no action, so it binds from stage 1 on
    at_end: bool
    variable: str | None = None  # for a plain bound: the entry's label, and the value
    lower: float | None = None
    upper: float | None = None


@dataclass(frozen=True, eq=False)
class Schema:
    """A problem's names, sizes and bounds. Arrays have one entry for each of their `Fields`."""

    name: str
    horizon: int
    dt: float | None
    discount: float
    states: Fields
    actions: Fields
    forecasts: Fields
    constants: Fields
    measurements: Fields  # empty where plants send their state
    theta: Fields
    periodic: NDArray[np.bool_]  # states that are angles, in radians
    action_lower: Array  # infinite where there is no bound, or where a forecast gives it
    action_upper: Array
    max_change: Array  # infinite where there is none
    explore: Array
    guess: Array
    safe: Array  # the guess, where none was declared
    values: tuple[Array | None, ...]  # all that a discrete action can be, sorted; else None
    learnables: dict[str, Learnable]
    theta_initial: Array
    theta_lower: Array
    theta_upper: Array
    in_dynamics: NDArray[np.bool_]  # entries of θ that the next state depends on, the bias too
    in_estimator: NDArray[np.bool_]  # those in the measurements, the noise or the first state
    history: History | None  # the states that `past` has added
    cost_terms: tuple[str, ...]  # the named parts of the plant's stage cost
    limits: tuple[Limit, ...]
    uses_previous_action: bool

    @cached_property
    def layout(self) -> dict[str, Any]:
        """What stored numbers mean, as plain JSON data."""
        groups = [self.states, self.actions, self.forecasts, self.constants, self.theta]
        groups += [self.measurements] * bool(self.measurements.size)
        shapes = {g.kind: [[name, list(shape)] for name, shape in g.shapes.items()] for g in groups}
        return {"name": self.name, "horizon": self.horizon, "dt": self.dt, **shapes}

    @cached_property
    def hash(self) -> str:
        """Equal for problems with one `layout`, whatever their equations."""
        return hashlib.sha256(json.dumps(self.layout).encode()).hexdigest()[:16]

    @cached_property
    def discrete(self) -> NDArray[np.bool_]:
        """The entries of the action that have `values`."""
        return np.array([values is not None for values in self.values])

    @cached_property
    def in_noise(self) -> NDArray[np.bool_]:
        """The entries of θ that are fitted to the model's errors."""
        fitted = (Role.SCENARIO_VALUES, Role.SCENARIO_WEIGHTS, Role.NOISE_FACTOR)
        chosen = np.zeros(self.theta.size, bool)
        for name, place in self.theta.slices.items():
            chosen[place] = self.learnables[name].role in fitted
        return chosen

    @cached_property
    def sent_states(self) -> Fields:
        """The states without their history."""
        places = set() if self.history is None else set(self.history.places)
        own = (name for name, place in self.states.slices.items() if place.start not in places)
        return Fields("state", {name: self.states.shapes[name] for name in own})

    def omits_history(self, state: Any) -> bool:
        if self.history is None:
            return False
        if not isinstance(state, np.ndarray) and isinstance(state, Mapping):  # the latter is slow
            return (self.states.shapes.keys() - self.sent_states.shapes.keys()).isdisjoint(state)
        return numbers(state, "state").shape[-1:] != (self.states.size,)

    def state_of(self, value: Any, axes: int = 0, history: Array | None = None) -> Array:
        """Return the whole, checked state. A history that it lacks is `history`, or the default."""
        if self.history is None or not self.omits_history(value):
            return self.states.table(value, axes)
        return self.history.complete(self.sent_states.table(value, axes), history)

    def forecast_rows(self, forecast: Any, batch_axes: int = 0) -> Array:
        """Return a checked forecast of 1, N or N + 1 rows."""
        if forecast is None and self.forecasts.size == 0:
            return np.zeros((1, 0))
        rows = self.forecasts.table(forecast, 1 + batch_axes)
        rows = rows if rows.ndim > 1 else rows[None]
        if rows.shape[-2] not in (1, self.horizon, self.horizon + 1):
            expected = f"1, {self.horizon} or {self.horizon + 1} rows"
            raise InputError("forecast", f"expected {expected}, got {rows.shape[-2]}")
        return rows

    def check_theta(self, theta: Array) -> None:
        """Refuse a θ that is outside its bounds or that makes a correction non-convex."""
        for i in np.flatnonzero((theta < self.theta_lower) | (theta > self.theta_upper)):
            bounds = f"[{self.theta_lower[i]:g}, {self.theta_upper[i]:g}]"
            raise InputError("theta", f"{self.theta.labels[i]} = {theta[i]:g} is outside {bounds}")
        for name, matrix in self._semidefinite_blocks(theta):
            values = np.linalg.eigvalsh((matrix + matrix.T) / 2)
            if values[0] < -1e-9 * np.abs(values).max():
                raise InputError("theta", f"{name} is not positive semidefinite")

    def project_theta(self, theta: Array) -> Array:
        """Return the nearest θ that `check_theta` accepts, for one θ or for a stack of them."""
        theta = np.clip(theta, self.theta_lower, self.theta_upper)
        for name, matrix in self._semidefinite_blocks(theta):
            values, vectors = np.linalg.eigh((matrix + matrix.mT) / 2)
            nearest = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT
            theta[..., self.theta.slices[name]] = nearest.reshape((*theta.shape[:-1], -1))
        return theta

    def _semidefinite_blocks(self, theta: Array) -> list[tuple[str, Array]]:
        return [
            (name, theta[..., self.theta.slices[name]].reshape(theta.shape[:-1] + shape))
            for name, shape in self.theta.shapes.items()
            if self.learnables[name].role.semidefinite
        ]
