"""A static gain as the θ of a one-step problem, so that it is served like any other."""

from typing import Any

import casadi as ca
import numpy as np
from numpy.typing import ArrayLike

from mpcloop.lqr import arguments as check
from mpcloop.lqr.system import System
from mpcloop.problem import Problem

WIDEST_PROBE = 3.0  # standard deviations
WALL = 1e7  # the price of probing beyond θ's limit: far more than exploration's pull can pay


def regulator(
    name: str,
    model: System,
    q: ArrayLike,
    r: ArrayLike,
    *,
    explore: ArrayLike,
    gain: ArrayLike | None = None,
    bounds: Any = None,
    state: ArrayLike = 0.0,
    action: ArrayLike = 0.0,
) -> Problem:
    """Serve u = action + gain·(x − state) + η, and learn to lower the mean of xᵀQx + uᵀRu there.

    `model` is a first guess, and the first gain is its optimal one unless another is given. η is
    normal with deviation `explore`, and is cut off at θ's `probe` times that.
    """
    (q, r), n, m = model.weights(q, r), model.states, model.actions
    first = model.optimal_gain(q, r) if gain is None else check.matrix(gain, "gain", m, n)
    state, action = check.vector(state, "state", n), check.vector(action, "action", m)
    deviation = check.magnitude(explore, "explore", m)

    problem = Problem(name, horizon=1)
    x = problem.state("x", n) - ca.DM(state)
    u = problem.action("u", m, bounds, explore=deviation, guess=action) - ca.DM(action)
    k = problem.learnable("gain", first)
    probe = problem.learnable("probe", WIDEST_PROBE, bounds=(0, WIDEST_PROBE), tune=False)
    a, b = problem.learnable("A", model.a, tune=False), problem.learnable("B", model.b, tune=False)
    problem.step(x=ca.DM(state) + a @ x + b @ u)
    miss = (u - k @ x) / ca.DM(np.where(deviation > 0, deviation, 1))
    beyond = ca.fmax(0, miss - probe) + ca.fmax(0, -miss - probe)
    problem.cost(follow=ca.sumsqr(miss), wall=WALL * ca.sum1(beyond))
    problem.objective(ca.bilin(q, x, x) + ca.bilin(r, u, u))
    problem.steady_state(state, action)
    return problem
