"""Tiny problems with closed-form answers, each aimed at one way in which solvers go wrong."""

from concurrent.futures import ThreadPoolExecutor

import casadi as ca
import numpy as np
import pytest
from pytest import approx

from mpcloop import Problem, Solver, Status


def integrator(horizon=1, discount=1.0, **action):
    problem = Problem("trap", horizon=horizon, discount=discount)
    x, u = problem.state("x"), problem.action("u", **action)
    problem.step(x=x + ca.sum1(u))
    return problem, x, u


def base(horizon=1, **action):
    problem, x, u = integrator(horizon, **action)
    problem.cost(effort=ca.sumsqr(u))
    problem.terminal_cost(end=x**2)
    return problem, x, u


def solve(problem, state, **options):
    return Solver(problem).solve(state, gradients=True, **options)


def expect(solution, degenerate=False, **fields):
    assert solution.status == "solved"
    assert degenerate is None or solution.degenerate == degenerate
    for name, wanted in fields.items():
        got = np.ravel(getattr(solution, name))
        tolerance = 1e-3 if name.startswith("d") else 1e-5
        assert got == approx(np.ravel(wanted), abs=tolerance * (np.abs(wanted).max() or 1)), name


def test_start_at_the_solution():
    problem = Problem("trap", horizon=10)
    x, u = problem.state("x", size=2), problem.action("u", bounds=(-1, 1))
    a, b = np.array([[1.0, 1], [0, 1]]), np.array([[0.5], [1]])
    problem.step(x=a @ x + b * u)
    problem.cost(stage=ca.sumsqr(x) + u**2)
    riccati = pytest.importorskip("scipy.linalg").solve_discrete_are(a, b, np.eye(2), np.eye(1))
    problem.terminal_cost(end=ca.bilin(ca.DM(riccati), x, x))
    gain = [-0.43448324, -1.02846593]
    expect(solve(problem, [0, 0]), action=0, daction_dstate=gain)
    far = solve(problem, [10, 0])
    expect(far, action=-1, daction_dstate=[0, 0])
    expect(solve(problem, [0, 0], warm=far), action=0, daction_dstate=gain)


def test_indefinite_hessian():
    problem, x, u = integrator()
    problem.cost(effort=u**2)
    problem.terminal_cost(end=-(x**2) / 4)
    expect(solve(problem, 3), action=1, value=-3, daction_dstate=1 / 3)


def test_curvature_of_the_dynamics():
    problem = Problem("trap", horizon=1)
    x, u = problem.state("x"), problem.action("u", bounds=(0, None))
    problem.step(x=u + u**2)
    problem.cost(effort=u**2 / 2)
    problem.terminal_cost(end=(x - problem.learnable("goal", 7 / 3)) ** 2 / 2)
    expect(solve(problem, 0), action=1, value=5 / 9, daction_dtheta=9 / 28)


def test_weakly_active_bound():
    problem, _, _ = base(bounds=(-1, None))
    expect(solve(problem, 2), degenerate=True, action=-1, value=2, dvalue_dstate=2)
    expect(solve(problem, 1.9), daction_dstate=-0.5)
    expect(solve(problem, 2.1), daction_dstate=0)


@pytest.mark.parametrize("distance", [s * 10.0**-k for k in range(1, 12) for s in (1, -1)])
def test_gradient_near_a_bound_is_right_or_flagged(distance):
    solution = solve(base(bounds=(-1, 1))[0], 2 + distance)
    expect(solution, degenerate=None, action=max(-1, -1 - distance / 2))
    assert not solution.degenerate or abs(distance) < 1e-4
    if not solution.degenerate:
        assert solution.daction_dstate[0, 0] == approx(-0.5 * (distance < 0), abs=5e-4)


def test_duplicate_constraint():
    problem, _, u = base(bounds=(-1, None))
    problem.require("again", u >= -1)
    expect(solve(problem, 3), action=-1, value=5, daction_dstate=0, dvalue_dstate=4)


def test_limits_that_coincide_by_chance_are_flagged():
    problem, x, _ = base(bounds=(-1, None))
    problem.prefer("floor", x >= problem.learnable("floor", 2), penalty=100)
    expect(solve(problem, 3), degenerate=True, action=-1, value=5)


def test_nearly_parallel_equalities():
    problem, _, u = integrator(size=2)
    problem.cost(effort=ca.sumsqr(u))
    theta = problem.learnable("theta", 0)
    problem.require("both", u[0] + u[1] == 1, u[0] + (1 + 1e-6) * u[1] == 1 + theta)
    solution = solve(problem, 0)
    if solution.ok and not solution.degenerate:
        expect(solution, action=[1, 0], daction_dtheta=[-1e6, 1e6])
    assert not solution.ok or solution.action == approx([1, 0], abs=1e-3)


