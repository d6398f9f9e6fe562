import casadi as ca
import numpy as np
import pytest
from pytest import approx
from scipy.integrate import solve_ivp

from mpcloop import Problem, Solver
from mpcloop.engine import vectorize
from mpcloop.problem.diagnosis import diagnose


def lag(**options):
    problem = Problem("lag", horizon=1, dt=0.1)
    x, u = problem.state("x"), problem.action("u")
    problem.ode(x=-1000 * (x - u), **options)
    problem.cost(effort=u**2)
    problem.terminal_cost(end=(x - 2) ** 2)
    return problem


def test_a_stiff_lag_follows_the_exact_flow():
    solution = Solver(lag(method="implicit")).solve(0)
    assert (solution.action[0], solution.states[1, 0], solution.value) == approx(
        (1, 1, 2), rel=1e-3
    )


@pytest.mark.parametrize(
    ("options", "unstable"),
    [({}, True), ({"substeps": 40}, False), ({"method": "implicit"}, False)],
)
def test_an_unstable_integration_is_noticed(options, unstable):
    notes = diagnose(lag(**options), np.ones(1), np.ones(1), np.zeros(0), np.zeros(0))
    assert any("implicit" in note for note in notes) == unstable


def kinetics(x, u, rate):
    fast = rate * x[1] * x[2] - 0.04 * u * x[0]
    return [fast, -fast - 3e7 * x[1] ** 2, 3e7 * x[1] ** 2]


def robertson():
    problem = Problem("robertson", horizon=5, dt=1.0)
    x, u = problem.state("x", size=3), problem.action("u", bounds=(0.1, 5), guess=1)
    problem.ode(x=kinetics(x, u, problem.learnable("rate", 1e4)), method="implicit", substeps=2)
    problem.cost(stage=100 * (x[2] - 0.15) ** 2 + u**2 / 10)
    return problem


def test_robertsons_kinetics_match_an_adaptive_solver():
    states, model = np.array([[1, 0, 0], [0.7, 1e-5, 0.3]]), robertson().build()
    got = vectorize(model.dynamics)(states, [1.0], [], [1e4], [])
    for start, end in zip(states, got, strict=True):
        flow = solve_ivp(
            lambda _, x: kinetics(x, 1, 1e4), (0, 1), start, "Radau", rtol=1e-9, atol=1e-13
        )
        assert end == approx(flow.y[:, -1], rel=2e-3)
        assert end == approx(model.dynamics(start, 1, [], 1e4, []).full().ravel())


def test_gradients_through_the_implicit_step_are_exact():
    solver, state = Solver(robertson()), np.array([0.95, 3e-5, 0.05])
    solution = solver.solve(state, gradients=True)
    ahead, behind = (solver.solve(state, theta=[1e4 + h], gradients=True) for h in (10, -10))
    assert solution.ok and not solution.degenerate
    assert solution.daction_dtheta[0] == approx((ahead.action - behind.action) / 20, rel=1e-3)
    assert solution.dvalue_dtheta[0] == approx((ahead.value - behind.value) / 20, rel=1e-3)
    assert solver.solve_batch([state] * 9).value == approx(solution.value)


def test_the_order_is_four():
    def error(substeps):
        problem = Problem("swing", horizon=1, dt=1.0)
        x, u = problem.state("x"), problem.action("u")
        problem.ode(x=u * ca.sin(x), method="implicit", substeps=substeps)
        exact = 2 * np.arctan(np.tan(0.25) * np.e)
        return abs(float(problem.build().dynamics(0.5, 1, [], [], [])) - exact)

    assert error(4) / error(8) == approx(16, rel=0.25)


def test_rounding_near_a_state_of_zero_is_no_failure():
    """There, a relative tolerance lies below the rounding error of the rate's larger terms."""
    problem = Problem("bath", horizon=5, dt=0.5)
    x, u = problem.state("x"), problem.action("u", bounds=(-1, 1))
    problem.ode(x=u - ((x + 300) ** 4 - 300**4) / 1e8, method="implicit")
    problem.cost(stage=x**2 + u**2)
    states = np.geomspace(1e-12, 1e-2, 50)[:, None]
    solved = Solver(problem).solve_batch(states)
    assert solved.ok.all()
    assert solved.action == approx(states * solved.action[-1] / states[-1], rel=1e-3, abs=1e-8)
