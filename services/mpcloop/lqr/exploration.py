"""Safe exploration: u = Kx + η that keeps limits under bounded noise and bounded model error.

After Dean, Tu, Matni and Recht, "Safely learning to control the constrained linear quadratic
regulator". K is a `Response`, and ℓ1 bounds on it take the place of the H∞ bound.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpcloop.lqr import arguments as check
from mpcloop.lqr.certificates import Design
from mpcloop.lqr.programs import Responses, cp, solved, value_of
from mpcloop.lqr.reach import Reach
from mpcloop.lqr.response import Response
from mpcloop.lqr.system import System
from mpcloop.problem import Array, InputError

ECHOES = np.geomspace(0.003, 30, 65)  # to try, as multiples of what noise and probing do
MARGIN = 1e-5  # by which the program stays inside what is checked


def explore_safely(
    model: System,
    q: ArrayLike,
    r: ArrayLike,
    *,
    error_a: float,
    error_b: float,
    noise: ArrayLike,
    probe: ArrayLike,
    state_bounds: Any = None,
    action_bounds: Any = None,
    start: ArrayLike = 0.0,
    length: int = 20,
) -> Design[Response]:
    """Find a controller that is cheap on the model and keeps the bounds from `start`, for ever.

    That holds for any |w| ≤ `noise`, any |η| ≤ `probe` that the caller adds to its actions, and
    any plant whose A and B differ from the model's by at most the errors, in each row's sum of
    magnitudes. The cost bound holds for every single step.
    """
    (q, r), n, m = model.weights(q, r), model.states, model.actions
    reach = Reach(
        model,
        check.magnitude(error_a, "error_a").item(),
        check.magnitude(error_b, "error_b").item(),
        check.magnitude(noise, "noise", n),
        check.magnitude(probe, "probe", m),
        check.vector(start, "start", n),
    )
    bounds = np.hstack(
        [
            check.bounds(state_bounds, "state_bounds", n),
            check.bounds(action_bounds, "action_bounds", m),
        ]
    )
    if not reach.push > 0:
        raise InputError("probe", "with no probing and no noise, nothing is explored")
    if (reach.start < bounds[0, :n]).any() or (reach.start > bounds[1, :n]).any():
        raise InputError("start", "is outside the state bounds")
    return _search(reach, bounds, q, r, length)


def _search(reach: Reach, bounds: Array, q: Array, r: Array, length: int) -> Design[Response]:
    """Suppose ever larger echoes, for as long as that lowers the cost."""
    phi, echo = Responses(reach.model, length), cp.Parameter(nonneg=True)
    unit = reach.push  # of the program, since a solver's tolerances are absolute
    scaled = replace(
        reach, noise=reach.noise / unit, probe=reach.probe / unit, start=reach.start / unit
    )
    below, above = scaled.ranges(phi.states, phi.actions, echo)
    room = np.r_[-bounds[0], bounds[1]] / unit
    limited = np.flatnonzero(np.isfinite(room))
    constraints = [
        *phi.achievable,
        scaled.echo(below, above, phi.tail, echo) <= echo - MARGIN,
        *(cp.hstack([below, above])[i] <= room[i] - MARGIN * abs(room[i]) for i in limited),
    ]
    program, least = cp.Problem(cp.Minimize(phi.energy(q, r)), constraints), np.inf
    best: Design[Response] = Design(
        "no controller is certified to keep the bounds: lower the probe or the model's errors"
    )
    for supposed in ECHOES:
        echo.value = supposed
        cost = value_of(program).item() if solved(program) else np.inf
        if best.ok and cost >= least:
            break
        if cost < np.inf and (design := certify(reach, phi.value(), supposed * unit, bounds, q, r)):
            best, least = design, cost
    return best


def certify(
    reach: Reach, response: Response, echo: float, bounds: Array, q: Array, r: Array
) -> Design[Response] | None:
    """Evaluate the conditions on the controller itself. No solver takes part."""
    states, actions = np.hstack(list(response.states)), np.hstack(list(response.actions))
    below, above = (value_of(side) for side in reach.ranges(states, actions, echo))
    holds = value_of(reach.echo(below, above, response.tail, echo)) <= echo
    if not (holds and (-below >= bounds[0]).all() and (above <= bounds[1]).all()):
        return None
    ranges, n = np.array([-below, above]), reach.model.states
    x, u = np.split(np.abs(ranges).max(axis=0), [n])
    certificate = {"states": ranges[:, :n], "actions": ranges[:, n:], "echo": np.array(echo)}
    return Design("certified", float(x @ np.abs(q) @ x + u @ np.abs(r) @ u), certificate, response)
