"""Closed loops of the served controller on a twin: P values of θ by S scenarios, side by side.

    J = (Σ_{t<T} γ^t (cost_t + luck_t) + γ^T slopeᵀ x_T) / Σ_{t<T} γ^t

`luck` has zero mean: it swaps the cost of the state that was drawn for its mean over the
disturbances that might have been, so that a rare, costly breach counts at every step near a limit.
The slope prices what is left in store, or a short run would reward emptying the plant.
Where scenarios have steps for settling, J starts after them, and pays for what is in store by then.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mpcloop.control import Decision, Memory
from mpcloop.learning.scenarios import Scenarios, draw, usual_length
from mpcloop.learning.twin import Moment, Twin
from mpcloop.problem import Array

PRICING_RUNS, PRICING_STEPS = 96, 14_000  # at most, unless each state would get too few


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
        self.slope, self._discount = np.zeros(self.schema.states.size), twin.equations.discount

    def run(self, thetas: Array, scenarios: Scenarios) -> Outcome:
        """Score each row of `thetas` (P, nθ) on each scenario."""
        length, count = scenarios.rows.shape
        weights, stores = self.weights(scenarios)
        totals, iterations = np.zeros((3, count * len(thetas))), 0.0
        for weight, store, step in zip(weights, stores, self.steps(thetas, scenarios), strict=True):
            totals[0] += weight * (step.cost + step.luck)
            totals[0] += store * self.left_in_store(step) if store else 0
            totals[1] += step.alive * step.broken / length
            totals[2] += step.alive * step.decision.fallback / length
            iterations += _slowest(step.decision.solution.iterations) / length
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
            survivors = alive * twin.endings.survives(following)
            cost, ended = alive * cost, alive > survivors
            if ended.any():
                cost[ended] += twin.endings.cost(following[ended])
            luck, coming = np.zeros(len(which)), now
            if t + 1 < length:
                coming = scenarios.moment(t + 1, which)
                others = scenarios.offsets[t, which], scenarios.odds[t, which]
                luck = survivors * self._luck(following, decision.action, coming, *others)
            yield Step(state, previous, now, decision, following, alive, cost, luck, broken)
            state, previous, memory = following, decision.action, decision.memory
            alive, now = survivors, coming

    def weights(self, scenarios: Scenarios) -> tuple[Array, Array]:
        """Return the weight of each step's cost, and of what the step leaves in store."""
        length, settling = len(scenarios.rows), scenarios.settling
        costs, stores = self._discount ** np.arange(length, dtype=float), np.zeros(length)
        stores[-1] = self._discount**length
        if settling:
            costs[:settling], stores[settling - 1] = 0, -1
        return costs / costs.sum(), stores / costs.sum()

    def left_in_store(self, step: Step) -> Array:
        usual = self.twin.data.state.mean(axis=0)
        return step.alive * ((step.next_state - usual) @ self.slope)

    def price_states(self, theta: Array, rng: np.random.Generator) -> None:
        """Set `slope` to the mean gradient of θ's cost-to-go, from runs that start nearby."""
        moved = np.flatnonzero(~self.schema.periodic)
        runs = min(PRICING_RUNS, PRICING_STEPS // usual_length(self.twin))
        scenarios = draw(self.twin, rng, max(4, runs // max(2, 2 * len(moved))))
        *_, last = self.steps(theta[None], scenarios)  # so as to start where θ keeps the plant
        start = np.where(last.alive[:, None] > 0, last.next_state, scenarios.start)
        nudges = np.diag(0.2 * self.twin.state_scale)[moved]
        starts = start[:, None] + np.vstack([nudges, -nudges])
        nearby = scenarios[np.repeat(np.arange(len(start)), starts.shape[1])]
        nearby = replace(nearby, start=starts.reshape(-1, start.shape[1]), settling=0)
        self.slope = np.zeros_like(self.slope)
        if len(moved):
            up, down = self.run(theta[None], nearby).cost.reshape(len(start), 2, -1).mean(axis=0)
            change = (up - down) / (2 * self.weights(nearby)[0][0] * nudges.sum(axis=1))
            self.slope[moved] = change if np.isfinite(change).all() else 0

    def _luck(self, state: Array, action: Array, now: Moment, offsets: Array, odds: Array) -> Array:
        terms = self.twin.equations.expected_cost(
            state, action, now.forecast[:, 0], self.twin.fit.theta, now.constants, offsets, odds
        )
        luck = self._discount * (terms @ self.twin.term_weights)
        return np.where(np.isfinite(luck), luck, 0.0)


def _slowest(iterations: Array) -> float:
    return np.maximum.reduceat(iterations, np.arange(0, len(iterations), 8)).mean()
