from functools import cache

import casadi as ca
import numpy as np
import pytest
from pytest import approx

from mpcloop import Problem, table
from mpcloop.learning import Gate, Proposal, Twin
from mpcloop.learning.stability import Stability
from tests.learning.plants import equations_of, transitions


@cache
def rod(steady=True):
    """u = gain·x + lag·u₋, on a model that is nonlinear and at rest away from zero."""
    problem = Problem("rod", horizon=1)
    x, u = problem.state("x"), problem.action("u")
    a, b = problem.learnable("a", 1.0), problem.learnable("b", 1.0)
    gain, lag = problem.learnable("gain", -0.5), problem.learnable("lag", 0.0)
    problem.step(x=2 + a * ca.sin(x - 2) + b * u)
    problem.cost(follow=(u - gain * (x - 2) - lag * (u - problem.change(u))) ** 2)
    problem.objective(0.001 * (x - 2) ** 2 + u**2)
    if steady:
        problem.steady_state({"x": 2}, {"u": 0})
    return problem


def logged(count, a=1.02, memory=0.0):
    rng, x, u = np.random.default_rng(0), np.zeros(count + 1), np.zeros(count)
    push = 0.0
    for t in range(count):
        u[t] = -0.5 * x[t] + 0.1 * rng.standard_normal()
        push = memory * push + 0.05 * rng.standard_normal()
        x[t + 1] = a * np.sin(x[t]) + u[t] + push
    return transitions(x + 2, u)


def stability(data, problem=None):
    return Stability(Twin(equations_of(problem or rod()), data), np.random.default_rng(0))


def theta(gain, lag=0.0):
    return np.array([1.0, 1.0, gain, lag])


def judge(gain, data, problem=None):
    gate = Gate(equations_of(problem or rod()), np.random.default_rng(0))
    return gate.judge(Proposal(theta(gain), theta(-0.5)), theta(-0.5), *data.split(len(data) // 3))


@pytest.mark.parametrize(("gain", "lag"), [(-0.3, 0.0), (0.2, 0.0), (-0.5, 0.9), (-0.5, 1.1)])
def test_the_radius_is_that_of_the_true_closed_loop(gain, lag):
    true = np.abs(np.linalg.eigvals([[1.02 + gain, lag], [gain, lag]])).max()
    radii = stability(logged(3000)).radii(theta(gain, lag))
    assert radii.min() < true < radii.max() and radii == approx(true, abs=0.05)


def test_the_gate_refuses_a_cheaper_theta_that_is_unstable():
    data = logged(1000)
    assert judge(-0.01, data, rod(steady=False)).passed
    verdict = judge(-0.01, data)
    assert not verdict.passed and verdict.reason.startswith("unstable at the steady state on")
    assert judge(-0.15, data).passed


def test_a_theta_that_is_stable_on_the_fit_waits_for_enough_data():
    few = stability(logged(60))
    assert np.median(few.radii(theta(-0.1))) < 1 and "of 100 bootstrapped" in few.objection(
        theta(-0.1)
    )
    assert stability(logged(3000)).objection(theta(-0.1)) is None


@pytest.mark.parametrize(("a", "memory"), [(1.2, 0.0), (0.5, 0.8), (1.1, 0.4)])
def test_a_slope_that_the_model_lacks_counts_and_a_lasting_disturbance_does_not(a, memory):
    problem = Problem("fixed", horizon=1)
    x, u = problem.state("x"), problem.action("u")
    problem.step(x=2 + 0.5 * (x - 2) + u)
    problem.cost(follow=(u - problem.learnable("gain", 0.0) * (x - 2)) ** 2)
    problem.steady_state(2, 0)
    radii = stability(logged(2000, a, memory), problem).radii(np.zeros(1))
    assert radii == approx(a, abs=0.05)


def test_a_state_that_only_counts_is_no_instability_and_no_solution_is():
    problem = Problem("meter", horizon=2)
    x, used, u = problem.state("x"), problem.state("used"), problem.action("u", bounds=(-1, 1))
    problem.step(x=0.5 * x + u, used=used + u)
    problem.cost(off=x**2 + u**2)
    problem.require("floor", x >= problem.learnable("floor", -5.0))
    problem.steady_state([0, 0], 0)
    u = np.random.default_rng(0).uniform(-1, 1, 100)
    states = [np.zeros(2)]
    for action in u:
        states.append(states[-1] * [0.5, 1] + action)
    check = stability(transitions(states, u), problem)
    assert check.objection(np.array([-5.0])) is None
    assert "cannot be solved" in check.objection(np.array([5.0]))


def test_a_nonlinear_plant_is_not_taken_to_diverge():
    check = stability(logged(1000))
    assert check.objection(theta(0.2)) and not check.rescues(theta(-0.5), theta(0.2))


def test_a_delay_and_a_table_are_part_of_the_loop():
    problem = Problem("late", horizon=1)
    x, u = problem.state("x"), problem.action("u")
    problem.step(x=table([[-9, -1, 1, 9]], [-5, -1, 1, 5])(x) + problem.past(u))
    problem.cost(follow=(u - problem.learnable("gain", -0.3) * x) ** 2)
    problem.steady_state([0, 0], 0)
    u, states = np.random.default_rng(0).uniform(-0.1, 0.1, 100), [np.zeros(2)]
    for action in u:
        states.append(np.r_[states[-1].sum(), action])
    check = stability(transitions(states, u), problem)
    assert check.radii(np.array([-1.21])) == approx(1.1)  # the roots of z² − z + 1.21
    assert not check.objection(np.array([-0.5]))
    assert not check.rescues(np.array([-0.5]), np.array([-1.21]))


def test_discrete_actions_are_judged_by_their_relaxed_gain():
    problem = Problem("switched", horizon=1)
    x, u = problem.state("x"), problem.action("u", values=[-1, 0, 1])
    problem.step(x=2 + problem.learnable("a", 1.0) * (x - 2) + u)
    problem.cost(follow=(u - problem.learnable("gain", -0.5) * (x - 2)) ** 2)
    problem.steady_state({"x": 2}, {"u": 0})
    check = stability(logged(1000, a=1.2), problem)
    assert check.objection(np.array([1.2, -0.5])) is None
    assert "unstable" in check.objection(np.array([1.2, -0.1]))
