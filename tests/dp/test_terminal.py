"""Mostly on x⁺ = A·x + B·u at the cost x² + R·u², where a policy u = gain·x costs K·x²."""

from functools import cache

import casadi as ca
import numpy as np
import pytest

from mpcloop import Problem, ProblemError, Solver, dp

A, B, R = 2.0, 1.0, 0.5
BEST = max(np.roots([B**2, R - A**2 * R - B**2, -R]))


def scalar(horizon):
    problem = Problem("scalar", horizon=horizon)
    x, u = problem.state("x"), problem.action("u")
    problem.step(x=A * x + B * u)
    problem.cost(stage=x**2 + R * u**2)
    return problem, x


def cost_of(gain):
    closed = A + B * gain
    return (1 + R * gain**2) / (1 - closed**2) if abs(closed) < 1 else np.inf


@cache
def scaled_riccati(horizon):
    problem, _ = scalar(horizon)
    problem.terminal_cost(end=problem.learnable("scale", 1.0) * dp.riccati_cost(problem))
    return Solver(problem)


def lookahead(horizon, k):
    """Return the true cost of the MPC whose terminal cost is k·x²."""
    return cost_of(scaled_riccati(horizon).solve([1.0], theta=[k / BEST]).action[0])


def test_the_riccati_cost_makes_one_step_optimal():
    assert scaled_riccati(1).solve([3.0]).value == pytest.approx(9 * BEST)


@pytest.mark.parametrize("k", [1.0, 2.0, 10.0])
def test_one_step_lookahead_is_a_newton_step(k):
    riccati, slope = 1 + A**2 * R * k / (R + B**2 * k), (A * R / (R + B**2 * k)) ** 2
    assert lookahead(1, k) == pytest.approx(k + (riccati - k) / (1 - slope), rel=1e-6)


def test_the_excess_cost_is_quadratic_in_the_error():
    errors = np.array([0.01, 0.02, 0.04])
    excess = [lookahead(1, BEST + error) - BEST for error in errors]
    assert np.polyfit(np.log(errors), np.log(excess), 1)[0] == pytest.approx(2, abs=0.03)


def test_a_longer_lookahead_stabilises_more_terminal_costs():
    ks = np.linspace(0.01, 2, 12)
    one, two = ({k for k in ks if lookahead(horizon, k) < np.inf} for horizon in (1, 2))
    assert one == {k for k in ks if k > R * (A - 1) / B**2}
    assert one < two


@pytest.mark.parametrize("gain", [-1.1, -2.0, -2.9])
def test_rollout_from_a_stable_policy_is_stable_and_no_worse(gain):
    problem, x = scalar(1)
    tail = dp.rollout_cost(problem, gain * x, steps=100)
    assert float(ca.substitute(tail, x, ca.SX(1))) == pytest.approx(cost_of(gain))
    problem.terminal_cost(end=tail)
    assert cost_of(Solver(problem).solve([1.0]).action[0]) < cost_of(gain)


def tank(horizon):
    problem = Problem("tank", horizon=horizon, discount=0.9)
    level, flow = problem.state("level"), problem.action("flow", bounds=(0, 1))
    problem.step(level=0.8 * level + flow)
    problem.cost(pump=flow**2)
    problem.prefer("enough", level >= 1, penalty=3)
    problem.prefer("quiet", flow <= 0.05, penalty=2)
    return problem


def test_a_rollout_is_priced_as_the_mpc_prices_those_steps():
    problem, longer = tank(1), tank(4)
    problem.terminal_cost(end=dp.rollout_cost(problem, 0.1, steps=3, then=problem.declared.x**2))
    longer.terminal_cost(end=longer.declared.x**2)
    longer.require("base", longer.declared.u == 0.1)
    assert Solver(problem).solve([0.7], action=[0.1]).value == pytest.approx(
        Solver(longer).solve([0.7]).value, rel=1e-5
    )


def test_the_riccati_cost_holds_discounts_cross_terms_and_slopes():
    def build(horizon):
        problem = Problem("tilted", horizon=horizon, discount=0.8)
        x, u, load = problem.state("x", size=2), problem.action("u"), problem.forecast("load")
        problem.step(x=[x[0] + 0.5 * x[1], x[1] + u - load])
        problem.cost(stage=(x[0] - 3) ** 2 + x[1] ** 2 + u**2 + 0.5 * u * x[1] + u)
        problem.steady_state([1, 0], [2], [2])
        return problem

    short = build(1)
    short.terminal_cost(end=dp.riccati_cost(short))
    actions = [Solver(p).solve([-1, 2], forecast=[2]).action for p in (short, build(80))]
    np.testing.assert_allclose(*actions, atol=1e-5)


def test_a_fitted_value_function_gives_one_step_the_whole_future():
    problem, whole = tank(1), tank(60)
    grid = dp.Grid(problem, {"level": (-1, 4, 1001)})
    problem.terminal_cost(end=dp.value_cost(problem, grid, dp.policy_iteration(grid)))
    states = np.linspace(0, 3, 7)
    short, long = (Solver(p).solve_batch(states) for p in (problem, whole))
    np.testing.assert_allclose(short.action, long.action, atol=0.02)
    np.testing.assert_allclose(short.value, long.value, rtol=0.01)


def test_faults_are_named():
    problem, _ = scalar(1)
    with pytest.raises(ProblemError, match="does not rest"):
        dp.riccati_cost(problem, state=[1])
    with pytest.raises(ProblemError, match="not the actions"):
        dp.rollout_cost(problem, problem.declared.u, 3)
    problem.cost(reward=-5 * problem.declared.u**2)
    with pytest.raises(ProblemError, match="no Riccati solution"):
        dp.riccati_cost(problem)
