"""Judge a promoted θ by what the plant paid under it.

Cost before and after cannot be compared, because the weather changes. So the steps on probation are
run again under the stable θ, with the very disturbances and forecasts that the plant met. With a
discount, the runs start again from logged states as often as it looks ahead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from mpcloop.learning.gate import clearly_safer
from mpcloop.learning.scenarios import draw, foresight, replay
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
    doubtful: bool = False  # it has paid more, but that may yet be chance


def review(
    twin: Twin, tried: Transitions, stable: Array, candidate: Array, rng: np.random.Generator
) -> Finding:
    """Judge the transitions `tried` under a candidate, with a twin made from other transitions."""
    paid, usual = _paid(twin, tried), _paid(twin, twin.data.latest(max(len(tried), 200)))
    thetas = np.array([stable, candidate])
    extra, luck, breaches = _replayed(Simulator(twin), tried, thetas, rng)
    # What the plant charged beyond the twin's reckoning is laid at the candidate's door.
    extra += paid - _reckoned(twin, tried)
    surprise, otherwise = twin.surprise(tried), paid.mean() - extra.mean()
    evidence = {
        "steps": len(tried),
        "measured_cost": paid.mean(),
        "stable_cost": otherwise,
        "margin": _margin(extra),
        "earlier_cost": usual.mean(),
        "surprise": surprise,
    }
    more, (before, after) = np.diff(breaches)[:, 0], breaches.mean(axis=0)
    if clearly_safer(before, after) and more.mean() > _margin(more):
        reason = f"worse: it broke hard limits in {after:.1%} of steps, against {before:.1%}"
        return Finding(True, reason, evidence | {"breaches": after, "stable_breaches": before})
    measured = f"the plant paid {paid.mean():.4g} a step over {len(tried)} steps"
    hindsight = f"{measured}, where the stable θ would have paid {otherwise:.4g}"
    # A margin of safety costs money on a lucky day, and is no mistake for that.
    tolerated = TOLERATED * abs(otherwise)
    dearer = min(extra.mean(), (extra + luck).mean()) > tolerated
    dearer = dearer and not _worth_its_cost(twin, thetas, rng)
    if dearer and extra.mean() - _margin(extra) > tolerated:
        return Finding(True, f"worse: {hindsight}", evidence)
    rise = paid.mean() - usual.mean() - np.hypot(_margin(paid), _margin(usual))
    if surprise > UNEXPLAINED and rise > TOLERATED * abs(usual.mean()):
        reason = f"worse: {measured}, up from {usual.mean():.4g}, and the twin cannot explain why"
        return Finding(True, reason, evidence)
    return Finding(False, f"{'in doubt' if dearer else 'no worse'}: {hindsight}", evidence, dearer)


def _worth_its_cost(twin: Twin, thetas: Array, rng: np.random.Generator) -> bool:
    """Say whether the second θ keeps hard limits, or keeps the plant stable, as the first won't."""
    before, after = Simulator(twin).run(thetas, draw(twin, rng, 64)).breaches.mean(axis=1)
    return clearly_safer(after, before) or Stability(twin, rng).rescues(thetas[1], thetas[0])


def _paid(twin: Twin, data: Transitions) -> Array:
    return np.where(np.isnan(data.cost), _reckoned(twin, data), data.cost)


def _reckoned(twin: Twin, data: Transitions) -> Array:
    return twin.costs(data) + data.terminal * twin.endings.cost(data.next_state)


def _replayed(
    simulator: Simulator, tried: Transitions, thetas: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Return the second θ's cost and luck beyond the first's, and each one's breaches."""
    simulator.price_states(thetas[0], rng)
    discount = simulator.twin.equations.discount
    length = round(min(LONGEST_REPLAY, foresight(discount)))
    place = position_in_run(np.r_[False, tried.remaining[:-1] > 0]) % length
    first = np.flatnonzero(place == 0)
    scenarios = replay(simulator.twin, rng, tried, first, length)
    costs, luck, breaches = tables = np.zeros((3, len(tried), 2))
    stored = np.zeros(2 * len(first))
    for t, step in enumerate(simulator.steps(thetas, scenarios)):
        # What is put in store counts at once, or buying early would look like a loss.
        kept = simulator.left_in_store(step) * ~simulator.twin.endings.reached(step.next_state)
        paid, stored[step.loops] = step.cost + discount * kept - stored[step.loops], kept
        run, theta = np.divmod(step.loops, 2)
        logged = t <= tried.remaining[first[run]]
        found = np.array([paid, step.luck, step.broken])
        tables[:, first[run[logged]] + t, theta[logged]] = found[:, logged]
    weights = discount**place / np.mean(discount**place)
    return weights * np.diff(costs)[:, 0], weights * np.diff(luck)[:, 0], breaches


def _margin(values: Array) -> float:
    means = [batch.mean() for batch in np.array_split(values, BATCHES)]
    return float(stdtrit(BATCHES - 1, CONFIDENCE) * np.std(means, ddof=1) / np.sqrt(BATCHES))
