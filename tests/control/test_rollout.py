from itertools import product

import casadi as ca
import numpy as np
import pytest

from mpcloop import InputError, Loop, Problem, Rollout, Solver
from mpcloop.control import Controller, Memory, Source
from mpcloop.examples import heat_pumps, spiders
from tests.benchmarks.rollout import closed_loop, exact_plan, hunt_steps, hunts


@pytest.fixture(scope="module")
def pumps():
    return Solver(heat_pumps.build(3, 4))


def pair():
    problem = Problem("pair", horizon=1)
    x, u = problem.state("x"), problem.action("u", size=2, values=[0, 1])
    problem.step(x=x)
    problem.cost(stage=(u[0] + u[1] - 1) ** 2 + 0.01 * ca.sumsqr(u))
    return problem


def boiler():
    """A burner that is off, or between 1 and 3, with a standing cost."""
    problem = Problem("boiler", horizon=3, discount=0.95)
    heat, lit = problem.state("heat"), problem.action("lit", values=[0, 1])
    fire = problem.action("fire", bounds=(0, 3))
    problem.step(heat=0.8 * heat + fire)
    problem.cost(stage=(heat - 4) ** 2 + 0.3 * lit + 0.1 * fire**2)
    problem.terminal_cost(end=(heat - 4) ** 2)
    problem.require("flame", fire >= lit, fire <= 3 * lit)
    return problem


def gears():
    problem = Problem("gears", horizon=5, discount=0.9)
    x, gear = problem.state("x"), problem.action("gear", values=[-1, 0, 0.5, 2], max_change=1.5)
    problem.step(x=0.9 * x + gear)
    problem.cost(stage=ca.fabs(x - 1) + 0.2 * problem.change(gear) ** 2)
    problem.terminal_cost(end=x**2)
    problem.require("wall", x <= 3)
    return problem


def test_rounding_alone_would_fail_here():
    solution = Solver(pair()).solve([0])
    assert sorted(solution.action) == [0, 1]
    assert solution.value == pytest.approx(0.01)
    assert solution.relaxed.action.round().tolist() == [0, 0]
    assert solution.base_value == pytest.approx(1)


def test_plans_are_discrete_feasible_and_between_the_optimum_and_the_base(pumps):
    states, rows = (
        np.random.default_rng(0).uniform(19, 22, (12, 3)),
        heat_pumps.Plant(0).forecast(4),
    )
    batch = pumps.solve_batch(states, forecast=rows)
    assert batch.ok.all()
    assert np.isin(batch.actions, [0, 1]).all()
    assert (batch.actions @ heat_pumps.powers(3) <= heat_pumps.feeder(3) + 1e-9).all()
    assert (batch.value <= batch.base_value + 1e-5).all()
    for i, state in enumerate(states):
        assert exact_plan(state, rows)[1] <= batch.value[i] + 1e-5
        assert pumps.solve(state, forecast=rows, warm=batch[i]).value == pytest.approx(
            batch.value[i], abs=1e-5
        )


def test_evaluations_grow_with_the_actions_not_with_their_combinations():
    plant, solver = heat_pumps.Plant(0, 6), Solver(heat_pumps.build(6, 4), revisions=0)
    solution = solver.solve(plant.state - 1, forecast=plant.forecast(4))
    assert solution.ok
    assert solution.evaluations == 1 + 6


