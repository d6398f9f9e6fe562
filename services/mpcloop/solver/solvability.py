"""The check on a θ that an operator sets by hand."""

from typing import Any

import numpy as np

from mpcloop.control import Controller
from mpcloop.problem import Array, InputError
from mpcloop.solver import quotas
from mpcloop.store import End, Store

SAMPLES, GROUPS = 32, 8


def check_solvable(controller: Controller, store: Store, theta: Array) -> None:
    """Refuse a θ that fails on over a tenth of the recent states that the θ in force solves."""
    schema, failures, solvable = controller.schema, [], 0
    for name in store.groups(schema)[:GROUPS] or ["default"]:
        group = store.group(schema, name)
        steps = group.steps.latest(SAMPLES).records
        steps = steps[steps["end"] == End.NO]
        if not len(steps):  # nothing is logged yet, so try the origin
            steps = np.zeros(1, steps.dtype)
        inputs: dict[str, Any] = {
            "forecast": np.ascontiguousarray(steps["forecast"][:, None]),
            "constants": np.ascontiguousarray(steps["constants"]),
            "deadline": quotas.SOLVE_DEADLINE,
        }
        states = np.ascontiguousarray(steps["state"])
        before = controller.solver.solve_batch(states, theta=group.head().stable.theta, **inputs)
        after = controller.solver.solve_batch(states, theta=theta, **inputs)
        solvable += before.ok.sum()
        failures += list(after.status[before.ok & ~after.ok])
    if len(failures) > solvable / 10:
        count = f"{len(failures)} of the {solvable} states"
        raise InputError("theta", f"fails ({failures[0]}) on {count} that the θ in force solves")
