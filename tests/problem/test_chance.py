import casadi as ca
import numpy as np
import pytest
from pytest import approx
from scipy.stats import norm

from mpcloop import Problem, ProblemError, Solver

A, B, NOISE = np.array([[0.9, 0.2], [0.0, 0.8]]), np.array([[0.5], [1.0]]), np.array([0.05, 0.1])


def pressed(probability, declared=True, feedback=None):
    """The cost presses the first state against its limit."""
    problem = Problem("pressed", horizon=8)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-3, 3))
    problem.step(x=A @ x + B * u)
    problem.cost(stage=(x[0] - 3) ** 2 + u**2 / 10)
    problem.require("cap", x[0] <= 1, probability=probability)
    if declared:
        problem.noise(x=problem.learnable("sigma", NOISE), feedback=feedback)
    return problem


def test_the_margin_is_the_quantile_of_the_spread_under_feedback():
    gain = np.array([[-0.8, -0.3]])
    plan = Solver(pressed(0.99, feedback=gain)).solve([0.5, 0]).states
    covariance, closed = np.zeros((2, 2)), A + B @ gain
    for state in plan[1:-1]:
        covariance = closed @ covariance @ closed.T + np.diag(NOISE**2)
        assert state[0] == approx(1 - norm.ppf(0.99) * covariance[0, 0] ** 0.5, abs=1e-5)


@pytest.mark.parametrize("probability", [0.9, 0.99])
def test_the_measured_violation_rate_is_the_request(probability):
    solver, rng = Solver(pressed(probability)), np.random.default_rng(0)
    states, last, broken = np.tile([0.8, 0.2], (2000, 1)), None, []
    for _ in range(30):
        last = solver.solve_batch(states, warm=last)
        assert last.ok.all()
        states = states @ A.T + last.action @ B.T + NOISE * rng.standard_normal(states.shape)
        broken.append(states[:, 0] > 1)
    wanted = 1 - probability
    assert np.mean(broken) == approx(wanted, abs=3 * np.sqrt(wanted / np.size(broken)))


def test_gradients_by_the_noise():
    solver, step = Solver(pressed(0.95)), np.array([1e-5, -2e-5])
    solution = solver.solve([0.5, 0], gradients=True)
    ahead, behind = (
        solver.solve([0.5, 0], theta=NOISE + s * step, gradients=True) for s in (1, -1)
    )
    assert solution.dvalue_dtheta @ step == approx((ahead.value - behind.value) / 2, rel=1e-3)
    assert solution.daction_dtheta @ step == approx((ahead.action - behind.action) / 2, rel=1e-3)


def test_noise_that_is_not_declared_is_a_part_of_theta():
    solver = Solver(pressed(0.99, declared=False))
    assert solver.solve([0.5, 0]).states[1, 0] == approx(1, abs=1e-6)
    noisy = solver.solve([0.5, 0], theta={"noise.factor": np.diag(NOISE)})
    assert noisy.states[1, 0] == approx(1 - norm.ppf(0.99) * NOISE[0], abs=1e-5)


def test_a_nonlinear_plant_whose_limit_the_noise_reaches_late():
    problem = Problem("swing", horizon=15, dt=0.1)
    angle, rate, u = problem.state("angle"), problem.state("rate"), problem.action("u")
    problem.ode(angle=rate, rate=u - ca.sin(angle))
    problem.noise(rate=0.05)
    problem.cost(stage=(angle - 1) ** 2 + u**2 / 100)
    problem.require("stop", angle <= 0.5, probability=0.99)
    problem.require("motor", u <= 4, probability=0.9)
    solution = Solver(problem).solve([0, 0])
    assert solution.ok and 0.4 < solution.states[:, 0].max() < 0.49


def test_faults():
    problem = pressed(0.9)
    x = problem.declared.x
    with pytest.raises(ProblemError, match="probability"):
        problem.require("sure", x[1] <= 1, probability=1)
    with pytest.raises(ProblemError, match="equality"):
        problem.require("exact", x[1] == 1, probability=0.9)
    problem.disturbance("w", [-1, 1])
    with pytest.raises(ProblemError, match="either"):
        problem.build()
