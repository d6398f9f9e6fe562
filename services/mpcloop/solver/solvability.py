"""The check on a θ that an operator sets by hand."""

import numpy as np

from mpcloop.control import Controller
from mpcloop.problem import Array, InputError
from mpcloop.solver import quotas
from mpcloop.store import End, Group

SAMPLES = 64


def check_solvable(controller: Controller, group: Group, theta: Array) -> None:
    """Refuse a θ that fails on over a tenth of the recent states that the θ in force solves."""
    steps = group.steps.latest(SAMPLES).records
    steps = steps[(steps["end"] == End.NO) & np.isfinite(steps["state"]).all(axis=1)]
    if not len(steps):  # nothing is logged yet, so try all zeros and all ones
        steps = np.zeros(2, steps.dtype)
        steps["state"][1] = steps["forecast"][1] = steps["constants"][1] = 1
    before, after = (
        controller.solver.solve_batch(
            steps["state"],
            forecast=steps["forecast"][:, None],
            theta=values,
            constants=steps["constants"],
            deadline=quotas.SOLVE_DEADLINE,
        )
        for values in (group.head().stable.theta, theta)
    )
    failures = after.status[before.ok & ~after.ok]
    if len(failures) > before.ok.sum() / 10:
        count = f"{len(failures)} of the {before.ok.sum()} states"
        raise InputError("theta", f"fails ({failures[0]}) on {count} that the θ in force solves")
