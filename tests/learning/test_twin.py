from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from mpcloop import Problem
from mpcloop.learning import Simulator, Twin, draw
from mpcloop.learning.comparison import compare
from mpcloop.learning.descent import gradient
from mpcloop.learning.disturbances import Disturbances
from mpcloop.learning.screening import without_glitches
from mpcloop.learning.space import longest_steps
from tests.learning.plants import (
    Tank,
    equations_of,
    logged,
    strict_tank,
    tank,
    tank_theta,
    transitions,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def twin_of(data):
    return Twin(equations_of(tank()), data)


def test_simulated_cost_matches_the_closed_form(rng):
    simulator = Simulator(twin_of(logged(Tank(0), 20_000, explore=0.1)))
    backoffs = np.array([0.1, 0.23, 0.4])
    thetas = np.array([tank_theta(backoff) for backoff in backoffs])
    simulator.price_states(thetas[1], rng)
    cost = simulator.run(thetas, draw(simulator.twin, rng, 200)).cost.mean(axis=1)
    inflow, z = 0.2 * (2 + backoffs), backoffs / 0.1
    shortfall = 0.1 * (norm.pdf(z) - z * norm.sf(z))
    expected = inflow + 0.1 * (inflow**2 + 0.08**2) + 20 * shortfall
    assert cost == pytest.approx(expected, rel=0.025)


def test_what_is_left_in_store_is_priced_at_the_pumping_that_it_saves(rng):
    simulator = Simulator(twin_of(logged(Tank(0), 3000, level=2.5, explore=0.1)))
    simulator.price_states(tank_theta(0.5), rng)
    assert simulator.slope == pytest.approx([-0.8 * (1 + 0.2 * 0.5)], rel=0.05)


def test_drawn_disturbances_last_as_the_logged_ones_do(rng):
    twin = twin_of(logged(Tank(0, memory=0.7), 4000, explore=0.1))
    drawn = draw(twin, rng, 400).disturbance[..., 0]
    assert drawn.std() == pytest.approx(0.1, rel=0.1)
    assert np.corrcoef(drawn[1:].ravel(), drawn[:-1].ravel())[0, 1] == pytest.approx(0.7, abs=0.05)


def test_disturbances_go_with_the_forecast(rng):
    sun = np.sin(np.arange(2000) / 7.0)
    errors = ((sun > 0) * rng.standard_normal(2000))[:, None]
    data = transitions(np.zeros(2001), np.zeros(2000), forecast=sun[:, None, None])
    probes, odds = Disturbances(errors, data).probe(rng, np.arange(2000)[None])
    variance = (odds * probes[..., 0] ** 2).sum(axis=-1)[0]
    assert variance[sun > 0.2].mean() == pytest.approx(1, abs=0.15)
    assert variance[sun < -0.2].max() < 1e-3


def test_a_term_that_the_model_lacks_is_found():
    class WeakPump(Tank):
        def step(self, action):
            return super().step(0.5 * action)

    twin, fresh = (logged(WeakPump(seed, noise=0.01), 1000, explore=0.3) for seed in (0, 1))
    assert twin_of(twin).errors(fresh).std() == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("memory", [0, 0.8])
def test_no_term_is_invented_for_a_right_model(memory):
    data = logged(Tank(0, memory=memory), 3000)
    twin = twin_of(data)
    assert np.array_equal(twin.errors(data), twin.equations.evaluate(data, twin.fit.theta)[0])


def test_a_reported_cost_is_modelled(rng):
    def reporting(data, noise):
        extra = 3 + 2 * data.state[:, 0] + 80 * np.maximum(0, 2 - data.state[:, 0])
        return replace(data, cost=data.cost + extra + noise * rng.standard_normal(len(data)))

    twin = twin_of(reporting(logged(Tank(0), 2000), noise=0.1))
    assert np.abs(twin.cost_errors(reporting(logged(Tank(1), 500), noise=0))).max() < 0.1


def test_an_episode_ends_where_the_logged_ones_did(rng):
    data = logged(Tank(0), 2000, level=2.3, explore=0.15)
    overflows = data.next_state[:, 0] > 2.7
    twin = twin_of(replace(data, terminal=overflows, cost=data.cost + 50 * overflows))
    assert twin.endings.cost(np.array([[2.8]])) == pytest.approx([50])
    scenarios = draw(twin, rng, 50)
    outcome = Simulator(twin).run(np.array([tank_theta(0.25), tank_theta(1.5)]), scenarios)
    safe, overflowing = outcome.cost.mean(axis=1) * len(scenarios.rows)
    assert safe == pytest.approx(0.48 * len(scenarios.rows), rel=0.1)
    assert overflowing == pytest.approx(50 + 1.8, abs=1)  # one step, then nothing more


def test_the_gradient_through_the_loop_matches_differences(rng):
    simulator = Simulator(twin_of(logged(Tank(0), 500)))
    theta, chosen = tank_theta(0.15), np.arange(3)
    simulator.price_states(theta, rng)
    scenarios = draw(simulator.twin, rng, 16)
    scenarios = replace(scenarios, odds=0 * scenarios.odds)
    nudges = 1e-4 * np.eye(len(theta))[chosen]
    up, down = (simulator.run(theta + s * nudges, scenarios).cost.mean(axis=1) for s in (1, -1))
    found = gradient(simulator, theta, chosen, scenarios)[0].mean(axis=0)
    assert found == pytest.approx((up - down) / 2e-4, rel=0.02)


def test_missing_dynamics_are_not_taken_for_a_lasting_disturbance():
    problem = Problem("fixed", horizon=3)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2))
    problem.step(level=0.1 * level + inflow)
    problem.cost(pump=inflow**2)
    rng, levels, inflows = np.random.default_rng(0), [0.0], []
    for _ in range(2000):
        inflows.append(rng.normal(-0.2 * levels[-1], 0.1))
        levels.append(0.8 * levels[-1] + inflows[-1] + rng.normal(0, 0.1))
    data = transitions(levels, inflows)
    twin = Twin(equations_of(problem), data)
    slope = np.polyfit(
        data.state[:, 0], (data.next_state - data.action - twin.errors(data))[:, 0], 1
    )
    assert slope[0] == pytest.approx(0.8, abs=0.04) and not twin.disturbances.memory.any()


