import dataclasses

import numpy as np
import pytest
from pytest import approx

from mpcloop import Solver
from tests.benchmarks.entrants import as_problem, forecasts
from tests.benchmarks.hard_problems import HARD
from tests.benchmarks.oracle import Oracle
from tests.benchmarks.problems import BENCHMARKS
from tests.engine.random_problems import RandomProblem


def central(function, step=1e-5):
    ahead, behind = function(step), function(-step)
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def close(got, wanted, scale=0.0):
    return np.abs(got - wanted).max() <= 1e-3 * max(np.abs(wanted).max(), scale)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_actions_values_and_gradients(name):
    b, rng = BENCHMARKS[name](), np.random.default_rng(0)
    solver, oracle, forecast = Solver(as_problem(b)), Oracle(b), forecasts(b)(0)
    span, states = b.u_max - b.u_min, [b.sample_state(rng) for _ in range(200)]
    batch = solver.solve_batch(states, forecast=forecast, gradients=True)
    assert batch.ok.all() and batch.degenerate.mean() <= 0.02
    for i in np.flatnonzero(~batch.degenerate)[:2]:
        state, (action, value) = states[i], oracle.solve(states[i])
        for solution in (solver.solve(state, forecast=forecast), batch[i]):
            assert (np.abs(solution.action - action) <= 1e-4 * span).all()
            assert solution.value == approx(value, rel=1e-5)
        dx, dtheta = rng.normal(size=len(state)), rng.normal(size=len(b.theta)) * (b.theta + 0.01)
        du, dv = central(lambda h: oracle.solve(state + h * dx, b.theta + h * dtheta))  # noqa: B023
        got = batch[i]
        assert close(got.daction_dstate @ dx + got.daction_dtheta @ dtheta, du, 0.01 * span.max())
        assert close(got.dvalue_dstate @ dx + got.dvalue_dtheta @ dtheta, dv)

    pinned, da = b.u_min + span * rng.uniform(0.3, 0.7, len(span)), rng.normal(size=len(span))
    q = solver.solve(states[0], forecast=forecast, action=pinned, gradients=True)
    assert q.value == approx(oracle.solve(states[0], action=pinned)[1], rel=1e-5)
    assert close(
        q.dvalue_daction @ da, central(lambda h: oracle.solve(states[0], action=pinned + h * da))[1]
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_problems_in_odd_units(seed):
    case = RandomProblem(seed, largest=4 if seed % 5 else 12)
    solver, reference, warm = Solver(case.problem()), case.reference(), None
    for _ in range(2):
        state, forecast, previous = given = case.sample()
        solution = warm = solver.solve(
            state * case.x_unit,
            forecast=forecast,
            previous_action=previous * case.u_unit,
            gradients=True,
            warm=warm,
        )
        if (answer := reference(*given, case.theta)) is None:
            assert solution.status == "infeasible"
            continue
        assert solution.ok
        assert solution.action / case.u_unit == approx(answer[0][0], abs=1e-4)
        assert solution.value / case.cost_unit == approx(answer[1], rel=1e-5)
        if not solution.degenerate:
            way = case.rng.normal(size=3)
            du, dv = central(lambda h: reference(*given, case.theta + h * way))  # noqa: B023
            assert close(solution.daction_dtheta @ way / case.u_unit, du[0], 1)
            assert close(solution.dvalue_dtheta @ way / case.cost_unit, dv, 1)


def test_an_economic_cost_whose_only_curvature_is_the_dynamics():
    b, rng = HARD["evaporation"](), np.random.default_rng(0)
    b = dataclasses.replace(b, horizon=10, soft_weight=1e3, theta=b.theta * [1, 1, 1, 0])
    batch = Solver(as_problem(b)).solve_batch(rng.uniform([22, 38], [45, 83], (2000, 2)))
    assert batch.ok.all()


@pytest.mark.parametrize("name", HARD)
def test_hard_problems_are_solved_from_the_cold_guess(name):
    b, rng = HARD[name](), np.random.default_rng(1)
    states = [b.sample_state(rng) for _ in range(1000)]
    batch = Solver(as_problem(b)).solve_batch(states)
    assert batch.ok.mean() >= 0.99

    # There are several minima, so check each plan by itself: it is feasible, and costs its value.
    for i in np.flatnonzero(batch.ok)[:20]:
        x, u, p = batch[i].states.T, batch[i].actions.T, np.zeros((0, b.horizon))
        assert b.dynamics(x[:, :-1], u, p, b.theta).full() == approx(x[:, 1:], rel=1e-5, abs=1e-5)
        excess = np.maximum(0, np.maximum(b.x_min - x.T, x.T - b.x_max))[1:].sum()
        cost = b.stage_cost(x[:, :-1], u, p, b.theta).full().sum() + b.soft_weight * excess
        assert batch.value[i] == approx(cost + float(b.terminal_cost(x[:, -1], b.theta)), rel=1e-5)