def test_three_pumps_are_within_two_percent_of_mixed_integer_mpc(pumps):
    power = heat_pumps.powers(3)
    moves = np.array(
        [u for u in product((0, 1), repeat=3) if power @ u <= heat_pumps.feeder(3) + 1e-9]
    )

    def enumerated(state, rows):
        rooms, costs = state[None], np.zeros(1)
        for outdoor, price in rows:
            rooms = (
                rooms[:, None]
                - heat_pumps.LEAK * (rooms[:, None] - outdoor)
                + heat_pumps.HEAT * power * moves
            )
            costs = (
                costs[:, None]
                + 0.25 * price * moves @ power
                + np.abs(rooms - rooms.clip(20, 23)).sum(axis=-1)
            )
            rooms, costs = rooms.reshape(-1, 3), costs.ravel()
        return moves[costs.argmin() // len(moves) ** (len(rows) - 1)]

    deciders = enumerated, lambda state, rows: pumps.solve(state, forecast=rows).action
    exact, rollout = (sum(closed_loop(d, seed, 3, 4, 96) for seed in range(6)) for d in deciders)
    assert rollout <= 1.02 * exact


def test_continuous_actions_are_completed():
    solver, states = Solver(boiler()), np.linspace(0, 7, 8)[:, None]
    batch = solver.solve_batch(states, gradients=True)
    lit, fire = batch.actions.transpose(2, 0, 1)
    assert batch.ok.all()
    assert set(lit.ravel()) == {0, 1}
    assert ((fire >= lit - 1e-5) & (fire <= 3 * lit + 1e-5)).all()
    assert (batch.value <= batch.base_value + 1e-5).all()
    every = [
        solver.solve_batch(states, fixed=np.c_[plan, [np.nan] * 3]).value
        for plan in product((0, 1), repeat=3)
    ]
    assert batch.value.sum() <= 1.05 * np.min(every, axis=0).sum()
    moved = solver.solve_batch(states + 1e-4).value
    np.testing.assert_allclose(batch.dvalue_dstate[:, 0], (moved - batch.value) / 1e-4, atol=0.02)


def test_uneven_values_rate_limits_and_hard_limits():
    solver = Solver(gears())
    for state, previous in product((-3.0, 0.0, 2.5), (-1.0, 0.5)):
        solution = solver.solve([state], previous_action=[previous])
        assert solution.ok
        assert np.isin(solution.actions, [-1, 0, 0.5, 2]).all()
        assert np.abs(np.diff(np.r_[previous, solution.actions[:, 0]])).max() <= 1.5
        assert solution.states.max() <= 3 + 1e-6
    pinned = solver.solve([0.0], action=[-1.0])
    assert pinned.action == -1
    assert pinned.value > solver.solve([0.0]).value
    with_slopes = solver.solve([0.2], gradients=True)
    assert solver.vjp(with_slopes, dvalue=1.0).state == pytest.approx(with_slopes.dvalue_dstate)
    assert solver.solve_batch(np.zeros((0, 1))).actions.shape == (0, 5, 1)
    with pytest.raises(InputError, match=r"gear = 0\.3 is not one of its values"):
        solver.solve([0.0], action=[0.3])


def test_failures_and_fallbacks_are_discrete_too():
    controller = Controller(gears())
    stuck = controller.step(np.array([9.0]), memory=Memory(np.array([2.0])))
    assert (stuck.solution.ok, stuck.source, stuck.action[0]) == (False, Source.RECOVERY, 0.5)
    assert np.isin(stuck.solution.actions, [-1, 0, 0.5, 2]).all()
    late = controller.step(np.array([0.0]), memory=Memory(np.array([2.0])), deadline=1e-9)
    assert (late.source, late.action[0]) == (Source.SAFE, 0.5)


def test_a_base_policy_of_ones_own(pumps):
    solver = Solver(pumps.model, base=lambda room, _: room < 20.5)
    plant = heat_pumps.Plant(0, 3)
    rows, rooms, cost = plant.forecast(4), np.array([20.2, 21.0, 22.0]), 0.0
    solution = solver.solve(rooms, forecast=rows)
    for outdoor, price in rows:
        power = heat_pumps.powers(3) * (rooms < 20.5)
        rooms = rooms + heat_pumps.HEAT * power - heat_pumps.LEAK * (rooms - outdoor)
        cost += 0.25 * price * power.sum() + np.maximum(20 - rooms, 0).sum()
    assert solution.base_value == pytest.approx(cost)
    assert solution.value <= cost + 1e-6


def test_it_is_served_logged_and_tuned(monkeypatch):
    monkeypatch.setattr("mpcloop.learning.budget.MOST_SOLVES", 20_000)
    problem, plant, cost = heat_pumps.build(2, 3), heat_pumps.Plant(0, 2), None
    problem.learn_corrections()
    with Loop(problem) as loop:
        link = loop.plant()
        for _ in range(120):
            reply = link.step(plant.state, forecast=plant.forecast(3), cost=cost)
            cost = plant.step(reply.action)
        assert set(loop.group().steps.latest(120).records["action"].ravel()) == {0, 1}
        assert loop.learn().startswith("version 1")
        tuned = loop.theta
    solver = Solver(problem)
    before, after = (
        closed_loop(lambda x, p, t=theta: solver.solve(x, forecast=p, theta=t).action, 1, 2, 3, 200)
        for theta in (None, tuned)
    )
    assert after < 0.95 * before


def test_two_spiders_on_a_line_split_up():
    hunt, state = spiders.Hunt(11, 1, flies_move=False), (((7, 0), (8, 0)), ((0, 0), (10, 0)))
    rollout = Rollout(hunt.step, spiders.greedy, [spiders.MOVES] * 2, horizon=30)
    assert [hunt_steps(hunt, policy, state, 0) for policy in (spiders.greedy, rollout)] == [11, 7]


def test_fifteen_spiders_beat_their_base_policy():
    steps, evaluations = hunts(count=5, samples=2)
    assert evaluations <= 75
    assert steps[:, 1].sum() < steps[:, 0].sum()


def test_a_simulators_faults_are_named():
    with pytest.raises(InputError, match="not among the options of agent 0"):
        Rollout(lambda *_: (0, 1.0, True), lambda _: ["up"], [["left", "right"]], 5)(0)
    with pytest.raises(InputError, match="is NaN"):
        Rollout(lambda *_: (0, np.nan, True), lambda _: [0], [[0, 1]], 5)(0)


def test_one_plant_chooses_as_it_does_in_a_batch():
    """Alone, it tries later turns in its spare vector lanes, and must discard the stale ones."""
    solver, random = Solver(heat_pumps.build(6, 4)), np.random.default_rng(0)
    states, rows = random.uniform(19, 22, (40, 6)), heat_pumps.Plant(0).forecast(4)
    batch = solver.solve_batch(states, forecast=rows)
    assert (batch.value < batch.base_value - 1e-3).sum() > 10
    alone = [solver.solve(state, forecast=rows) for state in states]
    same = [
        np.array_equal(one.actions, plan) for one, plan in zip(alone, batch.actions, strict=True)
    ]
    assert all(same)


@pytest.mark.parametrize("revisions", [0, 3])
def test_one_plant_that_needs_solves_chooses_as_it_does_in_a_batch(revisions):
    """Alone, it solves from compiled code, and keeps the results for the plans that come again."""
    states = np.random.default_rng(0).uniform(0, 9, (40, 1))
    solver = Solver(boiler(), revisions=revisions)
    batch = solver.solve_batch(states)
    assert batch.ok.all() and len(np.unique(batch.actions[..., 0], axis=0)) > 2
    for state, expected in zip(states, batch, strict=True):
        for gradients in (False, True):
            alone = solver.solve(state, gradients=gradients)
            assert np.array_equal(alone.actions[:, 0], expected.actions[:, 0])
            assert alone.actions == pytest.approx(expected.actions, abs=1e-4)
            assert alone.value == pytest.approx(expected.value, rel=1e-6)
            assert alone.base_value == pytest.approx(expected.base_value, rel=1e-6)


@pytest.mark.parametrize("count", [1, 4, 5])
def test_gradients_have_the_rows_of_the_forecast_as_given(pumps, count):
    state, rows = np.array([19.5, 20.1, 21.0]), heat_pumps.Plant(0).forecast(5)[:count]
    solution = pumps.solve(state, forecast=rows, gradients=True)
    step = 1e-3 * np.random.default_rng(0).normal(size=rows.shape)
    up, down = (
        pumps.solve(state, forecast=rows + sign * step, fixed=solution.actions).value
        for sign in (1, -1)
    )
    for slopes in solution.dvalue_dforecast, pumps.vjp(solution, dvalue=1, forecast=rows).forecast:
        assert slopes.shape == rows.shape
        assert (slopes * step).sum() == pytest.approx((up - down) / 2, rel=0.01)


def test_smoothing_is_refused_by_name():
    plant = heat_pumps.Plant(0, 2)
    with pytest.raises(ValueError, match=r"smoothing.*discrete"):
        Solver(heat_pumps.build(2, 3)).solve(plant.state, forecast=plant.forecast(3), smoothing=0.1)
