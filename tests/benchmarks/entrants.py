"""The solvers in the race. Each gives a list of ways to do a job, and its fastest one counts.

A way is `solve(state, t, warm) -> (action, converged)`, or `solve(states) -> failures` for a batch.
"""

from functools import cache

import casadi as ca
import numpy as np

from mpcloop import Problem, Solver


def as_problem(b, corrections=False):
    problem = Problem(b.name, horizon=b.horizon)
    x = problem.state("x", size=len(b.x_min))
    u = problem.action("u", size=len(b.u_min), bounds=(b.u_min, b.u_max), guess=b.u_guess)
    columns = b.forecast(0).shape[1]
    p = problem.forecast("p", size=columns) if columns else np.zeros(0)
    theta = problem.learnable("theta", b.theta)
    problem.step(x=b.dynamics(x, u, p, theta))
    problem.cost(stage=b.stage_cost(x, u, p, theta))
    problem.terminal_cost(end=b.terminal_cost(x, theta))
    if b.soft_weight:
        problem.prefer("limits", x >= b.x_min, x <= b.x_max, penalty=b.soft_weight)
    if corrections:
        problem.learn_corrections()
    return problem


def forecasts(b):
    return cache(lambda t: b.forecast(t) if b.forecast(0).size else None)


def mpcloop(b, job, corrections=False):
    solver, forecast, last = Solver(as_problem(b, corrections)), forecasts(b), None

    def solve(state, t, warm):
        nonlocal last
        last = solver.solve(
            state, forecast=forecast(t), warm=last if warm else None, gradients=job == "sens"
        )
        if job == "sens":
            last.dvalue_dtheta, last.daction_dtheta  # noqa: B018  (reading them is part of the job)
        return last.action, last.ok

    def solve_batch(states):
        batch = solver.solve_batch(states, forecast=forecast(0), gradients=True, threads=1)
        batch.action, batch.dvalue_dtheta, batch.daction_dtheta  # noqa: B018
        return (~batch.ok).sum()

    return [solve_batch if job == "batch" else solve]


def acados(b, job):
    from tests.benchmarks.peer_acados import TUNED, AcadosBatch, AcadosPeer

    peer = AcadosPeer(b, TUNED[b.name][job], job in ("sens", "batch"))

    def one_by_one(states):
        return sum(bool(peer.cold_sensitivities(state) and peer.status) for state in states)

    def solve(state, t, warm):
        action = peer.warm(state, t) if warm else peer.cold(state, t)
        if job == "sens":
            peer.differentiate(state, t)
        return action, peer.status == 0

    def shifted(*arguments):
        return solve(*arguments)

    shifted.untimed = peer.shift
    if job == "batch":
        return [one_by_one, AcadosBatch(b, TUNED[b.name][job]).solve]
    return [solve] if job == "cold" else [solve, shifted]


def fatrop(b, job):
    """As it ships with CasADi, with interpreted functions. It gives no gradients."""
    if job not in ("cold", "warm"):
        return []
    opti, n = ca.Opti(), b.horizon
    soft = np.flatnonzero(np.isfinite(b.x_min) | np.isfinite(b.x_max)).tolist()
    state, p = opti.parameter(len(b.x_min)), opti.parameter(b.forecast(0).shape[1], n)
    stages = [
        [
            opti.variable(size)
            for size in (len(b.x_min), len(b.u_min) * (k < n), len(soft) * (k > 0))
        ]
        for k in range(n + 1)
    ]
    cost = b.terminal_cost(stages[n][0], b.theta)
    for k, (x, u, slack) in enumerate(stages):
        if k < n:
            opti.subject_to(stages[k + 1][0] == b.dynamics(x, u, p[:, k], b.theta))
            opti.subject_to(opti.bounded(b.u_min, u, b.u_max))
            cost += b.stage_cost(x, u, p[:, k], b.theta)
        if k == 0:
            opti.subject_to(x == state)
        elif soft:
            opti.subject_to(ca.vertcat(slack, slack + x[soft], slack - x[soft]) >= _floors(b, soft))
            cost += b.soft_weight * ca.sum1(slack)
    opti.minimize(cost)
    options = {"expand": True, "print_time": False, "structure_detection": "auto"}
    opti.solver("fatrop", options, {"print_level": 0, "tolerance": 1e-6})
    function = opti.to_function("fatrop", [state, p, opti.x], [stages[0][1], opti.x])
    guesses = [
        ca.vertcat(state, b.u_guess[: u.numel()], 0 * ca.DM(s.shape[0], 1)) for _, u, s in stages
    ]
    cold, forecast, last = (
        ca.Function("cold", [state], [ca.vertcat(*guesses)]),
        cache(b.forecast),
        None,
    )

    def solve(x, t, warm):
        nonlocal last
        action, last = function(x, forecast(t).T, last if warm else cold(x))
        return action.full().ravel(), function.stats().get("success", True)

    return [solve]


def _floors(b, soft):
    return np.concatenate([np.zeros(len(soft)), b.x_min[soft], -b.x_max[soft]])


ENTRANTS = {
    "mpcloop": mpcloop,
    "corrections": lambda b, job: mpcloop(b, job, corrections=True),
    "acados": acados,
    "fatrop": fatrop,
}
