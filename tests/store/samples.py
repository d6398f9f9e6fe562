"""A small problem that can be edited, and records for it."""

import numpy as np

from mpcloop import Problem
from mpcloop.store import Steps, forecast_dtype, plant_key, step_dtype


def tank(states=("level", "heat"), actions=("pump",), horizon=4, dt=1.0, gain=(0, 5), more=None):
    problem = Problem("tank", horizon=horizon, dt=dt)
    x = {name: problem.state(name) for name in states}
    u = sum(problem.action(name, bounds=(-1, 1)) for name in actions)
    extra = sum(problem.learnable(name, value)[0] for name, value in (more or {}).items())
    k, inflow = problem.learnable("gain", 1.0, bounds=gain), problem.forecast("inflow")
    problem.step({name: 0.9 * value + k * u + inflow + extra for name, value in x.items()})
    problem.cost(error=x["level"] ** 2, effort=0.5 * u**2)
    problem.prefer("brim", x["level"] <= 2, penalty=10)
    problem.learn_corrections()
    return problem.build()


def steps(schema, count, start=0, plant="p", dtype=step_dtype):
    """Records in which every number is drawn afresh, so that a misplaced one shows."""
    random = np.random.default_rng(start)
    records = np.zeros(count, dtype(schema))
    for name in records.dtype.names:
        if records[name].dtype.kind == "f":
            records[name] = random.normal(size=records[name].shape)
    records["plant"], records["episode"] = plant_key(plant), 2**64 - 1
    records["step"] = np.arange(start, start + count)
    records["time"] = 1.8e9 + records["step"]
    return Steps(records, {plant_key(plant): plant})


def forecasts(schema, count, start=0):
    return steps(schema, count, start, dtype=forecast_dtype)


def theta(schema, **named):
    return schema.theta.vector(named, schema.theta_initial)


def publish(group, gain, **options):
    value = theta(group.schema, gain=gain)
    return group.publish(group.head(), value, value, f"gain {gain}", **options)
