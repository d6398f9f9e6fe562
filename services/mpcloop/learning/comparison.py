"""How much some θs save against another on a twin, and how far its data leave that in doubt."""

from dataclasses import dataclass

import numpy as np

from mpcloop.learning.budget import affordable
from mpcloop.learning.scenarios import draw, follows_forecasts, usual_length
from mpcloop.learning.simulation import Simulator
from mpcloop.problem import Array

GROUPS = 24  # bootstraps of the data
STEPS = 12_000  # simulated for each θ, unless solves are dear


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each has a row for every θ, the first included."""

    cost: Array
    gain: Array  # on the first θ
    error: Array  # the gain's standard error
    breaches: Array  # of hard limits, in each step
    failures: Array


def compare(simulator: Simulator, thetas: Array, rng: np.random.Generator) -> Comparison:
    data, length = simulator.twin.data, usual_length(simulator.twin)
    steps = min(STEPS, affordable(simulator.twin.equations.model))
    each = max(2, round(steps / length / GROUPS))
    scenarios = draw(simulator.twin, rng, each * GROUPS, GROUPS)
    outcome = simulator.run(thetas, scenarios)
    costs = np.minimum(outcome.cost, 1e100)
    gains = (costs[0] - costs).reshape(-1, GROUPS, each)
    # Groups differ by chance, which more runs average out, and by their data, which they don't.
    between, within = gains.mean(axis=2).var(axis=1, ddof=1), gains.var(axis=2, ddof=1).mean(axis=1)
    variance = np.maximum(between - within / each, 0) + between / GROUPS
    if follows_forecasts(data):  # runs replay the log, which holds only so many different ones
        variance += within * (length - scenarios.settling) / len(data)
    trouble = outcome.breaches.mean(axis=1), outcome.failures.mean(axis=1)
    return Comparison(costs.mean(axis=1), gains.mean(axis=(1, 2)), np.sqrt(variance), *trouble)
