import casadi as ca
import numpy as np
import pytest

from mpcloop import InputError, Loop, Problem
from mpcloop.cli import learner
from mpcloop.examples import linear
from mpcloop.learning import METHODS
from tests.learning.errand import excess_after_learning
from tests.learning.plants import BEST_BACKOFF, Driver, Tank, tank, tank_theta, true_cost


def learned(problem, plant, rounds, steps, method="twin"):
    with Loop(problem, method) as loop:
        driver = Driver(loop.plant(), plant)
        for _ in range(rounds):
            driver.run(steps)
            loop.learn()
        return loop.theta


def test_twin_nears_the_optimum_of_linear_in_200_steps():
    theta = learned(linear.problem, linear.Plant(0), rounds=4, steps=50)
    assert true_cost(linear.problem, theta, linear.Plant) < 0.030


@pytest.mark.parametrize("method", ["fit", "fit-multistep"])
def test_fitting_finds_the_model_and_tunes_nothing(method):
    theta = learned(tank(), Tank(0, noise=0.01), rounds=1, steps=300, method=method)
    assert 2 * theta[0] + theta[1] == pytest.approx(1.6, abs=0.01) and theta[0] > 0.75
    assert not theta[2:].any()


def test_twin_follows_the_reported_cost_and_not_the_declared_one():
    class Fined(Tank):
        def step(self, action):
            return 10 * (self.state[0] - 3) ** 2 + super().step(action)

    best = true_cost(tank(), tank_theta(0.99), Fined)
    assert true_cost(tank(), learned(tank(), Fined(0), 5, 100), Fined) < 1.05 * best


def test_twin_copes_with_a_wrong_structure_and_lasting_disturbances():
    class Odd(Tank):
        def __init__(self, seed):
            super().__init__(seed, memory=0.6)

        def step(self, action):
            self.draw = 0.3 * action[0] ** 2
            return super().step(action)

    by_hand = min(true_cost(tank(), tank_theta(b), Odd) for b in (0.25, 0.3, 0.35, 0.4))
    assert true_cost(tank(), learned(tank(), Odd(0), 4, 250), Odd) < 1.03 * by_hand


def test_many_parameters_are_tuned_by_gradients():
    problem = Problem("table", horizon=3)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2), explore=0.05)
    table = problem.learnable("table", np.zeros(40))
    bumps = ca.exp(-(((level - np.linspace(1, 3, 40)) / 0.3) ** 2))
    problem.step(level=0.8 * level + inflow)
    problem.cost(follow=(inflow - 0.4 - ca.dot(table, bumps) / 10) ** 2)
    problem.objective(inflow + 0.1 * inflow**2 + 20 * ca.fmax(0, 2 - level))
    best = true_cost(tank(), tank_theta(BEST_BACKOFF), Tank)
    assert true_cost(problem, None, Tank) > 3 * best
    assert true_cost(problem, learned(problem, Tank(0), 4, 200), Tank) < 1.06 * best


def test_an_unknown_method_is_refused_with_the_known_ones():
    with pytest.raises(InputError, match="method: expected one of twin, fit"):
        Loop(tank(), method="magic")


def test_the_command_line_offers_every_method():
    assert tuple(METHODS) == learner.METHODS


def test_twin_hurries_to_a_goal():
    assert excess_after_learning("twin", rounds=3, episodes=4) < 1.05  # from 2.55


def test_twin_copes_with_states_that_are_only_a_delay():
    problem = Problem("piped", horizon=6)
    level, inflow = problem.state("level"), problem.action("inflow", bounds=(0, 2), explore=0.05)
    problem.step(level=problem.learnable("keep", 0.85) * level + problem.past(inflow))
    problem.cost(pump=inflow)
    problem.prefer("enough", level >= 2, penalty=20)
    problem.learn_corrections()
    with Loop(problem) as loop:
        link, plant, piped, costs = loop.plant(), Tank(0), np.zeros(1), []
        for step in range(1, 901):
            action = link.step({"level": plant.state[0]}).action
            costs.append(plant.step(piped))
            piped = action
            if step in (200, 400):
                loop.learn()
    assert np.mean(costs[400:]) < 0.6 < np.mean(costs[:200])
