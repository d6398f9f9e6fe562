import math
from functools import partial

import casadi as ca
import numpy as np
import pytest
from pytest import approx
from scipy.optimize import minimize

from mpcloop import InputError, Problem, ProblemError, Solver
from mpcloop.problem.diagnosis import diagnose


def started():
    problem = Problem("small", horizon=3, dt=0.1)
    x, u = problem.state("x"), problem.action("u", bounds=(-1, 1))
    problem.step(x=x + u)
    return problem, x, u


FAULTS = {
    "'y' has no dynamics": lambda p, x, u: p.state("y"),
    "'alien', not a symbol": lambda p, x, u: p.cost(c=ca.SX.sym("alien") * x),
    "cost 'wave' holds a NaN": lambda p, x, u: p.cost(wave=math.sin(x) + u),
    "cost 'dip' has a concave kink": lambda p, x, u: p.cost(dip=-ca.fabs(u)),
    "cost 'least' has a concave kink": lambda p, x, u: p.cost(least=ca.fmin(x, u)),
    "limit 'away' has a concave kink": lambda p, x, u: p.require("away", ca.fabs(x) >= 1),
    "bounds of action 'v' are crossed": lambda p, x, u: p.action("v", bounds=(1, 0)),
    "bounds of learnable 'k' are crossed": lambda p, x, u: p.learnable("k", 0, bounds=(1, -1)),
    "learnable 'k' is 5": lambda p, x, u: p.learnable("k", 5, bounds=(0, 1)),
    "safe value of action 'v'": lambda p, x, u: p.action("v", bounds=(0, 1), safe=2),
    "'x' is declared twice": lambda p, x, u: p.forecast("x"),
    "'x' is given dynamics twice": lambda p, x, u: p.ode(x=u),
    "'z' is not a state": lambda p, x, u: p.step(z=u),
    "cost 'pair' has 2 entries": lambda p, x, u: p.cost(pair=[x, u]),
    "'end' cannot depend on 'u'": lambda p, x, u: p.terminal_cost(end=u**2),
    "'last' cannot depend on 'u'": lambda p, x, u: p.require("last", u <= 0, at="end"),
    "must be a relation": lambda p, x, u: p.require("sum", x + u),
    "plain numbers": lambda p, x, u: p.require("numbers", 1 <= 2),
    "penalty of limit 'free'": lambda p, x, u: p.prefer("free", x <= 1, penalty=0),
    "holds no state and no action": lambda p, x, u: p.require("sun", p.forecast("w") <= 1),
    "casadi.MX": lambda p, x, u: p.cost(graph=ca.MX.sym("m")),
    "give each cost a name": lambda p, x, u: p.cost(x**2),
    "takes an action": lambda p, x, u: p.change(x),
    "unknown method": lambda p, x, u: p.ode(method="euler"),
    "dynamics a name": lambda p, x, u: p.step(x + u),
    "are a matrix": lambda p, x, u: p.step(r=ca.reshape(p.state("r", size=4), 2, 2)),
    "reserved": lambda p, x, u: p.learnable("correction.bias", 0),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_is_refused_by_name(words):
    problem, x, u = started()
    with pytest.raises(ProblemError, match=words):
        FAULTS[words](problem, x, u)
        problem.build()


@pytest.mark.parametrize(
    "options", [{"horizon": 0}, {"discount": 1.5}, {"dt": -1}, {"name": "a/b"}]
)
def test_faulty_settings(options):
    with pytest.raises(ProblemError, match=next(iter(options))):
        Problem(**{"name": "small", "horizon": 3} | options)


KINKED = {
    "largest": lambda a, b: ca.mmax(ca.vertcat(a - 1, -b, a + b, 0.2)),
    "dead band": lambda a, b: 3 * ca.fmax(0, ca.fabs(a - b) - 0.3),
    "reward": lambda a, b: -ca.fmin(a, 0.5 - b) / 2,
    "growing": lambda a, b: ca.exp(ca.fabs(a) + ca.fabs(b - 0.1)),
    "squared": lambda a, b: (ca.fabs(a) + 1) ** 2 + ca.fmax(0, b) ** 2,
    "many": lambda a, b: ca.fmax(1, sum(ca.fabs(a - k * b / 3) for k in range(6))),
}


@pytest.mark.parametrize("name", KINKED)
def test_convex_kinks_are_solved_exactly(name):
    problem = Problem("kinked", horizon=1)
    x, u = problem.state("x", size=2), problem.action("u", size=2)
    problem.step(x=x)
    problem.cost(total=ca.sumsqr(u - x) + KINKED[name](u[0], u[1]))
    assert not problem.build().program.inexact
    solver, cost = Solver(problem), problem.build().stage_cost
    for state in np.random.default_rng(0).normal(size=(4, 2)) * 2:
        solution = solver.solve(state)

        def direct(u, state=state):
            return float(cost(state, u, u, [], [], []))

        assert solution.value == approx(direct(solution.action), abs=1e-6)
        search = minimize(direct, solution.action + 0.1, method="Nelder-Mead", tol=1e-10)
        assert solution.value <= search.fun + 1e-6


@pytest.mark.parametrize("penalty", [None, 0.5])
def test_a_kinked_limit_equals_its_sides(penalty):
    def solved(*relations):
        problem = Problem("band", horizon=4, discount=0.8)
        x, u = problem.state("x"), problem.action("u")
        problem.step(x=x + u)
        problem.cost(stage=u**2 + (x - 2) ** 2)
        rows = [relation(x - problem.forecast(f"w{i}")) for i, relation in enumerate(relations)]
        if penalty:
            problem.prefer("band", *rows, penalty=penalty)
        else:
            problem.require("band", *rows)
        return Solver(problem).solve(
            0, forecast=np.tile([[0], [0.1], [2.9], [0.3], [1]], len(rows))
        )

    kinked, sides = (
        solved(lambda e: ca.fabs(e) <= 0.4),
        solved(lambda e: e <= 0.4, lambda e: e >= -0.4),
    )
    assert kinked.value == approx(sides.value) and kinked.actions == approx(sides.actions, abs=1e-5)


def corrected():
    problem, x, u = started()
    problem.cost(stage=x**2 + u**2)
    problem.prefer("floor", x >= 0.5, penalty=10)
    problem.learn_corrections()
    return problem


def test_corrections_start_at_zero_and_do_what_they_say():
    solver = Solver(corrected())
    solve = partial(solver.solve, 1, gradients=True)
    nominal = solve()
    assert not solver.schema.theta_initial.any() and nominal.states[1] == approx(0.5, abs=1e-6)
    assert solve(theta={"correction.backoff.floor": 0.2}).states[1] == approx(0.7)
    assert solve(theta={"correction.bias": 0.1}).action == approx(-0.6)
    initial = {"correction.initial_hessian": 4, "correction.initial_gradient": 3}
    shifted = solve(theta=initial | {"correction.initial_offset": 1})
    assert shifted.value == approx(nominal.value + 6) and shifted.action == approx(nominal.action)
    assert shifted.dvalue_dstate == approx(nominal.dvalue_dstate + 7)


def test_the_plants_cost_leaves_corrections_out_and_charges_the_measured_state():
    model = corrected().build()
    theta = np.ones(model.schema.theta.size)
    assert model.schema.cost_terms == ("stage", "floor")
    assert model.stage_cost(0.2, 0.5, 0.5, [], theta, []).full().ravel() == approx([0.29, 3])
    assert float(model.state_penalty(0.2, [], theta, [])) == approx(3)


def test_theta_is_projected_onto_convex_corrections():
    schema = corrected().build().schema
    theta = schema.theta.vector(
        {"correction.stage_hessian": [[1, 2], [2, 1]]}, schema.theta_initial
    )
    with pytest.raises(InputError, match="semidefinite"):
        schema.check_theta(theta)
    nearest = schema.project_theta(theta)
    schema.check_theta(nearest)
    assert np.ravel(schema.theta.named(nearest)["correction.stage_hessian"]) == approx([1.5] * 4)


def test_matrices_go_by_rows():
    problem = Problem("rows", horizon=1)
    x, u = problem.state("x", size=2), problem.action("u")
    problem.step(x=problem.learnable("A", [[1, 2], [3, 4]]) @ x + u)
    model = problem.build()
    assert model.schema.theta_initial.tolist() == [1, 2, 3, 4]
    assert model.dynamics([1, 0], 0, [], [1, 2, 3, 4], []).full().ravel().tolist() == [1, 3]


def test_editing_a_symbol_in_place_does_not_redeclare_it():
    problem = Problem("swap", horizon=1)
    x, _ = problem.state("x", size=2), problem.action("u")
    x[0], x[1] = x[1], x[0]
    problem.step(x=x)
    assert problem.build().dynamics([1, 2], 0, [], [], []).nonzeros() == [2, 1]


def test_an_entry_with_no_bound_keeps_its_place_among_the_penalties():
    problem = Problem("partly", horizon=1)
    x, u = problem.state("x"), problem.action("u", size=2)
    problem.step(x=x)
    problem.prefer("second", u <= [np.inf, 0.5], penalty=[1, 20])
    assert float(problem.build().stage_cost(0, [3, 1], [3, 1], [], [], [])) == approx(10)


def test_casadis_columns_are_taken_as_inputs():
    problem, _, _ = started()
    problem.step(z=problem.state("z", size=2) * problem.forecast("p"))
    schema = problem.build().schema
    assert schema.state_of({"x": ca.DM(1), "z": ca.DM([2, 3])}).tolist() == [1, 2, 3]
    assert schema.forecast_rows({"p": ca.DM([4, 5, 6])}).tolist() == [[4], [5], [6]]
    assert schema.actions.vector(ca.DM(7)).tolist() == [7]


def test_doubts_are_reported():
    problem, x, u = started()
    problem.learnable("spare", 1)
    problem.cost(odd=ca.sin(ca.fabs(x)) + u**2)
    notes = " ".join(diagnose(problem, np.ones(1), np.ones(1), np.zeros(0), np.zeros(0)))
    assert "'spare'" in notes and "cost 'odd'" in notes
