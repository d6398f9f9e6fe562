"""A stochastic stand-in for the plant, made from its transitions.

    next state = f(x, u, p; fitted θ) + missing dynamics(x, u, p) + disturbance
    cost       = Σ weight · declared term + missing cost(x, u, p)

Forecasts are replayed as logged, so they are as wrong as they really were.
"""

from dataclasses import dataclass, fields

import numpy as np

from mpcloop.learning.beginnings import Beginnings
from mpcloop.learning.disturbances import Disturbances
from mpcloop.learning.endings import Endings
from mpcloop.learning.equations import Equations, previous_or_same
from mpcloop.learning.fitting import Fit, fit_memory, fit_model, innovations, noise_floor, rms
from mpcloop.learning.regression import Basis, Surface, select
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array, Indices, Mask

TURNS = 8
# Under feedback, states and actions go with the disturbances: a house is preheated before the sun
# comes out. Enough data make any such link significant, though it is no law of the plant and
# misleads the search. So a missing term must also explain this share of the errors' variance.
STRONG = 0.1
REACH = 10.0  # spans of the data: a simulated state that runs away is held there


@dataclass(frozen=True, eq=False)
class Moment:
    """All that is given at one step of B simulated plants, apart from states and actions."""

    forecast: Array  # (B, rows, np)
    constants: Array  # (B, nc)
    shift: Array  # (B, free) this plant's departure from the fitted model
    disturbance: Array  # (B, nx)

    def __getitem__(self, plants: Indices | Mask) -> "Moment":
        return Moment(*(getattr(self, part.name)[plants] for part in fields(self)))


class Twin:
    """A simulator of the plant behind `data`. `earlier` lends its prior and its episodes' ends."""

    def __init__(
        self,
        equations: Equations,
        data: Transitions,
        start: Array | None = None,
        earlier: "Twin | None" = None,
    ) -> None:
        self.equations, self.data = equations, data
        self.fit: Fit = fit_model(
            equations, data, start, earlier=earlier.fit if earlier else None, whiten=True
        )
        errors, terms = equations.evaluate(data, self.fit.theta)
        basis = Basis(_inputs(data))
        features = basis(_inputs(data))
        self._dynamics = Surface.of(basis, self._missing_dynamics(features, errors))
        fitted = len(equations.free) / errors.shape[1]
        self.disturbances = Disturbances(self.errors(data), data, fitted)
        weights = self._missing_cost(np.c_[terms, features], data.cost - terms.sum(axis=1))
        self.term_weights = 1 + weights[: terms.shape[1]]
        self._cost = Surface.of(basis, weights[terms.shape[1] :, None])
        self.amends_cost, self._offset = bool(weights.any()), 0.0
        self._offset = _mean(self.cost_errors(data)[~data.terminal])

        states = np.vstack([data.state, data.next_state])
        self._low, self._high = states.min(axis=0), states.max(axis=0)
        self.state_scale = np.maximum(states.std(axis=0), noise_floor(equations, data, 1.0))
        begun, ended = (earlier.beginnings, earlier.endings) if earlier else (None, None)
        self.beginnings: Beginnings = Beginnings(equations, data, begun)
        self.endings: Endings = Endings(data, self.cost_errors(data), self.state_scale, ended)

    def step(
        self, state: Array, action: Array, previous: Array, now: Moment
    ) -> tuple[Array, Array, Array]:
        """Return B next states, stage costs, and counts of the hard limits that are broken."""
        present = now.forecast[:, 0]
        previous = previous_or_same(previous, action)
        following, terms, broken = self.equations.step(
            state, action, previous, present, self.fit.theta, now.constants, now.shift
        )

        def inputs() -> Array:
            return np.hstack([state, action, present])

        following = self._confine(following + self._dynamics(inputs) + now.disturbance)
        cost = terms @ self.term_weights[:, None] + self._cost(inputs) + self._offset
        return following, cost[:, 0], broken[:, 0]

    def errors(self, data: Transitions) -> Array:
        """Return the disturbances that would explain these transitions."""
        errors, _ = self.equations.evaluate(data, self.fit.theta)
        return errors - self._dynamics(lambda: _inputs(data))

    def costs(self, data: Transitions) -> Array:
        """Return what the twin would charge for these transitions."""
        _, terms = self.equations.evaluate(data, self.fit.theta)
        missing = self._cost(lambda: _inputs(data)) + self._offset
        return (terms @ self.term_weights[:, None] + missing)[:, 0]

    def reckoned(self, data: Transitions) -> Array:
        """Return `costs`, with the price of each ending."""
        return self.costs(data) + data.terminal * self.endings.cost(data.next_state)

    def paid(self, data: Transitions) -> Array:
        """Return the reported costs, and the twin's where there are none."""
        return np.where(np.isnan(data.cost), self.reckoned(data), data.cost)

    def cost_errors(self, data: Transitions) -> Array:
        return data.cost - self.costs(data)

    def surprise(self, data: Transitions) -> float:
        """Return how many times larger the worst state's errors are here than in its own data."""
        noise = self.disturbances
        usual = noise.innovations.mean(axis=0)
        new = innovations(self.errors(data), data, noise.memory) - usual
        floor = noise_floor(self.equations, self.data, 0.05)
        return float((rms(new) / np.maximum(rms(noise.innovations - usual), floor)).max())

    def _missing_dynamics(self, features: Array, errors: Array) -> Array:
        """A missing term looks like a lasting disturbance, so the two are fitted by turns."""
        data, memory = self.data, self.fit.memory
        floor = noise_floor(self.equations, data, 0.01)
        weights = np.zeros((features.shape[1], errors.shape[1]))
        for _ in range(TURNS):
            for i, error in enumerate(innovations(errors, data, memory).T):
                white = innovations(features[:, None], data, memory[:, [i]])[:, 0]
                weights[:, i] = select(white, error, floor[i], share=STRONG)
            before, memory = memory, fit_memory(errors - features @ weights, data)
            if not weights.any() or np.abs(memory - before).max() < 0.02:
                break
        return weights

    def _missing_cost(self, features: Array, excess: Array) -> Array:
        known = np.isfinite(excess) & ~self.data.terminal
        if not known.any():
            return np.zeros(features.shape[1])
        # A disturbance may cost money and move the state too. That is no fault of the state.
        noise = np.c_[self.disturbances.errors, self.disturbances.innovations]
        floor = 1e-3 * self.data.cost[known].std() + 1e-12
        return select(features[known], excess[known], floor, nuisance=noise[known])

    def _confine(self, state: Array) -> Array:
        margin = REACH * (self._high - self._low + self.state_scale)
        state = np.fmax(np.fmin(state, self._high + margin), self._low - margin)
        wraps = self.equations.schema.periodic & (self._high - self._low <= 2 * np.pi + 1e-6)
        if wraps.any():
            seam = np.where(self._high > np.pi + 1e-6, 0, -np.pi)[wraps]
            state[:, wraps] = (state[:, wraps] - seam) % (2 * np.pi) + seam
        return state


def _inputs(data: Transitions) -> Array:
    return np.hstack([data.state, data.action, data.present])


def _mean(values: Array) -> float:
    known = values[np.isfinite(values)]
    return float(known.mean()) if len(known) else 0.0
