"""Q-learning and policy gradient, and what they share."""

import subprocess
import sys
from dataclasses import replace

import casadi as ca
import numpy as np
import pytest
from scipy.optimize import minimize

from mpcloop import InputError, Loop, Problem
from mpcloop.learning import Lesson, Twin
from mpcloop.learning.methods import find_method
from mpcloop.learning.methods.critic import Critic
from mpcloop.learning.methods.q_learning import gauss_newton
from mpcloop.learning.methods.replay import Replay
from mpcloop.learning.methods.stepping import valid_minimum
from mpcloop.problem import Role
from tests.learning.errand import errand, excess_after_learning
from tests.learning.plants import (
    BEST_BACKOFF,
    Driver,
    Tank,
    equations_of,
    logged,
    tank,
    tank_theta,
    transitions,
    true_cost,
)

both = pytest.mark.parametrize("method", ["q-learning", "policy-gradient"])


def proposal(method, problem, data):
    initial = problem.build().schema.theta_initial
    learner = find_method(method)(equations_of(problem), np.random.default_rng(0))
    return learner.propose(Lesson(data, initial, initial, data, {}))


def played(replay, action):
    batch = replay.logged(np.arange(len(action)))
    return replay.play(batch, action, replay.luck(batch))


@both
def test_it_nears_the_optimum_of_a_mean_cost(method):
    with Loop(tank(), method) as loop:
        driver = Driver(loop.plant(), Tank(0))
        for _ in range(3):
            driver.run(500)
            loop.learn()
        learned = true_cost(tank(), loop.theta, Tank)
    assert learned < 1.1 * true_cost(tank(), tank_theta(BEST_BACKOFF), Tank)


@both
def test_it_hurries_to_a_goal(method):
    assert excess_after_learning(method, rounds=3, episodes=5) < 1.15  # from 2.55


def regulator():
    """x⁺ = x + u at the cost x² + u², where the MPC looks one step ahead with a wrong weight."""
    problem = Problem("regulator", horizon=1, discount=0.9)
    x, u = problem.state("x"), problem.action("u", explore=0.1)
    problem.step(x=x + u)
    problem.cost(stage=x**2 + u**2)
    problem.terminal_cost(end=problem.learnable("weight", 0.5, bounds=(0.01, 100)) * x**2)
    return problem


def regulated(gain=0.5, steps=8000):
    rng, states = np.random.default_rng(0), [0.0]
    for _ in range(steps):
        states.append((1 - gain) * states[-1] + rng.standard_normal())
    return transitions(states, -gain * np.array(states[:-1]))


def riccati(discount):
    """Return the best weight on the next state, γP."""
    weight = 0.0
    for _ in range(200):
        weight = discount * (1 + weight / (1 + weight))
    return weight


@both
def test_it_finds_the_riccati_solution_from_another_policys_log(method):
    (weight,) = proposal(method, regulator(), regulated()).theta
    assert 0.9 * weight == pytest.approx(riccati(0.9), rel=0.1)


@pytest.mark.parametrize("method", ["policy-gradient", "twin"])
def test_the_learners_discount_may_differ_from_the_mpcs(method):
    rng, x = np.random.default_rng(0), np.zeros(1)
    with Loop(regulator(), method, discount=0.2) as loop:
        plant = loop.plant()
        for _ in range(2):
            for _ in range(3000):
                x = x + plant.step(x).action + rng.standard_normal()
            loop.learn()
        assert 0.9 * loop.theta == pytest.approx([riccati(0.2)], rel=0.25)  # not 0.5, nor 1.4
    with pytest.raises(ValueError, match="discount"):
        Loop(regulator(), method, discount=1.5)


def test_a_subclass_may_discount_the_critic_alone():
    class Impatient(find_method("policy-gradient")):
        discount = 0.2

    (weight,) = proposal(Impatient, regulator(), regulated()).theta
    assert 0.9 * weight == pytest.approx(riccati(0.2), rel=0.1)