def test_a_back_off_moves_in_steps_of_the_noise():
    twin = twin_of(logged(Tank(0), 1000))
    (backoff,) = np.flatnonzero(tank_theta(1) != tank_theta(0))
    assert longest_steps(twin, twin.data)[backoff] == pytest.approx(0.2, rel=0.1)


def test_a_disturbance_that_the_controller_anticipates_is_not_taken_for_dynamics():
    """The pump runs a little harder before a draw that comes on the hour, by the clock."""
    rng, levels, inflows = np.random.default_rng(0), [2.2], []
    for step in range(20_000):
        draw_off = 0.05 * (step % 12 == 0)
        inflows.append(2.2 - 0.8 * levels[-1] + draw_off + rng.normal(0, 0.02))
        levels.append(0.8 * levels[-1] + inflows[-1] - draw_off + rng.normal(0, 0.05))
    data = transitions(levels, inflows)
    twin = Twin(equations_of(strict_tank()), data)
    errors = twin.equations.evaluate(data, twin.fit.theta)[0]
    assert np.corrcoef(errors[:, 0], np.add(inflows, 0.8 * data.state[:, 0]))[0, 1] < -0.1
    assert np.array_equal(twin.errors(data), errors)


def test_the_mean_cost_does_not_depend_on_the_price_of_what_is_in_store(rng):
    simulator = Simulator(twin_of(logged(Tank(0), 2000, level=2.2)))
    far, scenarios = tank_theta(3.0)[None], draw(simulator.twin, rng, 200)
    costs = []
    for simulator.slope[0] in (0, -2):
        costs.append(simulator.run(far, scenarios).cost.mean())
    assert costs == pytest.approx([1.1, 1.1], rel=0.01)  # it holds 5, so it pumps 1


