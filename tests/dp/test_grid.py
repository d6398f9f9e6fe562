import casadi as ca
import numpy as np
import pytest
from scipy import stats
from scipy.linalg import solve_discrete_are

from mpcloop import InputError, Problem, Solver, dp
from tests.benchmarks import scalar_truth
from tests.benchmarks.dynamic_programming import NOISE, linear_optimum, scalar, scalar_optimum


@pytest.mark.parametrize("name", scalar_truth.PROBLEMS)
def test_scalar_optima_are_within_a_thousandth(name):
    known = scalar_truth.optimal_cost(scalar_truth.PROBLEMS[name], scalar_truth.Grid(0.005))
    for method in (dp.value_iteration, dp.policy_iteration, dp.optimistic_policy_iteration):
        assert scalar_optimum(name, method) == pytest.approx(known, rel=1e-3)


def test_the_linear_plants_mean_cost_is_within_a_hundredth():
    assert linear_optimum((241, 121)) == pytest.approx(0.0273, rel=0.01)


def test_a_policy_costs_what_the_reference_says():
    grid, reference = (
        dp.Grid(scalar("absolute"), {"s": (-1.5, 2.5, 801)}, NOISE),
        scalar_truth.Grid(0.005),
    )
    result = dp.evaluate(grid, lambda s: np.clip(0.3 * (0.5 - s), -0.25, 0.25))
    known = scalar_truth.policy_value(
        scalar_truth.PROBLEMS["absolute"], reference, result.policy[:, 0]
    )
    np.testing.assert_allclose(result.values, known, rtol=1e-3)


def test_a_finite_horizon_without_noise_is_the_mpc():
    problem = scalar("quadratic")
    result = dp.finite_horizon(dp.Grid(problem, {"s": (-1, 2, 1501)}), 10)
    solution = Solver(problem).solve([0.2])
    assert result.values[0, 600] == pytest.approx(solution.value, rel=1e-4)
    assert result.policy[0, 600] == pytest.approx(solution.action, abs=2e-3)


def test_three_states_two_actions_and_joint_samples_give_the_riccati_policy():
    a, b = 0.5 * np.eye(3) + 0.2 * np.eye(3, k=1), np.array([[1, 0], [0, 0.5], [0.2, 1]])
    problem = Problem("three", horizon=1, discount=0.8)
    x, u = problem.state("x", size=3), problem.action("u", size=2)
    problem.step(x=ca.DM(a) @ x + ca.DM(b) @ u)
    problem.cost(stage=ca.sumsqr(x) + ca.sumsqr(u))
    noise = np.array([[0.2, 0.2, -0.2], [-0.2, -0.2, 0.2]])
    grid = dp.Grid(problem, {"x": (-1, 1, 21)}, noise, actions={"u": (-1, 1)})
    result, p = (
        dp.policy_iteration(grid),
        solve_discrete_are(0.8**0.5 * a, 0.8**0.5 * b, np.eye(3), np.eye(2)),
    )
    state = np.array([0.6, -0.4, 0.5])
    known = -np.linalg.solve(np.eye(2) / 0.8 + b.T @ p @ b, b.T @ p @ a @ state)
    np.testing.assert_allclose(grid.action(result, state), known, atol=0.04)
    assert grid.value(result, state) == pytest.approx(
        state @ p @ state + 4 * noise[0] @ p @ noise[0], rel=0.03
    )


def test_an_angle_goes_the_short_way_round_in_discrete_steps():
    problem = Problem("dial", horizon=1, discount=0.5)
    angle, turn = problem.state("angle", periodic=True), problem.action("turn", values=[-1, 0, 1])
    problem.step(angle=angle + turn * np.pi / 4)
    problem.cost(away=1 - ca.cos(angle - 0.75 * np.pi))
    result = dp.value_iteration(dp.Grid(problem, {"angle": (-np.pi, np.pi, 8)}))
    assert result.policy[[0, 1, 2, 5, 6, 7], 0].tolist() == [-1, -1, -1, 1, 1, 0]
    np.testing.assert_allclose(result.values[:3], result.values[6:3:-1])


def test_hard_limits_hold():
    problem = scalar("quadratic")
    s, a = problem.declared.x, problem.declared.u
    problem.require("low", s <= 0.4)
    problem.require("gentle", a + s / 10 <= 0.11)
    grid = dp.Grid(problem, {"s": (-1, 1, 401)})
    np.testing.assert_allclose(
        grid.action(dp.policy_iteration(grid), [0, 0.38, 0.6])[:, 0], [0.11, 0.02, -0.2], atol=1e-4
    )


def with_log():
    problem = scalar("quadratic")
    problem.cost(log=ca.log(problem.declared.x))
    return problem


def unbounded(**options):
    problem = Problem("free", horizon=1)
    s, a = problem.state("s"), problem.action("a", **options)
    problem.step(s=s + a)
    problem.cost(stage=s**2)
    return problem


UNIT = {"s": (0, 1, 11)}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dp.Grid(scalar("quadratic"), {"s": (0, 1, 10**12)}), "points need .* GB"),
        (lambda: dp.Grid(scalar("quadratic"), {}), "'s' is missing"),
        (lambda: dp.Grid(scalar("quadratic"), {"s": (1, 0, 5)}), "the low one first"),
        (lambda: dp.Grid(scalar("quadratic"), {"s": (0, 1)}), "low, high, points"),
        (lambda: dp.Grid(scalar("quadratic"), UNIT, {"t": 0}), "unknown name 't'"),
        (lambda: dp.Grid(scalar("quadratic"), UNIT, {"s": 0.1}), "is no noise"),
        (lambda: dp.Grid(scalar("quadratic"), UNIT, {"s": stats.norm(0, -1)}), "NaN"),
        (lambda: dp.Grid(unbounded(), UNIT), "a has no finite range"),
        (lambda: dp.Grid(unbounded(max_change=1), UNIT), "earlier steps"),
        (lambda: dp.value_iteration(dp.Grid(with_log(), UNIT)), "'s': 0.0.*NaN or infinity"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
