"""Search for the θ that costs least on a twin, within a budget of solves."""

from dataclasses import replace

import numpy as np
from cmaes import CMA

from mpcloop.learning.budget import affordable
from mpcloop.learning.scenarios import Scenarios, draw, usual_length
from mpcloop.learning.simulation import Outcome, Simulator
from mpcloop.learning.space import Space
from mpcloop.learning.transitions import Transitions
from mpcloop.problem import Array

BREACH = 100.0  # the price of a broken hard limit or a failed solve, in deviations of the cost
POPULATION = 16
GENERATIONS = 16
FEWEST_SCENARIOS = 3
OVERRUN = 20  # budgets that a search may take, even on the fewest scenarios


class Search:
    """Scores are mean costs, plus a price for more trouble than the θ in force has."""

    def __init__(self, simulator: Simulator, in_force: Array, rng: np.random.Generator) -> None:
        self.simulator, self.rng, self._twin = simulator, rng, simulator.twin
        outcome = simulator.run(in_force[None], draw(self._twin, rng, 32))
        self._tolerated = _trouble(outcome)
        self._price = BREACH * (self._twin.costs(self._twin.data).std() + 1e-9)
        self.budget = self._affordable = affordable(self._twin.equations.model, outcome.iterations)

    def scenarios(self, solves: float) -> Scenarios:
        """Draw as many scenarios as one θ can run for so many solves, or fewer if they got dear."""
        solves *= min(1, self._affordable / self.budget)
        count = round(solves / usual_length(self._twin))
        return draw(self._twin, self.rng, max(FEWEST_SCENARIOS, count))

    @property
    def too_dear(self) -> bool:
        """Whether `evolve` would hold up the learner for minutes, as with rollout on long runs."""
        least = GENERATIONS * POPULATION * FEWEST_SCENARIOS * usual_length(self._twin)
        return least > OVERRUN * self.budget

    def scores(self, thetas: Array, scenarios: Scenarios) -> Array:
        outcome = self.simulator.run(thetas, scenarios)
        self._affordable = affordable(self._twin.equations.model, outcome.iterations)
        excess = np.maximum(_trouble(outcome) - self._tolerated, 0).sum(axis=0)
        return outcome.cost.mean(axis=1) + self._price * excess

    def best(self, thetas: Array, solves: float) -> Array:
        """Return the best of these θs, thinning the field on ever more scenarios.

        The first stays in to the end, or one of the many others would beat it by luck.
        """
        thetas = thetas[np.sort(np.unique(thetas, axis=0, return_index=True)[1])]
        heats = int(np.ceil(np.log2(len(thetas)) / 2))
        for left in range(heats)[::-1]:
            scores = self.scores(thetas, self.scenarios(solves / heats / len(thetas)))
            ranks = np.argsort(scores, kind="stable")
            thetas = thetas[np.union1d(0, ranks[: -(-len(thetas) // 4)]) if left else ranks]
        return thetas[0]

    def evolve(self, space: Space, sigma: float, solves: float) -> Array:
        """Return the point that CMA-ES settles on. Each generation meets fresh scenarios."""
        seed = int(self.rng.integers(2**31))
        strategy = CMA(np.zeros(len(space.entries)), sigma, seed=seed, population_size=POPULATION)
        means = []
        for _ in range(GENERATIONS):
            half = np.array([strategy.ask() for _ in range(POPULATION // 2)])
            points = np.vstack([half, 2 * strategy.mean - half])
            scenarios = self.scenarios(solves / GENERATIONS / POPULATION)
            scores = self.scores(space.thetas(points), scenarios)
            strategy.tell(list(zip(points, scores, strict=True)))
            means.append(strategy.mean.copy())
        return np.mean(means[-GENERATIONS // 3 :], axis=0)

    def visited(self, theta: Array, count: int) -> Transitions:
        """Return `count` situations that θ gets the twin into, with the actions that it takes."""
        if self._twin.endings:  # by the end of a run, those episodes are over
            return self._twin.data.spread(count)
        scenarios = draw(self._twin, self.rng, count)
        *_, last = self.simulator.steps(theta[None], scenarios)
        logged = scenarios.data[scenarios.rows[-1]]
        return replace(
            logged, state=last.state, action=last.decision.action, previous_action=last.previous
        )


def _trouble(outcome: Outcome) -> Array:
    return np.array([outcome.breaches.mean(axis=1), outcome.failures.mean(axis=1)])