def test_failure_does_not_linger():
    problem, x, _ = base(bounds=(-1, 1))
    problem.require("cap", x <= 0.5)
    solver = Solver(problem)
    failed = solver.solve(2.0)
    assert failed.status == solver.solve(2.0, warm=failed).status == Status.INFEASIBLE
    assert failed.iterations < 30 and np.isnan(failed.value) and abs(failed.action[0]) <= 1
    with pytest.raises(ValueError, match="state"):
        solver.solve(np.array([np.nan]))
    for warm in (None, failed):
        expect(solver.solve(0.4, warm=warm, gradients=True), action=-0.2, value=0.08)


def test_forecast_at_the_last_stage():
    problem, x, u = integrator(2)
    problem.cost(effort=u**2)
    problem.require("floor", x >= problem.forecast("w") + problem.learnable("theta", 0))
    solution = solve(problem, 0, forecast=[-1e6, -1e6, 1])
    expect(solution, actions=[0.5, 0.5], value=0.5, dvalue_dtheta=1, dvalue_dforecast=[0, 0, 1])
    expect(solve(problem, 0, forecast=[-1e6, 1]), degenerate=None, actions=[1, 0], value=1)


def test_rate_limit():
    problem, _, _ = base(max_change=0.2)
    solution = solve(problem, 2, previous_action=0.1)
    expect(solution, action=-0.1, value=3.62, daction_dstate=0, daction_dprevious=1)
    expect(solve(problem, 2, previous_action=0.15), action=-0.05)
    expect(solve(problem, 2), action=-1)


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_units(scale):
    problem = Problem("trap", horizon=1)
    y, u = problem.state("y"), problem.action("u")
    problem.step(y=y + scale * u)
    problem.cost(effort=u**2)
    problem.terminal_cost(end=(y / scale) ** 2)
    expect(solve(problem, 2 * scale), action=-1, value=2, daction_dstate=-0.5 / scale)

    problem = Problem("trap", horizon=1)
    x, v = problem.state("x"), problem.action("v")
    problem.step(x=x + v / scale)
    problem.cost(effort=(v / scale) ** 2)
    problem.terminal_cost(end=x**2)
    expect(solve(problem, 2), action=-scale, value=2, daction_dstate=-0.5 * scale)


@pytest.mark.parametrize("h", [1e-6, 1, 1e6])
def test_scale_of_the_cost(h):
    problem, x, u = integrator()
    problem.cost(effort=h * u**2)
    problem.prefer("cap", x <= 0, penalty=h)
    expect(solve(problem, 1), action=-0.5, value=0.75 * h, dvalue_dstate=h)


def test_threads_keep_their_own_inputs():
    problem, x, u = integrator()
    problem.cost(effort=u**2)
    problem.terminal_cost(end=problem.learnable("theta", 1) * x**2)
    solver, cases = Solver(problem), np.random.default_rng(0).uniform(0.5, 4, (4000, 2))
    with ThreadPoolExecutor(8) as pool:
        solutions = list(pool.map(lambda case: solver.solve(case[:1], theta=case[1:]), cases))
    state, theta = cases.T
    assert [s.action[0] for s in solutions] == approx(-theta * state / (1 + theta))
    assert [s.value for s in solutions] == approx(theta * state**2 / (1 + theta))
    assert solver.solve(2.0).action == approx(-1)


def test_q_on_a_bound():
    solution = solve(base(bounds=(-1, 1))[0], 3, action=-1)
    expect(solution, action=-1, value=5, dvalue_daction=2, dvalue_dstate=4)


def test_q_outside_a_bound():
    assert solve(base(bounds=(-1, 1))[0], 3, action=-1.5).status == Status.INFEASIBLE


def test_discounted_soft_constraint():
    problem, x, u = integrator(2, discount=0.5)
    problem.cost(effort=u**2)
    problem.prefer("cap", x <= 0, penalty=4)
    expect(solve(problem, 5), actions=[-1.5, -1], value=12.25, dvalue_dstate=3)


def test_optimum_at_a_kink():
    problem, x, u = integrator()
    problem.cost(effort=3 * ca.fabs(u))
    problem.terminal_cost(end=x**2)
    expect(solve(problem, 1), action=0, value=1, dvalue_dstate=2, daction_dstate=0)

    problem, x, u = integrator()
    problem.cost(effort=u**2)
    problem.terminal_cost(end=3 * ca.fmax(x, 0))
    expect(solve(problem, 1), action=-1, value=1, dvalue_dstate=2, daction_dstate=-1)


def test_linear_program_with_a_tie():
    problem = Problem("trap", horizon=1)
    x, u = problem.state("x"), problem.action("u", size=2, bounds=(0, 2))
    problem.step(x=x - u[0] - u[1])
    problem.cost(bill=u[0] + u[1])
    problem.require("covered", x <= 0)
    solution = solve(problem, 1)
    expect(solution, degenerate=True, value=1, dvalue_dstate=1)
    assert solution.action.sum() == approx(1)


