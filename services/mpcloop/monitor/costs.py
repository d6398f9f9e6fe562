"""What logged steps cost, over time, by named term and by version of θ."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mpcloop.engine import vectorize
from mpcloop.monitor.bodies import Costs, VersionCost
from mpcloop.problem import Array, Model
from mpcloop.store import End, Group, Source, sequels

SAMPLE = 20_000  # steps read for one chart, however many are stored
POINTS, STEPS_PER_POINT = 120, 5


def costs(model: Model, group: Group, last: int | None) -> Costs:
    steps = group.steps.latest(last) if last else group.steps.sample(SAMPLE)
    records = steps.unique().records
    followed, action, reported = sequels(records)
    # A sample may hold a step without its neighbours. The cost before it then stands in.
    reported = np.where(followed | np.roll(followed, 1), reported, records["previous_cost"])
    is_reported = bool(np.isfinite(reported).any())
    terms = declared_terms(model, records, action, group.head().stable.fitted)
    cost = reported if is_reported else terms.sum(axis=1)

    acted = records["end"] == End.NO
    explored = records["source"][acted] == Source.EXPLORATION
    usable = np.flatnonzero(np.isfinite(cost) & acted)
    usable = usable[np.argsort(records["time"][usable], kind="stable")]
    time, version, cost = records["time"][usable], records["version"][usable], cost[usable]
    points = min(POINTS, -(-len(usable) // STEPS_PER_POINT))
    point = np.arange(len(usable)) * points // max(1, len(usable))
    numbers, first, which, counts = np.unique_all(version)
    by_version = zip(
        numbers.tolist(), time[first], counts.tolist(), means(which, cost), strict=True
    )
    return Costs(
        reported=is_reported,
        time=means(point, time),
        cost=means(point, cost),
        terms={
            name: means(point, terms[usable, i]) for i, name in enumerate(model.schema.cost_terms)
        },
        versions=[VersionCost(version=n, since=t, steps=k, cost=c) for n, t, k, c in by_version],
        explored=explored.mean() if len(explored) else None,
    )


def declared_terms(model: Model, records: np.ndarray, action: Array, fitted: Array) -> Array:
    """Return each step's declared cost, with a column for each named term."""
    if not len(records):
        return np.zeros((0, len(model.schema.cost_terms)))
    theta = np.where(model.schema.in_dynamics, fitted, model.schema.theta_initial)
    previous = np.where(np.isnan(records["previous_action"]), action, records["previous_action"])
    given = (records["state"], action, previous, records["forecast"], theta, records["constants"])
    return _stage_cost(model)(*given)


@cache
def _stage_cost(model: Model) -> Callable:
    return vectorize(model.stage_cost)


def means(sets: np.ndarray, values: Array) -> list:
    """`sets` says which set each value is in, counting from 0."""
    return (np.bincount(sets, values) / np.bincount(sets)).tolist()
