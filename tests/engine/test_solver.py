"""The interface: inputs, batches, warm starts, deadlines and the options for learners."""

import casadi as ca
import numpy as np
import pytest
from pytest import approx

from mpcloop import InputError, Problem, Solver, Status, engine


@pytest.fixture(scope="module")
def solver():
    problem = Problem("tank", horizon=6, dt=0.5, discount=0.95)
    level, flow = problem.state("level"), problem.state("flow")
    valve = problem.action("valve", bounds=(-1, 1), max_change=0.8, explore=0.1)
    demand, area = problem.forecast("demand"), problem.constant("area")
    drag = problem.learnable("drag", 0.3)
    problem.ode(level=(flow - demand) / area, flow=valve - drag * ca.sin(flow))
    problem.cost(track=level**2, effort=valve**2 / 10)
    problem.require("full", level <= 2)
    return Solver(problem)


GIVEN = {"forecast": np.full((6, 1), 0.1), "constants": np.ones(1)}
STATE = np.array([0.3, 0.1])


def test_names_lists_and_strided_arrays_mean_the_same(solver):
    plain = solver.solve(STATE, **GIVEN)
    named = solver.solve(
        {"flow": 0.1, "level": 0.3}, forecast={"demand": 0.1}, constants={"area": 1}, theta={}
    )
    strided = solver.solve(
        np.array([0.3, 9, 0.1])[::2], **GIVEN | {"forecast": np.full((6, 2), 0.1)[:, :1]}
    )
    listed = solver.solve([0.3, 0.1], forecast=[0.1] * 7, constants=[1], theta=[0.3])
    assert plain.ok and plain.value == named.value == strided.value == listed.value


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"state": np.array([0.3, np.inf])}, "state: flow is inf"),
        ({"state": [1, 2, 3]}, "state: expected 2 numbers"),
        ({"state": {"level": 1}}, "'flow' is missing"),
        ({"state": {"level": 1, "flow": 1, "mood": 1}}, "unknown name 'mood'"),
        ({"state": ["1", "2"]}, "state: expected numbers"),
        ({"forecast": None}, "forecast: is missing"),
        ({"forecast": np.zeros((4, 1))}, "1, 6 or 7 rows"),
        ({"forecast": np.full((6, 1), np.nan)}, "demand is nan in row 0"),
        ({"theta": np.array([np.nan])}, "theta: drag is nan"),
        ({"constants": None}, "constants: is missing"),
        ({"constants": np.array([np.nan])}, "area is nan"),
        ({"action": np.array([np.nan])}, "action: valve is nan"),
        ({"previous_action": np.array([np.nan])}, "previous_action"),
        ({"toward": np.zeros(1)}, "pull"),
        ({"warm": "yes"}, "warm"),
        ({"deadline": "soon"}, "deadline"),
        ({"smoothing": -1}, "smoothing"),
    ],
)
def test_bad_input_names_the_field(solver, change, words):
    with pytest.raises(InputError, match=words):
        solver.solve(**{"state": STATE, **GIVEN, **change})
    assert solver.solve(STATE, **GIVEN).ok


@pytest.mark.parametrize("count", [0, 1, 3, 8, 203])
def test_a_batch_equals_its_single_solves(solver, count):
    rng = np.random.default_rng(count)
    each = {
        "forecast": rng.normal(size=(count, 6, 1)) / 5,
        "theta": rng.uniform(0.1, 1, (count, 1)),
        "previous_action": rng.uniform(-1, 1, (count, 1)),
        "constants": rng.uniform(0.5, 2, (count, 1)),
    }
    states = rng.normal(size=(count, 2))
    batch = solver.solve_batch(states, **each, gradients=True)
    assert batch.states.shape == (count, 7, 2) and batch.daction_dtheta.shape == (count, 1, 1)
    assert count < 100 or 0 < batch.ok.sum() < count
    for i in range(count):
        one = solver.solve(states[i], **{k: v[i] for k, v in each.items()}, gradients=True)
        assert one.status == batch.status[i]
        assert one.value == approx(batch.value[i], nan_ok=True)
        assert one.dvalue_dforecast == approx(
            batch.dvalue_dforecast[i], rel=1e-3, abs=1e-5, nan_ok=True
        )


def test_threads_do_not_change_a_batch(solver):
    states = np.random.default_rng(0).normal(size=(3000, 2))
    one, many = (solver.solve_batch(states, **GIVEN, threads=n) for n in (1, 5))
    assert np.array_equal(one.actions, many.actions)
    with pytest.raises(InputError, match="theta: has 7 samples"):
        solver.solve_batch(states, **GIVEN, theta=np.ones((7, 1)))


def test_a_warm_start_gives_the_same_answer_sooner(solver):
    last = solver.solve([1.0, 0.0], **GIVEN)
    state = last.states[1]
    cold, warm = (solver.solve(state, **GIVEN, warm=old) for old in (None, last))
    assert warm.actions == approx(cold.actions, abs=1e-5)
    assert warm.iterations < cold.iterations and not warm.retried


def test_a_failed_warm_start_is_retried_cold():
    problem = Problem("root", horizon=2)
    x, u = problem.state("x"), problem.action("u", guess=5)
    problem.step(x=x)
    problem.cost(odd=u - ca.log(u - problem.forecast("floor")))
    solver = Solver(problem)
    again = solver.solve(0, forecast=3, warm=solver.solve(0, forecast=0))
    assert again.retried and again.action == approx(4)


