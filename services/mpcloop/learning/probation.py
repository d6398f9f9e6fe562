"""Judge a promoted θ by what the plant paid under it.

Cost before and after cannot be compared, because the weather changes. So the steps on probation are
run again under the stable θ, with the very disturbances and forecasts that the plant met.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mpcloop.learning.scenarios import replay
from mpcloop.learning.simulation import Simulator
from mpcloop.learning.stability import Stability
from mpcloop.learning.transitions import Transitions, position_in_run
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array

BATCHES = 8  # of neighbouring steps, whose means count as independent
CONFIDENCE = 0.99
TOLERATED = 0.02  # of the cost
UNEXPLAINED = 3.0  # times the twin's usual errors
LONGEST_REPLAY = 250


@dataclass(frozen=True, eq=False)
class Finding:
    worse: bool
    reason: str
    evidence: dict[str, Any]


def review(
    twin: Twin, tried: Transitions, stable: Array, candidate: Array, rng: np.random.Generator
) -> Finding:
    """Judge the transitions `tried` under a candidate, with a twin made from other transitions."""
    paid, usual = _paid(twin, tried), _paid(twin, twin.data.latest(max(len(tried), 200)))
    extra, luck = _extra_cost(Simulator(twin), tried, np.array([stable, candidate]), rng)
    # What the plant charged beyond the twin's reckoning is laid at the candidate's door.
    extra += paid - twin.costs(tried)
    surprise, otherwise = twin.surprise(tried), paid.mean() - extra.mean()
    evidence = {
        "steps": len(tried),
        "measured_cost": paid.mean(),
        "stable_cost": otherwise,
        "margin": _margin(extra),
        "earlier_cost": usual.mean(),
        "surprise": surprise,
    }
    measured = f"the plant paid {paid.mean():.4g} a step over {len(tried)} steps"
    hindsight = f"{measured}, where the stable θ would have paid {otherwise:.4g}"
    # A margin of safety costs money on a lucky day, and is no mistake for that.
    dearer = min(extra.mean() - _margin(extra), (extra + luck).mean()) > TOLERATED * abs(otherwise)
    if dearer and not Stability(twin, rng).rescues(candidate, stable):
        return Finding(True, f"worse: {hindsight}", evidence)
    rise = paid.mean() - usual.mean() - np.hypot(_margin(paid), _margin(usual))
    if surprise > UNEXPLAINED and rise > TOLERATED * abs(usual.mean()):
        reason = f"worse: {measured}, up from {usual.mean():.4g}, and the twin cannot explain why"
        return Finding(True, reason, evidence)
    return Finding(False, f"no worse: {hindsight}", evidence)


def _paid(twin: Twin, data: Transitions) -> Array:
    reported = data.cost - twin.ending_cost * data.terminal
    return np.where(np.isnan(data.cost), twin.costs(data), reported)


def _extra_cost(
    simulator: Simulator, tried: Transitions, thetas: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return what the second θ costs beyond the first at each step, and its luck beyond theirs."""
    simulator.price_states(thetas[0], rng)
    place = position_in_run(np.r_[False, tried.remaining[:-1] > 0])
    first = np.flatnonzero(place % LONGEST_REPLAY == 0)
    scenarios = replay(simulator.twin, rng, tried, first, LONGEST_REPLAY)
    costs, luck = np.zeros((2, len(tried), 2))
    stored = np.zeros((len(first), 2))
    for t, step in enumerate(simulator.steps(thetas, scenarios)):
        # What is put in store counts at once, or buying early would look like a loss.
        before, stored = stored, simulator.left_in_store(step).reshape(-1, 2)
        running = t <= tried.remaining[first]
        costs[first[running] + t] = (step.cost.reshape(-1, 2) + stored - before)[running]
        luck[first[running] + t] = step.luck.reshape(-1, 2)[running]
    return np.diff(costs)[:, 0], np.diff(luck)[:, 0]


def _margin(values: Array) -> float:
    means = [batch.mean() for batch in np.array_split(values, BATCHES)]
    return float(stdtrit(BATCHES - 1, CONFIDENCE) * np.std(means, ddof=1) / np.sqrt(BATCHES))
