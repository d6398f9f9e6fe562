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
from mpcloop.learning.budget import affordable
from mpcloop.learning.scenarios import Scenarios, draw, usual_length
from mpcloop.learning.twin import Moment, Twin
from mpcloop.problem import Array, Indices, Mask

PRICING_RUNS, PRICING_STEPS = 96, 14_000  # at most, unless each state would get too few


@dataclass(frozen=True, eq=False)
class Step:
    """One step of those among P·S loops whose episodes have not ended."""

    loops: Indices
    state: Array
    previous: Array
    moment: Moment
    decision: Decision
    next_state: Array
    ended: Mask  # the episode, with this step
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
    """Runs the served controller on a twin, in closed loop."""

    def __init__(self, twin: Twin) -> None:
        self.twin, self.schema = twin, twin.equations.schema
        self.slope, self._discount = np.zeros(self.schema.states.size), twin.equations.discount

    def run(self, thetas: Array, scenarios: Scenarios) -> Outcome:
        """Score each row of `thetas` (P, nθ) on each scenario."""
        length, count = scenarios.rows.shape
        weights, stores = self.weights(scenarios)
        totals, iterations = np.zeros((3, count * len(thetas))), []
        for t, step in enumerate(self.steps(thetas, scenarios)):
            totals[0, step.loops] += weights[t] * (step.cost + step.luck)
            if stores[t]:
                totals[0, step.loops] += stores[t] * self.left_in_store(step)
            totals[1:, step.loops] += step.broken / length, step.decision.fallback / length
            iterations.append(_slowest(step.decision.solution.iterations))
        cost, breaches, failures = totals.reshape(3, count, len(thetas)).mT
        cost = np.where(np.isfinite(cost), cost, np.inf)
        return Outcome(cost, breaches, failures, sum(each / len(iterations) for each in iterations))

    def steps(self, thetas: Array, scenarios: Scenarios, gradients: bool = False) -> Iterator[Step]:
        """Run the loops. The θs of one scenario are neighbours, as they solve alike."""
        twin, (length, count) = self.twin, scenarios.rows.shape
        loops = np.arange(count * len(thetas))
        which, theta = loops // len(thetas), np.tile(thetas, (count, 1))
        state, previous = scenarios.start[which], scenarios.previous[which]
        memory, now = Memory(previous), scenarios.moment(0, which)
        for t in range(length):
            control = twin.equations.control(scenarios.data, scenarios.rows[0, which], elapsed=t)
            decision = control(
                state, now.forecast, memory, theta, constants=now.constants, gradients=gradients
            )
            following, cost, broken = twin.step(state, decision.action, previous, now)
            ended = twin.endings.reached(following)
            if ended.any():
                cost[ended] += twin.endings.cost(following[ended])
            luck, coming = np.zeros(len(loops)), now
            if t + 1 < length:
                coming = scenarios.moment(t + 1, which)
                others = scenarios.offsets[t, which], scenarios.odds[t, which]
                luck = ~ended * self._luck(following, decision.action, coming, *others)
            yield Step(loops, state, previous, now, decision, following, ended, cost, luck, broken)
            state, previous, memory, now = following, decision.action, decision.memory, coming
            if ended.all():
                return
            if ended.any():
                loops, which, theta = loops[~ended], which[~ended], theta[~ended]
                state, previous = state[~ended], previous[~ended]
                memory, now = memory[~ended], now[~ended]

    def weights(self, scenarios: Scenarios) -> tuple[Array, Array]:
        """Return the weight of each step's cost, and of what the step leaves in store."""
        length, settling = len(scenarios.rows), scenarios.settling
        costs, stores = self._discount ** np.arange(length, dtype=float), np.zeros(length)
        stores[-1] = self._discount**length
        if settling:
            costs[:settling], stores[settling - 1] = 0, -1
        return costs / costs.sum(), stores / costs.sum()

    def left_in_store(self, step: Step) -> Array:
        return (step.next_state - self.twin.data.state.mean(axis=0)) @ self.slope

    def price_states(self, theta: Array, rng: np.random.Generator) -> None:
        """Set `slope` to the mean gradient of θ's cost-to-go, from runs that start nearby."""
        moved = np.flatnonzero(~self.schema.periodic)
        steps = min(PRICING_STEPS, int(affordable(self.twin.equations.model) / 2))
        runs = min(PRICING_RUNS, steps // usual_length(self.twin))
        scenarios = draw(self.twin, rng, max(4, runs // max(2, 2 * len(moved))))
        start = self._settled(theta, scenarios)
        nudges = np.diag(0.2 * self.twin.state_scale)[moved]
        starts = start[:, None] + np.vstack([nudges, -nudges])
        nearby = scenarios[np.repeat(np.arange(len(start)), starts.shape[1])]
        nearby = replace(nearby, start=starts.reshape(-1, start.shape[1]), settling=0)
        self.slope = np.zeros_like(self.slope)
        if len(moved):
            up, down = self.run(theta[None], nearby).cost.reshape(len(start), 2, -1).mean(axis=0)
            change = (up - down) / (2 * self.weights(nearby)[0][0] * nudges.sum(axis=1))
            self.slope[moved] = change if np.isfinite(change).all() else 0

    def _settled(self, theta: Array, scenarios: Scenarios) -> Array:
        """Return where θ keeps the plant, as states from which the scenarios can start again.

        Their forecasts start again too. A plant that tracks one would then be far from it, and the
        slope would be that of catching up. So such a plant keeps its logged states.
        """
        twin, start = self.twin, scenarios.start.copy()
        *_, last = self.steps(theta[None], scenarios)
        moves, first = (last.decision.action, last.previous), scenarios.moment(0, last.loops)
        ended, rewound = (twin.step(last.state, *moves, now)[1] for now in (last.moment, first))
        if rewound.mean() - ended.mean() <= twin.costs(twin.data).std():
            start[last.loops[~last.ended]] = last.next_state[~last.ended]
        return start

    def _luck(self, state: Array, action: Array, now: Moment, offsets: Array, odds: Array) -> Array:
        terms = self.twin.equations.expected_cost(
            state, action, now.forecast[:, 0], self.twin.fit.theta, now.constants, offsets, odds
        )
        luck = self._discount * (terms @ self.twin.term_weights)
        return np.where(np.isfinite(luck), luck, 0.0)


def _slowest(iterations: Array) -> float:
    return np.maximum.reduceat(iterations, np.arange(0, len(iterations), 8)).mean()