def test_the_doubt_in_a_gain_is_what_other_logs_would_show(rng):
    """With forecasts, runs replay the log and overlap, so they are far from independent."""
    problem = Problem("priced", horizon=10)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2))
    problem.step(level=0.8 * level + inflow)
    problem.cost(pump=problem.forecast("price") * inflow)
    problem.prefer("enough", level >= 2, penalty=2)
    problem.learn_corrections()
    schema, found = problem.build().schema, []
    backoffs = [{"correction.backoff.enough": [b]} for b in (0.05, 0.3)]
    thetas = np.array([schema.theta.vector(b, schema.theta_initial) for b in backoffs])
    for seed in range(24):
        prices = 1 + 0.3 * np.random.default_rng(seed).standard_normal((400, 1, 1))
        data = replace(logged(Tank(seed), 400), forecast=prices, cost=np.full(400, np.nan))
        found.append(compare(Simulator(Twin(equations_of(problem), data)), thetas, rng))
    spread = np.std([each.gain[1] for each in found], ddof=1)
    assert np.mean([each.error[1] for each in found]) == pytest.approx(spread, rel=0.35)


def test_a_goal_and_a_failure_keep_their_own_prices_even_in_data_that_reach_neither():
    data = logged(Tank(0), 2000, level=2.3, explore=0.15)
    level = data.next_state[:, 0]
    won, lost = level == level.max(), level == level.min()
    data = replace(data, terminal=won | lost, cost=data.cost - 100 * won + 300 * lost)
    twin = twin_of(without_glitches(equations_of(tank()), data))
    later = Twin(twin.equations, logged(Tank(1), 100), earlier=twin)
    for endings in (twin.endings, later.endings):
        assert endings.reached(np.array([[9], [2.3], [-9]])).tolist() == [True, False, True]
        assert endings.cost(np.array([[9], [-9]])) == pytest.approx([-100, 300], abs=0.1)
    absurd = without_glitches(twin.equations, replace(data, cost=data.cost + 1e6 * lost))
    assert np.array_equal(np.isnan(absurd.cost), lost)


def test_runs_begin_as_often_where_episodes_do_as_under_way(rng):
    step = np.arange(1000)
    ends = step % 40 == 39
    data = replace(logged(Tank(0), 1000), episode=step // 40, step=step % 40, last=ends)
    scenarios = draw(twin_of(replace(data, terminal=ends)), rng, 400)
    assert np.mean(data.step[scenarios.rows[0]] == 0) == pytest.approx(0.6, abs=0.1)


def test_a_loop_that_ends_is_dropped_and_changes_nothing_for_the_others(rng):
    data = logged(Tank(0), 1000, level=2.3, explore=0.15)
    ends = data.next_state[:, 0] > 2.55
    simulator = Simulator(twin_of(replace(data, terminal=ends, cost=data.cost + 30 * ends)))
    scenarios, thetas = draw(simulator.twin, rng, 12), np.array([tank_theta(0.1), tank_theta(0.4)])
    running = [len(step.loops) for step in simulator.steps(thetas, scenarios)]
    assert running[0] == 24 and 0 < running[-1] < 18
    alone = [
        [simulator.run(theta[None], scenarios[np.array([s])]).cost.item() for s in range(12)]
        for theta in thetas
    ]
    assert simulator.run(thetas, scenarios).cost == pytest.approx(np.array(alone), abs=1e-4)


def test_a_plant_on_a_moving_reference_has_nothing_in_store(rng):
    problem = Problem("follower", horizon=10)
    x, u = problem.state("x"), problem.action("u", bounds=(-0.2, 0.2))
    problem.step(x=x + u)
    problem.cost(track=(x - problem.forecast("goal")) ** 2)
    goal = 2 * np.sin(np.arange(611) * np.pi / 60)
    path = goal[:601] + rng.normal(0, 0.01, 601)
    ahead = goal[np.arange(600)[:, None] + np.arange(11), None]
    data = transitions(path, goal[1:601] - path[:-1], forecast=ahead)
    simulator = Simulator(Twin(equations_of(problem), data[:100]))
    simulator.price_states(np.zeros(0), rng)
    assert abs(simulator.slope[0]) < 0.5
