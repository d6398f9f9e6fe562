"""Who is running, and where each plant has been and means to go."""

import numpy as np

from mpcloop.monitor.bodies import Bound, Path, PlantInfo, Trace
from mpcloop.problem import Schema
from mpcloop.store import Group, Source, Steps, plant_key, sequels

RECENT = 20_000  # of a group's steps, in which its plants are looked for
RECENT_BLOCKS = 2_000  # slow plants write a block for each step, and blocks cost time to read
SHORTEST_PATH = 60


def plants(group: Group) -> list[PlantInfo]:
    steps = group.steps.latest(RECENT, RECENT_BLOCKS).unique()
    records = steps.records
    order = np.lexsort((records["time"], records["plant"]))
    _, first, counts = np.unique(records["plant"][order], return_index=True, return_counts=True)
    fallbacks = np.add.reduceat(records["source"][order] == Source.FALLBACK, first, dtype=int)
    found = [
        PlantInfo(
            id=steps.plants[int(last["plant"])],
            time=last["time"],
            step=int(last["step"]),
            version=int(last["version"]),
            source=Source(last["source"]).name.lower(),
            ended=bool(last["end"]),
            state=group.schema.states.named(last["state"]),
            steps=count,
            fallbacks=fell_back,
        )
        for last, count, fell_back in zip(
            records[order[first + counts - 1]], counts.tolist(), fallbacks.tolist(), strict=True
        )
    ]
    return sorted(found, key=lambda plant: plant.id)


def path(group: Group, plant: str) -> Path | None:
    schema = group.schema
    records = _last_steps(group, plant, max(SHORTEST_PATH, 2 * schema.horizon))
    if not len(records):
        return None
    plan = _plan(group, records[0])
    traces = [
        Trace(
            label=label,
            is_action=kind == "actions",
            path=values[:, i].tolist(),
            plan=[] if plan is None else plan[kind][:, i].tolist(),
            bounds=_bounds(schema, label),
        )
        for kind, values in (("states", records["state"]), ("actions", sequels(records).action))
        for i, label in enumerate(getattr(schema, kind).labels)
    ]
    return Path(
        steps=records["step"].tolist(),
        fallbacks=records["step"][records["source"] == Source.FALLBACK].tolist(),
        plan_step=None if plan is None else int(plan["step"]),
        traces=traces,
    )


def _last_steps(group: Group, plant: str, wanted: int) -> np.ndarray:
    """Return the end of a plant's latest episode, reading far back only if that is needed."""
    for blocks in (2 * wanted, RECENT):
        records = group.steps.latest(RECENT, blocks).records
        records = records[records["plant"] == plant_key(plant)]
        if len(records):
            episode = records["episode"][records["time"].argmax()]
            records = Steps(records[records["episode"] == episode]).unique().records
            if len(records) >= wanted or records["step"][0] == 0:
                break
    return records[-wanted:]


def _plan(group: Group, since: np.void) -> np.void | None:
    """Return the plant's latest plan, if it was made at or after a given step of its episode."""
    for depth in (256, RECENT):
        plans = group.plans.latest(depth).records
        same = (plans["plant"] == since["plant"]) & (plans["episode"] == since["episode"])
        if len(plans := plans[same & (plans["step"] >= since["step"])]):
            return plans[plans["step"].argmax()]
    return None


def _bounds(schema: Schema, label: str) -> list[Bound]:
    values: list[tuple[str | None, float | None, bool]] = [
        (limit.name, value, limit.hard)
        for limit in schema.limits
        if limit.variable == label and not limit.at_end
        for value in {limit.lower, limit.upper}
    ]
    if label in schema.actions.labels:
        i = schema.actions.labels.index(label)
        values += [(None, edge[i], True) for edge in (schema.action_lower, schema.action_upper)]
    return [
        Bound(name=name, value=value, hard=hard)
        for name, value, hard in values
        if value is not None and np.isfinite(value)
    ]
