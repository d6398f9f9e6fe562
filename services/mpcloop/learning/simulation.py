"""Closed loops of the served controller on a twin: P values of θ by S scenarios, side by side.

    J = (Σ_{t<T} γ^t (cost_t + luck_t) + γ^T slopeᵀ x_T) / Σ_{t<T} γ^t

`luck` has zero mean: it swaps the cost of the state that was drawn for its mean over the
disturbances that might have been, so that a rare, costly breach counts at every step near a limit.
The slope prices what is left in store, or a short run would reward emptying the plant.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mpcloop.control import Decision, Memory
from mpcloop.learning.scenarios import Scenarios, draw
from mpcloop.learning.twin import Moment, Twin
from mpcloop.problem import Array


@dataclass(frozen=True, eq=False)
class Step:
    """One step of B = P·S loops."""

    state: Array
    previous: Array
    moment: Moment
    decision: Decision
    next_state: Array
    alive: Array  # 1 until the episode has ended
    cost: Array
    luck: Array
    broken: Array


@dataclass(frozen=True, eq=False)
class Outcome:
    cost: Array  # (P, S) J above
    breaches: Array  # (P, S) hard limits broken, per step
    failures: Array  # (P, S) steps on a fallback, per step
    iterations: float  # of the slowest of a few solves that run side by side


class Simulator:
    def __init__(self, twin: Twin) -> None:
        self.twin, self.schema = twin, twin.equations.schema
        self.slope = np.zeros(self.schema.states.size)

    def run(self, thetas: Array, scenarios: Scenarios) -> Outcome:
        """Score each row of `thetas` (P, nθ) on each scenario."""
        length, count = scenarios.rows.shape
        weights = self.weights(length)
        totals, iterations = np.zeros((3, count * len(thetas))), 0.0
        for weight, step in zip(weights, self.steps(thetas, scenarios), strict=False):
            totals[0] += weight * (step.cost + step.luck)
            totals[1] += step.alive * step.broken / length
            totals[2] += step.alive * step.decision.fallback / length
            iterations += _slowest(step.decision.solution.iterations) / length
        totals[0] += weights[-1] * self.left_in_store(step)
        cost, breaches, failures = totals.reshape(3, count, len(thetas)).mT
        return Outcome(np.where(np.isfinite(cost), cost, np.inf), breaches, failures, iterations)

    def steps(self, thetas: Array, scenarios: Scenarios, gradients: bool = False) -> Iterator[Step]:
        """Run the loops. The θs of one scenario are neighbours, as they solve alike."""
        twin, (length, count) = self.twin, scenarios.rows.shape
        which = np.repeat(np.arange(count), len(thetas))
        theta, state = np.tile(thetas, (count, 1)), scenarios.start[which]
        previous = scenarios.data.previous_action[scenarios.rows[0, which]]
        memory, alive, now = Memory(previous), np.ones(len(which)), scenarios.moment(0, which)
        control = twin.equations.control(scenarios.data, scenarios.rows[0, which])
        for t in range(length):
            decision = control(
                state, now.forecast, memory, theta, constants=now.constants, gradients=gradients
            )
            following, cost, broken = twin.step(state, decision.action, previous, now)
            survivors = alive * twin.survives(following)
            cost = alive * cost + (alive - survivors) * twin.ending_cost
            luck, coming = np.zeros(len(which)), now
            if t + 1 < length:
                coming = scenarios.moment(t + 1, which)
                others = scenarios.offsets[t, which], scenarios.odds[t, which]
                luck = survivors * self._luck(following, decision.action, coming, *others)
            yield Step(state, previous, now, decision, following, alive, cost, luck, broken)
            state, previous, memory = following, decision.action, decision.memory
            alive, now = survivors, coming

    def weights(self, length: int) -> Array:
        """Return the weight of each of `length` steps, and then of what is left in store."""
        powers = self.schema.discount ** np.arange(length + 1)
        return powers / powers[:-1].sum()

    def left_in_store(self, step: Step) -> Array:
        usual = self.twin.data.state.mean(axis=0)
        return step.alive * ((step.next_state - usual) @ self.slope)

    def price_states(self, theta: Array, rng: np.random.Generator) -> None:
        """Set `slope` to the mean gradient of θ's cost-to-go, from runs that start nearby."""
        scenarios = draw(self.twin, rng, max(24, 4 * self.slope.size))
        *_, last = self.steps(theta[None], scenarios)  # so as to start where θ keeps the plant
        start = np.where(last.alive[:, None] > 0, last.next_state, scenarios.start)
        scale = 0.2 * self.twin.state_scale * ~self.schema.periodic
        nudges = rng.standard_normal(scenarios.start.shape)
        self.slope = np.zeros_like(self.slope)
        up, down = (
            self.run(theta[None], replace(scenarios, start=start + sign * scale * nudges))
            for sign in (1, -1)
        )
        change = (up.cost[0] - down.cost[0]) / (2 * self.weights(len(scenarios.rows))[0])
        if np.isfinite(change).all():
            moved = scale > 0
            self.slope[moved] = np.linalg.lstsq(nudges[:, moved], change)[0] / scale[moved]

    def _luck(self, state: Array, action: Array, now: Moment, offsets: Array, odds: Array) -> Array:
        terms = self.twin.equations.expected_cost(
            state, action, now.forecast[:, 0], self.twin.fit.theta, now.constants, offsets, odds
        )
        luck = self.schema.discount * (terms @ self.twin.term_weights)
        return np.where(np.isfinite(luck), luck, 0.0)


def _slowest(iterations: Array) -> float:
    return np.maximum.reduceat(iterations, np.arange(0, len(iterations), 8)).mean()
