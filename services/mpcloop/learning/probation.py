"""Judge a promoted θ by what the plant paid under it.

Cost before and after cannot be compared, because the weather changes. So the steps on probation are
run again under the stable θ, with the very disturbances and forecasts that the plant met. With a
discount, the runs start again from logged states as often as it looks ahead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mpcloop.learning.fidelity import mismatch
from mpcloop.learning.gate import clearly_safer
from mpcloop.learning.measuring import BATCHES, TOLERATED, episodes_are_alike, margin, measured_rise
from mpcloop.learning.scenarios import draw, foresight, replay
from mpcloop.learning.simulation import Simulator
from mpcloop.learning.stability import Stability
from mpcloop.learning.transitions import Transitions, position_in_run
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array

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
    paid, earlier = twin.paid(tried), twin.data.latest(max(len(tried), 200))
    thetas = np.array([stable, candidate])
    extra, luck, breaches = _replayed(Simulator(twin), tried, thetas, rng)
    # What the plant charged beyond the twin's reckoning is laid at the candidate's door.
    extra += paid - twin.reckoned(tried)
    # A θ moves costs about within a horizon, so batches far shorter than that hang together.
    doubt = margin(extra) * np.sqrt(
        max(1, BATCHES * twin.equations.schema.horizon / 2 / len(tried))
    )
    surprise, otherwise = twin.surprise(tried), paid.mean() - extra.mean()
    evidence = {
        "steps": len(tried),
        "measured_cost": paid.mean(),
        "stable_cost": otherwise,
        "margin": doubt,
        "earlier_cost": twin.paid(earlier).mean(),
        "surprise": surprise,
    }
    more, (before, after) = np.diff(breaches)[:, 0], breaches.mean(axis=0)
    if clearly_safer(before, after) and more.mean() > margin(more):
        reason = f"worse: it broke hard limits in {after:.1%} of steps, against {before:.1%}"
        return Finding(True, reason, evidence | {"breaches": after, "stable_breaches": before})
    measured = f"the plant paid {paid.mean():.4g} a step over {len(tried)} steps"
    hindsight = f"{measured}, where the stable θ would have paid {otherwise:.4g}"
    # A margin of safety costs money on a lucky day, and is no mistake for that.
    tolerated = TOLERATED * abs(otherwise)
    dearer = min(extra.mean(), (extra + luck).mean()) > tolerated
    dearer = dearer and not _worth_its_cost(twin, thetas, rng)
    if dearer and extra.mean() - doubt > tolerated:
        return Finding(True, f"worse: {hindsight}", evidence)
    if rise := measured_rise(twin, tried, earlier):
        if rise.clear and surprise > UNEXPLAINED:
            return Finding(True, f"worse: {rise}, and the twin cannot explain why", evidence)
        comparable = episodes_are_alike(twin, tried) or mismatch(twin, stable, earlier, rng)
        if comparable and not _worth_its_cost(twin, thetas, rng):
            verdict = "worse" if rise.clear else "in doubt"
            return Finding(rise.clear, f"{verdict}: {rise}", evidence, doubtful=True)
    return Finding(False, f"{'in doubt' if dearer else 'no worse'}: {hindsight}", evidence, dearer)


def _worth_its_cost(twin: Twin, thetas: Array, rng: np.random.Generator) -> bool:
    """Say whether the second θ keeps hard limits, or keeps the plant stable, as the first won't."""
    before, after = Simulator(twin).run(thetas, draw(twin, rng, 64)).breaches.mean(axis=1)
    return clearly_safer(after, before) or Stability(twin, rng).rescues(thetas[1], thetas[0])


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
        kept = simulator.left_in_store(step) * ~step.ended
        paid, stored[step.loops] = step.cost + discount * kept - stored[step.loops], kept
        run, theta = np.divmod(step.loops, 2)
        logged = t <= tried.remaining[first[run]]
        found = np.array([paid, step.luck, step.broken])
        tables[:, first[run[logged]] + t, theta[logged]] = found[:, logged]
    weights = discount**place / np.mean(discount**place)
    return weights * np.diff(costs)[:, 0], weights * np.diff(luck)[:, 0], breaches
