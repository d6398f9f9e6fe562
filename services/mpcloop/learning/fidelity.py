"""Does a twin charge what the plant did, and act like it in closed loop?

Its errors over one step may look ordinary while it lacks something that decides the cost, such as
the ground under a lander. A search would then tune θ to that lack.
"""

from dataclasses import replace

import numpy as np

from mpcloop.learning.scenarios import along, draw, follows_forecasts
from mpcloop.learning.simulation import Simulator
from mpcloop.learning.transitions import Transitions
from mpcloop.learning.twin import Twin
from mpcloop.problem import Array, Indices

RUNS = 32
EVIDENCE = 3.0  # standard errors
GROSS = 0.5  # of the cost, or of the runs: a smaller error is much the same for every θ
BLOCK = 20  # steps, over which noise in the reported costs is averaged
USELESS = 0.95  # of their deviation, left unexplained
LASTING = 1.5  # times what errors that are mere noise would leave
AGREEING = 0.8  # of the logged actions, for them to be θ's own


def mismatch(twin: Twin, theta: Array, log: Transitions, rng: np.random.Generator) -> str | None:
    """Say what is grossly wrong with the twin, if anything. The `log` may have been made by θ."""
    if _misreads_costs(twin):
        return "the declared cost is not the reported one, and the data do not show what is"
    return _runs_otherwise(twin, theta, log, rng)


def _misreads_costs(twin: Twin) -> bool:
    """Say whether the twin had to amend the cost, and still does no better than a constant."""
    data = twin.data[np.isfinite(twin.data.cost) & ~twin.data.terminal]
    if not twin.amends_cost or len(data) < 4 * BLOCK:
        return False
    declared = twin.equations.evaluate(data, twin.fit.theta)[1].sum(axis=1)
    columns = np.array([data.cost, twin.cost_errors(data), declared])[:, len(data) % BLOCK :]
    paid, missed, stated = columns.reshape(3, -1, BLOCK).mean(axis=2).std(axis=1)
    by_chance = columns[1].std() / np.sqrt(BLOCK)
    return missed > max(USELESS * paid, LASTING * by_chance, 1e-3 * stated)


def _runs_otherwise(
    twin: Twin, theta: Array, log: Transitions, rng: np.random.Generator
) -> str | None:
    """Run θ again from the logged states, on fresh disturbances."""
    # With forecasts, the twin replays the logged disturbances, and so it cannot but agree.
    if follows_forecasts(twin.data) or not _played(twin, theta, log.spread(128)):
        return None
    rows, costs, ends = _run_again(twin, theta, log, rng.spawn(1)[0])
    time = np.arange(len(rows))[:, None]
    logged = time <= log.remaining[rows[0]]
    known, samples = logged | log.terminal[rows], min(RUNS, len(log) / len(rows))

    simulated, real = (known * ends).any(axis=0), log.terminal[rows].any(axis=0)
    if _gross(simulated * 1.0 - real, 1.0, samples) or _gross(real * 1.0 - simulated, 1.0, samples):
        return f"the twin ends {simulated.mean():.0%} of episodes, and the plant {real.mean():.0%}"

    weights = known * twin.equations.discount**time
    weights = weights * RUNS / weights.sum()
    charged, paid = (weights * costs).sum(0), (weights * logged * twin.paid(log)[rows]).sum(0)
    # A plant that pays more than its twin may simply be exploring.
    if _gross(charged - paid, max(abs(charged.mean()), abs(paid.mean())), samples):
        return f"the twin charges {charged.mean():.4g} where the plant paid {paid.mean():.4g}"
    return None


def _gross(excess: Array, size: float, samples: float) -> bool:
    """The runs overlap in the log, which is worth only so many `samples`."""
    error = excess.std() * np.sqrt(1 / RUNS + 1 / max(samples, 1))
    return excess.mean() > max(EVIDENCE * error, GROSS * size)


def _played(twin: Twin, theta: Array, log: Transitions) -> bool:
    equations = twin.equations
    slack = 3 * equations.schema.explore + 0.05 * equations.action_scale(log)
    misses = np.abs(equations.decide(log, theta[None]).action - log.action)
    return bool((misses <= slack).all(axis=1).mean() >= AGREEING)


def _run_again(
    twin: Twin, theta: Array, log: Transitions, rng: np.random.Generator
) -> tuple[Indices, Array, Array]:
    """Return (T, S) logged rows, the twin's costs beside them, and where its episodes end."""
    fresh, first = draw(twin, rng, RUNS), np.linspace(0, len(log) - 1, RUNS).astype(np.intp)
    rows = along(log, first, len(fresh.rows))
    again = replace(
        fresh, data=log, rows=rows, start=log.state[first], previous=log.previous_action[first]
    )
    costs, ends = np.zeros((2, *rows.shape))
    for t, step in enumerate(Simulator(twin).steps(theta[None], again)):
        costs[t, step.loops], ends[t, step.loops] = step.cost, step.ended
    return rows, costs, ends