def test_a_warm_start_follows_an_angle_that_wraps():
    problem = Problem("wheel", horizon=10)
    angle, u = problem.state("angle", periodic=True), problem.action("u", bounds=(-0.2, 0.2))
    problem.step(angle=angle + u)
    problem.cost(top=ca.cos(angle) + u**2)
    solver = Solver(problem)
    last = solver.solve(3.0)
    same, wrapped = (solver.solve(3.1 - turn, warm=last) for turn in (0, 2 * np.pi))
    assert wrapped.states == approx(same.states - 2 * np.pi, abs=1e-5)
    assert wrapped.iterations <= same.iterations + 1


def test_a_deadline_ends_the_solve_within_an_iteration(solver):
    late = solver.solve(STATE, **GIVEN, deadline=0)
    assert (late.status, late.iterations) == (Status.DEADLINE, 1) and abs(late.action[0]) <= 1
    assert solver.solve(STATE, **GIVEN, deadline=60).ok
    assert (solver.solve_batch([STATE] * 20, **GIVEN, deadline=0).iterations == 1).all()


def test_a_pull_moves_the_action_but_keeps_hard_limits(solver):
    pulled = solver.solve(STATE, **GIVEN, previous_action=0, toward=0.5, pull=1e6)
    assert pulled.action == approx(0.5, abs=1e-4)
    assert solver.solve(STATE, **GIVEN, previous_action=0, toward=5, pull=1e6).action == approx(0.8)


def test_the_relaxed_solver_finds_the_least_violation(solver):
    assert solver.solve([3.0, 1.0], **GIVEN).status == Status.INFEASIBLE
    least = solver.relaxed().solve([3.0, 1.0], **GIVEN, previous_action=0)
    assert least.ok and least.actions[:2, 0] == approx([-0.8, -1], abs=1e-4)
    assert solver.relaxed().solve(STATE, **GIVEN).actions == approx(
        solver.solve(STATE, **GIVEN).actions, abs=1e-4
    )


@pytest.mark.parametrize("tau", [1e-4, 0.1, 10])
def test_smoothing_gives_the_barrier_problems_solution(tau):
    problem = Problem("saturated", horizon=1)
    x, u = problem.state("x"), problem.action("u", bounds=(0, None))
    problem.step(x=x)
    problem.cost(stage=(u - x) ** 2 / 2)
    smooth = Solver(problem).solve(-1.0, smoothing=tau, gradients=True)
    root = np.sqrt(1 + 4 * tau)  # u − x = τ/u
    assert smooth.action == approx((root - 1) / 2, rel=1e-4)
    assert smooth.daction_dstate[0] == approx((1 - 1 / root) / 2, rel=1e-3)
    assert smooth.value == approx((smooth.action[0] + 1) ** 2 / 2 - tau * np.log(smooth.action[0]))


def test_the_trajectorys_gradient_matches_finite_differences(solver):
    rng = np.random.default_rng(0)
    dstates, dactions = rng.normal(size=(7, 2)), rng.normal(size=(6, 1))
    point = {
        "state": np.array([1.0, 0.4]),
        "theta": np.array([0.3]),
        "previous_action": np.array([0.1]),
    }
    point["forecast"] = GIVEN["forecast"]

    def weighted(**change):
        s = solver.solve(**point | change, constants=[1], gradients=True)
        return (dstates * s.states).sum() + (dactions * s.actions).sum() + 2 * s.value

    inputs = {name: value for name, value in point.items() if name != "state"}
    solution = solver.solve(**point, constants=[1])
    product = solver.vjp(
        solution, dstates=dstates, dactions=dactions, dvalue=2, constants=[1], **inputs
    )
    for name, value in point.items():
        step = 1e-4 * rng.normal(size=value.shape)
        change = (weighted(**{name: value + step}) - weighted(**{name: value - step})) / 2
        assert (getattr(product, name) * step).sum() == approx(change, rel=1e-3)


def test_fixed_actions_hold_and_the_rest_is_relaxed():
    problem = Problem("switches", horizon=2)
    x, u = problem.state("x"), problem.action("u", size=2, values=[0, 1])
    problem.step(x=x)
    problem.cost(stage=(u[0] + u[1] - x) ** 2 + ca.sumsqr(u))
    fixed, wanted = [[1, np.nan], [np.nan, 0]], [[1, 0.25], [0.75, 0]]
    relaxed = engine.Solver(problem)
    assert relaxed.solve(1.5, fixed=fixed).actions == approx(np.array(wanted), abs=1e-5)
    assert relaxed.solve_batch([1.5] * 9, fixed=fixed).actions[8] == approx(
        np.array(wanted), abs=1e-5
    )


def test_a_weight_that_turns_a_kink_concave_is_a_status():
    problem = Problem("tariff", horizon=2)
    x, u = problem.state("x"), problem.action("u", bounds=(-1, 1))
    problem.step(x=x + u)
    problem.cost(bill=problem.forecast("price") * ca.fabs(u) + x**2)
    solver = Solver(problem)
    assert solver.solve(1, forecast=[1, -1]).status == Status.CONCAVE
    assert solver.solve(1, forecast=[0, 1]).actions[:, 0] == approx([-1, 0], abs=1e-4)


def test_a_product_from_the_gradients_at_hand_is_the_vjp(solver):
    batch = solver.solve_batch([[1.0, 0.4], [0.2, -0.1]], **GIVEN, gradients=True)
    dactions = np.zeros_like(batch.actions)
    dactions[:, 0] = [[0.7], [-2.0]]
    solved = solver.vjp(batch, dactions=dactions, dvalue=0.5, **GIVEN)
    at_hand, one = batch.product(0.5, dactions[:, 0]), batch[1].product(0.5, -2.0)
    for name in ("theta", "state", "forecast"):
        assert getattr(at_hand, name) == approx(getattr(solved, name), rel=1e-4, abs=1e-6)
        assert getattr(one, name) == approx(getattr(at_hand, name)[1])
    with pytest.raises(InputError, match="daction"):
        batch.product(daction=[1.0, 2.0, 3.0])
