import casadi as ca
import numpy as np
import pytest
from pytest import approx
from scipy.interpolate import CubicSpline

from mpcloop import Problem, ProblemError, Solver, table
from mpcloop.engine import vectorize
from mpcloop.problem.interpolants import with_tables

GRID = np.array([-2, -1.5, 0, 0.4, 1, 2.5, 3])


def compiled(expression, x):
    return vectorize(ca.Function("table", [x], [expression]))


def test_a_cubic_table_is_scipys_spline_and_continues_straight():
    x, points, spline = ca.SX.sym("x"), np.linspace(-2, 3, 41), CubicSpline(GRID, np.sin(GRID))
    function = compiled(table(GRID, np.sin(GRID))(x), x)
    assert function(points[:, None])[:, 0] == approx(spline(points))
    assert function([5.0]) == approx(spline(3) + 2 * spline(3, 1))
    assert np.isnan(function([np.nan]))


@pytest.mark.parametrize(("method", "tolerance"), [("linear", 2e-3), ("bspline", 1e-9)])
def test_casadis_interpolants_are_compiled(method, tolerance):
    rng, x = np.random.default_rng(0), ca.SX.sym("x", 2)
    interpolant = ca.interpolant("map", method, [GRID, GRID[:5]], rng.normal(size=2 * 7 * 5))
    ca.jacobian(interpolant(x), x)  # as an earlier use with IPOPT would; it changes the object
    points = np.vstack([rng.uniform(-2, 1, (40, 2)), [[0, 0.4]]])
    got = compiled(with_tables(ca.sin(x[0]) + interpolant(x), "test"), x)(points)
    assert got == approx(np.sin(points[:, :1]) + interpolant(points.T).full().T, abs=tolerance)


def test_tables_in_the_dynamics_and_the_cost():
    def problem_with(bend, price):
        problem = Problem("pump", horizon=6)
        x, u = problem.state("x"), problem.action("u", bounds=(-1, 1))
        problem.step(x=x + problem.learnable("gain", 0.5) * bend(u))
        problem.cost(stage=price(x, u))
        return problem

    def bend(u):
        return u + u**3 / 4

    def price(x, u):
        return (x - 0.3) ** 2 + u**2 + x * u / 2

    tables = table(GRID, bend(GRID)), table([GRID, GRID], price(GRID[:, None], GRID))
    got, wanted = (
        Solver(problem_with(*f)).solve(2, gradients=True) for f in (tables, (bend, price))
    )
    assert got.ok and got.actions == approx(wanted.actions, abs=1e-5)
    assert got.daction_dtheta == approx(wanted.daction_dtheta, abs=1e-4)


@pytest.mark.parametrize("state", np.linspace(-1, 1.5, 6))
def test_a_minimum_on_a_corner_of_a_linear_table(state):
    def problem_with(price):
        problem = Problem("tariff", horizon=4)
        x, u = problem.state("x"), problem.action("u", bounds=(-1, 1), guess=0.7)
        problem.step(x=x + u)
        problem.cost(bill=price(u), stage=x**2)
        return problem

    tariff = ca.interpolant("tariff", "linear", [[-1, 0, 1]], [1, 0, 2])
    got = Solver(problem_with(tariff)).solve(state)
    wanted = Solver(problem_with(lambda u: ca.fmax(-u, 2 * u))).solve(state)
    assert got.ok and got.actions == approx(wanted.actions, abs=3e-3)


@pytest.mark.parametrize(
    "arguments",
    [([0, 1], [1, 2, 3]), ([1, 0], [1, 2]), ([0, 1], [1, np.nan]), ([0, 1], [1, 2], "?")],
)
def test_faulty_tables(arguments):
    with pytest.raises(ProblemError, match="table"):
        table(*arguments)
