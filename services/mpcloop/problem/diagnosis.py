"""Things that are allowed in a problem, but are seldom meant."""

import casadi as ca
import numpy as np

from mpcloop.problem.disturbances import at_rest
from mpcloop.problem.fields import Array
from mpcloop.problem.model import Model
from mpcloop.problem.statement import Problem
from mpcloop.problem.symbols import column


def diagnose(
    problem: Problem, state: Array, action: Array, forecast: Array, constants: Array
) -> list[str]:
    """Return a sentence for each doubt about the model, some of them found at the given point."""
    model = problem.build()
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
    return notes + _unstable_steps(problem, state, action, forecast, constants)


def _unstable_steps(problem: Problem, state: Array, *others: Array) -> list[str]:
    """Look for a mode that decays in the plant but grows under the Runge-Kutta step."""
    d, schema = problem.declared, problem.build().schema
    if not d.integration or d.integration.method != "rk4" or not d.dt:
        return []
    flowing = column([d.states[name].symbol for name in d.rates])
    slopes = at_rest(d, ca.jacobian(column(list(d.rates.values())), flowing))
    function = ca.Function("slopes", [d.x, d.u, d.p, d.c, d.theta], [slopes])
    theta = schema.theta_initial[: d.theta.numel()]
    matrix = function(state[: d.x.numel()], *others, theta).full()
    if not np.isfinite(matrix).all():
        return []
    rates = np.linalg.eigvals(matrix)
    step = rates * d.dt / d.integration.substeps
    growth = np.abs(1 + step + step**2 / 2 + step**3 / 6 + step**4 / 24)
    if not (unstable := (rates.real <= 0) & (growth > 1 + 1e-9)).any():
        return []
    fastest = np.abs(rates[unstable]).max()
    return [
        f"RK4 is unstable here: a mode of rate {fastest:.3g} grows by a factor of "
        f'{growth[unstable].max():.3g} in each substep. Use ode(..., method="implicit"), '
        f"or substeps={np.ceil(fastest * d.dt / 2):.0f}."
    ]


def _unused_learnables(model: Model) -> list[str]:
    model = model.predictor.chain if model.predictor else model
    layout, program = model.schema.theta, model.program
    used = set(model.schema.in_estimator.nonzero()[0].tolist())
    for function in (program.stage.function, program.terminal.function):
        for output in function.name_out():
            used.update(function.sparsity_jac("theta", output).get_col())
    entries = range(layout.size)
    return [name for name, place in layout.slices.items() if used.isdisjoint(entries[place])]