@both
def test_it_copes_with_forecasts_limits_on_moves_and_states_with_no_solution(method):
    problem = Problem("awkward", horizon=3)
    level, price = problem.state("level"), problem.forecast("price")
    inflow = problem.action("inflow", bounds=(0, 2 * price), max_change=0.5)
    problem.step(level=0.8 * level + inflow)
    problem.cost(pump=price * inflow)
    problem.prefer("enough", level >= 2, penalty=20)
    problem.require("brim", level <= 2.6)
    problem.learn_corrections()
    data = replace(logged(Tank(0, noise=0.2), 300), forecast=np.ones((300, 1, 1)))
    data.state[::10] = 4  # too full to get below the brim
    theta = proposal(method, problem, data).theta
    problem.build().schema.check_theta(theta)
    decision = equations_of(problem).controller.step(np.array([2.0]), np.ones((1, 1)), theta=theta)
    assert decision.states[1, 0] > 2.1  # it has learned to keep a margin


@both
def test_with_nothing_to_tune_it_proposes_the_fit(method):
    problem = Problem("plain", horizon=3)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2))
    problem.step(level=problem.learnable("keep", 0.5, tune=False) * level + inflow)
    problem.cost(stage=ca.sumsqr(level - 2))
    assert proposal(method, problem, logged(Tank(0), 200)).theta == pytest.approx([0.8], abs=0.02)


def test_replaying_the_logged_action_gives_the_logged_step():
    data = logged(Tank(0), 200)
    replay = Replay(Twin(equations_of(tank()), data), np.random.default_rng(0), 1.0)
    same, more = (played(replay, data.action + extra) for extra in (0, 0.1))
    assert same.after.data.state == pytest.approx(data.next_state)
    assert more.after.data.state == pytest.approx(data.next_state + 0.1)
    assert same.cost.mean() == pytest.approx(data.cost.mean(), rel=0.05)


def test_the_critic_matches_the_closed_form():
    problem, data, rng = regulator(), regulated(), np.random.default_rng(0)
    replay = Replay(Twin(equations_of(problem), data), rng, 0.9)
    batch = replay.logged(np.arange(len(data)))
    critic = Critic(problem.build().schema, batch, rng)
    critic.learn(batch, played(replay, data.action))
    exact = 1.25 / (1 - 0.9 * 0.25) * (data.state[:, 0] ** 2 + 9)
    assert np.median(np.abs(critic(batch) / exact - 1)) < 0.05
    assert np.std(critic(batch) - exact) < 0.2 * exact.std()


def test_gauss_newton_solves_a_tabular_chain_in_one_step():
    following, costs = np.roll(np.eye(3), 1, axis=1), np.array([1.0, 0.0, 5.0])
    hessian, slope = gauss_newton(costs, np.eye(3), np.eye(3) - 0.9 * following)
    values = -np.linalg.solve(hessian, slope)
    assert values == pytest.approx(costs + 0.9 * following @ values)


@pytest.mark.parametrize("seed", range(5))
def test_the_valid_minimum_matches_a_search_over_square_roots(seed):
    schema, rng = errand().build().schema, np.random.default_rng(seed)
    (name,) = (n for n, block in schema.learnables.items() if block.role is Role.STAGE_HESSIAN)
    chosen = np.r_[schema.theta.slices[name]]
    root, slope = rng.standard_normal((4, 4)), rng.standard_normal(4)
    hessian = root @ root.T + np.eye(4)

    def value(x):
        return x @ hessian @ x / 2 + slope @ x

    def squared(r):
        return value((r.reshape(2, 2) @ r.reshape(2, 2).T).ravel())

    basis = np.eye(schema.theta.size)[:, chosen]
    theta = valid_minimum(schema, schema.theta_initial, basis, hessian, slope)
    schema.check_theta(theta)
    assert value(theta[chosen]) == pytest.approx(minimize(squared, [1, 0, 0.1, 1]).fun, abs=1e-3)


def test_torch_is_imported_only_for_the_method_that_needs_it():
    code = (
        "import sys, mpcloop.loop; from mpcloop.learning.methods import find_method;"
        "find_method('twin'), find_method('q-learning');"
        "assert not {'torch', 'sklearn', 'gymnasium'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    for module in ("critic", "policy_gradient"):
        monkeypatch.delitem(sys.modules, f"mpcloop.learning.methods.{module}", raising=False)
    with pytest.raises(InputError, match=r"needs torch: pip install '\.\[torch\]'"):
        Loop(tank(), "policy-gradient")
