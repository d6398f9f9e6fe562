"""Safe exploration: u = Kx + η that keeps limits under bounded noise and bounded model error.

After Dean, Tu, Matni and Recht, "Safely learning to control the constrained linear quadratic
regulator". K is a `Response`, and ℓ1 bounds on it take the place of the H∞ bound.
"""

from typing import Any

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from mpcloop.lqr import arguments as check
from mpcloop.lqr.certificates import Design
from mpcloop.lqr.programs import Responses, solved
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
    below, above = reach.ranges(phi.states, phi.actions, echo)
    room = np.r_[-bounds[0], bounds[1]]
    limited = np.flatnonzero(np.isfinite(room))
    constraints = [
        *phi.achievable,
        reach.echo(below, above, phi.tail, echo) <= echo - MARGIN * reach.push,
        *(cp.hstack([below, above])[i] <= room[i] - MARGIN * abs(room[i]) for i in limited),
    ]
    program, least = cp.Problem(cp.Minimize(phi.energy(q, r)), constraints), np.inf
    best: Design[Response] = Design(
        "no controller is certified to keep the bounds: lower the probe or the model's errors"
    )
    for supposed in ECHOES * reach.push:
        echo.value = supposed
        found = solved(program)
        if best.ok and not (found and program.value < least):
            break
        if found and (design := certify(reach, phi.value(), supposed, bounds, q, r)):
            best, least = design, program.value
    return best


def certify(
    reach: Reach, response: Response, echo: float, bounds: Array, q: Array, r: Array
) -> Design[Response] | None:
    """Evaluate the conditions on the controller itself. No solver takes part."""
    states, actions = np.hstack(list(response.states)), np.hstack(list(response.actions))
    below, above = (np.asarray(side.value) for side in reach.ranges(states, actions, echo))
    holds = reach.echo(below, above, response.tail, echo).value <= echo
    if not (holds and (-below >= bounds[0]).all() and (above <= bounds[1]).all()):
        return None
    ranges, n = np.array([-below, above]), reach.model.states
    x, u = np.split(np.abs(ranges).max(axis=0), [n])
    certificate = {"states": ranges[:, :n], "actions": ranges[:, n:], "echo": np.array(echo)}
    return Design("certified", float(x @ np.abs(q) @ x + u @ np.abs(r) @ u), certificate, response)
