import casadi as ca
import numpy as np
import pytest
from pytest import approx

from mpcloop import Problem, ProblemError, Solver

HORIZON, DISCOUNT = 5, 0.9
THETA = np.array([-0.3, 0.1, 0.4, 1.0, 2.0, 0.5])  # the values, and then the weights


def following(x, u, w, price):
    return ca.vertcat(x[0] + x[1] / 2 + w, 0.9 * x[1] + u + ca.sin(x[0]) * price / 10)


def cost(x, u, w, move, price):
    return ca.sumsqr(x) + price * (u - w) ** 2, move**2


def tree(steps, learnable):
    problem = Problem("tree", HORIZON, discount=DISCOUNT)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1))
    theta, price = problem.learnable("theta", THETA), problem.forecast("price")
    w = problem.disturbance("w", theta[:3], theta[3:] if learnable else THETA[3:], steps)
    problem.step(x=following(x, u, w, price))
    stage, smooth = cost(x, u, w, problem.change(u), price)
    problem.cost(stage=stage, smooth=smooth)
    problem.terminal_cost(end=ca.sumsqr(x))
    problem.require("speed", x[1] >= -0.6)
    problem.prefer("wall", x[0] >= 0.2, penalty=3)
    return problem


def flat(steps, state, prices, theta, action=None):
    """IPOPT on one copy of the variables for each node. Returns (the first action, the value)."""
    opti, values, weights = ca.Opti(), theta[:3], theta[3:] / theta[3:].sum()

    def below(x, previous, k):
        if k == HORIZON:
            return ca.sumsqr(x), None
        u, total = opti.variable(), 0
        opti.subject_to(opti.bounded(-1, u, 1))
        for w, chance in (
            zip(values, weights, strict=True) if k < steps else [(values @ weights, 1)]
        ):
            y, excess = opti.variable(2), opti.variable()
            opti.subject_to([y == following(x, u, w, prices[k]), y[1] >= -0.6])
            opti.subject_to([excess >= 0, excess >= 0.2 - y[0]])
            later = 3 * excess + below(y, u, k + 1)[0]
            total += chance * (sum(cost(x, u, w, u - previous, prices[k])) + DISCOUNT * later)
        return total, u

    total, first = below(ca.DM(state), 0.1, 0)
    if action is not None:
        opti.subject_to(first == action)
    opti.minimize(total)
    options = {"print_level": 0, "sb": "yes", "tol": 1e-12, "bound_relax_factor": 0}
    opti.solver("ipopt", {"print_time": False, "expand": True}, options)
    answer = opti.solve()
    return np.array([answer.value(first), answer.value(total)])


@pytest.mark.parametrize(("steps", "learnable"), [(1, False), (3, True), (HORIZON, False)])
def test_a_tree_agrees_with_ipopt_on_the_flat_problem(steps, learnable):
    solver, rng = Solver(tree(steps, learnable)), np.random.default_rng(steps)
    state, prices = np.array([1.0, -0.2]), rng.uniform(0.5, 2, HORIZON)
    given = {"forecast": prices, "previous_action": 0.1}
    solution = solver.solve(state, **given, gradients=True)
    assert solution.states.shape == (HORIZON + 1, 2) and solution.actions.shape == (HORIZON, 1)
    assert [*solution.action, solution.value] == approx(flat(steps, state, prices, THETA), abs=1e-5)
    assert solver.solve_batch([state] * 5, **given).value == approx(solution.value)
    assert solver.solve(state, **given, warm=solution).value == approx(solution.value)
    q = solver.solve(state, **given, action=0.3)
    assert q.value == approx(flat(steps, state, prices, THETA, 0.3)[1])

    dx, dp, dtheta = (1e-5 * rng.normal(size=n) for n in (2, HORIZON, 6))
    dtheta[3:] *= learnable
    ahead, behind = (
        flat(steps, state + s * dx, prices + s * dp, THETA + s * dtheta) for s in (1, -1)
    )
    du = solution.daction_dstate @ dx + solution.daction_dtheta @ dtheta
    dv = solution.dvalue_dstate @ dx + solution.dvalue_dtheta @ dtheta
    du, dv = du + solution.daction_dforecast[..., 0] @ dp, dv + solution.dvalue_dforecast[:, 0] @ dp
    assert [*du, dv] == approx((ahead - behind) / 2, rel=1e-3, abs=1e-9)


def test_hard_limits_hold_in_the_worst_branch_of_two_disturbances():
    problem = Problem("edge", horizon=1)
    x, u = problem.state("x", size=2), problem.action("u")
    gust = problem.disturbance("gust", [[0.1, 0], [-0.2, 1]], [99, 1])
    problem.step(x=x + u + gust + problem.disturbance("bump", [-0.05, 0, 0.05]))
    problem.cost(stage=(u + 5) ** 2)
    problem.require("floor", x[0] >= 0)
    assert Solver(problem).solve([0, 0]).action == approx(0.25, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"values": [1]}, "two or more"),
        ({"values": [1, 2], "weights": [1, 0]}, "above 0"),
        ({"values": [1, 2], "branches": 3}, "either"),
        ({"values": [1, 2], "branch_steps": 99}, "horizon"),
        ({"values": [1, 2, 3], "branch_steps": 15}, "nodes"),
    ],
)
def test_faulty_disturbances(options, words):
    problem = Problem("faulty", horizon=20)
    x, u = problem.state("x"), problem.action("u")
    with pytest.raises(ProblemError, match=words):
        problem.step(x=x + u + problem.disturbance("w", **options))
        problem.build()