def test_terminal_equality_with_more_rows_than_actions():
    problem = Problem("trap", horizon=3)
    p, v, u = problem.state("p"), problem.state("v"), problem.action("u")
    problem.step(p=p + v, v=v + u)
    problem.cost(effort=u**2)
    problem.require("rest", p == 0, v == 0, at="end")
    solution = solve(problem, [1, 0])
    expect(solution, actions=[-0.5, 0, 0.5], value=0.5)
    expect(solution, daction_dstate=[-1 / 2, -4 / 3], dvalue_dstate=[1, 2])


def test_unbounded():
    problem, _, u = integrator()
    problem.cost(effort=u)
    solution = solve(problem, 0)
    assert solution.status == Status.UNBOUNDED and solution.iterations < 10


def test_undefined_at_the_guess():
    problem, x, u = integrator(bounds=(0, 10), guess=0)
    problem.cost(odd=u - ca.log(u) + ca.sqrt(x))
    expect(solve(problem, 1), action=1, value=2)
    assert solve(problem, -1).status == Status.UNDEFINED


def test_undefined_after_a_full_step():
    problem, _, u = integrator(guess=5)
    problem.cost(odd=u - ca.log(u))
    expect(solve(problem, 0), action=1, value=1)


def test_newton_overshoots():
    problem, x, _ = integrator()
    problem.terminal_cost(end=ca.sqrt(1 + x**2))
    expect(solve(problem, 2), action=-2, value=1, daction_dstate=-1)


def test_guess_at_a_maximum():
    problem, _, u = integrator(bounds=(-2, 2))
    problem.cost(wells=(u**2 - 1) ** 2)
    solution = solve(problem, 0)
    expect(solution, value=0)
    assert abs(solution.action[0]) == approx(1, abs=1e-5)


def test_no_inequality():
    expect(solve(base(3)[0], 2), actions=[-0.5] * 3, value=1, daction_dstate=-0.25)


def test_horizon_of_one():
    problem, x, _ = base()
    problem.require("floor", x >= problem.forecast("w"))
    expect(solve(problem, 2, forecast=[1.5]), action=-0.5, value=2.5)
    expect(solve(problem, 2, forecast=[9, 0]), action=-1, value=2)


def test_state_outside_a_hard_bound():
    problem, x, _ = base()
    problem.require("cap", x <= 1)
    expect(solve(problem, 3), action=-2, value=5, daction_dstate=-1, dvalue_dstate=4)


@pytest.mark.parametrize(
    ("state", "action", "value"), [(0.4, -0.2, 0.08), (1.2, -0.7, 0.74), (2, -1, 500_002)]
)
def test_huge_penalty(state, action, value):
    problem, x, _ = base(bounds=(-1, 1))
    problem.prefer("cap", x <= 0.5, penalty=1e6)
    expect(solve(problem, state), action=action, value=value)


def test_no_stop_against_a_stiff_wall_that_does_not_bind():
    problem, x, u = integrator(bounds=(-35, 35))
    problem.cost(stage=(u - x) ** 2 + 1)
    problem.prefer("near", u - x <= 0.05, u - x >= -0.05, penalty=1e7)
    states = np.random.default_rng(0).normal(size=(5000, 1)) * 3
    assert Solver(problem).solve_batch(states).action == approx(states, abs=1e-4)


def test_a_plant_that_cannot_stay_where_it_is():
    problem = Problem("falling", horizon=40, dt=0.05)
    angle, rate = problem.state("angle"), problem.state("rate")
    torque = problem.action("torque", bounds=(-2, 2))
    problem.ode(angle=rate, rate=3 * torque + 15 * ca.sin(angle))
    problem.cost(stage=2 * (1 - ca.cos(angle)) + rate**2 / 10 + torque**2 / 1000)
    problem.require("speed", rate <= 8, rate >= -8)
    states = np.column_stack([np.linspace(0.4, 0.5, 200), np.zeros(200)])
    assert Solver(problem).solve_batch(states).ok.all()


def test_equal_bounds():
    problem, _, _ = base(size=2, bounds=([-np.inf, 1], [np.inf, 1]))
    expect(solve(problem, 1), action=[-1, 1], value=3, daction_dstate=[-0.5, 0])


def test_bounds_that_a_forecast_closes_or_crosses():
    problem = Problem("trap", horizon=3)
    x = problem.state("x")
    u = problem.action("u", bounds=(0, problem.forecast("most")))
    problem.step(x=x + u)
    problem.cost(effort=u**2)
    problem.terminal_cost(end=x**2)
    expect(solve(problem, -3, forecast=[0, 5, 0]), degenerate=None, actions=[0, 1.5, 0], value=4.5)
    assert solve(problem, -3, forecast=[1, -1, 1]).status == Status.INFEASIBLE


def test_discount_underflows():
    problem, x, u = integrator(2000, discount=0.5, bounds=(-10, 10))
    problem.cost(stage=x**2 + u**2)
    solution = solve(problem, 1)
    expect(solution, action=1 - 2**0.5, daction_dstate=1 - 2**0.5, value=2**0.5)
    assert np.isfinite(solution.states).all() and np.isfinite(solution.actions).all()
