"""Things that are allowed in a problem, but are seldom meant."""

import casadi as ca

from mpcloop.problem.fields import Array
from mpcloop.problem.model import Model


def diagnose(
    model: Model, state: Array, action: Array, forecast: Array, constants: Array
) -> list[str]:
    """Return a sentence for each doubt about the model, some of them found at the given point."""
    notes = [
        f"{part} has an abs, fmax or fmin that is not in a convex position. It is used as it "
        "stands, and a solve that ends on the kink will not converge."
        for part in model.program.inexact
    ]
    notes += [f"nothing depends on learnable {name!r}." for name in _unused_learnables(model)]
    schema = model.schema
    following = model.dynamics(state, action, forecast, schema.theta_initial, constants)
    for label, value in zip(schema.states.labels, following.nonzeros(), strict=True):
        if not abs(value) < ca.inf:
            notes.append(f"the next value of {label} is {value} at this state.")
    return notes


def _unused_learnables(model: Model) -> list[str]:
    layout, program = model.schema.theta, model.program
    used = set(model.schema.in_estimator.nonzero()[0].tolist())
    for function in (program.stage.function, program.terminal.function):
        for output in function.name_out():
            used.update(function.sparsity_jac("theta", output).get_col())
    entries = range(layout.size)
    return [name for name, place in layout.slices.items() if used.isdisjoint(entries[place])]
